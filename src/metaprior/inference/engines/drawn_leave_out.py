"""Draws of the effects, without each row or each group in turn.

The effects that only the unit informs have to be integrated out, or no draw would resemble the
posterior without it. For any density q of those effects u, the weight q(u) / (p(u) L(y | u)) does
that (Gelfand and Dey, 1994). Here q is their posterior under a normal approximation of the
data, which makes the weights exact for normal data and steady for the rest.
"""

from collections.abc import Iterator

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.inference.drawn_effects import DrawnEffects
from metaprior.inference.engines.normal_approximation import normal_approximation
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.held_out import HeldOutPoints, summed, unit_blocks
from metaprior.inference.locations import typical_row
from metaprior.inference.posterior import Posterior
from metaprior.priors.distributions.families import NORMAL


def without_own_effects(posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
    spec, sds, basis = posterior.spec, posterior.sds, posterior.basis
    beta = basis.origin + posterior.coefficients.mean[:, 0] @ basis.change.T
    assert isinstance(posterior.effects, DrawnEffects)
    effects, location = posterior.effects.effects, typical_row(spec)
    owned = [
        np.bincount(group.codes, codes != codes[group.first][group.codes])[group.codes] == 0
        if not group.related  # Its relatives inform such an effect too.
        else np.zeros(spec.rows, dtype=bool)
        for group in spec.terms
    ]
    normal, group_sds = normal_approximation(posterior), spec.term_sds(sds)
    for units, rows, owner in unit_blocks(codes, len(sds)):
        eta = mean = spec.design.offset[rows] + beta @ spec.design.matrix[rows].T
        loads = np.array(
            [g.loading[rows] * own[rows] for g, own in zip(spec.terms, owned, strict=True)]
        )
        for group, values, own in zip(spec.terms, effects, owned, strict=True):
            term = values[:, 0, group.codes[rows]] * group.loading[rows]
            eta, mean = eta + term, mean + term * ~own[rows]
        values, noise = normal.values[rows], normal.variance(sds, rows)
        logs = fit_rows(spec.with_results_of(rows), eta[:, None], sds).log_marginal[:, 0]
        logs -= NORMAL.logpdf(values, eta, np.sqrt(noise))
        logs = summed(logs + NORMAL.logpdf(values, mean, np.sqrt(noise)), owner)
        for unit in np.unique(owner[loads.any(axis=0)]):
            mine = np.flatnonzero(owner == unit)
            levels = [group.codes[rows[mine]] for group in spec.terms]
            logs[:, unit] += _integrated(
                values[mine] - mean[:, mine], noise[:, mine], loads[:, mine], levels, group_sds
            )
        variance = group_sds**2 @ loads**2
        new_mean = location.offset + beta @ location.x.T
        weights = posterior.node_weights
        yield HeldOutPoints(
            units, rows, owner, sds, weights, logs, mean, variance, new_mean, np.zeros((1, 1))
        )


def _integrated(
    residual: Floats, noise: Floats, loads: Floats, levels: list[Integers], sds: Floats
) -> Floats:
    """What a unit's own effects add to the log density of its residuals, by Woodbury's identity."""
    blocks = [
        load[:, None] * (codes[:, None] == np.unique(codes[load != 0]))
        for load, codes in zip(loads, levels, strict=True)
    ]
    z = np.hstack(blocks)
    scales = np.repeat(sds, [block.shape[1] for block in blocks], axis=1)
    logs = np.empty(len(sds))
    for part in slices(len(sds), z.size):
        weighted = scales[part, :, None] * z.T / noise[part, None]
        precision = np.eye(z.shape[1]) + weighted @ z * scales[part, None]
        pull = weighted @ residual[part, :, None]
        explained = (pull * np.linalg.solve(precision, pull)).sum(axis=(1, 2))
        logs[part] = (explained - np.linalg.slogdet(precision)[1]) / 2
    return logs
