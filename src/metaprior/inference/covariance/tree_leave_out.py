"""Nested groups, without each row or each group in turn.

A pass down the tree tells each unit what the rows outside it say of the effects above it: their
sum is Normal(outside @ [-gamma, 1], spread). With the unit's own precision w and mean m,

    form = its scatter about m + (m - outside)(m - outside)' / (spread + 1 / w).
"""

from typing import NamedTuple

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.inference.covariance.interface import RowsApart, UnitsApart
from metaprior.inference.covariance.tree import Tree


class Units(NamedTuple):
    """Each unit of one level, at each node."""

    weight: Floats
    """(J, units) The precision of its mean about the effects above it."""
    mean: Floats
    """(J, r + 1, units)"""


def apart(tree: Tree, level: int, all_sds: Floats, nodes: Integers) -> RowsApart | UnitsApart:
    """The groups of the term number `level`; past the last term, the rows."""
    sds = all_sds[nodes]
    messages, variances = tree.upward(sds)[2] if tree.levels else [], tree.variances(sds)
    units = [Units(w / (1 + w * v), m) for (w, m), v in zip(messages, variances, strict=True)]
    units.append(Units(tree.row_weights(sds), tree.columns[None]))
    outside, spread = _outside(tree, units, variances, level)
    miss, total = units[level].mean - outside, spread + 1 / units[level].weight
    if level == len(tree.levels):
        return RowsApart(miss, spread, total)
    scatter, log_det = _within(tree, units, messages, level)
    owner = tree.levels[level].place[tree.spec.groups[level].codes[tree.order]]
    return UnitsApart(
        tree.columns - outside[..., owner],
        spread[:, owner] + variances[level:].sum(axis=0),
        scatter + _outer(miss) / total[..., None, None],
        log_det + np.log(total * units[level].weight),
    )


def _outside(
    tree: Tree, units: list[Units], variances: Floats, level: int
) -> tuple[Floats, Floats]:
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
        before = each_child(spread + variances[index])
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
        deviation = children.mean - np.repeat(units[index].mean, parents.sizes, axis=-1)
        scatter = scatter + children.weight[..., None, None] * _outer(deviation)
        scatter = np.add.reduceat(scatter, parents.starts, axis=1)
        log_det = np.add.reduceat(log_det, parents.starts, axis=1)
        log_det += np.log(messages[index][0] / units[index].weight)
    return scatter, log_det


def _outer(columns: Floats) -> Floats:
    return columns.mT[..., :, None] * columns.mT[..., None, :]
