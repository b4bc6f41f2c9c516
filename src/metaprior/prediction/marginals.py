"""The hyperparameters' posteriors, on the link scale."""

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.formula.tails import coefficient_tails
from metaprior.inference.integration.grid import Grid
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED, predict
from metaprior.prediction.new_rows import Targets
from metaprior.priors.distributions.distribution import Tails

COLUMNS = ("mean", "sd", "2.5%", "50%", "97.5%")


def summary(posterior: Posterior, tails: dict[str, Tails]) -> pd.DataFrame:
    spec, rows = posterior.spec, {}
    count = len(spec.coefficients)
    if count:
        unit_rows = Targets(np.eye(count), np.zeros(count), (), (), (), np.zeros(count, dtype=bool))
        mixtures = predict(posterior, unit_rows, own_deviation=False)
        table = np.column_stack([*mixtures.moments(), mixtures.quantiles(REPORTED)])
        for column, name in enumerate(spec.design.columns):
            power = coefficient_tails(spec, tails, column).power
            rows[name] = _with_tails(table[column], power, no_mean=np.nan)
    weights = posterior.node_weights
    for key in sorted(spec.sds, key=lambda key: key != "tau"):
        values = posterior.sds[:, list(spec.sds).index(key)]
        mean = weights @ values
        row = np.array(
            [mean, np.sqrt(weights @ (values - mean) ** 2), *sd_quantiles(posterior, key)]
        )
        rows[key] = _with_tails(row, tails[key].power, no_mean=np.inf)
    for key, prior in spec.hyperparameters.items():
        if prior.fixed is not None:
            rows[key] = np.array([prior.fixed, 0, *[prior.fixed] * 3])
    return pd.DataFrame(list(rows.values()), list(rows), list(COLUMNS))


def sd_quantiles(posterior: Posterior, key: str, q: Floats = REPORTED) -> Floats:
    values, weights = sd_posterior(posterior, key)
    return np.interp(q, np.cumsum(weights) - weights / 2, values)


def sd_posterior(posterior: Posterior, key: str) -> tuple[Floats, Floats]:
    """Many rising values of one SD, with weights that sum to one."""
    column, grid = list(posterior.spec.sds).index(key), posterior.source
    if not isinstance(grid, Grid) or column not in grid.space.free:
        order = np.argsort(posterior.sds[:, column])
        return posterior.sds[order, column], posterior.node_weights[order]
    from scipy.interpolate import make_interp_spline

    axis = grid.space.free.index(column)
    logs = np.moveaxis(grid.log_density(posterior), axis, 0)
    logs = log_sum_exp(logs.reshape(len(logs), -1))
    nodes, logs = grid.axes[axis][logs > -60], logs[logs > -60]
    t = np.zeros((48 * len(nodes), len(grid.axes)))
    t[:, axis] = np.linspace(nodes[0], nodes[-1], len(t))
    weights = normalised(make_interp_spline(nodes, logs, k=5)(t[:, axis]))
    return grid.space.sds(t)[0][:, column], weights


def _with_tails(row: Floats, power: float, no_mean: float) -> Floats:
    return np.array([row[0] if power > 1 else no_mean, row[1] if power > 2 else np.inf, *row[2:]])
