"""Values with no errors that tie: the step to which they were rounded."""

from collections.abc import Sequence

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import noise_in, spread_of
from metaprior.formula.degeneracy import within
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.noise import FLOAT_NOISE
from metaprior.formula.standardised import NEGLIGIBLE, standardised
from metaprior.priors.distributions.links import Link

MOST_DIGITS = 13
"""Float noise hides any step finer than this many significant digits."""


def rounding_step(
    values: Floats, link: Link, design: DesignMatrix, groups: Sequence[Group]
) -> float | None:
    """In natural units, if at some level the values, on the link scale, leave no residual."""
    x, y = standardised(design.matrix)[0], values - design.offset
    least = max(noise_in(values, link), NEGLIGIBLE * spread_of(y))
    for group in [None, *(group for group in groups if group.slope is None)]:
        left, explained = _residual(within(x, group), within(y[:, None], group)[:, 0])
        free = len(x) - explained - (group.count if group else 0)
        if free > 0 and np.sqrt(np.mean(left**2)) <= least:
            return _resolution(link.inverse(values))
    return None


def _residual(x: Floats, y: Floats) -> tuple[Floats, int]:
    """What standardised columns leave of y, and their rank."""
    axes, sizes, _ = np.linalg.svd(x, full_matrices=False)
    axes = axes[:, sizes > NEGLIGIBLE * np.sqrt(len(x))]
    return y - axes @ (y @ axes), axes.shape[1]


def _resolution(values: Floats) -> float:
    """The largest power of ten to which every value is rounded."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    if np.allclose(single, values, rtol=FLOAT_NOISE, atol=0):
        values = single.astype(str).astype(float)  # In single precision, 0.3 is 0.30000001.
    largest = np.abs(values).max() or 1.0
    steps = 10.0 ** (np.floor(np.log10(largest) + 1e-9) - np.arange(MOST_DIGITS))
    for step in steps:
        if np.abs(values - step * np.round(values / step)).max() < FLOAT_NOISE * largest:
            break
    return float(step)
