"""The distributions of a traditional sample, each for SciPy and as terms of the log density."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from metaprior.common.arguments import one_of
from metaprior.common.arrays import Floats

if TYPE_CHECKING:
    from metaprior.priors.exports.pymc_transforms import Tensor

type Data = Mapping[str, Tensor]
"""The sufficient arrays as tensors. A family also gets each cell's log_mean, size and total."""


class PoissonCatch:
    """The variance is the mean."""

    has_phi, continuous = False, False

    def distribution(self, mean: ArrayLike, phi: ArrayLike) -> Any:
        return stats.poisson(mean)

    def log_likelihood(self, count: Floats, mean: Floats, phi: Floats, limit: float) -> Floats:
        return self.distribution(mean, phi).logpmf(count)

    def potentials(self, data: Data, phi: Tensor) -> dict[str, Tensor]:
        log_mean = data["log_mean"]
        return {"catches": data["total"] * log_mean - data["size"] * log_mean.exp()}


class NegativeBinomialCatch(PoissonCatch):
    """The variance is mean + mean^2 / phi."""

    has_phi = True

    def distribution(self, mean: ArrayLike, phi: ArrayLike) -> Any:
        return stats.nbinom(phi, np.divide(phi, np.add(phi, mean)))

    def potentials(self, data: Data, phi: Tensor) -> dict[str, Tensor]:
        import pytensor.tensor as pt

        total, log_scale = data["total"], data["log_mean"] - pt.log(phi)
        count, times = data["tally"][:, 0], data["tally"][:, 1]
        return {
            "catches": total * log_scale - (total + data["size"] * phi) * pt.softplus(log_scale),
            "choices": times * (pt.gammaln(count + phi) - pt.gammaln(phi)),
        }


class GammaCatch:
    """The variance is mean^2 / phi. It is never 0, so a recorded 0 is a catch below a limit."""

    has_phi, continuous = True, True

    def distribution(self, mean: ArrayLike, phi: ArrayLike) -> Any:
        return stats.gamma(phi, scale=np.divide(mean, phi))

    def log_likelihood(self, count: Floats, mean: Floats, phi: Floats, limit: float) -> Floats:
        catch = self.distribution(mean, phi)
        return np.where(count > 0, catch.logpdf(count), catch.logcdf(limit))

    def potentials(self, data: Data, phi: Tensor) -> dict[str, Tensor]:
        import pytensor.tensor as pt

        size, log_scale = data["size"], data["log_mean"] - pt.log(phi)
        each = -size * (phi * log_scale + pt.gammaln(phi)) - data["total"] * pt.exp(-log_scale)
        terms = {"catches": each.sum() + phi * data["sum_of_logs"]}
        if "empty_log_mean" in data:
            below = pt.gammainc(phi, data["least_catch"] * phi * pt.exp(-data["empty_log_mean"]))
            terms["empty_catches"] = data["empty_size"] * pt.log(below)
        return terms


FAMILIES: Mapping[str, PoissonCatch | GammaCatch] = MappingProxyType(
    {"poisson": PoissonCatch(), "negativebinomial": NegativeBinomialCatch(), "gamma": GammaCatch()}
)


def family_named(name: object) -> str:
    # "negbin" is eDNAjoint's spelling.
    return one_of("family", "negativebinomial" if name == "negbin" else name, FAMILIES)
