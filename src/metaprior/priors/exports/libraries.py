"""A prior as an object of SciPy or PreliZ."""

import warnings
from typing import Any

import numpy as np

from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.exports.writing import for_export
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
        # SciPy would read any further argument, such as `on`, as a shape parameter.
        _logpdf = staticmethod(lambda x: distribution.logpdf(x))
        _pdf = staticmethod(lambda x: np.exp(distribution.logpdf(x)))
        _cdf = staticmethod(lambda x: distribution.cdf(x))
        _sf = staticmethod(lambda x: distribution.sf(x))
        _ppf = staticmethod(lambda q: distribution.ppf(q))
        _stats = staticmethod(lambda: (*distribution.moments(), None, None))

    low, high = distribution.support
    return Exact(a=low, b=high, name="prior")()


def to_preliz(prior: BasePrior) -> Any:
    try:
        import preliz
    except ImportError:
        raise MetapriorError("to_preliz needs PreliZ: pip install preliz.") from None

    known = all(hasattr(preliz, part.name) for part in prior.distribution.parts)
    short, loss = for_export(prior, None if known else conjugate_shape(prior))
    if loss:
        warnings.warn(str(loss), stacklevel=3)
    components = [
        getattr(preliz, part.name)(**dict(zip(part.family.parameters, values, strict=True)))
        for part in short.parts
        for values in zip(*part.parameters, strict=True)
    ]
    return components[0] if short.size == 1 else preliz.Mixture(components, short.weights)
