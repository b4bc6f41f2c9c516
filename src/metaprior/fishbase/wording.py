"""What a species' prior says about itself."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from metaprior.common.errors import counted
from metaprior.fishbase.lengths import DISC_WIDTH
from metaprior.fishbase.traits import ESTIMATED_LMAX, LEFT_OUT, SPECIES, Trait

OLD_READING = (
    "an earlier metaprior, which ignored the maximum length of females, trusted a wrong maximum "
    "over the studies, took the wrong flag for a doubtful M, and took compilations for the "
    "sources of maturity"
)
IMPORT_AGAIN = (
    "Import FishBase again with `metaprior registry fishbase`, and predict from the new revision. "
    "Your own rows and corrections will stay."
)


class Omission(NamedTuple):
    """A record that the import left out."""

    id: str
    reported: float
    reason: str


def old_import_note(trait: Trait, revision: int) -> str:
    return (
        f"Revision {revision} of {trait.collection} was imported by {OLD_READING}. Its priors can "
        f"be far off. {IMPORT_AGAIN}"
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


def notes_on_records(
    trait: Trait, fish: pd.DataFrame, left_out: Mapping[str, list[Omission]]
) -> list[tuple[str, ...]]:
    """For each species, which of FishBase's own figures its prior does not use."""
    # A maximum that the user has since corrected is no longer the estimate.
    estimated = fish["lmax"] == fish.get(ESTIMATED_LMAX)
    overruled = {row.id: (_overruled(row),) for row in fish[estimated].itertuples()}
    return [
        overruled.get(code, ()) + ((_omitted(trait, left_out[code]),) if code in left_out else ())
        for code in fish["id"].tolist()
    ]


def _overruled(species: Any) -> str:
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


def notes_for(trait: Trait, basis: pd.DataFrame) -> list[tuple[str, ...]]:
    # Thousands of species get the very same words.
    @cache
    def notes(
        share: int,
        rows: int,
        sources: int,
        noted: int,
        omitted: int,
        rank: str,
        others: int,
        sized: bool,
    ) -> tuple[str, ...]:
        own = f"{counted(rows, 'row')} from {counted(sources, 'source')}"
        if not rows:
            own = "none that can be used" if omitted else "it has none"
        nearest = f"nearest: {counted(others, 'row')} in its {rank}"
        if rank == "all fishes":
            nearest = "none in its order, so other orders"
        found = [
            f"{share}% of this prior's centre comes from the species' own studies ({own}) and "
            f"{100 - share}% from relatives ({nearest})."
        ]
        if not sized:
            found.append(
                "FishBase has no maximum length for this species, so this is the model without it, "
                f"which is less precise. If you know it, update lmax in {SPECIES}."
            )
        if noted:
            found.append(
                f"{noted:,} of its {counted(rows, 'row')} had to be converted or interpreted. "
                f"The note column of {trait.collection} says how."
            )
        return tuple(found)

    shares = (100 * basis["own_share"]).round().clip(upper=99).astype(int)
    names = [
        "own_rows",
        "own_sources",
        "noted_rows",
        "left_out_rows",
        "nearest_relatives",
        "relatives_rows",
    ]
    columns = [shares, *(basis[name] for name in names), basis["lmax"].notna()]
    return list(map(notes, *(column.tolist() for column in columns)))
