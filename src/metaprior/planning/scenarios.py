"""The outcomes that the arms may give, under true values or priors, and how often they succeed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from metaprior.common.arguments import finite
from metaprior.common.arrays import Floats
from metaprior.planning.arms import Arm
from metaprior.planning.outcomes import ArmOutcome, Chances, Span
from metaprior.planning.rules import Curve, Rule, success_bounds
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.operations.predictive import PredictedCounts
from metaprior.priors.prior import Prior

TAILS = (1e-7, 1e-6, 1e-5, 1e-4)
"""A prior's far tails are cut by the least of these that keeps its outcomes within the limit."""
KNOTS = 21
"""The quantiles of the truth that place the cells. Few will do, as each gets its exact mass."""
EVEN_LEVELS = (np.arange(400) + 0.5) / 400
"""Enough quantiles of each truth for the two digits of `most_power` that a message shows."""


@dataclass(frozen=True)
class KnownTruth:
    """Arrays have a row for each true value."""

    outcome: ArmOutcome
    theta: Floats

    def true_quantiles(self, levels: Floats) -> Floats:
        return np.quantile(self.theta, levels)

    def span(self) -> Span:
        low, high = self.outcome.span(*np.sort(self.theta)[[0, -1]])
        return float(low), float(high)

    def counts(self) -> Floats:
        """Every count that can occur, in order."""
        distinct = np.unique(self.theta)
        lows, highs = self.outcome.span(distinct, distinct)
        lows[1:] = np.maximum(lows[1:], highs[:-1] + 1)
        return np.concatenate([*map(np.arange, lows, highs + 1)])

    def chances(self) -> Chances:
        return self.outcome.chances(self.theta[:, None])

    def cdf(self, y: Floats) -> Floats:
        return self.outcome.cdf(y, self.theta[:, None])


@dataclass(frozen=True)
class UncertainTruth:
    """Arrays have one row. True values in each outer `tail` of the prior count as at its edge."""

    outcome: ArmOutcome
    truth: Prior
    tail: float
    cells: int = 2000

    def true_quantiles(self, levels: Floats) -> Floats:
        return self.truth.ppf(levels)

    def span(self) -> Span:
        low, high = self.outcome.span(*self._quantiles[[0, -1]])
        return float(low), float(high)

    def counts(self) -> Floats:
        return np.unique(self.chances()[0])

    def chances(self) -> Chances:
        y, chances = self._one_by_one or self._in_cells
        return y[None], chances[None]

    def cdf(self, y: Floats) -> Floats:
        if self._one_by_one is None:
            return self._predictive.cdf(y)
        counts, chances = self._one_by_one
        return np.interp(y, [counts[0] - 1, *counts], [0, *np.cumsum(chances)])

    @cached_property
    def _scores(self) -> Floats:
        return np.linspace(1, -1, KNOTS) * special.ndtri(self.tail)

    @cached_property
    def _quantiles(self) -> Floats:
        largest = self.outcome.most_events / self.outcome.size
        return np.minimum(self.truth.ppf(special.ndtr(self._scores)), largest)

    @cached_property
    def _predictive(self) -> PredictedCounts | Distribution:
        return self.outcome.predictive(self.truth)

    @cached_property
    def _one_by_one(self) -> Chances | None:
        return self.outcome.one_by_one(self.truth, self.span())

    @cached_property
    def _in_cells(self) -> Chances:
        low, high = self.span()
        steady = self.outcome.steady(self.outcome.expected(self._quantiles))
        middle = steady[len(steady) // 2]
        away = np.sign(self._scores) * np.hypot(steady - middle, self._scores)
        scores = np.linspace(self._scores[0], self._scores[-1], self.cells)
        cuts = self.outcome.unsteady(middle + np.interp(scores, self._scores, away))
        cuts = np.unique(np.clip([low, *cuts, high], low, high))
        below = np.append(self._predictive.cdf(cuts[:-1]), 1)
        centres, masses = np.append(low, (cuts[:-1] + cuts[1:]) / 2), np.diff(below, prepend=0)
        if self.outcome.gap:
            # A cell's middle may fall between two counts, which then share its mass.
            centres[1:] += 0.5
            centres = np.column_stack([np.floor(centres), np.ceil(centres)]).ravel()
            masses = np.repeat(masses / 2, 2)
        return centres, masses


type Scenario = KnownTruth | UncertainTruth


def scenario_of(arm: Arm, truth: object) -> Scenario:
    if not isinstance(truth, Prior | str):
        return KnownTruth(arm.outcome, arm.true_values([finite("A true value", truth)]))
    if not arm.size:
        return KnownTruth(arm.outcome, np.zeros(1))
    cut = [UncertainTruth(arm.outcome, arm.truth(truth), tail) for tail in TAILS]
    return next((one for one in cut if arm.outcome.can_cover(one.span())), cut[-1])


def power_under(rules: tuple[Rule, ...], curves: list[Curve], scenarios: list[Scenario]) -> Floats:
    y, chances = scenarios[1].chances() if len(scenarios) == 2 else (np.zeros((1, 1)), np.ones(1))
    after, until = success_bounds(rules, [curve(y) for curve in curves])
    low = 0.0 if after is None else scenarios[0].cdf(after)
    high = 1.0 if until is None else scenarios[0].cdf(until)
    return np.minimum((np.maximum(high - low, 0) * chances).sum(axis=-1), 1)


def most_power(rules: tuple[Rule, ...], scenarios: list[Scenario]) -> float:
    """The probability that the truth meets every rule, which an endless study would find out."""
    values = [scenario.true_quantiles(EVEN_LEVELS) for scenario in scenarios]
    met = np.ones((len(EVEN_LEVELS), len(EVEN_LEVELS)), dtype=bool)
    for rule in rules:
        bars = rule.treated(values[1], rule.margin) if len(values) == 2 else rule.margin
        met &= values[0][:, None] > bars if rule.below is None else values[0][:, None] < bars
    return float(met.mean())
