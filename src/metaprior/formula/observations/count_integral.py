"""A count's exact likelihood, averaged over its study's true value.

    f(eta, tau) = integral of L(theta) Normal(theta; eta, tau)

The nodes sit around the integrand's mode. A count of zero makes L a wall, which no bell-shaped
rule fits once tau is wider than the wall. There L(theta) = P(W > theta) for a threshold W, so
f = E[Phi((W - eta) / tau)], and the nodes sit on W.
"""

import numpy as np
from scipy import special

from metaprior.common.arrays import (
    EXP_RANGE,
    IN_FAST_CACHE,
    LOG_2PI,
    Floats,
    log_sum_exp,
    normalised,
    slices,
)
from metaprior.formula.observations.count_rows import CountRows
from metaprior.formula.observations.row_fit import RowFit

# The trapezoid rule on a stretched axis: unlike Gauss-Hermite, it copes with exponential tails.
# These steps and stretches keep both rules within 1e-4 of dense integration, in log f.
_STEPS = np.linspace(-6, 6, 21)
_NODES = 2.5 * np.sinh(_STEPS / 2.5)
_WIDTHS = 0.6 * np.cosh(_STEPS / 2.5)

# Nodes and weights for a standard exponential variable, on its log.
_WALL_STEPS = np.arange(-4.2, 4.5, 0.35)
_WALL_NODES = np.exp(_WALL_STEPS - 0.25 * np.exp(-_WALL_STEPS))
_WALL_WEIGHTS = normalised(np.log(_WALL_NODES * (1 + 0.25 * np.exp(-_WALL_STEPS))) - _WALL_NODES)

LEAST_TAU = 1e-8
"""Stands for 0, which has no precision."""
WIDE_TAU, HEAVY_NODE = 0.7, 0.02
"""From this share of the SD of W's nodes of more than this weight, the wall's rule is better."""
MOST_STEPS, LONGEST_STEP, NEAR_MODE = 60, 1.5, 0.2
"""Newton's steps are held to this length, and stop within this share of the integrand's width."""


def fit_counts(counts: CountRows, eta: Floats, tau: Floats, *, moments: bool) -> RowFit:
    tau, one_sided = np.maximum(tau, LEAST_TAU), ~counts.bounded
    if not one_sided.any():
        return _around_mode(counts, eta, tau, moments=moments)
    sign = np.where(counts.events == 0, 1.0, -1.0)  # 1 where the wall is above theta.
    threshold = counts.wall(_WALL_NODES[:, None] / counts.size)
    width = threshold.std(axis=0, where=_WALL_WEIGHTS[:, None] > HEAVY_NODE)
    wide = one_sided & (tau > WIDE_TAU * width)
    # The wide rows are redone below, so any harmless tau will do for them here.
    fit = _around_mode(counts, eta, np.where(wide, 0.1, tau), moments=moments)
    wide = np.broadcast_to(wide, fit.log_marginal.shape)
    if wide.any():
        rows = np.nonzero(wide)[-1]
        eta, tau = (np.broadcast_to(values, wide.shape)[wide] for values in (eta, tau))
        walled = _along_wall(sign[rows], threshold[:, rows], eta, tau, moments=moments)
        for whole, part in zip(fit.given, walled.given, strict=True):
            whole[wide] = part
    return fit


def mills_ratio(z: Floats) -> Floats:
    return np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))


def _around_mode(counts: CountRows, eta: Floats, tau: Floats, *, moments: bool) -> RowFit:
    precision = tau**-2
    mode = (counts.y - eta) / (1 + counts.variance * precision)
    away_from_wall = np.where(counts.events == 0, np.minimum(mode, 0), np.maximum(mode, 0))
    mode = np.where(counts.bounded, mode, away_from_wall)
    for _ in range(MOST_STEPS):
        slope, curvature = counts.derivatives(eta + mode)
        width = (curvature + precision) ** -0.5
        step = (slope - mode * precision) * width
        mode = mode + np.clip(step * width, -LONGEST_STEP, LONGEST_STEP)
        if np.abs(step).max() < NEAR_MODE:
            break
    shape, half, peak = (-1,) + (1,) * mode.ndim, precision / 2, eta + mode
    top = counts.log_likelihood(peak) - half * mode**2
    sums = np.zeros((5 if moments else 1, *mode.shape))
    # A few nodes at a time: allocating large temporaries costs more than the arithmetic.
    for part in slices(len(_NODES), mode.size, IN_FAST_CACHE):
        nodes = _NODES[part].reshape(shape) * width
        theta = peak + nodes
        logs = counts.log_likelihood(theta) - half * (mode + nodes) ** 2 - top
        weights = np.exp(np.clip(logs, -EXP_RANGE, EXP_RANGE, out=logs))
        weights *= _WIDTHS[part].reshape(shape)
        sums[0] += weights.sum(axis=0)
        if moments:
            slopes = counts.derivatives(theta)[0] - slope
            sums[1:] += (weights * np.array([nodes, nodes**2, slopes, nodes * slopes])).sum(axis=1)
    log_marginal = top + np.log(sums[0] * width / tau) - LOG_2PI / 2
    if not moments:
        return RowFit(log_marginal)
    centre, square, extra, product = sums[1:] / sums[0]
    # Stein's identity gives the curvature without a difference of large numbers.
    curvature = precision * (centre * extra - product)
    return RowFit(log_marginal, slope + extra, curvature, mode + centre, square - centre**2)


def _along_wall(sign: Floats, wall: Floats, eta: Floats, tau: Floats, *, moments: bool) -> RowFit:
    z = sign * (wall - eta) / tau
    logs = special.log_ndtr(z) + np.log(_WALL_WEIGHTS)[:, None]
    total = log_sum_exp(logs, axis=0)
    if not moments:
        return RowFit(total)
    pulls = np.exp(logs - total) * mills_ratio(z)
    pull = pulls.sum(axis=0)
    lost = np.clip((pulls * z).sum(axis=0) + pull**2, 0, 1)
    return RowFit(total, -sign * pull / tau, lost / tau**2, -sign * pull * tau, tau**2 * (1 - lost))
