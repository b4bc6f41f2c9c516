"""An arm of a planned study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arguments import finite, numbers, positive, whole
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.outcomes import ArmOutcome, Events, Mean, Nothing, Trials
from metaprior.priors.distributions import text
from metaprior.priors.distributions.links import LOG, LOGIT
from metaprior.priors.operations.likelihoods import require_range
from metaprior.priors.prior import Prior, as_prior

MOST_SUBJECTS = 10**8
NEARLY_WHOLE = 1e-9
"""A size that comes from a ratio may pass a whole number by rounding."""


@dataclass(frozen=True, init=False, repr=False)
class Arm:
    """A prior for the analysis, and the data that will be collected.

    `n` alone gives a binomial outcome, `exposure` a Poisson one, and `n` with `sigma` (the known
    SD of one observation, in natural units) a normal one. A control arm may have size 0, which
    leaves the comparison to its prior.

    Examples:
        >>> arm = mp.planning.Arm("Beta(11, 32)", n=24)
        >>> arm
        binomial, n = 24, prior Beta(11, 32)
    """

    prior: Prior
    n: int | None
    exposure: float | None
    sigma: float | None

    def __init__(
        self,
        prior: Prior | str,
        n: int | None = None,
        *,
        exposure: float | None = None,
        sigma: float | None = None,
    ) -> None:
        prior = as_prior(prior)
        if (n is None) == (exposure is None) or (exposure is not None and sigma is not None):
            raise MetapriorError(
                "Give an arm n= (binomial), n= and sigma= (normal), or exposure= (Poisson). The "
                "exposure is that of the whole arm."
            )
        if n is None:
            exposure = 0.0 if finite("exposure", exposure) == 0 else positive("exposure", exposure)
            require_range(prior, LOG, "Events in an exposure need a prior for a rate")
        else:
            n = whole("n", n, most=MOST_SUBJECTS)
            sigma = prior.observation_sd if sigma is None else positive("sigma", sigma)
            if sigma is None and not LOGIT.holds(prior.support()):
                raise MetapriorError(
                    "This prior is not for a probability. For a measurement pass sigma, the SD of "
                    "one observation; for a rate pass exposure in place of n."
                )
        vars(self).update(prior=prior, n=n, exposure=exposure, sigma=sigma)

    @property
    def size(self) -> float:
        """`n`, or the exposure."""
        return self.n or self.exposure or 0

    @property
    def kind(self) -> str:
        """The outcome's distribution: "binomial", "Poisson" or "normal"."""
        return self._planned.name

    @property
    def outcome(self) -> ArmOutcome:
        """What the arm will observe."""
        return self._planned if self.size else Nothing(0)

    @cached_property
    def _planned(self) -> ArmOutcome:
        if self.n is None:
            return Events(self.size)
        return Trials(self.n) if self.sigma is None else Mean(self.n, self.sigma)

    def resized(self, size: float) -> "Arm":
        """The same arm with another `n`, which is rounded up, or another exposure.

        Examples:
            >>> arm.resized(30.2).n
            31
        """
        if self.n is None:
            return Arm(self.prior, exposure=size)
        return Arm(self.prior, int(np.ceil(size - NEARLY_WHOLE)), sigma=self.sigma)

    def true_values(self, values: ArrayLike) -> Floats:
        """Checked true values for this arm.

        Examples:
            >>> arm.true_values([0.2, 0.3])
            array([0.2, 0.3])
        """
        theta = numbers(values)
        if not theta.size or not np.isfinite(theta).all():
            raise MetapriorError("True values must be finite numbers, and at least one is needed.")
        self._require_possible(float(theta.min()), float(theta.max()))
        return theta

    def truth(self, truth: Prior | str) -> Prior:
        """A checked prior for this arm's true value.

        Examples:
            >>> print(arm.truth("Beta(2, 6)").mean())
            0.25
        """
        prior = as_prior(truth)
        self._require_possible(*prior.support())
        require_same_units(self.prior, prior)
        return prior

    def _require_possible(self, low: float, high: float) -> None:
        least, most = self._planned.link.support
        if low < least or high > most:
            raise MetapriorError(
                f"The true value of a {self.kind} outcome lies from {least:g} to {most:g}, so it "
                f"cannot reach {low if low < least else high:g}. Write a percentage as a share."
            )

    def __repr__(self) -> str:
        size = f"exposure {self.size:g}" if self.n is None else f"n = {self.n:,}"
        sigma = f", sigma = {self.sigma:g}" if self.sigma else ""
        return f"{self.kind}, {size}{sigma}, prior {text.described(self.prior.distribution)}"


def require_same_units(one: Prior, other: Prior) -> None:
    if one.units and other.units and one.units != other.units:
        raise MetapriorError(f"One prior is in {one.units}, but the other is in {other.units}.")
