"""The part of a user's `covariance=` that belongs to some of a table's rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metaprior.common.errors import MetapriorError
from metaprior.formula.user_matrices import LABELLING, aligned, as_sparse, readings
from metaprior.tables.labels import folded
from metaprior.tables.select import Where, selected, still_selected


def selected_covariance(given: Any, table: pd.DataFrame, where: Where | None) -> object:
    """For the rows of the whole `table` that `where` keeps.

    A matrix that is too small for the whole table is left for the model to match to those rows.
    """
    if given is None or not where or as_sparse(_square(given), "covariance").shape[0] < len(table):
        return given
    rows = np.flatnonzero(still_selected(table, selected(table, where)[1]))
    return in_table_order(given, table)[rows][:, rows]


def in_table_order(given: Any, table: pd.DataFrame) -> sparse.csr_array:
    given = _square(given)
    matrix = as_sparse(given, "covariance")
    size = matrix.shape[0]
    if isinstance(given, pd.DataFrame | pd.Series):
        ways = readings(given.index, table, "covariance")
    else:
        ways = [np.arange(size)] if size == len(table) else []
    if not ways:
        raise MetapriorError(
            f"The covariance has {size:,} rows, but the table has {len(table):,}. {LABELLING}"
        )
    if any((way != ways[0]).any() for way in ways):
        raise MetapriorError(
            f"The covariance's labels are numbers that fit the table in two ways. {LABELLING}"
        )
    return matrix[ways[0]][:, ways[0]]


def _square(given: Any) -> Any:
    return aligned(given, "covariance", folded) if isinstance(given, pd.DataFrame) else given
