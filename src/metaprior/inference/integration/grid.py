"""The trapezoid rule over up to three SDs, refined until every second node gives the same prior.

On a smooth integrand that vanishes at both ends, the rule's error falls exponentially with the
number of nodes. So the difference from the half-size grid overstates the error, often by far.
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from metaprior.common.arrays import Floats, evenly_chosen
from metaprior.common.errors import ConvergenceError
from metaprior.inference.integration.accuracy import reweighting_errors
from metaprior.inference.integration.coordinates import Peak, Space
from metaprior.inference.posterior import Posterior

# By the number of axes: the error aimed at, and how far the log density falls at the grid's ends.
TOLERANCE = (0.0, 1e-4, 1e-3, 3e-3)
LOW_DEPTH = (0.0, 16.0, 14.0, 11.0)
MOST_NODES = (1, 5_000, 100_000, 400_000)


@dataclass(frozen=True, eq=False)
class Grid:
    space: Space
    axes: tuple[Floats, ...]
    kept: np.ndarray
    """Which of the grid's points are nodes of the posterior."""

    def log_density(self, posterior: Posterior) -> Floats:
        """On the whole grid, with the peak at 0 and a floor where there is no node."""
        values = posterior.log_weights + posterior.coefficients.log_marginal
        logs = np.full(self.kept.shape, -np.inf)
        logs[self.kept] = values - values.max()
        return logs

    def finer(self, posterior: Posterior, rng: np.random.Generator) -> Posterior:
        """The same posterior on many more values of the SDs, so that draws look continuous."""
        weights, count = posterior.node_weights, 500 if len(self.axes) == 1 else 4000
        nodes = evenly_chosen(weights, count)
        steps = np.array([axis[1] - axis[0] for axis in self.axes])
        t = points(self.axes)[self.kept][nodes] + steps * rng.uniform(
            -0.5, 0.5, (count, len(steps))
        )
        return self.space.posterior(t, -np.log(weights[nodes]))


def points(axes: tuple[Floats, ...]) -> Floats:
    """(*shape, axes)"""
    if len(axes) == 1:
        return axes[0][:, None]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def integrate(peak: Peak, high_depth: float) -> Posterior:
    """`high_depth` is how far the density must fall towards large SDs, where moments live."""
    space, size = peak.space, peak.space.size
    if size == 0:
        posterior = space.posterior(np.zeros((1, 0)))
        return replace(posterior, error=posterior.coefficients.error)
    depths = np.array([LOW_DEPTH[size], high_depth])
    # Where each node holds an integral of its own, nodes are dear and the aim is lower.
    fine = size == 1 and space.spec.gaussian
    tolerance = TOLERANCE[size if fine else max(size, 2)]
    step = np.minimum(0.45 / np.sqrt(np.diag(peak.precision)), 0.15 if fine else 0.2)
    box = _first_box(peak, depths)
    survey, surveyed = None, step
    if size > 1:
        box, survey = _surveyed(space, box, 2 * step, depths)
    while True:
        axes = _axes(box, step, size)
        kept = np.ones(tuple(map(len, axes)), dtype=bool)
        if survey is not None:
            kept = survey[
                np.ix_(
                    *(
                        _cells(a, 2 * h, n)
                        for a, h, n in zip(axes, surveyed, survey.shape, strict=True)
                    )
                )
            ]
        grid = Grid(space, axes, kept)
        posterior = space.posterior(points(axes)[kept])
        if survey is None and (short := _short_ends(grid.log_density(posterior), depths)).any():
            box = _widened(box, short)
            continue
        coarse = np.zeros(kept.shape)
        coarse[(slice(None, None, 2),) * size] = 2.0**size
        error = reweighting_errors(posterior, coarse[kept][None])[0]
        if error <= tolerance:
            return replace(posterior, error=error + posterior.coefficients.error, source=grid)
        step = step / 1.5


def _first_box(peak: Peak, depths: Floats) -> Floats:
    """(axes, 2): the reach to the left and to the right."""
    sds = np.sqrt(np.diag(np.linalg.inv(peak.precision)))[:, None]
    box = np.minimum(np.sqrt(2 * depths) * sds * (1.1 + sds * [3, 1]), [4.6, 6.0])
    # The scan may have met a second mode, or a long tail.
    alive = peak.scanned[peak.heights > np.where(peak.scanned[:, 0] < 0, -depths[0], -depths[1])]
    if len(alive) and len(sds) == 1:
        margin = np.minimum(box[0], 1.0)
        box[0] = np.maximum(
            box[0], [min(margin[0] - alive.min(), 4.6), 1.25 * alive.max() + margin[1]]
        )
    return box


def _axes(box: Floats, step: Floats, size: int) -> tuple[Floats, ...]:
    counts = np.ceil(box / step[:, None] - 1e-9).tolist()
    if prod(a + b + 1 for a, b in counts) > MOST_NODES[size] or (box > [9, 150]).any():
        raise ConvergenceError("no grid of usable size resolves the posterior of the SDs")
    return tuple(h * np.arange(-a, b + 1) for (a, b), h in zip(counts, step, strict=True))


def _short_ends(logs: Floats, depths: Floats) -> np.ndarray:
    """(axes, 2): the ends at which the density has not yet fallen far enough."""
    ends = [[logs.take(end, axis=axis).max() for end in (0, -1)] for axis in range(logs.ndim)]
    return np.array(ends) > -depths


def _widened(box: Floats, short: np.ndarray) -> Floats:
    # On the left the squeeze makes a little go a long way.
    return box + short * np.minimum(box * [0.5, 0.7], [1.0, np.inf])


def _surveyed(space: Space, box: Floats, step: Floats, depths: Floats) -> tuple[Floats, np.ndarray]:
    """A box that holds the posterior, and which cells of a coarse grid on it hold any of it."""
    while True:
        axes = _axes(box, step, space.size)
        grid = points(axes)
        logs = space.rough(grid.reshape(-1, space.size)).reshape(grid.shape[:-1])
        logs -= logs.max()
        if not (short := _short_ends(logs, depths)).any():
            break
        box = _widened(box, short)
    alive = logs > -np.where((grid > 0).any(axis=-1), depths[1], depths[0])
    for axis in range(space.size):
        alive = np.delete(alive, 0, axis) | np.delete(alive, -1, axis)
    return np.array([[-axis[0], axis[-1]] for axis in axes]), alive


def _cells(axis: Floats, width: float, count: int) -> np.ndarray:
    return np.clip(((axis - axis[0]) / width + 1e-9).astype(int), 0, count - 1)
