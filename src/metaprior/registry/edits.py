"""Adding, correcting, retracting and importing studies, each as the draft of one revision."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from metaprior.common.errors import MetapriorError, counted, listed, suggestion
from metaprior.registry import entry_checks as checks
from metaprior.registry.contents import (
    NUMERIC,
    Columns,
    Metadata,
    Row,
    Version,
    conformed,
    frame_of,
)
from metaprior.registry.draft import Draft, keyed
from metaprior.registry.ids import is_digest
from metaprior.registry.intake import ByColumn, Offer, offer_of, rows_of
from metaprior.registry.repeats import Submission, unseen
from metaprior.registry.store import Revision, Store, value_column
from metaprior.tables.labels import column_named, folded
from metaprior.tables.units import stated_units

type Description = dict[str, str]
"""Fields of `Metadata` that the user gave."""

MOST_COMPARED = 5000
"""Looking through more ids than this for a near miss would be slow."""
IMPORT = "import"


def adding(store: Store, offer: Offer, given: Description) -> Draft:
    head = store.revision()
    if offer.table.columns.empty or (offer.table.empty and not offer.exported):
        raise MetapriorError("The table has no studies. It needs columns, and a row a study.")
    metadata = _described(_merged(head.metadata, offer.metadata), given)
    if column := value_column(head):
        column_named(offer.table, column)
    checks.check_rows(metadata, offer.table)
    rows, columns, cells = _offered_rows(head, offer, metadata)
    metadata = checks.completed(metadata, columns)
    stated = _all_units(offer, given, metadata, columns)
    checks.require_same_units(store.name, head.metadata.units, *stated)
    metadata = replace(metadata, units=head.metadata.units or next(iter(stated), None))
    made = _made_keys(rows, cells) if head.number else set()
    put, notes, same_values = unseen(store, Submission(keyed(rows), columns, list(cells), made))
    if twice := len(rows) - len({row[0] for row in rows}):
        notes.append(f"Stored once: {counted(twice, 'row')} repeated with its id.")
    draft = Draft(metadata, columns, put, notes=[*offer.notes, *notes])
    return _against_the_rest(store, draft, cells, same_values, confirmed=bool(stated))


def updating(store: Store, offer: Offer | None, given: Description) -> Draft:
    head = store.revision()
    metadata = _described(head.metadata, given)
    if offer is None:
        if not given:
            raise MetapriorError("Nothing to update. Give corrected rows, or a new description.")
        draft = Draft(checks.completed(metadata, head.columns), head.columns)
        return _against_the_rest(store, draft, (), [], confirmed=True)
    if not {"id", "study"} & set(map(folded, offer.table.columns)):
        raise MetapriorError("The table needs an id column, to say which studies it corrects.")
    rows, columns, cells = _offered_rows(head, offer, metadata)
    metadata, corrections = checks.completed(metadata, columns), keyed(rows)
    current = store.current(columns, corrections)
    past = store.retracted(columns, corrections.keys() - current.keys())
    known = current | past
    made = _made_keys(rows, cells)
    if any(map(is_digest, made)):
        raise MetapriorError("A row has no id, so it is unclear which study it corrects. Give one.")
    _require_known(store, [row[0] for key, row in corrections.items() if key not in known])
    _require_unshared(store, columns, {key: corrections[key][0] for key in made})
    stated = _all_units(offer, given, metadata, columns)
    # New units are for all the rows at once, or for none.
    whole = len(current) == head.size and metadata.column in cells
    checks.require_same_units(store.name, metadata.units if whole else head.metadata.units, *stated)
    taken = [name in cells and name != "id" for name in columns]
    put = {}
    for key, row in corrections.items():
        old = known[key].row
        new = tuple(b if take else a for a, b, take in zip(old, row, taken, strict=True))
        if new != old or key in past:
            put[key] = new
    checks.check_rows(metadata, frame_of(list(put.values()), columns))
    if whole and metadata.units and folded(metadata.units) != folded(head.metadata.units):
        old_rows = [version.row for version in known.values()]
        new_rows = [put.get(key, version.row) for key, version in known.items()]
        # Where there were no units, naming them may go with a correction and no conversion.
        if head.metadata.units or len(put) == len(known):
            checks.require_converted(old_rows, new_rows, columns, head.metadata, metadata)
    notes = list(offer.notes)
    if past:
        _require_converted_to_restore(store, list(past.values()), put, columns, metadata)
        notes.append(f"Restored: {listed([version.row[0] for version in past.values()])}.")
    draft = Draft(metadata, columns, put, replaced={key: known[key] for key in put}, notes=notes)
    same_values = store.with_values_of(columns, put.values())
    return _against_the_rest(store, draft, cells, same_values, confirmed=bool(stated))


def retracting(store: Store, ids: Sequence[object]) -> Draft:
    head, keys = store.revision(), {folded(name): name for name in ids}
    if not keys:
        raise MetapriorError("Give the ids of the studies to retract.")
    current = store.current(head.columns, keys)
    past = store.past(head.columns, keys.keys() - current.keys())
    _require_known(store, [keys[key] for key in keys if key not in current and key not in past])
    notes = [f"Already retracted: {listed([keys[key] for key in past])}."] if past else []
    return Draft(head.metadata, head.columns, retract=list(current.values()), notes=notes)


def _described(metadata: Metadata, given: Description) -> Metadata:
    for key, value in given.items():
        if key not in vars(metadata):
            raise MetapriorError(f"A collection has no {key!r}. {suggestion(key, vars(metadata))}")
        if not isinstance(value, str):
            raise MetapriorError(f"A collection's {key} is text, not {value!r}.")
    return replace(metadata, **{key: value or None for key, value in given.items()})


def _merged(own: Metadata, offered: Metadata) -> Metadata:
    """A package fills in what the collection lacks, and its credit and terms go with its rows."""
    merged = {key: value or vars(offered)[key] for key, value in vars(own).items()}
    for key in ("citation", "licence"):
        if (theirs := vars(offered)[key]) and theirs not in merged[key]:
            merged[key] += f"; {theirs}"
    return Metadata(**merged)


def _offered_rows(
    head: Revision, offer: Offer, metadata: Metadata
) -> tuple[list[Row], Columns, ByColumn]:
    checks.require_unrepeated(metadata, head.columns, offer.table)
    numeric = checks.numeric_columns(metadata, head.columns | offer.types, offer.table)
    return rows_of(offer, head.columns, numeric)


def _made_keys(rows: list[Row], cells: ByColumn) -> set[str]:
    """The keys of the rows that came with no id."""
    given = cells.get("id", [None] * len(rows))
    return {folded(row[0]) for row, id in zip(rows, given, strict=True) if not (id and id.strip())}


def _all_units(offer: Offer, given: Description, metadata: Metadata, columns: Columns) -> list[str]:
    """Every statement of the units that the new rows are in."""
    in_table = stated_units(offer.table, value_column(Draft(metadata, columns)), given.get("units"))
    return list(filter(None, [given.get("units"), offer.metadata.units, in_table]))


def _require_converted_to_restore(
    store: Store, gone: Sequence[Version], put: dict[str, Row], columns: Columns, now: Metadata
) -> None:
    """A row that was retracted before the others were converted is still in the former units."""
    for before, after in pairwise(store.log()):
        units = before.metadata.units
        if not (after.changed and units and folded(units) != folded(after.metadata.units)):
            continue
        missed = [version for version in gone if version.until <= after.number]
        old, new = [version.row for version in missed], [put[version.key] for version in missed]
        at = list(columns).index(now.column or "id")
        same = [a[0] for a, b in zip(old, new, strict=True) if a[at] == b[at] != 0]
        if same and now.column:
            raise MetapriorError(
                f"{listed(same)} left {store.name} while it was in {units}. To restore a study, "
                f"give its value and its error in {now.units}."
            )
        checks.require_converted(old, new, columns, before.metadata, now)


def _against_the_rest(
    store: Store, draft: Draft, names: Container[str], same_values: list[Version], confirmed: bool
) -> Draft:
    """The draft, held against the rows that stay, and with its look-alikes."""
    head = store.revision()
    metadata, columns, new = draft.metadata, draft.columns, list(draft.put.values())
    # Rows that share errors have to fit together, as with one rho for a study.
    if head.number and (metadata.formula != head.metadata.formula or checks.sharing_in(metadata)):
        stay = [row for row in store.contents().rows if folded(row[0]) not in draft.put]
        checks.check_rows(metadata, frame_of(conformed([*stay, *new], columns), columns))
    notes = [
        f"Column {name!r} now holds text as well as numbers, so it is kept as text."
        for name, kind in head.columns.items()
        if kind in NUMERIC and columns[name] == "string"
    ]
    old: list[Row] = []
    column = value_column(head)
    if column and columns[column] in NUMERIC:
        at = list(columns).index(column)
        if not confirmed:
            checks.require_usual_size(metadata, store.some_values(), new, at)
        found = [version for version in same_values if version.is_current]
        old = [v.row for v in sorted(found, key=lambda v: v.position) if v.key not in draft.put]
    pairs = checks.look_alikes(old, new, metadata, columns, columns if draft.replaced else names)
    return replace(draft, look_alikes=pairs, notes=[*draft.notes, *notes])


def _require_known(store: Store, unknown: Sequence[object]) -> None:
    if unknown:
        ids = [row[0] for row in store.contents().rows[:MOST_COMPARED]]
        raise MetapriorError(
            f"{store.name} has no study with the id {listed([repr(str(x)) for x in unknown], 5)}. "
            f"{suggestion(unknown[0], ids)} A new study goes in with add."
        )


def _require_unshared(store: Store, columns: Columns, named: dict[str, str]) -> None:
    """Rows of one `study` were numbered in their order, which a correction need not keep."""
    seconds = {f"{key}-2": name for key, name in named.items()}
    if shared := [*store.current(columns, seconds), *store.past(columns, seconds)]:
        raise MetapriorError(
            f"Several rows are of the study {seconds[shared[0]]!r}. "
            "Add an id column, to say which one is corrected."
        )


def importing(store: Store, table: pd.DataFrame, metadata: Metadata) -> Draft:
    """In step with an outside table of stable ids. What the user described stays as it is."""
    head, log = store.revision(), store.log()
    rows, columns, _ = rows_of(offer_of(table), head.columns)
    draft = mirroring(store, rows, columns, metadata, {r.number for r in log if r.action == IMPORT})
    edited = {
        key: vars(head.metadata)[key]
        for before, after in pairwise([Revision(), *log])
        for key, value in vars(after.metadata).items()
        if after.action != IMPORT and value != vars(before.metadata)[key] and key != "version"
    }
    described = checks.completed(replace(metadata, **edited), columns)
    checks.require_same_units(store.name, described.units, head.metadata.units, metadata.units)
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
