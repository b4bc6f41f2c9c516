"""What is checked before studies go in: the formula, the units, and double entries."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from statistics import median

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.observations.arguments import evaluated
from metaprior.formula.observations.left_sides import read_response
from metaprior.formula.observations.shared_errors import SHARING
from metaprior.formula.syntax import parse
from metaprior.formula.syntax_tree import (
    Node,
    argument,
    callee,
    column_of,
    columns_in,
    common_text,
    walk,
)
from metaprior.registry.contents import NUMERIC, Columns, Metadata, Row, frame_of, holds_figures
from metaprior.tables.cell_checks import refuse_rows
from metaprior.tables.labels import column_named, folded, matching_columns, rows_named
from metaprior.tables.numbers import numbers_in, read_numbers

ERRORS = frozenset({"se", "sei", "var", "vi"})
REMARKS = frozenset({"id", "study", "note", "notes", "comment", "comments", "source", "reference"})
OTHER_UNITS = 6
"""Values this many times the usual ones are more likely mm for cm than a finding."""
FEWEST_USUAL = 3
"""Fewer values than this do not show what is usual."""
SAMPLED_CELLS = 200
"""So many of a new column's cells show whether it is meant as numbers."""
SPREADS = frozenset({"se", "sei", "sem", "sd", "sdi"})
VARIANCES = frozenset({"var", "vi", "variance"})
BOUNDS = frozenset({"lower", "upper", "lcl", "ucl"})
ROUNDING = 0.05
"""Converted values may be this far from a straight line, as a share of their size."""
SLACK = 2
"""An error rounded to one digit can be off by nearly this factor."""
NOISE = 1e-6
"""Figures within this share of each other differ by no more than the digits that a file keeps."""


def response_columns(metadata: Metadata) -> tuple[str, ...]:
    """The columns of a row's own result in the default formula, the quantity's first."""
    if not metadata.formula:
        return ()
    # By the count of uses, as a column may serve twice: est(y, se, control=c, control_se=se / 2).
    uses = Counter(map(column_of, walk(parse(metadata.formula).left)))
    uses -= Counter(
        column_of(part) for node in sharing_in(metadata).values() for part in walk(node)
    )
    return tuple(name for name in uses if name)


def sharing_in(metadata: Metadata) -> dict[str, Node]:
    """The default formula's `within`, `rho`, `control` and `control_se`, where it has them."""
    nodes = walk(parse(metadata.formula).left) if metadata.formula else ()
    calls = [node for node in nodes if callee(node) == "est"]
    return {key: node for call in calls for key in SHARING if (node := argument(call, None, key))}


def numeric_columns(metadata: Metadata, columns: Columns, table: pd.DataFrame) -> set[str]:
    """The folded names of the columns in which text would be a slip."""
    if metadata.formula:
        used = {folded(name) for name in columns_in(parse(metadata.formula).right)}
        moderators = {folded(name) for name, kind in columns.items() if kind in NUMERIC} & used
        sizes = (node for key, node in sharing_in(metadata).items() if key in ("rho", "control_se"))
        figures = [*response_columns(metadata), *(n for node in sizes for n in columns_in(node))]
        return moderators | set(map(folded, figures))
    # With no formula to say which columns matter, every column of measurements does.
    found = {folded(name) for name, kind in columns.items() if kind == "number"}
    for name, column in table.items():
        if column.dtype.kind == "O" and folded(name) not in REMARKS and name not in columns:
            values, text, _ = read_numbers(column.iloc[:SAMPLED_CELLS])
            if (values % 1 > 0).sum() > text.sum() > 0:
                found.add(folded(name))
    return found | ({folded(metadata.column)} if metadata.column else set())


def require_unrepeated(metadata: Metadata, columns: Columns, table: pd.DataFrame) -> None:
    """A name that a file repeats may go in, unless it is unclear which column is the known one."""
    for name in [*columns, *(() if metadata.formula else sorted(ERRORS))]:
        if len(matching_columns(table.columns, name)) > 1:
            column_named(table, name)  # Raises, and names both.


def check_rows(metadata: Metadata, table: pd.DataFrame) -> None:
    """Refuse rows that the collection's own model could not use."""
    if not metadata.formula:
        for name in table.columns:
            if folded(name) in ERRORS and (bad := read_numbers(table[name]).values <= 0).any():
                raise MetapriorError(
                    f"{name!r} is {numbers_in(table[bad], name)[0]:g} in {rows_named(table, bad)}, "
                    "but an error must be above 0. Correct the cell, or leave it blank."
                )
        return
    formula = parse(metadata.formula)
    for name in formula.columns:
        if not matching_columns(table.columns, name):
            raise MetapriorError(
                f"The table has no column {name!r}, which the collection's formula, "
                f"{formula.text}, needs. Add it, or rename one of {listed(list(table.columns))}."
            )
    for name in columns_in(formula.right):
        if (blank := column_named(table, name).isna().to_numpy()).any():
            raise MetapriorError(
                f"{name!r} is blank in {rows_named(table, blank)}, but the collection's formula, "
                f"{formula.text}, needs it. Fill it in."
            )
    if len(table):
        read_response(formula, table, None)


def completed(metadata: Metadata, columns: Columns) -> Metadata:
    """With the quantity's column, from the formula if need be, as the collection spells it."""
    name = metadata.column or next(iter(response_columns(metadata)), None)
    if name is None:
        return metadata
    return replace(metadata, column=column_named(pd.DataFrame(columns=list(columns)), name).name)


def require_same_units(name: str, *units: str | None) -> None:
    """The collection's units come first."""
    known = [unit for unit in units if unit]
    for other in known[1:]:
        if folded(other) != folded(known[0]):
            raise MetapriorError(
                f"These studies are in {other}, but {name} is in {known[0]}. Convert the values "
                f"and their errors to {known[0]}, or add them to another collection."
            )


def require_usual_size(
    metadata: Metadata, usual: Sequence[float], new: Sequence[Row], at: int
) -> None:
    """Values that state no units, and lie far outside the collection's, have to be confirmed."""
    if not metadata.units or len(usual) < FEWEST_USUAL or min(usual) <= 0:
        return
    low = min(median(usual) / OTHER_UNITS, min(usual) / 2)
    high = max(median(usual) * OTHER_UNITS, max(usual) * 2)
    for row in new:
        if row[at] is not None and row[at] > 0 and not low < row[at] < high:
            raise MetapriorError(
                f"Study {row[0]!r} has {row[at]:g}, where the collection's values are around "
                f"{median(usual):g} {metadata.units}. If it is in other units, convert it. If it "
                f"is right, say so with --units {metadata.units} or units={metadata.units!r}."
            )


def look_alikes(
    old: list[Row], new: list[Row], metadata: Metadata, columns: Columns, given: Container[str]
) -> list[tuple[str, str]]:
    """Each new row's id beside that of an earlier row that it seems to repeat.

    Two equal figures, such as an estimate and its error, are enough. One alone is often shared by
    chance, so then the rest of the row has to agree too, remarks aside.
    """
    response = set(map(folded, response_columns(metadata)))
    shared = {i: name for i, name in enumerate(columns) if name in given}
    numbers = [i for i, name in shared.items() if holds_figures(name, columns[name])]
    figures = [i for i, name in shared.items() if folded(name) in response] or numbers
    others = [i for i, name in shared.items() if i not in figures and folded(name) not in REMARKS]
    if not figures:
        return []
    rows = [*old, *new]
    first: dict[tuple, str] = {}
    pairs = []
    by_figures = np.array([[row[i] for row in rows] for i in figures], dtype=object).T
    for at in np.flatnonzero(pd.DataFrame(by_figures).duplicated(keep=False)).tolist():
        row = rows[at]
        likeness = tuple(row[i] for i in figures)
        if len(likeness) - likeness.count(None) < 2:
            # A row that is its own series repeats its id there.
            likeness += tuple(row[i] == row[0] or folded(row[i]) for i in others)
        earlier = first.setdefault(likeness, row[0])
        if earlier != row[0] and at >= len(old):
            pairs.append((row[0], earlier))
    return pairs


def require_converted(
    old: Sequence[Row], new: Sequence[Row], columns: Columns, was: Metadata, now: Metadata
) -> None:
    """A change of units must reach each value and its error. `new` is `old` in those of `now`."""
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
    for name in _columns_for(before, now, BOUNDS):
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
    if control := sharing_in(now).get("control_se"):
        old = evaluated(sharing_in(was).get("control_se", control), "control_se", before).values
        new = evaluated(control, "control_se", after).values
        yield f"control_se={common_text(control)}", old, new
    for name in _columns_for(before, now, SPREADS | VARIANCES):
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


def _columns_for(table: pd.DataFrame, metadata: Metadata, roles: frozenset[str]) -> list[str]:
    """The columns, beside the formula's own, whose names give them one of these roles."""
    used = {folded(metadata.column), *map(folded, response_columns(metadata))}
    return [n for n in table.columns if _role(n, metadata) in roles and folded(n) not in used]


def _role(name: str, metadata: Metadata) -> str:
    """'se' for SE, lm_se and `se (lm)`, where lm is the quantity's column."""
    own, words = (re.findall(r"[^\W_]+", folded(text)) for text in (metadata.column, name))
    return " ".join(word for word in words if word not in own and word != "ci")
