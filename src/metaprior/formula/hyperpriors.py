"""The priors of a model's hyperparameters, from the forms in which users give them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.prior_scale import Level, origin_of, scale_for
from metaprior.priors.base import require_support
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import FLAT, Family
from metaprior.priors.distributions.links import IDENTITY, LINKS, LOGIT, Link
from metaprior.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """One of: a distribution, a fixed value, or a bambi.Prior that only Bambi understands."""

    distribution: Distribution | None = None
    on: Link = IDENTITY
    """The hyperparameter is `on.forward(x)`, where x follows the distribution."""
    fixed: float | None = None
    foreign: Any = None
    reason: str | None = None
    """Why this is the default; None for a prior of the user's."""
    key: str | None = None
    """Set if the prior is not about its hyperparameter as written: `centred Intercept`,
    `standardised year` or `centred tau_lab`."""

    @classmethod
    def default(cls, reason: str, family: Family, *parameters: float) -> "Hyperprior":
        return cls(Distribution.of(family, *parameters), reason=reason)

    @property
    def median(self) -> float:
        """Of a fixed value or a proper distribution; otherwise infinite."""
        if self.distribution is not None and self.distribution.proper:
            return float(self.distribution.ppf(0.5, self.on))
        return np.inf if self.fixed is None else self.fixed

    @property
    def flat(self) -> bool:
        return self.distribution is not None and self.distribution.parts[0].family is FLAT

    @property
    def support(self) -> tuple[float, float]:
        assert self.distribution is not None
        return self.distribution.support

    def logpdf(self, values: Floats) -> Floats:
        assert self.distribution is not None
        return self.distribution.logpdf(values, self.on)

    def from_line(self, x: Floats) -> tuple[Floats, Floats]:
        """An SD for any real x, and the log prior density of x: x is its log, or else its logit."""
        low, high = self.support
        if high == np.inf:
            values = np.exp(x)
            return values, self.logpdf(values) + x
        values = low + (high - low) * special.expit(x)
        return values, self.logpdf(values) + LOGIT.log_slope(x) + np.log(high - low)

    def statement(self, key: str) -> str:
        """'tau ~ HalfNormal(1)', or 'tau = 2'."""
        return f"{key} {'~' if self.fixed is None else '='} {self.text()}"

    def text(self, *, exact: bool = False) -> str:
        if self.fixed is not None:
            return repr(self.fixed) if exact else f"{self.fixed:g}"
        if self.distribution is None:
            return str(self.foreign)
        return text.on_scale(self.distribution, self.on, exact=exact)


def coefficient_priors(
    key: str, value: object, count: int, link: Link, level: Level | None = None
) -> list[Hyperprior]:
    """A prior for each of a term's `count` coefficients. `level` is for a term that sets one."""
    origin = origin_of(value)
    prior = origin.prior if origin else value
    if isinstance(prior, Prior):
        return [Hyperprior(prior.distribution, scale_for(key, prior, link, origin, level))] * count
    if isinstance(value, str) and (name := value.partition("(")[0]) in LINKS:
        # The text that `Hyperprior.text` writes for a prior in natural units.
        natural = text.parse(value.removeprefix(name))
        return [Hyperprior(natural, require_support(natural, name))] * count
    return _read(key, value, count)


def sd_prior(key: str, value: object) -> Hyperprior:
    if origin := origin_of(value):
        value = origin.prior
    prior = Hyperprior(value.distribution) if isinstance(value, Prior) else _read(key, value, 1)[0]
    lowest = prior.support[0] if prior.distribution else prior.fixed or 0
    if lowest < 0:
        raise MetapriorError(
            f"{key} is an SD, but its prior {prior.text()} allows values below 0. Use one like "
            "HalfNormal(0.5), or a number from 0 up."
        )
    return prior


def _read(key: str, value: Any, count: int) -> list[Hyperprior]:
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return [Hyperprior(text.parse(value))] * count
    if isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)):
        return [Hyperprior(fixed=float(value))] * count
    # Known by its module, so that reading priors does not import Bambi.
    if type(value).__module__.startswith("bambi."):
        return _from_bambi(key, value, count)
    raise MetapriorError(
        f"Cannot use {value!r} as the prior for {key!r}. Give text like 'Normal(0, 2)', a finite "
        "number, an mp.Prior or a bambi.Prior."
    )


def _from_bambi(key: str, prior: Any, count: int) -> list[Hyperprior]:
    if any(isinstance(argument, type(prior)) for argument in prior.args.values()):
        raise MetapriorError(
            f"The prior for {key!r} has a prior inside it. Give the prior of the SD itself, such "
            "as bambi.Prior('HalfNormal', sigma=1)."
        )
    if prior.name == "NormalMixture" and set(prior.args) == {"w", "mu", "sigma"}:
        arrays = np.broadcast_arrays(*(np.ravel(prior.args[k]) for k in ("w", "mu", "sigma")))
        return [Hyperprior(Distribution.normals(*np.array(arrays, dtype=float)))] * count
    family = text.NAMES[prior.name][0] if prior.name in text.NAMES else None
    if family is None or prior.dist is not None or set(prior.args) != set(family.parameters):
        return [Hyperprior(foreign=prior)] * count
    if any(np.size(values) not in (1, count) for values in prior.args.values()):
        raise MetapriorError(f"The prior for {key!r} needs 1 or {count} values in each argument.")
    columns = {name: np.broadcast_to(values, count).tolist() for name, values in prior.args.items()}
    named = ({name: values[i] for name, values in columns.items()} for i in range(count))
    return [Hyperprior(Distribution((text.component(prior.name, (), n),))) for n in named]
