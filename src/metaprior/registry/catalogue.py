"""A registry's collections with the bundled ones: reading any revision, and writing the next."""

import getpass
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from sqlite3 import Connection

import pandas as pd
from platformdirs import user_data_path

from metaprior.common import files
from metaprior.common.errors import MetapriorError, suggestion
from metaprior.registry import bundled, database
from metaprior.registry.contents import Contents, History, Metadata
from metaprior.registry.draft import Change, Draft
from metaprior.registry.edits import IMPORT, importing
from metaprior.registry.store import Revision, Store
from metaprior.tables.labels import folded

LOG = ("time", "author", "action", "message", "added", "changed", "retracted")
NAME_CHARACTERS = 100


class Catalogue:
    """What `Registry` builds on, and all that the package itself needs of one."""

    def __init__(self, path: str | os.PathLike | None = None) -> None:
        path = path or os.environ.get("METAPRIOR_REGISTRY")
        default = user_data_path("metaprior", appauthor=False) / "registry.sqlite"
        self.path = files.expanded(path).absolute() if path else default
        self._inspected = False

    def __contains__(self, name: str) -> bool:
        return folded(name) in bundled.folders() or folded(name) in self.names()

    def names(self) -> list[str]:
        """Those of your collections and of the bundled ones, in order.

        Examples:
            >>> registry.names()[:2]
            ['bcg', 'cod']
        """
        with database.reading(self.path) as db:
            stored = [name for (name,) in db.execute("SELECT DISTINCT collection FROM revisions")]
        return sorted({*stored, *bundled.folders()})

    def head(self, name: str) -> Revision:
        """The latest revision's number, size and description, without reading its rows.

        Examples:
            >>> registry.head("bcg").size
            13
        """
        with self._reading(name) as store:
            head = store.revision()
        return head if head.number else self._bundled_log(name)[-1]

    def contents(self, name: str, revision: int | None = None) -> Contents:
        """A collection's description and rows, now or at an earlier revision.

        Examples:
            >>> registry.contents("cod", revision=1).rows[0]
            ('a', 40.5, 1.0)
        """
        with self._reading(name) as store:
            if latest := store.revision().number:
                return store.contents(_known_revision(name, revision, latest))
        number = _known_revision(name, revision, self._bundled_count(name))
        return bundled.contents(store.name, number)

    def candidates(self, name: str, revision: int | None = None) -> list[History]:
        """Each history that has this revision: yours first, and then the bundled one.

        Your edited copy of a bundled collection goes its own way, so a number can mean two things.

        Examples:
            >>> [history.bundled for history in registry.candidates("bcg", 1)]
            [True]
        """
        found = []

        def look(read: Callable[[int], Contents], latest: int, *, bundled: bool) -> None:
            if latest and revision in (None, *range(1, latest + 1)):
                now, number = read(latest), int(revision or latest)
                found.append(History(now if number == latest else read(number), now, bundled))

        with self._reading(name) as store:
            look(store.contents, store.revision().number, bundled=False)
        key = store.name
        look(partial(bundled.contents, key), len(bundled.revisions(key)), bundled=True)
        if not found:
            self.contents(name, revision)  # Raises, and says which of the two is unknown.
        return found

    def log(self, name: str) -> pd.DataFrame:
        """A row a revision, the oldest first.

        Examples:
            >>> registry.log("cod").loc[0, ["action", "message"]].tolist()
            ['add', 'First surveys']
        """
        with self._reading(name) as store:
            revisions = store.log()
        return pd.DataFrame(
            {"revision": line.number, **{key: vars(line)[key] for key in LOG}, "studies": line.size}
            for line in revisions or self._bundled_log(name)
        )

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

        Examples:
            >>> release = {"survey": (cod, registry.head("cod").metadata)}
            >>> registry.import_release(release, "2024")[0].added
            ('a', 'b', 'c')
        """
        drafts = {
            name: partial(importing, table=table, metadata=metadata)
            for name, (table, metadata) in collections.items()
        }
        return self._write(drafts, IMPORT, message, author, dry_run)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Store]:
        with database.reading(self.path) as db:
            yield Store(db, folded(name))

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
        require: Callable[[Store], None] | None = None,
    ) -> list[Change]:
        """One transaction. `require` sees each collection as changed, and may refuse it."""
        entry = {"action": action, "message": str(message or ""), "author": str(author or _user())}
        changes = []
        with database.writing(self.path, dry_run=dry_run, inspect=not self._inspected) as db:
            self._inspected = True
            for name, draft in drafts.items():
                store = _opened(db, name)
                change = store.append(draft(store), **entry)
                if require:
                    require(store)
                if dry_run:
                    change = replace(change, dry_run=True, preview=store.contents())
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


def _known_revision(name: str, revision: int | None, latest: int) -> int:
    if revision is None:
        return latest
    if not isinstance(revision, Integral) or not 1 <= revision <= latest:
        raise MetapriorError(f"{name} has no revision {revision!r}. Choose from 1 to {latest}.")
    return int(revision)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"
