"""Whether a study, taken by itself, agrees with the priors that it was given."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from metaprior.bridge.coordinates import label_of
from metaprior.common.arrays import Floats
from metaprior.informed.data import parent_of
from metaprior.informed.fit import InformedModel
from metaprior.informed.pilots.joint_prior.carried import CarriedPrior
from metaprior.informed.pilots.matching.in_words import written_sum
from metaprior.informed.pilots.normal_mixture import moments_of
from metaprior.informed.pilots.parameter_draws import (
    coefficient_draws,
    draws_of,
    element_names,
    spread_draws,
    spreads_of,
)

_FALSE_ALARMS = 0.05  # The chance of one, over all the rows together.


def conflict_table(model: InformedModel, alone: xr.DataTree) -> pd.DataFrame:
    """For each prior, the chance of a gap as large between it and the draws without it."""
    joint = model.joint
    chances = _against_pilot(model, joint, alone) if isinstance(joint, CarriedPrior) else {}
    for name, priors in model.given.items():
        if not any(p.distribution and p.distribution.proper for p in priors):
            continue
        label = spreads_of(model).get(name) or label_of(parent_of(model).terms[name])
        if label not in alone["posterior"]:
            continue
        draws = draws_of(alone, label)
        names = element_names(alone["posterior"][label], label)
        for column, own in enumerate(names):
            prior = priors[column % len(priors)]
            if prior.distribution and prior.distribution.proper:
                chances[own] = _two_sided(prior.distribution.cdf(draws[:, column], prior.on))
    table = pd.DataFrame({"p": pd.Series(chances, dtype=float)})
    return table.assign(conflict=table["p"] * len(table) < _FALSE_ALARMS)


def _against_pilot(
    model: InformedModel, carried: CarriedPrior, alone: xr.DataTree
) -> dict[str, float]:
    """Against the pilot itself, without any vague part."""
    left_sides = coefficient_draws(model, carried.terms, alone) @ carried.equations.left.T
    draws = np.hstack([left_sides, *spread_draws(model, carried.spreads, alone)])
    columns = list(carried.mapping.parameters)[: len(carried.terms)]
    names = [written_sum(row, columns) for row in carried.equations.left]
    names += [spreads_of(model)[key] for key in carried.spreads]
    prior, own = carried.informative, moments_of(draws)
    sds = np.sqrt(np.diagonal(prior.covariances, axis1=1, axis2=2))
    chances = {}
    for j, name in enumerate(names):
        below = special.ndtr((draws[:, [j]] - prior.means[:, j]) / sds[:, j]) @ prior.weights
        chances[name] = _two_sided(below)
    if len(names) > 1:
        gap = own.mean - prior.mean
        distance = gap @ np.linalg.solve(own.covariance + prior.covariance, gap)
        chances["all together"] = float(special.chdtrc(len(gap), distance))
    return chances


def _two_sided(below: Floats) -> float:
    share = float(below.mean())
    return 2 * max(min(share, 1 - share), 0.0)
