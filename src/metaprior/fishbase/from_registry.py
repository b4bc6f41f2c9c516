"""Reading a trait from the registry, once for each state of the registry's file."""

import os
import warnings
from collections.abc import Callable, Container
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.fishbase.notes import OLD_READING, Omission, old_import_note
from metaprior.fishbase.placement import placed, sizes, taxa_of
from metaprior.fishbase.trait_models import TraitModels
from metaprior.fishbase.traits import (
    ESTIMATED_LMAX,
    LEFT_OUT,
    LINF,
    RANKS,
    SPECIES,
    TRAITS,
    Trait,
    trait_held_by,
    trait_named,
)
from metaprior.priors.prior import Prior
from metaprior.registry.catalogue import Catalogue
from metaprior.registry.contents import Contents, origin_in, table_of
from metaprior.registry.edits import IMPORT
from metaprior.registry.intake import offer_of, rows_of
from metaprior.tables.labels import values_of
from metaprior.tables.select import Where, selected

type RegistryLike = Catalogue | str | os.PathLike | None


class OldImportWarning(UserWarning):
    """The collections were imported by a metaprior that misread some of FishBase's columns."""


def opened(registry: RegistryLike) -> Catalogue:
    return registry if isinstance(registry, Catalogue) else Catalogue(registry)


def models_of(
    given: RegistryLike, name: str, where: Where | None, revision: int | None
) -> TraitModels:
    registry, trait = opened(given), trait_named(name)
    names = (trait.collection, SPECIES, LINF.collection)
    if not set(names) <= set(registry.names()):
        raise MetapriorError(
            f"FishBase is not in the registry at {registry.path}. Import it once with "
            "`metaprior registry fishbase`, or with mp.fishbase.import_release()."
        )
    # The file's time tells a registry that was replaced from one with the same revision numbers.
    state = (registry.path.stat().st_mtime_ns, *(registry.head(name).number for name in names))
    wanted = tuple((key, tuple(values_of(values))) for key, values in dict(where or {}).items())
    models = _read_models(registry.path, state, trait, wanted, revision)
    if _is_old(models.taxa):
        # A table or a fit has no notes to say it in.
        warnings.warn(models.notes[-1], OldImportWarning, stacklevel=3)
    return models


def reader_for(prior: Prior) -> Callable[[Catalogue, str, int | None], Contents] | None:
    """How `verify` reads the studies of a model with the ranks that only the species supply."""
    ranked = "/".join(RANKS[:2]) in str(prior.sources.formula)
    return _placed_contents if ranked and trait_held_by(prior.sources.collection) else None


def import_remark(prior: Prior, registry: Catalogue, *, same_data: bool) -> str | None:
    """What `verify` adds about a prior that rests on FishBase as an earlier metaprior read it."""
    trait, revision = trait_held_by(prior.sources.collection), prior.sources.revision
    if trait is None or revision is None:
        return None
    if _is_old(registry.contents(SPECIES, _as_of(registry, SPECIES, trait, revision)).columns):
        return old_import_note(trait, revision)
    if not same_data and prior.sources.first_format == 1:
        return (
            f"It rests on FishBase as imported by {OLD_READING}. This registry has FishBase with "
            "those faults mended, so predict again."
        )
    return None


def _placed_contents(registry: Catalogue, name: str, revision: int | None) -> Contents:
    """A trait's collection as its models read it, with the ranks of users' rows filled in."""
    contents = registry.contents(name, revision)
    table, _ = _placed(registry, trait_named(name), contents, revision)
    rows, columns, _ = rows_of(offer_of(table), contents.columns)
    return replace(contents, columns=columns, rows=rows)


@lru_cache(maxsize=len(TRAITS))
def _read_models(
    path: Path, state: tuple, trait: Trait, where: tuple, revision: int | None
) -> TraitModels:
    registry = Catalogue(path)
    contents = registry.contents(trait.collection, revision)
    whole, taxa = _placed(registry, trait, contents, revision)
    rows, selection = selected(whole, dict(where))
    origin = replace(origin_in(contents), column=trait.name, where=selection)
    notes: tuple[str, ...] = ()
    # Ranks and lengths come from other collections, which may have been edited since.
    edited = not revision and any(
        _as_of(registry, name, trait, contents.revision) != registry.head(name).number
        for name in (SPECIES, LINF.collection)
    )
    if edited and not whole.equals(_placed(registry, trait, contents, contents.revision)[0]):
        origin = replace(origin, collection=None, revision=None, where=())
        notes = (
            f"This prior rests on revision {contents.revision} of {contents.name}, and on your "
            "later edits to ranks or lengths. To verify it later, keep "
            "mp.fishbase.fit(...).model.data.",
        )
    if _is_old(taxa):
        notes += (old_import_note(trait, contents.revision),)
    folder = None if where or revision else path.with_name(f"{path.name}.fits")
    left_out = _left_out(registry, trait, whole, revision)
    return TraitModels(trait, rows, taxa, origin, notes, folder, left_out)


def _is_old(species_columns: Container[str]) -> bool:
    """The column of estimated maxima came with the right reading of FishBase's columns."""
    return ESTIMATED_LMAX not in species_columns


def _left_out(
    registry: Catalogue, trait: Trait, rows: pd.DataFrame, revision: int | None
) -> dict[str, list[Omission]]:
    """By species' id, the records that are not among `rows`: a user may have put some back."""
    if LEFT_OUT not in registry:
        return {}
    then = _as_of(registry, LEFT_OUT, trait, revision, whole_release=True) if revision else None
    table = table_of(registry.contents(LEFT_OUT, then))
    table = table[table["trait"] == trait.name]
    table = table[~table["id"].str.removeprefix(f"{trait.name}-").isin(rows["id"])]
    found: dict[str, list[Omission]] = {}
    for code, *cells in table[["species_code", *Omission._fields]].to_numpy(object).tolist():
        found.setdefault(code, []).append(Omission(*cells))
    return found


def _placed(
    registry: Catalogue, trait: Trait, contents: Contents, revision: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows and the species, with the other collections as they are or as at `revision`."""

    def other(name: str) -> pd.DataFrame:
        then = _as_of(registry, name, trait, revision) if revision else None
        return table_of(registry.contents(name, then))

    taxa, growth = taxa_of(other(SPECIES)), None
    if trait.uses_size:
        growth = placed(LINF, other(LINF.collection), taxa, None)
        taxa["size"] = sizes(taxa, growth)
    return placed(trait, table_of(contents), taxa, growth), taxa


def _as_of(
    registry: Catalogue, name: str, trait: Trait, revision: int, *, whole_release: bool = False
) -> int | None:
    """Another collection's revision when the trait's was written, or its last of that release."""
    then, other = _log(registry, trait.collection).loc[revision], _log(registry, name)
    # Times are in whole seconds, so the release settles a tie.
    other = other[other["release"] == then["release"]]
    if not whole_release:
        other = other[other["time"] <= then["time"]]
    return max(other.index, default=None)


def _log(registry: Catalogue, name: str) -> pd.DataFrame:
    """A collection's log, with the message of the last import at each revision as `release`."""
    lines = registry.log(name).set_index("revision")
    return lines.assign(release=lines["message"].where(lines["action"] == IMPORT).ffill())
