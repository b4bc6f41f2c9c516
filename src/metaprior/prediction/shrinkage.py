"""Each study's true value, given all the studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import Floats, Integers, evenly_chosen, log_sum_exp, normalised, slices
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.response import Counts
from metaprior.formula.specification import Specification
from metaprior.inference.engines import count_integral
from metaprior.inference.engines.count_integral import RowFit
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.mixtures import Mixtures
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED
from metaprior.prediction.marginals import COLUMNS
from metaprior.prediction.new_rows import own_rows
from metaprior.priors.distributions.families import NORMAL, STUDENT_T
from metaprior.priors.distributions.links import IDENTITY, Link

_GRID = 2 * np.sinh(np.linspace(-2.4, 2.4, 161))
"""Where a posterior that is not normal is evaluated, in SDs from its mean."""


def shrinkage(posterior: Posterior, scale: Link) -> pd.DataFrame:
    """`scale` is the link to undo: the model's own for natural units, or else the identity."""
    spec, targets, blocks = posterior.spec, own_rows(posterior.spec), []
    for rows in slices(spec.rows, posterior.weights.size, 2**23):
        pieces = [piece[1:] for piece in posterior.locations(targets[rows])]
        eta, variance = (np.concatenate(each) for each in zip(*pieces, strict=True))
        part = replace(spec, response=spec.response.take(rows))
        blocks.append((_normal if spec.gaussian else _any)(posterior, part, eta, variance, scale))
    table = np.column_stack([*_reported(posterior, scale), np.vstack(blocks)])
    return pd.DataFrame(table, columns=["reported", "se", *COLUMNS])


def log_true_value(spec: Specification, theta: Floats, eta: Floats, tau: Floats) -> Floats:
    if spec.heterogeneity == "normal":
        return NORMAL.logpdf(theta, eta, tau)
    return STUDENT_T.logpdf(theta, STUDENT_NU, eta, tau)


def log_data(spec: Specification, theta: Floats, sampling: Floats) -> Floats:
    """Rows run along the last axis."""
    if isinstance(spec.response, Counts):
        return count_integral.log_likelihood(spec.response, theta)
    return NORMAL.logpdf(spec.response.y, theta, np.sqrt(sampling))


@np.errstate(divide="ignore", invalid="ignore")
def _reported(posterior: Posterior, scale: Link) -> tuple[Floats, Floats]:
    response = posterior.spec.response
    if not isinstance(response, Counts):
        sigma = posterior.node_weights @ posterior.sds
        se = np.sqrt(posterior.spec.sampling_variance(sigma)) * np.exp(scale.log_slope(response.y))
        return scale.inverse(response.y), np.where(se > 0, se, np.nan)
    value: Floats = response.events / response.size
    se = np.sqrt(value * (1 - value * (response.kind == "binomial")) / response.size)
    if scale is IDENTITY:
        value = response.link.forward(value)
        se = se * np.exp(-response.link.log_slope(value))
    return value, np.where(response.one_sided, np.nan, se)


def _normal(
    posterior: Posterior, spec: Specification, eta: Floats, variance: Floats, scale: Link
) -> Floats:
    """theta = y - B (y - eta) + Normal(0, tau sqrt(B)), with B = se^2 / (se^2 + tau^2)."""
    between = spec.tau(posterior.sds)[:, None, None] ** 2
    sampling = spec.sampling_variance(posterior.sds)[..., None, :]
    pull, y = sampling / (sampling + between), spec.response.y
    means = -pull * (y - eta)
    sds = np.broadcast_to(np.sqrt(pull * between + pull**2 * variance), means.shape)
    weights, kept = posterior.weights, posterior.weights > 1e-14
    mixtures = Mixtures(weights[kept], means[kept].T, sds[kept].T, np.nonzero(kept)[0])
    quantiles = scale.inverse(y[:, None] + mixtures.quantiles(REPORTED))
    if scale is IDENTITY:
        mean, sd = mixtures.moments()
        return np.column_stack([y + mean, sd, quantiles])
    nodes, shares = np.polynomial.hermite_e.hermegauss(12)
    reported, first, second = scale.inverse(y), 0.0, 0.0
    for node, share in zip(nodes, shares / shares.sum(), strict=True):
        moved = scale.inverse(y[:, None] + mixtures.means + node * mixtures.sds) - reported[:, None]
        first = first + share * moved @ mixtures.weights
        second = second + share * moved**2 @ mixtures.weights
    return np.column_stack([reported + first, np.sqrt(np.maximum(second - first**2, 0)), quantiles])


def _any(
    posterior: Posterior, spec: Specification, eta: Floats, kernel: Floats, scale: Link
) -> Floats:
    """Means and SDs on the link scale by quadrature, and the shape around them from a grid."""
    inner = posterior.coefficients.point_weights
    weights = posterior.weights if inner is None else posterior.node_weights[:, None] * inner
    # The more studies, the less the hyperparameters' uncertainty matters to any one of them.
    most = int(np.clip(100_000 * posterior.basis.size / posterior.spec.rows, 150, 4000))
    nodes, points, shares = _thinned(weights, most)
    eta, sds = eta[nodes, points], posterior.sds[nodes]
    fit = RowFit(*(field[:, 0] for field in fit_rows(spec, eta[:, None], sds, moments=True)))
    mean = shares @ (eta + fit.mean)
    sd = np.sqrt(shares @ (fit.variance + (eta + fit.mean - mean) ** 2))

    _, chosen, shares = _thinned(shares[None], most // 2)
    grid, eta, sds = mean + _GRID[:, None] * sd, eta[chosen], sds[chosen]
    # A tau below the spacing of the points, or of the grid, would leave spikes.
    least = np.maximum(np.sqrt(kernel[nodes[chosen], 0]) / 2, 0.05 * sd)
    tau = np.maximum(spec.tau(sds)[:, None], least)
    shares = np.log(shares)[:, None] - fit.log_marginal[chosen]
    sampling = np.broadcast_to(spec.sampling_variance(sds), shares.shape)
    shared = "sigma" not in spec.sds
    logs = np.empty_like(grid)
    with np.errstate(all="ignore"):
        for index, theta in enumerate(grid):
            terms = shares + log_true_value(spec, theta, eta, tau)
            logs[index] = log_sum_exp(
                terms + log_data(spec, theta, sampling[: 1 if shared else None]), 0
            )
        logs = np.where(np.isfinite(logs.max(axis=0)), logs, -(_GRID[:, None] ** 2) / 2)
    mass = normalised(logs.T + np.log(np.gradient(_GRID)))
    z = _GRID - (mass @ _GRID)[:, None]
    theta = mean[:, None] + sd[:, None] * z / np.sqrt((mass * z**2).sum(axis=1, keepdims=True))
    # The probit of the CDF is nearly straight, so it can be interpolated between the cells' edges.
    probits = special.ndtri(np.clip(np.cumsum(mass, axis=1)[:, :-1], 1e-15, 1 - 1e-15))
    edges = zip(probits, (theta[:, 1:] + theta[:, :-1]) / 2, strict=True)
    quantiles = np.array([np.interp(special.ndtri(REPORTED), *row) for row in edges])
    values = scale.inverse(theta)
    mean = (mass * values).sum(axis=1)
    sd = np.sqrt((mass * (values - mean[:, None]) ** 2).sum(axis=1))
    return np.column_stack([mean, sd, scale.inverse(quantiles)])


def _thinned(weights: Floats, most: int) -> tuple[Integers, Integers, Floats]:
    """The rows, columns and weights of at most `most` points that stand for all."""
    chosen = np.flatnonzero(weights > 1e-9)
    shares: np.ndarray = weights.ravel()[chosen]
    if len(chosen) > most:
        chosen, shares = np.unique(evenly_chosen(weights.ravel(), most), return_counts=True)
    rows, columns = np.divmod(chosen, weights.shape[1])
    return rows, columns, shares / shares.sum()
