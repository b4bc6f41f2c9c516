"""The part of a user's `covariance=` that belongs to some of a table's rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.user_matrices import aligned, as_sparse
from metaprior.tables.labels import folded, row_ids
from metaprior.tables.select import Where, selected, still_selected


def selected_covariance(
    given: object, table: pd.DataFrame, where: Where | None
) -> sparse.csr_array | None:
    """For the rows of the whole `table` that `where` keeps."""
    if given is None:
        return None
    kept = still_selected(table, selected(table, where)[1])
    return covariance_of_rows(given, table, np.flatnonzero(kept))


def covariance_of_rows(given: object, table: pd.DataFrame, rows: Integers) -> sparse.csr_array:
    """In the order of `rows`. A matrix with no labels is for the whole table, or for those rows."""
    if isinstance(given, pd.DataFrame):
        given = aligned(given, "covariance", folded)
        if (places := _by_label(pd.Index(map(folded, given.index)), table, rows)) is not None:
            return as_sparse(given.iloc[places, places], "covariance")
    matrix = as_sparse(given, "covariance")
    if matrix.shape[0] == len(table):
        return matrix[rows][:, rows]
    if matrix.shape[0] == len(rows):
        return matrix
    selection = f", of which {len(rows):,} are selected" if len(rows) < len(table) else ""
    raise MetapriorError(
        f"The covariance has {matrix.shape[0]:,} rows, but the table has {len(table):,}"
        f"{selection}. Label its rows and columns by the studies' ids."
    )


def _by_label(labels: pd.Index, table: pd.DataFrame, rows: Integers) -> Integers | None:
    """The rows' places among the labels; None if those only number the matrix's rows."""
    ids, namings = row_ids(table), []
    if not (_counts(ids, 1) or _counts(labels, 0)):
        namings.append(ids)
    if not _counts(table.index, 0) and table.index.is_unique:
        namings.append(tuple(table.index))
    for names in namings:
        places = labels.get_indexer([folded(names[row]) for row in rows])
        if (places >= 0).all():
            return places
    if _counts(labels, 0) or _counts(labels, 1):
        return None
    places = labels.get_indexer([folded(ids[row]) for row in rows])
    if (places >= 0).all() and "0" not in labels:
        return places
    missing = [ids[row] for row in rows[places < 0]] or [ids[-1]]
    raise MetapriorError(
        f"The covariance has no row labelled {listed(missing, 5)}. Label it by the studies' ids, "
        "or give it with no labels, in the table's order."
    )


def _counts(labels: Sequence | pd.Index, start: int) -> bool:
    return all(str(label) == str(number) for number, label in enumerate(labels, start))
