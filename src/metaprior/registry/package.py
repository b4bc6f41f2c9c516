"""Frictionless data packages: how collections are bundled, exported and taken back."""

import csv
import io
import json
import math
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path, PureWindowsPath
from typing import Any

from metaprior.errors import MetapriorError
from metaprior.registry.contents import NUMERIC, Columns, Contents, Metadata, Row
from metaprior.tables import limits
from metaprior.tables.labels import text_of

FORMAT = 1
DESCRIPTOR = "datapackage.json"
TABLE = "studies.csv"
DESCRIPTOR_BYTES = 5_000_000

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first. An apostrophe of the
# user's own gets one too, so that taking the first one off again is always right.
_RUNNABLE = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")


def is_package(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".json"


def read_package(path: Path) -> Contents:
    """A package of ours, cell for cell as it was written."""
    descriptor, table = open_package(path)
    try:
        about = descriptor["metaprior"]
        schema = descriptor["resources"][0]["schema"]["fields"]
        columns = {str(field["name"]): str(field["type"]) for field in schema}
        name, revision = str(about["collection"]), int(about["revision"])
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from None
    return Contents(name, revision, metadata_of(descriptor), columns, _rows(table, columns))


def read_descriptor(path: Path) -> dict:
    return open_package(path)[0]


def open_package(path: Path) -> tuple[dict, Path]:
    """Anybody's package: its descriptor, and the file that holds its one table."""
    file = path / DESCRIPTOR if path.is_dir() else path
    content = limits.file_bytes(file, DESCRIPTOR_BYTES)
    try:
        descriptor = json.loads(content)
        newer = descriptor.get("metaprior", {}).get("format", FORMAT) > FORMAT
        names = [resource["path"] for resource in descriptor["resources"]]
        tables = [(file.parent / name).resolve() for name in names]
    except (AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError) as error:
        raise _damaged(file, error) from None
    if newer:
        raise MetapriorError(f"{file} comes from a newer metaprior. Upgrade to read it.")
    if len(tables) != 1:
        raise MetapriorError(f"{file} lists {len(tables)} tables. Name the one table's own file.")
    outside = not tables[0].is_relative_to(file.parent.resolve())
    if outside or "://" in names[0] or PureWindowsPath(names[0]).anchor:
        raise MetapriorError(
            f"{file} names {names[0]!r}, which is outside the package's folder. "
            "Put the table in the folder, and name it by a relative path."
        )
    return descriptor, tables[0]


def metadata_of(descriptor: dict) -> Metadata:
    def named(key: str, label: str) -> str | None:
        entries = descriptor.get(key)
        entries = entries if isinstance(entries, list) else []
        names = [item.get(label) or item.get("title") for item in entries if isinstance(item, dict)]
        return "; ".join(str(name) for name in names if name) or None

    given = descriptor | descriptor.get("metaprior", {})
    given |= {"citation": named("sources", "title"), "licence": named("licenses", "name")}
    values = {field.name: given.get(field.name) for field in fields(Metadata)}
    return Metadata(**{key: str(value) for key, value in values.items() if value is not None})


def write_package(contents: Contents, folder: Path, *, dry_run: bool = False) -> None:
    """Write a package into a new or empty folder, or over an export of the same collection."""
    text = io.StringIO()
    # With CRLF as the line end, the writer quotes a cell that holds either character.
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerows(map(_written, row) for row in [contents.columns, *contents.rows])
    descriptor = json.dumps(_descriptor(contents), indent=2, ensure_ascii=False) + "\n"
    files = {TABLE: text.getvalue(), DESCRIPTOR: descriptor}
    try:
        if any((folder / name).exists() for name in files) and not _exports(folder, contents.name):
            raise MetapriorError(
                f"{folder} has a {TABLE} or {DESCRIPTOR} that is not an export of "
                f"{contents.name}. Choose another folder."
            )
        if dry_run:
            return
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / f"{name}.part").write_bytes(content.encode())
        for name in files:
            (folder / f"{name}.part").replace(folder / name)
    except OSError as error:
        raise MetapriorError(f"Cannot write {folder}: {error.strerror}. Choose another.") from None


def _exports(folder: Path, name: str) -> bool:
    try:
        return open_package(folder)[0].get("metaprior", {}).get("collection") == name
    except MetapriorError:
        return False


def _descriptor(contents: Contents) -> dict:
    about = {key: value for key, value in vars(contents.metadata).items() if value is not None}
    general: dict[str, Any] = {
        key: about.pop(key) for key in ("title", "description", "version") if key in about
    }
    if "citation" in about:
        general["sources"] = [{"title": about.pop("citation")}]
    if licence := about.pop("licence", None):
        # A licence's name must be an identifier, such as CC-BY-4.0; other wording is a title.
        named = re.fullmatch(r"[-\w.]+", licence, re.ASCII)
        general["licenses"] = [
            {"name": licence} if named else {"path": DESCRIPTOR, "title": licence}
        ]
    resource = {
        "name": "studies",
        "path": TABLE,
        "profile": "tabular-data-resource",
        "format": "csv",
        "encoding": "utf-8",
        "schema": {
            "fields": [{"name": name, "type": kind} for name, kind in contents.columns.items()],
            "primaryKey": "id",
        },
    }
    own = {"format": FORMAT, "collection": contents.name, "revision": contents.revision}
    return {
        "name": re.sub(r"[^-a-z0-9._]+", "-", contents.name),
        "profile": "tabular-data-package",
        **general,
        "metaprior": own | about,
        "resources": [resource],
    }


def _written(cell: object) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if _RUNNABLE.match(cell) else cell
    return "" if cell is None else text_of(cell)


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _RUNNABLE.match(cell[1:]) else cell


def _number(cell: str) -> float:
    if not math.isfinite(value := float(cell)):
        raise ValueError(cell)
    return value


def _boolean(cell: str) -> bool:
    return bool(["false", "true"].index(cell.lower()))


def _rows(path: Path, columns: Columns) -> list[Row]:
    content = limits.file_bytes(path)
    try:
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        header, *lines = filter(None, csv.reader(text, strict=True))
    except (ValueError, csv.Error) as error:
        raise _damaged(path, error) from None
    limits.check_shape(len(lines), len(columns), str(path))
    if list(map(_text, header)) != list(columns) or any(len(x) != len(header) for x in lines):
        raise MetapriorError(
            f"The columns of {path} are not those that {DESCRIPTOR} lists. If you edited the "
            "table, add that file instead of the package."
        )
    readers: dict[str, Callable[[str], Any]] = dict.fromkeys(NUMERIC, _number)
    readers |= {"integer": int, "boolean": _boolean}

    def value(cell: str, name: str, row: int) -> Any:
        try:
            return readers.get(columns[name], _text)(cell) if cell else None
        except ValueError:
            raise MetapriorError(
                f"In {path}, column {name!r} has {cell[:80]!r} in row {row}, but its type is "
                f"{columns[name]}. Mend the cell, or the type in {DESCRIPTOR}."
            ) from None

    return [
        tuple(value(cell, name, row) for cell, name in zip(line, columns, strict=True))
        for row, line in enumerate(lines, 1)
    ]


def _damaged(path: Path, error: Exception) -> MetapriorError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else error
    return MetapriorError(f"{path} cannot be read as a data package ({cause}). Export it again.")
