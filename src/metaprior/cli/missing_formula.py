"""What `metaprior predict FILE` says when it is given no formula."""

import shlex
from typing import TYPE_CHECKING

import typer

from metaprior.common.errors import counted, listed

if TYPE_CHECKING:
    import pandas as pd

MOST_COLUMNS, EXAMPLES, EXAMPLE_CHARACTERS = 60, 3, 20
"""The columns fit on a screen, and each one's examples on a line."""


def without_formula(table: "pd.DataFrame", context: typer.Context) -> str:
    """The table's columns, and the command again with the formula that they suggest."""
    from metaprior.tables.suggested_formula import suggested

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
    formula, remark = suggested(table)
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
