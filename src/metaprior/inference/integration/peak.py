"""The peak of h(t) = log p(t) + log p(y | t) over the SDs' coordinates, and its curvature -h''.

A scan with all the SDs moving together comes first, then Newton's method on finite differences.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError
from metaprior.formula.data_scale import spread_of
from metaprior.formula.specification import Specification
from metaprior.inference.integration.coordinates import FARTHEST, IMPOSSIBLE, Coordinates
from metaprior.inference.posterior import Engine

SQUEEZE = 0.2
"""Enough to fold a flat left tail into a few nodes, and too little to bend the peak."""
SCAN = (-9.0, 6.0)
"""In log units from the data's own spread. A peak at either end moves the scan on."""
FINE_SCAN, COARSE_SCAN = 0.75, 2.0
"""For one SD, where the scan alone usually finds the peak; and for several."""
LEAST_CURVATURE = 0.2
"""A flatter posterior is taken to be this curved, which keeps steps and grids finite."""
SHARPEST_BEND = 12
"""A second difference above this shows a peak narrower than the scan's spacing."""
WIDEST_STENCIL, LONGEST_STEP, MOST_STEPS = 0.3, 1.5, 100
"""In log units, over which the density is about quadratic."""
NEAR_ONE, NEAR_SEVERAL, SHORT_STEP, STUCK = 2, 0.5, 0.7, 0.01
"""A last step's squared length in SDs, and its length in log units. Nodes need no better centre."""


@dataclass(frozen=True, eq=False)
class Peak:
    coordinates: Coordinates
    """Centred on the peak."""
    precision: Floats
    scanned: Floats
    """Points (n, axes) that the search passed."""
    heights: Floats
    """Their log density, less the peak's."""

    def typical_sds(self) -> Floats:
        """The peak, and the points one SD from it along each axis."""
        steps = np.diag(np.sqrt(np.diag(np.linalg.inv(self.precision))))
        return self.coordinates.sds(np.vstack([np.zeros(len(steps)), steps, -steps]))[0]


def find_peak(spec: Specification, engine: Engine) -> Peak:
    free = tuple(name for name, prior in spec.sds.items() if prior.fixed is None)
    coordinates = Coordinates(spec, engine, free, _start(spec, free))
    size = coordinates.size
    if size == 0:
        return Peak(coordinates, np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0))
    line = np.arange(*SCAN, FINE_SCAN if size == 1 else COARSE_SCAN)
    scanned = line[:, None] * np.ones(size)
    heights = coordinates.rough(scanned)
    while (end := int(heights.argmax())) in (0, len(line) - 1) and abs(line[end]) < FARTHEST / 2:
        line = line + (line[-3] - line[0]) * (1 if end else -1)
        scanned = line[:, None] * np.ones(size)
        previous, heights = heights.max(), coordinates.rough(scanned)
        if heights.max() <= previous:
            break
    resolved = _parabola(line, heights) if size == 1 else None
    point, top, precision = resolved or _climb(coordinates, scanned[heights.argmax()])
    centred = replace(coordinates, centre=coordinates.centre + point, squeeze=SQUEEZE)
    return Peak(centred, precision, scanned - point, heights - top)


def _start(spec: Specification, free: tuple[str, ...]) -> Floats:
    y, variance = spec.response.y, spec.response.variance
    spread = float(np.sqrt(spread_of(y) ** 2 + variance.min()))
    starts, units = [], {g.key: np.abs(g.loading).mean() for g in spec.groups if g.slope}
    for name in free:
        prior, guess = spec.sds[name], spread / units.get(name, 1)
        if not guess and prior.distribution and prior.distribution.proper:
            guess = float(prior.distribution.ppf(0.5))
        starts.append(np.log(guess or 1) if prior.support[1] == np.inf else 0.0)
    return np.array(starts)


def _parabola(line: Floats, heights: Floats) -> tuple[Floats, float, Floats] | None:
    """The peak through the three highest points of a scan, unless it is narrower than they show."""
    best, spacing = int(heights.argmax()), line[1] - line[0]
    if best in (0, len(line) - 1):
        return None
    down, top, up = heights[best - 1 : best + 2]
    bend = max(2 * top - up - down, LEAST_CURVATURE)
    if bend > SHARPEST_BEND:
        return None
    point = line[best] + spacing * (up - down) / (2 * bend)
    return np.array([point]), top, np.array([[bend / spacing**2]])


def _climb(coordinates: Coordinates, point: Floats) -> tuple[Floats, float, Floats]:
    size, eye = coordinates.size, np.eye(coordinates.size)
    pairs = np.array(list(combinations(range(size), 2)), dtype=int).reshape(-1, 2)
    stencil = np.vstack([np.zeros(size), eye, -eye, eye[pairs[:, 0]] + eye[pairs[:, 1]]])
    spacing = np.full(size, min(WIDEST_STENCIL, 1 / np.sqrt(coordinates.spec.rows)))
    best, step, precision = -np.inf, np.zeros(size), eye
    for _ in range(MOST_STEPS):
        values = coordinates.rough(point + stencil * spacing)
        if values[0] < best:
            step = step / 2
            point = point - step
            if step @ precision @ step < STUCK:
                return point, best, precision
            continue
        best, up, down = values[0], values[1 : 1 + size], values[1 + size : 1 + 2 * size]
        hessian = np.diag(up + down - 2 * best)
        mixed = values[1 + 2 * size :] - up[pairs[:, 0]] - up[pairs[:, 1]] + best
        hessian[pairs[:, 0], pairs[:, 1]] = hessian[pairs[:, 1], pairs[:, 0]] = mixed
        if values.min() <= IMPOSSIBLE:
            break
        sizes, axes = np.linalg.eigh(-hessian / np.outer(spacing, spacing))
        precision = (axes * np.maximum(np.abs(sizes), LEAST_CURVATURE)) @ axes.T
        step = np.linalg.solve(precision, (up - down) / (2 * spacing))
        step *= min(1, LONGEST_STEP / max(np.abs(step).max(), 1e-300))
        point = point + step
        near = NEAR_ONE if size == 1 else NEAR_SEVERAL
        if step @ precision @ step < near and np.abs(step).max() < SHORT_STEP:
            return point, best, precision
    raise ConvergenceError("the search found no peak in the posterior of the SDs")
