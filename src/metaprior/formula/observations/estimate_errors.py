"""The forms in which `est(...)` gives an error, each as a standard error on the link scale."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.observations.arguments import arguments_of, evaluated
from metaprior.formula.observations.shared_errors import SHARING
from metaprior.formula.syntax_tree import Node, callee, column_of, quoted
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link, delta_method
from metaprior.tables.cell_checks import Cells
from metaprior.tables.intervals import LOPSIDED, Intervals
from metaprior.tables.labels import rows_named
from metaprior.tables.roles import holds_ratios, other_kind_of_error

EST_FORMS = "est(y, se), est(y, var=v), est(y, sd=s, n=n), est(y, lower=a, upper=b) or est(y, n=n)"
SHARED_FORMS = "for shared errors, add within=study, rho=0.6 or control=label, control_se=s"
ERROR_KINDS = MappingProxyType(
    {
        "se": ("a standard error", "{}"),
        "var": ("a variance", "var={}"),
        "sd": ("an SD between individuals", "sd={}, n=n"),
    }
)
"""What each is called, and how `est` takes it."""


def est_arguments(left: Node, link: Link | None, text: str) -> tuple[dict[str, Node], Link]:
    """The arguments by name, and the link, which may be written around them."""
    if callee(left) in ("log", "np.log", "logit") and len(left.args) == 1:
        written = LOGIT if callee(left) == "logit" else LOG
        if link and link is not written:
            raise MetapriorError(
                f"The formula says {written.name}, but link={link.name!r}. Drop one."
            )
        left, link = left.args[0], written
    if callee(left) == "est":
        named = ("var", "sd", "n", "lower", "upper", "level", *SHARING)
        arguments = arguments_of(left, ("y", "se"), named, f"{EST_FORMS}; {SHARED_FORMS}")
    elif column_of(left) or callee(left) == "I":
        arguments = {"y": left}
    else:
        raise MetapriorError(
            f"Cannot use the left side of {text!r}. Write a column, log(y), logit(y), "
            f"{EST_FORMS}, log(est(...)), p(events, n) or rate(events, exposure)."
        )
    if callee(arguments["y"]) in ("log", "np.log") and len(arguments) > 1:
        raise MetapriorError(
            f"In {text!r} it is unclear which scale the error is on. For an error in "
            "natural units, write log(est(y, se)). For one on the log scale, put the logs in a "
            "column and write est(log_y, se)."
        )
    return arguments, link or IDENTITY


def read_errors(
    arguments: Mapping[str, Node], table: pd.DataFrame, link: Link
) -> tuple[Floats, Floats, Floats, tuple[str, ...]]:
    """Estimates, their errors and sample sizes, NaN where blank; and what looks amiss."""
    cells = {
        key: evaluated(node, key, table) for key, node in arguments.items() if key not in SHARING
    }
    given = set(cells) - {"y"}
    forms = ({"se"}, {"var"}, {"sd", "n"}, {"lower", "upper"}, {"lower", "upper", "level"})
    if given not in forms and given - {"n"} not in (set(), *forms):
        raise MetapriorError(
            f"est(...) cannot take {' with '.join(sorted(given))}. Give the precision in one way: "
            f"{EST_FORMS}."
        )
    value = _inside(cells["y"].filled(), link)
    n = cells["n"].positive("a sample size") if "n" in given else np.full(len(value), np.nan)
    if "lower" in given:
        return link.forward(value), _interval_error(cells, link), n, _interval_notes(cells, link)
    y, se = delta_method(link, value, _natural_error(cells, n))
    return y, se, n, (*_ratio_notes(cells, column_of(arguments["y"])), *_misnamed(arguments))


def _inside(cells: Cells, link: Link) -> Floats:
    allowed = "above 0" if link is LOG else "strictly between 0 and 1"
    counts = "rate(events, exposure)" if link is LOG else "p(events, n)"
    return cells.between(
        *link.support,
        f"the {link.name} scale takes only values {allowed}. Correct the cell, model the values "
        f"without {link.name}, or give counts as {counts}",
    )


def _natural_error(cells: Mapping[str, Cells], n: Floats) -> Floats:
    if "se" in cells:
        return cells["se"].positive("a standard error")
    if "var" in cells:
        return np.sqrt(cells["var"].positive("a variance"))
    return cells["sd"].positive("an SD") / np.sqrt(n) if "sd" in cells else np.full_like(n, np.nan)


def _interval_error(cells: Mapping[str, Cells], link: Link) -> Floats:
    level = np.array(0.95)
    if "level" in cells:
        level = cells["level"].filled().values
        cells["level"].require((level > 0) & (level < 1), "a level is a share, such as 0.95")
    lower, upper = _inside(cells["lower"], link), _inside(cells["upper"], link)
    value = cells["y"].values
    cells["lower"].require(~(lower >= upper), f"it must be below {cells['upper'].name}")
    cells["y"].require(~((value < lower) | (value > upper)), "it must lie within its interval")
    return (link.forward(upper) - link.forward(lower)) / (2 * special.ndtri((1 + level) / 2))


def _interval_notes(cells: Mapping[str, Cells], link: Link) -> tuple[str, ...]:
    """A standard error is taken from an interval's width, which holds only if it is symmetric."""
    intervals = Intervals(*(cells[key].values for key in ("y", "lower", "upper")))
    table, name = cells["y"].table, cells["y"].name
    if link is IDENTITY and intervals.only_in_logs():
        raise MetapriorError(
            f"Every interval of {name} is symmetric on the log scale and not as it stands, as a "
            "ratio's is. Pooled as they stand, the values would give a prior that reaches below 0. "
            "Write log(est(...)) for a ratio, or logit(est(...)) for a proportion."
        )
    lopsided = intervals.skew(link.forward) > LOPSIDED
    if not lopsided.any():
        return ()
    scale = "" if link is IDENTITY else f" on the {link.name} scale"
    note = (
        f"The interval of {name} is lopsided{scale} in {rows_named(table, lopsided)}, and only its "
        "width is used. Look for a typing error, or an interval that was computed on another scale."
    )
    in_logs = intervals.symmetric_in_logs()
    if link is IDENTITY and 2 * (in_logs & lopsided).sum() > lopsided.sum():
        odd = ~in_logs & ~np.isnan(intervals.skew())
        others = f", except in {rows_named(table, odd)}" if odd.any() else ""
        note += f" On the log scale they are symmetric{others}: for ratios, write log(est(...))."
    return (note,)


def _ratio_notes(cells: Mapping[str, Cells], column: str | None) -> tuple[str, ...]:
    errors = cells["se"].columns if "se" in cells else ()
    if not column or len(errors) != 1 or not holds_ratios(column, cells["y"].values):
        return ()
    return (
        f"{column!r} looks like a ratio, and {errors[0]!r} is taken as its error in natural units. "
        "Programs mostly give the error of a ratio's log; for that, write "
        f"log(est(`{column}`, `{errors[0]}` * `{column}`)).",
    )


def _misnamed(arguments: Mapping[str, Node]) -> Iterator[str]:
    """A column whose name says that it is another kind of error than the formula takes it for."""
    value = quoted(column_of(arguments["y"]) or "y")
    for role in ("se", "var"):
        name = column_of(arguments.get(role)) or ""
        if name and (kind := other_kind_of_error(name, role)):
            looks, spelling = ERROR_KINDS[kind]
            yield (
                f"{name!r} is used as {ERROR_KINDS[role][0]}, but its name looks like {looks}. "
                f"If it is one, write est({value}, {spelling.format(quoted(name))})."
            )
