"""A pilot's posterior as the joint prior of a Bambi model.

One vector, `pilot_scores`, has the mixture's density. Each carried parameter is a function of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from metaprior.bridge.guarded import KEPT
from metaprior.bridge.pieces import WHOLE, Choice
from metaprior.bridge.priors import Tensor, make_coefficient, named_term
from metaprior.common.arrays import Floats, Integers
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.informed.pilots.correspondence import Correspondence
from metaprior.informed.pilots.free import Free
from metaprior.informed.pilots.mapping import Mapped
from metaprior.informed.pilots.modes import pieces_of
from metaprior.informed.pilots.normals import Likelihood, Normals
from metaprior.priors.distributions.links import LOG, LOGIT, Link

SCORES = "pilot_scores"
WEIGHT = "pilot_weight"
"""Under a robust prior, the probability that the pilot applies, given the parameters."""
FREE = "free_scores"
_FREE_SD = 10.0
"""Chains start within 1 of 0, which is then a tenth of the way across these wide priors."""


def spread_scale(name: str) -> Link:
    """`psi`, the share that is not a structural zero, is the one parameter with two bounds."""
    return LOGIT if name == "psi" else LOG


@dataclass(frozen=True, eq=False)
class Carried:
    """`informative` is the distribution of the equations' left sides, and then of the spreads."""

    equations: Correspondence
    terms: tuple[str, ...]
    """The term of each of the main study's coefficients."""
    own: Mapping[str, list[Hyperprior]]
    """Each term's other priors, of which those that the user gave are used."""
    free: Free | None
    spreads: tuple[str, ...]
    informative: Normals
    vague: Normals
    robust: float
    mapping: Mapped
    likelihood: Likelihood | None
    """Roughly, the main study's for the equations' left sides."""

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """The carried values are `mean + factor @ pilot_scores`.

        Along these axes both the prior and the likelihood are about uncorrelated, whatever the
        moderators' origins and units. Chains start within 1 of 0, which is near the posterior.
        """
        mean, factor = self.informative.mean, np.linalg.cholesky(self.informative.covariance)
        count, design = len(self.equations.solved), self._likelihood_of(mean, factor).design
        factor[:, :count] = (
            factor[:, :count] @ np.linalg.eigh((design.T @ design)[:count, :count])[1]
        )
        start = (self.vague if self.robust else self.informative).standardised(mean, factor)
        own = self._likelihood_of(mean, factor)
        variances = 1 / (1 / np.diag(start.covariance) + (own.design**2).sum(axis=0))
        centre = variances * (own.design.T @ own.response)
        return mean + factor @ centre, factor * np.sqrt(variances)

    @cached_property
    def scores(self) -> Normals:
        """With the vague component last."""
        whole = self.informative.mixed(self.vague, self.robust) if self.robust else self.informative
        return whole.standardised(*self.frame)

    @cached_property
    def pieces(self) -> Integers:
        """For each component of `scores`, the piece with which it is sampled."""
        informative = self.informative.standardised(*self.frame)
        pieces = pieces_of(informative, self._likelihood_of(*self.frame))
        return np.append(pieces, pieces.max() + 1) if self.robust else pieces

    def bambi_priors(self) -> dict[str, bambi.Prior]:
        columns = np.flatnonzero(self.equations.left.any(axis=0))
        used = {self.terms[j] for j in (*columns, *(self.free.given if self.free else ()))}
        priors = {term: bambi.Prior("Pilot", dist=Term(self, term)) for term in used}
        for name in self.spreads:
            sd = bambi.Prior("Pilot", dist=DataScale(self, name))
            priors[name] = bambi.Prior("Normal", mu=0, sigma=sd) if "|" in name else sd
        return priors

    def value(self, row: int) -> Tensor:
        """One of the carried values, in the PyMC model that is open."""
        model, (mean, factor) = pm.modelcontext(None), self.frame
        if SCORES not in model.named_vars:
            self._make_scores()
        return mean[row] + pt.sum(factor[row] * model[SCORES])

    def coefficient(self, column: int) -> Tensor:
        """A term may need a coefficient of one that Bambi has yet to build, so each is kept."""
        solved, left = self.equations.solved, self.equations.left
        if column in solved:
            row = solved.index(column)
            others = [j for j in np.flatnonzero(left[row]) if j != column]
            return self.value(row) - sum(left[row, j] * self.coefficient(int(j)) for j in others)
        if self.free and column in self.free.columns:
            return self._free_coefficient(self.free, self.free.columns.index(column))
        term = self.terms[column]
        model, place = pm.modelcontext(None), column - self.terms.index(term)
        if (name := f"{term}_free_{place}") in model.named_vars:
            return model[name]
        return make_coefficient(self.own[term][place], name)

    def _free_coefficient(self, free: Free, row: int) -> Tensor:
        model = pm.modelcontext(None)
        if FREE not in model.named_vars:
            model.add_coord(f"{FREE}_dim", range(len(free.columns)))
            pm.Normal(FREE, 0, _FREE_SD, dims=f"{FREE}_dim")
        known = [*map(self.value, range(len(self.equations.solved)))]
        known += map(self.coefficient, free.given)
        noise = pt.sum(free.factor[row] / _FREE_SD * model[FREE])
        return free.base[row] + pt.sum(free.slopes[row] * pt.stack(known)) + noise

    def _likelihood_of(self, mean: Floats, factor: Floats) -> Likelihood:
        """Of z, where the carried values are `mean + factor @ z`. It is flat if none is known."""
        if self.likelihood is None:
            return Likelihood(np.zeros((1, len(mean))), np.zeros(1))
        count = len(self.equations.solved)
        return self.likelihood.standardised(mean[:count], factor[:count])

    def _make_scores(self) -> None:
        # Bambi drops the draws of a variable whose dimension has no name.
        size, dim = len(self.frame[0]), f"{SCORES}_dim"
        pm.modelcontext(None).add_coord(dim, range(size))
        if len(self.scores.weights) == 1:
            pm.Normal(SCORES, self.scores.mean, np.sqrt(np.diag(self.scores.covariance)), dims=dim)
            return
        count, inputs = int(self.pieces.max()) + 1, [np.zeros(size), np.array(WHOLE)]
        if count > 1:
            inputs[1] = pytensor.shared(inputs[1], name=f"{SCORES} piece")
        scores = pm.CustomDist(
            SCORES, *inputs, logp=self._logp, random=self._random, signature="(n),()->(n)", dims=dim
        )
        if count > 1:
            scores.tag.choice = Choice(inputs[1], count)
        if self.robust:
            parts = self._log_parts(scores)
            pm.Deterministic(WEIGHT, pt.exp(pt.logsumexp(parts[:-1]) - pt.logsumexp(parts)))

    def _log_parts(self, z: Tensor) -> Tensor:
        inverses, heights = self.scores.whitening()
        own = pt.sum(inverses * (z[..., None, :] - self.scores.means)[..., None, :], axis=-1)
        return heights - 0.5 * pt.sum(own**2, axis=-1)

    def _logp(self, z: Tensor, _: Tensor, piece: Tensor) -> Tensor:
        """A piece keeps its prior weight, so that the runs can be weighed against each other."""
        kept = pt.eq(piece[..., None], WHOLE) | pt.eq(piece[..., None], self.pieces)
        return pt.logsumexp(self._log_parts(z) + pt.where(kept, 0, -np.inf), axis=-1)

    def _random(self, _: Floats, __: Integers, rng: np.random.Generator, size: Any) -> Floats:
        return self.scores.draw(() if size is None else tuple(size), rng)


@dataclass(frozen=True)
class Term:
    carried: Carried
    term: str

    def __call__(self, name: str, dims: list[str] | None = None) -> Tensor:
        columns = [j for j, term in enumerate(self.carried.terms) if term == self.term]
        return named_term(name, [self.carried.coefficient(j) for j in columns], dims)


@dataclass(frozen=True)
class DataScale:
    carried: Carried
    key: str

    def __call__(self, name: str, dims: list[str] | None = None) -> Tensor:
        row = len(self.carried.equations.solved) + self.carried.spreads.index(self.key)
        value = (pt.sigmoid if spread_scale(self.key) is LOGIT else pt.exp)(self.carried.value(row))
        if "|" not in self.key:
            pm.Deterministic(KEPT + name, value)
        return named_term(name, [value], dims)
