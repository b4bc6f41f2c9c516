"""A pilot's posterior as the joint prior of a Bambi model.

One vector, `pilot_scores`, has the mixture's density. Each carried parameter is a function of it.

Where the pilot is much more precise than the main study, its mode is a narrow well. Chains that
all miss it, or all stay in it, agree with each other. So the sampler takes the mixture in pieces,
each of which leaves the posterior one mode.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special

from metaprior.bridge.guarded import KEPT
from metaprior.bridge.priors import make_coefficient, named_term
from metaprior.common.arrays import Floats, Integers, log_sum_exp
from metaprior.common.errors import MetapriorError
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.informed.defaults import invariant_defaults
from metaprior.informed.pilots.matching.equations import Correspondence
from metaprior.informed.pilots.matching.pair import Mapped, Pair, mapping_of
from metaprior.informed.pilots.matching.working_regression import WorkingRegression, residuals_on
from metaprior.informed.pilots.normal_mixture import NormalMixture
from metaprior.informed.pilots.parameter_draws import spread_link
from metaprior.priors.distributions.links import LOGIT
from metaprior.priors.distributions.pieces import DEEPEST_VALLEY, WHOLE, Choice
from metaprior.priors.exports.pymc_transforms import Tensor

SCORES = "pilot_scores"
WEIGHT = "pilot_weight"  # The probability that the pilot applies, under a robust prior.
FREE = "free_scores"
_FREE_SD = 10.0  # Chains start within 1 of 0: a tenth of the way across these wide priors.
_PATH = np.append(0, np.geomspace(1e-3, 1, 60))  # Out of the well, in steps that are finest there.


@dataclass(frozen=True, eq=False)
class OpenCoefficients:
    """These `columns` are `base + slopes @ known + factor @ z`, with z standard normal.

    The known values are the equations' left sides, and then the coefficients in `given`.
    """

    columns: list[int]
    given: list[int]
    base: Floats
    slopes: Floats
    factor: Floats


@dataclass(frozen=True, eq=False)
class CarriedPrior:
    """`informative` is the distribution of the equations' left sides, and then of the spreads."""

    equations: Correspondence
    terms: tuple[str, ...]
    """The term of each of the main study's coefficients."""
    own: Mapping[str, list[Hyperprior]]
    """The priors that the user gave, by term."""
    free: OpenCoefficients | None
    spreads: tuple[str, ...]
    informative: NormalMixture
    vague: NormalMixture
    robust: float
    mapping: Mapped
    likelihood: WorkingRegression
    """Roughly, the main study's for the equations' left sides."""

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """The carried values are `mean + factor @ pilot_scores`.

        Along these axes both the prior and the likelihood are about uncorrelated, whatever the
        moderators' origins and units. Chains start within 1 of 0, which is near the posterior.
        """
        mean, factor = self.informative.mean, np.linalg.cholesky(self.informative.covariance)
        count, x = len(self.equations.solved), self.likelihood.standardised(mean, factor).design
        factor[:, :count] = factor[:, :count] @ np.linalg.eigh((x.T @ x)[:count, :count])[1]
        start = (self.vague if self.robust else self.informative).standardised(mean, factor)
        own = self.likelihood.standardised(mean, factor)
        variances = 1 / (1 / np.diag(start.covariance) + (own.design**2).sum(axis=0))
        centre = variances * (own.design.T @ own.response)
        return mean + factor @ centre, factor * np.sqrt(variances)

    @cached_property
    def scores(self) -> NormalMixture:
        """With the vague component last."""
        whole = self.informative.mixed(self.vague, self.robust) if self.robust else self.informative
        return whole.standardised(*self.frame)

    @cached_property
    def pieces(self) -> Integers:
        """For each component of `scores`, the piece with which it is sampled."""
        informative = self.informative.standardised(*self.frame)
        pieces = _beyond_valley(informative, self.likelihood.standardised(*self.frame))
        return np.append(pieces, pieces.max() + 1) if self.robust else pieces

    def bambi_priors(self) -> dict[str, bambi.Prior]:
        columns = np.flatnonzero(self.equations.left.any(axis=0))
        used = {self.terms[j] for j in (*columns, *(self.free.given if self.free else ()))}
        priors = {term: bambi.Prior("Pilot", dist=partial(self._term, term)) for term in used}
        for name in self.spreads:
            sd = bambi.Prior("Pilot", dist=partial(self._spread, name))
            priors[name] = bambi.Prior("Normal", mu=0, sigma=sd) if "|" in name else sd
        return priors

    def _term(self, term: str, name: str, dims: list[str] | None = None) -> Tensor:
        columns = [j for j, own in enumerate(self.terms) if own == term]
        return named_term(name, [self._coefficient(j) for j in columns], dims)

    def _spread(self, key: str, name: str, dims: list[str] | None = None) -> Tensor:
        row = len(self.equations.solved) + self.spreads.index(key)
        inverse = pt.sigmoid if spread_link(key) is LOGIT else pt.exp
        value = inverse(self._value(row))
        if "|" not in key:
            pm.Deterministic(KEPT + name, value)
        return named_term(name, [value], dims)

    def _value(self, row: int) -> Tensor:
        """One of the carried values, in the PyMC model that is open."""
        model, (mean, factor) = pm.modelcontext(None), self.frame
        if SCORES not in model.named_vars:
            self._make_scores()
        return mean[row] + pt.sum(factor[row] * model[SCORES])

    def _coefficient(self, column: int) -> Tensor:
        """A term may need a coefficient of one that Bambi has yet to build, so each is kept."""
        solved, left = self.equations.solved, self.equations.left
        if column in solved:
            row = solved.index(column)
            others = [j for j in np.flatnonzero(left[row]) if j != column]
            return self._value(row) - sum(left[row, j] * self._coefficient(int(j)) for j in others)
        if self.free and column in self.free.columns:
            return self._free_coefficient(self.free, self.free.columns.index(column))
        term = self.terms[column]
        model, place = pm.modelcontext(None), column - self.terms.index(term)
        if (name := f"{term}_free_{place}") in model.named_vars:
            return model[name]
        return make_coefficient(self.own[term][place], name)

    def _free_coefficient(self, free: OpenCoefficients, row: int) -> Tensor:
        model = pm.modelcontext(None)
        if FREE not in model.named_vars:
            model.add_coord(f"{FREE}_dim", range(len(free.columns)))
            pm.Normal(FREE, 0, _FREE_SD, dims=f"{FREE}_dim")
        known = [*map(self._value, range(len(self.equations.solved)))]
        known += map(self._coefficient, free.given)
        noise = pt.sum(free.factor[row] / _FREE_SD * model[FREE])
        return free.base[row] + pt.sum(free.slopes[row] * pt.stack(known)) + noise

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


def carried_prior(pair: Pair, own: Mapping[str, list[Hyperprior]]) -> CarriedPrior:
    equations, terms, pilot = pair.equations, pair.main.design.terms, pair.pilot
    if not (equations.solved or pair.spreads):
        raise MetapriorError("The other priors leave the pilot nothing to inform.")
    free, spreads = _open_coefficients(pair), tuple(pair.spreads.values())
    words = mapping_of(pair)
    mixtures = pair.carried(pilot.informative), pair.carried(pilot.vague)
    return CarriedPrior(
        equations, terms, own, free, spreads, *mixtures, pilot.robust, words, pair.likelihood
    )


def _open_coefficients(pair: Pair) -> OpenCoefficients | None:
    """Wide priors for the coefficients that a pilot leaves open, in terms that it partly informs.

    A prior for each by itself would hold where the moderators are 0: a new species would have to
    agree with the others in the year 0. So they get the model's whole default prior, which depends
    on no origin or coding, conditional on the known coefficients. None if no term is partly open.
    """
    terms, equations, given = pair.main.design.terms, pair.equations, pair.given
    touched = {terms[j] for j in np.flatnonzero(equations.left.any(axis=0))}
    unsolved = [j for j in range(len(terms)) if j not in equations.solved]
    is_given = np.array([terms[j] in given for j in unsolved], dtype=bool)
    is_free = np.array([terms[j] in touched for j in unsolved], dtype=bool) & ~is_given
    if not is_free.any():
        return None
    rows, centres = _default_prior(pair)
    carried, rest = equations.split(rows)
    # The other terms get their share of this prior from the model, so here they are integrated out.
    (free,) = residuals_on(rest[:, ~is_free & ~is_given], rest[:, is_free])
    known = np.hstack([carried, rest[:, is_given]])
    q, r = np.linalg.qr(free)
    factor = np.linalg.inv(r)
    columns, givens = (np.array(unsolved)[mask].tolist() for mask in (is_free, is_given))
    return OpenCoefficients(columns, givens, factor @ q.T @ centres, -factor @ q.T @ known, factor)


def _default_prior(pair: Pair) -> tuple[Floats, Floats]:
    """By default, `rows @ coefficients` is about normal around `centres` with an SD of 1."""
    defaults = invariant_defaults(pair.model, pair.model.spread, pair.given)
    terms = dict.fromkeys(pair.main.design.terms)
    priors = [defaults[term].dist for term in terms if term not in pair.given]
    levels = special.ndtr([-1, 0, 1])
    quantiles = [each.distribution.ppf(levels) for prior in priors for each in prior.priors]
    low, middle, high = np.transpose(quantiles)
    sds = (high - low) / 2
    return np.vstack([prior.rows for prior in priors]) / sds[:, None], middle / sds


def _beyond_valley(prior: NormalMixture, likelihood: WorkingRegression) -> Integers:
    """1 for each component that lies beyond a valley, as under a `tau` with a gap, or else 0."""
    # The path ends at the posterior's mode under the widest component.
    widest = np.linalg.slogdet(prior.covariances)[1].argmax()
    mean, factor = prior.means[widest], np.linalg.cholesky(prior.covariances[widest])
    end = mean + factor @ likelihood.standardised(mean, factor).mode
    points = prior.mean + _PATH[:, None] * (end - prior.mean)
    parts = prior.log_parts(points)
    misfits = ((likelihood.response - points @ likelihood.design.T) ** 2).sum(axis=1)
    logs = log_sum_exp(parts) - misfits / 2
    rims = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1])
    if (rims - logs).max() <= DEEPEST_VALLEY:
        return np.zeros(len(prior.weights), dtype=int)
    shares = parts - log_sum_exp(parts)[:, None]
    return (shares[-1] > shares[0]).astype(int)
