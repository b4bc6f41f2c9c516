"""Counts as normal data whose tails are no longer than a normal's, however rare the events.

A count takes up an interval of its fitted distribution. Its normal score is the mean of a standard
normal over the same interval of probability. So one event where a hundredth was expected scores
2.7, where its Pearson residual is 10; and a zero that was all but certain scores nearly 0.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.inference.engines.normal_approximation import (
    NormalData,
    centre_of,
    normal_approximation,
)
from metaprior.inference.posterior import Posterior
from metaprior.prediction.forecasts import Forecasts, scored
from metaprior.priors.distributions.families import NORMAL

LEAST_TAIL = 1e-7  # A count's tail probability is computed to about this.


def normal_data(posterior: Posterior) -> tuple[NormalData, Floats]:
    """The data, and the share of a degree of freedom that each row is worth.

    Estimates stay as they are. A count becomes its fitted location plus its score times its SD. A
    wide interval hides some of the normal's variance, about the square of its probability.
    """
    spec, normal = posterior.spec, normal_approximation(posterior)
    if not spec.response.discrete:
        return normal, np.ones(spec.rows)
    eta, sds = centre_of(posterior)
    one, tau = np.ones((spec.rows, 1)), spec.tau(sds)[None]
    _, below, at_most, _ = scored(spec, Forecasts(one, eta[:, None], 0 * one, tau**2))
    values = eta + _score(below, at_most) * np.sqrt(normal.variance(sds)[0])
    return replace(normal, values=values), 1 - (at_most - below) ** 2


def _score(below: Floats, at_most: Floats) -> Floats:
    low, high = special.ndtri(np.clip([below, at_most], 0, 1))
    heights = np.exp(NORMAL.logpdf(np.array([low, high]), 0.0, 1.0))
    middle = special.ndtri(np.clip((below + at_most) / 2, LEAST_TAIL, 1 - LEAST_TAIL))
    width = at_most - below
    return np.where(width > LEAST_TAIL, (heights[0] - heights[1]) / width, middle)
