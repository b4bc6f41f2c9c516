"""How well a fitted model predicts rows: its own, or ones that it has not seen."""

from dataclasses import dataclass
from math import ceil

import bambi
import numpy as np
import pandas as pd
import pytensor
import xarray as xr

from metaprior.common.arrays import Floats, log_sum_exp
from metaprior.common.errors import MetapriorError
from metaprior.formula.specification import as_table
from metaprior.informed.data import new_rows, outcomes, parent_of
from metaprior.informed.pilots.outcome_scale import traits_of
from metaprior.informed.pilots.study_design import has_plain_likelihood
from metaprior.informed.pilots.worth.linear_predictors import group_labels, linear_predictors

_DRAWS = 2000  # Enough for a mean density, and each one costs a pass over the rows.
_LEAST_CLUSTERS = 5  # Fewer groups give no usable standard error.
_TIED_DIGITS = 12  # Probabilities that agree so far differ only by rounding.


@dataclass(frozen=True, eq=False)
class PredictiveScores:
    logs: Floats
    """Each row's log predictive density; for a binomial row, the sum over its trials."""
    trials: Floats
    measures: dict[str, float]


def tables_to_score(model: bambi.Model, validation: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    if validation is None:
        return {"training": model.data} if has_plain_likelihood(model) else {}
    if not has_plain_likelihood(model):
        raise MetapriorError(
            "Predictions are not scored for censored, truncated, weighted, ordinal or multivariate "
            "responses, or for hsgp terms. Leave validation out."
        )
    if len(validation := as_table(validation)) == 0:
        raise MetapriorError("The validation table has no rows.")
    return {"training": model.data, "validation": new_rows(model, validation)}


def score_table(
    model: bambi.Model, fits: list[xr.DataTree], tables: dict[str, pd.DataFrame]
) -> pd.DataFrame:
    rows = []
    for name, table in tables.items():
        informed, alone = (scores_of(model, fit, table) for fit in fits)
        error = _gain_error(model, table, informed, alone) if name == "validation" else np.nan
        for measure, value in informed.measures.items():
            other = alone.measures[measure]
            own = error if measure == "log score" else np.nan
            rows.append((name, measure, other, value, value - other, own))
    columns = ["data", "measure", "without", "with", "change", "error"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def scores_of(model: bambi.Model, idata: xr.DataTree, table: pd.DataFrame) -> PredictiveScores:
    """The effects of new groups have the same random numbers for every fit."""
    posterior = idata["posterior"].to_dataset()
    step = ceil(posterior.sizes["chain"] * posterior.sizes["draw"] / _DRAWS)
    thinned = {"posterior": posterior.isel(draw=slice(None, None, step))}
    rng, parts = np.random.default_rng(0), model.conditional_parameters
    predictors = [linear_predictors(part, thinned, table, rng) for part in parts.values()]
    y, trials = outcomes(model, table)
    binary, results = traits_of(model.family.name).binary, []
    for pieces in zip(*predictors, strict=True):
        values = {
            name: model.family.link[name].linkinv(linear)
            for name, (_, linear) in zip(parts, pieces, strict=True)
        }
        if binary:
            results.append(values["p"].mean(axis=0))
        else:
            results.append(_log_densities(model, thinned, values, table[pieces[0][0]]))
    if binary:
        p, misses = np.concatenate(results), trials - y
        logs = y * np.log(p) + misses * np.log1p(-p)
        brier = (y @ (1 - p) ** 2 + misses @ p**2) / trials.sum()
        measures = {"Brier score": brier, "AUC": auc(p, y, misses)}
    else:
        logs, measures = np.concatenate(results), {}
    return PredictiveScores(logs, trials, {"log score": logs.sum() / trials.sum()} | measures)


def auc(p: Floats, events: Floats, misses: Floats) -> float:
    """The chance that an event was given a higher probability than a miss; ties count half."""
    if not (events.any() and misses.any()):
        return np.nan
    ranks = np.unique(p.round(_TIED_DIGITS), return_inverse=True)[1]
    events, misses = np.bincount(ranks, events), np.bincount(ranks, misses)
    return float(events @ (np.cumsum(misses) - misses / 2) / (events.sum() * misses.sum()))


def _gain_error(
    model: bambi.Model, table: pd.DataFrame, first: PredictiveScores, second: PredictiveScores
) -> float:
    """The standard error of a difference in log score. Rows of one group count as one cluster."""
    groups = [group_labels(term, table) for term in parent_of(model).group_specific_terms.values()]
    codes = [pd.factorize(labels)[0] for labels in groups if labels.nunique() >= _LEAST_CLUSTERS]
    clusters = min(codes, key=np.max, default=np.arange(len(table)))
    gains, trials = (np.bincount(clusters, x) for x in (first.logs - second.logs, first.trials))
    if len(gains) < 2:
        return np.nan
    residuals = gains - trials * gains.sum() / trials.sum()
    return float(residuals.std(ddof=1) * np.sqrt(len(gains)) / trials.sum())


def _log_densities(
    model: bambi.Model, idata: xr.DataTree, values: dict[str, Floats], rows: pd.DataFrame
) -> Floats:
    posterior = idata["posterior"].drop_dims("__obs__", errors="ignore")
    coords = {dim: posterior[dim] for dim in ("chain", "draw")} | {"__obs__": range(len(rows))}
    shape = [len(each) for each in coords.values()]
    parameters = {
        model.parameters[name].alias or name: xr.DataArray(draws.reshape(shape), coords)
        for name, draws in values.items()
    }
    # Compiling would take longer than the arithmetic.
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        logs = model.family.log_likelihood(model, posterior.assign(parameters), rows)
    logs = logs.to_numpy().reshape(-1, len(rows))
    return log_sum_exp(logs, axis=0) - np.log(len(logs))
