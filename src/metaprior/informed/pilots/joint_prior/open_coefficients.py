"""Wide priors for the coefficients that a pilot leaves open, in terms that it partly informs.

A prior for each by itself would hold where the moderators are 0: a new species would have to agree
with the others in the year 0. So they get the model's whole default prior, which depends on no
origin or coding, conditional on the coefficients that are known.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.informed.defaults import invariant_defaults
from metaprior.informed.pilots.matching.pair import Pair
from metaprior.informed.pilots.matching.working_regression import residuals_on


@dataclass(frozen=True, eq=False)
class OpenCoefficients:
    """These `columns` are `base + slopes @ known + factor @ z`, with z standard normal.

    The known values are the equations' left sides, and then the coefficients in `given`.
    """

    columns: list[int]
    given: list[int]
    base: Floats
    slopes: Floats
    factor: Floats


def open_coefficients(pair: Pair) -> OpenCoefficients | None:
    """None if the pilot informs each term wholly or not at all."""
    terms, equations, given = pair.main.design.terms, pair.equations, pair.given
    touched = {terms[j] for j in np.flatnonzero(equations.left.any(axis=0))}
    unsolved = [j for j in range(len(terms)) if j not in equations.solved]
    is_given = np.array([terms[j] in given for j in unsolved], dtype=bool)
    is_free = np.array([terms[j] in touched for j in unsolved], dtype=bool) & ~is_given
    if not is_free.any():
        return None
    rows, centres = _default_prior(pair)
    carried, rest = equations.split(rows)
    # The other terms get their share of this prior from the model, so here they are integrated out.
    (free,) = residuals_on(rest[:, ~is_free & ~is_given], rest[:, is_free])
    known = np.hstack([carried, rest[:, is_given]])
    q, r = np.linalg.qr(free)
    factor = np.linalg.inv(r)
    columns, givens = (np.array(unsolved)[mask].tolist() for mask in (is_free, is_given))
    return OpenCoefficients(columns, givens, factor @ q.T @ centres, -factor @ q.T @ known, factor)


def _default_prior(pair: Pair) -> tuple[Floats, Floats]:
    """By default, `rows @ coefficients` is about normal around `centres` with an SD of 1."""
    defaults = invariant_defaults(pair.model, pair.model.spread, pair.given)
    terms = dict.fromkeys(pair.main.design.terms)
    priors = [defaults[term].dist for term in terms if term not in pair.given]
    levels = special.ndtr([-1, 0, 1])
    quantiles = [each.distribution.ppf(levels) for prior in priors for each in prior.priors]
    low, middle, high = np.transpose(quantiles)
    sds = (high - low) / 2
    return np.vstack([prior.rows for prior in priors]) / sds[:, None], middle / sds
