"""The outcomes that an arm may give, under fixed true values or under a prior for the truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.planning.outcomes import MOST_EVENTS, Events, Mean, Outcome, Trials, span
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.operations.predictive import Counts, with_error
from metaprior.priors.prior import Prior

MOST_COUNTS = 3000
"""Under a prior, up to this many counts are summed one by one; more are summed in cells."""
_SCORES = np.linspace(-7, 7, 1401)


@dataclass(frozen=True)
class Fixed:
    """Arrays have a row for each true value."""

    outcome: Outcome
    theta: Floats

    def true_quantiles(self, levels: Floats) -> Floats:
        return np.quantile(self.theta, levels)

    def span(self) -> tuple[float, float]:
        low, high = span(self.outcome, *np.sort(self.theta)[[0, -1]])
        return float(low), float(high)

    def outcomes(self) -> Floats:
        """Every count that can occur, in order."""
        lows, highs = span(self.outcome, *[np.unique(self.theta)] * 2)
        lows[1:] = np.maximum(lows[1:], highs[:-1] + 1)
        return np.concatenate([*map(np.arange, lows, highs + 1)])

    @np.errstate(all="ignore")
    def nodes(self) -> tuple[Floats, Floats]:
        """Outcomes and their probabilities."""
        theta = self.theta[:, None]
        if isinstance(self.outcome, Mean):
            density = np.exp(-(_SCORES**2) / 2)
            return theta + self.outcome.se * _SCORES, density / density.sum()
        low, high = span(self.outcome, theta, theta)
        counts = low + np.arange((high - low).max() + 1)
        data = self.outcome.data(np.minimum(counts, high))
        chances = np.exp(data.log_kernel(theta, IDENTITY) + data.log_constant)
        return data.events, np.where(counts <= high, chances, 0.0)

    @np.errstate(all="ignore")
    def cdf(self, y: Floats) -> Floats:
        theta = self.theta[:, None]
        if isinstance(self.outcome, Mean):
            return special.ndtr((y - theta) / self.outcome.se)
        low, high = self.outcome.limits
        inside = (y >= low) & (y < high)
        return np.where(
            inside, self.outcome.data(np.where(inside, y, low)).at_most(theta), y >= high
        )


@dataclass(frozen=True)
class Uncertain:
    """Arrays have one row. True values in each outer `tail` of the prior count as at its edge."""

    outcome: Outcome
    truth: Prior
    tail: float = 1e-7
    cells: int = 2000

    def true_quantiles(self, levels: Floats) -> Floats:
        return self.truth.ppf(levels)

    def span(self) -> tuple[float, float]:
        low, high = span(self.outcome, *self._quantiles[[0, -1]])
        return float(low), float(high)

    def outcomes(self) -> Floats:
        return np.unique(self.nodes()[0])

    def nodes(self) -> tuple[Floats, Floats]:
        return self._nodes

    def cdf(self, y: Floats) -> Floats:
        if not self._few:
            return self._predictive.cdf(y)
        (counts,), (chances,) = self._nodes
        return np.interp(y, [counts[0] - 1, *counts], [0, *np.cumsum(chances)])

    @cached_property
    def _scores(self) -> Floats:
        return np.linspace(1, -1, 21) * special.ndtri(self.tail)

    @cached_property
    def _quantiles(self) -> Floats:
        most = MOST_EVENTS / self.outcome.exposure if isinstance(self.outcome, Events) else np.inf
        return np.minimum(self.truth.ppf(special.ndtr(self._scores)), most)

    @cached_property
    def _few(self) -> bool:
        return self.outcome.discrete and bool(np.ptp(self.span()) < MOST_COUNTS)

    @cached_property
    def _predictive(self) -> Counts | Distribution:
        match self.outcome:
            case Trials(n):
                return Counts(self.truth, n)
            case Events(exposure):
                return Counts(self.truth, None, exposure)
        return with_error(self.truth.distribution, self.outcome.se, IDENTITY)

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        low, high = self.span()
        if self._few and isinstance(self._predictive, Counts):
            counts = np.arange(low, high + 1)
            return counts[None], self._predictive.pmf(counts)[None]
        # The cuts need only be near the outcome's quantiles, since each cell gets its exact mass.
        steady = self.outcome.steady(self.outcome.expected(self._quantiles))
        middle = steady[len(steady) // 2]
        away = np.sign(self._scores) * np.hypot(steady - middle, self._scores)
        scores = np.linspace(self._scores[0], self._scores[-1], self.cells)
        cuts = self.outcome.unsteady(middle + np.interp(scores, self._scores, away))
        cuts = np.unique(np.clip([low, *cuts, high], low, high))
        below = np.append(self._predictive.cdf(cuts[:-1]), 1)
        centres, masses = np.append(low, (cuts[:-1] + cuts[1:]) / 2), np.diff(below, prepend=0)
        if self.outcome.discrete:
            # A cell's middle may fall between two counts, which then share its mass.
            centres[1:] += 0.5
            centres = np.column_stack([np.floor(centres), np.ceil(centres)]).ravel()
            masses = np.repeat(masses / 2, 2)
        return centres[None], masses[None]


type Future = Fixed | Uncertain
