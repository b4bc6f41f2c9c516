"""Float noise: 0.1 + 0.2 and 0.3 are one value, and no model may see a difference between them."""

import numpy as np

from metaprior.common.arrays import Floats

FLOAT_NOISE = 5e-13
"""A share of a value's size. Subtracting 2000 from 2000.3 leaves about a third of this."""


def without_noise(values: Floats) -> Floats:
    """The values, with each run of those that only noise parts made equal."""
    distinct = np.unique(values)
    starts = np.append(True, ~_close(distinct[:-1], distinct[1:]))
    if starts.all():
        return values
    return distinct[starts][np.cumsum(starts)[np.searchsorted(distinct, values)] - 1]


def onto(known: Floats, values: Floats) -> Floats:
    """The values, with each that only noise parts from a known one made equal to it."""
    known = np.sort(known)
    above = np.searchsorted(known, values)
    for neighbour in (known[np.maximum(above - 1, 0)], known[np.minimum(above, len(known) - 1)]):
        values = np.where(_close(neighbour, values), neighbour, values)
    return values


@np.errstate(invalid="ignore")
def _close(a: Floats, b: Floats) -> np.ndarray:
    """Whole numbers, such as long ids, are exact."""
    apart = np.abs(a - b)
    return (apart <= FLOAT_NOISE * np.abs(a)) & (apart < 0.5)
