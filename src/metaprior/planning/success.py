"""Which of the treatment's outcomes succeed for each of the control's, and how likely they are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.boundary import Curve, boundaries
from metaprior.planning.outcomes import MOST_ERRORS, REACH
from metaprior.planning.rules import Rule
from metaprior.planning.scenarios import Scenario

MOST_OUTCOMES = 200_000
EVEN_LEVELS = (np.arange(400) + 0.5) / 400
"""Enough quantiles of each truth for the two digits of `most_power` that a message shows."""
CLEARANCE = 0.01
"""In standard errors. A critical outcome nearer to an end of the search may have stopped there."""


def curves_for(
    arms: Sequence[Arm], rules: tuple[Rule, ...], scenarios: list[Scenario]
) -> list[Curve]:
    """Each rule's curve, over all the outcomes that the scenarios can give."""
    spans = [scenario.span() for scenario in scenarios]
    compared = boundaries(arms, rules, spans)
    if len(arms) == 1:
        control: Floats = np.zeros(1)
    elif arms[1].outcome.gap:
        control = scenarios[1].counts()
    else:
        control = arms[1].outcome.covering(spans[1])
    if len(control) > MOST_OUTCOMES:
        raise MetapriorError(
            f"These true values give {len(control):,} possible counts, more than the limit of "
            f"{MOST_OUTCOMES:,}. Ask for values that are closer together, or use a normal outcome."
        )
    return [one.curve(control) for one in compared]


def success_probability(
    rules: tuple[Rule, ...], curves: list[Curve], scenarios: list[Scenario]
) -> Floats:
    y, chances = scenarios[1].chances() if len(scenarios) == 2 else (np.zeros((1, 1)), np.ones(1))
    after, until = _success_bounds(rules, [curve(y) for curve in curves])
    low = 0.0 if after is None else scenarios[0].cdf(after)
    high = 1.0 if until is None else scenarios[0].cdf(until)
    return np.minimum((np.maximum(high - low, 0) * chances).sum(axis=-1), 1)


def _success_bounds(rules: tuple[Rule, ...], critical: list[Floats]) -> tuple[Floats | None, ...]:
    """Success is an outcome above the first bound and not above the second. Either may be None."""
    pairs = list(zip(rules, critical, strict=True))
    lower = [values for rule, values in pairs if rule.below is None]
    upper = [values for rule, values in pairs if rule.above is None]
    return np.max(lower, axis=0) if lower else None, np.min(upper, axis=0) if upper else None


def most_power(rules: tuple[Rule, ...], scenarios: list[Scenario]) -> float:
    """The probability that the truth meets every rule, which an endless study would find out."""
    values = [scenario.true_quantiles(EVEN_LEVELS) for scenario in scenarios]
    met: np.ndarray = np.ones((1, 1), dtype=bool)
    for rule in rules:
        bars = np.array([rule.margin])
        if len(values) == 2:
            bars = rule.treated(values[1], rule.margin)
        met = met & (values[0][:, None] > bars if rule.below is None else values[0][:, None] < bars)
    return float(met.mean())


def decision_table(
    arms: Sequence[Arm], rules: tuple[Rule, ...], control: ArrayLike | None
) -> pd.DataFrame:
    given = np.zeros(1) if control is None else arms[1].outcome.checked(control)
    y, places = np.unique(given, return_inverse=True)
    outcome = arms[0].outcome
    after, until = _success_bounds(rules, [_critical(arms, rule, y)[places] for rule in rules])
    least = np.full(len(given), outcome.limits[0]) if after is None else after + outcome.gap
    most = np.full(len(given), outcome.limits[1]) if until is None else until
    table = pd.DataFrame({"at least": least, "at most": most})
    table[least > most] = np.nan
    if control is None:
        return table
    return table.set_axis(pd.Index(given, int if outcome.gap else float, name="control"))


def _critical(arms: Sequence[Arm], rule: Rule, control: Floats) -> Floats:
    """The search starts near the margin, and widens until it holds every critical outcome."""
    outcome, ends = arms[0].outcome, control[[0, -1]]
    guess = np.array([rule.margin])
    if len(arms) == 2:
        other = arms[1]
        near = ends / other.outcome.expected(np.ones(())) if other.size else other.prior.ppf([0.5])
        guess = rule.treated(near, rule.margin)
    steps = outcome.steady(outcome.expected(guess))
    reach = REACH
    while np.ptp(steps) + 2 * reach < MOST_ERRORS:
        low, high = outcome.unsteady(np.array([steps.min() - reach, steps.max() + reach]))
        (compared,) = boundaries(arms, (rule,), [(low, high), tuple(ends)])
        found = compared.critical(control)
        inside = outcome.steady(found) + np.array([[-CLEARANCE], [CLEARANCE]])
        room_below = low == outcome.limits[0] or inside.min() > outcome.steady(low)
        if room_below and (high == outcome.limits[1] or inside.max() < outcome.steady(high)):
            return found
        reach *= 3
    raise MetapriorError(
        f"No outcome within {MOST_ERRORS:,} standard errors turns the rule "
        f"{rule.written(len(arms))}. Check that the priors and the margin are in the same units."
    )
