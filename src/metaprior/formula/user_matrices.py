"""A covariance or correlation matrix that a user gave, checked."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.relatedness import Blocks
from metaprior.tables.labels import column_named, folded, matching_columns, row_ids

LARGEST_BLOCK = 2_000
"""Rows that a matrix ties together. Each node of a fit factorises them as one dense block."""
MOST_ENTRIES = 10_000_000
"""That are not 0, in all the blocks together."""
AGREEMENT = 1e-6
"""The two halves of a matrix may differ by this much correlation, as a file's rounding leaves."""
SMALLER = "A tree in Newick, and within= or control= alone with no rho below 0, need no matrix."
LABELLING = "Label it by the table's id column, or give it as an array in the table's order."


def aligned(frame: pd.DataFrame, what: str, key: Callable[[object], str]) -> pd.DataFrame:
    """With its columns in the order of its rows. As read from a file, the rows may have no labels,
    or have them in the first column."""
    if frame.shape[1] == len(frame) + 1:
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame):
        raise MetapriorError(
            f"The {what} must be square, but it is {len(frame)} by {frame.shape[1]}."
        )
    if any(_counts(frame.columns, 1, letter) for letter in "VX"):  # R's names for none.
        names = pd.RangeIndex(len(frame)) if _counts(frame.index, 1) else frame.index
        frame = frame.set_axis(names).set_axis(names, axis=1)
    rows, columns = pd.Index(map(key, frame.index)), pd.Index(map(key, frame.columns))
    if set(rows) != set(columns) and _counts(frame.index, 0):
        frame, rows = frame.set_axis(frame.columns), columns
    if not rows.is_unique or set(rows) != set(columns):
        odd = [*rows[rows.duplicated()], *rows.symmetric_difference(columns)]
        raise MetapriorError(
            f"The {what} needs each label once as a row and once as a column. See {listed(odd)}."
        )
    return frame.iloc[:, columns.get_indexer(rows)]


def in_table_order(
    given: object, table: pd.DataFrame, at_odds: Callable[[Floats], object] | None = None
) -> sparse.csr_array:
    """A covariance for the table's rows. `at_odds` rules out readings by their diagonals."""
    if isinstance(given, pd.DataFrame):
        given = aligned(given, "covariance", folded)
    matrix = as_sparse(given, "covariance")
    size = matrix.shape[0]
    if isinstance(given, pd.DataFrame | pd.Series):
        ways = _readings(given.index, table, "covariance")
    else:
        ways = [np.arange(size)] if size == len(table) else []
    if not ways:
        raise MetapriorError(
            f"The covariance has {size:,} rows, but the table has {len(table):,}. If rows were "
            "left out, give it as a DataFrame with the studies' ids as its labels."
        )
    if at_odds:
        ways = [way for way in ways if not at_odds(matrix.diagonal()[way])] or ways[:1]
    first, *others = (matrix[way][:, way] for way in ways)
    if any(abs(first - other).max() > 0 for other in others):
        raise MetapriorError(
            "The covariance's labels only number its rows, and the table is numbered in another "
            f"order, so it is unclear which row is which. {LABELLING}"
        )
    return first


def _readings(labels: pd.Index, table: pd.DataFrame, what: str) -> list[Integers]:
    """Each row's place among a matrix's labels, in each way that they can be read.

    Labels that only count the rows may date from before the table was sorted or cut, or after.
    """
    keys, ids = pd.Index(map(folded, labels)), pd.Index(row_ids(table))

    def places(names: pd.Index) -> list[Integers]:
        found = keys.get_indexer(pd.Index(map(folded, names)))
        return [found] if found.min() >= 0 and len(set(found)) == len(table) else []

    if not keys.is_unique:
        raise MetapriorError(f"The {what} has {listed(list(keys[keys.duplicated()]))} twice.")
    columns = (c for name in ("id", "study") for c in matching_columns(table.columns, name))
    has_ids = any(column_named(table, str(column)).is_unique for column in columns)
    by_id = places(ids) if has_ids else []
    from_0, from_1 = _counts(labels, 0), _counts(labels, 1)
    if by_id and not from_0:
        return by_id
    if (from_0 or from_1) and len(labels) > len(table) and _counts(table.index, 0):
        return []  # The table may have been cut anywhere, and numbered afresh.
    found = by_id + places(table.index)
    if from_1 and table.index.dtype.kind == "i":  # R counts from 1, and pandas from 0.
        found += places(table.index + 1)
    if len(labels) == len(table) and (from_0 or from_1):
        found.append(np.arange(len(table)))
    if not (found or from_0 or from_1):
        missing = [name for name in ids if folded(name) not in keys] or ["as the table's are"]
        raise MetapriorError(f"The {what} has no row labelled {listed(missing, 5)}. {LABELLING}")
    return found


def _counts(labels: pd.Index, start: int, letter: str = "") -> bool:
    return all(str(label) == f"{letter}{number}" for number, label in enumerate(labels, start))


def as_sparse(given: Any, what: str) -> sparse.csr_array:
    """A vector stands for a diagonal, as in metafor."""
    if isinstance(given, str | PathLike):
        raise MetapriorError(
            f"The {what} is a matrix, not text. Read a file with pd.read_csv(path, index_col=0)."
        )
    try:
        if isinstance(given, pd.DataFrame | pd.Series):
            given = given.astype(float)
        matrix: Any = given if sparse.issparse(given) else np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise MetapriorError(
            f"The {what} must be one matrix that holds only numbers. Join a list of blocks with "
            "scipy.sparse.block_diag."
        ) from None
    if matrix.ndim == 1 and not sparse.issparse(matrix):
        matrix = sparse.diags_array(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        shape = " by ".join(map(str, matrix.shape)) or "one number"
        raise MetapriorError(f"The {what} must be a square matrix, but its shape is {shape}.")
    require_few(matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix)), what)
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.eliminate_zeros()
    return matrix


def require_few(entries: int, what: str) -> None:
    if entries > MOST_ENTRIES:
        raise MetapriorError(
            f"The {what} has {entries:,} entries that are not 0, and the limit is "
            f"{MOST_ENTRIES:,}. {SMALLER}"
        )


def correlations(
    matrix: sparse.csr_array, names: Sequence[str], what: str
) -> tuple[Blocks, Floats]:
    """Its correlations, and for each row the least eigenvalue of those in its block."""
    sizes = np.bincount(Blocks(matrix).labels)
    if sizes.max() > LARGEST_BLOCK:
        raise MetapriorError(
            f"The {what} ties {sizes.max():,} rows together, and the limit is {LARGEST_BLOCK:,}. "
            f"{SMALLER}"
        )
    require_few(int(sizes @ sizes), f"inverse of the {what}")
    entries, variances = matrix.tocoo(), matrix.diagonal()
    if (bad := ~np.isfinite(entries.data)).any():
        pair = " and ".join(names[side[bad][0]] for side in entries.coords)
        raise MetapriorError(f"The {what} is blank or infinite for {pair}. Write 0 for none.")
    if (bad := variances <= 0).any():
        raise MetapriorError(
            f"The {what} is not positive definite: its diagonal is {variances[bad][0]:g} for "
            f"{names[int(bad.argmax())]}, and must be above 0."
        )
    scales = sparse.diags_array(variances**-0.5)
    matrix = scales @ matrix @ scales
    lopsided = abs(matrix - matrix.T).tocoo()
    if lopsided.data.max(initial=0) > AGREEMENT:
        pair = " and ".join(names[side[lopsided.data.argmax()]] for side in lopsided.coords)
        raise MetapriorError(
            f"The {what} is not symmetric: its two entries for {pair} differ. Fill in both halves."
        )
    blocks, least = Blocks(sparse.csr_array(matrix + matrix.T) / 2), np.empty(len(variances))
    for places, dense in blocks.dense(np.arange(len(variances))):
        least[places] = np.linalg.eigvalsh(dense)[:, :1]
    return blocks, least


def require_positive(
    blocks: Blocks, bad: np.ndarray, names: Sequence[str], what: str, advice: str
) -> None:
    if bad.any():
        among = np.flatnonzero(blocks.labels == blocks.labels[bad.argmax()]).tolist()
        raise MetapriorError(
            f"The {what} is not positive definite among {listed([names[i] for i in among], 5)}: "
            f"some combination of them would have no variance, or less. {advice}"
        )
