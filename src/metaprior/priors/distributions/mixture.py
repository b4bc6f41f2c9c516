"""A weighted set of components from one family, on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metaprior.common.arrays import Floats, log_sum_exp, read_only, slices
from metaprior.priors.distributions import families
from metaprior.priors.distributions.families import Family, Function
from metaprior.priors.distributions.links import IDENTITY, LOG, Link

FEW = 12
"""Up to this many components are read and exported one by one; more stand for a smooth whole."""
_WIDE_STEP = 0.3  # On the link scale. Nodes further apart than this step over the link's bend.
_BLOCK = 2**14  # Terms at a time: a log sum makes several copies, which should stay in the cache.


@dataclass(frozen=True, eq=False)
class Mixture:
    """`scale.forward(x)` follows the components; a LogNormal is a Normal on the log scale.

    The weights are this mixture's share of a Distribution, so they may sum to less than one.
    Functions of `z` take and give values on the scale `on`.
    """

    family: Family
    weights: Floats
    parameters: tuple[Floats, ...]
    scale: Link = IDENTITY

    def __post_init__(self) -> None:
        vars(self).update(
            weights=read_only(self.weights), parameters=tuple(map(read_only, self.parameters))
        )

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy goes through the constructor, so that it is read-only too."""
        return Mixture, (self.family, self.weights, self.parameters, self.scale)

    @property
    def name(self) -> str:
        prefix = "" if self.scale is IDENTITY else self.scale.name.capitalize()
        return prefix + self.family.name

    @property
    def arguments(self) -> dict[str, Floats]:
        """The parameters under their names."""
        return dict(zip(self.family.parameters, self.parameters, strict=True))

    @cached_property
    def support(self) -> tuple[float, float]:
        """In natural units."""
        low, high = self.scale.inverse(np.array(self.family.support(*self.parameters)))
        return float(low), float(high)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def working_scale(self) -> Link:
        return self.scale.unbounded(self.support)

    @property
    def tail_order(self) -> float:
        """On its own scale, the moments below this order are finite."""
        return float(np.min(self.family.tail(*self.parameters)))

    def conjugate_form(self) -> "Mixture":
        """As a Beta or a Gamma, if it is one by another name."""
        ones, own = np.ones_like(self.weights), self.parameters
        if self.family is families.EXPONENTIAL:
            return replace(self, family=families.GAMMA, parameters=(ones, *own))
        if self.family is families.UNIFORM and not own[0].any() and (own[1] == 1).all():
            return replace(self, family=families.BETA, parameters=(ones, ones))
        return self

    def chosen(self, which: ArrayLike) -> "Mixture":
        """The components at these places, with their weights as they are."""
        which = np.asarray(which)
        parameters = tuple(values[which] for values in self.parameters)
        return replace(self, weights=self.weights[which], parameters=parameters)

    def weighing(self, total: float) -> "Mixture":
        """The same components with weights that sum to `total`."""
        return replace(self, weights=self.weights / self.weights.sum() * total)

    def log_density(self, z: Floats, on: Link) -> Floats:
        if self.scale is IDENTITY and self.family.linked and self.family.linked[0] is on:
            density = self._log_total(self.family.linked[1], z)
            return np.where(np.isnan(density), -np.inf, density)
        own = self._own(z, on)
        low, high = self.family.support(*self.parameters)
        density = self._log_total(self.family.logpdf, own)
        if on is not self.scale:
            density += on.log_slope(z) - self.scale.log_slope(own)
        impossible = (own < low) | (own > high) | np.isnan(density)
        return np.where(impossible, -np.inf, density)

    def below(self, z: Floats, on: Link) -> Floats:
        return self._total(self.family.cdf, z, on)

    def above(self, z: Floats, on: Link) -> Floats:
        return self._total(self.family.sf, z, on)

    def component_quantiles(self, q: Floats, on: Link) -> Floats:
        """Each component's own quantiles; the last axis of `q` runs over the components."""
        own = self.family.ppf(q, *self.parameters)
        return own if on is self.scale else on.forward(self.scale.inverse(own))

    def component_moments(self) -> tuple[Floats, Floats]:
        """Each component's mean and variance in natural units."""
        if self.scale is IDENTITY:
            mean, variance = self.family.moments(*self.parameters)
            tail = self.family.tail(*self.parameters)
            no_mean = np.inf if self.support[0] >= 0 else np.nan
            return np.where(tail > 1, mean, no_mean), np.where(tail > 2, variance, np.inf)
        if self.scale is not LOG:
            return self._probability_moments()
        if self.family is not families.NORMAL:
            return np.full_like(self.weights, np.inf), np.full_like(self.weights, np.inf)
        mu, sigma = self.parameters
        return np.exp(mu + sigma**2 / 2), -np.exp(2 * (mu + sigma**2)) * np.expm1(-(sigma**2))

    def _probability_moments(self) -> tuple[Floats, Floats]:
        z = np.linspace(-8, 8, 161)[:, None]
        weights = np.exp(-(z[:, 0] ** 2) / 2) / np.exp(-(z**2) / 2).sum()
        own = self.family.ppf(special.ndtr(z), *self.parameters)
        values = self.scale.inverse(own)
        mean = weights @ values
        variance = weights @ (values - mean) ** 2
        # For a wide component the link sets the nodes:
        # E[x^r] is the integral of r x^(r - 1) P(X > x).
        wide = own[len(z) // 2 + 1] - own[len(z) // 2] > _WIDE_STEP
        z = np.arange(-60, 40, 0.25)[:, None]
        mass = 0.25 * np.exp(self.scale.log_slope(z))
        mass = mass * self.family.sf(z, *(p[wide] for p in self.parameters))
        mean[wide] = mass.sum(axis=0)
        variance[wide] = (2 * self.scale.inverse(z) * mass).sum(axis=0) - mean[wide] ** 2
        return mean, variance

    def _own(self, z: Floats, on: Link) -> Floats:
        if on is self.scale:
            return z
        return self.scale.forward(np.clip(on.inverse(z), *self.scale.support))

    def _log_total(self, function: Function, own: Floats) -> Floats:
        log_weights = np.log(self.weights)
        if len(log_weights) == 1:
            return function(own, *(values[0] for values in self.parameters)) + log_weights[0]
        column, total = own.reshape(-1, 1), np.empty(own.size)
        for part in slices(own.size, len(log_weights), _BLOCK):
            total[part] = log_sum_exp(function(column[part], *self.parameters) + log_weights)
        return total.reshape(own.shape)

    def _total(self, function: Function, z: Floats, on: Link) -> Floats:
        own = np.clip(self._own(z, on), *self.family.support(*self.parameters))
        pieces = slices(len(z), len(self.weights))
        return np.concatenate(
            [function(own[part, None], *self.parameters) @ self.weights for part in pieces]
        )


def joined(parts: Sequence[Mixture]) -> tuple[Mixture, ...]:
    """The same components in the same order, with neighbours of one kind in one mixture."""
    result: list[Mixture] = []
    for part in parts:
        if result and result[-1].name == part.name:
            last = result.pop()
            pairs = zip(last.parameters, part.parameters, strict=True)
            part = replace(
                part,
                weights=np.concatenate([last.weights, part.weights]),
                parameters=tuple(np.concatenate(pair) for pair in pairs),
            )
        result.append(part)
    return tuple(result)
