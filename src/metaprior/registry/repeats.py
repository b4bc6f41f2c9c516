"""Which rows of a sheet are new, so that no study counts twice, comes back or is dropped.

An id or a `study` cell names its study. A row with neither is known only by its cells, and those
can mislead both ways: a correction changes them, and two studies can share them. So such rows are
judged with the rest of their sheet, and are refused where it leaves a doubt. A stored study's sheet
is the revision of its first version.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NoReturn

from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.registry import ids
from metaprior.registry.contents import NUMERIC, Columns, Row, Version
from metaprior.registry.draft import alike
from metaprior.registry.resemblance import FEWEST_TELLING, fingerprints, resemblance, telling
from metaprior.registry.store import Histories, Revision, Store, value_column
from metaprior.tables.labels import folded, text_of

MOST_SCREENED = 6
"""So many columns of figures tell nearly any two studies apart, and each more takes time."""
SAME_FIGURES = "may be that study or another with its figures"
CORRECTED = "may be new, or may be that study corrected"


@dataclass(frozen=True)
class Submission:
    """Offered rows by key, with every column of the collection."""

    rows: dict[str, Row]
    columns: Columns
    given: Sequence[str]
    """The columns that the sheet has."""
    made: Collection[str]
    """The keys of the rows that came with no id."""

    @property
    def compared(self) -> list[str]:
        return [name for name in self.given if name != "id"]


def unseen(store: Store, sheet: Submission) -> tuple[dict[str, Row], list[str], list[Version]]:
    """The new rows, notes on the rest, and the stored versions that share a new row's value.

    An old file brings back nothing that was corrected or retracted.
    """
    if not store.revision().number:
        return sheet.rows, [], []
    unnamed = {k: row for k, row in sheet.rows.items() if k in sheet.made and ids.is_digest(k)}
    named = {key: row for key, row in sheet.rows.items() if key not in unnamed}
    repeated = _by_name(store, sheet, named)
    if unnamed and (repeated or _may_resemble(store, sheet, unnamed)):
        repeated |= _by_cells(store, sheet, unnamed, repeated)
    new = {key: row for key, row in sheet.rows.items() if key not in repeated}
    same_values = store.with_values_of(sheet.columns, new.values())
    if newly_named := [row for key, row in named.items() if key not in repeated]:
        present = {version.key for version in repeated.values()}
        _require_not_renamed(store, sheet, newly_named, present, same_values)

    stale = [version.row[0] for version in repeated.values() if not version.is_current]
    notes = []
    if len(repeated) > len(stale):
        notes.append(f"Already there: {counted(len(repeated) - len(stale), 'row')}.")
    if stale:
        notes.append(
            f"Not brought back, having been corrected or retracted since: {listed(stale)}. "
            "To restore a row, use update."
        )
    return new, notes, same_values


def _by_name(store: Store, sheet: Submission, rows: dict[str, Row]) -> dict[str, Version]:
    """The version that each row with a known id repeats."""
    shown = [i for i, name in enumerate(sheet.columns) if name in sheet.given]

    def repeats(row: Row, version: Version) -> bool:
        return row == version.row or alike([row[i] for i in shown], [version.row[i] for i in shown])

    current = store.current(sheet.columns, rows)
    repeated = {key: version for key, version in current.items() if repeats(rows[key], version)}
    past = store.past(sheet.columns, [key for key in rows if key not in repeated])
    for key, row in rows.items():
        repeated.update((key, version) for version in past.get(key, ()) if repeats(row, version))
    if clashes := sorted((current.keys() | past.keys()) - repeated.keys()):
        message = (
            f"{store.name} has had {listed([repr(rows[key][0]) for key in clashes], 5)} with other "
            "values. To correct or restore a study, use update. To add a different one, give it a "
            "new id in an id column."
        )
        if retracted := [rows[key][0] for key in past if key not in current]:
            message += f" Mind that update would restore the retracted {listed(retracted, 5)}."
        raise MetapriorError(message)
    return repeated


def _may_resemble(store: Store, sheet: Submission, rows: dict[str, Row]) -> bool:
    """False if the figures show that `_by_cells`, which reads every study, would pass them all."""
    # A copy of a collection keeps its made ids, but not the cells that they were made from.
    if store.current(sheet.columns, rows) or store.past(sheet.columns, rows):
        return True
    numeric = [at for at, kind in enumerate(sheet.columns.values()) if kind in NUMERIC]
    values = {at: {row[at] for row in rows.values()} for at in numeric}
    figures = {at: column for at, column in values.items() if None not in column}
    if len(figures) < 2:
        return True  # Any study is then within one cell of any row.
    found = store.with_nearly(dict(islice(figures.items(), MOST_SCREENED)))
    if not found:
        return False
    can_be_close = telling(sheet.columns, sheet.compared).sum() >= FEWEST_TELLING
    if can_be_close or any(misses == 0 for _, misses in found):
        return True
    # What is left is a whole earlier sheet with one cell corrected in each row.
    keys = {key for key, _ in found}
    firsts = store.current(sheet.columns, keys)
    firsts |= {key: versions[0] for key, versions in store.past(sheet.columns, keys).items()}
    near = Counter(version.since for version in firsts.values())
    return any(
        near[after.number] == after.positions - before.positions > 0
        for before, after in pairwise([Revision(), *store.log()])
    )


def _by_cells(
    store: Store, sheet: Submission, rows: dict[str, Row], named: dict[str, Version]
) -> dict[str, Version]:
    """The version that each row with no name repeats, if the sheet leaves no doubt of it."""
    studies = store.histories(sheet.columns)
    others = {key: history for key, history in studies.items() if key not in named}
    paired = _paired(sheet, rows, {k: h for k, h in others.items() if ids.is_digest(k)})
    found = [*named.values(), *paired.values()]
    present = {version.key for version in found}
    absent = {key: history for key, history in others.items() if key not in present}
    sheets = {studies[key][0].since for key in present}
    # The studies that came in together with some of these rows, and are not among them.
    left_out = [k for k, h in absent.items() if h[0].since in sheets and h[-1].is_current]
    new = {key: row for key, row in rows.items() if key not in paired}
    # Rows that came in at several times are of a sheet that grew, and that held all before them.
    if len(sheets) > 1:
        left_out += [k for k, h in absent.items() if ids.is_digest(k) and h[0].since < max(sheets)]
    # One row, or a part of a sheet, may as well be new studies that have the same figures.
    if paired and (len(found) == 1 or (left_out and not new)):
        key = next(iter(paired))
        _refuse(store, sheet, rows[key], paired[key], SAME_FIGURES)
    if not new:
        return paired
    # In a sheet that has come before, a new row may be any absent one, corrected.
    doubtful = [*left_out, *filter(ids.is_digest, absent)]
    if found and doubtful:
        _refuse(store, sheet, next(iter(new.values())), absent[doubtful[0]][-1], CORRECTED)
    _require_unlike(store, sheet, list(new.values()), absent)
    if taken := sorted(new.keys() & studies.keys()):
        version = studies[taken[0]][0]
        _refuse(store, sheet, new[taken[0]], version, "may be that study before its correction")
    return paired


def _paired(sheet: Submission, rows: dict[str, Row], studies: Histories) -> dict[str, Version]:
    """Equal rows and studies, one to one. A current version is taken before an earlier one."""
    versions = sorted(_versions(studies), key=lambda version: (version.until, -version.position))
    old, new = (
        fingerprints(each, sheet.columns, sheet.compared).sum(axis=1).tolist()
        for each in ([version.row for version in versions], list(rows.values()))
    )
    waiting = defaultdict(list)
    for cells, version in zip(old, versions, strict=True):
        waiting[cells].append(version)
    paired, taken = {}, set()
    for key, cells in zip(rows, new, strict=True):
        while waiting[cells] and key not in paired:
            version = waiting[cells].pop()
            if version.key not in taken:
                taken.add(version.key)
                paired[key] = version
    return paired


def _require_unlike(store: Store, sheet: Submission, rows: list[Row], studies: Histories) -> None:
    """Refuse rows with no name that look like stored studies, widened or corrected."""
    like = resemblance(rows, _versions(studies), sheet.columns, sheet.compared)
    if like.twins:
        key, at = next(iter(like.twins.items()))
        _refuse(store, sheet, rows[at], studies[key][-1], SAME_FIGURES)
    # Sharing a cell is common. It is suspect only if every study of an earlier sheet does so.
    unlike = {history[0].since for key, history in studies.items() if key not in like.near}
    suspects = [k for k in like.near if k in like.close or studies[k][0].since not in unlike]
    if suspects:
        _refuse(store, sheet, rows[like.near[suspects[0]]], studies[suspects[0]][-1], CORRECTED)


def _require_not_renamed(
    store: Store, sheet: Submission, rows: list[Row], present: set[str], same_values: list[Version]
) -> None:
    """Refuse an earlier sheet in which ids have been added or dropped, or a `study` respelt.

    Between two ids that the user chose, equal cells only make look-alikes.
    """
    study = next((name for name in sheet.columns if folded(name) == "study"), None)
    place = list(sheet.columns).index(study) if study else None
    figures = [name for name in sheet.compared if name != study]

    def label(row: Row) -> object:
        return None if place is None else row[place]

    def absent(versions: Sequence[Version]) -> list[Version]:
        rest = [version for version in versions if version.key not in present]
        return [v for v in rest if sheet.made or ids.is_made(v.key, label(v.row))]

    # Most new rows have no twin, which a look at those with their values is enough to show.
    by_value = sheet.columns.get(value_column(store.revision()) or "") in NUMERIC
    if by_value and not resemblance(rows, absent(same_values), sheet.columns, figures).twins:
        return
    studies = store.histories(sheet.columns)
    stored = absent(_versions(studies))
    like = resemblance(rows, stored, sheet.columns, figures)
    sizes, same, similar = (
        Counter(studies[key][0].since for key in keys)
        for keys in (studies, {*present, *like.twins}, {*present, *like.twins, *like.near})
    )
    # One twin may be chance. A sheet is known again by most of its rows, or by all being near.
    again = {
        number
        for number, size in sizes.items()
        if size > 1 and (same[number] > size / 2 or similar[number] == size)
    }
    renamed = {key: at for key, at in like.twins.items() if studies[key][0].since in again}
    # Under the same `study`, one twin is enough.
    if any(label(row) is not None for row in rows):
        labelled = [version for version in stored if label(version.row) is not None]
        renamed |= resemblance(rows, labelled, sheet.columns, sheet.compared).twins
    if renamed:
        key, at = next(iter(renamed.items()))
        raise MetapriorError(
            f"{rows[at][0]!r} seems to be the study that {store.name} knows by the id "
            f"{studies[key][-1].row[0]!r}, and would count twice. Use the ids that `registry "
            "export` writes. If it is another study, put it in with those rows, under its own id."
        )


def _versions(studies: Histories) -> list[Version]:
    return [version for history in studies.values() for version in history]


def _refuse(store: Store, sheet: Submission, row: Row, version: Version, doubt: str) -> NoReturn:
    def shown(cells: Row) -> str:
        pairs = zip(sheet.columns, cells, strict=True)
        filled = [(k, cell) for k, cell in pairs if k in sheet.compared and cell is not None]
        return listed([f"{name}={text_of(cell)[:40]}" for name, cell in filled], 6)

    raise MetapriorError(
        f"A row with no id ({shown(row)}) cannot be told apart from {store.name}'s study "
        f"{version.row[0]!r} ({shown(version.row)}): it {doubt}. To add new studies, give just "
        "those, each with an id in an id column. To correct a study or add a column, edit what "
        "`registry export` writes, which has the ids, and use update."
    )
