"""Frictionless data packages: anybody's descriptor, and writing and reading our own exports."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from types import MappingProxyType
from typing import Any

from metaprior.common import files
from metaprior.common.errors import MetapriorError
from metaprior.registry.contents import NUMERIC, Columns, Contents, History, Metadata, Row
from metaprior.tables import limits
from metaprior.tables.labels import text_of

type Earlier = Callable[[int | None], list[History]]
"""What a revision's number stands for in the collection that is being exported."""

FORMAT = 1
DESCRIPTOR = "datapackage.json"
TABLE = "studies.csv"
DESCRIPTOR_BYTES = 5_000_000
DIALECT = MappingProxyType(
    {
        "delimiter": ",",
        "quoteChar": '"',
        "doubleQuote": True,
        "skipInitialSpace": False,
        "header": True,
    }
)
"""That of our exports. It is stated because other programs would guess it from the cells."""

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first. An apostrophe of the
# user's own gets one too, so that taking the first one off again is always right.
_RUNNABLE = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")


def is_package(path: Path) -> bool:
    return os.path.isdir(path) or path.suffix.lower() == ".json"


def descriptor_file(path: Path) -> Path:
    return path / DESCRIPTOR if os.path.isdir(path) else path


def read_descriptor(path: Path) -> dict:
    """The descriptor of anybody's package of one table."""
    file = descriptor_file(path)
    content = limits.file_bytes(file, DESCRIPTOR_BYTES)
    try:
        descriptor = json.loads(content)
        newer = descriptor.get("metaprior", {}).get("format", FORMAT) > FORMAT
        resources = descriptor["resources"] = [{**each} for each in descriptor["resources"]]
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise damaged(file, error) from None
    if newer:
        raise MetapriorError(f"{file} comes from a newer metaprior. Upgrade to read it.")
    if len(resources) != 1:
        raise MetapriorError(
            f"{file} lists {len(resources)} tables. Name the one table's own file."
        )
    return descriptor


def table_files(file: Path, resource: dict) -> list[Path]:
    """The files that hold a resource's table, in order; none if it is in the descriptor `file`."""
    if "data" in resource:
        return []
    names = resource["path"] if isinstance(resource["path"], list) else [resource["path"]]
    paths = [inside(file, name) for name in [*names, *resource.get("extrapaths", ())]]
    return list(dict.fromkeys(paths))


def inside(file: Path, name: str) -> Path:
    """The file that the descriptor `file` names, which must be in its folder."""
    # Text first: on Windows, merely resolving a network path contacts its server.
    if "://" not in name and not PureWindowsPath(name).anchor:
        path = Path(os.path.realpath(file.parent / name))
        if path.is_relative_to(file.parent.resolve()):
            if not path.is_file():
                raise MetapriorError(f"{file} names {name!r}, but there is no such file.")
            return path
    raise MetapriorError(
        f"{file} names {name!r}, which is outside the package's folder. "
        "Put the file in the folder, and name it by a relative path."
    )


def is_plain_export(descriptor: dict) -> bool:
    """Whether a package is ours, and nobody has since declared another way to read its table."""
    resource = descriptor["resources"][0]
    try:
        return (
            "metaprior" in descriptor
            and isinstance(resource["path"], str)
            and resource.get("dialect", DIALECT) == DIALECT
            and (resource["format"], resource["encoding"]) == ("csv", "utf-8")
            and resource["schema"].keys() <= {"fields", "primaryKey"}
            and all(
                field.keys() <= {"name", "type", "title", "description"}
                for field in resource["schema"]["fields"]
            )
        )
    except (AttributeError, KeyError, TypeError):
        return False


def is_exported_table(path: Path) -> bool:
    """Whether a file is the table of one of our packages, edited or not."""
    try:
        return path.name == TABLE and "metaprior" in read_descriptor(path.parent)
    except MetapriorError:
        return False


def read_package(path: Path) -> Contents:
    """A plain export, cell for cell as it was written."""
    descriptor = read_descriptor(path)
    try:
        about, resource = descriptor["metaprior"], descriptor["resources"][0]
        schema = [(str(each["name"]), str(each["type"])) for each in resource["schema"]["fields"]]
        name, revision = str(about["collection"]), int(about["revision"])
        table = inside(descriptor_file(path), resource["path"])
    except MetapriorError:
        raise
    except (KeyError, OSError, OverflowError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    return Contents(name, revision, metadata_of(descriptor), *_read_rows(table, schema))


def metadata_of(descriptor: dict) -> Metadata:
    def named(key: str, label: str) -> str | None:
        entries = descriptor.get(key)
        entries = entries if isinstance(entries, list) else []
        names = [item.get(label) or item.get("title") for item in entries if isinstance(item, dict)]
        return "; ".join(str(name) for name in names if name) or None

    given = descriptor | descriptor.get("metaprior", {})
    given |= {"citation": named("sources", "title"), "licence": named("licenses", "name")}
    values = {key: given.get(key) for key in vars(Metadata())}
    return Metadata(**{key: str(value) for key, value in values.items() if value is not None})


def guarded(text: str) -> str:
    """Text as it is written to a file that a spreadsheet may open."""
    return f"'{text}" if _RUNNABLE.match(text) else text


def unguarded(cell: Any) -> Any:
    guard = isinstance(cell, str) and cell.startswith("'") and _RUNNABLE.match(cell[1:])
    return cell[1:] if guard else cell


def _cell(text: str, kind: str) -> Any:
    """A ValueError if the text is not of this type."""
    if kind == "boolean":
        if text.lower() not in ("false", "true"):
            raise ValueError(text)
        return text.lower() == "true"
    if kind not in NUMERIC:
        return unguarded(text)
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return int(text) if kind == "integer" else number


def _read_rows(path: Path, schema: Sequence[tuple[str, str]]) -> tuple[Columns, list[Row]]:
    """The table of an export, whose fields have these names and types."""
    content = limits.file_bytes(path)
    try:
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        header, *lines = [line for line in csv.reader(text, strict=True) if any(line)] or [[]]
    except (ValueError, csv.Error) as error:
        raise damaged(path, error) from None
    limits.check_shape(len(lines), len(schema), str(path))
    names = [name for name, _ in schema]
    columns = dict(zip(map(unguarded, header), (kind for _, kind in schema), strict=False))
    # metaprior 0.1.0 left the header's apostrophes out of the fields' names.
    matching = names in (header, list(map(unguarded, header)))
    if not matching or any(len(line) != len(columns) for line in [header, *lines]):
        raise MetapriorError(
            f"The columns of {path} are not those that {DESCRIPTOR} lists. If you edited the "
            "table, add that file instead of the package."
        )

    def value(cell: str, name: str, row: int) -> Any:
        try:
            return _cell(cell, columns[name]) if cell else None
        except ValueError:
            raise MetapriorError(
                f"In {path}, column {name!r} has {cell[:80]!r} in row {row}, but its type is "
                f"{columns[name]}. Mend the cell, or the type in {DESCRIPTOR}."
            ) from None

    return columns, [
        tuple(value(cell, name, row) for cell, name in zip(line, columns, strict=True))
        for row, line in enumerate(lines, 1)
    ]


def damaged(path: Path, error: Exception) -> MetapriorError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else error
    return MetapriorError(
        f"{path} cannot be read as a data package ({cause}). Mend it, or export it again."
    )


def write_package(contents: Contents, folder: Path, earlier: Earlier, dry_run: bool) -> None:
    """Write into a new folder, or over an export that holds nothing which the registry lacks."""
    try:
        _require_unedited(contents, folder, earlier)
        if dry_run:
            return
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MetapriorError(f"Cannot write {folder}: {error.strerror}. Choose another.") from None
    text = io.StringIO()
    # With CRLF as the line end, the writer quotes a cell that holds either character.
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerows(map(_written, row) for row in [contents.columns, *contents.rows])
    descriptor = json.dumps(_descriptor(contents), indent=2, ensure_ascii=False) + "\n"
    files.overwrite_all({folder / TABLE: text.getvalue(), folder / DESCRIPTOR: descriptor})


def _require_unedited(contents: Contents, folder: Path, earlier: Earlier) -> None:
    known, edited = [contents], []
    if (folder / DESCRIPTOR).exists():
        found = _exported(folder, contents.name)
        with suppress(MetapriorError):  # It may be a later revision in someone else's registry.
            known += [history.then for history in earlier(found["metaprior"].get("revision"))]
        if not any(found in (_descriptor(each), _first_descriptor(each)) for each in known):
            edited.append(DESCRIPTOR)
    if (folder / TABLE).exists() and not any(_holds(folder / TABLE, each) for each in known):
        edited.append(TABLE)
    if edited:
        raise MetapriorError(
            f"{folder} has a {' and a '.join(edited)} that this registry's {contents.name} did not "
            "write, or with edits made since, which would be lost. Choose another folder, or "
            "delete what you do not need. Edited rows can be taken in with update or add."
        )


def _exported(folder: Path, name: str) -> dict:
    with suppress(MetapriorError):
        descriptor = read_descriptor(folder)
        if descriptor.get("metaprior", {}).get("collection") == name:
            return descriptor
    raise MetapriorError(
        f"{folder} has a {DESCRIPTOR} that is not an export of {name}. Choose another folder."
    )


def _holds(table: Path, contents: Contents) -> bool:
    """By its cells, since git may change a file's line ends."""
    try:
        return _read_rows(table, list(contents.columns.items()))[1] == list(contents.rows)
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
        terms = {"name": licence} if named else {"path": DESCRIPTOR, "title": licence}
        general["licenses"] = [terms]
    # A field's name has to be its header cell, apostrophe and all.
    fields = [{"name": guarded(name), "type": kind} for name, kind in contents.columns.items()]
    resource = {
        "name": "studies",
        "path": TABLE,
        "profile": "tabular-data-resource",
        "format": "csv",
        "encoding": "utf-8",
        "dialect": dict(DIALECT),
        "schema": {"fields": fields, "primaryKey": "id"},
    }
    own = {"format": FORMAT, "collection": contents.name, "revision": contents.revision}
    own["studies"] = len(contents.rows)
    return {
        "name": re.sub(r"[^-a-z0-9._]+", "-", contents.name),
        "profile": "tabular-data-package",
        **general,
        "metaprior": own | about,
        "resources": [resource],
    }


def _first_descriptor(contents: Contents) -> dict:
    """As metaprior 0.1.0 wrote it: no dialect, no count, and no apostrophes in fields' names."""
    descriptor = _descriptor(contents)
    resource = descriptor["resources"][0]
    del resource["dialect"], descriptor["metaprior"]["studies"]
    resource["schema"]["fields"] = [{"name": n, "type": t} for n, t in contents.columns.items()]
    return descriptor


def _written(cell: object) -> str:
    if isinstance(cell, str):
        return guarded(cell)
    return "" if cell is None else text_of(cell)
