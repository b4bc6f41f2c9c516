"""Finding a species by its scientific or common name. A near miss is suggested, never picked."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.fishbase.traits import SPECIES
from metaprior.tables.labels import folded

MOST_SUGGESTED = 5
MOST_EXPLAINED = 3
LONGEST = 100
"""No name is longer, and comparing more characters would be slow."""
MISSPELT = 0.8
"""The least similarity of a misspelling. Below it, unrelated Latin names start to match."""


def _key(name: object) -> str:
    """Phylogenies write Clupea_harengus, and word processors curl apostrophes."""
    return folded(str(name).replace("_", " ").replace("’", "'"))


class SpeciesNames:
    """Positions in a table with the columns `id`, `species` and `common_name`."""

    def __init__(self, taxa: pd.DataFrame) -> None:
        self._species: list[str] = taxa["species"].tolist()
        self._common_names: list = taxa["common_name"].tolist()
        self._ids: list[str] = taxa["id"].tolist()
        unique = taxa["species"].reset_index(drop=True).drop_duplicates(keep=False)
        self._exact = dict(zip(unique.tolist(), unique.index.tolist(), strict=True))

    def position(self, name: object) -> int | None:
        """None unless exactly one species has this name."""
        if isinstance(name, str) and name in self._exact:
            return self._exact[name]
        found = self._spellings.get(_key(name), ())
        return found[0] if len(found) == 1 else None

    def positions(self, names: Sequence[object]) -> Integers:
        found = [self.position(name) for name in names]
        missed = [str(name) for name, row in zip(names, found, strict=True) if row is None]
        if missed := list(dict.fromkeys(missed)):
            lines = [self.miss(name) for name in missed[:MOST_EXPLAINED]]
            if rest := missed[MOST_EXPLAINED:]:
                more = counted(len(rest), "more name")
                lines.append(f"{more} cannot be used: {listed(list(map(repr, rest)), 50)}.")
            raise MetapriorError("\n".join(lines))
        return np.array(found, dtype=int)

    def miss(self, name: str) -> str:
        """Why a name gives no species, and what the user may have meant."""
        name = name[:LONGEST]
        key = _key(name)
        if shared := self._spellings.get(key):
            if _key(self._species[shared[0]]) == key:
                ids = listed([self._ids[row] for row in shared])
                return f"{SPECIES} has {name!r} more than once, as ids {ids}. Retract all but one."
            options = listed([self._species[row] for row in shared])
            return f"{name!r} is the name of {len(shared)} species: {options}. Give one of these."
        words = key.split()
        wider = self._spellings.get(" ".join(words[:2]), ()) if len(words) > 2 else ()
        if len(wider) == 1 and _key(self._species[wider[0]]).split() == words[:2]:
            return (
                f"FishBase has no entry {name!r}. Did you mean {self._shown(wider[0])}? That prior "
                "is for the whole species, not for one subspecies or stock."
            )
        if near := self._near(key):
            options = " or ".join(map(self._shown, near[:MOST_SUGGESTED]))
            others = ", among others" if len(near) > MOST_SUGGESTED else ""
            return f"FishBase has no species {name!r}. Did you mean {options}{others}?"
        return f"FishBase has no species {name!r}. Give its current scientific name."

    def _near(self, key: str) -> list[int]:
        """Longer names that hold this one, else misspellings, and the epithet in other genera."""
        if not key:
            return []
        found = [known for known in self._spellings if f" {key} " in f" {known} "]
        if not found:
            found = get_close_matches(key, self._spellings, n=3, cutoff=MISSPELT)
            epithet = key.replace(".", " ").split()[-1]
            moved = [known for known in self._spellings if known.endswith(f" {epithet}")]
            found += sorted(moved, key=lambda known: known[0] != key[0])
        return list(dict.fromkeys(row for known in found for row in self._spellings[known]))

    def _shown(self, row: int) -> str:
        common = self._common_names[row]
        return repr(self._species[row]) + (f" ({common})" if isinstance(common, str) else "")

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        return _rows_by_key(self._common_names) | _rows_by_key(self._species)


def _rows_by_key(names: list) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        if isinstance(name, str):
            rows.setdefault(_key(name), []).append(row)
    return rows
