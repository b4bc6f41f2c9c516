"""A data package's table as its descriptor declares it, read by the frictionless library.

The library is given bytes and plain settings, never a path, a profile or a pattern. So a
stranger's package cannot make it fetch, unpack or open anything.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.registry import package
from metaprior.registry.contents import Columns
from metaprior.registry.draft import alike
from metaprior.tables import limits
from metaprior.tables.labels import text_of
from metaprior.tables.options import Rows
from metaprior.tables.read import read_studies

TEXT_FORMATS = frozenset({"csv", "tsv", "tab", "txt", "dat", ""})
CSV_KEYS = frozenset(
    {"delimiter", "lineTerminator", "quoteChar", "doubleQuote", "escapeChar", "skipInitialSpace"}
)
DIALECT_KEYS = frozenset({"header", "headerRows", "headerJoin", "commentChar", "commentRows"})
CELL_KEYS = frozenset(
    {"missingValues", "decimalChar", "groupChar", "bareNumber", "trueValues", "falseValues"}
)
KINDS = {"number": "number", "integer": "integer", "year": "integer", "boolean": "boolean"}
"""The column type for each field type. Others, such as dates, are kept as they are written."""
SAMPLE = 100
"""Rows enough to find the header, which is all that a schema leaves to be found."""


def read_declared(file: Path, resource: dict, pooled: Rows | None) -> tuple[pd.DataFrame, Columns]:
    """The table of the resource in the descriptor `file`, and its columns' declared types.

    `pooled` is for a table that declares none, and is read like any file.
    """
    try:
        dialect, schema = (_part(file, resource.get(key)) for key in ("dialect", "schema"))
        paths = package.table_files(file, resource)
        form = str(resource.get("format") or paths[0].suffix[1:]).lower() if paths else "inline"
        if form not in (*TEXT_FORMATS, "inline") or (len(paths) == 1 and not (dialect or schema)):
            encoding = resource.get("encoding") if form in TEXT_FORMATS else None
            return _undeclared(paths, encoding, dialect, schema, pooled), {}
        return _table(_sources(paths, resource, form), _dialect(dialect), _schema(schema, dialect))
    except MetapriorError as error:
        raise MetapriorError(f"In the data package {file}: {error}") from None
    except Exception as error:  # Odd descriptors raise much besides FrictionlessException.
        raise package.damaged(file, error) from None


def _part(file: Path, given: Any) -> dict:
    """A dialect or a schema, which may have a file of its own."""
    if isinstance(given, str):
        given = json.loads(limits.file_bytes(package.inside(file, given), package.DESCRIPTOR_BYTES))
    return dict(given or {})


def _undeclared(
    paths: list[Path], encoding: str | None, dialect: dict, schema: dict, pooled: Rows | None
) -> pd.DataFrame:
    """A file with nothing declared, or one such as a workbook that has its own types."""
    special = any(CELL_KEYS & field.keys() for field in schema.get("fields", ()))
    if len(paths) > 1 or special or DIALECT_KEYS & dialect.keys():
        raise MetapriorError(
            f"What it declares can be applied only to a text file, and {paths[0].name} is not one. "
            "Add that file itself, with the options that it needs."
        )
    sheet = dialect.get("sheetName", dialect.get("excel", {}).get("sheet"))
    if sheet == 1:  # The library's default, which counts sheets and does not name one.
        sheet = None
    missing = [code for code in _codes(schema.get("missingValues", [])) if code] or None
    return read_studies(paths[0], sheet=sheet, encoding=encoding, pooled=pooled, missing=missing)


def _sources(paths: list[Path], resource: dict, form: str) -> list[dict[str, Any]]:
    if not paths:
        return [{"data": list(resource["data"]), "format": "inline"}]
    limits.check_size(sum(path.stat().st_size for path in paths), limits.FILE_BYTES, "Its table")
    contents = [limits.file_bytes(path) for path in paths]
    # The library takes long over each row, so the lines are counted first.
    lines = sum(max(content.count(b"\n"), content.count(b"\r")) for content in contents)
    limits.check_shape(lines - len(contents), 1)
    how = {"format": "tsv" if form in ("tsv", "tab") else "csv", "scheme": "buffer"}
    return [how | {"data": content, "encoding": resource.get("encoding")} for content in contents]


def _dialect(given: dict) -> dict:
    csv = _only(given | given.get("csv", {}), CSV_KEYS)
    return _only(given, DIALECT_KEYS) | {"csv": csv, "headerCase": False, "skipBlankRows": True}


def _schema(given: dict, dialect: dict) -> dict | None:
    if not given:
        return None
    limits.check_shape(0, len(given["fields"]))
    null = (dialect | dialect.get("csv", {})).get("nullSequence")
    fields = []
    for field in given["fields"]:
        kind = field.get("type") if field.get("type") in KINDS else "any"
        codes = _codes(field.get("missingValues", given.get("missingValues", [""])))
        cells = _only(field, CELL_KEYS) if kind != "any" else {}
        # An empty cell is blank even where the list of codes forgets it.
        missing = list({"", null or "", *codes})
        fields.append(cells | {"name": field["name"], "type": kind, "missingValues": missing})
    return {"fields": fields} | _only(given, {"fieldsMatch"})


def _codes(missing: list) -> list[str]:
    return [text_of(code["value"] if isinstance(code, dict) else code) for code in missing]


def _only(given: dict, keys: Collection[str]) -> dict:
    return {key: value for key, value in given.items() if key in keys}


def _table(
    sources: list[dict[str, Any]], dialect: dict, schema: dict | None
) -> tuple[pd.DataFrame, Columns]:
    from frictionless import Detector, Dialect, Schema
    from frictionless.resources import TableResource

    def opened(source: dict[str, Any], **changes: Any) -> Any:
        declared: dict[str, Any] = {"schema": Schema.from_descriptor(schema)} if schema else {}
        return TableResource(
            **source,
            **declared,
            dialect=Dialect.from_descriptor(dialect | changes),
            # With no schema, a column is of numbers only if all its sampled cells are.
            detector=Detector(field_confidence=1, sample_size=SAMPLE if schema else limits.ROWS),
        )

    if schema is None:
        with opened(sources[0]) as resource:
            schema = _schema(resource.schema.to_descriptor(), dialect)
    rows: list[list[Any]] = []
    with opened(sources[0]) as resource:
        if resource.header.errors:
            raise MetapriorError(f"{resource.header.errors[0].message}. Mend it or the schema.")
        labels, fields = resource.labels, resource.header.get_expected_fields()
        _extend(rows, resource)
    for source in sources[1:]:
        # A table that is cut into several files may or may not repeat its header in each.
        with opened(source) as resource:
            headed = alike(resource.labels, labels)
        with opened(source) if headed else opened(source, header=False) as resource:
            _extend(rows, resource)
    table = pd.DataFrame(rows, columns=[field.name for field in fields], dtype=object)
    return table, {field.name.strip(): KINDS.get(field.type, "string") for field in fields}


def _extend(rows: list[list[Any]], resource: Any) -> None:
    for row in resource.row_stream:
        cells = row.to_list()
        # An empty cell past the last column is a spreadsheet's doing, and harmless.
        faults = [error for error in row.errors if error.type != "blank-row"]
        faults = [error for error in faults if error.type != "extra-cell" or error.cell]
        if faults:
            raise MetapriorError(f"{faults[0].message[:400]}. Mend the row or the schema.")
        if any(cell is not None for cell in cells):
            rows.append(cells)
        limits.check_shape(len(rows), len(cells))
