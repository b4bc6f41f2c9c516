"""What an arm will observe: events in trials, events in an exposure, or a mean.

Each has a steady scale, on which one standard error is about one step wherever the truth lies.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metaprior.common.arguments import numbers
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link
from metaprior.priors.operations.likelihoods import Binomial, Estimate, Likelihood, Poisson
from metaprior.priors.operations.predictive import PredictedCounts, with_error
from metaprior.priors.prior import Prior

REACH = 8.0
"""An outcome more than this many steady steps from its expectation never happens."""
MOST_ERRORS = 3000
"""The widest range of one arm's outcomes, in standard errors."""
MOST_COUNTS = 3000
"""Under a prior, up to this many counts are summed one by one; more are summed in cells."""
FLAT_SHARE = 1e-12
"""A flat prior for a rate or a mean holds at most this share of the data's information."""
SCORES = np.linspace(-7, 7, 1401)
"""A mean's nodes, in standard errors. Only 1e-12 of it lies beyond each end."""

type Span = tuple[float, float]
type Chances = tuple[Floats, Floats]
"""Outcomes, and their probabilities."""


@dataclass(frozen=True)
class ArmOutcome(ABC):
    """The outcome `y` of an arm of this size, whose true value is `theta`."""

    size: float
    name = unit = wording = ""
    link = IDENTITY
    """Its range is that of the true value."""
    whole_size = True
    gap = 0
    """Between one possible outcome and the next."""
    most_events = np.inf

    @property
    def limits(self) -> Span:
        low, high = self.expected(np.array(self.link.support))
        return float(low), float(high)

    @abstractmethod
    def likelihood(self, y: Floats) -> Likelihood: ...
    @abstractmethod
    def expected(self, theta: Floats) -> Floats: ...
    @abstractmethod
    def unit_variance(self, theta: float) -> float: ...
    @abstractmethod
    def steady(self, y: Floats) -> Floats: ...
    @abstractmethod
    def unsteady(self, steps: Floats) -> Floats: ...
    @abstractmethod
    def chances(self, theta: Floats) -> Chances: ...
    @abstractmethod
    def cdf(self, y: Floats, theta: Floats) -> Floats: ...
    @abstractmethod
    def predictive(self, truth: Prior) -> PredictedCounts | Distribution: ...
    @abstractmethod
    def flat_prior(self, y: Floats) -> Distribution: ...

    def checked(self, values: ArrayLike) -> Floats:
        y, (low, high) = np.ravel(numbers(values)), self.limits
        possible = np.isfinite(y) & (y >= low) & (y <= high)
        if self.gap:
            possible &= y == np.round(y)
        if not len(y) or not possible.all():
            what, bad = self.wording.format(high), y[~possible][:1].tolist()
            raise MetapriorError(f"The outcome of this arm is {what}, not {bad}.")
        return y

    def one_by_one(self, truth: Prior, span: Span) -> Chances | None:
        """Every outcome in the span with its probability under a prior, if they are few."""
        return None

    def panel_scale(self, prior: Distribution) -> Link:
        """Counts are smoothest on their own link. A mean, or no data, leaves it to the prior."""
        return self.link if self.gap and self.size else prior.working_scale

    def counted_per_unit(self, theta: float) -> float:
        """What a unit of size adds to the number that limits a search: subjects, or events."""
        return 1

    def without_rounding_error(self, theta: Floats) -> Floats:
        return theta

    def has_average_precision(self, truth: Prior) -> bool:
        return True

    def span(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest outcome that true values from `low` to `high` can give."""
        first, last = (self.steady(self.expected(theta)) for theta in (low, high))
        return self.unsteady(first - REACH), self.unsteady(last + REACH)

    def can_cover(self, span: Span) -> bool:
        return bool(np.ptp(self.steady(np.array(span))) <= MOST_ERRORS)

    def covering(self, span: Span) -> Floats:
        """Outcomes across the span, about one standard error apart."""
        low, high = span
        if not self.can_cover(span):
            raise MetapriorError(
                f"An arm's outcomes would run from {low:.4g} to {high:.4g}, which is more than "
                f"the limit of {MOST_ERRORS:,} standard errors. Use true values that are closer "
                "together, or a less vague prior for the truth."
            )
        if high > self.most_events:
            raise MetapriorError(
                f"An arm would have more than the limit of {self.most_events:,.0f} events. Check "
                "that the rate and the exposure are in the same units."
            )
        first, last = self.steady(np.array(span))
        inner = self.unsteady(np.arange(first, last, dtype=float))
        return np.unique(np.clip([low, *inner, high], low, high))

    def neighbours(self, y: Floats, steps: float, most: int) -> list[slice]:
        """Cut sorted outcomes into runs that span at most `steps` and hold at most `most`."""
        steady, runs, start = self.steady(y), [], 0
        while start < len(y):
            stop = min(int(np.searchsorted(steady, steady[start] + steps, "right")), start + most)
            runs.append(slice(start, stop))
            start = stop
        return runs


class Tally(ArmOutcome):
    """A number of events."""

    gap, wording = 1, "a count of events from 0 to {:g}"
    most_events = 1e9
    """Past this count, rounding blurs a log likelihood."""

    @abstractmethod
    def likelihood(self, y: Floats) -> Binomial | Poisson: ...
    @abstractmethod
    def predictive(self, truth: Prior) -> PredictedCounts: ...

    def expected(self, theta: Floats) -> Floats:
        return self.size * theta

    @np.errstate(all="ignore")
    def chances(self, theta: Floats) -> Chances:
        low, high = self.span(theta, theta)
        counts = low + np.arange((high - low).max() + 1)
        data = self.likelihood(np.minimum(counts, high))
        chances = np.exp(data.log_kernel(theta, IDENTITY) + data.log_constant)
        return data.events, np.where(counts <= high, chances, 0.0)

    @np.errstate(all="ignore")
    def cdf(self, y: Floats, theta: Floats) -> Floats:
        low, high = self.limits
        inside = (y >= low) & (y < high)
        return np.where(inside, self.likelihood(np.where(inside, y, low)).at_most(theta), y >= high)

    def one_by_one(self, truth: Prior, span: Span) -> Chances | None:
        if np.ptp(span) < MOST_COUNTS:
            counts = np.arange(span[0], span[1] + 1)
            return counts, self.predictive(truth).pmf(counts)
        return None


class Trials(Tally):
    name, unit, link = "binomial", "patients", LOGIT

    def likelihood(self, y: Floats) -> Binomial:
        return Binomial(y, self.size)

    def unit_variance(self, theta: float) -> float:
        return theta * (1 - theta)

    def steady(self, y: Floats) -> Floats:
        return 2 * np.sqrt(self.size) * np.arcsin(np.sqrt(np.clip(y / self.size, 0, 1)))

    def unsteady(self, steps: Floats) -> Floats:
        angle = np.clip(steps / 2 / np.sqrt(self.size), 0, np.pi / 2)
        return np.round(self.size * np.sin(angle) ** 2)

    def predictive(self, truth: Prior) -> PredictedCounts:
        return PredictedCounts(truth, int(self.size))

    def flat_prior(self, y: Floats) -> Distribution:
        return Distribution.of(BETA, 1, 1)

    def without_rounding_error(self, theta: Floats) -> Floats:
        """A sum such as 0.65 + 0.35 must not pass 1."""
        return theta.round(15)


class Events(Tally):
    name, unit, link = "Poisson", "units of exposure", LOG
    whole_size = False

    def likelihood(self, y: Floats) -> Poisson:
        return Poisson(y, self.size)

    def unit_variance(self, theta: float) -> float:
        return theta

    def steady(self, y: Floats) -> Floats:
        return 2 * np.sqrt(np.maximum(y, 0))

    def unsteady(self, steps: Floats) -> Floats:
        return np.round(np.maximum(steps / 2, 0) ** 2)

    def predictive(self, truth: Prior) -> PredictedCounts:
        return PredictedCounts(truth, None, self.size)

    def flat_prior(self, y: Floats) -> Distribution:
        return Distribution.of(GAMMA, 1, FLAT_SHARE * self.size)

    def counted_per_unit(self, theta: float) -> float:
        return theta

    def has_average_precision(self, truth: Prior) -> bool:
        """The precision follows the rate's square root, whose mean must be finite."""
        parts = truth.distribution.parts
        orders = [np.min(part.family.tail(*part.parameters)) for part in parts]
        on_log = any(o < np.inf and p.scale is LOG for o, p in zip(orders, parts, strict=True))
        return not on_log and bool(min(truth.distribution.tails.exponential, *orders) > 0.5)


@dataclass(frozen=True)
class Mean(ArmOutcome):
    """The mean of normal observations, in natural units whatever the prior's link."""

    sigma: float
    name, unit, wording = "normal", "observations", "a finite mean"

    @property
    def se(self) -> float:
        return self.sigma / np.sqrt(self.size)

    def likelihood(self, y: Floats) -> Estimate:
        return Estimate(y, self.se, IDENTITY)

    def expected(self, theta: Floats) -> Floats:
        return theta

    def unit_variance(self, theta: float) -> float:
        return self.sigma**2

    def steady(self, y: Floats) -> Floats:
        return y / self.se

    def unsteady(self, steps: Floats) -> Floats:
        return steps * self.se

    def chances(self, theta: Floats) -> Chances:
        density = np.exp(-(SCORES**2) / 2)
        return theta + self.se * SCORES, density / density.sum()

    def cdf(self, y: Floats, theta: Floats) -> Floats:
        return special.ndtr((y - theta) / self.se)

    def predictive(self, truth: Prior) -> Distribution:
        return with_error(truth.distribution, self.se, IDENTITY)

    def flat_prior(self, y: Floats) -> Distribution:
        sd = FLAT_SHARE**-0.5 * (float(np.ptp(y)) + self.se)
        return Distribution.of(NORMAL, float(y.mean()), sd)


class Nothing(Trials):
    """An arm of size 0, whose one outcome leaves its prior as it is."""

    def steady(self, y: Floats) -> Floats:
        return np.zeros_like(y)

    def unsteady(self, steps: Floats) -> Floats:
        return np.zeros_like(steps)
