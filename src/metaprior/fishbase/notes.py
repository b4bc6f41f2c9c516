"""What a species' prior says about itself."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metaprior.common.errors import counted
from metaprior.fishbase.lengths import DISC_WIDTH
from metaprior.fishbase.traits import ESTIMATED_LMAX, LEFT_OUT, SPECIES, Trait

OLD_READING = (
    "an earlier metaprior, which ignored the maximum length of females, trusted a wrong maximum "
    "over the studies, took the wrong flag for a doubtful M, and took compilations for the "
    "sources of maturity"
)


class Omission(NamedTuple):
    """A record that the import left out."""

    id: str
    reported: float
    reason: str


type LeftOut = Mapping[str, list[Omission]]
"""By the id of their species."""


def old_import_note(trait: Trait, revision: int) -> str:
    return (
        f"Revision {revision} of {trait.collection} was imported by {OLD_READING}. Its priors can "
        "be far off. Import FishBase again with `metaprior registry fishbase`, and predict from "
        "the new revision. Your own rows and corrections will stay."
    )


def quantity_for(trait: Trait, fish: pd.DataFrame) -> list[str]:
    """'length at maturity (total length) of Clupea harengus'."""
    names = fish["species"].tolist()
    if not trait.length_type:
        return [f"{trait.quantity} of {name}" for name in names]
    measures = {DISC_WIDTH: "disc width"}
    return [
        f"{trait.quantity} ({measures.get(measure, 'total length')}) of {name}"
        for name, measure in zip(names, fish["measure"].tolist(), strict=True)
    ]


def notes_for(
    trait: Trait, fish: pd.DataFrame, basis: pd.DataFrame, left_out: LeftOut
) -> list[tuple[str, ...]]:
    """What each species' prior rests on, and which of FishBase's figures it does not use."""
    # With no share of 100%, since relatives always count for something.
    share = (100 * basis["own_share"]).round().clip(upper=99).astype(int)
    # Without what is a species' alone, thousands of them get the very same words.
    figures = basis.drop(columns=["species", "common_name", "measure"])
    figures = figures.assign(own_share=share, lmax=basis["lmax"].notna()).astype(object)
    notes = list(map(cache(partial(_on_basis, trait)), figures.itertuples(index=False)))
    # A maximum that the user has since corrected is no longer the estimate.
    for row in np.flatnonzero(fish["lmax"] == fish.get(ESTIMATED_LMAX)).tolist():
        notes[row] += (_overruled(fish.iloc[row]),)
    for row, code in enumerate(fish["id"].tolist()):
        if code in left_out:
            notes[row] += (_omitted(trait, left_out[code]),)
    return notes


def _overruled(species: pd.Series) -> str:
    return (
        f"FishBase's maximum length for this species, {species.reported_lmax:g} cm, fits neither "
        f"its studies nor its relatives. They imply {species.lmax:g} cm, which is used "
        f"instead. If you know the maximum, update lmax in {SPECIES}."
    )


def _omitted(trait: Trait, omissions: list[Omission]) -> str:
    by_reason: dict[str, list[str]] = {}
    for row in omissions:
        value = "" if pd.isna(row.reported) else f" ({row.reported:g} {trait.units})"
        by_reason.setdefault(row.reason, []).append(row.id + value)
    sentences = [f"{', '.join(rows)}: {reason}." for reason, rows in by_reason.items()]
    count = counted(len(omissions), "row")
    return f"The import left out {count} of this species; see {LEFT_OUT}. {' '.join(sentences)}"


def _on_basis(trait: Trait, basis: Any) -> tuple[str, ...]:
    rows = counted(basis.own_rows, "row")
    own = f"{rows} from {counted(basis.own_sources, 'source')}"
    if not basis.own_rows:
        own = "none that can be used" if basis.left_out_rows else "it has none"
    nearest = f"nearest: {counted(basis.relatives_rows, 'row')} in its {basis.nearest_relatives}"
    if basis.nearest_relatives == "all fishes":
        nearest = "none in its order, so other orders"
    found = [
        f"{basis.own_share}% of this prior's centre comes from the species' own studies ({own}) "
        f"and {100 - basis.own_share}% from relatives ({nearest})."
    ]
    if not basis.lmax:
        found.append(
            "FishBase has no maximum length for this species, so this is the model without it, "
            f"which is less precise. If you know it, update lmax in {SPECIES}."
        )
    if basis.noted_rows:
        found.append(
            f"{basis.noted_rows:,} of its {rows} had to be converted or interpreted. "
            f"The note column of {trait.collection} says how."
        )
    return tuple(found)
