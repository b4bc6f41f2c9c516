"""A user's table as rows of a collection: its columns' types, and an id for each row."""

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from metaprior.common import files
from metaprior.common.errors import MetapriorError, listed
from metaprior.registry import package
from metaprior.registry.contents import NUMERIC, Columns, Metadata, Row, as_text, table_of
from metaprior.registry.declared_tables import read_declared
from metaprior.registry.ids import ids_for
from metaprior.tables import column_types, limits
from metaprior.tables.labels import folded, require_distinct_names
from metaprior.tables.numbers import numbers_in, read_numbers
from metaprior.tables.options import ReadOptions, Rows, checked
from metaprior.tables.origin import origin_of
from metaprior.tables.pooled import pooled_rows, stated_rows
from metaprior.tables.raw_table import RawTable
from metaprior.tables.read import read_studies

type Source = pd.DataFrame | str | os.PathLike | dict | list
type ByColumn = dict[str, Sequence[Any]]
"""Each column's plain values, with None for a blank."""


@dataclass(frozen=True)
class Offer:
    """Studies on their way in, with what their source says about them."""

    table: pd.DataFrame
    metadata: Metadata = field(default_factory=Metadata)
    types: Columns = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    exported: bool = False
    """Whether it is a whole collection from a registry, which may have no rows left."""


def offer_of(source: Source, **reading: Unpack[ReadOptions]) -> Offer:
    """From a table, a file or a data package. `reading` is for a file."""
    path = files.expanded(source) if isinstance(source, str | os.PathLike) else None
    if path and not package.is_package(path):
        table = read_studies(path, **reading)
        return _from_table(_unguarded(table) if package.is_exported_table(path) else table)
    allowed = ["pooled"] if path else []
    if stated := [k for k, value in reading.items() if value is not None and k not in allowed]:
        raise MetapriorError(
            f"Options for reading a file ({listed(stated)}) do not go with a table or a data "
            "package. Leave them out, or name the file that holds the table."
        )
    return _from_package(path, reading.get("pooled")) if path else _from_table(source)


def _from_package(path: Path, pooled: Rows | None) -> Offer:
    descriptor = package.read_descriptor(path)
    if package.is_plain_export(descriptor):
        contents = package.read_package(path)
        table, types = table_of(contents), contents.columns
        for at, (name, kind) in enumerate(types.items()):
            # Beside blanks they have become floats, which drop the last digits of long codes.
            if kind == "integer" and table[name].dtype.kind == "f":
                table[name] = pd.Series([row[at] for row in contents.rows], dtype=object)
    else:
        file = package.descriptor_file(path)
        table, types = read_declared(file, descriptor["resources"][0], pooled)
        if "metaprior" in descriptor:
            table = _unguarded(table)
            types = {package.unguarded(name): kind for name, kind in types.items()}
    offer, own = _from_table(table), descriptor.get("metaprior")
    # An export comes back whole, whatever its rows are called, unless some were typed in since.
    whole = own is not None and own.get("studies", len(table)) == len(table)
    if types and (pooled is not None or not whole):
        kinds = dict(zip(offer.table.columns, types.values(), strict=True))
        offer = _without_totals(offer.table, kinds, checked({"pooled": pooled}).pooled)
    about = package.metadata_of(descriptor)
    return replace(offer, metadata=about, types=types, exported=own is not None)


def _without_totals(table: pd.DataFrame, types: Columns, stated: tuple[int, ...] | None) -> Offer:
    """By the rule that holds for any file. `stated` names those rows, from 1, if the user did."""
    if table.empty or stated == ():
        return Offer(table)
    raw = RawTable({name: table[name] for name in table.columns}, np.arange(1, len(table) + 1))
    if stated:
        rows, notes = stated_rows(raw, stated)
    else:
        numbers = {n: read_numbers(table[n]).values for n in table if types[n] in NUMERIC}
        texts = {n: column_types.as_text(table[n]) for n in table if types[n] == "string"}
        rows, notes = pooled_rows(raw, numbers, texts)
    return Offer(table.drop(index=rows).reset_index(drop=True), notes=tuple(notes))


def _unguarded(table: pd.DataFrame) -> pd.DataFrame:
    """Without the apostrophes that an export puts before text which a spreadsheet would run."""
    table = table.rename(columns=package.unguarded)
    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = pd.Series(map(package.unguarded, column), table.index, column.dtype)
    return table


def _from_table(source: Any) -> Offer:
    try:
        table = pd.DataFrame(source)
    except OverflowError:
        table = pd.DataFrame(source, dtype=object)  # So that the cell can be named, below.
    except (TypeError, ValueError) as error:
        raise MetapriorError(f"Give the studies as a DataFrame or a file ({error}).") from None
    limits.check_shape(*table.shape)
    attrs = getattr(source, "attrs", {})
    units = origin_of(source, list(table)).units if isinstance(source, pd.DataFrame) else None
    if table.index.name is None and table.index.dtype == "str":
        table = table.rename_axis("study")
    named = table.index.names != [None] and table.columns.intersection(table.index.names).empty
    table = table.reset_index(drop=not named).rename(columns=lambda name: str(name).strip())
    require_distinct_names(table.columns)
    _require_finite(table)
    table.attrs = attrs
    return Offer(table, Metadata(units=units), notes=tuple(attrs.get("notes", ())))


def _require_finite(table: pd.DataFrame) -> None:
    """Python's whole numbers have no limit, and every step after this needs floats."""
    for name, column in table.items():
        if column.dtype != object:
            continue
        for row, cell in enumerate(column.tolist(), 1):
            if type(cell) in (int, Fraction) and abs(cell) > sys.float_info.max:
                raise MetapriorError(
                    f"Column {name!r} has a number in row {row} that is too large to compute "
                    "with. Correct the cell, or give it as text."
                )


def rows_of(
    offer: Offer, columns: Columns, numeric: Collection[str] = ()
) -> tuple[list[Row], Columns, ByColumn]:
    """Whole rows with ids, the collection's columns once they are in, and the cells as given.

    The columns in `numeric`, by folded name, must hold numbers. Others become text if they have to.
    """
    spelt, columns, cells = {folded(name): name for name in columns}, dict(columns), {}
    for given in offer.table.columns:
        name = spelt.get(folded(given), given)
        kind = columns.get(name, offer.types.get(name, "any"))
        if folded(name) in numeric:
            numbers_in(offer.table, given)  # Refuses text.
            if columns.get(name) in ("string", "boolean"):
                kind = "string"  # Its earlier cells are text, and never change.
            elif kind not in NUMERIC:
                kind = "number"
        cells[name], columns[name] = _typed_column(offer.table, given, kind)
    limits.check_shape(0, len(columns))
    count = len(offer.table)
    named = cells | {"id": ids_for(cells, count)}
    rows = list(zip(*(named.get(name, [None] * count) for name in columns), strict=True))
    return rows, columns, cells


def _typed_column(table: pd.DataFrame, name: str, kind: str) -> tuple[Sequence[Any], str]:
    column = table[name]
    blank = column.isna().to_numpy()
    if blank.all():
        return [None] * len(column), kind if kind in (*NUMERIC, "string", "boolean") else "any"
    own = pd.api.types.infer_dtype(column)
    if own == "boolean" and kind in ("any", "boolean"):
        return _plain_values(column, blank), "boolean"
    numbers = own in ("integer", "floating", "mixed-integer-float", "decimal")
    if (numbers and kind == "any") or (kind in NUMERIC and not read_numbers(column).text.any()):
        if own == "integer" and kind != "number":
            return _plain_values(column, blank), "integer"
        values = numbers_in(table, name)
        blank = np.isnan(values)
        if kind == "integer" and ((values % 1 == 0) & (np.abs(values) < 2**53) | blank).all():
            return _plain_values(np.where(blank, 0, values).astype(np.int64), blank), kind
        return _plain_values(values, blank), "number"
    cells = [cell or None for cell in as_text(_plain_values(column, blank))]
    if max(map(len, filter(None, cells)), default=0) > limits.CELL_CHARACTERS:
        raise MetapriorError(
            f"A cell in column {name!r} has more than {limits.CELL_CHARACTERS:,} characters, which "
            "is the limit. Shorten it."
        )
    return cells, "string"


def _plain_values(values: Any, blank: np.ndarray) -> list[Any]:
    cells = values.tolist()
    if values.dtype == object:
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    for row in np.flatnonzero(blank).tolist():
        cells[row] = None
    return cells
