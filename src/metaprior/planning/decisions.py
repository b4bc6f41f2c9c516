"""What a design decides at given outcomes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arguments import finite, numbers
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.boundary import MOST_ERRORS, comparisons
from metaprior.planning.outcomes import REACH
from metaprior.planning.rules import Rule
from metaprior.planning.success import succeeding


def posterior_probabilities(
    arms: Sequence[Arm], rules: tuple[Rule, ...], outcomes: tuple[object, object]
) -> tuple[float, ...]:
    y = [_outcomes(arm, finite("An outcome", o)) for arm, o in zip(arms, outcomes, strict=False)]
    compared = comparisons(arms, rules, [(one[0], one[0]) for one in y])
    above = [float(np.clip(one.chances(y[0], y[-1])[0], 0, 1)) for one in compared]
    return tuple(p if r.below is None else 1 - p for r, p in zip(rules, above, strict=True))


def decision_table(
    arms: Sequence[Arm], rules: tuple[Rule, ...], control: ArrayLike | None
) -> pd.DataFrame:
    given = np.zeros(1) if control is None else _outcomes(arms[1], control)
    y, places = np.unique(given, return_inverse=True)
    outcome = arms[0].outcome
    after, until = succeeding(rules, [_critical(arms, rule, y)[places] for rule in rules])
    least = np.full(len(given), outcome.limits[0]) if after is None else after + outcome.discrete
    most = np.full(len(given), outcome.limits[1]) if until is None else until
    table = pd.DataFrame({"at least": least, "at most": most}).where(
        pd.Series(least <= most), axis=0
    )
    if control is None:
        return table
    return table.set_axis(pd.Index(given, int if outcome.discrete else float, name="control"))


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
        (compared,) = comparisons(arms, (rule,), [(low, high), tuple(ends)])
        found = compared.critical(control)
        inside = outcome.steady(found) + np.array([[-0.01], [0.01]])
        room_below = low == outcome.limits[0] or inside.min() > outcome.steady(low)
        if room_below and (high == outcome.limits[1] or inside.max() < outcome.steady(high)):
            return found
        reach *= 3
    raise MetapriorError(
        f"No outcome within {MOST_ERRORS:,} standard errors turns the rule "
        f"{rule.written(len(arms))}. Check that the priors and the margin are in the same units."
    )


def _outcomes(arm: Arm, values: ArrayLike) -> Floats:
    y, (low, high) = np.ravel(numbers(values)), arm.outcome.limits
    possible = np.isfinite(y) & (y >= low) & (y <= high)
    if arm.outcome.discrete:
        possible &= y == np.round(y)
    if not len(y) or not possible.all():
        what = f"a count of events from 0 to {high:g}" if arm.outcome.discrete else "a finite mean"
        raise MetapriorError(f"The outcome of this arm is {what}, not {y[~possible][:1].tolist()}.")
    return y
