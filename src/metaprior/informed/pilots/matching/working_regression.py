"""What the main study says by itself, roughly and without sampling.

Near its maximum, the likelihood of a generalised linear model is that of a weighted regression of
a working response on the design (McCullagh and Nelder 1989). No result rests on this. It places
the sampler, shows where it may meet two modes, and tells other units from another range.
"""

from dataclasses import dataclass

import bambi
import numpy as np
from scipy import linalg

from metaprior.common.arrays import Floats
from metaprior.informed.data import offset_of, outcomes, parent_of
from metaprior.informed.pilots.normal_mixture import NormalMixture
from metaprior.informed.pilots.outcome_scale import OutcomeScale, traits_of
from metaprior.informed.pilots.study_design import has_plain_likelihood
from metaprior.priors.distributions.links import LINKS

_STEPS = 12  # Of reweighting, with no test of convergence: a rough answer will do.
_SLOPE_STEP = 1e-5  # For the link's slope by central differences: near the cube root of rounding.
_RANK = 1e-11  # A direction that is this much weaker than the strongest is rounding error.


@dataclass(frozen=True, eq=False)
class WorkingRegression:
    """`response` is normal around `design @ x`, with an SD of 1. All are 0 if nothing is known."""

    design: Floats
    response: Floats
    level: Floats
    """What a rise of 1 in every row's linear predictor would add to `response`."""

    def allowing(self, columns: Floats) -> "WorkingRegression":
        """With any combination of these columns allowed in the response."""
        return WorkingRegression(*residuals_on(columns, self.design, self.response, self.level))

    def standardised(self, mean: Floats, factor: Floats) -> "WorkingRegression":
        """For z, where `mean + factor @ z` holds x, and then any spreads."""
        count = self.design.shape[1]
        response = self.response - self.design @ mean[:count]
        return WorkingRegression(self.design @ factor[:count], response, self.level)

    @property
    def precision(self) -> Floats:
        """Of the posterior under a standard normal prior."""
        return np.eye(self.design.shape[1]) + self.design.T @ self.design

    @property
    def mode(self) -> Floats:
        """Of that posterior."""
        return np.linalg.solve(self.precision, self.design.T @ self.response)

    def log_evidence(self, prior: NormalMixture) -> float:
        """Up to a constant, under one normal with the prior's mean and covariance."""
        own = self.standardised(prior.mean, np.linalg.cholesky(prior.covariance))
        misfit = np.sum((own.response - own.design @ own.mode) ** 2) + np.sum(own.mode**2)
        return -float(misfit + np.linalg.slogdet(own.precision)[1]) / 2


def working_regression(
    model: bambi.Model, scale: OutcomeScale, design: Floats
) -> WorkingRegression:
    """Nothing is known for a family or a link that is not followed here, or from too few rows."""
    nothing = WorkingRegression(np.zeros((1, design.shape[1])), np.zeros(1), np.zeros(1))
    basis = _span(design)
    if (working := _working(model, scale, basis)) is None:
        return nothing
    response, roots = working
    table = np.column_stack([design, response - offset_of(model), np.ones(len(design))])
    table *= roots[:, None]
    (residuals,) = residuals_on(table[:, :-2], table[:, -2])
    spare = len(residuals) - basis.shape[1]
    dispersion = residuals @ residuals / spare if spare > 0 else 0.0
    if scale.variances is not None or traits_of(model.family.name).counted:
        dispersion = max(dispersion, 1.0)
    if not (dispersion > 0 and np.isfinite(table).all()):
        return nothing
    table, residuals, roots = (x / np.sqrt(dispersion) for x in (table, residuals, roots))
    for name, term in parent_of(model).group_specific_terms.items():
        if name.startswith("1|"):
            table = _decorrelated(table, residuals, roots, np.ravel(term.group_index))
    return WorkingRegression(table[:, :-2], table[:, -2], table[:, -1])


def residuals_on(columns: Floats, *values: Floats) -> list[Floats]:
    basis = _span(columns)
    return [x - basis @ (basis.T @ x) for x in values]


def _span(matrix: Floats) -> Floats:
    """An orthonormal basis of the columns, whatever their units."""
    sizes = np.linalg.norm(matrix, axis=0)
    return linalg.orth(matrix[:, sizes > 0] / sizes[sizes > 0], _RANK) if sizes.any() else matrix


@np.errstate(all="ignore")
def _working(model: bambi.Model, scale: OutcomeScale, basis: Floats) -> list[Floats] | None:
    """The working response and the roots of its weights, by reweighted least squares."""
    y, trials, traits = scale.observed, outcomes(model)[1], traits_of(model.family.name)
    if scale.variances is not None:
        return [y, scale.variances**-0.5] if (scale.variances > 0).all() else None
    link, offset = LINKS.get(scale.link), offset_of(model)
    if traits.variance is None or link is None or not has_plain_likelihood(model):
        return None
    if link.name == "identity":
        return [y, np.sqrt(trials)]
    mean = float(np.average(y, weights=trials))
    if traits.counted:
        # One more event and one more miss, shared among the rows, keep every estimate finite.
        mean = (y @ trials + 0.5) / (trials.sum() + 1)
        share = min(basis.shape[1] / trials.sum(), 0.5)
        y = (1 - share) * y + share * mean
    eta = link.forward((y + mean) / 2)
    for _ in range(_STEPS):
        mu = link.inverse(eta)
        variance = traits.variance(mu) / trials
        rise = link.inverse(eta + _SLOPE_STEP) - link.inverse(eta - _SLOPE_STEP)
        slope = rise / (2 * _SLOPE_STEP)
        # A row whose probability has rounded to 0 or 1 says nothing more.
        live = (slope > 0) & (variance > 0)
        response = np.where(live, eta + (y - mu) / slope, eta)
        roots = np.where(live, slope / np.sqrt(variance), 0)
        if not (live.any() and np.isfinite(response * roots).all()):
            return None
        fitted = np.linalg.lstsq(roots[:, None] * basis, roots * (response - offset))[0]
        eta = offset + basis @ fitted
    return [response, roots]


def _decorrelated(table: Floats, residuals: Floats, roots: Floats, groups: np.ndarray) -> Floats:
    """The rows with part of their group's mean taken off, which makes them independent again."""
    weights = np.maximum(np.bincount(groups, roots**2), np.finfo(float).tiny)
    scores = np.bincount(groups, roots * residuals) ** 2 / weights
    between = max(scores.sum() - len(weights), 0) / weights.sum()
    shares = (1 - (1 + between * weights) ** -0.5) / weights
    sums = np.column_stack([np.bincount(groups, roots * column) for column in table.T])
    return table - roots[:, None] * (shares[:, None] * sums)[groups]
