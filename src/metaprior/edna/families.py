"""The distribution of one traditional sample."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from metaprior.common.arguments import one_of

FAMILIES = ("poisson", "negativebinomial", "gamma")


def family_named(name: object) -> str:
    # "negbin" is eDNAjoint's spelling.
    return one_of("family", "negativebinomial" if name == "negbin" else name, FAMILIES)


def catch_distribution(family: str, mean: ArrayLike, phi: ArrayLike) -> Any:
    """The variance is mean, mean + mean^2 / phi, or mean^2 / phi."""
    if family == "poisson":
        return stats.poisson(mean)
    if family == "gamma":
        return stats.gamma(phi, scale=np.divide(mean, phi))
    return stats.nbinom(phi, np.divide(phi, np.add(phi, mean)))
