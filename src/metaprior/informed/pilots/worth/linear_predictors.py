"""A fitted Bambi model's linear predictor for any rows.

Bambi gives a new group the effect of an old one, which is too narrow when there are few. Here it
is drawn from the groups' distribution.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from metaprior.bridge.coordinates import label_of
from metaprior.bridge.lines import turning_terms
from metaprior.common.arrays import Floats, Integers, slices
from metaprior.common.errors import MetapriorError
from metaprior.informed.data import explained
from metaprior.informed.pilots.parameter_draws import draws_of, sd_label
from metaprior.tables.labels import folded

_NUMBERS_AT_ONCE = 2**22  # 32 MB, however many rows and draws there are.


def linear_predictors(
    part: Any, idata: xr.DataTree, table: pd.DataFrame, rng: np.random.Generator | None
) -> Iterator[tuple[slice, Floats]]:
    """(draws, rows) for one parameter's formula, some rows at a time.

    Without `rng`, a group that is new, or whose column is left out, is a typical one.
    """
    if part.hsgp_terms:
        raise MetapriorError("Predictions are not computed here for a model with an hsgp term.")
    with explained(table):
        common = part.design.common and part.design.common.evaluate_new_data(table)
        groups = [(_moderators(t, part, table), t) for t in part.group_specific_terms.values()]
    if common and not np.isfinite(common.design_matrix).all():
        raise MetapriorError("A term is not a finite number in the new rows. Look for a log of 0.")
    count = idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"]
    terms = [term for name, term in part.terms.items() if "|" not in name]
    draws = [
        np.ones((count, 1)) if term.kind == "offset" else draws_of(idata, label_of(term))
        for term in terms
    ]
    effects = [(x, *_effects(term, part.spec.data, idata, table, rng)) for x, term in groups]
    for rows in slices(len(table), count, _NUMBERS_AT_ONCE):
        total = np.zeros((count, len(table[rows])))
        for term, values in zip(terms, draws, strict=True):
            total += values @ common[term.term.name][rows].T
        for x, codes, values in effects:
            total += np.einsum("dnk,nk->dn", values[:, codes[rows]], x[rows])
        yield rows, total


def group_labels(term: Any, table: pd.DataFrame) -> pd.Index:
    """Each row's group. The label is blank where the table has no column for it."""
    names = sorted(term.term.factor.var_names)
    if not set(names) <= set(table):
        return pd.Index([""] * len(table))
    cells = zip(*(map(folded, table[name]) for name in names), strict=True)
    return pd.Index(["\n".join(row) for row in cells])


def _moderators(term: Any, part: Any, table: pd.DataFrame) -> Floats:
    """What a group term's effects multiply. A new group's line turns where the model's do."""
    x = np.reshape(term.term.expr.eval_new_data(table), (len(table), -1))
    if not any(term is slope for _, *slopes in turning_terms(part) for slope in slopes):
        return x
    new = ~group_labels(term, table).isin(group_labels(term, part.spec.data))
    return x - np.outer(new, np.mean(term.predictor, axis=0))


def _effects(
    term: Any,
    own: pd.DataFrame,
    idata: xr.DataTree,
    table: pd.DataFrame,
    rng: np.random.Generator | None,
) -> tuple[Integers, Floats]:
    """Each row's group as a code, and the effects (draws, groups, slopes)."""
    variable = idata["posterior"][label_of(term)]
    factor = next(dim for dim in variable.dims if dim.endswith("__factor_dim"))
    known = variable.transpose("chain", "draw", factor, ...).to_numpy()
    known = known.reshape(-1, known.shape[2], int(np.prod(known.shape[3:])))
    places = dict(zip(group_labels(term, own), np.ravel(term.group_index), strict=True))
    codes, labels = pd.factorize(group_labels(term, table))
    old = np.array([places.get(label, -1) for label in labels])
    values = known[:, old]
    values[:, old < 0] = 0
    if rng and (old < 0).any():
        sds = draws_of(idata, sd_label(term))[:, None]
        values[:, old < 0] = sds * rng.standard_normal(values[:, old < 0].shape)
    return codes, values
