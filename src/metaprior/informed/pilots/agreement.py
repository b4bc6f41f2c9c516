"""Whether a study, taken by itself, agrees with the priors that it was given."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from metaprior.bridge.coordinates import label_of
from metaprior.common.arrays import Floats
from metaprior.informed.data import parent_of
from metaprior.informed.fit import InformedModel
from metaprior.informed.pilots.joint import Carried, spread_scale
from metaprior.informed.pilots.mapping import written_sum
from metaprior.informed.pilots.normals import moments_of
from metaprior.informed.pilots.study import draws_of, spreads_of

LEVEL = 0.05
"""The chance of a false alarm over all the rows together."""
TOGETHER = "all together"


def agreement(model: InformedModel, alone: Any) -> pd.DataFrame:
    """For each prior, the chance of a gap as large between it and the draws without it."""
    chances = _carried(model, model.joint, alone) if isinstance(model.joint, Carried) else {}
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
    return table.assign(conflict=table["p"] * len(table) < LEVEL)


def element_names(variable: Any, name: str) -> list[str]:
    """'species[b]', in the order of the values."""
    others = [variable[dim].to_numpy() for dim in variable.dims if dim not in ("chain", "draw")]
    if not others:
        return [name]
    return [f"{name}[{', '.join(map(str, row))}]" for row in pd.MultiIndex.from_product(others)]


def _carried(model: InformedModel, carried: Carried, alone: Any) -> dict[str, float]:
    """Against the pilot itself, without any vague part."""
    terms, spreads = parent_of(model).terms, spreads_of(model)
    coefficients = [draws_of(alone, label_of(terms[name])) for name in dict.fromkeys(carried.terms)]
    logs = [spread_scale(key).forward(draws_of(alone, spreads[key])) for key in carried.spreads]
    draws = np.hstack([np.hstack(coefficients) @ carried.equations.left.T, *logs])
    columns = list(carried.mapping.parameters)[: len(carried.terms)]
    names = [written_sum(row, columns) for row in carried.equations.left]
    names += [spreads[key] for key in carried.spreads]
    prior, own = carried.informative, moments_of(draws)
    sds = np.sqrt(np.diagonal(prior.covariances, axis1=1, axis2=2))
    chances = {
        name: _two_sided(
            special.ndtr((draws[:, [j]] - prior.means[:, j]) / sds[:, j]) @ prior.weights
        )
        for j, name in enumerate(names)
    }
    if len(names) > 1:
        gap = own.mean - prior.mean
        distance = gap @ np.linalg.solve(own.covariance + prior.covariance, gap)
        chances[TOGETHER] = float(special.chdtrc(len(gap), distance))
    return chances


def _two_sided(below: Floats) -> float:
    share = float(below.mean())
    return 2 * max(min(share, 1 - share), 0.0)
