"""The sampled method: draws of the model's Bambi form, each a node of weight 1 / J.

p(SDs, beta, effects | y) = sum over j of Point(draw j) / J.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metaprior.bridge.model import bambi_model, read_draws, starting_values
from metaprior.bridge.sampling import ATTEMPTS, CHAINS, convergence
from metaprior.common.arrays import Floats, Integers
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.drawn_effects import DrawnEffects
from metaprior.inference.engines.drawn_leave_out import without_own_effects
from metaprior.inference.engines.rowwise_leave_out import independent_rows
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.integration.accuracy import block_error
from metaprior.inference.posterior import Coefficients, Nodes, Posterior

BATCHES = 20
"""Runs of 200 draws, which are nearly independent of each other."""
TOLERANCE = 0.04
"""Past this error, as a share of the 95% interval, the chains are run for longer."""


@dataclass(frozen=True, eq=False)
class Draws(Nodes):
    idata: Any
    """The sampler's DataTree."""

    method = "nuts"

    def draws(
        self, posterior: Posterior, count: int, rng: np.random.Generator
    ) -> tuple[Posterior, Integers, Floats]:
        return posterior, np.arange(len(self.sds)), posterior.coefficients.mean[:, 0]

    def sampler_record(self) -> Any:
        return self.idata["sample_stats"].to_dataset()

    def left_out(self, posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
        if posterior.effects:
            return without_own_effects(posterior, codes)
        return independent_rows(posterior, codes)


def sample_posterior(spec: Specification, seed: int | None, *, progress: bool) -> Posterior:
    model, start = bambi_model(spec), starting_values(spec)
    # Chains can have converged and still be too short to place the prior's tails.
    for attempts in (ATTEMPTS, ATTEMPTS[1:]):
        idata = model.sample(seed, progress, attempts, start)
        posterior = _from_draws(spec, idata)
        if posterior.error < TOLERANCE or len(posterior.sds) > CHAINS * attempts[0].draws:
            break
    return posterior


def _from_draws(spec: Specification, idata: Any) -> Posterior:
    beta, sds, effects = read_draws(spec, idata)
    count, size = beta.shape
    cov = np.broadcast_to(0.0, (count, 1, size, size))
    drawn = (
        DrawnEffects(spec, size, sds, tuple(each[:, None] for each in effects)) if effects else None
    )
    points = np.zeros(count), np.ones((count, 1)), beta[:, None], cov
    nodes = Draws(sds, np.zeros(count), idata, diagnostics=vars(convergence(idata)))
    basis = Basis(np.zeros(size), np.eye(size))
    posterior = Posterior(spec, basis, nodes, Coefficients(*points, sampled=True, effects=drawn))
    return replace(posterior, error=block_error(posterior, BATCHES))
