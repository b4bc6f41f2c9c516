"""What `metaprior predict FILE` says with no formula: the one that the column names suggest."""

import keyword
import re
import shlex

import numpy as np
import pandas as pd
import typer

from metaprior.common.errors import counted, listed
from metaprior.tables import roles
from metaprior.tables.intervals import Intervals
from metaprior.tables.labels import levels_of
from metaprior.tables.numbers import mostly_numbers, read_numbers
from metaprior.tables.roles import columns_for, estimate_for, first_for, holds_ratios, role_of

MOST_COLUMNS, EXAMPLES, EXAMPLE_CHARACTERS = 60, 3, 20
"""The columns fit on a screen, and each one's examples on a line."""
TWO_ARMS = (
    "These look like two arms of each study. To compare them, compute an effect with "
    "mp.effect_sizes() in Python; the formula above is for one arm."
)
LOG_SE = "It takes {se} as the error of the ratio's log, which is how programs give it."
NO_ERRORS = "No column looks like an error or a sample size, so the formula uses none."


def without_formula(table: pd.DataFrame, context: typer.Context) -> str:
    """The table's columns, and the command again with the formula that they suggest."""
    studies = counted(len(table), "row")
    lines = [f"A file needs --formula. This one has {studies}, with these columns:", ""]
    names = list(table.columns[:MOST_COLUMNS])
    width = max(map(len, names))
    for name in names:
        cells = [str(c)[:EXAMPLE_CHARACTERS] for c in table[name].dropna().iloc[:EXAMPLES].tolist()]
        lines.append(f"  {name:{width}}  {' '.join(', '.join(cells).split()) or '(blank)'}")
    if others := list(table.columns[MOST_COLUMNS:]):
        lines.append(f"  and {listed(others)}")
    lines += [f"\nNote: {note}" for note in table.attrs.get("notes", ())]
    formula, remark = _suggested(table)
    if formula is None:
        examples = "'est(y, se) ~ 1', 'p(events, n) ~ 1' or 'log(y) ~ 1 + (1|source)'"
        lines += ["", f"Their names suggest no formula. Write one like {examples}."]
    else:
        command = shlex.join(["metaprior", "predict", *_given(context), "--formula", formula])
        lines += ["", "Their names suggest:", "", f"  {command}", "", remark]
    return "\n".join(lines).strip()


def _given(context: typer.Context) -> list[str]:
    """The file, and the options that were typed."""
    source = context.params["source"]
    words = [f"./{source}" if source.startswith("-") else source]
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.name == "source" or value in (None, parameter.default):
            continue
        for each in value if isinstance(value, list | tuple) else [value]:
            words.append(parameter.opts[0])
            if not isinstance(each, bool):
                words.append(str(each))
    return words


def _suggested(table: pd.DataFrame) -> tuple[str | None, str]:
    """A formula, or None if the names suggest none; and what its user should know, or ''."""
    numbers = {
        name: read_numbers(column).values
        for name, column in table.items()
        if "`" not in name and role_of(name) != "label" and _holds_numbers(column)
    }
    left, remark = _reported(numbers) or _counts(list(numbers)) or _values(numbers)
    if not left:
        return None, remark
    # Several rows of one study are not independent.
    if labels := columns_for(table.columns, "label"):
        name = next((name for name in labels if name.casefold().startswith("stud")), labels[0])
        codes, levels = levels_of(table[name])
        if 1 < len(levels) < len(table) and (codes >= 0).all():
            return f"{left} ~ 1 + (1|{_quoted(name)})", remark
    return f"{left} ~ 1", remark


def _holds_numbers(column: pd.Series) -> bool:
    return bool(column.notna().any()) and (column.dtype.kind in "fiu" or mostly_numbers(column))


def _quoted(name: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and not keyword.iskeyword(name)
    return name if plain else f"`{name}`"


def _reported(numbers: dict[str, np.ndarray]) -> tuple[str, str] | None:
    """An estimate with its interval, standard error or variance."""
    names = list(numbers)
    lower, upper, se, variance = (first_for(names, r) for r in ("lower", "upper", "se", "var"))
    by_interval = None
    if lower and upper and (y := estimate_for(lower, names)):
        by_interval = f"est({_quoted(y)}, lower={_quoted(lower)}, upper={_quoted(upper)})"
        intervals = Intervals(numbers[y], numbers[lower], numbers[upper])
        if holds_ratios(y, numbers[y]) or intervals.only_in_logs():
            return f"log({by_interval})", ""
    if se and (y := estimate_for(se, names)):
        if holds_ratios(y, numbers[y]):
            left = f"log(est({_quoted(y)}, {_quoted(se)} * {_quoted(y)}))"
            return left, LOG_SE.format(se=repr(se))
        return f"est({_quoted(y)}, {_quoted(se)})", ""
    if variance and (y := estimate_for(variance, names)):
        return f"est({_quoted(y)}, var={_quoted(variance)})", ""
    if by_interval:
        return by_interval, ""
    sds, sizes = columns_for(names, "sd"), columns_for(names, "n")
    if sds and sizes and (y := estimate_for(sds[0], names)):
        left = f"est({_quoted(y)}, sd={_quoted(sds[0])}, n={_quoted(sizes[0])})"
        return left, TWO_ARMS if len(sds) > 1 else ""
    return None


def _counts(names: list[str]) -> tuple[str, str] | None:
    events = columns_for(names, "events")
    sizes, exposures = columns_for(names, "n"), columns_for(names, "exposure")
    if not events and sizes:
        # Trialists write r of n, but metafor's r is a correlation and is called ri.
        events = [name for name in names if name.casefold() in ("r", "x", "k")]
    if not events or not (sizes or exposures):
        return None
    function, size = ("rate", exposures[0]) if exposures else ("p", sizes[0])
    return f"{function}({_quoted(events[0])}, {_quoted(size)})", TWO_ARMS if events[1:] else ""


def _values(numbers: dict[str, np.ndarray]) -> tuple[str, str]:
    """A lone column of values, with or without sample sizes."""
    estimates, sizes = columns_for(numbers, *roles.ESTIMATES), columns_for(numbers, "n")
    candidates = estimates or roles.unexplained(numbers)
    if len(candidates) != 1:
        return "", ""
    y, values = _quoted(candidates[0]), numbers[candidates[0]]
    if not sizes:
        return y, NO_ERRORS
    n = _quoted(sizes[0])
    if not estimates and not ((values % 1 > 0) | (values > numbers[sizes[0]])).any():
        return f"p({y}, {n})", f"It takes {y} as counts. For means, write est({y}, n={n})."
    return f"est({y}, n={n})", ""
