"""The smallest size that is enough."""

from collections.abc import Callable
from functools import cache

import numpy as np

from metaprior.common.errors import MetapriorError

GROWTH = 4
"""Each trial is costly, so the search for a bracket takes long strides."""
LEAST_SHARE = 1e-9
"""Of the first trial. If even such an exposure is enough, then none is needed."""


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
        low = _rounded(size / GROWTH, whole)
        while low < size and surplus(low) >= 0:
            size, low = low, _rounded(low / GROWTH, whole)
            if size < LEAST_SHARE * start:
                raise MetapriorError(f"Any exposure at all gives {goal}: the prior alone does.")
    else:
        while surplus(size) < 0:
            if size >= most:
                raise MetapriorError(f"No size up to {most:,.15g} gives {goal}. Ask for less.")
            low, size = size, _rounded(min(GROWTH * size, most), whole)
    if low < size:
        root = brentq(lambda x: surplus(_rounded(x, whole)), low, size, xtol=_step(low, whole) / 2)
        size = _rounded(root, whole)
        while surplus(size) < 0:
            size = _rounded(size + _step(size, whole), whole)
    trial, misses = size, 0
    while misses < patience and (trial > 1 or not whole):
        # The step down from 100 is that of 99.9.
        trial = _rounded(trial - _step(trial * 0.9999, whole), whole)
        size, misses = (trial, 0) if surplus(trial) >= 0 else (size, misses + 1)
    return size


def _step(size: float, whole: bool) -> float:
    return 1 if whole else float(10.0 ** (np.floor(np.log10(size)) - 2))


def _rounded(size: float, whole: bool) -> float:
    return max(int(size + 0.5), 1) if whole else float(f"{size:.3g}")
