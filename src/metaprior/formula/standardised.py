"""Combinations of coefficients that mean the same whatever the moderators' origin, units or coding.

With eta = x @ beta over the n studies, and x = Q R by Gram-Schmidt from the constant onwards,

    level = mean(eta),    contrast j = Q[:, j] @ eta / sqrt(n).

A contrast is a slope per SD of what the earlier columns leave of its own. Two designs that span
one model have contrasts that differ by a rotation, so independent normal priors of one SD are the
same prior in both. It is Zellner's g-prior.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, Integers

NEGLIGIBLE = 1e-9
"""A share of a column's variation that is no more than rounding in the arithmetic."""
FAR_SDS = 10.0
"""A moderator's 0 is no place for a study once it lies this many SDs from the studies' mean."""
LEAST_SHARE = 0.01
"""Of the largest share in the constant. A column with less is no candidate to hold the level."""


@dataclass(frozen=True, eq=False)
class Combinations:
    """Prior j is about `rows[j] @ beta`."""

    rows: Floats
    """Square and invertible."""
    level: int | None
    """The column whose row is the level, if there is one."""


def standardised(matrix: Floats) -> tuple[Floats, Floats]:
    """`matrix @ change` and `change`: columns of one size, centred if one of them is constant."""
    change = np.eye(matrix.shape[1])
    constant = (matrix == matrix[:1]).all(axis=0) & matrix[:1].any(axis=0)
    if len(change) > 1 and constant.any():
        first = constant.argmax()
        means = np.where(change[first] == 1, 0, matrix.mean(axis=0))
        change[first] -= means / matrix[0, first]
        matrix = matrix - means
    size = np.sqrt((matrix**2).sum(axis=0) / len(matrix))
    size[size == 0] = 1
    return matrix / size, change / size


def rank(matrix: Floats) -> int:
    """The rank of standardised columns."""
    if matrix.shape[1] < 2:
        return int(np.abs(matrix).max(initial=0) > NEGLIGIBLE)
    return int(np.linalg.matrix_rank(matrix, tol=NEGLIGIBLE * np.sqrt(len(matrix))))


def orthonormal(matrix: Floats) -> Floats:
    """Orthogonal columns of length 1 that span standardised columns."""
    axes, sizes, _ = np.linalg.svd(matrix, full_matrices=False)
    return axes[:, sizes > NEGLIGIBLE * np.sqrt(len(matrix))]


def independent_columns(matrix: Floats, candidates: np.ndarray) -> np.ndarray:
    """Which candidates add to the rank of the other columns and of the candidates before them."""
    if rank(standardised(matrix)[0]) == len(candidates):
        return candidates
    kept = ~candidates
    for j in np.flatnonzero(candidates):
        before = rank(standardised(matrix[:, kept])[0])
        kept[j] = True
        kept[j] = rank(standardised(matrix[:, kept])[0]) > before
    return kept & candidates


def less_group_means(matrix: Floats, codes: Integers) -> Floats:
    """What is left of each column once every group, coded from 0 up, has a mean of its own."""
    sums = np.zeros((codes.max() + 1, matrix.shape[1]))
    np.add.at(sums, codes, matrix)
    return matrix - (sums / np.bincount(codes)[:, None])[codes]


def combinations(matrix: Floats, chosen: np.ndarray) -> Combinations:
    """The level and the contrasts for the `chosen` columns; the others keep their own coefficient.

    The chosen columns must not be collinear.
    """
    rows, columns, count = np.eye(len(chosen)), np.flatnonzero(chosen), len(matrix)
    if not len(columns):
        return Combinations(rows, None)
    x, level = matrix[:, columns], None
    others_hold_constant = np.allclose(_nearest_constant(matrix[:, ~chosen])[0], 1)
    constant, shares = _nearest_constant(x)
    if others_hold_constant:
        x = x - x.mean(axis=0)
    # The chosen columns set the level if they can raise at least half a row.
    elif constant.sum() > 0.5:
        level = int(columns[np.argmax(shares > LEAST_SHARE * shares.max())])
        rows[level] = matrix.mean(axis=0)
        x = x - np.outer(constant, constant @ x) / (constant @ constant)
    contrasts = columns != level
    if contrasts.any():
        q, r = np.linalg.qr(x[:, contrasts])
        rows[np.ix_(columns[contrasts], columns)] = (q * np.sign(np.diag(r))).T @ x / np.sqrt(count)
    return Combinations(rows, level)


def unit_of(x: Floats) -> float:
    """A sizeable change in a moderator: its two values' distance, or else its SD."""
    two_values = np.isin(x, (x.min(), x.max())).all()
    return float(np.ptp(x) if two_values else x.std()) or float(np.abs(x).max()) or 1.0


def zero_is_far(x: Floats) -> bool:
    """Whether 0 lies far outside a moderator's values, as it does for a calendar year."""
    return bool(np.ptp(x) > 0 and abs(x.mean()) > FAR_SDS * x.std())


def _nearest_constant(x: Floats) -> tuple[Floats, Floats]:
    """The columns' least-squares fit to a column of ones, and how much each has to do with it."""
    ones = np.ones(len(x))
    if not x.size:
        return 0 * ones, np.zeros(0)
    scaled = standardised(x)[0]
    shares = np.linalg.lstsq(scaled, ones)[0]
    fitted = scaled @ shares
    return (ones if np.allclose(fitted, 1) else fitted), np.abs(shares)
