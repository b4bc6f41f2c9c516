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


def pooled_rows(
    numbers: Mapping[str, Floats], texts: Mapping[str, pd.Series]
) -> tuple[list[int], list[str]]:
    """The positions of such rows, and a note if there is more than one outcome."""
    figures = {folded(name): values for name, values in numbers.items()}
    if not set(KEYS) <= set(figures):
        return [], []
    keys = np.nan_to_num(np.column_stack([figures[key] for key in KEYS]))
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
        if typed[first] or not keys[first, 1] or heads_subgroups or _pools(figures, first, end):
            rows.append(first)
    outcomes = {tuple(key[:2]) for key in np.delete(keys, rows, axis=0)}
    if len(outcomes) < 2:
        return rows, []
    return rows, [
        f"The file holds {len(outcomes)} outcomes, and a study has a row in each. Choose one, as "
        "with --where 'Comparison Number=1' --where 'Outcome Number=1'."
    ]


def _pools(figures: Mapping[str, Floats], first: int, end: int) -> bool:
    tests = [np.nan_to_num(figures[name][first:end]) for name in TESTS if name in figures]
    if any(column[0] and not column[1:].any() for column in tests):
        return True
    sizes = [np.nan_to_num(figures[name][first:end]) for name in SUMMED if name in figures]
    if end - first > 1 and sizes and not any(c[0] for c in sizes) and any(c.any() for c in sizes):
        return True  # A subgroup without totals.
    if any(column.any() for column in sizes):
        events = [np.nan_to_num(c[first:end]) for n, c in figures.items() if n.startswith("events")]
        # RevMan sums the events too, or leaves them at 0.
        summed = [*sizes, *(column for column in events if column[0])]
        return all(column[0] == column[1:].sum() for column in summed)
    weights = np.nan_to_num(figures.get("weight", np.zeros(end))[first:end])
    if end - first == 1:
        # An empty subgroup has no size, no weight and no error.
        return "se" in figures and not (weights[0] or np.nan_to_num(figures["se"][first]))
    off = abs(weights[0] - weights[1:].sum())
    return bool(weights[0]) and off <= WEIGHT_ROUNDING * len(weights)
