"""From a formula, a table and the user's priors to a specification that has a posterior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, counted, listed, suggestion
from metaprior.formula.coefficients import (
    MOST_KEYS,
    all_coefficients,
    stated_coefficients,
    unbounded,
)
from metaprior.formula.design_matrix import DesignMatrix, read_design
from metaprior.formula.groups import Group, read_groups, slopes_of, with_centred_slopes
from metaprior.formula.hyperpriors import sd_prior
from metaprior.formula.observations.interface import Observations
from metaprior.formula.observations.left_sides import read_response
from metaprior.formula.sd_priors import all_sds
from metaprior.formula.specification import Heterogeneity, Specification
from metaprior.formula.standardised import rank, standardised
from metaprior.formula.syntax import parse
from metaprior.formula.tips import Tips
from metaprior.priors.distributions.families import LOG_FLAT
from metaprior.priors.migration import CENTRED_INTERCEPT


def specify(
    formula: str,
    table: pd.DataFrame,
    priors: Mapping[str, object],
    link: str | None = None,
    heterogeneity: Heterogeneity = "normal",
    covariance: object = None,
    tips: Tips | None = None,
) -> Specification:
    parsed = parse(formula)
    if heterogeneity not in ("normal", "student_t"):
        raise MetapriorError(f"heterogeneity is 'normal' or 'student_t', not {heterogeneity!r}.")
    if len(table) == 0:
        raise MetapriorError("The table has no studies. Check the selection that made it.")
    response, terms = read_response(parsed, table, link), parsed.terms()
    if covariance is not None:
        response = response.with_covariance(covariance, table)
    design = read_design(terms.common_terms, parsed, table)
    written = read_groups(terms.group_terms, parsed, table, tips)
    _check_keys(priors, design, _sd_keys(response, written))

    # Quadrature needs some variance of a row's own, so a level of single rows needs errors.
    has_errors = response.normal and not response.alone
    row_terms, given = _row_terms(written, priors, has_errors and heterogeneity == "normal")
    groups = tuple(group for group in written if group not in row_terms)
    groups, centred = with_centred_slopes(groups, row_terms, given)
    stated = stated_coefficients(design, given, response)
    response = response.for_terms(design, groups)

    seen = response.scale(design, tame=heterogeneity == "student_t")
    spare_rows = len(table) - int(unbounded(design, stated).sum())
    sds = all_sds(response, design, groups, given, centred, seen, spare_rows)
    coefficients, prior_rows = all_coefficients(response, design, stated, given, groups, sds)
    parts = parsed, response, design, groups, row_terms, coefficients, prior_rows, sds
    return proper(Specification(*parts, heterogeneity, seen.reach))


def on_rows(spec: Specification, rows: np.ndarray) -> Specification:
    """The same model, with the very same priors, ready to be fitted to some of the rows."""
    rest = spec.take(rows)
    return proper(replace(rest, response=rest.response.for_terms(rest.design, rest.groups)))


def proper(spec: Specification) -> Specification:
    """Refuse a model whose posterior does not exist."""
    response = spec.response
    exact = not response.variance.any()
    for key, prior in spec.sds.items():
        scale_free = prior.distribution and prior.distribution.parts[0].family is LOG_FLAT
        if spec.tails[key].power <= 0 or (scale_free and not (key == "tau" and exact)):
            raise MetapriorError(
                f"With the prior {prior.text()} for {key} and {counted(spec.rows, 'row')}, the "
                f"posterior is improper. Give {key} a proper prior, such as HalfNormal with a "
                "plausible SD, or leave it to the default."
            )
    if spec.sds["tau"].fixed == 0 and exact and response.alone:
        raise MetapriorError(
            "With tau fixed at 0 and no errors, nothing accounts for the differences between "
            "rows. Give errors, as in est(y, se), or let tau vary."
        )
    if not response.bounded.all() and spec.flat.any():
        x = spec.design.matrix[response.bounded][:, spec.flat]
        if not len(x) or rank(standardised(x)[0]) < x.shape[1]:
            raise MetapriorError(
                "With a flat prior, counts of zero (or of every trial) leave a coefficient without "
                "a bound. Give it a proper prior, or leave it to the default."
            )
    return spec


def _sd_keys(response: Observations, groups: tuple[Group, ...]) -> list[str]:
    """The SD of a varying intercept under a varying slope has a second, centred key."""
    keys = ["tau", *(group.key for group in groups)]
    if response.modelled.any():
        keys.append("sigma")
    under_slopes = [group for group in groups if slopes_of(group, groups)]
    keys += [f"centred {group.key}" for group in under_slopes]
    if any(group.count == len(group.codes) for group in under_slopes):
        keys.append("centred tau")
    return keys


def _check_keys(priors: Mapping[str, object], design: DesignMatrix, sd_keys: list[str]) -> None:
    if not isinstance(priors, Mapping):
        raise MetapriorError("priors is a dict, such as {'tau': 'HalfNormal(0.5)'}.")
    if clash := set(design.terms) & set(sd_keys):
        raise MetapriorError(f"The model has an SD named {clash.pop()!r}. Rename that moderator.")
    valid = [*dict.fromkeys(design.terms), *sd_keys]
    others = {*design.columns, CENTRED_INTERCEPT, *(f"standardised {c}" for c in design.columns)}
    if unknown := [key for key in priors if key not in valid and key not in others]:
        lead, hint = f"This model has no prior named {unknown[0]!r}.", suggestion(unknown[0], valid)
        if hint.startswith("Did"):
            lead += f" {hint}"
        raise MetapriorError(f"{lead} Its keys are {listed(valid, MOST_KEYS)}.")


def _row_terms(
    groups: tuple[Group, ...], priors: Mapping[str, object], can_be_level: bool
) -> tuple[tuple[Group, ...], dict[str, object]]:
    """The terms that are `tau`, and the priors with the key of such a term turned into `tau`."""
    given, merged = dict(priors), []
    single = [g for g in reversed(groups) if g.count == len(g.codes) and not (g.slope or g.related)]
    if single and "tau" in given and sd_prior("tau", given["tau"]).fixed == 0:
        # That takes out the row level, but not a term that the formula has in its place.
        stays = next((group for group in single if group.key in given), single[0])
        if can_be_level:
            single.remove(stays)
        else:
            del given["tau"]
    for group in single:
        if group.key in given and "tau" in given:
            continue
        merged.append(group)
        for lead in ("", "centred "):
            if lead + group.key in given:
                given[f"{lead}tau"] = given.pop(lead + group.key)
    return tuple(merged), given
