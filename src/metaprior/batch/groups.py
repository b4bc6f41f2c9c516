"""Splitting a table of studies into groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError
from metaprior.formula.groups import crossed
from metaprior.tables.cell_checks import filled_levels
from metaprior.tables.labels import column_named, values_of

type By = str | Sequence[str]


def groups_of(table: pd.DataFrame, by: By) -> tuple[pd.DataFrame, list[Integers]]:
    """Each group's labels, in order of appearance, and its rows. Letter case does not matter."""
    names = list(dict.fromkeys(values_of(by)))
    if not names or not all(isinstance(name, str) for name in names):
        raise MetapriorError("`by` is a column's name, such as 'species', or a list of them.")
    if table.empty:
        raise MetapriorError("The table has no studies. Check the selection that made it.")
    columns = {column_named(table, name).name: filled_levels(table, name) for name in names}
    codes, first = crossed(own for own, _ in columns.values())
    labels = {name: [levels[i] for i in own[first]] for name, (own, levels) in columns.items()}
    ends = np.cumsum(np.bincount(codes))[:-1]
    return pd.DataFrame(labels), np.split(np.argsort(codes, kind="stable"), ends)
