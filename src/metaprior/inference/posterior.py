"""What every method returns: weighted points, each with the normal of what was integrated out.

    p(SDs, gamma | y) = sum over j, k of w[j] v[j, k] Point(SDs; s[j]) Normal(gamma; m[j, k], C[j])

There are J nodes, each a value of all the SDs, and K points for the coefficients at each node.
An MCMC draw is a node with one point and no variance.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from metaprior.common.arrays import Floats, Integers, log_sum_exp, normalised, slices
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.locations import NEW, Locations


class Effects(Protocol):
    """The sum of a new row's known group effects, given a node and `gamma`."""

    def moments(self, locations: Locations) -> Callable[[slice], tuple[Floats, Floats]]:
        """For a run of nodes, `shift` (J, r + 1, rows) and `variance` (J, rows). The mean is
        `[-gamma, 1] @ shift`. Effects that were drawn have a last row for each of the K points."""

    def draw(
        self, nodes: Integers, gamma: Floats, locations: Locations, rng: np.random.Generator
    ) -> Floats:
        """(draws, rows), drawn jointly."""


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Given each node, `gamma` is a mixture of K normals."""

    log_marginal: Floats
    """(J,) The log likelihood of each node, less the engine's `log_constant`."""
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
    effects: Effects | None = None


class Engine(Protocol):
    """Integrates out everything but the SDs."""

    @property
    def basis(self) -> Basis: ...

    @property
    def log_constant(self) -> float:
        """What `condition` leaves out of every node's log likelihood."""

    @property
    def grid_axes(self) -> int:
        """The most SDs for which a grid is better than importance sampling."""

    @property
    def own_error(self) -> float:
        """As a share of the 95% interval. Nodes need do no better."""

    def near(self, sds: Floats) -> "Engine":
        """The engine to use, in view of these typical nodes. The first is the peak."""

    def rough(self, sds: Floats) -> Floats:
        """The log likelihood of each row of SDs, good enough to place nodes by."""

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        """`log_weights` tells the engine which nodes matter."""

    def left_out(self, posterior: "Posterior", codes: Integers) -> Iterator[HeldOutPoints]:
        """Each unit of rows with one code. Those that it skips have to be refitted."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """Weighted values of the SDs. A subclass knows how they were made, and what that allows."""

    sds: Floats
    """(J, SDs)"""
    log_weights: Floats
    """(J,) Each node's weight before its likelihood."""
    _: KW_ONLY
    log_volume: float = np.nan
    """What makes the weights those of an integral over the prior; NaN if nothing does."""
    diagnostics: Mapping[str, float] = field(default_factory=dict)

    method: ClassVar[Literal["quadrature", "nuts"]] = "quadrature"

    @property
    def regular(self) -> bool:
        """Whether sums over the nodes are free of random error."""
        return len(self.sds) == 1

    def marginal(self, posterior: "Posterior", name: str) -> tuple[Floats, Floats]:
        """Many rising values of one SD, with weights that sum to one."""
        values = posterior.spec.sd(self.sds, name)
        order = np.argsort(values)
        return values[order], posterior.node_weights[order]

    def draws(
        self, posterior: "Posterior", count: int, rng: np.random.Generator
    ) -> tuple["Posterior", Integers, Floats]:
        """About `count` draws that look continuous: a posterior, nodes of it, and `gamma`."""
        return posterior, *posterior.draw_points(count, rng)

    def sampler_record(self) -> Any:
        """ArviZ's `sample_stats`, if a sampler ran."""
        return None

    def left_out(self, posterior: "Posterior", codes: Integers) -> Iterator[HeldOutPoints]:
        assert posterior.engine is not None
        return posterior.engine.left_out(posterior, codes)


@dataclass(frozen=True, eq=False)
class Posterior:
    spec: Specification
    basis: Basis
    nodes: Nodes
    coefficients: Coefficients
    engine: Engine | None = None
    error: float = np.nan
    """The estimated error of the new-study quantiles, as a share of the 95% interval."""

    @classmethod
    @np.errstate(over="ignore", under="ignore", divide="ignore")
    def at(cls, spec: Specification, engine: Engine, nodes: Nodes) -> "Posterior":
        coefficients = engine.condition(nodes.sds, nodes.log_weights)
        return cls(spec, engine.basis, nodes, coefficients, engine)

    @property
    def sds(self) -> Floats:
        return self.nodes.sds

    @property
    def effects(self) -> Effects | None:
        return self.coefficients.effects

    @property
    def diagnostics(self) -> Mapping[str, float]:
        return self.nodes.diagnostics

    @property
    def by_nuts(self) -> bool:
        return self.nodes.method == "nuts"

    @property
    def log_heights(self) -> Floats:
        """(J,) The nodes' log weights, up to a constant."""
        return self.nodes.log_weights + self.coefficients.log_marginal

    @property
    def log_evidence(self) -> float:
        """log p(data on the link scale), where a flat prior has density 1; NaN if not known."""
        constant = self.engine.log_constant if self.engine else np.nan
        return float(log_sum_exp(self.log_heights)) + self.nodes.log_volume + constant

    @property
    def node_weights(self) -> Floats:
        return normalised(self.log_heights)

    @property
    def weights(self) -> Floats:
        """(J, K), summing to one."""
        return self.node_weights[:, None] * self.coefficients.weights

    @property
    def point_weights(self) -> Floats:
        """The same, for averages over the bare points."""
        bare = self.coefficients.point_weights
        return self.weights if bare is None else self.node_weights[:, None] * bare

    def location_moments(self, locations: Locations) -> Iterator[tuple[slice, Floats, Floats]]:
        """Mean and variance (J, K, rows) of `x @ beta + offset + known effects`, in pieces."""
        gamma, cov = self.coefficients.mean, self.coefficients.cov
        known, x = self.basis.split(locations.x)
        known = known + locations.offset
        any_known = any((codes != NEW).any() for codes in locations.known)
        effects = self.effects.moments(locations) if self.effects and any_known else None
        rows = len(known) * (gamma.shape[1] + gamma.shape[2])
        cost = rows + (self.spec.rows * (gamma.shape[2] + 1) if effects else 0)
        for nodes in slices(len(self.sds), cost):
            loads, mean = x.T[None], known
            variance: Floats = np.zeros(())
            if effects:
                shift, extra = effects(nodes)
                loads = loads - shift[:, : self.basis.size]
                mean, variance = known + shift[:, self.basis.size :], extra[:, None]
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
        self, nodes: Integers, gamma: Floats, locations: Locations, rng: np.random.Generator
    ) -> Floats:
        """(draws, rows) of `x @ beta + offset + known effects`."""
        known, x = self.basis.split(locations.x)
        draws = known + locations.offset + gamma @ x.T
        return draws + self.effects.draw(nodes, gamma, locations, rng) if self.effects else draws
