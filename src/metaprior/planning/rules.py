"""When a study counts as a success."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from types import MappingProxyType

import numpy as np

from metaprior.common.arguments import finite, one_of, positive, share
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link

SCALES = MappingProxyType({"difference": IDENTITY, "ratio": LOG, "odds ratio": LOGIT})
LEAST_RISK = 1e-6
"""Nearer to 0 or 1, the quadrature's error could decide a rule."""

type Curve = Callable[[Floats], Floats]
"""A rule's critical treatment outcome, as a function of the control's outcome."""


@dataclass(frozen=True)
class Rule:
    """Success if the posterior probability of being `above` (or `below`) exceeds `probability`.

    With one arm, that is about its true value in natural units. With two, it is about treatment
    against control, on the `scale` "difference", "ratio" or "odds ratio": `Rule(0.95, above=0)`
    asks for superiority, and `Rule(0.975, below=1.3, scale="ratio")` for non-inferiority.

    Examples:
        >>> rule = mp.planning.Rule(0.975, below=1.3, scale="ratio")
        >>> rule.margin
        1.3
    """

    probability: float
    _: KW_ONLY
    above: float | None = None
    below: float | None = None
    scale: str = "difference"

    def __post_init__(self) -> None:
        if (self.above is None) == (self.below is None):
            raise MetapriorError(
                "Give a rule one of above= and below=. For both, give the design two rules."
            )
        if not LEAST_RISK <= share("probability", self.probability) <= 1 - LEAST_RISK:
            raise MetapriorError("A rule's probability must be from 0.000001 to 0.999999.")
        object.__setattr__(self, "scale", one_of("scale", self.scale, SCALES))
        check = finite if self.link is IDENTITY else positive
        check(f"The margin of a {self.scale}", self.below if self.above is None else self.above)

    @property
    def link(self) -> Link:
        """The scale on which the comparison is a difference."""
        return SCALES[self.scale]

    @property
    def margin(self) -> float:
        """`above` or `below`, whichever was given."""
        return float(self.above if self.below is None else self.below)  # type: ignore[arg-type]

    def shift(self, effect: float) -> float:
        """An effect on this rule's scale, as a difference on its link.

        Examples:
            >>> round(rule.shift(2), 3)
            0.693
        """
        return effect if self.link is IDENTITY else float(np.log(effect))

    def treated(self, control: Floats, effect: float) -> Floats:
        """The treatment's value where it differs from the control's by `effect`.

        Examples:
            >>> rule.treated(np.array([0.1, 0.2]), 2)
            array([0.2, 0.4])
        """
        return shifted(control, IDENTITY, self.shift(effect), self.link, IDENTITY)

    def written(self, arms: int) -> str:
        """The rule as text, for a design with this many arms.

        Examples:
            >>> rule.written(2)
            'P(treatment / control < 1.3 | data) > 0.975'
        """
        compared = {"difference": "treatment - control", "ratio": "treatment / control"}
        subject = compared.get(self.scale, self.scale) if arms == 2 else "true value"
        side = ">" if self.below is None else "<"
        return f"P({subject} {side} {self.margin:g} | data) > {self.probability:g}"


def success_bounds(rules: tuple[Rule, ...], critical: list[Floats]) -> tuple[Floats | None, ...]:
    """Success is an outcome above the first bound and not above the second. Either may be None."""
    pairs = list(zip(rules, critical, strict=True))
    lower = [values for rule, values in pairs if rule.below is None]
    upper = [values for rule, values in pairs if rule.above is None]
    return np.max(lower, axis=0) if lower else None, np.min(upper, axis=0) if upper else None


@np.errstate(all="ignore")
def shifted(z: Floats, on: Link, shift: float, link: Link, to: Link) -> Floats:
    """Values on the scale `on`, moved by `shift` on the scale `link`, given on the scale `to`."""
    if shift:
        z, on = _on_scale(z, on, link) + shift, link
    return _on_scale(z, on, to)


def _on_scale(z: Floats, on: Link, to: Link) -> Floats:
    return z if on is to else to.forward(np.clip(on.inverse(z), *to.support))
