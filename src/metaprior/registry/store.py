"""Reading and appending revisions, within a transaction."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import batched, chain
from sqlite3 import Connection
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa

from metaprior.registry.contents import NUMERIC, Columns, Contents, Metadata, Row, conformed
from metaprior.registry.database import CURRENT, Damage
from metaprior.tables.labels import folded

MOST_PARAMETERS = 900
"""In one statement, on any build of SQLite. It is a multiple of the six that a row needs."""


@dataclass(frozen=True)
class Revision:
    """One line of a collection's log. Revision 0 is a collection that does not exist yet."""

    number: int = 0
    time: str = ""
    author: str = ""
    action: str = ""
    message: str = ""
    added: int = 0
    changed: int = 0
    retracted: int = 0
    size: int = 0
    positions: int = 0
    """How many ids the collection has ever had."""
    metadata: Metadata = field(default_factory=Metadata)
    columns: Columns = field(default_factory=lambda: {"id": "string"})


class Version(NamedTuple):
    """A row as it stood from revision `since` to just before `until`."""

    key: str
    position: int
    since: int
    until: int
    row: Row


def value_column(metadata: Metadata, columns: Columns) -> str | None:
    """The column of numbers by which rows are told apart: the quantity's, or else the first."""
    numeric = [name for name, kind in columns.items() if kind in NUMERIC and folded(name) != "year"]
    return metadata.column if metadata.column in numeric else next(iter(numeric), None)


def stored_names(db: Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT DISTINCT collection FROM revisions")]


@dataclass(frozen=True)
class Store:
    """One collection in an open registry. A row's key is its id, folded."""

    db: Connection
    name: str

    def revision(self, at_most: int = CURRENT) -> Revision:
        found = self._revisions("AND number <= ? ORDER BY number DESC LIMIT 1", at_most)
        return next(found, Revision())

    def log(self) -> list[Revision]:
        return list(self._revisions("ORDER BY number"))

    def contents(self, at: Revision) -> Contents:
        visible = "AND until > ? AND since <= ? ORDER BY position"
        stored = self._select("cells, checksum", visible, (at.number, at.number))
        if len(stored) != at.size:
            raise Damage(f"{self.name} has {len(stored)} rows, not {at.size}")
        return Contents(self.name, at.number, at.metadata, at.columns, _rows(stored, at.columns))

    def current(self, columns: Columns, keys: Iterable[str] | None = None) -> dict[str, Version]:
        """The rows with these keys, or all rows, by key."""
        now = f"AND until = {CURRENT}"
        found = self._having(columns, now, "key", keys)
        return {version.key: version for version in found}

    def past(self, columns: Columns, keys: Iterable[str]) -> dict[str, list[Version]]:
        """The replaced and retracted versions of these rows, oldest first."""
        found = self._having(columns, f"AND until < {CURRENT}", "key", keys, "past_rows")
        versions: dict[str, list[Version]] = {}
        for version in sorted(found, key=lambda version: version.until):
            versions.setdefault(version.key, []).append(version)
        return versions

    def histories(self, columns: Columns) -> dict[str, list[Version]]:
        """Every version of every row, by key, oldest first."""
        versions: dict[str, list[Version]] = {}
        for version in self._having(columns, "ORDER BY until", "key", None):
            versions.setdefault(version.key, []).append(version)
        return versions

    def with_values(self, columns: Columns, values: Collection[float]) -> list[Version]:
        """At least the versions, current or past, that have one of these values, in one scan."""
        wanted = list(map(float, values)) if len(values) <= MOST_PARAMETERS else None
        return self._having(columns, "", "value", wanted)

    def with_nearly(self, figures: Mapping[int, Collection[float]]) -> list[tuple[str, int]]:
        """The key and the number of misses of each version that has at most one, in one scan.

        `figures` has some values for each column, by its place. Another value there is a miss, and
        a blank is none.
        """
        # SQLite parses both sides from JSON, so that it rounds both alike.
        misses = " + ".join(
            f"ifnull(json_extract(cells, '$[{at}]') NOT IN (SELECT value FROM json_each(?)), 0)"
            for at in figures
        )
        query = f"SELECT key, {misses} AS misses FROM rows WHERE collection = ? AND misses < 2"
        lists = [json.dumps(list(values)) for values in figures.values()]
        return self.db.execute(query, (*lists, self.name)).fetchall()

    def some_values(self, most: int = 200) -> list[float]:
        found = self._select("value", f"AND until = {CURRENT} ORDER BY key LIMIT ?", (most,))
        return [value for (value,) in found if value is not None]

    def append(
        self,
        metadata: Metadata,
        columns: Columns,
        *,
        put: dict[str, Row],
        positions: dict[str, int],
        retract: Sequence[str],
        author: str,
        action: str,
        message: str,
    ) -> Revision:
        """Write the next revision. `positions` has the places of the rows that existed before."""
        head = self.revision()
        number = head.number + 1
        changed = self._close((key for key in put if key in positions), number)
        retracted = self._close(retract, number)
        new = [key for key in put if key not in positions]
        positions = positions | {key: place for place, key in enumerate(new, head.positions)}

        column = value_column(metadata, columns)
        index = None if column is None else list(columns).index(column)
        if column != value_column(head.metadata, head.columns):
            self.db.execute(
                "UPDATE rows SET value = json_extract(cells, ?) "
                f"WHERE collection = ? AND until = {CURRENT}",
                (index and f"$[{index}]", self.name),
            )
        rows = list(put.values())
        texts = _encoded(rows)
        # SQLite stores NaN as NULL.
        numbers = np.array([row[index] if index else None for row in rows], dtype=float)
        stored = {
            "key": pa.array(list(put), pa.large_string()),
            "position": np.fromiter(map(positions.__getitem__, put), np.int64),
            "value": numbers,
            "cells": pa.array(texts, pa.large_string()),
            "checksum": np.fromiter(map(crc32, map(str.encode, texts)), np.int64),
        }
        # SQLite inserts several times as fast in the order of the keys.
        ordered = pa.table(stored).sort_by("key").columns
        fields = [self.name] * len(rows), *(column.to_numpy().tolist() for column in ordered)
        # Many rows to a statement are quicker than one row each.
        for batch in batched(chain.from_iterable(zip(*fields, strict=True)), MOST_PARAMETERS):
            values = ",".join([f"(?, {CURRENT}, ?, {number}, ?, ?, ?, ?)"] * (len(batch) // 6))
            self.db.execute(f"INSERT INTO rows VALUES {values}", batch)

        added = len(put) - changed
        line = (
            *(number, datetime.now(UTC).isoformat(timespec="seconds"), author, action, message),
            *(added, changed, retracted, head.size + added - retracted, head.positions + len(new)),
        )
        self.db.execute(
            f"INSERT INTO revisions VALUES ({', '.join('?' * 13)})",
            (self.name, *line, json.dumps(vars(metadata)), json.dumps(columns)),
        )
        return self.revision()

    def _close(self, keys: Iterable[str], number: int) -> int:
        return self.db.executemany(
            f"UPDATE rows SET until = ? WHERE collection = ? AND until = {CURRENT} AND key = ?",
            ((number, self.name, key) for key in keys),
        ).rowcount

    def _revisions(self, clause: str, *parameters: object) -> Iterator[Revision]:
        query = f"SELECT * FROM revisions WHERE collection = ? {clause}"
        for _, *line, metadata, columns in self.db.execute(query, (self.name, *parameters)):
            try:
                line += [Metadata(**json.loads(metadata)), json.loads(columns)]
            except (TypeError, ValueError):
                raise Damage(f"a revision of {self.name} cannot be read") from None
            yield Revision(*line)

    def _having(
        self, columns: Columns, clause: str, field: str, wanted: Iterable | None, index: str = ""
    ) -> list[Version]:
        fields = "key, position, since, until, cells, checksum"
        stored = self._select(fields, clause, ()) if wanted is None else []
        for batch in batched(wanted or (), MOST_PARAMETERS):
            among = f"{clause} AND {field} IN ({', '.join('?' * len(batch))})"
            stored += self._select(fields, among, batch, index)
        rows = _rows(stored, columns)
        return [Version._make((*line[:4], row)) for line, row in zip(stored, rows, strict=True)]

    def _select(self, fields: str, clause: str, parameters: tuple, index: str = "") -> list[Any]:
        # With no statistics, SQLite would scan the collection rather than use a partial index.
        table = f"rows INDEXED BY {index}" if index else "rows"
        query = f"SELECT {fields} FROM {table} WHERE collection = ? {clause}"
        return self.db.execute(query, (self.name, *parameters)).fetchall()


def _rows(stored: list[Any], columns: Columns) -> list[Row]:
    """The cells of lines that end in `cells, checksum`."""
    if any(crc32(str(line[-2]).encode()) != line[-1] for line in stored):
        raise Damage("a row does not match its checksum")
    return conformed(json.loads(f"[{','.join(line[-2] for line in stored)}]"), columns)


def _encoded(rows: list[Row]) -> list[str]:
    """Each row as a JSON array, from one call. JSON text holds no line break or NUL of its own."""
    text = json.dumps(rows, separators=("\n", ":"), check_circular=False, allow_nan=False)
    return text[1:-1].replace("]\n[", "]\0[").replace("\n", ",").split("\0") if rows else []
