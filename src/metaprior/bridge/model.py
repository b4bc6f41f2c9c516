"""A specification as a bambi.Model, and that model's draws under the specification's names."""

from collections.abc import Callable
from functools import partial
from typing import Any

import bambi
import formulae
import numpy as np
import pandas as pd
import pymc as pm

from metaprior.bridge.coordinates import HIDDEN, combined_prior
from metaprior.bridge.families import RESPONSE, Reported, reported, response_columns
from metaprior.bridge.guarded import GuardedModel
from metaprior.bridge.new_data import LOADING, ROW, completed, labels_of
from metaprior.bridge.priors import term_prior
from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.groups import Group, Slope
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import common_text, namespace, quoted, variable_name
from metaprior.priors.exports.pymc_transforms import Tensor

JITTER = 1e-9
"""On the diagonal of a correlation matrix, since two tips may be all but the same."""


class StudiesModel(GuardedModel):
    """One that takes new rows in the columns of the user's own formula."""

    complete: Callable[[pd.DataFrame], pd.DataFrame]

    def predict(
        self, idata: Any, kind: str = "response_params", data: Any = None, *rest: Any, **more: Any
    ) -> Any:
        data = None if data is None else self.complete(data)
        return super().predict(idata, kind, data, *rest, **more)

    def compute_log_likelihood(self, idata: Any, data: Any = None, inplace: bool = True) -> Any:
        data = None if data is None else self.complete(data)
        return super().compute_log_likelihood(idata, data, inplace)


def bambi_model(spec: Specification) -> StudiesModel:
    table = response_columns(spec.response) | dict(spec.design.variables)
    terms, priors = [common_text(spec.formula.right).removeprefix("1 + ")], _coefficients(spec)
    functions, aliases = namespace() | {"reported__": reported}, {RESPONSE: "reported"}
    for index, group in enumerate(spec.terms):
        table[_factor(spec, group)] = labels_of(group)[group.codes]
        if group.slope:
            # A function of the user's own columns, so that new rows need no others.
            table = dict(group.slope.design.variables) | table
            functions[f"slope{index}__"] = partial(_loading, group.slope)
        if group.known_loading is not None:
            table[LOADING] = group.known_loading
        term, name, label = _group_term(spec, index)
        terms.append(term)
        priors[name] = _group_prior(group, spec.sds.get(group.key, Hyperprior(fixed=1.0)))
        if label != name:
            aliases[name] = label
    normal = spec.heterogeneity == "normal"
    family = Reported(spec.formula, spec.response, None if normal else spec.deviations)
    priors |= {key: scalar_prior(spec.sds[key]) for key in family.auxiliary_parameters}
    if not _family_has_tau(spec) and spec.sds["tau"].fixed != 0:
        table[ROW], tau = np.arange(spec.rows), term_prior([spec.sds["tau"]])
        terms.append(f"(1|{ROW})")
        student = bambi.Prior("StudentT", dist=_student_effects, noncentered=False, sigma=tau)
        priors[f"1|{ROW}"] = bambi.Prior("Normal", mu=0, sigma=tau) if normal else student
    model = StudiesModel(
        f"{RESPONSE} ~ {' + '.join(terms)}",
        pd.DataFrame(table),
        family,
        priors,
        auto_scale=False,
        center_predictors=False,
        extra_namespace=functions,
    )
    model.set_alias(aliases)
    model.complete = partial(completed, spec, [_factor(spec, term) for term in spec.terms])
    seen = spec.response.scale(spec.design, tame=False)
    level = np.median(spec.response.y - spec.design.offset)
    model.predictor = float(level), float(np.hypot(seen.sd, seen.error)) or 1.0
    return model


def _family_has_tau(spec: Specification) -> bool:
    """If not, `tau` is the SD of a group term that has a group for each row."""
    return "tau" in spec.response.family(None).parameters


def _loading(slope: Slope, *columns: pd.Series) -> Floats:
    """What a varying slope's effects multiply."""
    names = slope.design.variables
    return slope.at(pd.DataFrame(dict(zip(names, map(np.asarray, columns), strict=True))))


def _coefficients(spec: Specification) -> dict[str, Any]:
    terms, priors = np.array(spec.design.terms), {}
    # Bambi has the intercept first.
    rows = spec.prior_rows[:, np.argsort(terms != "Intercept", kind="stable")]
    for term in dict.fromkeys(spec.design.terms):
        own = [spec.coefficients[j] for j in np.flatnonzero(terms == term)]
        as_written = not any(prior.key or prior.flat for prior in own)
        if as_written or spec.design.terms == ("Intercept",):
            priors[term] = term_prior(own)
        else:
            priors[term] = combined_prior(own, rows[terms == term])
    return priors


def scalar_prior(prior: Hyperprior) -> bambi.Prior | float:
    return term_prior([prior]) if prior.fixed is None else prior.fixed


def _group_prior(group: Group, sd: Hyperprior) -> bambi.Prior:
    if not group.related:
        return bambi.Prior("Normal", mu=0, sigma=term_prior([sd]))
    dist = partial(_related_effects, group)
    return bambi.Prior("MvNormal", dist=dist, noncentered=False, sigma=term_prior([sd]))


def _related_effects(group: Group, name: str, sigma: Tensor, dims: list[str]) -> Tensor:
    """sigma L z, where L L' is the groups' correlation, in the order in which Bambi has them."""
    levels = pd.Index(pm.modelcontext(None).coords[dims[-1]]).astype(str)
    codes = pd.Index(labels_of(group).astype(str)).get_indexer(levels)
    root = np.linalg.cholesky(group.correlation(codes) + JITTER * np.eye(group.count))
    offset = pm.Normal(name + HIDDEN, dims=dims)
    return pm.Deterministic(name, sigma * (root @ offset), dims=dims)


def _student_effects(name: str, sigma: Tensor, dims: list[str]) -> Tensor:
    """Bambi has non-centred effects only for the normal."""
    offset = pm.StudentT(name + HIDDEN, nu=STUDENT_NU, dims=dims)
    return pm.Deterministic(name, offset * sigma, dims=dims)


def starting_values(spec: Specification) -> dict[str, float]:
    """Flat priors start at 0 and 1, which may be far from data in other units."""
    y, values = spec.response.y - spec.design.offset, {}
    if spec.design.terms == ("Intercept",) and spec.coefficients[0].flat:
        values["Intercept"] = float(y.mean())
    tau = spec.sds["tau"].distribution
    if tau and not tau.proper and _family_has_tau(spec):
        values["tau"] = float(y.std()) or 1.0
    return values


def read_draws(spec: Specification, idata: Any) -> tuple[Floats, Floats, tuple[Floats, ...]]:
    """The coefficients, the SDs, and each group term's effects in the order of its codes."""
    posterior = idata["posterior"]
    count = posterior.sizes["chain"] * posterior.sizes["draw"]

    def draws(name: str) -> Floats:
        return posterior[variable_name(name)].to_numpy().reshape(count, -1)

    beta = np.hstack([np.zeros((count, 0)), *map(draws, dict.fromkeys(spec.design.terms))])
    names, effects = {"tau": "tau" if _family_has_tau(spec) else f"1|{ROW}_sigma"}, []
    for index, group in enumerate(spec.terms):
        label = _group_term(spec, index)[2]
        names[group.key] = f"{label}_sigma"
        levels = posterior.indexes[posterior[label].dims[-1]]
        effects.append(draws(label)[:, levels.get_indexer(labels_of(group).astype(str))])
    sds = [
        draws(names.get(key, key)) if prior.fixed is None else np.full((count, 1), prior.fixed)
        for key, prior in spec.sds.items()
    ]
    return beta, np.hstack(sds), tuple(effects)


def _factor(spec: Specification, group: Group) -> str:
    """Each group term gets one column of labels: formulae would cross `a:b:c` in full."""
    factor = group.name.rpartition("|")[2]
    slopes = (other.slope.design for other in spec.groups if other.slope)
    taken = [d.variables[factor] for d in (spec.design, *slopes) if factor in d.variables]
    labels = labels_of(group)[group.codes]
    same = all(column.dtype == object and np.array_equal(column, labels) for column in taken)
    return factor if same else f"{factor}_group"


def _group_term(spec: Specification, index: int) -> tuple[str, str, str]:
    """The term as it is written, Bambi's name for it, and the name of its draws."""
    group = spec.terms[index]
    factor, slope = _factor(spec, group), "1"
    if group.slope:
        slope = f"0 + slope{index}__({', '.join(map(quoted, group.slope.design.variables))})"
    if group.known_loading is not None:
        slope = f"0 + {LOADING}"
    term = f"({slope}|{quoted(factor)})"
    name = formulae.model_description(term).group_terms[0].name
    # Bambi cannot give an alias to a term whose factor has two underscores in its name.
    label = name if "__" in factor else f"{group.name.rpartition('|')[0] or 1}|{factor}"
    return term, name, variable_name(label)
