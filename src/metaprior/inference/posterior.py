"""What every engine returns: weighted points, each with the normal of what was integrated out.

There are J nodes, each a value of all the SDs, and K points for the coefficients at each node.
An MCMC draw is a node with one point and no variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from metaprior.common.arrays import Floats, Integers, normalised, slices
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.prediction.new_rows import Targets


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Given each node, `gamma` is a mixture of K normals."""

    log_marginal: Floats
    """(J,) The log likelihood of each node, up to a constant."""
    weights: Floats
    """(J, K), summing to one at each node."""
    mean: Floats
    """(J, K, r)"""
    cov: Floats
    """(J, K or 1, r, r)"""
    point_weights: Floats | None = None
    """Where `cov` only smooths a grid: the weights for the bare points, best for averages."""
    sampled: bool = False
    """Whether the points are draws, with nothing to smooth them."""
    error: float = 0.0


class Effects(Protocol):
    """The sum of a new row's known group effects, given a node and `gamma`."""

    def moments(self, nodes: slice, targets: Targets) -> tuple[Floats, Floats]:
        """`shift` (J, r + 1, rows) and `variance` (J, rows); the mean is `[-gamma, 1] @ shift`."""

    def draw(
        self, nodes: Integers, gamma: Floats, targets: Targets, rng: np.random.Generator
    ) -> Floats:
        """(draws, rows), drawn jointly."""


@dataclass(frozen=True, eq=False)
class Posterior:
    spec: Specification
    basis: Basis
    sds: Floats
    """(J, SDs), in the order of `spec.sds`."""
    log_weights: Floats
    """(J,) Each node's weight before its likelihood."""
    coefficients: Coefficients
    effects: Effects | None
    error: float = np.nan
    """The estimated error of the new-study quantiles, as a share of the 95% interval."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    source: Any = None
    """The grid that the nodes lie on, or the sampler's DataTree."""

    @property
    def node_weights(self) -> Floats:
        return normalised(self.log_weights + self.coefficients.log_marginal)

    @property
    def weights(self) -> Floats:
        """(J, K), summing to one."""
        return self.node_weights[:, None] * self.coefficients.weights

    def locations(self, targets: Targets) -> Iterator[tuple[slice, Floats, Floats]]:
        """Mean and variance (J, K, rows) of `x @ beta + offset + known effects`, in pieces."""
        gamma, cov = self.coefficients.mean, self.coefficients.cov
        known, x = self.basis.split(targets.x)
        known = known + targets.offset
        effects = self.effects if any((c >= 0).any() for c in targets.known) else None
        rows = len(known) * (gamma.shape[1] + gamma.shape[2])
        cost = rows + (self.spec.rows * (gamma.shape[2] + 1) if effects else 0)
        for nodes in slices(len(self.sds), cost):
            loads, mean = x.T[None], known
            variance: Floats = np.zeros(())
            if effects:
                shift, extra = effects.moments(nodes, targets)
                loads = loads - shift[:, :-1]
                mean, variance = known + shift[:, -1:], extra[:, None]
            spread = ((cov[nodes] @ loads[:, None]) * loads[:, None]).sum(axis=2)
            yield nodes, mean + gamma[nodes] @ loads, variance + spread

    def draw_points(self, count: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
        """Nodes, and `gamma` at each."""
        coefficients, weights = self.coefficients, self.weights
        nodes, points = np.divmod(
            rng.choice(weights.size, count, p=weights.ravel()), len(weights[0])
        )
        cov = coefficients.cov[nodes, np.minimum(points, coefficients.cov.shape[1] - 1)]
        sizes, axes = np.linalg.eigh(cov)
        noise = np.sqrt(np.maximum(sizes, 0)) * rng.standard_normal(sizes.shape)
        return nodes, coefficients.mean[nodes, points] + (axes @ noise[..., None])[..., 0]

    def draw_locations(
        self, nodes: Integers, gamma: Floats, targets: Targets, rng: np.random.Generator
    ) -> Floats:
        """(draws, rows) of `x @ beta + offset + known effects`."""
        known, x = self.basis.split(targets.x)
        draws = known + targets.offset + gamma @ x.T
        return draws + self.effects.draw(nodes, gamma, targets, rng) if self.effects else draws
