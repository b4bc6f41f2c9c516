"""Group effects that NUTS drew: at draw j, row i gains sum over k of loading[k][i] u[k][j, i]."""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.inference.locations import NEW, Locations


@dataclass(frozen=True, eq=False)
class DrawnEffects:
    effects: tuple[Floats, ...]
    """(draws, groups) for each group term."""
    size: int

    def moments(self, nodes: slice, locations: Locations) -> tuple[Floats, Floats]:
        total = self._total(nodes, locations)
        shift = np.zeros((len(total), self.size + 1, len(locations)))
        shift[:, -1] = total
        return shift, np.zeros_like(total)

    def draw(
        self, nodes: Integers, gamma: Floats, locations: Locations, rng: np.random.Generator
    ) -> Floats:
        return self._total(nodes, locations)

    def _total(self, nodes: slice | Integers, locations: Locations) -> Floats:
        terms = zip(self.effects, locations.known, locations.loading, strict=True)
        return np.sum([e[nodes][:, codes] * (codes != NEW) * x for e, codes, x in terms], axis=0)
