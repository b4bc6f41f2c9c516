"""Array types and the few array helpers that the numerical code shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Seed = int | np.random.Generator | None

LOG_2PI = float(np.log(2 * np.pi))
EXP_RANGE = 300
"""Logs are clipped to this before `exp`, which is slow where it underflows."""
IN_FAST_CACHE, IN_CACHE = 2**13, 2**16
"""How many numbers a loop should take at once, with many temporaries and with few."""


def log_sum_exp(values: Floats, axis: int = -1) -> Floats:
    """SciPy's logsumexp without its overhead, which exceeds a small fit's whole arithmetic."""
    top = values.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to one along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def weighted_quantiles(values: Floats, weights: Floats, q: ArrayLike) -> Floats:
    """Each value stands at the middle of its weight. The weights sum to one."""
    order = np.argsort(values)
    return np.interp(
        np.asarray(q, dtype=float), np.cumsum(weights[order]) - weights[order] / 2, values[order]
    )


def evenly_chosen(weights: Floats, count: int) -> Integers:
    """Indices whose frequencies are as near to the weights as `count` of them can be."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)


def read_only[T: np.ndarray](values: T) -> T:
    """A view that cannot be written to, for a frozen value to hold."""
    if not values.flags.writeable:
        return values
    view = values.view()
    view.flags.writeable = False
    return view


def slices(count: int, cost: int, budget: int = 2**18) -> list[slice]:
    """Cut `count` items of `cost` numbers each into pieces that fit the processor's cache."""
    step = max(1, budget // max(cost, 1))
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]
