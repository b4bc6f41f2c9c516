"""The arguments of a left side, by name, and their values in each row."""

import numpy as np
import pandas as pd
from formulae import expr
from formulae.environment import Environment
from formulae.terms.call_resolver import CallResolver

from metaprior.common.errors import MetapriorError
from metaprior.formula.syntax_tree import Node, callee, column_of, columns_in, namespace
from metaprior.tables.cell_checks import Cells
from metaprior.tables.numbers import numbers_in


def arguments_of(
    call: Node, positional: tuple[str, ...], named: tuple[str, ...] = (), forms: str = ""
) -> dict[str, Node]:
    """`forms` tells the user how the call may be written."""
    plain = [argument for argument in call.args if not isinstance(argument, expr.Assign)]
    keywords = [argument for argument in call.args if isinstance(argument, expr.Assign)]
    arguments = dict(zip(positional, plain, strict=False))
    arguments |= {keyword.name.name.lexeme: keyword.value for keyword in keywords}
    known = set(arguments) <= {*positional, *named}
    if len(arguments) != len(call.args) or positional[0] not in arguments or not known:
        forms = forms or f"{callee(call)}({', '.join(positional)})"
        raise MetapriorError(f"Cannot use these arguments of {callee(call)}(...). Write {forms}.")
    return arguments


def evaluated(node: Node, role: str, table: pd.DataFrame) -> Cells:
    if column := column_of(node):
        return Cells.of(table, column).finite()
    columns = {name: numbers_in(table, name) for name in columns_in(node)}
    try:
        with np.errstate(all="ignore"):
            lazy = CallResolver(node).resolve()
            values = lazy.eval(columns, Environment([namespace(), {"I": np.asarray}]))
            values = np.broadcast_to(np.asarray(values, dtype=float), len(table))
    except Exception as error:  # formulae's errors share no base class
        raise MetapriorError(
            f"Cannot compute the left side's {role}. Use a column, a number or arithmetic."
        ) from error
    # A NaN that no blank explains, as from the log of -1, must not pass for a blank.
    blank = np.isnan(sum(columns.values(), np.zeros(len(table))))
    values = np.where(np.isnan(values) & ~blank, np.inf, values)
    return Cells(table, f"{role}={lazy}", values, tuple(columns)).finite()
