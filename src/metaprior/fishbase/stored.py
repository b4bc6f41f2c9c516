"""Reading a trait from the registry, once for each state of the registry's file."""

import warnings
from collections.abc import Container
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.fishbase.atlas import Atlas
from metaprior.fishbase.placement import placed, sizes, taxa_of
from metaprior.fishbase.traits import (
    ESTIMATED_LMAX,
    LEFT_OUT,
    LINF,
    SPECIES,
    TRAITS,
    Trait,
    trait_named,
)
from metaprior.fishbase.wording import Omission, old_import_note
from metaprior.registry.contents import Contents, frame_of
from metaprior.registry.imports import IMPORT
from metaprior.registry.intake import cells_of, offer_of, rows_of
from metaprior.registry.registry import Registry
from metaprior.tables.origin import Origin
from metaprior.tables.select import Where, selected, values_of


class OldImportWarning(UserWarning):
    """The collections were imported by a metaprior that misread some of FishBase's columns."""


def atlas_of(registry: Registry, trait: Trait, where: Where | None, revision: int | None) -> Atlas:
    names = (trait.collection, SPECIES, LINF.collection)
    if not set(names) <= set(registry.names()):
        raise MetapriorError(
            f"FishBase is not in the registry at {registry.path}. Import it once with "
            "`metaprior registry fishbase`, or with mp.fishbase.import_release()."
        )
    # The file's time tells a registry that was replaced from one with the same revision numbers.
    state = (registry.path.stat().st_mtime_ns, *(registry.head(name).number for name in names))
    wanted = tuple((key, tuple(values_of(values))) for key, values in dict(where or {}).items())
    atlas = _read(registry.path, state, trait, wanted, revision)
    if _is_old(atlas.taxa):
        # A table or a fit has no notes to say it in.
        warnings.warn(atlas.notes[-1], OldImportWarning, stacklevel=3)
    return atlas


def is_old_import(registry: Registry, trait: Trait, revision: int) -> bool:
    species = registry.contents(SPECIES, _as_of(registry, SPECIES, trait, revision))
    return _is_old(species.columns)


def placed_contents(registry: Registry, name: str, revision: int | None) -> Contents:
    """A trait's collection as its models read it, with the ranks of users' rows filled in."""
    contents = registry.contents(name, revision)
    rows = _placed(registry, trait_named(name), contents, revision)[0]
    cells, columns = cells_of(offer_of(rows), contents.columns, ())
    return replace(contents, columns=columns, rows=rows_of(cells, columns, len(rows)))


@lru_cache(maxsize=len(TRAITS))
def _read(path: Path, state: tuple, trait: Trait, where: tuple, revision: int | None) -> Atlas:
    registry = Registry(path)
    contents = registry.contents(trait.collection, revision)

    whole, taxa = _placed(registry, trait, contents, revision)
    rows, selection = selected(whole, dict(where))
    about = contents.metadata
    origin = Origin(
        quantity=about.quantity,
        column=trait.name,
        units=about.units,
        citations=(about.citation,) if about.citation else (),
    )
    notes: tuple[str, ...] = ()
    # Ranks and lengths come from other collections, which may have been edited since.
    edited = any(
        _as_of(registry, name, trait, contents.revision) != registry.head(name).number
        for name in (SPECIES, LINF.collection)
    )
    if (
        revision
        or not edited
        or whole.equals(_placed(registry, trait, contents, contents.revision)[0])
    ):
        origin = replace(
            origin, collection=contents.name, revision=contents.revision, where=selection
        )
    else:
        notes = (
            f"This prior rests on revision {contents.revision} of {contents.name}, and on your "
            "later edits to ranks or lengths. To verify it later, keep "
            "mp.fishbase.fit(...).model.data.",
        )
    if _is_old(taxa):
        notes += (old_import_note(trait, contents.revision),)
    folder = None if where or revision else path.with_name(f"{path.name}.fits")
    left_out = _left_out(registry, trait, whole, revision)
    return Atlas(trait, rows, taxa, origin, notes, folder, left_out)


def _is_old(species_columns: Container[str]) -> bool:
    """The column of estimated maxima came with the right reading of FishBase's columns."""
    return ESTIMATED_LMAX not in species_columns


def _left_out(
    registry: Registry, trait: Trait, rows: pd.DataFrame, revision: int | None
) -> dict[str, list[Omission]]:
    """By species' id, the records that are not among `rows`: a user may have put some back."""
    if LEFT_OUT not in registry:
        return {}
    then = revision and _imported_with(registry, LEFT_OUT, trait, revision)
    contents = registry.contents(LEFT_OUT, then)
    table = frame_of(contents.rows, contents.columns)
    table = table[table["trait"] == trait.name]
    table = table[~table["id"].str.removeprefix(f"{trait.name}-").isin(rows["id"])]
    found: dict[str, list[Omission]] = {}
    for code, *cells in table[["species_code", *Omission._fields]].to_numpy(object).tolist():
        found.setdefault(code, []).append(Omission(*cells))
    return found


def _placed(
    registry: Registry, trait: Trait, contents: Contents, revision: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows and the species, with the other collections as they are or as at `revision`."""

    def table_of(name: str) -> pd.DataFrame:
        then = registry.contents(name, revision and _as_of(registry, name, trait, revision))
        return frame_of(then.rows, then.columns)

    taxa, growth = taxa_of(table_of(SPECIES)), None
    if trait.uses_size:
        growth = placed(LINF, table_of(LINF.collection), taxa, None)
        taxa["size"] = sizes(taxa, growth)
    return placed(trait, frame_of(contents.rows, contents.columns), taxa, growth), taxa


def _as_of(registry: Registry, name: str, trait: Trait, revision: int) -> int | None:
    """The revision that another collection was at when the trait's revision was written."""
    then, other = _log(registry, trait.collection).loc[revision], _log(registry, name)
    # Times are in whole seconds, so the release settles a tie.
    earlier = other.index[(other["time"] <= then["time"]) & (other["release"] == then["release"])]
    return max(earlier, default=None)


def _imported_with(registry: Registry, name: str, trait: Trait, revision: int) -> int | None:
    """Another collection's last revision of the release that the trait's revision is of."""
    then, other = _log(registry, trait.collection).loc[revision], _log(registry, name)
    return max(other.index[other["release"] == then["release"]], default=None)


def _log(registry: Registry, name: str) -> pd.DataFrame:
    """A collection's log, with the message of the last import at each revision as `release`."""
    lines = registry.log(name).set_index("revision")
    return lines.assign(release=lines["message"].where(lines["action"] == IMPORT).ffill())
