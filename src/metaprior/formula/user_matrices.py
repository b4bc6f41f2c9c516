"""A covariance or correlation matrix that a user gave, checked."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.relatedness import Blocks

LARGEST_BLOCK = 2_000
"""Rows that a matrix ties together. Each node of a fit factorises them as one dense block."""
MOST_ENTRIES = 10_000_000
"""That are not 0, in all the blocks together."""
AGREEMENT = 1e-6
"""The two halves of a matrix may differ by this much correlation, as a file's rounding leaves."""


def aligned(frame: pd.DataFrame, what: str, key: Callable[[object], str]) -> pd.DataFrame:
    """With its columns in the order of its rows. As read from a file, the rows may have no labels,
    or have them in the first column."""
    if frame.shape[1] == len(frame) + 1:
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame):
        raise MetapriorError(
            f"The {what} must be square, but it is {len(frame)} by {frame.shape[1]}."
        )
    rows, columns = pd.Index(map(key, frame.index)), pd.Index(map(key, frame.columns))
    if set(rows) != set(columns) and isinstance(frame.index, pd.RangeIndex):
        frame, rows = frame.set_axis(frame.columns), columns
    if not rows.is_unique or set(rows) != set(columns):
        odd = [*rows[rows.duplicated()], *rows.symmetric_difference(columns)]
        raise MetapriorError(
            f"The {what} needs each label once as a row and once as a column. See {listed(odd)}."
        )
    return frame.iloc[:, columns.get_indexer(rows)]


def as_sparse(given: Any, what: str) -> sparse.csr_array:
    try:
        matrix = given if sparse.issparse(given) else np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise MetapriorError(f"The {what} must hold only numbers.") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        shape = " by ".join(map(str, matrix.shape)) or "one number"
        raise MetapriorError(f"The {what} must be a square matrix, but its shape is {shape}.")
    require_few(matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix), what)
    return sparse.csr_array(matrix, dtype=float, copy=True)


def require_few(entries: int, what: str) -> None:
    if entries > MOST_ENTRIES:
        raise MetapriorError(
            f"The {what} has {entries:,} entries that are not 0, and the limit is {MOST_ENTRIES:,}."
        )


def correlations(
    matrix: sparse.csr_array, names: Sequence[str], what: str
) -> tuple[Blocks, Floats]:
    """Its correlations, and for each row the least eigenvalue of those in its block."""
    entries, variances = matrix.tocoo(), matrix.diagonal()
    if (bad := ~np.isfinite(entries.data)).any():
        pair = " and ".join(names[side[bad][0]] for side in entries.coords)
        raise MetapriorError(f"The {what} is blank or infinite for {pair}. Write 0 for none.")
    if (bad := variances <= 0).any():
        raise MetapriorError(
            f"The {what} is not positive definite: its diagonal is {variances[bad][0]:g} for "
            f"{names[int(bad.argmax())]}."
        )
    scales = sparse.diags_array(variances**-0.5)
    matrix = scales @ matrix @ scales
    lopsided = abs(matrix - matrix.T).tocoo()
    if lopsided.data.max(initial=0) > AGREEMENT:
        pair = " and ".join(names[side[lopsided.data.argmax()]] for side in lopsided.coords)
        raise MetapriorError(f"The {what} is not symmetric: its two entries for {pair} differ.")
    blocks, least = Blocks(sparse.csr_array(matrix + matrix.T) / 2), np.empty(len(variances))
    sizes = np.bincount(blocks.labels)
    if sizes.max() > LARGEST_BLOCK:
        raise MetapriorError(
            f"The {what} ties {sizes.max():,} rows together, and the limit is {LARGEST_BLOCK:,}."
        )
    require_few(int(sizes @ sizes), f"inverse of the {what}")
    for places, dense in blocks.dense(np.arange(len(variances))):
        least[places] = np.linalg.eigvalsh(dense)[:, :1]
    return blocks, least


def require_positive(
    blocks: Blocks, bad: np.ndarray, names: Sequence[str], what: str, advice: str
) -> None:
    if bad.any():
        among = np.flatnonzero(blocks.labels == blocks.labels[bad.argmax()])
        raise MetapriorError(
            f"The {what} is not positive definite among {listed([names[i] for i in among], 5)}: "
            f"some combination of them would have no variance, or less. {advice}"
        )
