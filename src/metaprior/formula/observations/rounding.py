"""Values with no errors that tie: the step to which they were rounded."""

from collections.abc import Sequence

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import noise_in, spread_of
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.noise import FLOAT_NOISE
from metaprior.formula.standardised import NEGLIGIBLE, less_group_means, orthonormal, standardised
from metaprior.priors.distributions.links import Link

MOST_DIGITS = 13
"""Float noise hides any step finer than this many significant digits."""


def rounding_step(
    values: Floats, link: Link, design: DesignMatrix, groups: Sequence[Group]
) -> float | None:
    """In natural units, if at some level the values, on the link scale, leave no residual."""
    x, y = standardised(design.matrix)[0], values - design.offset
    least = max(noise_in(values, link), NEGLIGIBLE * spread_of(y))
    whole = np.column_stack([x, y])
    levels = [(less_group_means(whole, g.codes), g.count) for g in groups if g.slope is None]
    for columns, means in [(whole, 0), *levels]:
        axes = orthonormal(columns[:, :-1])
        left = columns[:, -1] - axes @ (columns[:, -1] @ axes)
        if len(x) > axes.shape[1] + means and np.sqrt(np.mean(left**2)) <= least:
            return _resolution(link.inverse(values))
    return None


def _resolution(values: Floats) -> float:
    """The largest power of ten to which every value is rounded."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    if np.allclose(single, values, rtol=FLOAT_NOISE, atol=0):
        values = single.astype(str).astype(float)  # In single precision, 0.3 is 0.30000001.
    largest = np.abs(values).max() or 1.0
    steps = 10.0 ** (np.floor(np.log10(largest) + 1e-9) - np.arange(MOST_DIGITS))
    misses = (np.abs(values - step * np.round(values / step)).max() for step in steps)
    fitting = (
        step for step, miss in zip(steps, misses, strict=True) if miss < FLOAT_NOISE * largest
    )
    return float(next(fitting, steps[-1]))
