"""The table of the treatment outcomes that succeed, for each control outcome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.boundary import boundaries
from metaprior.planning.outcomes import MOST_ERRORS, REACH
from metaprior.planning.rules import Rule
from metaprior.planning.success import success_bounds

CLEARANCE = 0.01
"""In standard errors. A critical outcome nearer to an end of the search may have stopped there."""


def decision_table(
    arms: Sequence[Arm], rules: tuple[Rule, ...], control: ArrayLike | None
) -> pd.DataFrame:
    given = np.zeros(1) if control is None else arms[1].outcome.checked(control)
    y, places = np.unique(given, return_inverse=True)
    outcome = arms[0].outcome
    after, until = success_bounds(rules, [_critical(arms, rule, y)[places] for rule in rules])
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
