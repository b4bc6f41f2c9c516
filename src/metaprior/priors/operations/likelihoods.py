"""What a new study may report, and how likely that is at each true value.

Binomial: events ~ Binomial(n, x). Poisson: events ~ Poisson(exposure x). Estimate: value ~
Normal(link(x), se). The log likelihood is `log_kernel(z, on) + log_constant`, where z is x on the
scale `on`. The data may be arrays, which broadcast against the true values.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
from scipy import special

from metaprior.common.arguments import finite, positive, whole
from metaprior.common.arrays import Floats, slices
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL
from metaprior.priors.distributions.links import IDENTITY, LINKS, LOG, LOGIT, Link, delta_method
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.distributions.panels import Landmarks, panels_over
from metaprior.priors.sources import PATIENTS

type Conjugate = tuple[Floats, tuple[Floats, ...]] | None
"""Each component's log evidence and new parameters, where they have a closed form."""

# Noise can carry an estimate a few errors past a bound. One further out is in the wrong units,
# and so is a probability that misses by much, however large its error: it is a percentage.
MOST_ERRORS_OUTSIDE = 4
MOST_SHARE_OUTSIDE = 0.25

LEAST_LOG, MOST_LOG_ODDS, MOST_LOG_RATE = -1e290, 700, 200
"""Within these, a count times a log and a size times an exponential stay finite."""
_LEAST_MASS = 1e-30  # A lighter node adds nothing that a probability would show.
_UNSEEN = 1e-17  # A change by this share of a sum is lost in its rounding.
_RUN = 32  # Neighbouring counts that are taken together, as their tails move at the same nodes.


@dataclass(frozen=True)
class Binomial:
    events: Floats
    n: float | Floats

    @property
    def most(self) -> float | Floats:
        return self.n

    @property
    def log_constant(self) -> Floats:
        return -np.log(self.n + 1) - special.betaln(self.events + 1, self.n - self.events + 1)

    def log_kernel(self, z: Floats, on: Link) -> Floats:
        if on is LOGIT:  # Fits spend most of their time here, and log1p takes twice as long.
            z = np.clip(z, LEAST_LOG, MOST_LOG_ODDS)
            return self.events * z - self.n * np.log(1 + np.exp(z))
        hit, miss = on.log_shares(z)
        return _times(self.events, hit) + _times(self.n - self.events, miss)

    def at_most(self, x: Floats) -> Floats:
        return special.betainc(self.n - self.events, self.events + 1, 1 - x)

    def above(self, x: Floats) -> Floats:
        return special.betainc(self.events + 1, self.n - self.events, x)

    def landmarks(self, on: Link) -> Landmarks:
        hits, misses = np.ravel(self.events) + 0.5, self.n - np.ravel(self.events) + 0.5
        return _landmarks_on(np.log(hits / misses), np.sqrt(1 / hits + 1 / misses), LOGIT, on)

    def conjugate(self, part: Mixture) -> Conjugate:
        if part.family is not BETA:
            return None
        a, b = part.parameters
        after = a + self.events, b + (self.n - self.events)
        return self.log_constant + special.betaln(*after) - special.betaln(a, b), after

    def posterior_tails(self, before: Distribution) -> Tails:
        return before.tails.lightened(float(self.events), float(self.n - self.events))

    def tail_probabilities(self, distribution: Distribution) -> tuple[float, float]:
        return _count_tails(self, distribution)

    def counts_as(self, unit: str | None, after: Distribution) -> float:
        return float(self.n)


@dataclass(frozen=True)
class Poisson:
    events: Floats
    exposure: float | Floats
    most = np.inf

    @property
    def log_constant(self) -> Floats:
        return self.events * np.log(self.exposure) - special.gammaln(self.events + 1)

    def log_kernel(self, z: Floats, on: Link) -> Floats:
        if on is LOG:
            z = np.clip(z, LEAST_LOG, MOST_LOG_RATE)
            return self.events * z - self.exposure * np.exp(z)
        return _times(self.events, on.log_shares(z)[0]) - self.exposure * on.inverse(z)

    def at_most(self, x: Floats) -> Floats:
        return special.gammaincc(self.events + 1, self.exposure * x)

    def above(self, x: Floats) -> Floats:
        return special.gammainc(self.events + 1, self.exposure * x)

    def landmarks(self, on: Link) -> Landmarks:
        hits = np.ravel(self.events) + 0.5
        return _landmarks_on(np.log(hits / self.exposure), hits**-0.5, LOG, on)

    def conjugate(self, part: Mixture) -> Conjugate:
        if part.family is not GAMMA:
            return None
        a, b = part.parameters
        shape, rate = a + self.events, b + self.exposure
        ways = -np.log(shape) - special.betaln(a, self.events + 1)
        odds = -a * np.log1p(self.exposure / b) - self.events * np.log1p(b / self.exposure)
        return ways + odds, (shape, rate)

    def posterior_tails(self, before: Distribution) -> Tails:
        return before.tails.lightened(float(self.events), np.inf)

    def tail_probabilities(self, distribution: Distribution) -> tuple[float, float]:
        return _count_tails(self, distribution)

    def counts_as(self, unit: str | None, after: Distribution) -> float:
        return float(self.exposure)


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
        return on.log_shares(z)[0] if self.link is LOG else self.link.forward(on.inverse(z))

    def landmarks(self, on: Link) -> Landmarks:
        values = np.ravel(self.value)
        if self.link.holds(on.support) and on is not self.link:
            # An estimate at or past a bound of `on` matters within about one error of that bound.
            low, high = self.link.forward(np.array(on.support))
            margin = min(self.se, (high - low) / 2)
            values = np.clip(values, low + margin, high - margin)
        return _landmarks_on(values, np.full(len(values), self.se), self.link, on)

    def conjugate(self, part: Mixture) -> Conjugate:
        if part.family is not NORMAL or part.scale is not self.link:
            return None
        mu, sigma = part.parameters
        total = np.hypot(sigma, self.se)
        after = mu + (self.value - mu) * (sigma / total) ** 2, sigma / total * self.se
        return NORMAL.logpdf(self.value, mu, total), after

    def posterior_tails(self, before: Distribution) -> Tails:
        """Towards a bound that the error's scale does not have, the likelihood levels off."""
        ends = self.own(np.array([-np.inf, np.inf]), before.tails_scale)
        below, above = np.where(np.isfinite(ends), 0, np.inf).tolist()
        return before.tails.lightened(below, above)

    @np.errstate(all="ignore")
    def tail_probabilities(self, distribution: Distribution) -> tuple[float, float]:
        """The prior-predictive probability of a result this low or lower, and so high or higher."""
        below = above = 0.0
        for part in distribution.parts:
            if part.family is NORMAL and part.scale is self.link:
                shares, (true, sds) = part.weights, part.parameters
            else:
                z, shares = nodes_over(part, self)
                true, sds = self.own(z, part.working_scale), np.zeros(1)
            scores = (self.value - true) / np.hypot(sds, self.se)
            below += float(special.ndtr(scores) @ shares)
            above += float(special.ndtr(-scores) @ shares)
        return below, above

    @np.errstate(all="ignore")
    def counts_as(self, unit: str | None, after: Distribution) -> float:
        """The patients or exposure that would give this error, at the posterior's median."""
        x = after.ppf(0.5)
        se = self.se * np.exp(self.link.log_slope(self.link.forward(x)))
        return float(np.nan_to_num((x * (1 - x) if unit == PATIENTS else x) / se**2))


type CountLikelihood = Binomial | Poisson
type Likelihood = CountLikelihood | Estimate


def nodes_over(part: Mixture, data: Likelihood) -> tuple[Floats, Floats]:
    """Nodes on the part's working scale that are fine enough for the data, and their masses."""
    centres, widths = data.landmarks(part.working_scale)
    panels = panels_over(part, (centres, widths / 3))
    return panels.z.ravel(), panels.shares.ravel() * part.weight


@np.errstate(all="ignore")
def averaged(part: Mixture, data: CountLikelihood, given: Callable[..., Floats]) -> Floats:
    """For each count, a part's integral: `given(a column of the counts, z, shares, on)`."""
    counts, places = np.unique(data.events, return_inverse=True)
    z, shares = nodes_over(part, replace(data, events=counts))
    z, shares = z[shares > _LEAST_MASS], shares[shares > _LEAST_MASS]
    runs = (replace(data, events=counts[run, None]) for run in slices(len(counts), 1, _RUN))
    return np.concatenate([given(run, z, shares, part.working_scale) for run in runs])[places]


def predicted_tail(data: CountLikelihood, distribution: Distribution, *, upper: bool) -> Floats:
    """The prior-predictive probability of at most `data.events`, or if `upper`, of more."""

    def tail(run: CountLikelihood, x: Floats) -> Floats:
        return run.above(x) if upper else run.at_most(x)

    def total(run: CountLikelihood, z: Floats, shares: Floats, on: Link) -> Floats:
        # A tail is monotone in the count, so it is constant at a node where both ends agree.
        x = on.inverse(z)
        first, last = tail(replace(run, events=run.events[[0, -1]]), x) * shares
        moves = np.abs(first - last) > _UNSEEN * min(first.sum(), last.sum())
        return tail(run, x[moves]) @ shares[moves] + first[~moves].sum()

    inside = (data.events >= 0) & (data.events < data.most)
    result = np.where(data.events < 0 if upper else data.events >= 0, 1.0, 0.0)
    if inside.any():
        possible = replace(data, events=data.events[inside])
        result[inside] = sum(averaged(part, possible, total) for part in distribution.parts)
    return np.minimum(result, 1)[()]


def _count_tails(data: CountLikelihood, distribution: Distribution) -> tuple[float, float]:
    at_least = predicted_tail(replace(data, events=data.events - 1), distribution, upper=True)
    return float(predicted_tail(data, distribution, upper=False)), float(at_least)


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
    n, exposure = size_of(prior, data)
    if n is None:
        return Poisson(events, exposure)
    if events > n:
        raise MetapriorError(f"There are more events ({events:.0f}) than trials (n = {n}).")
    return Binomial(events, n)


def size_of(prior: BasePrior, data: Mapping[str, object]) -> tuple[int | None, float]:
    """The checked `n`, or else None and the checked `exposure`."""
    if data.get("n") is None:
        require_range(prior, LOG, "Events in an exposure need a prior for a rate")
        return None, positive("exposure", data["exposure"])
    require_range(prior, LOGIT, "Events out of n need a prior for a probability")
    return whole("n", data["n"]), 1.0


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


def _times(count: Floats, log: Floats) -> Floats:
    """No events have probability 1 even where one has probability 0."""
    return count * np.fmax(log, LEAST_LOG)


def _landmarks_on(z: Floats, width: Floats, own: Link, on: Link) -> Landmarks:
    if on is not own:
        z, width = delta_method(on, own.inverse(z), width * np.exp(own.log_slope(z)))
    known = np.isfinite(z + width)
    return z[known], width[known]
