"""A data package's table, less the rows that pool others, by the rule that holds for any file."""

import numpy as np
import pandas as pd

from metaprior.registry.contents import NUMERIC, Columns
from metaprior.tables import typed
from metaprior.tables.cells import Cells
from metaprior.tables.numbers import read_numbers
from metaprior.tables.pooled import pooled_rows, stated_rows


def without_totals(
    table: pd.DataFrame, types: Columns, stated: tuple[int, ...] | None
) -> tuple[pd.DataFrame, list[str]]:
    """The studies, and notes on the rest. `stated` names those rows, from 1, if the user did."""
    if table.empty or stated == ():
        return table, []
    cells = Cells({name: table[name] for name in table.columns}, np.arange(1, len(table) + 1))
    if stated:
        rows, notes = stated_rows(cells, stated)
    else:
        numbers = {n: read_numbers(table[n]).values for n in table if types[n] in NUMERIC}
        texts = {n: typed.as_text(table[n]) for n in table if types[n] == "string"}
        rows, notes = pooled_rows(cells, numbers, texts)
    return table.drop(index=rows).reset_index(drop=True), notes
