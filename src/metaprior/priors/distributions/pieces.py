"""A mixture prior cut into pieces, none of which can hide a mode from a sampler.

A log-concave likelihood at worst tilts a log density. So no valley of the posterior is deeper than
the furthest that the prior's log density sags below a chord between two of its points. Where that
is too far, the components are parted in two, each going with the end of the chord where it counts
for more, until no piece sags.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import Link
from metaprior.priors.distributions.mixture import FEW

DEEPEST_VALLEY = 2.0
"""In log density. NUTS crosses that often; two normals about one centre reach it at SDs of 1:7."""
TAIL = 1e-4
"""How far a long mixture's tails are followed. Beyond, they are too light and smooth to matter."""
WHOLE = -1
"""The value of a `Choice` under which the prior is the whole mixture."""


@dataclass(frozen=True, eq=False)
class Choice:
    """Which piece of its prior a PyMC variable has. The variable keeps it as `tag.choice`."""

    index: Any
    """A named, shared array of integers: one for each element that has a mixture of its own."""
    count: int


def pieces_of(distribution: Distribution, link: Link) -> list[np.ndarray]:
    """For each piece, a mask of its components."""
    waiting, pieces = [np.ones(distribution.size, dtype=bool)], []
    if distribution.size == 1:
        return waiting
    on = link.unbounded(distribution.support)
    grid = _grid(distribution, on)
    while waiting:
        mask = waiting.pop()
        ends = _deepest_chord(piece(distribution, mask), on, grid)
        nearer_first = mask if ends is None else _favours_first(distribution, mask, on, ends)
        if np.array_equal(nearer_first, mask) or not nearer_first.any():
            pieces.append(mask)
        else:
            waiting += [mask & ~nearer_first, nearer_first]
    return pieces


def mixes_heavy_tails(distribution: Distribution) -> bool:
    """Whether a mixture has a component like Student's t, which sags by itself if followed far."""
    return distribution.size > 1 and any(part.tail_order < np.inf for part in distribution.parts)


def piece(distribution: Distribution, mask: np.ndarray) -> Distribution:
    """The components in the mask, as a distribution."""
    ends = np.cumsum([len(part.weights) for part in distribution.parts])
    masks = np.split(mask, ends[:-1])
    parts = [part.chosen(m) for part, m in zip(distribution.parts, masks, strict=True) if m.any()]
    total = sum(part.weight for part in parts)
    return Distribution(tuple(replace(part, weights=part.weights / total) for part in parts))


@np.errstate(all="ignore")
def _grid(distribution: Distribution, on: Link) -> Floats:
    """Points in every component that stands by itself, however light, and between them."""
    levels = special.ndtr(np.linspace(1, -1, 61) * special.ndtri(TAIL))
    points = [distribution.ppf(levels, on)]
    for part in distribution.parts:
        if len(part.weights) <= FEW:
            points.append(part.component_quantiles(levels[:, None], on).ravel())
    grid = np.unique(np.concatenate(points))
    grid = grid[np.isfinite(grid)]
    return np.union1d(grid, np.linspace(grid[:-1], grid[1:], 5).ravel())


def _deepest_chord(distribution: Distribution, on: Link, grid: Floats) -> Floats | None:
    """The ends of the chord under which the log density sags most, if it sags too far."""
    if distribution.size == 1:
        return None
    low, high = distribution.ppf([TAIL, 1 - TAIL], on)
    logs = distribution.logpdf(grid, on)
    # A light component far out is in a short mixture because someone put it there.
    short = [part for part in distribution.parts if len(part.weights) <= FEW]
    for part in short:
        own = part.component_quantiles(np.array([[TAIL], [1 - TAIL]]), on)
        low, high = min(low, own.min()), max(high, own.max())
    inside = (grid >= low) & (grid <= high)
    x, logs = grid[inside], logs[inside]
    possible = np.flatnonzero(np.isfinite(logs))
    if len(possible) < 2:
        return None
    hull = possible[_upper_hull(x[possible], logs[possible])]
    between = np.arange(hull[0], hull[-1])
    sag = np.interp(x[between], x[hull], logs[hull]) - logs[between]
    if sag.max() <= DEEPEST_VALLEY:
        return None
    after = np.searchsorted(hull, between[sag.argmax()])
    return x[hull[[after - 1, after]]]


def _upper_hull(x: Floats, y: Floats) -> list[int]:
    """The corners of the least concave function that lies above the points."""
    hull: list[int] = []
    for k in range(len(x)):
        while len(hull) > 1:
            i, j = hull[-2:]
            if (y[j] - y[i]) * (x[k] - x[i]) > (y[k] - y[i]) * (x[j] - x[i]):
                break
            hull.pop()
        hull.append(k)
    return hull


@np.errstate(all="ignore")
def _favours_first(
    distribution: Distribution, mask: np.ndarray, on: Link, ends: Floats
) -> np.ndarray:
    """Which of the mask's components have a larger share of the density at the first end."""
    each = [
        part.chosen([i]).log_density(ends, on)
        for part in distribution.parts
        for i in range(len(part.weights))
    ]
    shares = each - special.logsumexp(np.array(each)[mask], axis=0)
    return mask & (shares[:, 0] > shares[:, 1])
