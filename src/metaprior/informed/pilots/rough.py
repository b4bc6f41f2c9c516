"""What the main study says by itself, roughly and without sampling.

Near its maximum, the likelihood of a generalised linear model is that of a weighted regression of
a working response on the design (McCullagh and Nelder 1989). No result rests on this. It places
the sampler, shows where it may meet two modes, and tells other units from another range.
"""

from collections.abc import Callable
from dataclasses import dataclass

import bambi
import numpy as np
from scipy import linalg

from metaprior.bridge.families import Reported
from metaprior.common.arrays import Floats
from metaprior.informed.data import link_of, outcomes, parent_of
from metaprior.informed.pilots.correspondence import Correspondence
from metaprior.informed.pilots.normals import Likelihood
from metaprior.informed.pilots.scale import observed, offset_of
from metaprior.informed.pilots.scores import can_score
from metaprior.priors.distributions.links import LINKS

_PROBABILITIES = ("bernoulli", "binomial", "beta_binomial", "beta")
_VARIANCE_POWERS = {
    **dict.fromkeys(("gaussian", "t", "laplace", "lognormal"), 0),
    **dict.fromkeys(("poisson", "negativebinomial"), 1),
    **dict.fromkeys(("gamma", "exponential"), 2),
}
"""The variance is taken to go as this power of the mean."""
COUNTED = ("bernoulli", "binomial", "beta_binomial", "poisson", "negativebinomial")
_STEPS = 12
_RANK = 1e-11
"""A direction that is this much weaker than the strongest is rounding error."""


@dataclass(frozen=True, eq=False)
class Rough:
    """`response` is normal around `design @ coefficients`, with an SD of 1."""

    design: Floats
    response: Floats
    level: Floats
    """What a rise of 1 in every row's linear predictor would add to `response`."""

    def of(self, equations: Correspondence) -> tuple[Likelihood, Floats]:
        """The likelihood of the equations' left sides, and `level`, with the rest fitted freely."""
        carried, free = equations.split(self.design)
        basis = span(free)
        rows, response, level = (
            x - basis @ (basis.T @ x) for x in (carried, self.response, self.level)
        )
        return Likelihood(rows, response), level


def rough_fit(model: bambi.Model, design: Floats) -> Rough | None:
    """None for a family or a link that is not followed here, or with too few rows for an SD."""
    basis = span(design)
    working = _working(model, basis)
    if working is None:
        return None
    response, roots = working
    table = roots[:, None] * np.column_stack([design, response - offset_of(model), roots**0])
    weighted = span(table[:, :-2])
    residuals = table[:, -2] - weighted @ (weighted.T @ table[:, -2])
    spare = len(residuals) - basis.shape[1]
    dispersion = residuals @ residuals / spare if spare > 0 else 0.0
    if isinstance(model.family, Reported) or model.family.name in COUNTED:
        dispersion = max(dispersion, 1.0)
    if not (dispersion > 0 and np.isfinite(table).all()):
        return None
    table, residuals, roots = (x / np.sqrt(dispersion) for x in (table, residuals, roots))
    for name, term in parent_of(model).group_specific_terms.items():
        if name.startswith("1|"):
            table = _discounted(table, residuals, roots, np.ravel(term.group_index))
    return Rough(table[:, :-2], table[:, -2], table[:, -1])


def span(matrix: Floats) -> Floats:
    """An orthonormal basis of the columns, whatever their units."""
    sizes = np.linalg.norm(matrix, axis=0)
    return linalg.orth(matrix[:, sizes > 0] / sizes[sizes > 0], _RANK) if sizes.any() else matrix


def _working(model: bambi.Model, basis: Floats) -> tuple[Floats, Floats] | None:
    """The working response, and the roots of its weights."""
    family, y, trials = model.family, observed(model), outcomes(model)[1]
    if isinstance(family, Reported):
        variance = family.response.variance
        return (y, variance**-0.5) if (variance > 0).all() else None
    known = family.name in _PROBABILITIES or family.name in _VARIANCE_POWERS
    if not (known and can_score(model) and link_of(model) in LINKS):
        return None
    if link_of(model) == "identity":
        return y, np.sqrt(trials)
    mean = float(np.average(y, weights=trials))
    if family.name in COUNTED:
        # One more event and one more miss, shared among the rows, keep every estimate finite.
        mean = (y @ trials + 0.5) / (trials.sum() + 1)
        share = min(basis.shape[1] / trials.sum(), 0.5)
        y = (1 - share) * y + share * mean
    if family.name in _PROBABILITIES:
        return _reweighted(model, basis, y, mean, lambda mu: mu * (1 - mu) / trials)
    return _reweighted(model, basis, y, mean, lambda mu: mu ** _VARIANCE_POWERS[family.name])


@np.errstate(all="ignore")
def _reweighted(
    model: bambi.Model, basis: Floats, y: Floats, mean: float, variance: Callable[[Floats], Floats]
) -> tuple[Floats, Floats] | None:
    """Iteratively reweighted least squares."""
    link, offset, h = LINKS[link_of(model)], offset_of(model), 1e-5
    eta = link.forward((y + mean) / 2)
    for _ in range(_STEPS):
        mu = link.inverse(eta)
        slope = (link.inverse(eta + h) - link.inverse(eta - h)) / (2 * h)
        # A row whose probability has rounded to 0 or 1 says nothing more.
        live = (slope > 0) & (variance(mu) > 0)
        response = np.where(live, eta + (y - mu) / slope, eta)
        roots = np.where(live, slope / np.sqrt(variance(mu)), 0)
        if not (live.any() and np.isfinite(response * roots).all()):
            return None
        fitted = np.linalg.lstsq(roots[:, None] * basis, roots * (response - offset))[0]
        eta = offset + basis @ fitted
    return response, roots


def _discounted(table: Floats, residuals: Floats, roots: Floats, groups: np.ndarray) -> Floats:
    """The rows with part of their group's mean taken off, which makes them independent again."""
    weights = np.maximum(np.bincount(groups, roots**2), np.finfo(float).tiny)
    scores = np.bincount(groups, roots * residuals) ** 2 / weights
    between = max(scores.sum() - len(weights), 0) / weights.sum()
    shares = (1 - (1 + between * weights) ** -0.5) / weights
    sums = np.column_stack([np.bincount(groups, roots * column) for column in table.T])
    return table - roots[:, None] * (shares[:, None] * sums)[groups]
