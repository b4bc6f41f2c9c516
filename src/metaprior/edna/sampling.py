"""NUTS for the joint model, which is compiled once for all surveys of one shape."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from metaprior.bridge.modes import choices_in, require_few_runs, sample_pieces
from metaprior.bridge.sampling import Attempt, check_seed, options_of, until_converged
from metaprior.common.arrays import Floats
from metaprior.edna.density import pymc_model
from metaprior.edna.sufficient import Coords, Structure

KEPT = ("p10", "phi", "alpha", "q", "mu", "log_mu_mean", "log_mu_sd")
ATTEMPTS = (
    # Draws cost little beside compilation, and reweighting needs some to spare.
    # At 0.95 a few transitions diverge, on the steep side of log(mu) at sites with no catch.
    Attempt(0.98, 800, 2000),
    Attempt(0.99, 1500, 4000, "low_rank"),
    # A site at the bound, with every replicate positive, mixes soundly but slowly.
    Attempt(0.98, 1500, 20_000),
)


def sample_joint(
    structure: Structure, vector: Floats, coords: Coords, seed: int | None, progress: bool
) -> Any:
    """Converged draws as a DataTree, or else a ConvergenceError."""
    check_seed(seed)
    sizes = tuple((name, len(labels)) for name, labels in coords.items())
    joint, compiled = _compiled(structure, sizes)
    compiled = compiled.with_data(survey=vector)

    def run(attempt: Attempt) -> Any:
        if choices_in(joint):
            return sample_pieces(joint, compiled, attempt, seed, progress=progress)
        return nutpie.sample(compiled, **options_of(attempt, seed, progress))

    idata = until_converged(run, ATTEMPTS)
    posterior = idata["posterior"].to_dataset()
    posterior = posterior[[name for name in KEPT if name in posterior]]
    named = {name: list(labels) for name, labels in coords.items() if name in posterior.dims}
    idata["posterior"] = posterior.assign_coords(named)
    return idata


# Compiling takes several times as long as sampling. A few are kept, for a comparison of families.
@lru_cache(maxsize=4)
def _compiled(structure: Structure, sizes: tuple[tuple[str, int], ...]) -> tuple[pm.Model, Any]:
    coords = {name: range(size) for name, size in sizes}
    vector = np.zeros(sum(prod(shape) for _, shape in structure.shapes))
    joint = pymc_model(structure, vector, coords)
    require_few_runs(choices_in(joint))
    return joint, nutpie.compile_pymc_model(joint)
