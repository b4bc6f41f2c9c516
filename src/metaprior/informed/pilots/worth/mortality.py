"""Annual mortality from deaths over unequal intervals.

With a constant hazard h, a plant dies within t with probability 1 - exp(-h t). So
cloglog(p) = log(h) + log(t): a cloglog link, and the log of the interval as an offset.
"""

from collections.abc import Mapping

import bambi
import numpy as np
import pandas as pd
import xarray as xr

from metaprior.common.arguments import positive
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.informed.data import link_of, outcomes, parent_of
from metaprior.informed.pilots.worth.linear_predictors import group_labels, linear_predictors
from metaprior.priors.distributions.links import CLOGLOG

_IN_A_YEAR = {"year": 1.0, "yr": 1.0, "month": 12.0, "week": 365.25 / 7, "day": 365.25}


def annual_mortality(
    model: bambi.Model,
    idata: xr.DataTree,
    at: Mapping[str, object] | pd.DataFrame | None = None,
    *,
    year: float | None = None,
) -> xr.DataArray:
    """Draws of the probability of dying within a year.

    Args:
        model: A model like `died ~ 1 + offset(log(years)) + (1|plot)`, with the cloglog link.
        idata: Its draws.
        at: The moderators' values; a table gives a result for each row. A plot that is left out
            is a typical one. By default, the mean over the study's own rows and plots.
        year: A year in the units of the interval's column. It is not needed if the column is
            named `years`, `months`, `weeks` or `days`.

    Examples:
        >>> plots = pd.DataFrame({"dead": [3600, 5904], "n": 10_000, "years": [2, 4]})
        >>> model = mp.informed_model("p(dead, n) ~ offset(log(years))", plots, link="cloglog")
        >>> draws = mp.annual_mortality(model, model.fit(random_seed=1, progressbar=False))
        >>> round(float(draws.mean()), 2)
        0.2
    """
    column = _interval_column(model)
    year = _IN_A_YEAR.get(column.lower().removesuffix("s")) if year is None else year
    if year is None:
        raise MetapriorError(
            f"What are the units of {column!r}? Pass year=1 for years, or year=365.25 for days."
        )
    table = model.data if at is None else _cases(model, at, column)
    table = table.assign(**{column: positive("year", year)})
    pieces = linear_predictors(parent_of(model), idata, table, None)
    if at is None:
        trials = outcomes(model)[1]
        draws = sum(CLOGLOG.inverse(eta) @ trials[rows] for rows, eta in pieces) / trials.sum()
    else:
        draws = np.hstack([CLOGLOG.inverse(eta) for _, eta in pieces])
    coords = {dim: idata["posterior"][dim].to_numpy() for dim in ("chain", "draw")}
    if isinstance(at, pd.DataFrame):
        coords["row"] = at.index.to_numpy()
    shape = [len(values) for values in coords.values()]
    return xr.DataArray(np.reshape(draws, shape), coords, name="annual_mortality")


def _interval_column(model: bambi.Model) -> str:
    offsets = [term.term for term in parent_of(model).offset_terms.values()]
    if link_of(model) == "cloglog" and len(offsets) == 1 and len(offsets[0].var_names) == 1:
        (column,) = offsets[0].var_names
        values = offsets[0].eval_new_data(pd.DataFrame({column: [1.0, 2.0, 4.0]}))
        if np.allclose(np.diff(np.ravel(values)), np.log(2)):
            return column
    raise MetapriorError(
        "An annual rate needs link='cloglog' and one offset, the log of the interval, as in "
        "'died ~ 1 + offset(log(years)) + (1|plot)'."
    )


def _cases(
    model: bambi.Model, at: Mapping[str, object] | pd.DataFrame, interval: str
) -> pd.DataFrame:
    table = at if isinstance(at, pd.DataFrame) else pd.DataFrame([at])
    parent = parent_of(model)
    if unknown := [name for name in table if name not in model.data]:
        name = unknown[0]
        raise MetapriorError(f"The model has no column {name!r}. {suggestion(name, model.data)}")
    terms = [term.term for term in parent.common_terms.values()]
    terms += [term.term.expr for term in parent.group_specific_terms.values()]
    needed = {name for term in terms for name in term.var_names} & set(model.data)
    if lacking := sorted(needed - {*table, interval}):
        raise MetapriorError(f"Mortality depends on {listed(lacking)}: give each a value in at.")
    for name, term in parent.group_specific_terms.items():
        if new := set(group_labels(term, table)) - {"", *group_labels(term, model.data)}:
            raise MetapriorError(
                f"The term {name} has no group {min(new)!r}. For a typical one, leave it out."
            )
    return table
