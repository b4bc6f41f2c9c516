"""What a collection holds at one revision, as plain values, and how two revisions differ."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metaprior.tables.labels import folded, text_of
from metaprior.tables.origin import Origin, stamped
from metaprior.tables.select import Where, selected

type Row = tuple[Any, ...]
"""A study's cells in the order of the columns, the id first; None where blank."""
type Columns = dict[str, str]
"""Each column's Table Schema type: string, number, integer, boolean, or any while it is empty."""

NUMERIC = ("number", "integer")
CURRENT = 2**31 - 1
"""The `until` of a row that no revision has replaced or retracted."""


class Version(NamedTuple):
    """A row as it stood from revision `since` to just before `until`."""

    key: str
    position: int
    since: int
    until: int
    row: Row

    @property
    def is_current(self) -> bool:
        return self.until == CURRENT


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
    """A collection's description and rows at one revision.

    Examples:
        >>> schools = mp.Registry().contents("eight-schools")
        >>> list(schools.columns), len(schools.rows)
        (['id', 'y', 'se'], 8)
    """

    name: str
    revision: int
    metadata: Metadata
    columns: Columns
    rows: Sequence[Row] = field(repr=False)

    def table(self, where: Where | None = None) -> pd.DataFrame:
        """The selected rows, stamped with where they came from.

        Examples:
            >>> schools.table({"id": ["A", "B"]}).shape
            (2, 3)
        """
        table, selection = selected(table_of(self), where)
        return stamped(table, replace(origin_in(self), where=selection))


class History(NamedTuple):
    """What a collection's name and a revision's number may stand for."""

    then: Contents
    now: Contents
    """The latest revision of the same history."""
    bundled: bool
    """Whether that history is the one that came with metaprior, and not the registry's own."""


def origin_in(contents: Contents) -> Origin:
    about = contents.metadata
    citations = (about.citation,) if about.citation else ()
    return Origin(
        contents.name, contents.revision, (), about.quantity, about.column, about.units, citations
    )


def holds_figures(name: str, kind: str) -> bool:
    """A year is a number, but says as little as a label about which study a row is."""
    return kind in NUMERIC and folded(name) != "year"


def table_of(contents: Contents) -> pd.DataFrame:
    return frame_of(contents.rows, contents.columns)


def frame_of(rows: Sequence[Row], columns: Columns) -> pd.DataFrame:
    by_column = zip(*rows, strict=True) if rows else [()] * len(columns)
    arrays = map(_array, by_column, columns.values())
    return pd.DataFrame(dict(zip(columns, arrays, strict=True)), copy=False)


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


def differences(old: Contents, new: Contents) -> pd.DataFrame:
    """A line for each row added or retracted, each changed cell, and each change of description."""
    columns = max(old, new, key=lambda contents: contents.revision).columns
    before, after = ({row[0]: row for row in conformed(each.rows, columns)} for each in (old, new))
    was, now = vars(old.metadata), vars(new.metadata)
    lines: list[tuple] = [(None, "described", k, was[k], now[k]) for k in was if was[k] != now[k]]

    def cells(row: Row) -> dict[str, object]:
        pairs = zip(columns, row, strict=True)
        return {name: cell for name, cell in pairs if cell is not None and name != "id"}

    for name in before | after:
        if name not in before:
            lines.append((name, "added", None, None, cells(after[name])))
        elif name not in after:
            lines.append((name, "retracted", None, cells(before[name]), None))
        elif before[name] != after[name]:
            triples = zip(columns, before[name], after[name], strict=True)
            lines += [(name, "changed", column, a, b) for column, a, b in triples if a != b]
    return pd.DataFrame(lines, columns=["id", "change", "column", "before", "after"], dtype=object)


def _array(cells: Sequence[Any], kind: str) -> Any:
    if kind == "string":
        return pd.array(cells, dtype="str")
    if kind == "boolean":
        return pd.array(cells, dtype="boolean") if None in cells else np.array(cells, dtype=bool)
    if kind == "integer" and None not in cells:
        with suppress(OverflowError):  # Whole numbers past 2**63 come back as floats.
            return np.array(cells, dtype=np.int64)
    return np.array(cells, dtype=float)
