"""The sampled engine: the Bambi form of a specification, with its draws as a posterior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metaprior.bridge.model import bambi_model, read_draws, starting_values
from metaprior.bridge.sampling import ATTEMPTS, CHAINS, convergence
from metaprior.common.arrays import Floats, Integers
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.integration.accuracy import block_error
from metaprior.inference.posterior import Coefficients, Posterior
from metaprior.prediction.new_rows import NEW, Targets

BATCHES = 20
TOLERANCE = 0.04


@dataclass(frozen=True, eq=False)
class DrawnEffects:
    effects: tuple[Floats, ...]
    """(draws, groups) for each group term."""
    size: int

    def moments(self, nodes: slice, targets: Targets) -> tuple[Floats, Floats]:
        total = self._total(nodes, targets)
        shift = np.zeros((len(total), self.size + 1, len(targets)))
        shift[:, -1] = total
        return shift, np.zeros_like(total)

    def draw(
        self, nodes: Integers, gamma: Floats, targets: Targets, rng: np.random.Generator
    ) -> Floats:
        return self._total(nodes, targets)

    def _total(self, nodes: slice | Integers, targets: Targets) -> Floats:
        terms = zip(self.effects, targets.known, targets.loading, strict=True)
        return np.sum([e[nodes][:, codes] * (codes != NEW) * x for e, codes, x in terms], axis=0)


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
    coefficients = Coefficients(
        np.zeros(count), np.ones((count, 1)), beta[:, None], cov, sampled=True
    )
    posterior = Posterior(
        spec,
        Basis(np.zeros(size), np.eye(size)),
        sds,
        np.zeros(count),
        coefficients,
        DrawnEffects(effects, size) if effects else None,
        diagnostics=vars(convergence(idata)),
        source=idata,
    )
    return replace(posterior, error=block_error(posterior, BATCHES))
