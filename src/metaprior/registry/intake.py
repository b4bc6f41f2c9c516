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
from metaprior.registry.contents import NUMERIC, Columns, Metadata, Row, as_text, frame_of
from metaprior.registry.declared import read_declared
from metaprior.registry.ids import ids_for
from metaprior.registry.totals import without_totals
from metaprior.tables import limits
from metaprior.tables.labels import folded, require_distinct_names
from metaprior.tables.numbers import numbers_in, read_numbers
from metaprior.tables.options import ReadOptions, Rows, checked
from metaprior.tables.origin import origin_of
from metaprior.tables.read import read_studies

type Source = pd.DataFrame | str | os.PathLike | dict | list
type Cells = dict[str, Sequence[Any]]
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
        table, types = frame_of(contents.rows, contents.columns), contents.columns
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
        table, notes = without_totals(offer.table, kinds, checked({"pooled": pooled}).pooled)
        offer = replace(offer, table=table, notes=tuple(notes))
    about = package.metadata_of(descriptor)
    return replace(offer, metadata=about, types=types, exported=own is not None)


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


def cells_of(offer: Offer, columns: Columns, numeric: Collection[str]) -> tuple[Cells, Columns]:
    """Each column's cells under the collection's name for it, and the columns once these are in.

    The columns in `numeric`, by folded name, must hold numbers. Others become text if they have to.
    """
    spelt, columns, cells = {folded(name): name for name in columns}, dict(columns), {}
    for given in offer.table.columns:
        name = spelt.get(folded(given), given)
        kind = columns.get(name, offer.types.get(name, "any"))
        kind = "number" if folded(name) in numeric and kind not in NUMERIC else kind
        if folded(name) in numeric and columns.get(name) in ("string", "boolean"):
            kind = "string"  # Its earlier cells are text, and never change.
        if folded(name) in numeric:
            numbers_in(offer.table, given)
        cells[name], columns[name] = _cells(offer.table, given, kind)
    limits.check_shape(0, len(columns))
    return cells, columns


def _cells(table: pd.DataFrame, name: str, kind: str) -> tuple[Sequence[Any], str]:
    column = table[name]
    blank = column.isna().to_numpy()
    if blank.all():
        return [None] * len(column), kind if kind in (*NUMERIC, "string", "boolean") else "any"
    own = pd.api.types.infer_dtype(column)
    if own == "boolean" and kind in ("any", "boolean"):
        return _listed(column, blank), "boolean"
    numbers = own in ("integer", "floating", "mixed-integer-float", "decimal")
    if (numbers and kind == "any") or (kind in NUMERIC and not read_numbers(column).text.any()):
        if own == "integer" and kind != "number":
            return _listed(column, blank), "integer"
        values = numbers_in(table, name)
        blank = np.isnan(values)
        if kind == "integer" and ((values % 1 == 0) & (np.abs(values) < 2**53) | blank).all():
            return _listed(np.where(blank, 0, values).astype(np.int64), blank), kind
        return _listed(values, blank), "number"
    cells = [cell or None for cell in as_text(_listed(column, blank))]
    if max(map(len, filter(None, cells)), default=0) > limits.CELL_CHARACTERS:
        raise MetapriorError(
            f"A cell in column {name!r} has more than {limits.CELL_CHARACTERS:,} characters, which "
            "is the limit. Shorten it."
        )
    return cells, "string"


def _listed(values: Any, blank: np.ndarray) -> list[Any]:
    cells = values.tolist()
    if values.dtype == object:
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    for row in np.flatnonzero(blank).tolist():
        cells[row] = None
    return cells


def rows_of(cells: Cells, columns: Columns, count: int) -> list[Row]:
    """Whole rows, each with an id."""
    cells = cells | {"id": ids_for(cells, count)}
    return list(zip(*(cells.get(name, [None] * count) for name in columns), strict=True))
