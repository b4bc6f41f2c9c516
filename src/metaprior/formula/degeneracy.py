"""Tables that leave a model undetermined: collinear moderators, and ties."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.formula.data_scale import noise_in, spread_of
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.noise import FLOAT_NOISE
from metaprior.formula.response import Estimates
from metaprior.formula.standardised import NEGLIGIBLE, rank, standardised
from metaprior.priors.distributions.links import delta_method


def within(matrix: Floats, group: Group | None) -> Floats:
    """What is left of each column once every group has a mean of its own."""
    if group is None:
        return matrix
    sums = np.zeros((group.count, matrix.shape[1]))
    np.add.at(sums, group.codes, matrix)
    return matrix - (sums / np.bincount(group.codes)[:, None])[group.codes]


def require_distinct(design: DesignMatrix, which: np.ndarray) -> None:
    """The coefficients in `which` have no prior of the user's, so the studies must set them."""
    names = np.array(design.columns)[which]
    matrix = standardised(design.matrix[:, which])[0]
    if rank(matrix) == len(names):
        return
    if len(names) > len(matrix):
        raise MetapriorError(
            f"{counted(len(matrix), 'study', 'studies')} cannot tell {len(names)} coefficients "
            f"apart ({listed(names.tolist())}). Drop moderators, or give them priors."
        )
    direction = np.abs(np.linalg.svd(matrix, full_matrices=False).Vh[-1])
    tangled = names[direction > 1e-6].tolist()
    cause = "is the same in every study" if len(tangled) == 1 else "are collinear"
    raise MetapriorError(
        f"{listed([repr(name) for name in tangled])} {cause}, so the effects cannot be told apart. "
        "Take one term out of the formula, or give it a prior."
    )


def with_rounding(response: Estimates, design: DesignMatrix, groups: Sequence[Group]) -> Estimates:
    """Values with no errors, given their rounding error if at some level they leave no residual.

    Without it the likelihood would grow without bound as `tau` falls to 0.
    """
    if response.variance.any():
        return response
    x = standardised(design.matrix)[0]
    y = response.y - design.offset
    least = max(noise_in(response.y, response.link), NEGLIGIBLE * spread_of(y))
    for group in [None, *(group for group in groups if group.slope is None)]:
        left, explained = _residual(within(x, group), within(y[:, None], group)[:, 0])
        free = len(x) - explained - (group.count if group else 0)
        if free > 0 and np.sqrt(np.mean(left**2)) <= least:
            values = response.link.inverse(response.y)
            step = _resolution(values)
            error = delta_method(response.link, values, np.full_like(values, step / np.sqrt(12)))[1]
            return replace(response, variance=error**2, resolution=step)
    return response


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
    steps = 10.0 ** (np.floor(np.log10(largest) + 1e-9) - np.arange(13))
    for step in steps:
        if np.abs(values - step * np.round(values / step)).max() < FLOAT_NOISE * largest:
            break
    return float(step)
