"""A count's exact likelihood, averaged over its study's true value.

    f(eta, tau) = integral of L(theta) Normal(theta; eta, tau)

The nodes sit around the integrand's mode. A count of zero makes L a wall, which no bell-shaped
rule fits once tau is wider than the wall. There L(theta) = P(W > theta) for a threshold W, so
f = E[Phi((W - eta) / tau)], and the nodes sit on W.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from metaprior.common.arrays import LOG_2PI, Floats, log_sum_exp, normalised, slices
from metaprior.formula.response import Counts
from metaprior.priors.distributions.links import CLOGLOG, LOG, LOGIT
from metaprior.priors.operations.likelihoods import Binomial, Poisson

# The trapezoid rule on a stretched axis: unlike Gauss-Hermite, it copes with exponential tails.
_STEPS = np.linspace(-6, 6, 21)
_NODES = 2.5 * np.sinh(_STEPS / 2.5)
_WIDTHS = 0.6 * np.cosh(_STEPS / 2.5)

# Nodes and weights for a standard exponential variable, on its log.
_WALL_STEPS = np.arange(-4.2, 4.5, 0.35)
_WALL_NODES = np.exp(_WALL_STEPS - 0.25 * np.exp(-_WALL_STEPS))
_WALL_WEIGHTS = normalised(np.log(_WALL_NODES * (1 + 0.25 * np.exp(-_WALL_STEPS))) - _WALL_NODES)


class RowFit(NamedTuple):
    """One row, given its location `eta` and the SDs. All but the first may be left out."""

    log_marginal: Floats
    slope: Floats = np.zeros(())
    """The first derivative of `log_marginal` in `eta`."""
    curvature: Floats = np.zeros(())
    """Minus the second."""
    mean: Floats = np.zeros(())
    """Of `theta - eta`, given the row's data."""
    variance: Floats = np.zeros(())


def log_likelihood(counts: Counts, theta: Floats) -> Floats:
    """Without the constant; rows run along the last axis."""
    y, n = counts.events, counts.size
    if counts.link is LOGIT:
        theta = np.minimum(theta, 700)
        return y * theta - n * np.log(1 + np.exp(theta))  # log1p takes twice as long
    if counts.link not in (LOG, CLOGLOG):
        return y * special.log_ndtr(theta) + (n - y) * special.log_ndtr(-theta)
    rate = np.exp(np.minimum(theta, 200))
    if counts.link is LOG:
        return y * theta - n * rate
    return y * (theta + np.log(special.exprel(-rate))) - (n - y) * rate


def log_constant(counts: Counts) -> Floats:
    kind: Any = Poisson if counts.kind == "poisson" else Binomial
    return kind(counts.events, counts.size).log_constant


def fit_counts(counts: Counts, eta: Floats, tau: Floats, *, moments: bool) -> RowFit:
    tau = np.maximum(tau, 1e-8)
    if not counts.one_sided.any():
        return _around_mode(counts, eta, tau, moments=moments)
    sign, threshold = _walls(counts)
    wide = counts.one_sided & (
        tau > 0.7 * threshold.std(axis=0, where=_WALL_WEIGHTS[:, None] > 0.02)
    )
    fit = _around_mode(counts, eta, np.where(wide, 0.1, tau), moments=moments)
    wide = np.broadcast_to(wide, fit.log_marginal.shape)
    if wide.any():
        rows = np.nonzero(wide)[-1]
        eta, tau = (np.broadcast_to(values, wide.shape)[wide] for values in (eta, tau))
        walled = _along_wall(sign[rows], threshold[:, rows], eta, tau, moments=moments)
        for whole, part in zip(fit[: 5 if moments else 1], walled, strict=False):
            whole[wide] = part
    return fit


def _derivatives(counts: Counts, theta: Floats) -> tuple[Floats, Floats]:
    """The log likelihood's first derivative, and minus its second."""
    y, n = counts.events, counts.size
    if counts.link is LOGIT:
        p = special.expit(theta)
        return y - n * p, n * p * (1 - p)
    if counts.link not in (LOG, CLOGLOG):
        up, down = _mills(theta), _mills(-theta)
        return y * up - (n - y) * down, y * up * (up + theta) + (n - y) * down * (down - theta)
    rate = np.exp(np.minimum(theta, 200))
    if counts.link is LOG:
        return y - n * rate, n * rate
    ratio = 1 / special.exprel(rate)
    return y * ratio - (n - y) * rate, y * ratio * (rate + ratio - 1) + (n - y) * rate


def _mills(z: Floats) -> Floats:
    return np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))


def _around_mode(counts: Counts, eta: Floats, tau: Floats, *, moments: bool) -> RowFit:
    precision = tau**-2
    mode = (counts.y - eta) / (1 + counts.variance * precision)
    mode = np.where(counts.one_sided & ((counts.events == 0) == (mode > 0)), 0, mode)
    for _ in range(60):
        slope, curvature = _derivatives(counts, eta + mode)
        width = (curvature + precision) ** -0.5
        step = (slope - mode * precision) * width
        mode = mode + np.clip(step * width, -1.5, 1.5)
        if np.abs(step).max() < 0.2:
            break
    shape, half, peak = (-1,) + (1,) * mode.ndim, precision / 2, eta + mode
    top = log_likelihood(counts, peak) - half * mode**2
    sums = np.zeros((5 if moments else 1, *mode.shape))
    # A few nodes at a time: allocating large temporaries costs more than the arithmetic.
    for part in slices(len(_NODES), mode.size, 2**13):
        nodes = _NODES[part].reshape(shape) * width
        theta = peak + nodes
        logs = log_likelihood(counts, theta) - half * (mode + nodes) ** 2 - top
        weights = np.exp(np.clip(logs, -300, 300, out=logs)) * _WIDTHS[part].reshape(shape)
        sums[0] += weights.sum(axis=0)
        if moments:
            slopes = _derivatives(counts, theta)[0] - slope
            sums[1:] += (weights * np.array([nodes, nodes**2, slopes, nodes * slopes])).sum(axis=1)
    log_marginal = top + np.log(sums[0] * width / tau) - LOG_2PI / 2
    if not moments:
        return RowFit(log_marginal)
    centre, square, extra, product = sums[1:] / sums[0]
    # Stein's identity gives the curvature without a difference of large numbers.
    curvature = precision * (centre * extra - product)
    return RowFit(log_marginal, slope + extra, curvature, mode + centre, square - centre**2)


def _walls(counts: Counts) -> tuple[Floats, Floats]:
    """1 where the wall is above `theta` and -1 where below, and the nodes of each row's W."""
    sign, hazard = np.where(counts.events == 0, 1.0, -1.0), _WALL_NODES[:, None] / counts.size
    if counts.link is LOG:
        return sign, np.log(hazard)
    if counts.link is CLOGLOG:
        return sign, np.log(np.where(sign > 0, hazard, -special.log1p(-np.exp(-hazard))))
    # The other two links are symmetric.
    if counts.link is LOGIT:
        return sign, sign * (hazard + np.log(-np.expm1(-hazard)))
    return sign, -sign * special.ndtri_exp(-hazard)


def _along_wall(sign: Floats, wall: Floats, eta: Floats, tau: Floats, *, moments: bool) -> RowFit:
    z = sign * (wall - eta) / tau
    logs = special.log_ndtr(z) + np.log(_WALL_WEIGHTS)[:, None]
    total = log_sum_exp(logs, axis=0)
    if not moments:
        return RowFit(total)
    pulls = np.exp(logs - total) * _mills(z)
    pull = pulls.sum(axis=0)
    lost = np.clip((pulls * z).sum(axis=0) + pull**2, 0, 1)
    return RowFit(total, -sign * pull / tau, lost / tau**2, -sign * pull * tau, tau**2 * (1 - lost))
