"""An arm of a planned study."""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arguments import finite, numbers, positive, whole
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.outcomes import Events, Mean, Nothing, Outcome, Trials
from metaprior.priors.distributions import text
from metaprior.priors.distributions.links import LOG, LOGIT
from metaprior.priors.operations.likelihoods import require_range
from metaprior.priors.prior import Prior, as_prior

MOST_SUBJECTS = 10**8


@dataclass(frozen=True, init=False, repr=False)
class Arm:
    """A prior for the analysis, and the data that will be collected.

    `n` alone gives a binomial outcome, `exposure` a Poisson one, and `n` with `sigma` (the known
    SD of one observation, in natural units) a normal one. A control arm may have size 0, which
    leaves the comparison to its prior.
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
        return "Poisson" if self.n is None else "binomial" if self.sigma is None else "normal"

    @property
    def outcome(self) -> Outcome:
        if not self.size:
            return Nothing()
        if self.n is None:
            return Events(self.size)
        return Trials(self.n) if self.sigma is None else Mean(self.sigma / np.sqrt(self.n))

    def resized(self, size: float) -> "Arm":
        """The same arm with another `n`, which is rounded up, or another exposure."""
        if self.n is None:
            return Arm(self.prior, exposure=size)
        return Arm(self.prior, int(np.ceil(size - 1e-9)), sigma=self.sigma)

    def true_values(self, values: object) -> Floats:
        """Checked true values for this arm."""
        theta = numbers(values)  # type: ignore[arg-type]
        if not theta.size or not np.isfinite(theta).all():
            raise MetapriorError("True values must be finite numbers, and at least one is needed.")
        self._require(float(theta.min()), float(theta.max()))
        return theta

    def truth(self, truth: Prior | str) -> Prior:
        """A checked prior for this arm's true value."""
        prior = as_prior(truth)
        self._require(*prior.support())
        require_same_units(self.prior, prior)
        return prior

    def _require(self, low: float, high: float) -> None:
        least, most = {"binomial": (0, 1), "Poisson": (0, np.inf)}.get(self.kind, (low, high))
        if low < least or high > most:
            raise MetapriorError(
                f"The true value of a {self.kind} outcome lies from {least} to {most:g}, so it "
                f"cannot reach {low if low < least else high:g}. Write a percentage as a share."
            )

    def __repr__(self) -> str:
        size = f"exposure {self.size:g}" if self.n is None else f"n = {self.n:,}"
        sigma = f", sigma = {self.sigma:g}" if self.sigma else ""
        return f"{self.kind}, {size}{sigma}, prior {text.described(self.prior.distribution)}"


def require_same_units(one: Prior, other: Prior) -> None:
    if one.units and other.units and one.units != other.units:
        raise MetapriorError(f"One prior is in {one.units}, but the other is in {other.units}.")
