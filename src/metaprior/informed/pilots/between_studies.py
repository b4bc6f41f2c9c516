"""Variation between the pilot and the main study: its default, and the forms of a given `tau`."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats, weighted_quantiles
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.formula.hyperpriors import sd_prior
from metaprior.informed.pilots.normal_mixture import NormalMixture
from metaprior.informed.pilots.study_design import Study
from metaprior.model import Fit

_LEVEL = "Intercept"  # The key for the overall level, whether or not the formula has an intercept.
_DEFAULT_MEDIAN = 0.5  # Of the level's `tau`. Real years and sites differ by about this.
_DEFAULT_LOG_SD = 0.7
"""So `tau` lies between a quarter of that and four times it. A long tail lets a distant level go,
and with no peak at 0 the posterior has no narrow mode at the pilot's level."""
AS_GIVEN = "The studies may differ by the tau that was given"

_SCORES = np.linspace(-4.5, 4.5, 361)  # An uncertain `tau` is taken at these normal scores.
_SHARES, _WEIGHTS = special.ndtr(_SCORES), special.softmax(-(_SCORES**2) / 2)
_STEP = np.log(2)  # Like values are merged: normals with SDs this close add up to a smooth curve.
_MOST_STEPS = 10  # Each one multiplies the mixture's components.
_RESOLVED = 3.0  # Values beyond this normal score join the outermost step.


def with_variation(
    mixture: NormalMixture, tau: object, pilot: Study, unit: float
) -> tuple[NormalMixture, bool, str]:
    """The mixture widened; whether the user gave the level a `tau` above 0; and that in words.

    `unit` is what counts as 1 on the link scale.
    """
    by_term = tau if isinstance(tau, Mapping) else {_LEVEL: tau}
    taus = {term: _tau_quantiles(x, pilot) for term, x in by_term.items() if x is not None}
    for term in taus:
        if term != _LEVEL and term not in pilot.design.terms:
            raise MetapriorError(
                f"tau names {term!r}, which is no term of the pilot. "
                + suggestion(term, pilot.design.terms)
            )
    given = {term: values for term, values in taus.items() if values.any()}
    words = [f"{AS_GIVEN}, in {listed(list(given))}."] if given else []
    default = {}
    if _LEVEL not in taus and pilot.has_level and unit:
        default[_LEVEL] = unit * _DEFAULT_MEDIAN * np.exp(_DEFAULT_LOG_SD * _SCORES)
        words.append(
            f"The level may differ between the studies, by a tau near {unit * _DEFAULT_MEDIAN:.2g}."
            " If both sample one population, pass tau=0."
        )
    if not words:
        return mixture, False, "Both studies are taken to sample one population, as with tau=0."
    return _with_taus(mixture, given | default, pilot), _LEVEL in given, " ".join(words)


def _with_taus(mixture: NormalMixture, taus: Mapping[str, Floats], pilot: Study) -> NormalMixture:
    """Each study departs from their common mean by `tau`, so their difference has `2 tau^2`."""
    loads = [_loads(term, pilot, mixture.means.shape[1]) for term in taus]
    variances = 2 * np.column_stack(list(taus.values())) ** 2
    # The log of the factor by which each tau widens the pilot's posterior in its own direction.
    factor = np.linalg.cholesky(mixture.covariance)
    precisions = np.array([np.linalg.norm(np.linalg.solve(factor, x), 2) ** 2 for x in loads])
    growth = np.log1p(variances * precisions).sum(axis=1) / 2
    growth = np.clip(growth, *np.interp([-_RESOLVED, _RESOLVED], _SCORES, growth))
    step = max(_STEP, np.ptp(growth) / _MOST_STEPS)
    bins = np.unique((growth - growth.min()) // step, return_inverse=True)[1]
    weights = np.bincount(bins, _WEIGHTS)
    added = sum(
        (np.bincount(bins, _WEIGHTS * variance) / weights)[:, None, None] * (x @ x.T)
        for variance, x in zip(variances.T, loads, strict=True)
    )
    return mixture.widened(weights, np.asarray(added))


def _loads(term: str, pilot: Study, size: int) -> Floats:
    """(size, effects): how each of a term's effects moves the coefficients and the spreads."""
    terms = np.array(pilot.design.terms)
    loads = pilot.rise[:, None] if term == _LEVEL else np.eye(len(terms))[:, terms == term]
    return np.pad(loads, ((0, size - len(loads)), (0, 0)))


def _tau_quantiles(tau: object, pilot: Study) -> Floats:
    if isinstance(tau, Fit):
        return _new_study_sds(tau, pilot)
    prior = sd_prior("tau", tau)
    if prior.fixed is not None:
        return np.full(len(_SCORES), prior.fixed)
    if prior.distribution is None or not prior.distribution.proper:
        raise MetapriorError(
            "tau is a number, a proper prior like 'HalfNormal(0.3)', or an mp.Fit."
        )
    return prior.distribution.ppf(_SHARES)


def _new_study_sds(fit: Fit, pilot: Study) -> Floats:
    """Quantiles of the SD of a new study in new groups."""
    spec, scale = fit.model.spec, pilot.outcome.scale
    # A cloglog model's linear predictor is the log of a rate.
    if spec.link.name != scale and {spec.link.name, scale} != {"log", "cloglog"}:
        raise MetapriorError(
            f"That fit's tau is on the {spec.link.name} scale, but the pilot's linear predictor "
            f"is {pilot.outcome.meaning}. Fit the past studies on the same scale."
        )
    keys = {"tau", *(group.key for group in spec.groups if not group.slope)}
    sds = np.linalg.norm(fit.posterior.sds[:, [key in keys for key in spec.sds]], axis=1)
    return weighted_quantiles(sds, fit.posterior.node_weights, _SHARES)
