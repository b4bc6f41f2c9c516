"""The registry's SQLite file: its schema, its transactions, and what can go wrong with it."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from zlib import crc32

from metaprior.common import files
from metaprior.common.errors import MetapriorError
from metaprior.registry.contents import CURRENT

APPLICATION_ID = int.from_bytes(b"MPri")
SCHEMA_VERSION = 1
WAIT_SECONDS = 3600
QUIET_SECONDS = 1
"""A wait for a lock is announced after this long. Most changes take less."""
TRY_SECONDS = 0.1
"""SQLite is deaf to Ctrl-C while it waits, so it waits only this long at a time."""
REFUSED = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)

# A row is visible in the revisions from `since` to just before `until`. Its cells never change.
# `value` repeats the quantity, so that look-alikes are found without parsing every row.
SCHEMA = f"""
CREATE TABLE revisions (
    collection TEXT NOT NULL, number INTEGER NOT NULL,
    time TEXT NOT NULL, author TEXT NOT NULL, action TEXT NOT NULL, message TEXT NOT NULL,
    added INTEGER NOT NULL, changed INTEGER NOT NULL, retracted INTEGER NOT NULL,
    size INTEGER NOT NULL, positions INTEGER NOT NULL,
    metadata TEXT NOT NULL, columns TEXT NOT NULL,
    PRIMARY KEY (collection, number)
) WITHOUT ROWID;
CREATE TABLE rows (
    collection TEXT NOT NULL, until INTEGER NOT NULL, key TEXT NOT NULL, since INTEGER NOT NULL,
    position INTEGER NOT NULL, value REAL, cells TEXT NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (collection, until, key)
) WITHOUT ROWID;
CREATE INDEX past_rows ON rows (collection, key, until) WHERE until < {CURRENT};
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION}
"""


class Damage(Exception):
    """What was read is not what was written."""


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of the registry. With no file, the view is of an empty one."""
    with _explained(path), _connect(path) if path.exists() else in_memory() as db:
        db.execute("BEGIN")
        _in_turn(db, "SELECT 1 FROM sqlite_master", path)  # The first read takes the lock.
        _require_registry(db, path)
        yield db


@contextmanager
def writing(path: Path, *, dry_run: bool, inspect: bool) -> Iterator[sqlite3.Connection]:
    """One transaction, which waits its turn. It lasts only if the caller commits it.

    `inspect` first checks the whole file, which takes time in proportion to it.
    """
    with _explained(path):
        if not dry_run and not path.exists():
            _create(path)
        with _connect(path) if path.exists() else in_memory() as db:
            _in_turn(db, "PRAGMA cache_size = -100000", path)  # In KiB.
            _in_turn(db, "BEGIN IMMEDIATE", path)
            _require_registry(db, path)
            if inspect:
                _inspect(db)
            yield db


def commit(db: sqlite3.Connection, path: Path) -> None:
    _in_turn(db, "COMMIT", path)  # It waits for readers to finish.


def in_memory() -> closing[sqlite3.Connection]:
    """An empty registry that has no file."""
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.executescript(SCHEMA)
    return closing(db)


def _create(path: Path) -> None:
    """The file comes with its schema, so that one of 0 bytes is always a sign of trouble."""
    journal = path.with_name(f"{path.name}-journal")
    if journal.exists() and not path.exists():
        # SQLite would play the lost registry's journal into the new one.
        raise MetapriorError(
            f"The registry {path} is gone, but {journal.name} is still beside it. Put the registry "
            "back, or delete that file to start a new one."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with in_memory() as db:
        files.create(path, db.serialize())


def _connect(path: Path) -> closing[sqlite3.Connection]:
    # By its plain path, since SQLite refuses the URI of a Windows network path. And never
    # read-only, since a reader must be able to undo what a killed writer left half done.
    return closing(sqlite3.connect(path, timeout=TRY_SECONDS, isolation_level=None))


def _in_turn(db: sqlite3.Connection, statement: str, path: Path) -> None:
    """Run a statement that needs a lock, as soon as other programs allow."""
    start, announced = time.monotonic(), False
    while True:
        try:
            db.execute(statement)
            return
        except sqlite3.OperationalError as error:
            waited = time.monotonic() - start
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or waited > WAIT_SECONDS:
                raise
        if waited > QUIET_SECONDS and not announced:
            announced = True
            logging.getLogger("metaprior").warning(
                "Waiting for the registry %s, which another program has locked. Ctrl-C stops.", path
            )


def _inspect(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise Damage("its pages do not fit together")
    db.create_function("crc32", 1, crc32)
    if db.execute("SELECT 1 FROM rows WHERE crc32(CAST(cells AS BLOB)) != checksum").fetchone():
        raise Damage("a row does not match its checksum")


def _require_registry(db: sqlite3.Connection, path: Path) -> None:
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise MetapriorError(
            f"The registry {path} is an empty file, as a failed copy or sync can leave. Restore it "
            "from a backup. If it never held studies, delete it."
        )
    if application != APPLICATION_ID:
        raise MetapriorError(f"{path} is another program's database. Choose another file.")
    if version > SCHEMA_VERSION:
        raise MetapriorError(
            f"The registry {path} comes from a newer metaprior (format {version}; this one reads "
            f"up to {SCHEMA_VERSION}). It was left untouched. Upgrade metaprior to open it."
        )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise MetapriorError(f"{error.object[:80]!r} is not valid text. Type it again.") from None
    except (OSError, sqlite3.Error, Damage) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            cause = "stayed locked for an hour. Close the program that has it open"
        elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            cause = f"could not be read or written ({error}). See whether the disk is full"
        elif isinstance(error, OSError) or code in REFUSED:
            cause = (
                f"could not be opened or written ({error}). Name a file in a folder that you may "
                "write to, with --registry or METAPRIOR_REGISTRY"
            )
        else:
            cause = f"is damaged, or is not a registry ({error}). Restore it from a backup"
        raise MetapriorError(f"The registry {path} {cause}. Nothing was changed.") from None
