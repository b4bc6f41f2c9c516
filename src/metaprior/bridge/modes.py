"""NUTS under mixture priors: a run for each piece, and the runs mixed by their evidence.

    posterior = sum over pieces k of Z[k] * posterior[k] / sum(Z),

where Z[k] is the integral of the likelihood times the piece, with its prior weight. No chain has
to cross from one mode to another. The model is compiled once, with the piece as data.
"""

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from scipy import special

from metaprior.bridge.evidence import LogRatio, Run, log_ratio
from metaprior.bridge.sampling import Attempt, Convergence, convergence, options_of, seed_from
from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.priors.distributions.pieces import Choice

MOST_RUNS = 64
"""Six coefficients of two pieces each. Every piece takes a whole run of NUTS."""
MOST_LEADING = 20
"""How many parameters' correlations a few thousand draws can tell."""
WEIGHT_DRAWS = 1600
"""Each piece's weight has to be known as well as so many independent draws would tell it."""
NEGLIGIBLE = 1e-4
"""The weight below which a piece is left out: less than one of the draws."""
MOST_MISSED = 0.02
"""The share of the posterior that may seem to lie beyond the draws. Sound runs leave 0.001."""
ROUGH_R_HAT, FAR_BELOW = 1.1, NEGLIGIBLE / 1000
"""Rough draws are enough to show that a piece is negligible, when its weight is so far below."""


def choices_in(model: pm.Model) -> list[Choice]:
    """One for each variable whose prior is in pieces."""
    return [rv.tag.choice for rv in model.free_RVs if hasattr(rv.tag, "choice")]


def require_few_runs(choices: Sequence[Choice]) -> None:
    runs = prod(choice.count ** choice.index.get_value().size for choice in choices)
    if runs > MOST_RUNS:
        raise MetapriorError(
            f"These mixture priors allow {runs:,} separate modes, and NUTS can weigh at most "
            f"{MOST_RUNS}. Give fewer coefficients a mixture, or give them a StudentT instead."
        )


def sample_pieces(
    model: pm.Model, compiled: Any, attempt: Attempt, seed: int | None, *, progress: bool
) -> Any:
    """Draws under the whole prior. `compiled` is nutpie's form of the model.

    It raises ConvergenceError if a piece that matters has not converged or cannot be weighed.
    """
    rng, trees, runs = np.random.default_rng(seed), [], []
    sizes = [prod(compiled.shapes[value.name]) for value in model.value_vars]
    # Small variables come first, and lead: the large ones are group effects and their like.
    order, counts = np.argsort(np.repeat(sizes, sizes), kind="stable"), np.cumsum(np.sort(sizes))
    leading = int(counts[counts <= MOST_LEADING].max(initial=1))
    for data in _combinations(choices_in(model)):
        chosen = compiled.with_data(**data)
        options = options_of(attempt, seed_from(rng), progress)
        tree = nutpie.sample(chosen, store_unconstrained=True, **options)
        draws = tree["sample_stats"]["unconstrained_draw"].to_numpy()[..., order]
        trees.append(tree)
        runs.append(Run(draws, partial(_log_density, chosen, np.argsort(order)), leading))
    in_pieces = np.repeat([hasattr(rv.tag, "choice") for rv in model.free_RVs], sizes)
    axes = np.flatnonzero(in_pieces[order]).tolist()
    missed = np.array([max(run.log_missed(axis) for axis in axes) for run in runs])
    return _mixed(trees, _weights(runs, [convergence(tree) for tree in trees], missed), rng)


def _combinations(choices: Sequence[Choice]) -> Iterator[dict[str, Integers]]:
    """Every way to pick a piece for each element of each variable."""
    require_few_runs(choices)
    ways = []
    for choice in choices:
        shape = choice.index.get_value().shape
        picks = product(range(choice.count), repeat=prod(shape))
        ways.append([(choice.index.name, np.reshape(pick, shape)) for pick in picks])
    return map(dict, product(*ways))


def _log_density(compiled: Any, order: Integers, points: Floats) -> Floats:
    """By the function that nutpie itself calls, which spares a second compilation."""
    function, pointer = compiled.compiled_logp_func.ctypes, ctypes.POINTER(ctypes.c_double)
    point, gradient, value = np.empty(len(order)), np.empty(len(order)), np.empty(1)
    buffers = [array.ctypes.data_as(pointer) for array in (point, gradient, value)]
    values = np.empty(len(points))
    for index, each in enumerate(points[:, order]):
        point[:] = each
        failed = function(len(point), *buffers, compiled.user_data.ctypes.data)
        values[index] = -np.inf if failed else value[0]
    return values


def _weights(runs: list[Run], diagnostics: list[Convergence], missed: Floats) -> Floats:
    if not all(np.ptp(run.draws, axis=1).all() for run in runs):
        raise ConvergenceError("a chain never moved under one piece of a mixture prior")
    reference = max(runs, key=lambda run: np.median(run.heights))
    ratios = [LogRatio(0, 0, 0) if run is reference else log_ratio(run, reference) for run in runs]
    logs = np.array([ratio.value for ratio in ratios])
    total = special.logsumexp(logs)
    most = np.array([ratio.most for ratio in ratios]) - total
    # One component with a heavy tail cannot be cut, but can have a second mode far out.
    if (np.minimum(most, 0) + missed > np.log(MOST_MISSED)).any():
        raise ConvergenceError("no chain reached a mode far out in a mixture prior's tail")
    kept = most > np.log(NEGLIGIBLE)
    for bound, found in zip(most, diagnostics, strict=True):
        excused = bound < np.log(FAR_BELOW) and found.r_hat < ROUGH_R_HAT
        if found.faults and not excused:
            raise ConvergenceError(f"under one piece of a mixture prior, {found.faults[0]}")
    errors = np.array([ratio.error for ratio in ratios])[kept]
    if not np.isfinite(errors).all():
        raise ConvergenceError("the pieces of a mixture prior give posteriors too unlike to weigh")
    weights = np.where(kept, np.exp(logs - total), 0)
    weights, shares = weights / weights.sum(), weights[kept] / weights.sum()
    variances = (np.diag(shares) - np.outer(shares, shares)) ** 2 @ errors**2
    if (variances > shares * (1 - shares) / WEIGHT_DRAWS + NEGLIGIBLE**2).any():
        raise ConvergenceError(
            f"a mixture prior's pieces can only be weighed to within {variances.max() ** 0.5:.2g}"
        )
    return weights


def _mixed(trees: list[Any], weights: Floats, rng: np.random.Generator) -> Any:
    """Each chain has every piece's share of its draws, at random places but in their own order."""
    chains, draws = (trees[0]["posterior"].sizes[dim] for dim in ("chain", "draw"))
    levels = (np.arange(draws) + (np.arange(chains)[:, None] + 0.5) / chains) / draws
    pieces = rng.permuted(np.searchsorted(np.cumsum(weights), levels), axis=1)
    places = np.zeros_like(pieces)
    for index in range(len(trees)):
        places[pieces == index] = np.cumsum(pieces == index, axis=1)[pieces == index] - 1
    groups = {}
    for group in ("posterior", "sample_stats"):
        first = trees[0][group].to_dataset().drop_dims("unconstrained_parameter", errors="ignore")
        values = {}
        for name in first.data_vars:
            by_piece = np.stack([tree[group][name].to_numpy() for tree in trees])
            values[name] = by_piece[pieces, np.arange(chains)[:, None], places]
        groups[group] = first.copy(data=values)
    return xr.DataTree.from_dict(groups)
