"""Counts in two levels by convolution on a lattice, which is slow but needs no approximation."""

import numpy as np
from scipy import stats

from metaprior.priors.distributions.links import LINKS

Q = [0.025, 0.5, 0.975]


def exact(table, intercept, scales, link="logit", known=(), span=(-32, 14), step=0.08, count=22):
    """The quantiles of a new study, in a new group and then in each known one; and the evidence.

    `intercept` is a normal's mean and SD; `scales` are those of half-normals for tau_g and tau.
    """
    x = np.arange(*span, step)
    chance = np.clip(LINKS[link].inverse(x)[:, None], 1e-300, 1e100)
    events, n = table["e"].to_numpy(), table["n"].to_numpy()
    rows = (
        stats.poisson.pmf(events, n * chance)
        if link == "log"
        else stats.binom.pmf(events, n, chance)
    )
    labels = list(dict.fromkeys(table["g"]))

    def kernel(sd):
        values = stats.norm.pdf(x[:, None], x, sd)
        return values / values.sum(axis=1, keepdims=True)

    # The integrand is even in each SD, so the midpoint rule converges quickly.
    even = (np.arange(count) + 0.5) * np.arcsinh(44) / count
    nodes, widths = 0.1 * np.sinh(even), 0.1 * np.cosh(even) * np.arcsinh(44) / count
    upper, lower = ([kernel(scale * node) for node in nodes] for scale in scales)
    weights, prior = 2 * stats.norm.pdf(nodes) * widths, stats.norm.pdf(x, *intercept) * step
    total = np.zeros((1 + len(known), len(x)))
    for within, weight in zip(lower, weights, strict=True):
        smooth = within @ rows
        groups = np.column_stack([smooth[:, table["g"] == g].prod(axis=1) for g in labels])
        located = np.zeros_like(total)
        for between, other in zip(upper, weights, strict=True):
            each = between @ groups
            located[0] += other * (prior * each.prod(axis=1)) @ between
            for row, place in enumerate(map(labels.index, known), 1):
                rest = prior * np.delete(each, place, axis=1).prod(axis=1)
                located[row] += other * (rest @ between) * groups[:, place]
        total += weight * located @ within
    cdfs = np.cumsum(total, axis=1) / total.sum(axis=1, keepdims=True)
    return np.array([np.interp(Q, cdf, x + step / 2) for cdf in cdfs]), np.log(total[0].sum())
