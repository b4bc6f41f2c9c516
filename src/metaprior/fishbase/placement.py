"""What a study takes from its species: a place in the taxonomy, and the moderators."""

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.fishbase.lengths import length_types
from metaprior.fishbase.names import SpeciesNames
from metaprior.fishbase.traits import LINF, RANKS, SPECIES, Trait, trait_held_by
from metaprior.registry.contents import table_of
from metaprior.registry.store import Store
from metaprior.tables.labels import folded, levels_of
from metaprior.tables.numbers import numbers_in

SHARKS, OTHERS = "sharks and rays", "other fishes"
STUDIED = "studied"
SHARK_CLASSES = ("elasmobranchii", "holocephali", "chondrichthyes")


def require_placeable(store: Store) -> None:
    """A user's rows are checked as they go in, since one with no place would block every prior."""
    trait, species = trait_held_by(store.name), Store(store.db, SPECIES)
    if trait and species.revision().number:
        placed(trait, table_of(store.contents()), taxa_of(table_of(species.contents())), None)


def taxa_of(species: pd.DataFrame) -> pd.DataFrame:
    """The table of species, complete. One that a user added takes its ranks from its genus."""
    taxa = species.dropna(subset="species").reset_index(drop=True)
    first_words = taxa["species"][taxa["genus"].isna()].str.replace(r"\s.*", "", regex=True)
    taxa["genus"] = taxa["genus"].fillna(first_words.str.capitalize())
    for rank in RANKS[:-1]:
        codes, spellings = levels_of(taxa[rank])
        taxa[rank] = pd.array(spellings, dtype="str").take(codes, allow_fill=True)
    for rank in ("family", "order", "class", "measure"):
        if taxa[rank].hasnans:
            taxa[rank] = taxa[rank].fillna(taxa.groupby("genus")[rank].transform("first"))
    # With no family on record, a genus stands alone rather than among strangers.
    taxa["family"] = taxa["family"].fillna("family of " + taxa["genus"])
    taxa["order"] = taxa["order"].fillna("order of " + taxa["family"])
    taxa["lmax"] = numbers_in(taxa, "lmax")
    if (bad := taxa["lmax"] <= 0).any():
        raise MetapriorError(
            f"In {SPECIES}, lmax is not above 0 for id {taxa['id'][bad].iloc[0]}. Update that row."
        )
    shark = taxa["class"].astype("str").str.lower().isin(SHARK_CLASSES)
    return taxa.assign(clade=np.where(shark, SHARKS, OTHERS))


def placed(
    trait: Trait, rows: pd.DataFrame, taxa: pd.DataFrame, growth: pd.DataFrame | None
) -> pd.DataFrame:
    """The rows, with the columns that the models read. `growth` has the placed Linf rows."""
    columns = [*RANKS, "lmax", "clade"] if trait.sharks_apart else [*RANKS, "lmax"]
    fish = taxa[[*columns, "measure"]].take(_positions(trait, rows, taxa)).set_axis(rows.index)
    rows = rows.assign(**fish[columns])
    if trait.length_type:
        _require_comparable(trait, rows, fish["measure"].fillna("TL"))
    if growth is None:
        return rows
    studied = np.where(rows["species"].isin(growth["species"]), STUDIED, "unstudied")
    return rows.assign(size=sizes(rows, growth), growth=studied)


def sizes(fish: pd.DataFrame, growth: pd.DataFrame) -> np.ndarray:
    """The geometric mean of a species' maximum length and each source's asymptotic length.

    The record length alone overstates a species that is often fished. A study's own source is left
    out, since a new study will not have given its Linf either.
    """
    logs = np.log(growth[LINF.name].astype(float))
    by_source = logs.groupby([growth["species"], growth["source"].map(folded)]).mean()
    totals = by_source.groupby("species").agg(["sum", "size"])
    total, count = totals.reindex(fish["species"], fill_value=0).to_numpy(float).T
    if "source" in fish:
        own = by_source.reindex([fish["species"], fish["source"].map(folded)]).to_numpy()
        total, count = total - np.nan_to_num(own), np.where(np.isnan(own), count, count - 1)
    lmax = fish["lmax"].to_numpy(float)
    return np.where(count > 0, np.exp((total + np.log(lmax)) / (count + 1)).round(3), lmax)


def _require_comparable(trait: Trait, rows: pd.DataFrame, measure: pd.Series) -> None:
    """A user's own lengths, which have no `reported` value, never met the import's checks."""
    own = rows.assign(measure=measure)[rows["reported"].isna()]
    types = length_types(own["reported_type"])
    faults = {
        "is of another length type. Convert it, and keep the original in `reported`": (
            types.notna() & (types != own["measure"])
        ),
        f"is too long for its species. Give it in cm, or update lmax in {SPECIES}": (
            own[trait.name] > trait.most_lmax * own["lmax"]
        ),
    }
    for fault, bad in faults.items():
        if bad.any():
            row = own[bad].iloc[0]
            raise MetapriorError(
                f"{trait.collection} holds {row.species} as {row.measure} in cm, but row {row.id} "
                f"{fault}."
            )


def _positions(trait: Trait, rows: pd.DataFrame, taxa: pd.DataFrame) -> np.ndarray:
    """Each row's species by its name or, if a newer release has renamed it, by its code."""

    def look_up(column: str, known: str) -> pd.Series:
        keys = taxa[known].drop_duplicates(keep=False)
        return rows[column].map(pd.Series(keys.index, keys))

    found = look_up("species", "species")
    if found.hasnans:
        names = SpeciesNames(taxa)
        found = found.fillna(rows["species"][found.isna()].map(names.position).astype(float))
        found = found.fillna(look_up("species_code", "id"))
    if found.hasnans:
        row = rows[found.isna()].iloc[0]
        raise MetapriorError(
            f"Row {row.id} of {trait.collection} cannot be placed. {names.miss(str(row.species))} "
            f"Correct the row, or add the species to {SPECIES}."
        )
    return found.to_numpy(int)
