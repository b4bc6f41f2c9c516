"""Group effects that were drawn: at draw j, row i gains sum over k of loading[k][i] u[k][j, i].

A tip with no study follows from those with one, by their correlations C:

    u[new] ~ Normal(G u[old], s^2 (C[new, new] - G C[old, new])),  G = C[new, old] C[old, old]^-1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.formula.specification import Specification
from metaprior.inference.locations import NEW, Locations


@dataclass(frozen=True, eq=False)
class DrawnEffects:
    spec: Specification
    size: int
    """That of `gamma`."""
    sds: Floats
    effects: tuple[Floats, ...]
    """(J, K, groups) for each term. A node's K draws have equal weight, and one `gamma`."""

    def moments(self, locations: Locations) -> Callable[[slice], tuple[Floats, Floats]]:
        total, spreads = self._given(locations)
        variance = sum(
            (np.outer(sd**2, np.diag(cov)) for sd, cov in spreads), np.zeros_like(total[:, 0])
        )

        def at(nodes: slice) -> tuple[Floats, Floats]:
            slopes = np.zeros((len(total[nodes]), self.size, len(locations)))
            return np.concatenate([slopes, total[nodes]], axis=1), variance[nodes]

        return at

    def draw(
        self, nodes: Integers, gamma: Floats, locations: Locations, rng: np.random.Generator
    ) -> Floats:
        total, spreads = self._given(locations)
        draws, zero = (
            total[nodes, rng.integers(total.shape[1], size=len(nodes))],
            np.zeros(len(locations)),
        )
        for sd, cov in spreads:
            draws += sd[nodes, None] * rng.multivariate_normal(
                zero, cov, len(nodes), check_valid="ignore"
            )
        return draws

    def _given(self, locations: Locations) -> tuple[Floats, list[tuple[Floats, Floats]]]:
        """The mean (J, K, rows); and each SD and covariance of what the draws leave open."""
        total = np.zeros((*self.effects[0].shape[:2], len(locations)))
        spreads: list[tuple[Floats, Floats]] = []
        for index, (term, effects) in enumerate(zip(self.spec.terms, self.effects, strict=True)):
            codes, loading = locations.term(index)
            codes, loading = np.maximum(codes, 0), np.where(codes == NEW, 0, loading)
            if codes.max() < term.count:
                total += effects[..., codes] * loading
                continue
            old, new = slice(term.count), slice(term.count, None)
            both = term.correlation(np.append(np.arange(term.count), codes))
            gains = np.linalg.lstsq(both[old, old], both[old, new])[0]
            total += effects @ gains * loading
            left = (both[new, new] - both[new, old] @ gains) * np.outer(loading, loading)
            spreads.append((self.spec.term_sds(self.sds)[:, index], left))
        return total, spreads
