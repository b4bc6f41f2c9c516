"""Coordinates t for the SDs that are not fixed. Along each axis,

    log(sd) = centre + t - squeeze * (exp(-t) - 1 + t).

The posterior of a log SD has a long left tail wherever 0 is plausible. The squeeze folds that tail
into a few nodes. Under a prior with an upper bound, a logit stands for the log.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.specification import Specification
from metaprior.inference.posterior import Engine, Nodes, Posterior

FARTHEST = 200.0
"""No node lies further than this from the peak, in log units: squares would overflow."""
LEAST_T = -10
"""The squeeze is past FARTHEST by here, and would overflow further on."""
IMPOSSIBLE = -1e300
"""Stands for a log density that is not finite."""


@dataclass(frozen=True, eq=False)
class Coordinates:
    spec: Specification
    engine: Engine
    free: tuple[str, ...]
    """The name of each axis's SD."""
    centre: Floats
    squeeze: float = 0.0

    @property
    def size(self) -> int:
        return len(self.free)

    def sds(self, t: Floats) -> tuple[Floats, Floats]:
        """All the SDs at each point, and the log prior density of the point."""
        spec, bend = self.spec, self.squeeze * np.expm1(-np.maximum(t, LEAST_T))
        x = self.centre + ((1 - self.squeeze) * t - bend).clip(-FARTHEST, FARTHEST)
        log_prior = np.log1p(bend).sum(axis=1)
        sds = np.empty((len(t), len(spec.sds)))
        sds[:] = [prior.fixed or 0.0 for prior in spec.sds.values()]
        for name, values in zip(self.free, x.T, strict=True):
            sds[:, spec.column(name)], log_density = spec.sds[name].from_line(values)
            log_prior += log_density
        return sds, log_prior

    @np.errstate(all="ignore")
    def rough(self, t: Floats) -> Floats:
        sds, log_prior = self.sds(t)
        values = log_prior + self.engine.rough(sds)
        return np.where(np.isfinite(values), values, IMPOSSIBLE)

    def posterior(self, nodes: Nodes) -> Posterior:
        return Posterior.at(self.spec, self.engine, nodes)
