"""One trait across all species: which model serves each of them, and what its prior rests on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError
from metaprior.fishbase.names import SpeciesNames
from metaprior.fishbase.notes import LeftOut, notes_for, quantity_for
from metaprior.fishbase.placement import STUDIED
from metaprior.fishbase.taxonomic_model import TaxonomicModel, each_prior
from metaprior.fishbase.traits import RANKS, Trait
from metaprior.formula.standardised import rank
from metaprior.model import Model
from metaprior.prediction.predictor import Priors
from metaprior.priors.prior import Prior
from metaprior.tables.labels import levels_of
from metaprior.tables.origin import Origin, stamped
from metaprior.tables.select import NOT, selected

LEAST_IN_CLADE, LEAST_STUDIED = 100, 200
"""Fewer species than these are better off borrowing the spreads of the rest."""
NO_LMAX, EVERY_CLADE = "no lmax", "all"

type Key = tuple[str, bool]
"""Which model: its clade, and whether it is the one for species with growth studies."""


@dataclass(frozen=True, eq=False)
class TraitModels:
    trait: Trait
    rows: pd.DataFrame
    """The studies, placed."""
    taxa: pd.DataFrame
    origin: Origin = field(default_factory=Origin)
    notes: tuple[str, ...] = ()
    folder: Path | None = None
    """Where fits are kept between runs."""
    left_out: LeftOut = field(default_factory=dict)
    _fitted: dict[Key, TaxonomicModel] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> SpeciesNames:
        return SpeciesNames(self.taxa)

    def serving(self, fish: pd.DataFrame) -> Iterator[tuple[TaxonomicModel, Integers]]:
        """Each model that these species need, with the positions of those that it serves."""
        clades = fish["clade"] if self._clades_apart else pd.Series(EVERY_CLADE, fish.index)
        clades = clades.where(fish["lmax"].notna(), NO_LMAX)
        sized = clades.isin(self._split_clades) & (fish.get("size", fish["lmax"]) != fish["lmax"])
        for key, served in clades.groupby([clades, sized]).indices.items():
            if key not in self._fitted:
                clade, studied = key
                name = "-".join([self.trait.name, *clade.split()])
                name += f"-{STUDIED}.npz" if studied else ".npz"
                file = self.folder and self.folder / name
                self._fitted[key] = TaxonomicModel(self._model(*key), file)
            yield self._fitted[key], served

    def priors(self, positions: Integers) -> list[Prior]:
        found: dict[int, Prior] = {}
        for fish, predicted, basis in self._predicted(positions):
            notes = [own + self.notes for own in notes_for(self.trait, fish, basis, self.left_out)]
            priors = each_prior(predicted, quantity_for(self.trait, fish), notes)
            found.update(zip(fish.index.tolist(), priors, strict=True))
        return [found[row] for row in range(len(positions))]

    def table(self, positions: Integers) -> pd.DataFrame:
        parts = [priors.summary().join(basis) for _, priors, basis in self._predicted(positions)]
        return pd.concat(parts).sort_index()

    def _predicted(
        self, positions: Integers
    ) -> Iterator[tuple[pd.DataFrame, Priors, pd.DataFrame]]:
        """For each model: its species, indexed by their places, their priors and the basis."""
        asked = self.taxa.take(positions).reset_index(drop=True)
        for fitted, served in self.serving(asked):
            fish = asked.take(served)
            predicted = fitted.predict(fish)
            yield fish, predicted, _basis(fitted, fish, predicted, self.left_out)

    @cached_property
    def _clades_apart(self) -> bool:
        if not self.trait.sharks_apart:
            return False
        species = self.rows.dropna(subset="lmax").groupby("clade")["species"].nunique()
        return len(species) > 1 and species.min() >= LEAST_IN_CLADE

    @cached_property
    def _split_clades(self) -> list[str]:
        """The clades in which species with growth studies have a model of their own.

        `size` leaves less unexplained in those species, so one model's spreads would be too wide
        for them and too narrow for the rest.
        """
        if not self.trait.uses_size:
            return []
        rows = self.rows[self.rows["growth"] == STUDIED].dropna(subset="lmax")
        clades = rows["clade"] if self._clades_apart else np.full(len(rows), EVERY_CLADE)
        species = rows["species"].groupby(clades).nunique()
        return species.index[species >= LEAST_STUDIED].tolist()

    def _model(self, clade: str, sized: bool) -> Model:
        if self.rows.empty:
            raise MetapriorError(f"{self.trait.collection} has no studies to give a prior from.")
        where: dict[str, object] = {}
        if clade != NO_LMAX and self.rows["lmax"].hasnans:
            where[f"lmax{NOT}"] = None
        if clade not in (NO_LMAX, EVERY_CLADE):
            where["clade"] = clade
        if sized:
            where["growth"] = STUDIED
        rows, selection = selected(self.rows, where)
        moderators = "1" if clade == NO_LMAX else "log(lmax)"
        if clade != NO_LMAX and self.trait.uses_size and (sized or clade not in self._split_clades):
            # With no growth studies at all, size is lmax over again.
            logs = np.log(rows[["lmax", "size"]].to_numpy())
            if rank(logs - logs.mean(axis=0)) == 2:
                moderators += " + log(size)"
        formula = f"log({self.trait.name}) ~ {moderators} + (1|{'/'.join(RANKS)}/source)"
        origin = replace(self.origin, where=self.origin.where + selection)
        return Model(formula, stamped(rows.copy(deep=False), origin))


def _basis(
    fitted: TaxonomicModel, fish: pd.DataFrame, predicted: Priors, left_out: LeftOut
) -> pd.DataFrame:
    """What each species' prior rests on."""
    counts, data = fitted.relatives(fish), fitted.model.data
    sources = data[["species"]].assign(source=levels_of(data["source"])[0]).drop_duplicates()

    def per_species(names: pd.Series) -> np.ndarray:
        return names.value_counts().reindex(fish["species"], fill_value=0).to_numpy()

    # A rank's rows include those of the ranks below it.
    others = counts[["genus", "family", "order"]].sub(counts["species"], axis=0)
    nearest = np.select(list(others.to_numpy().T > 0), list(others), "all fishes")
    rest = fitted.model.spec.rows - counts["species"]
    return fish[["species", "common_name", "lmax", "measure"]].assign(
        own_share=fitted.own_shares(predicted),
        own_rows=counts["species"],
        own_sources=per_species(sources["species"]),
        noted_rows=per_species(data["species"][data["note"].notna()]),
        left_out_rows=[len(left_out.get(code, ())) for code in fish["id"].tolist()],
        nearest_relatives=nearest,
        relatives_rows=np.select(list(others.to_numpy().T > 0), list(others.to_numpy().T), rest),
    )
