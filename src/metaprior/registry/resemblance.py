"""Which stored rows have the cells of an offered row, or all of them but one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metaprior.registry.contents import Columns, Row, Version, holds_figures
from metaprior.tables.labels import folded
from metaprior.tables.roles import role_of

FEWEST_TELLING = 3
"""With fewer figures and names than this, rows often agree in all but one by chance."""


@dataclass(frozen=True)
class Resemblance:
    """Each maps a stored study's key to the place of an offered row that resembles it."""

    twins: dict[str, int]
    """The two agree in every column that both their sheets had."""
    near: dict[str, int]
    """They agree in all but one, and no other stored study has the cells that agree."""
    close: dict[str, int]
    """They are near, differ in a figure, and agree in two others, or in one and in a name."""


def telling(columns: Columns, names: Sequence[str]) -> np.ndarray:
    """Which of these columns hold figures, or names such as the author's."""
    return _figures(columns, names) | np.array([role_of(n) == "label" for n in names], dtype=bool)


def _figures(columns: Columns, names: Sequence[str]) -> np.ndarray:
    return np.array([holds_figures(n, columns[n]) for n in names], dtype=bool)


def fingerprints(rows: Sequence[Row], columns: Columns, names: Sequence[str]) -> np.ndarray:
    """A 64-bit hash of each cell with its column's name; 0 for a blank.

    The sum over any columns then stands for those cells, in any letter case.
    """
    prints = np.zeros((len(rows), len(names)), dtype=np.int64)
    for place, name in enumerate(names):
        at = list(columns).index(name)
        codes, cells = pd.factorize(np.array([row[at] for row in rows], dtype=object))
        # The last entry serves the code -1, which is a blank cell.
        hashes = [*(hash(f"{name}\0{folded(cell)}") for cell in cells), 0]
        prints[:, place] = np.array(hashes)[codes]
    return prints


def resemblance(
    rows: Sequence[Row], stored: Sequence[Version], columns: Columns, names: Sequence[str]
) -> Resemblance:
    """Compare in the columns `names`."""
    found = Resemblance({}, {}, {})
    if not (stored and names):
        return found
    offered = fingerprints(rows, columns, names)
    known = fingerprints([version.row for version in stored], columns, names)
    keys = np.array([version.key for version in stored], dtype=object)
    figures, tells = _figures(columns, names), telling(columns, names)
    # A column that is blank throughout a revision was not in its sheet, and says nothing.
    filled = pd.DataFrame(known != 0).groupby(np.array([version.since for version in stored]))
    shared = filled.transform("any").to_numpy(dtype=bool) & offered.any(axis=0)
    for mask in pd.DataFrame(shared).drop_duplicates().to_numpy():
        group = (shared == mask).all(axis=1)
        old, new, studies = known[group][:, mask], offered[:, mask], keys[group]
        old_sums, new_sums = old.sum(axis=1), new.sum(axis=1)
        found.twins.update(_equal(studies, old_sums, new_sums))
        is_figure = (old != 0) & figures[mask]
        enough = ((old != 0) & tells[mask]).sum(axis=1) >= FEWEST_TELLING
        for left_out in range(old.shape[1]):
            old_rest, new_rest = old_sums - old[:, left_out], new_sums - new[:, left_out]
            near = np.isin(old_rest, new_rest)
            near[near] = _of_one_study(studies[near], old_rest[near])
            close = near & is_figure[:, left_out] & enough
            found.near.update(_equal(studies[near], old_rest[near], new_rest))
            found.close.update(_equal(studies[close], old_rest[close], new_rest))
    return found


def _equal(keys: np.ndarray, old: np.ndarray, new: np.ndarray) -> dict[str, int]:
    """For each key, the first new row with the same sum. Blanks alone do not count as equal."""
    sums, first = np.unique(new, return_index=True)
    same = np.isin(old, sums) & (old != 0)
    return dict(zip(keys[same], first[np.searchsorted(sums, old[same])].tolist(), strict=True))


def _of_one_study(keys: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return pd.Series(keys).groupby(sums).transform("nunique").to_numpy() == 1
