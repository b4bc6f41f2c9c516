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
from metaprior.planning.boundary import comparisons
from metaprior.planning.decisions import decision_table, posterior_probabilities
from metaprior.planning.futures import Fixed, Future
from metaprior.planning.rules import Rule
from metaprior.planning.search import smallest
from metaprior.planning.success import Curve, ceiling, curves_for, future_of, success
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.prior import Prior

MOST_TABLED = 5000
"""Up to this many patients an arm, a binomial design works out all its decisions once."""
MOST_SEARCHED = 100_000
"""Subjects, or expected events, in an arm."""
MOST_POINTS = 100_000

type Truth = Prior | str | float


@dataclass(frozen=True, init=False, repr=False)
class Design:
    """One arm, or treatment against control, with the rule for success.

    `Design(Arm(vague, n=24), Arm(informative, n=6), rule=Rule(0.95, above=0))`. Given several
    rules, success needs them all. Every probability is an exact sum or a quadrature.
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
            self._check(one)

    def power(self, treatment: ArrayLike, control: ArrayLike | None = None) -> Floats:
        """The probability of success at these true values, which broadcast against each other."""
        self._require_control(control, "its true value")
        values = [
            arm.true_values(v) for arm, v in zip(self._arms, (treatment, control), strict=False)
        ]
        try:
            values = list(np.broadcast_arrays(*values))
        except ValueError:
            raise MetapriorError("Give each arm one true value, or the same number.") from None
        if values[0].size > MOST_POINTS:
            raise MetapriorError(f"Ask for at most {MOST_POINTS:,} true values at a time.")

        def futures(rows: slice) -> list[Future]:
            pairs = zip(self._arms, values, strict=True)
            return [Fixed(arm.outcome, theta.ravel()[rows]) for arm, theta in pairs]

        curves = self._curves(futures(slice(None)))
        pieces = [success(self.rules, curves, futures(s)) for s in slices(values[0].size, 1400)]
        return np.concatenate(pieces).reshape(values[0].shape)[()]

    def type_one_error(self, control: ArrayLike | None = None) -> Floats:
        """The probability of success with treatment exactly at the (first) rule's margin.

        With two arms it depends on the control's true value, and a prior that borrows raises it
        where that value is unlike the old studies'.
        """
        self._require_control(control, "its true value")
        margin = self.rules[0].margin
        return self.power(margin if control is None else self._treated(control, margin), control)

    def operating_characteristics(self, control: ArrayLike, effect: float) -> pd.DataFrame:
        """Type I error, and power for an `effect` on the (first) rule's scale, at each true value
        of the control. They are blank where the treatment's true value would be impossible."""
        self._require_control(control, "its true value")
        assert self.control is not None
        values = np.ravel(self.control.true_values(control))
        check = finite if self.rules[0].link is IDENTITY else positive
        treated = np.array(
            [self._treated(values, by) for by in (self.rules[0].margin, check("effect", effect))]
        )
        low, high = self.treatment.outcome.link.support
        treated[(treated < low) | (treated > high)] = np.nan
        chances = self.power(np.where(np.isnan(treated), values, treated), values)
        error, power = np.where(np.isnan(treated), np.nan, chances)
        columns = {"treatment": treated[1], "type I error": error, "power": power}
        return pd.DataFrame(columns, pd.Index(values, name="control"))

    def probability_of_success(self, treatment: Truth, control: Truth | None = None) -> float:
        """Power averaged over independent priors for the true values; a number is a known value.

        The control's truth is by default its own prior.
        """
        futures = self._futures(treatment, control)
        return float(success(self.rules, self._curves(futures), futures)[0])

    def sized_for(self, power: float, treatment: Truth, control: Truth | None = None) -> "Design":
        """The smallest design, with the arms in this ratio, that has this power at true values
        (or this probability of success under priors). Check its type I error afterwards."""
        wanted = float(special.ndtri(share("power", power)))
        futures = self._futures(treatment, control)
        if all(arm.size for arm in self._arms) and (limit := ceiling(self.rules, futures)) < power:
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
            its = design._futures(treatment, control)
            reached = success(self.rules, curves_for(design._arms, self.rules, its), its)
            return float(special.ndtri(np.clip(reached[0], 1e-12, 1 - 1e-12))) - wanted

        whole = self.treatment.n is not None
        largest = max(arm.size for arm in self._arms)
        if not whole:
            largest *= max(1e-6 / base, *(f.true_quantiles(np.array([0.5]))[0] for f in futures))
        most = MOST_SEARCHED * base / largest
        patience = 10 if self.treatment.outcome.discrete else 1
        goal = f"a power of {power:g}"
        return resized(smallest(surplus, base, most, whole=whole, patience=patience, goal=goal))

    def boundary(self, control: ArrayLike | None = None) -> pd.DataFrame:
        """The treatment outcomes that succeed, `at least` to `at most`, for each control outcome.

        An outcome is a count of events or a mean. Both columns are blank where nothing succeeds.
        A binomial design lists every control outcome unless some are given.
        """
        if control is None and self.control and (self._binomial or not self.control.size):
            control = np.arange(self.control.size + 1)
        self._require_control(control, "the outcomes to tabulate")
        return decision_table(self._arms, self.rules, control)

    def posterior_probability(
        self, treatment: float, control: float | None = None
    ) -> float | tuple[float, ...]:
        """The final analysis: the probability that the rule asks about, given each arm's count of
        events or mean. With several rules, one for each."""
        control = 0 if control is None and self.control and not self.control.size else control
        self._require_control(control, "its outcome")
        found = posterior_probabilities(self._arms, self.rules, (treatment, control))
        return found[0] if len(found) == 1 else found

    def __repr__(self) -> str:
        names = ("Treatment", "Control") if self.control else ("Arm",)
        lines = [f"{name}: {arm!r}" for name, arm in zip(names, self._arms, strict=True)]
        rules = " and ".join(rule.written(len(names)) for rule in self.rules)
        return "\n".join([*lines, f"Success: {rules}"])

    @property
    def _arms(self) -> tuple[Arm, ...]:
        return (self.treatment,) if self.control is None else (self.treatment, self.control)

    @property
    def _binomial(self) -> bool:
        return self.treatment.kind == "binomial"

    def _curves(self, futures: list[Future]) -> list[Curve]:
        if self._binomial and max(arm.size for arm in self._arms) <= MOST_TABLED:
            return self._all_decisions
        return curves_for(self._arms, self.rules, futures)

    @cached_property
    def _all_decisions(self) -> list[Curve]:
        compared = comparisons(self._arms, self.rules, [arm.outcome.limits for arm in self._arms])
        counts = np.arange(self.control.size + 1.0 if self.control else 1.0)
        return [one.curve(counts) for one in compared]

    def _futures(self, treatment: Truth, control: Truth | None) -> list[Future]:
        control = self.control.prior if control is None and self.control else control
        self._require_control(control, "its true value")
        return [future_of(*pair) for pair in zip(self._arms, (treatment, control), strict=False)]

    def _treated(self, control: ArrayLike, effect: float) -> Floats:
        values = self.rules[0].treated(self._arms[-1].true_values(control), effect)
        # A sum such as 0.65 + 0.35 must not pass 1 by rounding.
        return values.round(15) if self._binomial else values

    def _require_control(self, given: object, what: str) -> None:
        if self.control is None and given is not None:
            raise MetapriorError("This design has one arm, so leave control out. Use power().")
        if self.control is not None and given is None:
            raise MetapriorError(f"This design has a control arm: pass {what} as control=.")

    def _check(self, rule: Rule) -> None:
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
