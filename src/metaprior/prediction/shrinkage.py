"""Each study's true value, given all the studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import Floats, Integers, evenly_chosen, log_sum_exp, normalised, slices
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.specification import Specification
from metaprior.inference.covariance.general import GeneralEffects, without_site
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.locations import NEW, Locations, own_rows
from metaprior.inference.mixtures import Mixtures
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED
from metaprior.prediction.marginals import COLUMNS
from metaprior.priors.distributions.families import NORMAL, STUDENT_T
from metaprior.priors.distributions.links import IDENTITY, Link

_GRID = 2 * np.sinh(np.linspace(-2.4, 2.4, 161))
"""Where a posterior that is not normal is evaluated, in SDs from its mean."""
LEAST_TAU = 0.05
"""In those SDs. A tau below the spacing of that grid, or of the points, would leave spikes."""
POINTS_TIMES_ROWS, POINTS = 100_000, (150, 4000)
"""The more studies, the less the hyperparameters' uncertainty matters to any one of them."""
BLOCK = 2**22
"""Numbers in each array of a run of rows."""


def shrinkage(posterior: Posterior, scale: Link) -> pd.DataFrame:
    """`scale` is the link to undo: the model's own for natural units, or else the identity."""
    spec, blocks = posterior.spec, []
    for rows in slices(spec.rows, posterior.weights.size, BLOCK):
        true_values = _normal if spec.gaussian else _not_normal
        blocks.append(true_values(posterior, rows, scale))
    reported = spec.response.reported(scale, spec.sigma(posterior.node_weights @ posterior.sds))
    table = np.column_stack([*reported, np.vstack(blocks)])
    return pd.DataFrame(table, columns=["reported", "se", *COLUMNS])


def log_true_value(spec: Specification, theta: Floats, eta: Floats, tau: Floats) -> Floats:
    if spec.heterogeneity == "normal":
        return NORMAL.logpdf(theta, eta, tau)
    return STUDENT_T.logpdf(theta, STUDENT_NU, eta, tau)


def _moments(posterior: Posterior, locations: Locations) -> tuple[Floats, Floats]:
    _, means, variances = zip(*posterior.location_moments(locations), strict=True)
    return np.concatenate(means), np.concatenate(variances)


def _shared_error(
    posterior: Posterior, rows: slice, variance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Its mean, its variance, and its covariance with the location, which has this variance."""
    if not posterior.spec.response.shared:
        return np.zeros(()), np.zeros(()), np.zeros(())
    both = own_rows(posterior.spec, errors=True)[rows]
    known = (*(np.full(len(both), NEW) for _ in posterior.spec.groups), both.known[-1])
    mean, own = _moments(
        posterior, replace(both, x=0 * both.x, offset=0 * both.offset, known=known)
    )
    return mean, own, (_moments(posterior, both)[1] - variance - own) / 2


def _normal(posterior: Posterior, rows: slice, scale: Link) -> Floats:
    """With the row's own error se, its shared one c, and B = se^2 / (se^2 + tau^2),

    theta = y - B (y - eta) - (1 - B) c + Normal(0, tau sqrt(B)).
    """
    spec = posterior.spec.with_results_of(rows)
    eta, variance = _moments(posterior, own_rows(posterior.spec)[rows])
    error, error_variance, covariance = _shared_error(posterior, rows, variance)
    between = spec.tau(posterior.sds)[:, None, None] ** 2
    sampling = spec.sampling_variance(posterior.sds)[..., None, :]
    pull, y = sampling / (sampling + between), spec.response.y
    means = -pull * (y - eta) - (1 - pull) * error
    shared = (1 - pull) * ((1 - pull) * error_variance - 2 * pull * covariance)
    sds = np.broadcast_to(np.sqrt(pull * between + pull**2 * variance + shared), means.shape)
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


def _not_normal(posterior: Posterior, rows: slice, scale: Link) -> Floats:
    """Means and SDs on the link scale by quadrature, and the shape around them from a grid."""
    spec, effects = posterior.spec.with_results_of(rows), posterior.effects
    eta, variance = _moments(posterior, own_rows(posterior.spec)[rows])
    error, weights = _shared_error(posterior, rows, variance)[0], posterior.point_weights
    kernel, spread = variance, np.zeros_like(variance)
    if isinstance(effects, GeneralEffects) and (sites := effects.covariance.sites):
        # The row's true likelihood takes the place of its site.
        site = sites.residuals.T + effects.covariance.known, sites.variances.T
        eta, spread = without_site(eta, variance, *(each[:, None, rows] for each in site))
        kernel, weights = np.zeros(()), posterior.weights
    most = int(np.clip(POINTS_TIMES_ROWS * posterior.basis.size / posterior.spec.rows, *POINTS))
    nodes, points, shares = _few_points(weights, most)
    eta, spread, kernel, error = (
        each[nodes, points] for each in np.broadcast_arrays(eta, spread, kernel, error)
    )
    sds = posterior.sds[nodes]
    fit = fit_rows(spec, (eta + error)[:, None], sds, moments=True, spread=spread[:, None])
    fit = RowFit(*(field[:, 0] for field in fit))
    mean = shares @ (eta + fit.mean)
    sd = np.sqrt(shares @ (fit.variance + (eta + fit.mean - mean) ** 2))

    _, chosen, shares = _few_points(shares[None], most // 2)
    grid, eta, sds = mean + _GRID[:, None] * sd, eta[chosen], sds[chosen]
    error = error[chosen] if spec.response.shared else np.zeros(())
    least = np.maximum(np.sqrt(kernel[chosen]) / 2, LEAST_TAU * sd)
    tau = np.maximum(np.sqrt(spec.tau(sds)[:, None] ** 2 + spread[chosen]), least)
    shares = np.log(shares)[:, None] - fit.log_marginal[chosen]
    logs = np.empty_like(grid)
    with np.errstate(all="ignore"):
        for index, theta in enumerate(grid):
            terms = shares + log_true_value(spec, theta, eta, tau)
            logs[index] = log_sum_exp(
                terms + spec.response.log_likelihood(theta + error, spec.sigma(sds)), 0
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


def _few_points(weights: Floats, most: int) -> tuple[Integers, Integers, Floats]:
    """The rows, columns and weights of at most `most` points that stand for all."""
    chosen = np.flatnonzero(weights > 1e-9)
    shares: np.ndarray = weights.ravel()[chosen]
    if len(chosen) > most:
        chosen, shares = np.unique(evenly_chosen(weights.ravel(), most), return_counts=True)
    rows, columns = np.divmod(chosen, weights.shape[1])
    return rows, columns, shares / shares.sum()
