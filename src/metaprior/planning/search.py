"""The smallest size that is enough."""

from collections.abc import Callable
from functools import cache

import numpy as np

from metaprior.common.errors import MetapriorError


def smallest(
    surplus: Callable[[float], float],
    start: float,
    most: float,
    *,
    whole: bool,
    patience: int,
    goal: str,
) -> float:
    """A size at which `surplus` is not negative, while at the `patience` sizes below it, it is.

    Sizes are whole numbers, or else have three significant digits. `surplus` should rise with the
    size, apart from the zigzag of counts; the straighter it is, the shorter the search.
    """
    from scipy.optimize import brentq

    surplus = cache(surplus)
    most = _rounded(most, whole)
    size = _rounded(min(start, most), whole)
    if surplus(size) >= 0:
        while (low := _rounded(size / 4, whole)) < size and surplus(low) >= 0:
            size = low
            if size < 1e-9 * start:
                raise MetapriorError(f"Any exposure at all gives {goal}: the prior alone does.")
    else:
        while surplus(size) < 0:
            if size >= most:
                raise MetapriorError(f"No size up to {most:,.15g} gives {goal}. Ask for less.")
            low, size = size, _rounded(min(4 * size, most), whole)
    if low < size:
        step = 1 if whole else _unit(low)
        root = brentq(lambda x: surplus(_rounded(x, whole)), low, size, xtol=step / 2)
        size = _rounded(root, whole)
        while surplus(size) < 0:
            size = _rounded(size + (1 if whole else _unit(size)), whole)
    trial, misses = size, 0
    while misses < patience and (trial > 1 or not whole):
        trial = _rounded(trial - (1 if whole else _unit(trial * 0.9999)), whole)
        size, misses = (trial, 0) if surplus(trial) >= 0 else (size, misses + 1)
    return size


def _unit(size: float) -> float:
    return float(10.0 ** (np.floor(np.log10(size)) - 2))


def _rounded(size: float, whole: bool) -> float:
    return max(int(size + 0.5), 1) if whole else float(f"{size:.3g}")
