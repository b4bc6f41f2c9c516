"""A planned study with a decision rule, and how often it succeeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from metaprior.common.arguments import finite, positive, share
from metaprior.common.arrays import Floats, slices
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm, require_same_units
from metaprior.planning.boundary import boundaries, curves_for, decision_table
from metaprior.planning.outcomes import SCORES
from metaprior.planning.rules import Curve, Rule
from metaprior.planning.scenarios import KnownTruth, Scenario, most_power, power_under, scenario_of
from metaprior.planning.sizes import smallest
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.prior import Prior

MOST_TABLED = 5000
"""Up to this many patients an arm, a binomial design works out all its decisions once."""
MOST_SEARCHED = 100_000
"""Subjects, or expected events, in an arm."""
MOST_POINTS = 100_000
FEWEST_EXPECTED = 1e-6
"""Events in the draft's smaller arm. It keeps the search finite at a true rate of 0."""
LEAST_POWER = 1e-12
"""The search is on the probit scale, which must stay finite."""
ZIGZAG = 10
"""Power zigzags with the size under counts, so this many sizes below the answer must fail."""

type Truth = Prior | str | float


@dataclass(frozen=True, init=False, repr=False)
class Design:
    """One arm, or treatment against control, with the rule for success.

    Given several rules, success needs them all. Every probability is an exact sum or a quadrature.

    Examples:
        >>> from metaprior.planning import Arm, Design, Rule
        >>> arms = Arm("Beta(1, 1)", n=24), Arm("Beta(11, 32)", n=6)
        >>> design = Design(*arms, rule=Rule(0.95, above=0))
    """

    treatment: Arm
    control: Arm | None
    rules: tuple[Rule, ...]

    def __init__(
        self, treatment: Arm, control: Arm | None = None, *, rule: Rule | Sequence[Rule]
    ) -> None:
        rules = tuple(rule) if isinstance(rule, list | tuple) else (rule,)
        if not (isinstance(treatment, Arm) and isinstance(control, Arm | None)):
            raise MetapriorError("Write each arm like Arm(prior, n=24).")
        if not rules or not all(isinstance(one, Rule) for one in rules):
            raise MetapriorError("Write the rule like Rule(0.95, above=0), or as a list of such.")
        if not treatment.size:
            raise MetapriorError("The treatment arm needs a size above 0.")
        if control is not None:
            require_same_units(treatment.prior, control.prior)
            if control.kind != treatment.kind:
                raise MetapriorError(
                    f"The treatment arm is {treatment.kind}, but the control arm is "
                    f"{control.kind}. Give both n, both n and sigma, or both exposure."
                )
        vars(self).update(treatment=treatment, control=control, rules=rules)
        for one in self.rules:
            self._check_rule(one)

    def power(self, treatment: ArrayLike, control: ArrayLike | None = None) -> Floats:
        """The probability of success at these true values, which broadcast against each other.

        Examples:
            >>> design.power([0.4, 0.6], control=0.25).round(2)
            array([0.35, 0.94])
        """
        self._require_control(control, "its true value")
        given = [treatment] if control is None else [treatment, control]
        values = [arm.true_values(one) for arm, one in zip(self._arms, given, strict=True)]
        try:
            values = list(np.broadcast_arrays(*values))
        except ValueError:
            raise MetapriorError("Give each arm one true value, or the same number.") from None
        if values[0].size > MOST_POINTS:
            raise MetapriorError(f"Ask for at most {MOST_POINTS:,} true values at a time.")

        def scenarios(rows: slice) -> list[Scenario]:
            pairs = zip(self._arms, values, strict=True)
            return [KnownTruth(arm.outcome, theta.ravel()[rows]) for arm, theta in pairs]

        curves = self._curves(scenarios(slice(None)))
        parts = map(scenarios, slices(values[0].size, len(SCORES)))
        pieces = [power_under(self.rules, curves, part) for part in parts]
        return np.concatenate(pieces).reshape(values[0].shape)[()]

    def type_one_error(self, control: ArrayLike | None = None) -> Floats:
        """The probability of success with treatment exactly at the (first) rule's margin.

        With two arms it depends on the control's true value, and a prior that borrows raises it
        where that value is unlike the old studies'.

        Examples:
            >>> design.type_one_error(control=[0.25, 0.4]).round(3)
            array([0.025, 0.291])
        """
        self._require_control(control, "its true value")
        margin = self.rules[0].margin
        return self.power(margin if control is None else self._treated(control, margin), control)

    def operating_characteristics(self, control: ArrayLike, effect: float) -> pd.DataFrame:
        """Type I error, and power for an `effect` on the (first) rule's scale, at each true value
        of the control. They are blank where the treatment's true value would be impossible.

        Examples:
            >>> design.operating_characteristics([0.25], effect=0.35).round(2)
                     treatment  type I error  power
            control
            0.25           0.6          0.02   0.94
        """
        self._require_control(control, "its true value")
        values = np.ravel(self._arms[1].true_values(control))
        check = finite if self.rules[0].link is IDENTITY else positive
        effects = self.rules[0].margin, check("effect", effect)
        treated = np.array([self._treated(values, by) for by in effects])
        low, high = self.treatment.outcome.link.support
        treated[(treated < low) | (treated > high)] = np.nan
        chances = self.power(np.where(np.isnan(treated), values, treated), values)
        error, power = np.where(np.isnan(treated), np.nan, chances)
        columns = {"treatment": treated[1], "type I error": error, "power": power}
        return pd.DataFrame(columns, pd.Index(values, name="control"))

    def probability_of_success(self, treatment: Truth, control: Truth | None = None) -> float:
        """Power averaged over independent priors for the true values; a number is a known value.

        The control's truth is by default its own prior.

        Examples:
            >>> round(design.probability_of_success("Beta(12, 8)"), 2)
            0.86
        """
        scenarios = self._scenarios(treatment, control)
        return float(power_under(self.rules, self._curves(scenarios), scenarios)[0])

    def sized_for(self, power: float, treatment: Truth, control: Truth | None = None) -> "Design":
        """The smallest design, with the arms in this ratio, that has this power at true values
        (or this probability of success under priors). Check its type I error afterwards.

        Examples:
            >>> design.sized_for(0.8, treatment=0.6, control=0.25).treatment.n
            12
        """
        wanted = float(special.ndtri(share("power", power)))
        scenarios = self._scenarios(treatment, control)
        limit = most_power(self.rules, scenarios) if all(arm.size for arm in self._arms) else 1
        if limit < power:
            raise MetapriorError(
                f"No size gives a power of {power:g}: the truth meets the rule only with "
                f"probability {limit:.2f}. Check the rule's side and the true values."
            )
        base = min(arm.size for arm in self._arms if arm.size)

        def resized(size: float) -> Design:
            arms = [arm.resized(arm.size / base * size) for arm in self._arms]
            return Design(*arms, rule=self.rules)

        def surplus(size: float) -> float:
            design = resized(size)
            its = design._scenarios(treatment, control)
            (reached,) = power_under(self.rules, curves_for(design._arms, self.rules, its), its)
            return float(special.ndtri(np.clip(reached, LEAST_POWER, 1 - LEAST_POWER))) - wanted

        outcome = self.treatment.outcome
        medians = [one.true_quantiles(np.array([0.5]))[0] for one in scenarios]
        per_unit = outcome.counted_per_unit(max(FEWEST_EXPECTED / base, *medians))
        most = MOST_SEARCHED * base / (max(arm.size for arm in self._arms) * per_unit)
        patience = ZIGZAG if outcome.gap else 1
        goal = f"a power of {power:g}"
        size = smallest(surplus, base, most, whole=outcome.whole_size, patience=patience, goal=goal)
        return resized(size)

    def boundary(self, control: ArrayLike | None = None) -> pd.DataFrame:
        """The treatment outcomes that succeed, `at least` to `at most`, for each control outcome.

        An outcome is a count of events or a mean. Both columns are blank where nothing succeeds.
        A binomial design lists every control outcome unless some are given.

        Examples:
            >>> design.boundary(control=[0, 3])["at least"].tolist()
            [10.0, 12.0]
        """
        if control is None and self.control and self.control.outcome.limits[1] < np.inf:
            control = np.arange(self.control.size + 1)
        self._require_control(control, "the outcomes to tabulate")
        return decision_table(self._arms, self.rules, control)

    def posterior_probability(
        self, treatment: float, control: float | None = None
    ) -> float | tuple[float, ...]:
        """The final analysis: the probability that the rule asks about, given each arm's count of
        events or mean. With several rules, one for each.

        Examples:
            >>> round(design.posterior_probability(treatment=15, control=2), 3)
            0.999
        """
        control = 0 if control is None and self.control and not self.control.size else control
        self._require_control(control, "its outcome")
        pairs = zip(self._arms, (treatment, control), strict=False)
        y = [arm.outcome.checked(finite("An outcome", given)) for arm, given in pairs]
        found = []
        for one in boundaries(self._arms, self.rules, [(value[0], value[0]) for value in y]):
            above = float(np.clip(one.chances(y[0], y[-1])[0], 0, 1))
            found.append(above if one.rule.below is None else 1 - above)
        return found[0] if len(found) == 1 else tuple(found)

    def __repr__(self) -> str:
        names = ("Treatment", "Control") if self.control else ("Arm",)
        lines = [f"{name}: {arm!r}" for name, arm in zip(names, self._arms, strict=True)]
        rules = " and ".join(rule.written(len(names)) for rule in self.rules)
        return "\n".join([*lines, f"Success: {rules}"])

    @property
    def _arms(self) -> tuple[Arm, ...]:
        return (self.treatment,) if self.control is None else (self.treatment, self.control)

    def _curves(self, scenarios: list[Scenario]) -> list[Curve]:
        if max(arm.outcome.limits[1] for arm in self._arms) <= MOST_TABLED:
            return self._all_decisions
        return curves_for(self._arms, self.rules, scenarios)

    @cached_property
    def _all_decisions(self) -> list[Curve]:
        compared = boundaries(self._arms, self.rules, [arm.outcome.limits for arm in self._arms])
        counts = np.arange(self.control.size + 1.0 if self.control else 1.0)
        return [one.curve(counts) for one in compared]

    def _scenarios(self, treatment: Truth, control: Truth | None) -> list[Scenario]:
        control = self.control.prior if control is None and self.control else control
        self._require_control(control, "its true value")
        return [scenario_of(*pair) for pair in zip(self._arms, (treatment, control), strict=False)]

    def _treated(self, control: ArrayLike, effect: float) -> Floats:
        values = self.rules[0].treated(self._arms[-1].true_values(control), effect)
        return self.treatment.outcome.without_rounding_error(values)

    def _require_control(self, given: object, what: str) -> None:
        if self.control is None and given is not None:
            raise MetapriorError("This design has one arm, so leave control out. Use power().")
        if self.control is not None and given is None:
            raise MetapriorError(f"This design has a control arm: pass {what} as control=.")

    def _check_rule(self, rule: Rule) -> None:
        if self.control is None and rule.link is not IDENTITY:
            raise MetapriorError(f"A {rule.scale} needs two arms. With one, leave scale out.")
        if not all(rule.link.holds(arm.prior.support()) for arm in self._arms):
            low, high = rule.link.support
            raise MetapriorError(
                f"The {rule.scale} needs priors that lie from {low:g} to {high:g}. Compare the "
                "arms by their difference."
            )
        low, high = self.treatment.outcome.link.support
        low = -high if self.control else low
        if rule.link is IDENTITY and not low < rule.margin < high:
            raise MetapriorError(
                f"The rule's margin must lie between {low:g} and {high:g}, not at "
                f"{rule.margin:g}. Write a percentage as a share."
            )
