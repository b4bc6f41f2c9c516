"""Wide priors for whatever the user of `informed_model` leaves open.

Bambi scales its own by the response's SD, which is 0 for one row and tiny for two close ones. Here
the informative prior sets a floor.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import bambi
import numpy as np
import pymc as pm

from metaprior.bridge.coordinates import as_columns, combined_prior, design_of, terms_of
from metaprior.bridge.families import Reported
from metaprior.bridge.lines import at_means, slopes_beside
from metaprior.bridge.model import scalar_prior
from metaprior.bridge.priors import term_prior
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.data_scale import UNITLESS_SCALE
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group, crossed
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.interface import Observations
from metaprior.formula.observations.left_sides import counts_for
from metaprior.formula.standardised import combinations, independent_columns, unit_of
from metaprior.informed.data import LOG_FAMILIES, link_of, offset_of, outcomes, parent_of, scale_of
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import HALF_NORMAL, NORMAL
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.migration import CENTRED_INTERCEPT

WIDE = 2.5
"""In spreads of the response, for a change of one SD in a moderator."""
LEVEL_SD = 4 * WIDE
"""The level's prior is centred on the data, so it has to be too wide to count them twice."""
OUTER_THRESHOLD = 2.0
"""An ordinal model's thresholds are expected evenly from -2 to 2: on the logit scale, 12 to 88%."""
SD_NU = 4
"""Of the half-t prior for a family's SD: a heavy tail, in case the spread was misjudged."""


def default_sds(model: bambi.Model, floor: float, given: Collection[str]) -> dict[str, Any]:
    """Priors for the group terms and the family's parameters, each by itself."""
    parent, spread = parent_of(model), max(level_of(model)[1], floor)
    priors = _parameters(model, spread, given)
    for name, term in parent.group_specific_terms.items():
        sd = _slope_sds(as_columns(term.predictor), spread)
        priors[name] = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=sd))
    needed = sorted({*priors, *(term.name for term in terms_of(parent))} - set(given))
    if spread == 0 and needed:
        raise MetapriorError(
            f"Nothing gives the scale of {', '.join(needed)}. Pass a prior for each, in the "
            "data's units."
        )
    return priors


def invariant_defaults(model: bambi.Model, floor: float, given: Collection[str]) -> dict[str, Any]:
    """Priors for coefficients and lines that depend on no moderator's origin, units or coding."""
    parent, (centre, spread) = parent_of(model), level_of(model)
    spread = max(spread, floor)
    sd = bambi.Prior("HalfNormal", sigma=WIDE * spread)
    lines = {
        name: at_means(sd)
        for name, term in parent.group_specific_terms.items()
        if name not in given and slopes_beside(term, parent)
    }
    return lines | (_coefficients(model, centre, spread, given) if terms_of(parent) else {})


def _coefficients(
    model: bambi.Model, centre: float, spread: float, given: Collection[str]
) -> dict[str, Any]:
    """For the terms that are not given, priors on their level and their orthonormal contrasts."""
    terms, matrix = design_of(parent_of(model))
    unset = np.array([term not in given for term in terms])
    if not unset.any():
        return {}
    whole, candidates = matrix, unset
    if "threshold" in model.parameters:  # An ordinal model's thresholds stand in for its intercept.
        whole, candidates = np.hstack([matrix, np.ones((len(matrix), 1))]), np.append(unset, False)
    # A column that others already span, such as an empty cell's, gets a prior by itself.
    chosen = independent_columns(whole, candidates)
    about, counts = combinations(whole, chosen), _counts(model)
    if counts and chosen.any():
        # Roughly how far rows may differ beyond their moderators.
        sd = Hyperprior(Distribution.of(HALF_NORMAL, WIDE * spread))
        groups = [
            (Group(name, {}, *crossed([np.asarray(term.group_index)])), sd)
            for name, term in parent_of(model).group_specific_terms.items()
        ]
        tau = sd if groups else Hyperprior(fixed=0.0)
        usual = counts.coefficient_priors(_design(model), about, chosen, tau, groups)
    else:
        usual = dict.fromkeys(np.flatnonzero(chosen).tolist(), _normal(0, WIDE * spread))
        if about.level is not None:
            usual[about.level] = _normal(centre, LEVEL_SD * spread)
    if terms == ["Intercept"]:
        return {"Intercept": term_prior([usual[0]])}
    priors: dict[str, list[Hyperprior]] = {}
    for j in np.flatnonzero(unset).tolist():
        if chosen[j]:
            prior = replace(
                usual[j], key=CENTRED_INTERCEPT if j == about.level else f"standardised {terms[j]}"
            )
        else:
            prior = _normal(0, _slope_sds(matrix[:, [j]], spread)[0])
        priors.setdefault(terms[j], []).append(prior)
    rows, owners = about.rows[: len(terms), : len(terms)], np.array(terms)
    return {term: combined_prior(own, rows[owners == term]) for term, own in priors.items()}


def _normal(mean: float, sd: float) -> Hyperprior:
    return Hyperprior(Distribution.of(NORMAL, mean, sd))


def _counts(model: bambi.Model) -> Observations | None:
    """The response as events in trials or in exposure, if it is that."""
    family, scale = model.family, scale_of(model)
    if isinstance(family, Reported):
        return None if family.response.normal else family.response
    return counts_for(family.name, scale, *outcomes(model))


def level_of(model: bambi.Model) -> tuple[float, float]:
    """A typical value of the linear predictor, and a sizeable change in it."""
    family, link = model.family, link_of(model)
    y = outcomes(model)[0]
    variance: Floats = np.zeros(len(model.data))
    if isinstance(family, Reported):
        y, variance = family.response.y, family.response.variance
    elif family.name in LOG_FAMILIES:
        y = np.log(y[y > 0])
    elif link == "log":
        # A rate or a size, in whatever unit, is centred on the data; no events count as half a one.
        y = np.log([abs(y.mean()) or 0.5 / len(y)])
    elif link != "identity":
        y = np.zeros(1)
    least = 0.0 if scale_of(model) in (IDENTITY, None) else UNITLESS_SCALE
    spread = max(float(np.std(y)), least) if link == "identity" else 1.0
    if isinstance(family, Reported) and family.response.normal:
        # Weighted, so that a study that says nothing moves neither.
        seen = family.response.scale(_design(model), tame=False)
        spread = max(float(np.hypot(seen.sd, seen.error)), least)
    weights = 1 / (variance + spread**2) if variance.any() else None
    return float(np.average(y, weights=weights) - offset_of(model).mean()), spread


def _design(model: bambi.Model) -> DesignMatrix:
    terms, matrix = design_of(parent_of(model))
    return DesignMatrix(tuple(terms), tuple(terms), matrix, offset_of(model), {})


def _slope_sds(x: Floats, spread: float) -> Floats:
    return WIDE * spread / np.array([unit_of(column) for column in x.T])


def _parameters(model: bambi.Model, spread: float, given: Collection[str]) -> dict[str, Any]:
    """Priors for the family's parameters, where Bambi's unscaled ones will not do."""
    family, names = model.family, set(model.marginal_parameters) - set(given)
    if isinstance(family, Reported):
        return {"sigma": scalar_prior(family.response.sigma_prior())} if "sigma" in names else {}
    if family.name == "cumulative":
        cuts = np.linspace(-OUTER_THRESHOLD, OUTER_THRESHOLD, len(model.response_term.levels) - 1)
        ordered = pm.distributions.transforms.ordered
        return {"threshold": bambi.Prior("Normal", mu=cuts, sigma=WIDE, transform=ordered)}
    if link_of(model) != "identity":
        spread = float(np.sqrt(np.mean(outcomes(model)[0] ** 2)))
    in_units = {"sigma", "b", "nu"} if family.name == "exgaussian" else {"sigma", "b"}
    wide = bambi.Prior("HalfStudentT", nu=SD_NU, sigma=WIDE * spread)
    return dict.fromkeys(sorted(in_units & names), wide)
