"""The bambi.Model that `informed_model` returns, whose `fit` gives no wrong answer quietly."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import bambi

from metaprior.bridge.guarded import KEPT as KEPT
from metaprior.bridge.guarded import GuardedModel
from metaprior.bridge.sampling import ATTEMPTS, convergence
from metaprior.errors import ConvergenceError, MetapriorError
from metaprior.spec.hyperpriors import Hyperprior

log = logging.getLogger(__name__)


class Joint(Protocol):
    """One prior over several of a model's terms."""

    @property
    def mapping(self) -> Any:
        """What corresponds to what."""

    @property
    def sharp(self) -> bool:
        """Whether the posterior may have modes far apart."""

    def bambi_priors(self) -> dict[str, bambi.Prior]:
        """By the name of the term or parameter."""

    def missed_modes(self, idata: Any) -> list[str]:
        """Reasons to think that the draws lack a part of the posterior."""


class InformedModel(GuardedModel):
    """A `bambi.Model` that remembers which of its priors were given."""

    given: Mapping[str, list[Hyperprior]]
    """The priors that the user gave, for each coefficient of a term, or for an SD."""
    joint: Joint | None = None
    spread = 0.0
    """The least that the default priors take for a sizeable change in the linear predictor."""

    @property
    def mapping(self) -> Any:
        """What each parameter takes from the pilot, or why it takes nothing."""
        if self.joint is None:
            raise MetapriorError("Only a model with priors from mp.from_pilot has a mapping.")
        return self.joint.mapping

    @property
    def sharp(self) -> bool:
        """Whether the joint prior is a mixture between whose parts NUTS may fail to move."""
        return self.joint is not None and self.joint.sharp

    def fit(self, *arguments: Any, **options: Any) -> Any:
        """Draws from the posterior.

        With no options but `random_seed` and `progressbar`, nutpie runs, with safer settings each
        time, until it has converged or raises `ConvergenceError`. Any other option makes this
        Bambi's own `fit`; but under a sharp mixture prior, draws that have not converged are
        never returned, and the safer settings take over.
        """
        seed, progress = options.get("random_seed"), options.get("progressbar", True)
        if not arguments and set(options) <= {"random_seed", "progressbar"}:
            return self.converged(seed, progress)
        if self.sharp and options.get("inference_method") in ("vi", "laplace"):
            raise MetapriorError("A normal approximation cannot follow a sharp mixture. Use NUTS.")
        idata = super().fit(*arguments, **options)
        if self.sharp and (faults := convergence(idata).faults + self._missed_modes(idata)):
            log.warning("NUTS has not converged (%s), so it runs again.", "; ".join(faults))
            return self.converged(seed, progress)
        return idata

    def converged(self, seed: int | None, progress: bool, least_draws: int = 0) -> Any:
        """Draws that pass every check, at least so many in each chain, or a ConvergenceError."""
        # Moves between a sharp mixture's parts are rare, and draws cost less than compiling.
        attempts = tuple(
            replace(attempt, draws=max(least_draws, attempt.draws * (3 if self.sharp else 1)))
            for attempt in ATTEMPTS
        )
        idata = self.sample(seed, progress, attempts)
        if faults := self._missed_modes(idata):
            raise ConvergenceError(
                f"NUTS did not move between the parts of the prior: {'; '.join(faults)}. Fit the "
                "model without the prior, and report the conflict."
            )
        return idata

    def _missed_modes(self, idata: Any) -> list[str]:
        return self.joint.missed_modes(idata) if self.joint else []
