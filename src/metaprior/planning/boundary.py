"""For each outcome of the control arm, the outcome of the treatment arm at which a rule turns.

The posterior probability that treatment is above control rises with the treatment's outcome and
falls with the control's. So each rule has one critical outcome, which rises with the control's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.planning.arms import Arm
from metaprior.planning.outcomes import Span
from metaprior.planning.posteriors import Posteriors, posteriors
from metaprior.planning.rules import Rule, shifted
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.distributions.panels import ORDER

TIE = 1e-9
"""A probability that equals the rule's, as in a symmetric design, does not exceed it."""
MEAN_STEP, CURVE_ERROR, MOST_HALVINGS = 1e-6, 3e-5, 10
"""In standard errors, a critical mean is found and interpolated so that power has five digits."""
RUN_STEPS, RUN_LENGTH = 24, 256
"""Control outcomes are solved in runs, short enough for each run's window to be narrow."""

type Curve = Callable[[Floats], Floats]
"""A rule's critical treatment outcome, as a function of the control's outcome."""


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
        window = self.treatment.window(*np.sort(treatment)[[0, -1]])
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
        window = self.treatment.window(max(least, self.span[0]), max(most, self.span[0]))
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
            own = self.control.window(*np.sort(control)[[0, -1]])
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
