"""The data that a new study will report, as far as a prior can tell."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arguments import numbers, positive, probabilities, whole
from metaprior.common.arrays import Floats, Seed, slices
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import NORMAL, UNIFORM
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, fine_normals
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.distributions.panels import density_of, edges_for, integrate
from metaprior.priors.operations.likelihoods import (
    ERROR_SCALES,
    Binomial,
    Poisson,
    error_of,
    require_range,
    standard,
)
from metaprior.priors.operations.recording import after_step
from metaprior.priors.operations.updating import cuts_across

# Past this many expected events, a Poisson count is its mean to seven digits.
_HUGE = 1e15
# A probability that should equal a quantile's level may miss it by rounding.
_ROUNDING = 1e-10
# What a heavy tail puts beyond this is kept here, where its square is still a number.
_FARTHEST = 1e100


def predictive[P: BasePrior](prior: P, size: Mapping[str, object]) -> "PredictedCounts | P":
    given = [key for key, value in size.items() if value is not None]
    if len(given) != 1 or given[0] not in ("n", "exposure", *ERROR_SCALES):
        raise MetapriorError("Give the new study's size as one of n=, exposure=, se= and log_se=.")
    (key,) = given
    if key == "n":
        require_range(prior, LOGIT, "Events out of n need a prior for a probability")
        return PredictedCounts(prior, n=whole(key, size[key]))
    if key == "exposure":
        require_range(prior, LOG, "Events in an exposure need a prior for a rate")
        return PredictedCounts(prior, exposure=positive(key, size[key]))
    se, link = error_of(prior, key, size[key])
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
        normals = Mixture(NORMAL, weights, (means, sds), link)
        parts.append(normals.weighing(part.weight))
        order = float(np.min(part.family.tail(*part.parameters)))
        if order < np.inf:
            tails = tails.heavier(_tails_on(link, Tails(order, 0), part.scale))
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
    on = part.working_scale
    panels = integrate(density_of(part, on), edges_for([part], on))
    if on is link and part.family is not UNIFORM:
        weights, means, sds = fine_normals(density_of(part, on), panels, on)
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
    """The number of events in `n` trials or in an `exposure`, with SciPy's methods."""

    prior: BasePrior
    n: int | None = None
    exposure: float = 1.0

    def pmf(self, k: ArrayLike) -> Floats:
        counts = numbers(k)
        possible = (counts >= 0) & (counts <= self._most) & (counts == np.floor(counts))
        result = np.zeros(counts.shape)
        for part in map(standard, self.prior.distribution.parts):
            result[possible] += self._chances(part, counts[possible])
        return result[()]

    def cdf(self, k: ArrayLike) -> Floats:
        return self._tail(k, lambda data, x: data.at_most(x), at_the_top=1.0)

    def sf(self, k: ArrayLike) -> Floats:
        """The probability of more than `k` events."""
        return self._tail(k, lambda data, x: data.above(x), at_the_top=0.0)

    def ppf(self, q: ArrayLike) -> Floats:
        """The smallest count whose `cdf` reaches `q`."""
        levels = probabilities(q)
        result = np.full(levels.shape, self.support()[1])
        inside = levels < 1
        result[inside] = self._search(levels[inside] * (1 - _ROUNDING), -1, self._most)
        if self.n is None:
            huge = inside & (result >= _HUGE)
            result[huge] = self.exposure * self.prior.distribution.ppf(levels[huge])
        return result[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng = np.random.default_rng(random_state)
        values = self.prior.rvs(size, rng)
        if self.n is not None:
            return np.asarray(rng.binomial(self.n, values))[()]
        means = self.exposure * values
        draws = np.asarray(rng.poisson(np.minimum(means, _HUGE)))
        return (draws if np.all(means < _HUGE) else np.where(means < _HUGE, draws, means))[()]

    def mean(self) -> float:
        return (self.exposure if self.n is None else self.n) * self.prior.mean()

    def var(self) -> float:
        mean, variance = self.prior.distribution.moments()
        if self.n is None:
            return self.exposure * mean + self.exposure**2 * variance
        return self.n * mean * (1 - mean) + self.n * (self.n - 1) * variance

    def support(self) -> tuple[float, float]:
        return 0.0, (np.inf if self.n is None else float(self.n))

    std, median, interval = BasePrior.std, BasePrior.median, BasePrior.interval

    def __repr__(self) -> str:
        size = f"an exposure of {self.exposure:g}" if self.n is None else f"{self.n:,} trials"
        low, median, high = self.ppf([0.025, 0.5, 0.975])
        return f"Events in {size}: median {median:.15g}, 95% interval {low:.15g} to {high:.15g}"

    @property
    def _most(self) -> float:
        return _HUGE if self.n is None else self.n

    def _data(self, counts: Floats) -> Binomial | Poisson:
        column = counts[:, None]
        return Poisson(column, self.exposure) if self.n is None else Binomial(column, self.n)

    def _chances(self, part: Mixture, counts: Floats) -> Floats:
        if exact := self._data(counts).conjugate(part):
            return np.exp(exact[0]) @ part.weights

        def chances(data: Binomial | Poisson, z: Floats, shares: Floats, on: Link) -> Floats:
            return np.exp(data.log_kernel(z, on) + data.log_constant) @ shares

        return self._average(part, counts, chances)

    def _tail(self, k: ArrayLike, given: Callable[..., Floats], at_the_top: float) -> Floats:
        counts = np.floor(numbers(k))
        inside = (counts >= 0) & (counts < self.support()[1])
        result = np.where(counts < 0, 1 - at_the_top, at_the_top)

        def tails(data: Binomial | Poisson, z: Floats, shares: Floats, on: Link) -> Floats:
            # A tail is monotone in the count, so it is constant at a node where both ends agree.
            x = on.inverse(z)
            first, last = given(self._data(data.events[[0, -1], 0]), x) * shares
            moves = np.abs(first - last) > 1e-17 * min(first.sum(), last.sum())
            return given(data, x[moves]) @ shares[moves] + first[~moves].sum()

        parts = self.prior.distribution.parts if inside.any() else ()
        result[inside] = sum(self._average(part, counts[inside], tails) for part in parts)
        return np.minimum(result, 1)[()]

    @np.errstate(all="ignore")
    def _average(self, part: Mixture, counts: Floats, given: Callable[..., Floats]) -> Floats:
        """A part's integral, `given(data, z, shares, on)`, on nodes fine enough for every count."""
        counts, places = np.unique(counts, return_inverse=True)
        on = part.working_scale
        centres, widths = self._data(counts).landmarks(on)
        panels = integrate(density_of(part, on), edges_for([part], on, (centres, widths / 3)))
        shares = panels.shares.ravel() * part.weight
        z, shares = panels.z.ravel()[shares > 1e-30], shares[shares > 1e-30]
        pieces = [given(self._data(counts[s]), z, shares, on) for s in slices(len(counts), 1, 32)]
        return np.concatenate(pieces)[places]

    def _search(self, levels: Floats, low: float, high: float) -> Floats:
        """Quantiles that are known to lie above `low` and no higher than `high`."""
        if high - low <= 1 or not len(levels):
            return np.full(len(levels), float(high))
        counts = np.geomspace(low + 2, high + 1, 65) - 1
        counts = np.unique(np.clip(np.round(counts), low + 1, high - 1))
        bounds = np.concatenate([[low], counts, [high]])
        places = np.searchsorted(np.maximum.accumulate(self.cdf(counts)), levels)
        result = np.empty(len(levels))
        for place in np.unique(places):
            mine = places == place
            result[mine] = self._search(levels[mine], *bounds[place : place + 2])
        return result


Counts = PredictedCounts  # TEMPORARY: planning imports the old name.
