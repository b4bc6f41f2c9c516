"""Quantiles of mixtures: Newton's method on the probit of the CDF, which is nearly straight."""

from collections.abc import Callable

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats

# Nearly every quantile is solved in fewer steps than this.
_PATIENCE = 24
_MOST_STEPS = 200  # Enough for bisection alone to close any bracket.
_CYCLE = 8  # A bisection once in so many steps breaks any cycle between two modes.


@np.errstate(all="ignore")
def solve(
    q: Floats,
    own: Floats,
    weights: Floats,
    probit_and_slope: Callable[[Floats], tuple[Floats, Floats]],
    tolerance: float,
) -> Floats:
    """`own` has the components' quantiles along its last axis, and they bracket the mixture's.

    The result's error, in SDs, is about the square of `tolerance`.
    """
    target = special.ndtri(q)
    low, high, x = own.min(axis=-1), own.max(axis=-1), np.vecdot(own, weights)
    solved = np.zeros(x.shape, dtype=bool)
    for attempt in range(_MOST_STEPS):
        probit, slope = probit_and_slope(x)
        miss = probit - target
        low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
        newton, close = x - miss / slope, np.abs(miss) < tolerance
        if (close & (newton >= low) & (newton <= high) | solved).all():
            return np.where(solved, x, newton)
        good = (newton >= low) & (newton <= high) & (close | ((attempt + 1) % _CYCLE != 0))
        middle = (low + high) / 2 if attempt < _PATIENCE else _middle_by_size(low, high)
        previous, x = x, np.where(good, newton, np.where(close, x, middle))
        # What is solved stays as it is, so no quantile depends on the others that were asked for.
        x = np.where(solved, previous, x)
        solved |= close | (x == previous)
        if solved.all():
            break
    return x


def _middle_by_size(low: Floats, high: Floats) -> Floats:
    """A bracket of a hundred powers of ten closes in time only if the powers are halved."""
    vast = high - low > np.minimum(np.abs(low), np.abs(high))
    return np.where(vast, np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2), (low + high) / 2)


def solve_normals(
    q: Floats, weights: Floats, means: Floats, sds: Floats, tolerance: float
) -> Floats:
    """For mixtures of normals, with the components along the last axis."""
    weights, means, sds = weights[..., None, :], means[..., None, :], sds[..., None, :]
    # An upper quantile is the mirror image of a lower one, where the CDF keeps its digits.
    sign, lower = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
    means = sign[:, None] * means

    def probit_and_slope(x: Floats) -> tuple[Floats, Floats]:
        z = (x[..., None] - means) / sds
        probit = special.ndtri(np.minimum(np.vecdot(special.ndtr(z), weights), 1))
        return probit, np.vecdot(np.exp(-z * z / 2), weights / sds) * np.exp(probit**2 / 2)

    own = means + sds * special.ndtri(lower)[:, None]
    return sign * solve(lower, own, weights, probit_and_slope, tolerance)
