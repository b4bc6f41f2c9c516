"""Normal data in nested groups, without each row or each group in turn: exact at every node.

A pass down the tree tells each unit what the rows outside it say of the effects above it: their
sum is Normal(outside @ [-gamma, 1], spread). Given that, the unit's log likelihood is
-(log det + [-gamma, 1] D [-gamma, 1]') / 2. Taking D out of gamma's precision gives gamma without
the unit. For one row D has rank one, and nothing has to be inverted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.inference.covariance.tree import Tree
from metaprior.inference.engines.linear import inverse
from metaprior.inference.posterior import Posterior
from metaprior.prediction.held_out import NEGLIGIBLE, Points
from metaprior.prediction.new_rows import typical_row


class Units(NamedTuple):
    """Each unit of one level, at each node."""

    weight: Floats
    """(J, units) The precision of its mean about the effects above it."""
    mean: Floats
    """(J, r + 1, units)"""


def nested_normal(posterior: Posterior, level: int, codes: Integers) -> Iterator[Points]:
    """`codes` are those of the group term number `level`; past the last term, of the rows."""
    spec, tree = posterior.spec, Tree.of(posterior.spec, posterior.basis)
    weights = posterior.weights
    alive = np.flatnonzero(weights.max(axis=1) > NEGLIGIBLE * weights.max())
    size, count = len(tree.columns), weights.shape[1]
    cost = spec.rows * count * (size if level == len(tree.levels) else size**2)
    owner = np.cumsum(np.diff(codes[tree.order], prepend=-1) != 0) - 1
    pieces = [
        _at_nodes(posterior, tree, level, owner, alive[part]) for part in slices(len(alive), cost)
    ]
    logs, miss, variance, new_mean, new_variance = (
        np.concatenate(each).reshape(len(alive) * count, -1) for each in zip(*pieces, strict=True)
    )
    yield Points(
        codes[tree.order][np.flatnonzero(np.diff(owner, prepend=-1))],
        tree.order,
        owner,
        np.repeat(posterior.sds[alive], count, axis=0),
        weights[alive].ravel(),
        logs,
        spec.response.y[tree.order] - miss,
        variance,
        new_mean,
        new_variance,
    )


def _at_nodes(
    posterior: Posterior, tree: Tree, level: int, owner: Integers, nodes: Integers
) -> tuple[Floats, ...]:
    """Each (J, K, units or rows): as in `Points`, but with each row's miss for its mean."""
    spec, sds = posterior.spec, posterior.sds[nodes]
    noise = spec.sampling_variance(sds)[..., tree.order] + spec.tau(sds)[:, None] ** 2
    messages = tree.upward(sds)[2] if tree.levels else []
    units = [Units(w / (1 + w * sds[:, i, None] ** 2), m) for i, (w, m) in enumerate(messages)]
    units.append(Units(1 / (noise + tree.least_variance), tree.columns[None]))
    outside, spread = _outside(tree, units, sds, level)

    gamma, cov = posterior.coefficients.mean[nodes], posterior.coefficients.cov[nodes]
    signed = np.concatenate([-gamma, np.ones((*gamma.shape[:2], 1))], axis=-1)
    target = typical_row(spec)
    known, (x,) = posterior.basis.split(target.x)
    new_mean = (known + target.offset + gamma @ x)[..., None]
    apart, total = units[level].mean - outside, spread + 1 / units[level].weight

    if level == len(tree.levels):
        loads, total = apart[:, None, :-1], total[:, None]
        pulled = cov @ loads
        own = (pulled * loads).sum(axis=2)
        kept = np.maximum(1 - own / total, 1e-14)
        miss, variance, gain = signed @ apart / kept, total / kept, x @ pulled
        return (
            -(np.log(variance) + miss**2 / variance) / 2,
            miss,
            spread[:, None] + own / kept,
            new_mean - gain * miss / total,
            (cov @ x @ x)[..., None] + gain**2 / (total * kept),
        )

    scatter, log_det = _within(tree, units, messages, level)
    form = scatter + _outer(apart) / total[..., None, None]
    log_det = log_det + np.log(total * units[level].weight)
    slope = (form[:, None] @ signed[:, :, None, :, None])[..., 0]
    precision, log_det_cov = inverse(cov)
    # The hair's breadth keeps a group that alone sets a coefficient from leaving exactly nothing.
    without, log_det_without = _inverted(
        (1 + 1e-12) * precision[:, :, None] - form[:, None, :, :-1, :-1]
    )
    shift = -(without @ slope[..., :-1, None])[..., 0]
    misfit = (slope * signed[:, :, None]).sum(axis=-1) - (shift * slope[..., :-1]).sum(axis=-1)
    logs = (log_det_without + log_det_cov[..., None] - log_det[:, None] - misfit) / 2

    rows = tree.columns - outside[..., owner]
    loads = rows.mT[:, None, :, :-1]
    own = (loads[..., None, :] @ without[:, :, owner] @ loads[..., None])[..., 0, 0]
    fresh = (sds[:, level : len(tree.levels)] ** 2).sum(axis=1, keepdims=True)
    return (
        logs,
        signed @ rows - (loads * shift[:, :, owner]).sum(axis=-1),
        (spread[:, owner] + fresh)[:, None] + own,
        new_mean + shift @ x,
        without @ x @ x,
    )


def _outside(tree: Tree, units: list[Units], sds: Floats, level: int) -> tuple[Floats, Floats]:
    """For each unit of `level`, the mean (J, r + 1, units) and the variance of what lies above."""
    spread = np.zeros_like(units[0].weight)
    outside = np.zeros((1, *units[0].mean.shape[1:]))
    for index, parents in enumerate(tree.levels[:level]):
        weight, mean = units[index + 1]

        def each_child(values: Floats, sizes: Integers = parents.sizes) -> Floats:
            return np.repeat(values, sizes, axis=-1)

        weighted = weight[:, None] * mean
        others, their_sum = (
            each_child(np.add.reduceat(values, parents.starts, axis=-1)) - values
            for values in (weight, weighted)
        )
        before = each_child(spread + sds[:, index, None] ** 2)
        kept = 1 / (1 + before * others)
        spread = before * kept
        outside = kept[:, None] * each_child(outside) + spread[:, None] * their_sum
    return outside, spread


def _within(
    tree: Tree, units: list[Units], messages: list[tuple[Floats, Floats]], level: int
) -> tuple[Floats, Floats]:
    """Each group's scatter (J, groups, r + 1, r + 1) about its mean, and its log determinant."""
    scatter, log_det = np.zeros(()), -np.log(units[-1].weight)
    for index in reversed(range(level, len(tree.levels))):
        parents, children = tree.levels[index], units[index + 1]
        apart = children.mean - np.repeat(units[index].mean, parents.sizes, axis=-1)
        scatter = scatter + children.weight[..., None, None] * _outer(apart)
        scatter = np.add.reduceat(scatter, parents.starts, axis=1)
        log_det = np.add.reduceat(log_det, parents.starts, axis=1)
        log_det += np.log(messages[index][0] / units[index].weight)
    return scatter, log_det


def _outer(columns: Floats) -> Floats:
    return columns.mT[..., :, None] * columns.mT[..., None, :]


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """As `inverse`, but several times quicker, since there is a matrix for each node and group."""
    if matrices.shape[-1] == 1:
        return inverse(np.abs(matrices))
    return np.linalg.inv(matrices), np.linalg.slogdet(matrices)[1]
