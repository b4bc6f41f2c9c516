"""A table as any format gives it: named columns of cells that are not yet read as numbers."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError, suggestion
from metaprior.tables.labels import folded, matching_columns, text_of
from metaprior.tables.numbers import Mark, is_number
from metaprior.tables.sheets import letter, position


@dataclass(frozen=True)
class RawTable:
    columns: Mapping[str, pd.Series]
    rows: Integers
    """Each row's number in messages: from the top of a sheet, or else from the first study."""
    mark: Mark = None
    """The decimal mark that the file shows."""
    notes: tuple[str, ...] = ()
    """What was left out, or looks odd."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By column, from a row of units."""
    empty: tuple[int, ...] = ()
    """The numbers of the rows that have no cells at all, which only a matrix keeps."""
    comma_lists: bool = False
    """Whether "22,24" may be a list, as it may beside decimal points."""

    def without(self, rows: Sequence[int], notes: Sequence[str]) -> "RawTable":
        """All but the rows at these positions, with the notes that say so."""
        keep = np.delete(np.arange(len(self.rows)), rows)
        columns = {n: cells.iloc[keep].reset_index(drop=True) for n, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[keep], notes=(*self.notes, *notes))


def named_columns(
    names: Sequence[str], places: Sequence[int], columns: Sequence[pd.Series]
) -> dict[str, pd.Series]:
    """Columns with a name each. One whose name is blank or repeated is known by its letter."""
    repeats = Counter(map(folded, names))
    named = {}
    for name, place, column in zip(names, places, columns, strict=True):
        if not name:
            named[f"column {letter(place)}"] = column
        elif repeats[folded(name)] > 1:
            named[f"{name} (column {letter(place)})"] = column
        else:
            named[name] = column
    if len(named) < len(names):
        raise MetapriorError("A column has the name that another gets by its letter. Rename it.")
    if names[0] or len(names) == 1:
        return named
    # R and pandas write row names with no heading: a counter is dropped, and names are ids.
    first, *others = named.items()
    cells = [text_of(cell) for cell in first[1].tolist()]
    if is_counter(cells):
        return dict(others)
    if {"id", "study"} & set(repeats) or all(map(is_number, cells)):
        return named
    return dict([("study", first[1]), *others])


def is_counter(cells: Sequence[str]) -> bool:
    """Whether the cells run 1, 2, 3 or 0, 1, 2."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, first)) for first in (0, 1))


def lettered(columns: Sequence[str] | None) -> set[int] | None:
    """The positions that a choice such as ('A:C', 'F') stands for; None if it is one of names."""
    spans = [re.fullmatch("([A-Z]{1,3})(?::([A-Z]{1,3}))?", item.upper()) for item in columns or ()]
    ends = [(span[1], span[2]) for span in spans if span]
    if len(ends) < len(spans) or not any(last for _, last in ends):
        return None
    return {i for a, b in ends for i in range(position(a), position(b or a) + 1)}


def columns_called(names: Collection[str], name: str, asker: str) -> list[str]:
    """Those that an option means by this name. `asker` says which option, if there is none."""
    if not (matches := matching_columns(names, name)):
        raise MetapriorError(f"It has no column {name!r}, which {asker}. {suggestion(name, names)}")
    return list(map(str, matches))
