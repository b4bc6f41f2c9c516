"""Each row's likelihood, given its location eta and the SDs, for any left side:

f(eta) = sum over k of w[k] integral of L(theta) Normal(theta; eta, m[k] tau),

with one term for normal heterogeneity, and many for Student's t.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from metaprior.common.arrays import IN_FAST_CACHE, Floats, slices
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.specification import Specification

LEAST_TERMS, TERMS_PER_SD, MOST_FIRST_TERMS, LAST_TERM = 5, 8, 24, 1e-5
"""A row's log likelihood bends over about its own SD. Its series grows until it ends this small."""


def fit_rows(
    spec: Specification,
    eta: Floats,
    sds: Floats,
    *,
    moments: bool = False,
    spread: Floats | None = None,
) -> RowFit:
    """`eta` is (J, K, rows) and `sds` is (J, SDs). `spread` is any variance of `eta` itself."""
    (weights, multiples), pieces = spec.deviations, []
    for part in slices(len(eta), eta[0].size * len(weights), IN_FAST_CACHE):
        taus = np.multiply.outer(multiples, spec.tau(sds[part]))[..., None, None]
        if spread is not None:
            taus = np.sqrt(taus**2 + spread[part])
        sigma = spec.sigma(sds[part, None])
        fit = spec.response.integrated(eta[part], taus, weights, sigma, moments=moments)
        pieces.append(fit.given)
    return RowFit(*map(np.concatenate, zip(*pieces, strict=True)))


def interpolated(exact: Callable[[Floats], Floats], eta: Floats, variance: Floats) -> Floats:
    """log f at (J, K, rows). Each row's is smooth in one number, so it needs few evaluations."""
    low, high = eta.min(axis=1, keepdims=True), eta.max(axis=1, keepdims=True)
    centre, half = (low + high) / 2, (high - low) / 2 + 1e-300
    count = int(
        min(LEAST_TERMS + TERMS_PER_SD * (half / np.sqrt(variance)).max(), MOST_FIRST_TERMS)
    )
    while 2 * count < eta.shape[1]:
        nodes = chebyshev.chebpts1(count)
        values = exact(centre + half * nodes[:, None])
        series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1)) @ values
        if np.abs(series[:, -2:]).max() < LAST_TERM:
            terms = series.transpose(1, 0, 2)[:, :, None]
            return chebyshev.chebval((eta - centre) / half, terms, tensor=False)
        count *= 2
    return exact(eta)
