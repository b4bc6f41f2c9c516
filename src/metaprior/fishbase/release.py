"""A FishBase release as collections of the registry."""

import os
import sys

import pandas as pd

from metaprior.fishbase.conflicts import with_maxima_settled, with_too_long_marked
from metaprior.fishbase.from_registry import RegistryLike, opened
from metaprior.fishbase.lengths import species_table
from metaprior.fishbase.placement import placed, taxa_of
from metaprior.fishbase.records import comparable_rows
from metaprior.fishbase.snapshot import Snapshot, read_snapshot
from metaprior.fishbase.traits import LEFT_OUT, LINF, SPECIES, TRAITS
from metaprior.registry.contents import Metadata
from metaprior.registry.draft import Change

LICENCE = "CC BY-NC"
TERMS = (
    "FishBase (Froese and Pauly, editors, www.fishbase.org) is under the Creative Commons "
    f"Attribution-NonCommercial licence ({LICENCE}). Do not use it commercially. Cite FishBase "
    "with its version, and each record that you rely on by its own reference."
)
RULES = 2
"""Raise this when the same release would give other rows. The log then tells the imports apart."""
DESCRIPTION = (
    "Lengths are total length, or disc width where `measure` is WD. `lmax` is the maximum length "
    "of the larger sex."
)
LEFT_OUT_COLUMNS = [
    *("id", "trait", "species", "reason", "reported", "reported_type"),
    *("source", "sex", "locality", "species_code", "note"),
]


def import_release(
    source: str | os.PathLike | None = None,
    release: str | None = None,
    registry: RegistryLike = None,
    *,
    timeout: float = 30,
    progress: bool = True,
    dry_run: bool = False,
) -> list[Change]:
    """Put a release of FishBase in the registry, all of it or none, and show its terms.

    Each collection gets at most one new revision. Your own rows, corrections and retractions stay.

    Args:
        source: A folder or URL that holds `species.parquet` and the other tables. By default, the
            published snapshot of `release`.
        release: A year and month, such as `"25.04"`.
        registry: A `Registry` or its path.
        timeout: How many seconds a server may stay silent.
        progress: Whether to show the downloads' progress.
        dry_run: Work out the changes, and write nothing.

    Examples:
        >>> changes = mp.fishbase.import_release("v01.01", registry="fishes.sqlite")
        >>> changes[0].collection, len(changes[0].added)
        ('fishbase-species', 125)
    """
    print(TERMS, file=sys.stderr)
    snapshot = read_snapshot(source, release, timeout, progress=progress)
    message = f"FishBase {snapshot.release} (import rules {RULES})"
    return opened(registry).import_release(collections(snapshot), message, dry_run=dry_run)


def collections(snapshot: Snapshot) -> dict[str, tuple[pd.DataFrame, Metadata]]:
    """The species and Linf come first, since the later collections draw on them."""
    citation = (
        f"Froese, R. and D. Pauly, editors. FishBase, version {snapshot.release}. www.fishbase.org "
        f"({LICENCE})"
    )

    def described(title: str, description: str = DESCRIPTION, **fields: str) -> Metadata:
        title = f"FishBase: {title}"
        credit = {"citation": citation, "licence": LICENCE, "version": snapshot.release}
        return Metadata(title=title, description=description, **credit, **fields)

    species = species_table(snapshot.tables)
    records = {trait: comparable_rows(trait, snapshot.tables, species) for trait in TRAITS}
    species = with_maxima_settled(species, records)
    taxa, left_out = taxa_of(species), []
    found = {SPECIES: (species.reset_index(drop=True), described("every species"))}
    for trait in sorted(TRAITS, key=lambda trait: trait is not LINF):
        rows = with_too_long_marked(trait, records[trait], species)
        out = rows["reason"].notna()
        left_out.append(rows[out].assign(trait=trait.name, id=f"{trait.name}-" + rows["id"][out]))
        growth = found[LINF.collection][0] if trait.uses_size else None
        kept = placed(trait, rows[~out].drop(columns="reason"), taxa, growth)
        # It asks of a user's row only what the table of species cannot supply.
        formula = f"log({trait.name}) ~ 1 + (1|species/source)"
        held = {"quantity": trait.quantity, "column": trait.name, "units": trait.units}
        about = described(trait.quantity, formula=formula, **held)
        found[trait.collection] = (kept.reset_index(drop=True), about)
    dropped = pd.concat(left_out, ignore_index=True)[LEFT_OUT_COLUMNS]
    found[LEFT_OUT] = (dropped, described("the records that were left out", "`reason` says why."))
    return found
