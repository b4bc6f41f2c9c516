"""One model over the taxonomy, its fit as kept between runs, and its priors for species."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import combinations_with_replacement
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import special

from metaprior import __version__
from metaprior.common import files
from metaprior.common.arrays import Floats, read_only
from metaprior.common.errors import MetapriorError
from metaprior.fishbase.traits import RANKS
from metaprior.inference.integration.given_nodes import on_given_nodes
from metaprior.inference.locations import NEW
from metaprior.model import Fit, Model
from metaprior.prediction.predictor import Priors
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import LOG
from metaprior.priors.prior import Prior

THINNING_ERROR = 5e-4
"""The most that thinning was seen to move a quantile, as a share of the 95% interval."""
TAILS = (1, 2, 3, 5)
"""In SDs: where thinning keeps a new study's tail areas, out to well past the 95% interval."""


@dataclass(frozen=True, eq=False)
class KeptFit:
    """Weighted values of the SDs. Given those, all else follows from one pass over the rows."""

    sds: Floats
    weights: Floats
    few: Floats
    """Weights that are 0 for most nodes, yet give the same priors."""
    error: float
    method: str
    reason: str

    @classmethod
    def of(cls, fit: Fit) -> "KeptFit":
        weights = fit.posterior.node_weights
        sds, weights = fit.posterior.sds[weights > 0], weights[weights > 0]
        error = fit.posterior.error + THINNING_ERROR
        return cls(sds, weights, _weights_on_few_nodes(sds, weights), error, fit.method, fit.reason)

    def fit(self, model: Model, *, thin: bool = False) -> Fit:
        weights = self.few if thin else self.weights
        posterior = on_given_nodes(model.spec, self.sds, weights, self.error)
        return Fit(model, posterior, "nuts" if self.method == "nuts" else "quadrature", self.reason)

    def save(self, path: Path, key: str) -> None:
        """If the folder cannot be written, the next run only has to fit again."""
        content = BytesIO()
        np.savez(content, key=key, **vars(self))
        with suppress(OSError, MetapriorError):
            path.parent.mkdir(exist_ok=True)
            files.overwrite(path, content.getvalue())

    @classmethod
    def load(cls, path: Path, key: str) -> "KeptFit | None":
        """None if the file is missing or damaged, or is from other rows."""
        with (
            suppress(OSError, EOFError, ValueError, KeyError, BadZipFile),
            path.open("rb") as file,
            np.load(file) as saved,
        ):
            if saved["key"] == key:
                arrays = (saved[name] for name in ("sds", "weights", "few"))
                return cls(*arrays, *(saved[name].item() for name in ("error", "method", "reason")))
        return None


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
    weights, means, sds = map(read_only, (mixtures.weights, mixtures.means, mixtures.sds))
    found = []
    for row, at in enumerate(zip(*columns, strict=True)):
        like = patterns[blanks[row]]
        distribution = Distribution.normals(
            weights, means[row], sds[row], LOG, like.distribution.tails
        )
        found.append(
            Prior(
                distribution,
                link=like.link,
                units=like.units,
                quantity=quantities[row],
                sources=like.sources.for_study(at[: len(at) - blanks[row]]),
                notes=notes[row] + like.notes,
            )
        )
    return found


def _sums(values: Floats, codes: np.ndarray) -> Floats:
    """Each row of `values`, summed by group."""
    return np.array([np.bincount(codes, row) for row in values])


def _weights_on_few_nodes(sds: Floats, weights: Floats) -> Floats:
    """Weights on about 100 nodes that keep the averages on which a prior depends.

    Those are the moments of the SDs up to the third, on a bounded scale, and the tails that the SDs
    give a new species, genus, family or order. By Caratheodory's theorem k nodes can match k
    averages, and non-negative least squares finds them.
    """
    from scipy.optimize import nnls

    bounded = special.expit(2 * (np.log(sds) - weights @ np.log(sds)))
    centred = (bounded - weights @ bounded).T
    terms = (
        term for n in range(4) for term in combinations_with_replacement(range(len(centred)), n)
    )
    spreads = np.sqrt(np.cumsum(sds.T[::-1] ** 2, axis=0))[2:]
    features = [centred[list(term)].prod(axis=0) for term in terms]
    features += [special.ndtr(-z * (weights @ sd) / sd) for sd in spreads for z in TAILS]
    root = np.sqrt(weights)
    basis = np.linalg.qr((np.array(features) * root).T).Q.T
    few = root * nnls(basis, basis @ root)[0]
    return few / few.sum()
