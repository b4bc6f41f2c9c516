"""One model over the taxonomy, and the priors that it gives for species."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from metaprior import __version__
from metaprior.common.arrays import Floats
from metaprior.fishbase.kept_fits import KeptFit
from metaprior.fishbase.traits import RANKS
from metaprior.inference.locations import NEW
from metaprior.model import Fit, Model
from metaprior.prediction.predictor import Priors
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import LOG
from metaprior.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class TaxonomicModel:
    """Studies that are fitted together."""

    model: Model
    file: Path | None = None
    """Where the fit is kept between runs."""

    @cached_property
    def fit(self) -> Fit:
        return self._kept.fit(self.model)

    def predict(self, fish: pd.DataFrame) -> Priors:
        """For a new study of each species. `fish` has their ranks and moderators."""
        known = self.relatives(fish) > 0
        at = {rank: fish[rank].where(known[rank]) for rank in RANKS}
        moderators = fish[list(self.model.spec.design.variables)]
        return self._thin_fit.predict_priors(moderators.assign(**at))

    def relatives(self, fish: pd.DataFrame) -> pd.DataFrame:
        """The number of rows in each species' order, family, genus and in the species itself."""
        both = pd.concat([self.model.data[list(RANKS)], fish[list(RANKS)]])
        counts, codes, rows = {}, np.zeros(len(both), dtype=int), self.model.spec.rows
        for rank in RANKS:
            codes = pd.factorize(codes * len(both) + pd.factorize(both[rank])[0])[0]
            counts[rank] = np.bincount(codes[:rows], minlength=len(both))[codes[rows:]]
        return pd.DataFrame(counts, fish.index)

    def own_shares(self, priors: Priors) -> Floats:
        """The weight of a species' own studies in the centre of its prior; relatives have the rest.

        It is the precision of those studies times the posterior variance of the species' mean.
        """
        spec, sds = self.model.spec, priors.posterior.sds
        names = [group.name for group in spec.groups]
        shares = np.zeros(len(priors))
        if "species" not in names:
            return shares
        level = names.index("species")
        variance = spec.tau(sds)[:, None] ** 2 + spec.sampling_variance(sds)
        precision: Floats = 1 / variance
        species, between = spec.groups[level].codes, spec.tau(sds) ** 2
        if "source" in names:
            source, spread = spec.groups[-1], spec.group_sds(sds)[:, -1] ** 2
            precision = 1 / (1 / _sums(precision, source.codes) + spread[:, None])
            species, between = species[source.first], between + spread
        precision = _sums(precision, species)
        codes, mixtures = priors.locations.known[level], priors.mixtures
        studied = codes != NEW
        of_mean = mixtures.sds[studied] ** 2 - between[mixtures.nodes]
        own = precision[mixtures.nodes][:, codes[studied]].T
        shares[studied] = (of_mean * own) @ mixtures.weights
        return np.clip(shares, 0, 1)

    @cached_property
    def _thin_fit(self) -> Fit:
        return self._kept.fit(self.model, thin=True)

    @cached_property
    def _kept(self) -> KeptFit:
        sources = self.model.provenance.sources
        key = repr((__version__, sources.formula, sources.priors, sources.data_hash))
        if self.file and (kept := KeptFit.load(self.file, key)):
            return kept
        kept = KeptFit.of(self.model.fit(seed=0, progress=False))
        if self.file:
            kept.save(self.file, key)
        return kept


def each_prior(priors: Priors, quantities: list[str], notes: list[tuple[str, ...]]) -> list[Prior]:
    """`list(priors)` under other labels. Rows with the same ranks known share all but numbers."""
    frame, mixtures = priors.frame, priors.mixtures
    blanks = frame.isna().sum(axis=1).tolist()
    patterns = {count: priors[blanks.index(count)] for count in set(blanks)}
    columns = [[(name, cell) for cell in frame[name].tolist()] for name in frame]
    found = []
    for row, at in enumerate(zip(*columns, strict=True)):
        like = patterns[blanks[row]]
        distribution = Distribution.normals(
            mixtures.weights, mixtures.means[row], mixtures.sds[row], LOG, like.distribution.tails
        )
        found.append(
            Prior(
                distribution,
                link=like.link,
                units=like.units,
                quantity=quantities[row],
                sources=replace(like.sources, at=at[: len(at) - blanks[row]]),
                notes=notes[row] + like.notes,
            )
        )
    return found


def _sums(values: Floats, codes: np.ndarray) -> Floats:
    """Each row of `values`, summed by group."""
    return np.array([np.bincount(codes, row) for row in values])
