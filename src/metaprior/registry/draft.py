"""A collection's next revision while it is being made, and the account of what it changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from metaprior.common.errors import MetapriorError
from metaprior.registry.contents import Columns, Contents, Metadata, Row, Version
from metaprior.tables.labels import folded


@dataclass(frozen=True)
class Change:
    """What `add`, `update` or `retract` did, or in a dry run would do. It is false if nothing.

    Examples:
        >>> print(mp.Registry().retract("eight-schools", "A", dry_run=True))
        eight-schools would be at revision 2: 1 retracted.
    """

    collection: str
    revision: int
    """The collection's revision afterwards. It stays the same if nothing changed."""
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    retracted: tuple[str, ...] = ()
    described: tuple[str, ...] = ()
    """The parts of the description that changed, such as `formula`."""
    look_alikes: tuple[tuple[str, str], ...] = ()
    """Likely double entries: each new id, beside the id that it resembles. Both are kept."""
    notes: tuple[str, ...] = ()
    dry_run: bool = False
    preview: Contents | None = field(default=None, repr=False, compare=False)
    """After a dry run, the collection as it would be."""

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.retracted or self.described)

    def __str__(self) -> str:
        counts = {"added": self.added, "changed": self.changed, "retracted": self.retracted}
        parts = [f"{len(ids):,} {verb}" for verb, ids in counts.items() if ids]
        if self.described:
            parts.append(f"set {', '.join(self.described)}")
        if not parts:
            return f"Nothing changed: {self.collection} stays at revision {self.revision}."
        verb = "would be" if self.dry_run else "is now"
        return f"{self.collection} {verb} at revision {self.revision}: {'; '.join(parts)}."


@dataclass(frozen=True)
class Draft:
    """What a revision would hold. `put` has whole rows by key, new and changed alike."""

    metadata: Metadata
    columns: Columns
    put: dict[str, Row] = field(default_factory=dict)
    retract: Sequence[Version] = ()
    replaced: dict[str, Version] = field(default_factory=dict)
    """The last version of each row in `put` that has had one."""
    look_alikes: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()


def keyed(rows: Sequence[Row]) -> dict[str, Row]:
    """Rows by key. A row that is repeated whole counts once."""
    # Ids have no spaces at their ends, so they can be folded all at once.
    keys = folded("\0".join([row[0] for row in rows])).split("\0")
    if len(keys) == len(rows) == len(by_key := dict(zip(keys, rows, strict=False))):
        return by_key
    by_key = {}
    for row in rows:
        first = by_key.setdefault(folded(row[0]), row)
        if first is not row and not alike(first, row):
            raise MetapriorError(
                f"Two different rows have the id {row[0]!r}. Give each row an id of its own."
            )
    return by_key


def alike(one: Sequence[object], other: Sequence[object]) -> bool:
    """Whether cells differ in no more than letter case and spaces."""
    return one == other or list(map(folded, one)) == list(map(folded, other))
