"""Keeping a collection in step with an outside source, without undoing its user's work."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from metaprior.common.errors import counted
from metaprior.registry.contents import Columns, Metadata, Row
from metaprior.registry.draft import Draft, keyed
from metaprior.registry.entry_checks import completed, require_same_units
from metaprior.registry.intake import offer_of, rows_of
from metaprior.registry.store import Revision, Store

IMPORT = "import"


def importing(store: Store, table: pd.DataFrame, metadata: Metadata) -> Draft:
    """`table` has stable ids. The parts of the description that the user set stay as they are."""
    head, log = store.revision(), store.log()
    rows, columns, _ = rows_of(offer_of(table), head.columns)
    draft = mirroring(store, rows, columns, metadata, {r.number for r in log if r.action == IMPORT})
    edited = {
        key: vars(head.metadata)[key]
        for before, after in pairwise([Revision(), *log])
        for key, value in vars(after.metadata).items()
        if after.action != IMPORT and value != vars(before.metadata)[key] and key != "version"
    }
    described = completed(replace(metadata, **edited), columns)
    require_same_units(store.name, described.units, head.metadata.units, metadata.units)
    return replace(draft, metadata=described)


def mirroring(
    store: Store, source: Sequence[Row], columns: Columns, about: Metadata, imports: Container[int]
) -> Draft:
    """The revision that makes the source's rows these, and leaves the user's as they are.

    A row is the source's if one of the revisions `imports` was the last to write or retract it.
    """
    rows, current = keyed(source), store.current(columns)
    gone = store.retracted(columns, rows.keys() - current)
    users = {key for key, version in current.items() if version.since not in imports}
    users |= {key for key, version in gone.items() if version.until not in imports}
    put = {
        key: row
        for key, row in rows.items()
        if key not in users and (key not in current or current[key].row != row)
    }
    note = f"Kept {counted(len(users), 'row')} that you added, corrected or retracted."
    return Draft(
        about,
        columns,
        put,
        retract=[v for key, v in current.items() if key not in rows and key not in users],
        replaced={key: version for key, version in (current | gone).items() if key in put},
        notes=[note] if users else [],
    )
