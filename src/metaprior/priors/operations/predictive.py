"""The data that a new study will report, as far as a prior can tell."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arguments import numbers, probabilities
from metaprior.common.arrays import Floats, Seed
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior, after_step
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import NORMAL, UNIFORM
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, fine_normals
from metaprior.priors.distributions.links import IDENTITY, LOG, Link
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.distributions.panels import panels_over
from metaprior.priors.operations import likelihoods
from metaprior.priors.operations.likelihoods import (
    Binomial,
    CountLikelihood,
    Poisson,
    predicted_tail,
)
from metaprior.priors.operations.updating import cuts_across

# Past this many expected events, a Poisson count is its mean to seven digits.
_HUGE = 1e15
# A probability that should equal a quantile's level may miss it by rounding.
_ROUNDING = 1e-10
# What a heavy tail puts beyond this is kept here, where its square is still a number.
_FARTHEST = 1e100
_PROBES = 65  # Counts tried at once in a search, since they share their nodes.


def predictive[P: BasePrior](prior: P, size: Mapping[str, object]) -> "PredictedCounts | P":
    given = [key for key, value in size.items() if value is not None]
    if len(given) != 1 or given[0] not in ("n", "exposure", *likelihoods.ERROR_SCALES):
        raise MetapriorError("Give the new study's size as one of n=, exposure=, se= and log_se=.")
    (key,) = given
    if key in ("n", "exposure"):
        return PredictedCounts(prior, *likelihoods.size_of(prior, size))
    se, link = likelihoods.error_of(prior, key, size[key])
    return after_step(
        prior,
        with_error(prior.distribution, se, link),
        "predictive",
        size,
        link=link.name,
        quantity=f"a new estimate of {prior.quantity}" if prior.quantity else "a new estimate",
        sources=replace(prior.sources, held=None),
    )


@np.errstate(all="ignore")
def with_error(distribution: Distribution, se: float, link: Link) -> Distribution:
    """The distribution of the value plus a normal error, on the scale `link`."""
    parts, tails = [], _tails_on(link, distribution.tails, distribution.tails_scale)
    for part in distribution.parts:
        weights, means, sds = _as_normals(part, se, link)
        parts.append(Mixture(NORMAL, weights, (means, sds), link).weighing(part.weight))
        if part.tail_order < np.inf:
            tails = tails.heavier(_tails_on(link, Tails(part.tail_order, 0), part.scale))
    return Distribution(tuple(parts), tails)


def _tails_on(link: Link, tails: Tails, own: Link) -> Tails:
    """Tails that are known on the scale `own`, as they are on the scale `link`."""
    if link is own or tails == Tails():
        return tails
    if own is IDENTITY:
        return Tails(np.inf, tails.power)
    if link is IDENTITY:
        # A probability has every moment, and a positive quantity those of exp(z).
        heavy = own is LOG and tails.exponential < np.inf
        return Tails(tails.exponential, 0, lower=np.inf) if heavy else Tails()
    return Tails(tails.power, np.inf, tails.sides[0]) if link is LOG else tails


def _as_normals(part: Mixture, se: float, link: Link) -> tuple[Floats, ...]:
    """Weights, means and SDs, with the error."""
    if part.family is NORMAL and part.scale is link:
        return part.weights, part.parameters[0], np.hypot(part.parameters[1], se)
    on, panels = part.working_scale, panels_over(part)
    if on is link and part.family is not UNIFORM:
        weights, means, sds = fine_normals(lambda z: part.log_density(z, on), panels, on)
        return weights, means, np.hypot(sds, se)
    # The density has an edge on this scale, so each small cell keeps its own mass and spread.
    cuts = cuts_across(panels)
    masses = np.diff(part.below(cuts, on))
    cuts = np.minimum(link.forward(on.inverse(cuts)), _FARTHEST)
    widths = np.diff(cuts)
    means, live = cuts[:-1] + widths / 2, (masses > 0) & np.isfinite(widths)
    # A cell that spans powers of ten must not reach past 0.
    widths = np.minimum(widths, np.abs(means) / 6)
    # Cells wider than the error must overlap, or the density ripples.
    sds = np.maximum(np.hypot(widths / np.sqrt(12), se), KERNEL_WIDTH * widths)
    return masses[live], means[live], sds[live]


@dataclass(frozen=True, repr=False)
class PredictedCounts:
    """The number of events in `n` trials or in an `exposure`, with SciPy's methods.

    Examples:
        >>> prior = mp.Prior("Beta(2, 8)")
        >>> counts = prior.predictive(n=20)
    """

    prior: BasePrior
    n: int | None = None
    exposure: float = 1.0

    def pmf(self, k: ArrayLike) -> Floats:
        """The probability of exactly `k` events.

        Examples:
            >>> counts.pmf([0, 4]).round(3)
            array([0.089, 0.122])
        """
        counts = numbers(k)
        possible = (counts >= 0) & (counts <= self._most) & (counts == np.floor(counts))
        result = np.zeros(counts.shape)
        for part in self.prior.distribution.parts:
            result[possible] += self._chances(part.conjugate_form(), counts[possible])
        return result[()]

    def cdf(self, k: ArrayLike) -> Floats:
        """The probability of at most `k` events.

        Examples:
            >>> counts.cdf([0, 4]).round(3)
            array([0.089, 0.625])
        """
        return predicted_tail(self._data(numbers(k)), self.prior.distribution, upper=False)

    def sf(self, k: ArrayLike) -> Floats:
        """The probability of more than `k` events.

        Examples:
            >>> counts.sf([0, 4]).round(3)
            array([0.911, 0.375])
        """
        return predicted_tail(self._data(numbers(k)), self.prior.distribution, upper=True)

    def ppf(self, q: ArrayLike) -> Floats:
        """The smallest count whose `cdf` reaches `q`.

        Examples:
            >>> counts.ppf([0.1, 0.9])
            array([1., 8.])
        """
        levels = probabilities(q)
        result = np.full(levels.shape, self.support()[1])
        inside = levels < 1
        result[inside] = self._search(levels[inside] * (1 - _ROUNDING), -1, self._most)
        if self.n is None:
            huge = inside & (result >= _HUGE)
            result[huge] = self.exposure * self.prior.distribution.ppf(levels[huge])
        return result[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Random draws.

        Examples:
            >>> round(counts.rvs(10_000, random_state=1).mean())
            4
        """
        rng = np.random.default_rng(random_state)
        values = self.prior.rvs(size, rng)
        if self.n is not None:
            return np.asarray(rng.binomial(self.n, values))[()]
        means = self.exposure * values
        draws = np.asarray(rng.poisson(np.minimum(means, _HUGE)))
        return (draws if np.all(means < _HUGE) else np.where(means < _HUGE, draws, means))[()]

    def mean(self) -> float:
        """The expected number of events.

        Examples:
            >>> counts.mean()
            4.0
        """
        return (self.exposure if self.n is None else self.n) * self.prior.mean()

    def var(self) -> float:
        """The variance, from both chance and the prior's doubt.

        Examples:
            >>> round(counts.var(), 2)
            8.73
        """
        mean, variance = self.prior.distribution.moments()
        if self.n is None:
            return self.exposure * mean + self.exposure**2 * variance
        return self.n * mean * (1 - mean) + self.n * (self.n - 1) * variance

    def support(self) -> tuple[float, float]:
        """The least and the greatest possible count.

        Examples:
            >>> counts.support()
            (0.0, 20.0)
        """
        return 0.0, (np.inf if self.n is None else float(self.n))

    std, median, interval = BasePrior.std, BasePrior.median, BasePrior.interval

    def __repr__(self) -> str:
        size = f"an exposure of {self.exposure:g}" if self.n is None else f"{self.n:,} trials"
        low, median, high = self.ppf([0.025, 0.5, 0.975])
        return f"Events in {size}: median {median:.15g}, 95% interval {low:.15g} to {high:.15g}"

    @property
    def _most(self) -> float:
        return _HUGE if self.n is None else self.n

    def _data(self, counts: Floats) -> CountLikelihood:
        counts = np.floor(counts)
        return Poisson(counts, self.exposure) if self.n is None else Binomial(counts, self.n)

    def _chances(self, part: Mixture, counts: Floats) -> Floats:
        if exact := self._data(counts[:, None]).conjugate(part):
            return np.exp(exact[0]) @ part.weights

        def chances(data: CountLikelihood, z: Floats, shares: Floats, on: Link) -> Floats:
            return np.exp(data.log_kernel(z, on) + data.log_constant) @ shares

        return likelihoods.averaged(part, self._data(counts), chances)

    def _search(self, levels: Floats, low: float, high: float) -> Floats:
        """Quantiles that are known to lie above `low` and no higher than `high`."""
        if high - low <= 1 or not len(levels):
            return np.full(len(levels), float(high))
        counts = np.geomspace(low + 2, high + 1, _PROBES) - 1
        counts = np.unique(np.clip(np.round(counts), low + 1, high - 1))
        bounds = np.concatenate([[low], counts, [high]])
        places = np.searchsorted(np.maximum.accumulate(self.cdf(counts)), levels)
        result = np.empty(len(levels))
        for place in np.unique(places):
            mine = places == place
            result[mine] = self._search(levels[mine], *bounds[place : place + 2])
        return result
