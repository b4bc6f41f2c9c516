"""Each row's likelihood, given its location eta and the SDs, for any left side:

f(eta) = sum over k of w[k] integral of L(theta) Normal(theta; eta, m[k] tau),

with one term for normal heterogeneity, and many for Student's t.
"""

import numpy as np

from metaprior.common.arrays import IN_FAST_CACHE, Floats, slices
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.specification import Specification


def fit_rows(spec: Specification, eta: Floats, sds: Floats, *, moments: bool = False) -> RowFit:
    """`eta` is (J, K, rows) and `sds` is (J, SDs)."""
    (weights, multiples), pieces = spec.deviations, []
    for part in slices(len(eta), eta[0].size * len(weights), IN_FAST_CACHE):
        taus = np.multiply.outer(multiples, spec.tau(sds[part]))[..., None, None]
        sigma = spec.sigma(sds[part, None])
        fit = spec.response.integrated(eta[part], taus, weights, sigma, moments=moments)
        pieces.append(fit.given)
    return RowFit(*map(np.concatenate, zip(*pieces, strict=True)))
