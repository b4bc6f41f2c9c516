"""The part of a user's `covariance=` that belongs to some of a table's rows."""

from typing import Any

import numpy as np
import pandas as pd

from metaprior.formula.user_matrices import aligned, as_sparse, in_table_order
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


def _square(given: Any) -> Any:
    return aligned(given, "covariance", folded) if isinstance(given, pd.DataFrame) else given
