"""The bambi.Model that `informed_model` returns, whose `fit` gives no wrong answer quietly."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import bambi

from metaprior.bridge.guarded import GuardedModel
from metaprior.bridge.sampling import attempts_with_at_least
from metaprior.common.errors import MetapriorError
from metaprior.formula.hyperpriors import Hyperprior


class Joint(Protocol):
    """One prior over several of a model's terms."""

    @property
    def mapping(self) -> Any:
        """What corresponds to what."""

    def bambi_priors(self) -> dict[str, bambi.Prior]:
        """By the name of the term or parameter."""


class InformedModel(GuardedModel):
    """A `bambi.Model` that remembers which of its priors were given."""

    given: Mapping[str, list[Hyperprior]]
    """The priors that the user gave, for each coefficient of a term, or for an SD."""
    anew: Callable[[], "InformedModel"]
    """Makes a model of the same study, with no priors yet."""
    joint: Joint | None = None
    spread = 0.0
    """The least that the default priors take for a sizeable change in the linear predictor."""

    @property
    def mapping(self) -> Any:
        """What each parameter takes from the pilot, or why it takes nothing."""
        if self.joint is None:
            raise MetapriorError("Only a model with priors from mp.from_pilot has a mapping.")
        return self.joint.mapping

    def fit(self, *arguments: Any, **options: Any) -> Any:
        """Draws from the posterior.

        With no options but `random_seed` and `progressbar`, nutpie runs, with safer settings each
        time, until it has converged or raises `ConvergenceError`. Any other option makes this
        Bambi's own `fit`, unless a mixture prior could hide a mode from that.
        """
        if not arguments and set(options) <= {"random_seed", "progressbar"}:
            return self.converged(options.get("random_seed"), options.get("progressbar", True))
        return super().fit(*arguments, **options)

    def converged(self, seed: int | None, progress: bool, least_draws: int = 0) -> Any:
        """Draws that pass every check, at least so many in each chain, or a ConvergenceError."""
        return self.sample(seed, progress, attempts_with_at_least(draws=least_draws))
