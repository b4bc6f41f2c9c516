"""What is checked before studies go in: the formula, the units, and double entries."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import median

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.observations.left_sides import read_response
from metaprior.formula.syntax import parse
from metaprior.formula.syntax_tree import columns_in
from metaprior.registry.contents import NUMERIC, Columns, Metadata, Row, holds_figures
from metaprior.tables.labels import column_named, folded, matching_columns, rows_named
from metaprior.tables.numbers import numbers_in, read_numbers

ERRORS = frozenset({"se", "sei", "var", "vi"})
REMARKS = frozenset({"id", "study", "note", "notes", "comment", "comments", "source", "reference"})
OTHER_UNITS = 6
"""Values this many times the usual ones are more likely mm for cm than a finding."""
FEWEST_USUAL = 3
"""Fewer values than this do not show what is usual."""
SAMPLED_CELLS = 200
"""So many of a new column's cells show whether it is meant as numbers."""


def response_columns(metadata: Metadata) -> tuple[str, ...]:
    """The columns on the left side of the default formula, the quantity's first."""
    return columns_in(parse(metadata.formula).left) if metadata.formula else ()


def numeric_columns(metadata: Metadata, columns: Columns, table: pd.DataFrame) -> set[str]:
    """The folded names of the columns in which text would be a slip."""
    if metadata.formula:
        used = {folded(name) for name in columns_in(parse(metadata.formula).right)}
        moderators = {folded(name) for name, kind in columns.items() if kind in NUMERIC} & used
        return moderators | set(map(folded, response_columns(metadata)))
    # With no formula to say which columns matter, every column of measurements does.
    found = {folded(name) for name, kind in columns.items() if kind == "number"}
    for name, column in table.items():
        if column.dtype.kind == "O" and folded(name) not in REMARKS and name not in columns:
            values, text, _ = read_numbers(column.iloc[:SAMPLED_CELLS])
            if (values % 1 > 0).sum() > text.sum() > 0:
                found.add(folded(name))
    return found | ({folded(metadata.column)} if metadata.column else set())


def require_unrepeated(metadata: Metadata, columns: Columns, table: pd.DataFrame) -> None:
    """A name that a file repeats may go in, unless it is unclear which column is the known one."""
    for name in [*columns, *(() if metadata.formula else sorted(ERRORS))]:
        if len(matching_columns(table.columns, name)) > 1:
            column_named(table, name)  # Raises, and names both.


def check_rows(metadata: Metadata, table: pd.DataFrame) -> None:
    """Refuse rows that the collection's own model could not use."""
    if not metadata.formula:
        for name in table.columns:
            if folded(name) in ERRORS and (bad := read_numbers(table[name]).values <= 0).any():
                raise MetapriorError(
                    f"{name!r} is {numbers_in(table[bad], name)[0]:g} in {rows_named(table, bad)}, "
                    "but an error must be above 0. Correct the cell, or leave it blank."
                )
        return
    formula = parse(metadata.formula)
    for name in formula.columns:
        if not matching_columns(table.columns, name):
            raise MetapriorError(
                f"The table has no column {name!r}, which the collection's formula, "
                f"{formula.text}, needs. Add it, or rename one of {listed(list(table.columns))}."
            )
    for name in columns_in(formula.right):
        if (blank := column_named(table, name).isna().to_numpy()).any():
            raise MetapriorError(
                f"{name!r} is blank in {rows_named(table, blank)}, but the collection's formula, "
                f"{formula.text}, needs it. Fill it in."
            )
    if len(table):
        read_response(formula, table, None)


def completed(metadata: Metadata, columns: Columns) -> Metadata:
    """With the quantity's column, from the formula if need be, as the collection spells it."""
    name = metadata.column or next(iter(response_columns(metadata)), None)
    if name is None:
        return metadata
    return replace(metadata, column=column_named(pd.DataFrame(columns=list(columns)), name).name)


def require_same_units(name: str, *units: str | None) -> None:
    """The collection's units come first."""
    known = [unit for unit in units if unit]
    for other in known[1:]:
        if folded(other) != folded(known[0]):
            raise MetapriorError(
                f"These studies are in {other}, but {name} is in {known[0]}. Convert the values "
                f"and their errors to {known[0]}, or add them to another collection."
            )


def require_usual_size(
    metadata: Metadata, usual: Sequence[float], new: Sequence[Row], at: int
) -> None:
    """Values that state no units, and lie far outside the collection's, have to be confirmed."""
    if not metadata.units or len(usual) < FEWEST_USUAL or min(usual) <= 0:
        return
    low = min(median(usual) / OTHER_UNITS, min(usual) / 2)
    high = max(median(usual) * OTHER_UNITS, max(usual) * 2)
    for row in new:
        if row[at] is not None and row[at] > 0 and not low < row[at] < high:
            raise MetapriorError(
                f"Study {row[0]!r} has {row[at]:g}, where the collection's values are around "
                f"{median(usual):g} {metadata.units}. If it is in other units, convert it. If it "
                f"is right, say so with --units {metadata.units} or units={metadata.units!r}."
            )


def look_alikes(
    old: Sequence[Row],
    new: Sequence[Row],
    metadata: Metadata,
    columns: Columns,
    given: Collection[str],
) -> list[tuple[str, str]]:
    """Each new row's id beside that of an earlier row that it seems to repeat.

    Two equal figures, such as an estimate and its error, are enough. One alone is often shared by
    chance, so then the rest of the row has to agree too, remarks aside.
    """
    response = set(map(folded, response_columns(metadata)))
    shared = [
        (i, folded(name), kind) for i, (name, kind) in enumerate(columns.items()) if name in given
    ]
    numbers = [i for i, name, kind in shared if holds_figures(name, kind)]
    figures = [i for i, name, _ in shared if name in response] or numbers
    others = [i for i, name, _ in shared if i not in figures and name not in REMARKS]
    if not figures:
        return []
    rows = [*old, *new]
    first: dict[tuple, str] = {}
    pairs = []
    by_figures = np.array([[row[i] for row in rows] for i in figures], dtype=object).T
    for at in np.flatnonzero(pd.DataFrame(by_figures).duplicated(keep=False)).tolist():
        row = rows[at]
        likeness = tuple(row[i] for i in figures)
        if len(likeness) - likeness.count(None) < 2:
            # A row that is its own series repeats its id there.
            likeness += tuple(row[i] == row[0] or folded(row[i]) for i in others)
        earlier = first.setdefault(likeness, row[0])
        if earlier != row[0] and at >= len(old):
            pairs.append((row[0], earlier))
    return pairs
