"""A change of units has to reach each study's value and its error together."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.observations.left_sides import read_response
from metaprior.formula.syntax import parse
from metaprior.registry.contents import Columns, Metadata, Row, frame_of
from metaprior.registry.entry_checks import response_columns
from metaprior.tables.cell_checks import refuse_rows
from metaprior.tables.labels import folded, rows_named
from metaprior.tables.numbers import read_numbers

SPREADS = frozenset({"se", "sei", "sem", "sd", "sdi"})
VARIANCES = frozenset({"var", "vi", "variance"})
BOUNDS = frozenset({"lower", "upper", "lcl", "ucl"})
ROUNDING = 0.05
"""Converted values may be this far from a straight line, as a share of their size."""
SLACK = 2
"""An error rounded to one digit can be off by nearly this factor."""
NOISE = 1e-6
"""Figures within this share of each other differ by no more than the digits that a file keeps."""


def require_converted(
    old: Sequence[Row], new: Sequence[Row], columns: Columns, was: Metadata, now: Metadata
) -> None:
    """`new` has the studies of `old`, in the units of `now`."""
    if now.column is None or not old:
        return
    before, after = frame_of(old, columns), frame_of(new, columns)
    x, y = (read_numbers(table[now.column]).values for table in (before, after))
    moved = np.abs(y - x) > 0
    if not moved.any():
        return  # Only the label was wrong.
    left = ~moved & (np.abs(x) > 0) & ~np.isnan(y)
    if left.any():
        raise MetapriorError(
            f"{now.column!r} has not changed in {rows_named(after, left)}, though the units become "
            f"{now.units}. Convert every study."
        )
    known = ~np.isnan(x + y)
    factor = _factor(x[known], y[known])
    for names, a, b in _errors(before, after, was, now):
        with np.errstate(all="ignore"):
            ratio = np.where(a > 0, b / a, np.nan)
        wrong = np.isclose(ratio, 1, rtol=NOISE)
        if factor is not None:
            # A shift, as from °C to K, rightly leaves the errors as they are.
            wrong &= abs(factor - 1) > ROUNDING
            wrong |= (ratio > factor * SLACK) | (ratio < factor / SLACK)
        if wrong.any():
            size = f", which are {factor:.3g} times as large" if factor else ""
            raise MetapriorError(
                f"The errors ({names}) in {rows_named(after, wrong)} have not changed in step with "
                f"the values{size}. Convert them to {now.units} in the same update; a variance "
                "takes the factor squared."
            )
    for name in _named(before, now, BOUNDS):
        left = moved & ((before[name] == after[name]) & (before[name] != 0)).to_numpy()
        advice = f"Convert it to {now.units} in the same update."
        refuse_rows(after, left, f"{name!r} has not changed", advice)


def _factor(x: np.ndarray, y: np.ndarray) -> float | None:
    """The slope of the conversion, if it is a straight line."""
    ratio = x @ y / (x @ x) if x.any() else np.nan
    if np.allclose(y, ratio * x, rtol=ROUNDING, atol=0):
        # Values that are far from 0 and close together would pass a shift off as a ratio.
        shifted = np.ptp(x) > 0 and np.allclose(y - x, y[0] - x[0], rtol=NOISE, atol=0)
        return 1.0 if shifted else abs(float(ratio))
    if np.ptp(x) == 0:
        return None
    slope, intercept = np.polyfit(x, y, 1)
    straight = np.allclose(y, slope * x + intercept, rtol=0, atol=ROUNDING * np.ptp(y))
    return abs(float(slope)) if straight else None


def _errors(
    before: pd.DataFrame, after: pd.DataFrame, was: Metadata, now: Metadata
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each kind of error, as an SD in the quantity's units, before and after."""
    if now.formula:
        names = [repr(name) for name in response_columns(now)[1:]]
        old = _standard_errors(was.formula or now.formula, before)
        yield listed(names) or "in the formula", old, _standard_errors(now.formula, after)
    for name in _named(before, now, SPREADS | VARIANCES):
        a, b = (np.abs(read_numbers(table[name]).values) for table in (before, after))
        if _role(name, now) in VARIANCES:
            a, b = np.sqrt(a), np.sqrt(b)
        yield repr(name), a, b


def _standard_errors(formula: str, table: pd.DataFrame) -> np.ndarray:
    """As the model reads them, so that an error given as `cv * y` needs no conversion."""
    try:
        return read_response(parse(formula), table, None).stated_errors
    except MetapriorError:  # A new formula may name columns that were blank before.
        return np.full(len(table), np.nan)


def _named(table: pd.DataFrame, metadata: Metadata, roles: frozenset[str]) -> list[str]:
    """The columns, beside the formula's own, whose names give them one of these roles."""
    used = {folded(metadata.column), *map(folded, response_columns(metadata))}
    return [n for n in table.columns if _role(n, metadata) in roles and folded(n) not in used]


def _role(name: str, metadata: Metadata) -> str:
    """'se' for SE, lm_se and `se (lm)`, where lm is the quantity's column."""
    own, words = (re.findall(r"[^\W_]+", folded(text)) for text in (metadata.column, name))
    return " ".join(word for word in words if word not in own and word != "ci")
