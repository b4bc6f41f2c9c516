"""Each row's likelihood and true value, given its location and the SDs, for any response."""

import numpy as np

from metaprior.common.arrays import Floats, log_sum_exp, slices
from metaprior.formula.response import Counts
from metaprior.formula.scale_mixture import heterogeneity
from metaprior.formula.specification import Specification
from metaprior.inference.engines import count_integral
from metaprior.inference.engines.count_integral import RowFit, fit_counts
from metaprior.priors.distributions.families import NORMAL


def fit_rows(spec: Specification, eta: Floats, sds: Floats, *, moments: bool = False) -> RowFit:
    """`eta` is (J, K, rows) and `sds` is (J, SDs). A count's marginal lacks `log_constant`."""
    weights, multiples = heterogeneity(spec)
    pieces = [
        _fit(spec, eta[part], sds[part], weights, multiples, moments=moments)
        for part in slices(len(eta), eta[0].size * len(weights), 2**13)
    ]
    fields = list(zip(*pieces, strict=True))[: 5 if moments else 1]
    return RowFit(*(np.concatenate(field) for field in fields))


def log_constant(spec: Specification) -> Floats:
    """What `fit_rows` leaves out of each row's log likelihood."""
    response = spec.response
    return (
        count_integral.log_constant(response)
        if isinstance(response, Counts)
        else np.zeros(spec.rows)
    )


def _fit(
    spec: Specification,
    eta: Floats,
    sds: Floats,
    weights: Floats,
    multiples: Floats,
    *,
    moments: bool,
) -> RowFit:
    tau = np.multiply.outer(multiples, spec.tau(sds))[..., None, None]
    if isinstance(spec.response, Counts):
        fit = fit_counts(spec.response, eta, tau, moments=moments)
    else:
        residual, sampling = spec.response.y - eta, spec.sampling_variance(sds)[..., None, :]
        if len(weights) > 1 and not moments:
            return RowFit(_log_mixture(residual, tau**2 + sampling, weights))
        fit = _normal(residual, tau**2, sampling, moments=moments)
    if len(weights) == 1:
        return RowFit(*(field[0] for field in fit[: 5 if moments else 1]))
    logs = fit.log_marginal + np.log(weights)[:, None, None, None]
    total = log_sum_exp(logs, axis=0)
    if not moments:
        return RowFit(total)
    shares = np.exp(logs - total)
    slope, mean = (shares * fit.slope).sum(axis=0), (shares * fit.mean).sum(axis=0)
    curvature = (shares * (fit.curvature - (fit.slope - slope) ** 2)).sum(axis=0)
    variance = (shares * (fit.variance + (fit.mean - mean) ** 2)).sum(axis=0)
    return RowFit(total, slope, curvature, mean, variance)


def _normal(residual: Floats, between: Floats, sampling: Floats, *, moments: bool) -> RowFit:
    total = between + sampling
    log_marginal = NORMAL.logpdf(residual, 0.0, np.sqrt(total))
    if not moments:
        return RowFit(log_marginal)
    slope, ones = residual / total, np.ones_like(log_marginal)
    return RowFit(
        log_marginal, slope, ones / total, between * slope, ones * between * sampling / total
    )


def _log_mixture(residual: Floats, variances: Floats, weights: Floats) -> Floats:
    """The widest normal comes last, and the others are summed relative to it, without logs."""
    widest = variances[-1]
    terms = (1 / widest - 1 / variances) / 2 * residual**2
    # Underflow in exp is slow.
    np.exp(np.maximum(terms, -300, out=terms), out=terms)
    terms *= weights[:, None, None, None] * np.sqrt(widest / variances)
    return np.log(terms.sum(axis=0)) + NORMAL.logpdf(residual, 0.0, np.sqrt(widest))
