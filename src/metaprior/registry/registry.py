"""The Registry: collections of past studies, with every revision of each."""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from platformdirs import user_data_path

from metaprior.common import files
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.registry import bundled, database, edits
from metaprior.registry.contents import Contents, Metadata
from metaprior.registry.draft import Change, Draft, write
from metaprior.registry.export import write_package
from metaprior.registry.history import differences
from metaprior.registry.imports import IMPORT, importing
from metaprior.registry.intake import Source, offer_of
from metaprior.registry.store import Revision, Store, stored_names
from metaprior.tables.labels import folded
from metaprior.tables.options import ReadOptions
from metaprior.tables.select import NOT, Where, values_of

if TYPE_CHECKING:
    from metaprior.model import Model

LOG = ["time", "author", "action", "message", "added", "changed", "retracted"]
NAME_CHARACTERS = 100


class Candidate(NamedTuple):
    """What a collection's name and a revision's number may stand for."""

    then: Contents
    now: Contents
    """The latest revision of the same history."""
    bundled: bool
    """Whether that history is the one that came with metaprior, and not the registry's own."""


class Registry:
    """Your collections of studies, and those that come with metaprior.

    `path` is the registry's one file: by default `METAPRIOR_REGISTRY`, or else a file in your
    data folder. The first change creates it.
    """

    def __init__(self, path: str | os.PathLike | None = None) -> None:
        path = path or os.environ.get("METAPRIOR_REGISTRY")
        default = user_data_path("metaprior", appauthor=False) / "registry.sqlite"
        self.path = files.expanded(path).absolute() if path else default
        self._inspected = False

    def __repr__(self) -> str:
        return f"Registry({str(self.path)!r})"

    def __contains__(self, name: str) -> bool:
        return folded(name) in bundled.folders() or folded(name) in self.names()

    def names(self) -> list[str]:
        with database.reading(self.path) as db:
            return sorted({*stored_names(db), *bundled.folders()})

    def collections(self) -> pd.DataFrame:
        """A row a collection: its name, size, revision and description."""
        heads = {name: self.head(name) for name in self.names()}
        return pd.DataFrame(
            {"name": name, "studies": head.size, "revision": head.number, **vars(head.metadata)}
            for name, head in heads.items()
        )

    def head(self, name: str) -> Revision:
        """The latest revision's number, size and description, without reading its rows."""
        with database.reading(self.path) as db:
            head = Store(db, folded(name)).revision()
        return head if head.number else self._bundled_log(name)[-1]

    def contents(self, name: str, revision: int | None = None) -> Contents:
        """A collection's description and rows, now or at an earlier revision."""
        with database.reading(self.path) as db:
            store = Store(db, folded(name))
            if latest := store.revision().number:
                return store.contents(store.revision(_checked(name, revision, latest)))
        return bundled.contents(folded(name), _checked(name, revision, self._bundled_count(name)))

    def candidates(self, name: str, revision: int | None = None) -> list[Candidate]:
        """Each history that has this revision: yours first, and then the bundled one.

        Your edited copy of a bundled collection goes its own way, so a number can mean two things.
        """
        found = []
        with database.reading(self.path) as db:
            store = Store(db, folded(name))
            head = store.revision()
            if head.number and revision in (None, *range(1, head.number + 1)):
                now = store.contents(head)
                latest = revision in (None, head.number)
                then = now if latest else store.contents(store.revision(int(revision or 0)))
                found.append(Candidate(then, now, bundled=False))
        count = len(bundled.revisions(store.name))
        if count and revision in (None, *range(1, count + 1)):
            then, now = (bundled.contents(store.name, at) for at in (int(revision or count), count))
            found.append(Candidate(then, now, bundled=True))
        if not found:
            self.contents(name, revision)  # Raises, and says which of the two is unknown.
        return found

    def studies(
        self,
        name: str,
        where: Where | None = None,
        revision: int | None = None,
        *,
        exclude: object = None,
    ) -> pd.DataFrame:
        """The studies, as in `where={"sea": "Baltic"}`, less those whose ids are in `exclude`."""
        return self.contents(name, revision).table(_without(where, exclude))

    def model(
        self,
        name: str,
        where: Where | None = None,
        *,
        formula: str | None = None,
        revision: int | None = None,
        exclude: object = None,
        **model_options: Any,
    ) -> Model:
        """A `Model` of these studies, by default with the collection's own formula."""
        from metaprior.model import Model

        contents = self.contents(name, revision)
        formula = formula or contents.metadata.formula
        if not formula:
            raise MetapriorError(
                f"{contents.name} has no default formula. Give one, such as 'est(y, se) ~ 1', with "
                "--formula or formula=; update can store it."
            )
        return Model(formula, contents.table(_without(where, exclude)), **model_options)

    def add(
        self,
        name: str,
        table: Source,
        message: str | None = None,
        *,
        author: str | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> Change:
        """Add the studies in a table, a file or a data package, making the collection if need be.

        Rows that are already there change nothing. The description's keywords are `quantity`,
        `units`, `formula`, `citation`, `licence`, `title`, `description`, `column` and `version`.
        A file also takes the options of `read_studies`: `sheet`, `header`, `sep`, `encoding`,
        `decimal`, `missing`, `columns` and `pooled`.
        """
        edit = partial(
            edits.adding, offer=offer_of(table, **_reading(options)), given=_description(options)
        )
        return self._write({name: edit}, "add", message, author, dry_run)[0]

    def update(
        self,
        name: str,
        table: Source | None = None,
        message: str | None = None,
        *,
        author: str | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> Change:
        """Correct studies by id, or restore retracted ones, or change the description.

        Columns that the table leaves out keep their values. The keywords are those of `add`.
        """
        self.head(name)
        if table is None and _reading(options):
            raise MetapriorError(f"There is no file for {listed(list(_reading(options)))} to read.")
        offer = None if table is None else offer_of(table, **_reading(options))
        edit = partial(edits.updating, offer=offer, given=_description(options))
        return self._write({name: edit}, "update", message, author, dry_run)[0]

    def retract(
        self,
        name: str,
        ids: object,
        message: str | None = None,
        *,
        author: str | None = None,
        dry_run: bool = False,
    ) -> Change:
        """Withdraw one study or several, by id. Earlier revisions keep them."""
        self.head(name)
        edit = partial(edits.retracting, ids=values_of(ids))
        return self._write({name: edit}, "retract", message, author, dry_run)[0]

    def import_release(
        self,
        collections: Mapping[str, tuple[pd.DataFrame, Metadata]],
        message: str,
        *,
        author: str | None = None,
        dry_run: bool = False,
    ) -> list[Change]:
        """Bring collections in step with a release of an outside source, all or none.

        Each gets at most one revision. The user's own rows, corrections and retractions stay.
        """
        drafts = {
            name: partial(importing, table=table, metadata=metadata)
            for name, (table, metadata) in collections.items()
        }
        return self._write(drafts, IMPORT, message, author, dry_run)

    def log(self, name: str) -> pd.DataFrame:
        """A row a revision, the oldest first."""
        with database.reading(self.path) as db:
            revisions = Store(db, folded(name)).log()
        return pd.DataFrame(
            {"revision": line.number, **{key: vars(line)[key] for key in LOG}, "studies": line.size}
            for line in revisions or self._bundled_log(name)
        )

    def diff(self, name: str, old: int | None = None, new: int | None = None) -> pd.DataFrame:
        """What changed from revision `old` to `new`; by default, in the latest revision."""
        after = self.contents(name, new)
        old = after.revision - 1 if old is None else old
        nothing = Contents(after.name, 0, Metadata(), {}, [])
        return differences(nothing if old == 0 else self.contents(name, old), after)

    def export(
        self,
        name: str,
        folder: str | os.PathLike,
        revision: int | None = None,
        *,
        dry_run: bool = False,
    ) -> Path:
        """Write a Frictionless data package, which `add` takes back whole.

        It replaces an earlier export of the collection, unless that has been edited since.
        """

        def earlier(number: int) -> list[Contents]:
            return [each.then for each in self.candidates(name, number)]

        folder = files.expanded(folder)
        write_package(self.contents(name, revision), folder, earlier, dry_run)
        return folder

    def _bundled_count(self, name: str) -> int:
        if count := len(bundled.revisions(folded(name))):
            return count
        raise MetapriorError(f"There is no collection {name!r}. {suggestion(name, self.names())}")

    def _bundled_log(self, name: str) -> list[Revision]:
        """The log that the first change will copy in. Until then it has no times."""
        self._bundled_count(name)
        with database.in_memory() as db:
            return [replace(line, time="") for line in _opened(db, name).log()]

    def _write(
        self,
        drafts: Mapping[str, Callable[[Store], Draft]],
        action: str,
        message: str | None,
        author: str | None,
        dry_run: bool,
    ) -> list[Change]:
        entry = {"action": action, "message": str(message or ""), "author": str(author or _user())}
        changes = []
        with database.writing(self.path, dry_run=dry_run, inspect=not self._inspected) as db:
            self._inspected = True
            for name, draft in drafts.items():
                store = _opened(db, name)
                change = write(store, draft(store), **entry)
                if store.name.startswith("fishbase-") and action in ("add", "update"):
                    from metaprior.fishbase.admission import require_placeable

                    require_placeable(store)
                if dry_run:
                    change = replace(change, dry_run=True, preview=store.contents(store.revision()))
                changes.append(change)
            if any(changes) and not dry_run:
                database.commit(db, self.path)
        return changes


def _opened(db: Connection, name: str) -> Store:
    """A collection that is about to change. A bundled one is copied in first."""
    if not isinstance(name, str) or not name.strip() or len(name) > NAME_CHARACTERS:
        raise MetapriorError(f"A collection's name is text of 1 to {NAME_CHARACTERS} characters.")
    store = Store(db, folded(name))
    if store.revision().number:
        return store
    if re.search(r"[/\\]|\.[a-z]{3,7}$", store.name):
        raise MetapriorError(
            f"Commands would take the name {name!r} for a file. Choose one like 'cod-lm', with no "
            "slash and no file ending."
        )
    bundled.copy_into(store)
    return store


def _checked(name: str, revision: int | None, latest: int) -> int:
    if revision is None:
        return latest
    if not isinstance(revision, Integral) or not 1 <= revision <= latest:
        raise MetapriorError(f"{name} has no revision {revision!r}. Choose from 1 to {latest}.")
    return int(revision)


def _without(where: Where | None, ids: object) -> Where | None:
    if ids is None:
        return where
    key, where = f"id{NOT}", where or {}
    return {**where, key: [*values_of(where.get(key, [])), *values_of(ids)]}


def _reading(options: Mapping[str, Any]) -> Any:
    return {
        key: options[key] for key in ReadOptions.__annotations__ if options.get(key) is not None
    }


def _description(options: Mapping[str, Any]) -> dict[str, str]:
    return {
        "licence" if key == "license" else key: value
        for key, value in options.items()
        if value is not None and key not in ReadOptions.__annotations__
    }


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"
