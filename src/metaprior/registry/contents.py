"""What a collection holds at one revision, and its cells as plain values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from metaprior.tables.labels import text_of
from metaprior.tables.origin import Origin, stamped
from metaprior.tables.select import Where, selected

type Row = tuple[Any, ...]
"""A study's cells in the order of the columns, the id first; None where blank."""
type Columns = dict[str, str]
"""Each column's Table Schema type: string, number, integer, boolean, or any while it is empty."""

NUMERIC = ("number", "integer")


@dataclass(frozen=True)
class Metadata:
    """What describes a collection. It has revisions, as the rows do."""

    title: str | None = None
    description: str | None = None
    quantity: str | None = None
    column: str | None = None
    """The column that holds the quantity."""
    units: str | None = None
    formula: str | None = None
    citation: str | None = None
    licence: str | None = None
    version: str | None = None
    """The release of the source that the rows came from."""


@dataclass(frozen=True)
class Contents:
    name: str
    revision: int
    metadata: Metadata
    columns: Columns
    rows: Sequence[Row] = field(repr=False)

    def table(self, where: Where | None = None) -> pd.DataFrame:
        """The selected rows, stamped with where they came from."""
        table, selection = selected(frame_of(self.rows, self.columns), where)
        about = self.metadata
        origin = Origin(
            collection=self.name,
            revision=self.revision,
            where=selection,
            quantity=about.quantity,
            column=about.column,
            units=about.units,
            citations=(about.citation,) if about.citation else (),
        )
        return stamped(table, origin)


def frame_of(rows: Sequence[Row], columns: Columns) -> pd.DataFrame:
    by_column = zip(*rows, strict=True) if rows else [()] * len(columns)
    arrays = {
        name: _array(cells, kind)
        for (name, kind), cells in zip(columns.items(), by_column, strict=True)
    }
    return pd.DataFrame(arrays, copy=False)


def conformed(rows: Sequence[Sequence[Any]], columns: Columns) -> list[Row]:
    """Rows as the columns now are: since a row was stored, some may be new or have become text."""
    if not rows:
        return []
    by_column: list[Sequence[Any]] = list(zip_longest(*rows))
    by_column += [[None] * len(rows)] * (len(columns) - len(by_column))
    by_column = [
        as_text(cells) if kind == "string" else cells
        for cells, kind in zip(by_column, columns.values(), strict=True)
    ]
    return list(zip(*by_column, strict=True))


def as_text(cells: Sequence[Any]) -> Sequence[str | None]:
    if set(map(type, cells)) <= {str, type(None)}:
        return cells
    return [None if cell is None else text_of(cell) for cell in cells]


def _array(cells: Sequence[Any], kind: str) -> Any:
    if kind == "string":
        return pd.array(cells, dtype="str")
    if kind == "boolean":
        return pd.array(cells, dtype="boolean") if None in cells else np.array(cells, dtype=bool)
    if kind == "integer" and None not in cells:
        with suppress(OverflowError):  # Whole numbers past 2**63 come back as floats.
            return np.array(cells, dtype=np.int64)
    return np.array(cells, dtype=float)
