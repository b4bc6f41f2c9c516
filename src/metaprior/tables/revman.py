"""RevMan 5's export of data and analyses, in which no label tells a result from a study.

Each comparison, outcome and subgroup has a row of its own, under any name, before its studies.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.tables.labels import folded

KEYS = ("comparison number", "outcome number", "subgroup number")
SUMMED = ("total 1", "total 2")
TESTS = ("z", "p(z)", "p(q)")
"""These have a value only for a pooled result."""
WEIGHT_ROUNDING = 0.06
"""The most by which a weight that is given to one decimal can be off, with a margin."""


def result_rows(
    numbers: Mapping[str, Floats], texts: Mapping[str, pd.Series]
) -> tuple[list[int], list[str]]:
    """The positions of such rows, and a note if there is more than one outcome."""
    if not set(KEYS) <= set(map(folded, numbers)):
        return [], []
    figures = {folded(name): np.nan_to_num(values) for name, values in numbers.items()}
    keys = np.column_stack([figures[key] for key in KEYS])
    starts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)]).tolist()
    typed = np.zeros(len(keys), dtype=bool)
    for name, column in texts.items():
        if folded(name) == "data type" and (column == "").any():
            typed = (column != "").to_numpy()
    divided = {tuple(key[:2]) for key in keys if key[2]}

    # The user may have deleted these rows, so the first of a run must show that it is one.
    rows = []
    for first, end in zip(starts, [*starts[1:], len(keys)], strict=True):
        heads_subgroups = not keys[first, 2] and tuple(keys[first, :2]) in divided
        run = {name: values[first:end] for name, values in figures.items()}
        if typed[first] or not keys[first, 1] or heads_subgroups or _first_pools(run, end - first):
            rows.append(first)
    outcomes = {tuple(key[:2]) for key in np.delete(keys, rows, axis=0)}
    if len(outcomes) < 2:
        return rows, []
    return rows, [
        f"The file holds {len(outcomes)} outcomes, and a study has a row in each. Choose one, as "
        "with --where 'Comparison Number=1' --where 'Outcome Number=1'."
    ]


def _first_pools(run: Mapping[str, Floats], rows: int) -> bool:
    """Whether the first row of a run has the result of the others. A blank is 0."""
    if any(run[name][0] and not run[name][1:].any() for name in TESTS if name in run):
        return True
    sizes = [run[name] for name in SUMMED if name in run]
    if any(column.any() for column in sizes):
        if not any(column[0] for column in sizes):
            return True  # A subgroup without totals.
        # RevMan sums the events too, or leaves them at 0.
        events = [c for name, c in run.items() if name.startswith("events") and c[0]]
        return all(column[0] == column[1:].sum() for column in [*sizes, *events])
    weights = run.get("weight", np.zeros(rows))
    if rows == 1:
        # An empty subgroup has no size, no weight and no error.
        return "se" in run and not (weights[0] or run["se"][0])
    return bool(weights[0]) and abs(weights[0] - weights[1:].sum()) <= WEIGHT_ROUNDING * rows
