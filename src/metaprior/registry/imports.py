"""Keeping a collection in step with an outside source, without undoing its user's work."""

from dataclasses import replace
from itertools import pairwise

import pandas as pd

from metaprior.common.errors import counted
from metaprior.registry import checks
from metaprior.registry.contents import Metadata
from metaprior.registry.draft import Draft, keyed
from metaprior.registry.intake import cells_of, offer_of, rows_of
from metaprior.registry.store import Revision, Store

IMPORT = "import"


def importing(store: Store, table: pd.DataFrame, metadata: Metadata) -> Draft:
    """The revision that makes the source's rows those of `table`, which has stable ids.

    A row is the source's if an import was the last to write or retract it. The rest stay as
    they are, and so do the parts of the description that the user set.
    """
    head, log = store.revision(), store.log()
    imports = {revision.number for revision in log if revision.action == IMPORT}
    cells, columns = cells_of(offer_of(table), head.columns, ())
    rows = keyed(rows_of(cells, columns, len(table)))
    current = store.current(columns)
    gone = {key: past[-1] for key, past in store.past(columns, rows.keys() - current).items()}
    users = {key for key, version in current.items() if version.since not in imports}
    users |= {key for key, version in gone.items() if version.until not in imports}
    put = {
        key: row
        for key, row in rows.items()
        if key not in users and (key not in current or current[key].row != row)
    }
    known = current | gone
    edited = {
        key: vars(head.metadata)[key]
        for before, after in pairwise([Revision(), *log])
        for key, value in vars(after.metadata).items()
        if after.action != IMPORT and value != vars(before.metadata)[key] and key != "version"
    }
    described = checks.completed(replace(metadata, **edited), columns)
    checks.require_same_units(store.name, described.units, head.metadata.units, metadata.units)
    note = f"Kept {counted(len(users), 'row')} that you added, corrected or retracted."
    return Draft(
        described,
        columns,
        put,
        retract=[v for key, v in current.items() if key not in rows and key not in users],
        replaced={key: known[key] for key in put if key in known},
        notes=[note] if users else [],
    )
