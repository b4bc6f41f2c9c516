"""The probability of success: over the control's outcomes, that of the treatment's that succeed."""

from collections.abc import Callable, Sequence

import numpy as np

from metaprior.common.arguments import finite
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.boundary import MOST_ERRORS, comparisons, covering, errors_across
from metaprior.planning.futures import Fixed, Future, Uncertain
from metaprior.planning.rules import Rule
from metaprior.priors.prior import Prior

MOST_OUTCOMES = 200_000

type Curve = Callable[[Floats], Floats]
"""A rule's critical treatment outcome, as a function of the control's outcome."""


def future_of(arm: Arm, truth: object) -> Future:
    """A prior's far tails are cut as little as keeps its outcomes within the limit."""
    if not isinstance(truth, Prior | str):
        return Fixed(arm.outcome, arm.true_values([finite("A true value", truth)]))
    if not arm.size:
        return Fixed(arm.outcome, np.zeros(1))
    futures = [Uncertain(arm.outcome, arm.truth(truth), 10.0**-k) for k in (7, 6, 5, 4)]
    return next((f for f in futures if errors_across(arm, f.span()) <= MOST_ERRORS), futures[-1])


def curves_for(arms: Sequence[Arm], rules: tuple[Rule, ...], futures: list[Future]) -> list[Curve]:
    """Each rule's curve, over all the outcomes that the futures can give."""
    spans = [future.span() for future in futures]
    compared = comparisons(arms, rules, spans)
    if len(arms) == 1:
        control: Floats = np.zeros(1)
    elif arms[1].outcome.discrete:
        control = futures[1].outcomes()
    else:
        control = covering(arms[1], spans[1])
    if len(control) > MOST_OUTCOMES:
        raise MetapriorError(
            f"These true values give {len(control):,} possible counts, more than the limit of "
            f"{MOST_OUTCOMES:,}. Ask for values that are closer together, or use a normal outcome."
        )
    return [one.curve(control) for one in compared]


def success(rules: tuple[Rule, ...], curves: list[Curve], futures: list[Future]) -> Floats:
    y, chances = futures[1].nodes() if len(futures) == 2 else (np.zeros((1, 1)), np.ones(1))
    after, until = succeeding(rules, [curve(y) for curve in curves])
    low = 0.0 if after is None else futures[0].cdf(after)
    high = 1.0 if until is None else futures[0].cdf(until)
    return np.minimum((np.maximum(high - low, 0) * chances).sum(axis=-1), 1)


def succeeding(rules: tuple[Rule, ...], critical: list[Floats]) -> tuple[Floats | None, ...]:
    """Success is an outcome above the first bound and not above the second. Either may be None."""
    pairs = list(zip(rules, critical, strict=True))
    lower = [values for rule, values in pairs if rule.below is None]
    upper = [values for rule, values in pairs if rule.above is None]
    return np.max(lower, axis=0) if lower else None, np.min(upper, axis=0) if upper else None


def ceiling(rules: tuple[Rule, ...], futures: list[Future]) -> float:
    """The probability that the truth meets every rule, which an endless study would find out."""
    values = [future.true_quantiles((np.arange(400) + 0.5) / 400) for future in futures]
    met: np.ndarray = np.ones((1, 1), dtype=bool)
    for rule in rules:
        bars = np.array([rule.margin])
        if len(values) == 2:
            bars = rule.treated(values[1], rule.margin)
        met = met & (values[0][:, None] > bars if rule.below is None else values[0][:, None] < bars)
    return float(met.mean())
