"""The trapezoid rule over up to three SDs, refined until every second node gives the same prior.

    integral of f(t) = step * sum over j of f(j * step).

On a smooth integrand that vanishes at both ends, the rule's error falls exponentially with the
number of nodes. So the difference from the half-size grid overstates the error, often by far.
"""

from dataclasses import dataclass, replace
from math import log, prod
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from metaprior.common.arrays import Floats, Integers, evenly_chosen, log_sum_exp, normalised
from metaprior.common.errors import ConvergenceError
from metaprior.inference.integration.accuracy import reweighting_errors
from metaprior.inference.integration.coordinates import Coordinates
from metaprior.inference.integration.peak import Peak
from metaprior.inference.posterior import Nodes, Posterior


class Plan(NamedTuple):
    tolerance: float
    """The error aimed at, as a share of the 95% interval."""
    low_depth: float
    """How far the log density falls towards small SDs."""
    most_depth: float
    """The furthest that it need fall towards large ones, where moments live."""
    most_nodes: int


PLANS = MappingProxyType(
    {1: Plan(1e-4, 16, 50, 5_000), 2: Plan(1e-3, 14, 25, 100_000), 3: Plan(3e-3, 11, 12, 400_000)}
)
"""By the number of axes. Each further one makes precision dearer."""
APPROXIMATE_PLAN, APPROXIMATE_STEP_IN_SDS, APPROXIMATE_STEP = Plan(3e-3, 9, 10, 100_000), 0.8, 0.35
"""For an engine that has an error of its own, beside which a finer grid would gain nothing."""
STEP_IN_SDS, FINE_STEP, COARSE_STEP, REFINEMENT = 0.45, 0.15, 0.2, 1.5
"""The first step, in the peak's SDs and at most in log units, usually meets the tolerance."""
FIRST_REACH, MOST_REACH = (4.6, 6.0), (9, 150)
"""To the left and to the right. The squeeze takes 4.6 to e^-23 of the peak, and 9 past all use."""
SKEW, SLACK, PAST_SCAN = (3, 1), 1.1, 1.25
"""A wide posterior of a log SD reaches further than its curvature says, above all to the left."""
WIDENING, MOST_WIDENING = (0.5, 0.7), (1.0, np.inf)
"""As a share, and in log units. On the left the squeeze makes a little go a long way."""
JITTERED_ONE, JITTERED_SEVERAL = 500, 4000
"""So many values of one SD, or of several, make draws look continuous."""
SPLINE_DEPTH, SPLINE_POINTS = 60, 48
"""An SD's marginal is interpolated down to this log density, at so many points for each node."""


@dataclass(frozen=True, eq=False)
class Grid(Nodes):
    coordinates: Coordinates
    axes: tuple[Floats, ...]
    kept: np.ndarray
    """Which of the grid's points are nodes."""

    regular = True

    @classmethod
    def of(cls, coordinates: Coordinates, axes: tuple[Floats, ...], kept: np.ndarray) -> "Grid":
        log_volume = sum(log(axis[1] - axis[0]) for axis in axes)
        nodes = coordinates.sds(points(axes)[kept])
        return cls(*nodes, coordinates, axes, kept, log_volume=log_volume)

    def log_density(self, posterior: Posterior) -> Floats:
        """On the whole grid, with the peak at 0 and a floor where there is no node."""
        values = posterior.log_heights
        logs = np.full(self.kept.shape, -np.inf)
        logs[self.kept] = values - values.max()
        return logs

    def marginal(self, posterior: Posterior, name: str) -> tuple[Floats, Floats]:
        if name not in self.coordinates.free:
            return super().marginal(posterior, name)
        from scipy.interpolate import make_interp_spline

        axis = self.coordinates.free.index(name)
        logs = np.moveaxis(self.log_density(posterior), axis, 0)
        logs = log_sum_exp(logs.reshape(len(logs), -1))
        nodes, logs = self.axes[axis][logs > -SPLINE_DEPTH], logs[logs > -SPLINE_DEPTH]
        t = np.zeros((SPLINE_POINTS * len(nodes), len(self.axes)))
        t[:, axis] = np.linspace(nodes[0], nodes[-1], len(t))
        weights = normalised(make_interp_spline(nodes, logs, k=5)(t[:, axis]))
        return posterior.spec.sd(self.coordinates.sds(t)[0], name), weights

    def draws(
        self, posterior: Posterior, count: int, rng: np.random.Generator
    ) -> tuple[Posterior, Integers, Floats]:
        weights = posterior.node_weights
        nodes = evenly_chosen(weights, JITTERED_ONE if len(self.axes) == 1 else JITTERED_SEVERAL)
        steps = np.array([axis[1] - axis[0] for axis in self.axes])
        jitter = steps * rng.uniform(-0.5, 0.5, (len(nodes), len(steps)))
        sds, log_prior = self.coordinates.sds(points(self.axes)[self.kept][nodes] + jitter)
        finer = self.coordinates.posterior(Nodes(sds, log_prior - np.log(weights[nodes])))
        return finer, *finer.draw_points(count, rng)


def points(axes: tuple[Floats, ...]) -> Floats:
    """(*shape, axes)"""
    if len(axes) == 1:
        return axes[0][:, None]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def on_grid(peak: Peak, high_depth: float) -> Posterior:
    """`high_depth` is how far the density should fall towards large SDs."""
    coordinates, size = peak.coordinates, peak.coordinates.size
    if size == 0:
        nodes = Nodes(*coordinates.sds(np.zeros((1, 0))), log_volume=0.0)
        posterior = coordinates.posterior(nodes)
        return replace(posterior, error=posterior.coefficients.error)
    plan, in_sds = PLANS[size], STEP_IN_SDS
    # Where each node holds an integral of its own, nodes are dear and the aim is lower.
    fine = size == 1 and coordinates.spec.gaussian
    tolerance = PLANS[size if fine else max(size, 2)].tolerance
    longest = FINE_STEP if fine else COARSE_STEP
    if coordinates.engine.own_error:
        plan, in_sds, longest = APPROXIMATE_PLAN, APPROXIMATE_STEP_IN_SDS, APPROXIMATE_STEP
        tolerance = plan.tolerance
    depths = np.array([plan.low_depth, min(high_depth, plan.most_depth)])
    step = np.minimum(in_sds / np.sqrt(np.diag(peak.precision)), longest)
    box, survey, cells = _first_box(peak, depths), None, 2 * step
    if size > 1:
        box, survey = _surveyed(coordinates, box, cells, depths)
    while True:
        axes = _axes(box, step, size)
        kept = np.ones(tuple(map(len, axes)), dtype=bool)
        if survey is not None:
            kept = survey[np.ix_(*map(_cells, axes, cells, survey.shape))]
        grid = Grid.of(coordinates, axes, kept)
        posterior = coordinates.posterior(grid)
        if survey is None and (short := _short_ends(grid.log_density(posterior), depths)).any():
            box = _widened(box, short)
            continue
        coarse = np.zeros(kept.shape)
        coarse[(slice(None, None, 2),) * size] = 2.0**size
        error = reweighting_errors(posterior, coarse[kept][None])[0]
        if error <= tolerance:
            return replace(posterior, error=error + posterior.coefficients.error)
        step = step / REFINEMENT


def _first_box(peak: Peak, depths: Floats) -> Floats:
    """(axes, 2): the reach to the left and to the right."""
    sds = np.sqrt(np.diag(np.linalg.inv(peak.precision)))[:, None]
    box = np.minimum(np.sqrt(2 * depths) * sds * (SLACK + sds * SKEW), FIRST_REACH)
    # The scan may have met a second mode, or a long tail.
    alive = peak.scanned[peak.heights > np.where(peak.scanned[:, 0] < 0, -depths[0], -depths[1])]
    if len(alive) and len(sds) == 1:
        margin = np.minimum(box[0], 1.0)
        box[0] = np.maximum(
            box[0],
            [min(margin[0] - alive.min(), FIRST_REACH[0]), PAST_SCAN * alive.max() + margin[1]],
        )
    return box


def _axes(box: Floats, step: Floats, size: int) -> tuple[Floats, ...]:
    counts = np.ceil(box / step[:, None] - 1e-9).tolist()
    if prod(a + b + 1 for a, b in counts) > PLANS[size].most_nodes or (box > MOST_REACH).any():
        raise ConvergenceError("no grid of usable size resolves the posterior of the SDs")
    return tuple(h * np.arange(-a, b + 1) for (a, b), h in zip(counts, step, strict=True))


def _short_ends(logs: Floats, depths: Floats) -> np.ndarray:
    """(axes, 2): the ends at which the density has not yet fallen far enough."""
    ends = [[logs.take(end, axis=axis).max() for end in (0, -1)] for axis in range(logs.ndim)]
    return np.array(ends) > -depths


def _widened(box: Floats, short: np.ndarray) -> Floats:
    return np.where(short, box + np.minimum(box * WIDENING, MOST_WIDENING), box)


def _surveyed(
    coordinates: Coordinates, box: Floats, step: Floats, depths: Floats
) -> tuple[Floats, np.ndarray]:
    """A box that holds the posterior, and which cells of a coarse grid on it hold any of it."""
    while True:
        axes = _axes(box, step, coordinates.size)
        grid = points(axes)
        logs = coordinates.rough(grid.reshape(-1, coordinates.size)).reshape(grid.shape[:-1])
        logs -= logs.max()
        if not (short := _short_ends(logs, depths)).any():
            break
        box = _widened(box, short)
    alive = logs > -np.where((grid > 0).any(axis=-1), depths[1], depths[0])
    for axis in range(coordinates.size):
        alive = np.delete(alive, 0, axis) | np.delete(alive, -1, axis)
    return np.array([[-axis[0], axis[-1]] for axis in axes]), alive


def _cells(axis: Floats, width: float, count: int) -> np.ndarray:
    return np.clip(((axis - axis[0]) / width + 1e-9).astype(int), 0, count - 1)
