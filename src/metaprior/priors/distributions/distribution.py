"""A distribution of one quantity: a sum of mixtures, evaluated exactly."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.priors.distributions import quantiles
from metaprior.priors.distributions.families import NORMAL, Family
from metaprior.priors.distributions.links import IDENTITY, LOG, Link
from metaprior.priors.distributions.mixture import Mixture, joined

TOLERANCE = 1e-6  # A quantile's error, in SDs, is about the square of this.
_MOST_TERMS = 2**18  # Quantiles times components that are solved at once, to bound the memory.
_LOG_RANGE = 745  # exp(-745) is the least positive number.
_FAR_LEVEL = 0.9999  # Above it, the upper tail keeps more digits than the CDF.


@dataclass(frozen=True)
class Tails:
    """Which moments exist, for a finite mixture that stands for a continuous one.

    With z on the mixture's scale, E|z|^r is finite for r < `power`, and E[exp(r z)] for
    r < `exponential`. So is E[exp(-r z)], unless `lower` gives it another limit.
    """

    power: float = np.inf
    exponential: float = np.inf
    lower: float | None = None

    @classmethod
    def of(cls, power: float, lower: float, upper: float) -> "Tails":
        return cls(power, upper, None if lower == upper else lower)

    @property
    def sides(self) -> tuple[float, float]:
        """The exponential limits of the lower and the upper tail."""
        return (self.exponential if self.lower is None else self.lower), self.exponential

    def heavier(self, other: "Tails") -> "Tails":
        """The tails of a mixture of the two."""
        return Tails.of(min(self.power, other.power), *map(min, self.sides, other.sides))

    def lightened(self, below: float, above: float) -> "Tails":
        """The tails under a likelihood that falls like exp(below z) and exp(-above z)."""
        power = np.inf if below and above else self.power
        return Tails.of(power, self.sides[0] + below, self.sides[1] + above)


@dataclass(frozen=True, eq=False)
class Distribution:
    """Functions take and give values on the scale `on`; by default, in natural units."""

    parts: tuple[Mixture, ...]
    tails: Tails = Tails()

    @classmethod
    def of(cls, family: Family, *parameters: float, scale: Link = IDENTITY) -> "Distribution":
        """One component."""
        arrays = tuple(np.array([value], dtype=float) for value in parameters)
        return cls((Mixture(family, np.ones(1), arrays, scale),))

    @classmethod
    def of_part(cls, part: Mixture) -> "Distribution":
        """A part by itself, with all the weight."""
        return cls((part.weighing(1),))

    @classmethod
    def normals(
        cls,
        weights: Floats,
        means: Floats,
        sds: Floats,
        scale: Link = IDENTITY,
        tails: Tails = Tails(),
    ) -> "Distribution":
        return cls((Mixture(NORMAL, weights, (means, sds), scale),), tails)

    @property
    def size(self) -> int:
        """The number of components."""
        return sum(len(part.weights) for part in self.parts)

    @property
    def weights(self) -> Floats:
        """Those of all the components."""
        return np.concatenate([part.weights for part in self.parts])

    @property
    def proper(self) -> bool:
        return all(part.family.proper for part in self.parts)

    @cached_property
    def support(self) -> tuple[float, float]:
        lows, highs = zip(*(part.support for part in self.parts), strict=True)
        return min(lows), max(highs)

    @property
    def working_scale(self) -> Link:
        """A scale without bounds: the parts' own, where they share one."""
        scales = {part.scale for part in self.parts}
        return (scales.pop() if len(scales) == 1 else IDENTITY).unbounded(self.support)

    @property
    def tails_scale(self) -> Link:
        """`tails` describe the part that stands for a continuous mixture, which is the largest."""
        return max(self.parts, key=lambda part: len(part.weights)).scale

    def single(self, family: Family, on: Link = IDENTITY) -> tuple[float, ...] | None:
        """The parameters, if this is one component of `family` on the scale `on`."""
        part = self.parts[0]
        if self.size == 1 and part.family is family and part.scale is on:
            return tuple(float(values[0]) for values in part.parameters)
        return None

    def all_of(self, name: str) -> Mixture | None:
        """The components as one mixture, if each is a `name`, by that name or by another."""
        first, *others = joined([part.conjugate_form() for part in self.parts])
        return first if first.name == name and not others else None

    def without_link(self) -> "Distribution":
        """The distribution of z itself, for parts that all share one scale."""
        return replace(self, parts=tuple(replace(part, scale=IDENTITY) for part in self.parts))

    @np.errstate(all="ignore")
    def logpdf(self, z: ArrayLike, on: Link = IDENTITY) -> Floats:
        z = np.asarray(z, dtype=float)
        each = (part.log_density(z.ravel(), on) for part in self.parts)
        return reduce(np.logaddexp, each).reshape(z.shape)

    @np.errstate(all="ignore")
    def cdf(self, z: ArrayLike, on: Link = IDENTITY) -> Floats:
        z = np.asarray(z, dtype=float)
        return np.minimum(sum(p.below(z.ravel(), on) for p in self.parts), 1).reshape(z.shape)

    @np.errstate(all="ignore")
    def sf(self, z: ArrayLike, on: Link = IDENTITY) -> Floats:
        z = np.asarray(z, dtype=float)
        return np.minimum(sum(p.above(z.ravel(), on) for p in self.parts), 1).reshape(z.shape)

    @np.errstate(all="ignore")
    def ppf(self, q: ArrayLike, on: Link = IDENTITY) -> Floats:
        q = np.asarray(q, dtype=float)
        inside = (q > 0) & (q < 1)
        result = np.asarray(on.forward(np.where(q <= 0, *self.support)))
        if self.size == 1:
            result[inside] = self.parts[0].component_quantiles(q[inside], on)
            return result
        work = self.working_scale
        z = self._solve(q[inside], work)
        result[inside] = z if on is work else on.forward(work.inverse(z))
        return result

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(self.size, size=count, p=self.weights / self.weights.sum())
        draws, first = rng.random(count), 0
        for part in self.parts:
            mine = (chosen >= first) & (chosen < first + len(part.weights))
            parameters = (values[chosen[mine] - first] for values in part.parameters)
            draws[mine] = part.scale.inverse(part.family.ppf(draws[mine], *parameters))
            first += len(part.weights)
        return draws

    @np.errstate(all="ignore")
    def moments(self) -> tuple[float, float]:
        """Mean and variance in natural units; inf where infinite, nan where undefined."""
        means, variances = np.hstack([part.component_moments() for part in self.parts])
        mean = float(self.weights @ means)
        variance = float(self.weights @ (variances + (means - mean) ** 2))
        if self.tails_scale is LOG:
            order, no_mean = self.tails.exponential, np.inf
        else:
            order = self.tails.power if np.isinf(self.support[1]) else np.inf
            no_mean = np.inf if self.tails.lower == np.inf else np.nan
        finite = order > 2 and np.isfinite(mean)
        return (mean if order > 1 else no_mean), (variance if finite else np.inf)

    def _solve(self, q: Floats, on: Link) -> Floats:
        if len(q) * self.size > _MOST_TERMS and len(q) > 1:
            return np.concatenate([self._solve(half, on) for half in np.array_split(q, 2)])
        first, *others = self.parts
        if first.family is NORMAL and first.scale is on and not others:
            means, sds = first.parameters
            return quantiles.solve_normals(q, first.weights, means, sds, TOLERANCE)
        own = np.hstack([part.component_quantiles(q[:, None], on) for part in self.parts])
        if on is not IDENTITY and np.isinf(own).any():
            own = np.clip(own, -_LOG_RANGE, _LOG_RANGE)
        far = q > _FAR_LEVEL

        def probit_and_slope(z: Floats) -> tuple[Floats, Floats]:
            probit = special.ndtri(self.cdf(z, on))
            if far.any():
                probit[far] = -special.ndtri(self.sf(z[far], on))
            return probit, np.exp(self.logpdf(z, on) - NORMAL.logpdf(probit, 0.0, 1.0))

        return quantiles.solve(q, own, self.weights, probit_and_slope, TOLERANCE)
