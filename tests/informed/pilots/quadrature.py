"""Posteriors on a grid for `y ~ x`, so that thousands of main studies need no sampler."""

import bambi
import numpy as np
import pandas as pd
from scipy import interpolate, special

import metaprior as mp
from metaprior.common.arrays import log_sum_exp

from .exact import as_fit

SLOPE = 0.4
LEVELS = {"gaussian": 5.0, "bernoulli": -0.7, "poisson": 0.7, "negativebinomial": 0.7}
SPREADS = {"gaussian": ("sigma", 1.0), "negativebinomial": ("alpha", 2.0)}


def moderator(n):
    return np.linspace(-1.4, 1.4, n)


def simulated(family, levels, n, rng):
    """(studies, n) outcomes."""
    eta = np.reshape(levels, (-1, 1)) + SLOPE * moderator(n)
    if family == "gaussian":
        return rng.normal(eta, SPREADS[family][1])
    if family == "bernoulli":
        return rng.binomial(1, special.expit(eta))
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    alpha = SPREADS[family][1]
    return rng.negative_binomial(alpha, alpha / (alpha + np.exp(eta)))


def points(axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def log_likelihoods(family, y, axes):
    """(studies, points). The axes are the level, the slope, and the log of any spread."""
    n = y.shape[1]
    eta = points(axes[:2]) @ [np.ones(n), moderator(n)]
    if family == "bernoulli":
        return y @ eta.T - np.logaddexp(0, eta).sum(axis=1)
    if family == "poisson":
        return y @ eta.T - np.exp(eta).sum(axis=1)
    if family == "gaussian":
        squares = (y**2).sum(axis=1)[:, None] - 2 * y @ eta.T + (eta**2).sum(axis=1)
        logs = -squares[..., None] / 2 / np.exp(2 * axes[2]) - n * axes[2]
        return logs.reshape(len(y), -1)
    mu, linear, logs = np.exp(eta), y @ eta.T, []
    for alpha in np.exp(axes[2]):
        own = (special.gammaln(y + alpha) - special.gammaln(alpha) + alpha * np.log(alpha)).sum(1)
        logs.append(own[:, None] + linear - (y + alpha) @ np.log(mu + alpha).T)
    return np.stack(logs, axis=-1).reshape(len(y), -1)


def wide(axes):
    """Normal priors: SDs of 10 for the level, 2.5 for the slope and 1.5 for a spread's log."""
    return -0.5 * ((points(axes) / [10, 2.5, 1.5][: len(axes)]) ** 2).sum(axis=1)


def fitted_pilot(family, n, rng, draws=2000):
    """A simulated pilot's model, and draws from its posterior under wide priors."""
    y = simulated(family, LEVELS[family], n, rng)
    mean = np.array([LEVELS[family], SLOPE, 0.0][: 3 if family in SPREADS else 2])
    sd = np.array([3, 3, 5][: len(mean)]) / np.sqrt(n)
    for size in (21, 21, 33):
        axes = mean[:, None] + sd[:, None] * np.linspace(-5, 5, size)
        weights = special.softmax(log_likelihoods(family, y, axes)[0] + wide(axes))
        grid, steps = points(axes), axes[:, 1] - axes[:, 0]
        mean = weights @ grid
        sd = np.maximum(np.sqrt(weights @ (grid - mean) ** 2), steps / 2)
    values = grid[rng.choice(len(grid), draws, p=weights)]
    values += steps * rng.uniform(-0.5, 0.5, values.shape)
    variables = {"Intercept": values[:, 0], "x": values[:, 1]}
    if family in SPREADS:
        variables[SPREADS[family][0]] = np.exp(values[:, 2])
    table = pd.DataFrame({"x": moderator(n), "y": y[0]})
    return bambi.Model("y ~ x", table, family=family, auto_scale=False), as_fit(variables)


def carried(family, priors, y):
    """The prior that a main study gets. It does not depend on the study's outcomes."""
    table = pd.DataFrame({"x": moderator(len(y)), "y": y})
    return mp.informed_model("y ~ x", table, priors, family=family).joint.informative


def level_intervals(family, prior, y):
    """(studies, 2): 95% intervals for the level, under a mixture of normals."""
    sds = np.sqrt(np.diag(prior.covariance))
    # Finest near the middle, where narrow posteriors lie.
    stretch = np.linspace(-2.2, 2.2, 161)
    axes = [prior.mean[0] + np.sinh(stretch), prior.mean[1] + sds[1] * np.linspace(-4, 4, 21)]
    axes += [
        mean + sd * np.linspace(-4, 4, 15) for mean, sd in zip(prior.mean[2:], sds[2:], strict=True)
    ]
    logs = log_likelihoods(family, y, axes) + log_sum_exp(prior.log_parts(points(axes)))
    masses = np.exp(logs - logs.max(axis=1)[:, None]).reshape(len(y), len(stretch), -1).sum(axis=2)
    # Summed on the grid itself, a narrow posterior would come out too wide.
    fine = np.linspace(stretch[0], stretch[-1], 2001)
    masses = np.exp(interpolate.CubicSpline(stretch, np.log(masses + 1e-300), axis=1)(fine))
    masses *= np.cosh(fine)
    below = (np.cumsum(masses, axis=1) - masses / 2) / masses.sum(axis=1)[:, None]
    return np.array(
        [np.interp([0.025, 0.975], row, prior.mean[0] + np.sinh(fine)) for row in below]
    )


def coverage(family, sizes, sds, *, pilots, mains, seed=0, **options):
    """(pilots, sds): the share of each pilot's main studies whose interval holds their level."""
    rng, shares = np.random.default_rng(seed), []
    for _ in range(pilots):
        priors = mp.from_pilot(*fitted_pilot(family, sizes[0], rng), **options)
        levels = LEVELS[family] + np.repeat(sds, mains) * rng.standard_normal(len(sds) * mains)
        y = simulated(family, levels, sizes[1], rng)
        low, high = level_intervals(family, carried(family, priors, y[0]), y).T
        shares.append(((low < levels) & (levels < high)).reshape(len(sds), mains).mean(axis=1))
    return np.array(shares)
