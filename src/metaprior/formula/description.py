"""A model in words: its three layers, and what its result assumes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.common.errors import counted
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.groups import Group
from metaprior.formula.specification import Specification
from metaprior.priors.distributions.links import IDENTITY
from metaprior.tables.labels import matching_columns
from metaprior.tables.numbers import numbers_in

FEW_STUDIES = 4
"""Below this, the prior for the spread matters as much as the studies do."""
NEAR_RANGE = 0.25
"""A share of a moderator's range. The next year or two of a series is no news."""


def layers(spec: Specification) -> dict[str, list[str]]:
    """The lines of each layer, from the data up."""
    priors = []
    for key, prior in spec.priors.items():
        line = prior.statement(key)
        priors.append(f"{line}   (default: {prior.reason})" if prior.reason else line)
    priors += [f"{group.key} is tau, as each {group.name} has one row" for group in spec.row_terms]
    return {
        "Data": [spec.response.equation],
        "Parameters": _parameters(spec),
        "Hyperparameters": priors,
    }


def pooled(spec: Specification) -> str:
    """'20 rows in 5 independent groups (by series)'; and whatever else ties the rows together."""
    terms = {":".join(group.factors): group for group in (*spec.groups, *spec.row_terms)}
    levels = [(group.count, group.level) for group in terms.values()]
    rows = counted(spec.rows, "row")
    ties = [f"a tree relates the groups by {g.level}" for g in spec.groups if g.related][:1]
    if spec.response.shared:
        sizes = np.bincount(spec.independent_units)
        tied = sizes[sizes > 1]
        which = "all" if tied.sum() == spec.rows else f"{tied.sum():,} of the rows"
        ties.append(f"{which} have correlated errors, in {counted(len(tied), 'set')}")
    if len(levels) == 1:
        count, name = levels[0]
        rows += f" in {counted(count, 'group' if ties else 'independent group')} (by {name})"
    elif levels:
        rows += " in groups: " + ", ".join(f"{count:,} by {name}" for count, name in levels)
    elif not ties:
        rows += ", each taken as an independent study"
    return "; ".join([rows, *ties])


def assumption(spec: Specification) -> str:
    """The assumption that the prior stands or falls by."""
    moderators = " and ".join(spec.design.variables)
    given = f", given its {moderators}" if moderators else ""
    shape = "normally" if spec.heterogeneity == "normal" else "like Student's t"
    scale = "" if spec.link is IDENTITY else f" on the {spec.link.name} scale"
    if related := next((group for group in spec.groups if group.related), None):
        given += f"{' and' if given else ', given'} the place of its {related.level} in the tree"
    return (
        f"The next study is exchangeable with these{given}: nothing else known sets it apart. "
        f"True values vary {shape}{scale}."
    )


def notes(spec: Specification) -> tuple[str, ...]:
    """What a reader of the result has to know about these data."""
    found = spec.response.notes
    levels = [(group.count, f"{group.level} group", group.key) for group in spec.groups]
    count, unit, key = min([(spec.rows, "row", "tau"), *levels])
    if count < FEW_STUDIES and spec.sds[key].fixed is None:
        found.append(
            f"With {counted(count, unit)}, the prior for {key}, {spec.sds[key].text()}, drives the "
            "width of the result. Check that it suits your field."
        )
    return tuple(found)


def extrapolations(spec: Specification, at: Mapping[str, object]) -> tuple[str, ...]:
    """A note for each moderator of a new study that lies well outside the studies' range."""
    designs = [spec.design, *(group.slope.design for group in spec.groups if group.slope)]
    numbers = {
        name: values
        for design in designs
        for name, values in design.variables.items()
        if values.dtype == float and name not in design.factors | design.only_offsets
    }
    found = []
    for name, old in numbers.items():
        if not (keys := matching_columns(at, name)):
            continue
        new = at[str(keys[0])]
        if not isinstance(new, int | float):
            new = numbers_in(pd.DataFrame({name: [new]}), name)[0]
        if max(old.min() - new, new - old.max()) > NEAR_RANGE * np.ptp(old):
            found.append(
                f"This is an extrapolation: {name} is {new:g}, and the studies have {old.min():g} "
                f"to {old.max():g}. The prior assumes that their trend goes on that far."
            )
    return tuple(found)


def _effect(group: Group) -> str:
    if group.slope is None:
        return f"u[{group.name}]"
    x, origin = f"{group.name.rpartition('|')[0]}[i]", group.slope.origin
    if origin:
        x = f"({x} {'-' if origin > 0 else '+'} {abs(origin):.6g})"
    return f"u[{group.name}] * {x}"


def _parameters(spec: Specification) -> list[str]:
    terms = [t if t == "Intercept" else f"b * {t}[i]" for t in dict.fromkeys(spec.design.terms)]
    if spec.design.offset.any():
        terms.append("offset[i]")
    terms += [_effect(group) for group in spec.groups]
    mean = " + ".join(terms) or "0"
    family = "Normal(" if spec.heterogeneity == "normal" else f"StudentT({STUDENT_NU:g}, "
    effects = [
        f"u[{g.name}] ~ Normal(0, {g.key}), {counted(g.count, 'group')}"
        + (f" by {g.level}, correlated as the tree says" if g.related else "")
        for g in spec.groups
    ]
    return [f"theta[i] ~ {family}{mean}, tau), on the {spec.link.name} scale", *effects]
