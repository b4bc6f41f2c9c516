"""For each outcome of the control arm, the outcome of the treatment arm at which a rule turns.

The posterior probability that treatment is above control rises with the treatment's outcome and
falls with the control's. So each rule has one critical outcome, which rises with the control's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.outcomes import MOST_ERRORS, REACH, Span
from metaprior.planning.posteriors import Posteriors, posteriors
from metaprior.planning.rules import Curve, Rule, shifted, success_bounds
from metaprior.planning.scenarios import Scenario
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.distributions.panels import ORDER

TIE = 1e-9
"""A probability that equals the rule's, as in a symmetric design, does not exceed it."""
MEAN_STEP, CURVE_ERROR, MOST_HALVINGS = 1e-6, 3e-5, 10
"""In standard errors, a critical mean is found and interpolated so that power has five digits."""
RUN_STEPS, RUN_LENGTH = 24, 256
"""Control outcomes are solved in runs, short enough for each run's window to be narrow."""
CLEARANCE = 0.01
"""In standard errors. A critical outcome nearer to an end of the search may have stopped there."""
WIDENING = 3
"""A search that was too narrow starts again, so it takes long strides."""
MOST_OUTCOMES = 200_000


@dataclass(frozen=True)
class Boundary:
    """A rule with both arms' posteriors. With one arm, the control's outcome is always 0."""

    rule: Rule
    treatment: Posteriors
    control: Posteriors | None
    span: Span
    """The treatment's outcomes that are covered."""

    def chances(self, treatment: Floats, control: Floats) -> Floats:
        """The posterior probability of lying above the margin, for pairs of outcomes."""
        window = self.treatment.window(treatment)
        return self._chances(treatment, self._beaten(control, window), window)

    def critical(self, control: Floats) -> Floats:
        """For sorted control outcomes, the greatest treatment outcome that is not yet above the
        rule's probability. It stops at the ends of `span`, where a count may be one lower."""
        low, high = self.span[0] - self.treatment.outcome.gap, self.span[1]
        if self.control is None or len(control) < 3:
            return self._bisected(control, low, high)
        pieces = []
        for run in self.control.outcome.neighbours(control, RUN_STEPS, RUN_LENGTH):
            first, last = self._bisected(control[run][[0, -1]], low, high)
            pieces.append(self._bisected(control[run], first, last))
        return np.concatenate(pieces)

    def curve(self, control: Floats) -> Curve:
        """`critical` as a function: exact at these counts, or interpolated between these means."""
        critical, outcome = self.critical(control), self.treatment.outcome
        if outcome.gap or len(control) == 1:
            return lambda y: np.interp(y, control, critical)
        from scipy.interpolate import PchipInterpolator

        starts, ends = control[:-1], control[1:]
        allowed = outcome.unsteady(np.array(CURVE_ERROR))
        for _ in range(MOST_HALVINGS):
            middles = (starts + ends) / 2
            found = self.critical(middles)
            off = np.abs(PchipInterpolator(control, critical)(middles) - found) > allowed
            control, first = np.unique(np.append(control, middles), return_index=True)
            critical = np.append(critical, found)[first]
            if not off.any():
                break
            starts = np.sort(np.append(starts[off], middles[off]))
            ends = np.sort(np.append(middles[off], ends[off]))
        return PchipInterpolator(control, critical)

    def _bisected(self, control: Floats, least: float, most: float) -> Floats:
        outcome = self.treatment.outcome
        window = self.treatment.window(np.maximum([least, most], self.span[0]))
        beaten, probability = self._beaten(control, window), self.rule.probability
        level = probability + TIE if self.rule.below is None else 1 - probability - TIE
        step = outcome.gap or float(outcome.unsteady(np.array(MEAN_STEP)))
        # The answer is `least` plus a whole number of steps, found one binary digit at a time.
        found = np.full(len(control), least)
        for digit in reversed(range(int((most - least) / step).bit_length())):
            trial = np.minimum(found + step * 2**digit, most)
            found = np.where(self._chances(trial, beaten, window) <= level, trial, found)
        return found

    def _chances(self, treatment: Floats, beaten: Floats, window: slice) -> Floats:
        return np.einsum("ypn,ypn->y", self.treatment.masses(treatment, window), beaten)

    def _beaten(self, control: Floats, window: slice) -> Floats:
        """For each control outcome, the probability that each treatment node clears the margin."""
        rule, on = self.rule, self.treatment.on
        if self.control is None:
            masses: Floats = np.ones((len(control), 1))
            bars = shifted(np.array([rule.margin]), IDENTITY, 0, IDENTITY, on)
        else:
            own = self.control.window(control)
            masses = self.control.masses(control, own).reshape(len(control), -1)
            z = self.control.z[own].ravel()
            bars = shifted(z, self.control.on, rule.shift(rule.margin), rule.link, on)
        panels, shares = self.treatment.locate(bars, window)
        starts = np.flatnonzero(np.diff(panels, prepend=-1))
        whole = np.zeros((len(control), window.stop - window.start))
        whole[:, panels[starts]] = np.add.reduceat(masses, starts, axis=1)
        beaten = np.repeat((np.cumsum(whole, axis=1) - whole)[..., None], ORDER, axis=2)
        beaten[:, panels[starts]] += np.add.reduceat(masses[..., None] * shares, starts, axis=1)
        return beaten


def boundaries(
    arms: Sequence[Arm], rules: tuple[Rule, ...], spans: Sequence[Span]
) -> list[Boundary]:
    """Each rule, ready for the outcomes within each arm's span."""
    prior, outcome = arms[0].prior.distribution, arms[0].outcome
    first = posteriors(prior, outcome, outcome.covering(spans[0]))
    second = None
    if len(arms) == 2:
        prior, outcome = arms[1].prior.distribution, arms[1].outcome
        on, edges = outcome.panel_scale(prior), np.array([-np.inf, *first.edges, np.inf])
        # The control's panels must also follow the treatment's posterior, which may be narrower.
        cuts = [shifted(edges, first.on, -r.shift(r.margin), r.link, on) for r in rules]
        second = posteriors(prior, outcome, outcome.covering(spans[1]), np.concatenate(cuts))
    return [Boundary(rule, first, second, spans[0]) for rule in rules]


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
        reach *= WIDENING
    raise MetapriorError(
        f"No outcome within {MOST_ERRORS:,} standard errors turns the rule "
        f"{rule.written(len(arms))}. Check that the priors and the margin are in the same units."
    )
