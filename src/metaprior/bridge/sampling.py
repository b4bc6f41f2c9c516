"""NUTS by nutpie, tried again with safer settings until it has converged."""

import logging
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
import pymc as pm
from arviz_stats.base import array_stats

from metaprior.errors import ConvergenceError, MetapriorError

log = logging.getLogger(__name__)

CHAINS = 4
# Vehtari and others (2021).
MOST_R_HAT = 1.01
LEAST_ESS = 400
MOST_DIVERGENT = 0.001


@dataclass(frozen=True)
class Attempt:
    target_accept: float
    tune: int
    draws: int
    adaptation: str = "diag"
    centred: bool = False
    """Centred group effects suit groups that their data pin down."""


ATTEMPTS = (
    Attempt(0.95, 600, 1000),
    Attempt(0.99, 1500, 4000, "low_rank"),
    Attempt(0.99, 1500, 6000, centred=True),
)


@dataclass(frozen=True)
class Convergence:
    r_hat: float
    ess: float
    """The least bulk effective sample size."""
    divergences: int
    draws: int

    @property
    def faults(self) -> list[str]:
        """Why the draws cannot be trusted; empty if they can."""
        checks = [
            (self.r_hat <= MOST_R_HAT, f"R-hat is {self.r_hat:.3f}, above {MOST_R_HAT}"),
            (
                self.ess >= LEAST_ESS,
                f"only {self.ess:.0f} draws are effective, of {LEAST_ESS} needed",
            ),
            (
                self.divergences <= MOST_DIVERGENT * self.draws,
                f"{self.divergences} of {self.draws} transitions diverged",
            ),
        ]
        return [fault for passed, fault in checks if not passed]


def convergence(idata: Any) -> Convergence:
    """The worst diagnostics over all the variables that vary."""
    posterior = idata["posterior"].to_dataset()
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    draws = np.concatenate([v.to_numpy().reshape(*shape, -1) for v in posterior.values()], axis=-1)
    draws = np.moveaxis(draws, -1, 0)
    varying = draws[np.ptp(draws, axis=(1, 2)) != 0]
    stats = idata["sample_stats"] if "sample_stats" in idata.children else {}
    divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
    if not len(varying):
        return Convergence(np.inf, 0, divergences, shape[0] * shape[1])
    r_hat, ess = array_stats.rhat(varying).max(), array_stats.ess(varying, method="bulk").min()
    return Convergence(float(r_hat), float(ess), divergences, shape[0] * shape[1])


def check_seed(seed: int | None) -> None:
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise MetapriorError(f"A seed is a whole number from 0 up, not {seed!r}.")


def until_converged(run: Callable[[Attempt], Any], attempts: tuple[Attempt, ...]) -> Any:
    """The draws of the first attempt that converges, or else a ConvergenceError."""
    for attempt in attempts:
        idata = run(attempt)
        if not (faults := "; ".join(convergence(idata).faults)):
            return idata
        log.warning("NUTS has not converged (%s).", faults)
    raise ConvergenceError(
        f"NUTS did not converge in {len(attempts)} attempts with ever safer settings: {faults}. "
        "Give the SDs and coefficients tighter priors, or drop a term that the data cannot inform."
    )


def sample(
    model: bambi.Model | pm.Model,
    *,
    seed: int | None = None,
    progress: bool = True,
    initvals: dict[str, Any] | None = None,
    attempts: tuple[Attempt, ...] = ATTEMPTS,
) -> Any:
    """Converged draws as a DataTree, or else a ConvergenceError."""
    check_seed(seed)

    def run(attempt: Attempt) -> Any:
        options = {
            "draws": attempt.draws,
            "tune": attempt.tune,
            "chains": CHAINS,
            "random_seed": seed,
            "progressbar": progress,
            "initvals": initvals or None,
            "compute_convergence_checks": False,
            "nuts": {"target_accept": attempt.target_accept, "adaptation": attempt.adaptation},
        }
        if isinstance(model, pm.Model):
            return pm.sample(model=model, nuts_sampler="nutpie", **options)
        chosen = model
        if attempt.centred:
            chosen = copy(model)
            chosen.noncentered, chosen.built = False, False
        with warnings.catch_warnings():
            # Bambi's own use of xarray is nothing that our users can act on.
            warnings.filterwarnings("ignore", category=FutureWarning, module="bambi")
            return chosen.fit(inference_method="nutpie", **options)

    return until_converged(run, attempts)
