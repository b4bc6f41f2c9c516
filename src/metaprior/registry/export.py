"""Writing a revision as a Frictionless data package."""

import csv
import io
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from metaprior.common import files
from metaprior.common.errors import MetapriorError
from metaprior.registry import package
from metaprior.registry.catalogue import Catalogue
from metaprior.registry.contents import Contents
from metaprior.registry.package import DESCRIPTOR, DIALECT, FORMAT, TABLE, guarded
from metaprior.tables.labels import text_of


def write_package(contents: Contents, folder: Path, registry: Catalogue, dry_run: bool) -> None:
    """Write into a new folder, or over an export that holds nothing which the registry lacks."""
    try:
        _require_unedited(contents, folder, registry)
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


def _require_unedited(contents: Contents, folder: Path, registry: Catalogue) -> None:
    known, edited = [contents], []
    if (folder / DESCRIPTOR).exists():
        found = _exported(folder, contents.name)
        with suppress(MetapriorError):  # It may be a later revision in someone else's registry.
            histories = registry.candidates(contents.name, found["metaprior"].get("revision"))
            known += [history.then for history in histories]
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
        descriptor = package.read_descriptor(folder)
        if descriptor.get("metaprior", {}).get("collection") == name:
            return descriptor
    raise MetapriorError(
        f"{folder} has a {DESCRIPTOR} that is not an export of {name}. Choose another folder."
    )


def _holds(table: Path, contents: Contents) -> bool:
    """By its cells, since git may change a file's line ends."""
    try:
        return package.read_rows(table, list(contents.columns.items()))[1] == list(contents.rows)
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
