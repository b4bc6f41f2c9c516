"""Reading and appending revisions, within a transaction."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import batched, chain
from sqlite3 import Connection
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa

from metaprior.registry.contents import (
    CURRENT,
    NUMERIC,
    Columns,
    Contents,
    Metadata,
    Row,
    Version,
    conformed,
    holds_figures,
)
from metaprior.registry.database import Damage
from metaprior.registry.draft import Change, Draft
from metaprior.tables import limits

MOST_PARAMETERS = 900
"""In one statement, on any build of SQLite. It is a multiple of the six that a row needs."""
SAMPLED_VALUES = 200
"""Enough to show how large a collection's values usually are, at a cost that does not grow."""

type Histories = dict[str, list[Version]]
"""The versions of stored rows by key, oldest first."""


@dataclass(frozen=True)
class Revision:
    """One line of a collection's log. Revision 0 is a collection that does not exist yet.

    Examples:
        >>> head = mp.Registry().head("eight-schools")
        >>> head.number, head.action, head.size
        (1, 'bundled', 8)
    """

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


def value_column(at: Revision | Draft) -> str | None:
    """The column of numbers by which rows are told apart: the quantity's, or else the first."""
    numeric = [name for name, kind in at.columns.items() if holds_figures(name, kind)]
    return at.metadata.column if at.metadata.column in numeric else next(iter(numeric), None)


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

    def contents(self, number: int = CURRENT) -> Contents:
        at = self.revision(number)
        visible = "AND until > ? AND since <= ? ORDER BY position"
        stored = self._select("cells, checksum", visible, (at.number, at.number))
        if len(stored) != at.size:
            raise Damage(f"{self.name} has {len(stored)} rows, not {at.size}")
        return Contents(self.name, at.number, at.metadata, at.columns, _decoded(stored, at.columns))

    def current(self, columns: Columns, keys: Iterable[str] | None = None) -> dict[str, Version]:
        """The rows with these keys, or all rows, by key."""
        found = self._having(columns, f"AND until = {CURRENT}", "key", keys)
        return {version.key: version for version in found}

    def past(self, columns: Columns, keys: Iterable[str]) -> Histories:
        """The replaced and retracted versions of these rows."""
        found = self._having(columns, f"AND until < {CURRENT}", "key", keys, "past_rows")
        return _by_key(sorted(found, key=lambda version: version.until))

    def retracted(self, columns: Columns, keys: Iterable[str]) -> dict[str, Version]:
        """Of rows that are not current, the versions that were retracted."""
        return {key: versions[-1] for key, versions in self.past(columns, keys).items()}

    def histories(self, columns: Columns) -> Histories:
        """Every version of every row."""
        return _by_key(self._having(columns, "ORDER BY until", "key", None))

    def with_values_of(self, columns: Columns, rows: Collection[Row]) -> list[Version]:
        """At least the versions, current or past, with the value of one of these, in one scan."""
        column = value_column(self.revision())
        if not rows or column is None or columns[column] not in NUMERIC:
            return []
        at = list(columns).index(column)
        values = {row[at] for row in rows} - {None}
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

    def some_values(self) -> list[float]:
        found = self._select("value", f"AND until = {CURRENT} ORDER BY key LIMIT {SAMPLED_VALUES}")
        return [value for (value,) in found if value is not None]

    def append(self, draft: Draft, *, author: str, action: str, message: str) -> Change:
        """Write the draft as the next revision, unless it changes nothing."""
        head = self.revision()
        number, before = head.number + 1, vars(head.metadata)
        changed = {key for key, version in draft.replaced.items() if version.is_current}
        change = Change(
            self.name,
            number,
            added=tuple(row[0] for key, row in draft.put.items() if key not in changed),
            changed=tuple(row[0] for key, row in draft.put.items() if key in changed),
            retracted=tuple(version.row[0] for version in draft.retract),
            described=tuple(key for key, now in vars(draft.metadata).items() if now != before[key]),
            look_alikes=tuple(draft.look_alikes),
            notes=tuple(draft.notes),
        )
        if not change:
            return Change(self.name, head.number, notes=change.notes)
        size = head.size + len(change.added) - len(change.retracted)
        limits.check_shape(size, len(draft.columns), self.name)
        self.db.executemany(
            f"UPDATE rows SET until = ? WHERE collection = ? AND until = {CURRENT} AND key = ?",
            ((number, self.name, old.key) for old in [*draft.replaced.values(), *draft.retract]),
        )
        self._insert(draft, head)
        line = (
            *(number, datetime.now(UTC).isoformat(timespec="seconds"), author, action, message),
            *(len(change.added), len(change.changed), len(change.retracted), size),
            head.positions + len(draft.put) - len(draft.replaced),
            *(json.dumps(vars(draft.metadata)), json.dumps(draft.columns)),
        )
        self.db.execute(f"INSERT INTO revisions VALUES (?{', ?' * len(line)})", (self.name, *line))
        return change

    def _insert(self, draft: Draft, head: Revision) -> None:
        """A row that has had a version keeps its position, and new ones go at the end."""
        put, number = draft.put, head.number + 1
        new = [key for key in put if key not in draft.replaced]
        positions = {key: version.position for key, version in draft.replaced.items()}
        positions |= {key: place for place, key in enumerate(new, head.positions)}
        column = value_column(draft)
        index = None if column is None else list(draft.columns).index(column)
        if column != value_column(head):
            self.db.execute(
                "UPDATE rows SET value = json_extract(cells, ?) "
                f"WHERE collection = ? AND until = {CURRENT}",
                (f"$[{index}]" if index else None, self.name),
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
        stored = self._select(fields, clause) if wanted is None else []
        for batch in batched(wanted or (), MOST_PARAMETERS):
            among = f"{clause} AND {field} IN ({', '.join('?' * len(batch))})"
            stored += self._select(fields, among, batch, index)
        rows = _decoded(stored, columns)
        return [Version._make((*line[:4], row)) for line, row in zip(stored, rows, strict=True)]

    def _select(
        self, fields: str, clause: str, parameters: tuple = (), index: str = ""
    ) -> list[Any]:
        # With no statistics, SQLite would scan the collection rather than use a partial index.
        table = f"rows INDEXED BY {index}" if index else "rows"
        query = f"SELECT {fields} FROM {table} WHERE collection = ? {clause}"
        return self.db.execute(query, (self.name, *parameters)).fetchall()


def _by_key(versions: Iterable[Version]) -> Histories:
    histories: Histories = {}
    for version in versions:
        histories.setdefault(version.key, []).append(version)
    return histories


def _decoded(stored: list[Any], columns: Columns) -> list[Row]:
    """The cells of lines that end in `cells, checksum`."""
    if any(crc32(str(line[-2]).encode()) != line[-1] for line in stored):
        raise Damage("a row does not match its checksum")
    return conformed(json.loads(f"[{','.join(line[-2] for line in stored)}]"), columns)


def _encoded(rows: list[Row]) -> list[str]:
    """Each row as a JSON array, from one call. JSON text holds no line break or NUL of its own."""
    text = json.dumps(rows, separators=("\n", ":"), check_circular=False, allow_nan=False)
    return text[1:-1].replace("]\n[", "]\0[").replace("\n", ",").split("\0") if rows else []
