"""A smooth density as a fine mixture of normal kernels."""

from collections.abc import Callable

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError
from metaprior.priors.distributions.links import IDENTITY, Link
from metaprior.priors.distributions.panels import Panels, slopes

KERNEL_WIDTH = 0.8
"""A kernel's SD in grid steps. Narrower kernels ripple; wider ones need a finer grid."""
NEGLIGIBLE = 1e-16
"""The mass that may be left out of each tail."""
_MOST_KERNELS = 4000  # Their weights come from a dense system of this size.
_CLOSENESS = 0.4 * 0.7 ** np.arange(9)  # The gaps that are tried in turn, in local SDs.
_CDF_ERROR = 3e-8  # A little above the panels' own tolerance.
_GROWTH = 0.3  # How fast the gaps widen with distance from a bend. Faster, and the sum ripples.
_FAINT = 1e-11  # A mass below this share of the largest is lost in the solution's rounding.
_REBUILDS = 8  # Rounds in which the faint weights settle.
_CLEAR = 1e-8  # The least share of a node whose bend is the density's own.
_LEAST_LOG_PULL, _LONGEST = -25, 120  # A tail is followed while it moves ELIR, and so far at most.
_FEWEST_KERNELS = 300  # Across a span so long that kernels of SD 1 would be too many.
_ROUNDING, _TINY = 1e-15, 1e-300  # Of floating point: its precision, and nearly its least number.
_TOO_ROUGH = "This prior has too many sharp peaks to work with exactly. Approximate it first."


def kernel_weights(density: Floats, axis: int = -1) -> Floats:
    """Weights for kernels on an evenly spaced grid, so that their sum passes through `density`.

    The weights are not negative and keep the sum along `axis`. The density should fall to nothing
    at both ends, and have an SD of 1.5 steps or more wherever it is shaped like a normal.
    """
    values = np.moveaxis(density, axis, -1)
    steps = np.arange(values.shape[-1])
    kernels = np.exp(-0.5 * ((steps[:, None] - steps) / KERNEL_WIDTH) ** 2)
    weights = np.maximum(values @ np.linalg.inv(kernels), 0)
    total = weights.sum(axis=-1, keepdims=True)
    weights *= values.sum(axis=-1, keepdims=True) / np.where(total > 0, total, 1)
    return np.moveaxis(weights, -1, axis)


@np.errstate(all="ignore")
def fine_normals(
    log_density: Callable[[Floats], Floats], panels: Panels, on: Link
) -> tuple[Floats, Floats, Floats]:
    """Weights, means and SDs of kernels for a density of any shape, which `panels` integrate.

    The kernels crowd where the log density bends and spread out along its tails, each as wide as
    its gap. They are drawn closer until their distribution function agrees with the panels'.
    """
    shares = panels.shares.ravel()
    live = (np.cumsum(shares) > NEGLIGIBLE) & (np.cumsum(shares[::-1])[::-1] > NEGLIGIBLE)
    bend = np.abs(slopes(panels.z, slopes(panels.z, panels.logs))).ravel()
    # Where earlier kernels ended, the density bends sharply, but only far out in its tail.
    z, known = panels.z.ravel(), (shares > _CLEAR) & (bend > 0)
    if on is not IDENTITY:
        # ELIR weighs a tail by exp|z|, so one that falls no faster must not end in a cliff.
        away = np.abs(z - z[np.argmax(shares)])
        live |= (np.log(shares) + away > _LEAST_LOG_PULL) & (away < _LONGEST)
    first, last = np.flatnonzero(live)[[0, -1]]
    ends = z[max(first - 1, 0)], z[min(last + 1, len(z) - 1)]
    below = np.cumsum(panels.shares.sum(axis=1))
    # In natural units, a kernel that is wide on a link scale has a long tail of its own.
    widest = np.inf if on is IDENTITY else max(1.0, (ends[1] - ends[0]) / _FEWEST_KERNELS)
    for closeness in _CLOSENESS:
        means, sds = _spaced(*ends, z[known], bend[known] ** -0.5, closeness, widest)
        logs = log_density(means) + np.log(sds)
        kernels = np.exp(-0.5 * ((means[:, None] - means) / sds) ** 2) * sds[:, None] / sds
        weights = _deconvolved(kernels, np.exp(logs - logs.max()))
        miss = special.ndtr((panels.high[:, None] - means) / sds) @ weights - below
        rounding = _ROUNDING * (abs(logs.max()) + np.abs(means / sds).max())
        if np.abs(miss).max() < _CDF_ERROR + rounding:
            return weights[weights > 0], means[weights > 0], sds[weights > 0]
    raise ConvergenceError(_TOO_ROUGH)


def _deconvolved(kernels: Floats, masses: Floats) -> Floats:
    weights = np.linalg.solve(kernels, masses)
    # The solution rings faintly all along the tails, so there it is rebuilt from local ratios.
    faint = (masses < _FAINT) | (weights <= 0)
    weights[faint] = masses[faint] / np.sqrt(2 * np.pi)
    for _ in range(_REBUILDS):
        weights[faint] *= masses[faint] / np.maximum(kernels[faint] @ weights, _TINY)
    return weights / weights.sum()


def _spaced(
    start: float, stop: float, centres: Floats, widths: Floats, closeness: float, widest: float
) -> tuple[Floats, Floats]:
    """Points whose gaps change smoothly, and are near `closeness` widths at each centre."""
    points, gaps = [start], []
    while points[-1] < stop:
        if len(points) > _MOST_KERNELS:
            raise ConvergenceError(_TOO_ROUGH)
        squares = widths**2 + (_GROWTH * (points[-1] - centres)) ** 2
        least = squares.min()
        soft = (least / squares) ** 3
        gaps.append((soft.sum() / (soft @ squares) / closeness**2 + widest**-2) ** -0.5)
        points.append(points[-1] + gaps[-1])
    return np.array(points[:-1]), np.array(gaps)
