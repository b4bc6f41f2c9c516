"""What an arm will observe: events in trials, events in an exposure, or a mean.

Each has a steady scale, on which one standard error is about one step wherever the truth lies.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link
from metaprior.priors.operations.likelihoods import Binomial, Estimate, Poisson

REACH = 8.0
"""An outcome more than this many steady steps from its expectation never happens."""
MOST_EVENTS = 1e9
"""Past this count, rounding blurs a log likelihood."""


@dataclass(frozen=True)
class Trials:
    n: int
    discrete: ClassVar[bool] = True
    link: ClassVar[Link] = LOGIT
    """Its range is that of the true value."""

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, float(self.n)

    def data(self, y: Floats) -> Binomial:
        return Binomial(y, self.n)

    def expected(self, theta: Floats) -> Floats:
        return self.n * theta

    def steady(self, y: Floats) -> Floats:
        return 2 * np.sqrt(self.n) * np.arcsin(np.sqrt(np.clip(y / self.n, 0, 1)))

    def unsteady(self, steps: Floats) -> Floats:
        return np.round(self.n * np.sin(np.clip(steps / 2 / np.sqrt(self.n), 0, np.pi / 2)) ** 2)

    def flat(self, y: Floats) -> Distribution:
        """A prior that says nothing, beside outcomes like `y`."""
        return Distribution.of(BETA, 1, 1)


@dataclass(frozen=True)
class Events:
    exposure: float
    discrete: ClassVar[bool] = True
    link: ClassVar[Link] = LOG
    limits: ClassVar[tuple[float, float]] = 0.0, np.inf

    def data(self, y: Floats) -> Poisson:
        return Poisson(y, self.exposure)

    def expected(self, theta: Floats) -> Floats:
        return self.exposure * theta

    def steady(self, y: Floats) -> Floats:
        return 2 * np.sqrt(np.maximum(y, 0))

    def unsteady(self, steps: Floats) -> Floats:
        return np.round(np.maximum(steps / 2, 0) ** 2)

    def flat(self, y: Floats) -> Distribution:
        return Distribution.of(GAMMA, 1, 1e-12 * self.exposure)


@dataclass(frozen=True)
class Mean:
    """The mean of normal observations, in natural units whatever the prior's link."""

    se: float
    discrete: ClassVar[bool] = False
    link: ClassVar[Link] = IDENTITY
    limits: ClassVar[tuple[float, float]] = -np.inf, np.inf

    def data(self, y: Floats) -> Estimate:
        return Estimate(y, self.se, IDENTITY)

    def expected(self, theta: Floats) -> Floats:
        return theta

    def steady(self, y: Floats) -> Floats:
        return y / self.se

    def unsteady(self, steps: Floats) -> Floats:
        return steps * self.se

    def flat(self, y: Floats) -> Distribution:
        return Distribution.of(NORMAL, float(y.mean()), 1e6 * (float(np.ptp(y)) + self.se))


@dataclass(frozen=True)
class Nothing(Trials):
    """An arm of size 0, whose one outcome leaves its prior as it is."""

    n: int = 0

    def steady(self, y: Floats) -> Floats:
        return np.zeros_like(y)

    def unsteady(self, steps: Floats) -> Floats:
        return np.zeros_like(steps)


type Outcome = Trials | Events | Mean


def span(outcome: Outcome, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest outcome that true values from `low` to `high` can give."""
    first, last = (outcome.steady(outcome.expected(theta)) for theta in (low, high))
    return outcome.unsteady(first - REACH), outcome.unsteady(last + REACH)


def lattice(outcome: Outcome, low: float, high: float) -> Floats:
    """Outcomes from `low` to `high`, about one standard error apart."""
    first, last = outcome.steady(np.array([low, high]))
    inner = outcome.unsteady(np.arange(first, last, dtype=float))
    return np.unique(np.clip([low, *inner, high], low, high))


def neighbours(outcome: Outcome, y: Floats, steps: float, most: int) -> list[slice]:
    """Cut sorted outcomes into runs that span at most `steps` and hold at most `most`."""
    steady, runs, start = outcome.steady(y), [], 0
    while start < len(y):
        stop = min(int(np.searchsorted(steady, steady[start] + steps, "right")), start + most)
        runs.append(slice(start, stop))
        start = stop
    return runs
