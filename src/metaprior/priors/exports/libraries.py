"""A prior as an object of SciPy or PreliZ."""

import warnings
from typing import Any

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.exports.shortening import for_export
from metaprior.priors.operations.approximation import conjugate_shape


def to_scipy(distribution: Distribution) -> Any:
    from scipy import stats

    own = {
        "Normal": stats.norm,
        "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
        "StudentT": stats.t,
        "Beta": stats.beta,
        "Gamma": lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
    }
    part = distribution.parts[0]
    if distribution.size == 1 and part.name in own:
        return own[part.name](*(float(values[0]) for values in part.parameters))

    class Exact(stats.rv_continuous):
        def _logpdf(self, x: Floats) -> Floats:
            return distribution.logpdf(x)

        def _pdf(self, x: Floats) -> Floats:
            return np.exp(distribution.logpdf(x))

        def _cdf(self, x: Floats) -> Floats:
            return distribution.cdf(x)

        def _sf(self, x: Floats) -> Floats:
            return distribution.sf(x)

        def _ppf(self, x: Floats) -> Floats:
            return distribution.ppf(x)

        def _stats(self) -> tuple[float, float, None, None]:
            return *distribution.moments(), None, None

    low, high = distribution.support
    return Exact(a=low, b=high, name="prior")()


def to_preliz(prior: BasePrior) -> Any:
    try:
        import preliz
    except ImportError:
        raise MetapriorError("to_preliz needs PreliZ: pip install preliz.") from None

    known = all(hasattr(preliz, part.name) for part in prior.distribution.parts)
    short, loss = for_export(prior) if known else for_export(prior, conjugate_shape(prior))
    if loss:
        warnings.warn(str(loss), stacklevel=3)
    components = [
        getattr(preliz, part.name)(**dict(zip(part.family.parameters, values, strict=True)))
        for part in short.parts
        for values in zip(*part.parameters, strict=True)
    ]
    return components[0] if short.size == 1 else preliz.Mixture(components, short.weights)
