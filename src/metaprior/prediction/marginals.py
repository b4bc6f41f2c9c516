"""The hyperparameters' posteriors, on the link scale."""

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats, weighted_quantiles
from metaprior.formula.specification import Specification
from metaprior.formula.standardised import less_group_means, rank, standardised
from metaprior.formula.tails import prior_tail
from metaprior.inference.locations import Locations
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED, predict

COLUMNS = ("mean", "sd", "2.5%", "50%", "97.5%")


def summary(posterior: Posterior) -> pd.DataFrame:
    spec, rows = posterior.spec, {}
    count = len(spec.coefficients)
    if count:
        unit_rows = Locations(
            np.eye(count), np.zeros(count), (), (), (), np.zeros(count, dtype=bool)
        )
        mixtures = predict(posterior, unit_rows, own_deviation=False)
        table = np.column_stack([*mixtures.moments(), mixtures.quantiles(REPORTED)])
        for column, name in enumerate(spec.design.columns):
            power = _coefficient_power(spec, column)
            rows[name] = _with_tails(table[column], power, no_mean=np.nan)
    weights = posterior.node_weights
    for key in sorted(spec.sds, key=lambda key: key != "tau"):
        values = spec.sd(posterior.sds, key)
        mean = weights @ values
        row = np.array(
            [mean, np.sqrt(weights @ (values - mean) ** 2), *sd_quantiles(posterior, key)]
        )
        rows[key] = _with_tails(row, spec.tails[key].power, no_mean=np.inf)
    for key, prior in spec.hyperparameters.items():
        if prior.fixed is not None:
            rows[key] = np.array([prior.fixed, 0, *[prior.fixed] * 3])
    return pd.DataFrame(list(rows.values()), list(rows), list(COLUMNS))


def sd_quantiles(posterior: Posterior, key: str, q: Floats = REPORTED) -> Floats:
    return weighted_quantiles(*posterior.nodes.marginal(posterior, key), q)


def _coefficient_power(spec: Specification, column: int) -> float:
    """The order below which a coefficient has moments: that of the SDs that can stand in for it."""
    if prior_tail(spec.coefficients[column]) == np.inf:
        return np.inf
    x = standardised(spec.design.matrix[:, [column]])[0]
    between = [g.key for g in spec.groups if not rank(less_group_means(x, g.codes))]
    return min(spec.tails[key].power for key in ["tau", *between])


def _with_tails(row: Floats, power: float, no_mean: float) -> Floats:
    return np.array([row[0] if power > 1 else no_mean, row[1] if power > 2 else np.inf, *row[2:]])
