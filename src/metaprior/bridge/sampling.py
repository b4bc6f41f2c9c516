"""NUTS by nutpie, tried again with safer settings until it has converged."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from metaprior.common.errors import ConvergenceError, MetapriorError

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
    chains: int = CHAINS


ATTEMPTS = (
    Attempt(0.95, 600, 1000),
    Attempt(0.99, 1500, 4000, "low_rank"),
    Attempt(0.99, 1500, 6000, centred=True),
)
"""The first is quick, and suits most models. Each of the others suits a harder shape."""


def attempts_with_at_least(**least: float | None) -> tuple[Attempt, ...]:
    """The usual attempts, with the named settings raised to these values."""

    def raised(usual: Attempt) -> dict[str, Any]:
        return {name: max(getattr(usual, name), value or 0) for name, value in least.items()}

    return tuple(replace(usual, **raised(usual)) for usual in ATTEMPTS)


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
        faults = []  # Written with `not`, so that NaN fails.
        if not self.r_hat <= MOST_R_HAT:
            faults.append(f"R-hat is {self.r_hat:.3f}, above {MOST_R_HAT}")
        if not self.ess >= LEAST_ESS:
            faults.append(f"only {self.ess:.0f} draws are effective, of {LEAST_ESS} needed")
        if self.divergences > MOST_DIVERGENT * self.draws:
            faults.append(f"{self.divergences} of {self.draws} transitions diverged")
        return faults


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


def seed_from(source: int | np.random.Generator) -> int:
    return int(np.random.default_rng(source).integers(2**31))


def options_of(attempt: Attempt, seed: int | None, progress: bool) -> dict[str, Any]:
    """For `nutpie.sample`."""
    return {
        "draws": attempt.draws,
        "tune": attempt.tune,
        "chains": attempt.chains,
        "target_accept": attempt.target_accept,
        "adaptation": attempt.adaptation,
        "seed": None if seed is None else seed_from(seed),
        "progress_bar": progress,
        "save_warmup": False,
    }


def until_converged(run: Callable[[Attempt], Any], attempts: tuple[Attempt, ...]) -> Any:
    """The draws of the first attempt that converges, or else a ConvergenceError.

    `run` may itself raise one, to say that its attempt has failed.
    """
    for attempt in attempts:
        try:
            idata = run(attempt)
            faults = "; ".join(convergence(idata).faults)
        except ConvergenceError as error:
            faults = str(error)
        if not faults:
            return idata
        log.warning("NUTS has not converged (%s).", faults)
    raise ConvergenceError(
        f"NUTS did not converge in {len(attempts)} attempts with ever safer settings: {faults}. "
        "Give the SDs and coefficients tighter priors, or drop a term that the data cannot inform."
    )
