"""What a new study may report, and how likely that is at each true value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
from scipy import special

from metaprior.common.arguments import finite, positive, whole
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import BETA, EXPONENTIAL, GAMMA, NORMAL, UNIFORM
from metaprior.priors.distributions.links import (
    IDENTITY,
    LINKS,
    LOG,
    LOGIT,
    Link,
    delta_method,
    log_shares,
)
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.distributions.panels import Landmarks

type Conjugate = tuple[Floats, tuple[Floats, ...]] | None
"""Each component's log evidence and new parameters, where they have a closed form."""

# Noise can carry an estimate a few errors past a bound. One further out is in the wrong units,
# and so is a probability that misses by much, however large its error: it is a percentage.
MOST_ERRORS_OUTSIDE = 4
MOST_SHARE_OUTSIDE = 0.25

LEAST_LOG, MOST_LOG_ODDS, MOST_LOG_RATE = -1e290, 700, 200
"""Within these, a count times a log and a size times an exponential stay finite."""


@dataclass(frozen=True)
class Binomial:
    """`events` may be a column of outcomes, to be set against a row of true values."""

    events: Floats
    n: float | Floats

    @property
    def log_constant(self) -> Floats:
        return -np.log(self.n + 1) - special.betaln(self.events + 1, self.n - self.events + 1)

    def log_kernel(self, z: Floats, on: Link) -> Floats:
        if on is LOGIT:  # Fits spend most of their time here, and log1p takes twice as long.
            z = np.clip(z, LEAST_LOG, MOST_LOG_ODDS)
            return self.events * z - self.n * np.log(1 + np.exp(z))
        hit, miss = log_shares(on, z)
        return _times(self.events, hit) + _times(self.n - self.events, miss)

    def at_most(self, x: Floats) -> Floats:
        return special.betainc(self.n - self.events, self.events + 1, 1 - x)

    def above(self, x: Floats) -> Floats:
        return special.betainc(self.events + 1, self.n - self.events, x)

    def landmarks(self, on: Link) -> Landmarks:
        hits, misses = np.ravel(self.events) + 0.5, self.n - np.ravel(self.events) + 0.5
        return _carried(np.log(hits / misses), np.sqrt(1 / hits + 1 / misses), LOGIT, on)

    def conjugate(self, part: Mixture) -> Conjugate:
        if part.family is not BETA:
            return None
        a, b = part.parameters
        after = a + self.events, b + (self.n - self.events)
        return self.log_constant + special.betaln(*after) - special.betaln(a, b), after

    def tails(self, before: Distribution) -> Tails:
        return _thinned(before.tails, float(self.events), float(self.n - self.events))


@dataclass(frozen=True)
class Poisson:
    events: Floats
    exposure: float | Floats

    @property
    def log_constant(self) -> Floats:
        return self.events * np.log(self.exposure) - special.gammaln(self.events + 1)

    def log_kernel(self, z: Floats, on: Link) -> Floats:
        if on is LOG:
            z = np.clip(z, LEAST_LOG, MOST_LOG_RATE)
            return self.events * z - self.exposure * np.exp(z)
        return _times(self.events, log_shares(on, z)[0]) - self.exposure * on.inverse(z)

    def at_most(self, x: Floats) -> Floats:
        return special.gammaincc(self.events + 1, self.exposure * x)

    def above(self, x: Floats) -> Floats:
        return special.gammainc(self.events + 1, self.exposure * x)

    def landmarks(self, on: Link) -> Landmarks:
        hits = np.ravel(self.events) + 0.5
        return _carried(np.log(hits / self.exposure), hits**-0.5, LOG, on)

    def conjugate(self, part: Mixture) -> Conjugate:
        if part.family is not GAMMA:
            return None
        a, b = part.parameters
        shape, rate = a + self.events, b + self.exposure
        ways = -np.log(shape) - special.betaln(a, self.events + 1)
        odds = -a * np.log1p(self.exposure / b) - self.events * np.log1p(b / self.exposure)
        return ways + odds, (shape, rate)

    def tails(self, before: Distribution) -> Tails:
        return _thinned(before.tails, float(self.events), np.inf)


@dataclass(frozen=True)
class Estimate:
    """An estimate with a normal error, both on the scale `link`."""

    value: float | Floats
    se: float
    link: Link

    @property
    def log_constant(self) -> Floats:
        return np.zeros(())

    def log_kernel(self, z: Floats, on: Link) -> Floats:
        return NORMAL.logpdf(self.own(z, on), self.value, self.se)

    def own(self, z: Floats, on: Link) -> Floats:
        """True values on the scale of the error."""
        if on is self.link:
            return z
        return log_shares(on, z)[0] if self.link is LOG else self.link.forward(on.inverse(z))

    def landmarks(self, on: Link) -> Landmarks:
        values = np.ravel(self.value)
        if self.link.holds(on.support) and on is not self.link:
            # An estimate at or past a bound of `on` matters within about one error of that bound.
            low, high = self.link.forward(np.array(on.support))
            margin = min(self.se, (high - low) / 2)
            values = np.clip(values, low + margin, high - margin)
        return _carried(values, np.full(len(values), self.se), self.link, on)

    def conjugate(self, part: Mixture) -> Conjugate:
        if part.family is not NORMAL or part.scale is not self.link:
            return None
        mu, sigma = part.parameters
        total = np.hypot(sigma, self.se)
        after = mu + (self.value - mu) * (sigma / total) ** 2, sigma / total * self.se
        return NORMAL.logpdf(self.value, mu, total), after

    def tails(self, before: Distribution) -> Tails:
        """Towards a bound that the error's scale does not have, the likelihood levels off."""
        ends = self.own(np.array([-np.inf, np.inf]), before.tails_scale)
        below, above = np.where(np.isfinite(ends), 0, np.inf).tolist()
        return _thinned(before.tails, below, above)


type Likelihood = Binomial | Poisson | Estimate


def error_key(link: Link) -> str:
    """The keyword for an error that is normal on this scale."""
    return "se" if link is IDENTITY else f"{link.name}_se"


ERROR_SCALES = MappingProxyType({error_key(link): link for link in LINKS.values()})


def likelihood_of(prior: BasePrior, data: Mapping[str, object]) -> Likelihood:
    """The checked likelihood of what a user passed to `update` or `conflict`."""
    given = {key for key, value in data.items() if value is not None}
    for key in ERROR_SCALES:
        if given == {"estimate", key}:
            return _estimate(prior, data["estimate"], *error_of(prior, key, data[key]))
    if given not in ({"events", "n"}, {"events", "exposure"}):
        raise MetapriorError(
            "Give the new data as events= and n=, as events= and exposure=, or as estimate= and "
            f"se= (or log_se=). Got {', '.join(sorted(given)) or 'nothing'}."
        )
    events = np.array(whole("events", data["events"]), dtype=float)
    if "exposure" in given:
        require_range(prior, LOG, "Events in an exposure need a prior for a rate")
        return Poisson(events, positive("exposure", data["exposure"]))
    require_range(prior, LOGIT, "Events out of n need a prior for a probability")
    n = whole("n", data["n"])
    if events > n:
        raise MetapriorError(f"There are more events ({events:.0f}) than trials (n = {n}).")
    return Binomial(events, n)


def error_of(prior: BasePrior, key: str, value: object) -> tuple[float, Link]:
    """A checked error, and the scale that its keyword names."""
    link = ERROR_SCALES[key]
    if not link.holds(prior.support()):
        raise MetapriorError(
            "{} is an error on the {} scale, but this prior runs from {:g} to {:g}. Give se, in "
            "natural units.".format(key, link.name, *prior.support())
        )
    return positive(key, value), link


def _estimate(prior: BasePrior, estimate: object, error: float, link: Link) -> Estimate:
    value = finite("estimate", estimate)
    if link is IDENTITY:
        low, high = prior.scale.support
        slack = min(MOST_ERRORS_OUTSIDE * error, MOST_SHARE_OUTSIDE * (high - low))
    else:
        (low, high), slack = link.support, 0.0
    if not low - slack < value < high + slack:
        raise MetapriorError(
            f"This quantity lies between {low:g} and {high:g}, so {value:g} cannot be an estimate "
            f"of it with {error_key(link)}={error:g}. Give the estimate itself in natural units, "
            "and a percentage as a share; or give the counts."
        )
    return Estimate(float(link.forward(np.array(value))), error, link)


def sd_on_link(prior: BasePrior, name: str, sd: object, at: float | None = None) -> float:
    """An SD in natural units, carried to the link scale at `at`, or else at the prior's median."""
    link, number = prior.scale, positive(name, sd)
    if link is IDENTITY:
        return number
    z = prior.distribution.ppf(0.5, link) if at is None else link.forward(np.array(at, dtype=float))
    return float(number * np.exp(-link.log_slope(z)))


def require_range(prior: BasePrior, link: Link, need: str) -> None:
    if not link.holds(prior.support()):
        raise MetapriorError(
            "{}, but this one runs from {:g} to {:g}. Use an estimate with its se, or a prior from "
            "p(events, n) or rate(events, exposure).".format(need, *prior.support())
        )


def standard(part: Mixture) -> Mixture:
    """A part under its conjugate name, if it is a Beta or a Gamma by another."""
    ones = np.ones_like(part.weights)
    if part.family is EXPONENTIAL:
        return replace(part, family=GAMMA, parameters=(ones, *part.parameters))
    if part.family is UNIFORM and not part.parameters[0].any() and (part.parameters[1] == 1).all():
        return replace(part, family=BETA, parameters=(ones, ones))
    return part


def _times(count: Floats, log: Floats) -> Floats:
    """No events have probability 1 even where one has probability 0."""
    return count * np.fmax(log, LEAST_LOG)


def _carried(z: Floats, width: Floats, own: Link, on: Link) -> Landmarks:
    if on is not own:
        z, width = delta_method(on, own.inverse(z), width * np.exp(own.log_slope(z)))
    known = np.isfinite(z + width)
    return z[known], width[known]


def _thinned(before: Tails, below: float, above: float) -> Tails:
    """Tails under a likelihood that falls like exp(below z) and exp(-above z)."""
    lower, upper = before.sides[0] + below, before.sides[1] + above
    power = np.inf if below and above else before.power
    return Tails(power, upper, None if lower == upper else lower)
