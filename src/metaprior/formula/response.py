"""The left side of a formula: what each study reported."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from formulae import expr
from formulae.environment import Environment
from formulae.terms.call_resolver import CallResolver
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.syntax import Formula, Node, callee, column_of, columns_in, namespace
from metaprior.priors.distributions.links import (
    IDENTITY,
    LOG,
    LOGIT,
    Link,
    delta_method,
    link_named,
)
from metaprior.tables.intervals import LOPSIDED, Intervals
from metaprior.tables.labels import blank_refusal, rows_named
from metaprior.tables.numbers import numbers_in
from metaprior.tables.roles import holds_ratios

EST_FORMS = "est(y, se), est(y, var=v), est(y, sd=s, n=n), est(y, lower=a, upper=b) or est(y, n=n)"
LARGEST = 1e100
"""Squares of larger numbers, and of their reciprocals, leave the range of floating point."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """`y[i] ~ Normal(theta[i], sqrt(variance[i] + sigma^2 * share[i]))`, on the link scale."""

    link: Link
    column: str | None
    y: Floats
    variance: Floats
    """The reported sampling variance; 0 where there is none."""
    share: Floats
    """Where the error is to be modelled, 1 / n, or 1 without sample sizes; otherwise 0."""
    unit_sds: Floats
    """What the rows with errors say of `sigma`: their errors times the root of n."""
    resolution: float | None = None
    """Set if `variance` is only the error of rounding to this step."""
    notes: tuple[str, ...] = ()
    """What looks amiss in the reported errors."""

    @property
    def alone(self) -> bool:
        """Whether the studies gave nothing but their values."""
        return not (len(self.unit_sds) or self.share.any())

    def take(self, rows: np.ndarray | slice) -> "Estimates":
        return replace(self, y=self.y[rows], variance=self.variance[rows], share=self.share[rows])


@dataclass(frozen=True, eq=False)
class Counts:
    """`events[i]` is Binomial(size[i], x) or Poisson(size[i] * x), with `x = inverse(theta[i])`."""

    link: Link
    column: str | None
    kind: Literal["binomial", "poisson"]
    events: Floats
    size: Floats

    @property
    def y(self) -> Floats:
        """A rough value of each `theta`, to start searches from. No likelihood uses it."""
        return self.link.forward((self.events + 0.5) / (self.size + (self.kind == "binomial")))

    @property
    def variance(self) -> Floats:
        """The rough variance of `y`."""
        x = self.link.inverse(self.y)
        natural = x * (1 - x) / (self.size + 1) if self.kind == "binomial" else x / self.size
        return natural * np.exp(-2 * self.link.log_slope(self.y))

    @property
    def one_sided(self) -> np.ndarray:
        """The rows with no events, or nothing but events, which bound `theta` on one side only."""
        return (self.events == 0) | ((self.events == self.size) & (self.kind == "binomial"))

    def take(self, rows: np.ndarray | slice) -> "Counts":
        return replace(self, events=self.events[rows], size=self.size[rows])


type Response = Estimates | Counts


@dataclass(frozen=True, eq=False)
class _Cells:
    """One argument of the left side, evaluated for every row."""

    table: pd.DataFrame
    name: str
    values: Floats
    columns: tuple[str, ...]
    """Those that it is computed from."""

    def require(self, good: np.ndarray, rule: str) -> None:
        """Blank cells pass."""
        bad = ~good & ~np.isnan(self.values)
        if bad.any():
            where = rows_named(self.table, bad)
            raise MetapriorError(f"{self.name} is {self.values[bad][0]:g} in {where}, but {rule}.")

    def filled(self) -> "_Cells":
        if np.isnan(self.values).any():
            blanks = {name: np.isnan(numbers_in(self.table, name)) for name in self.columns}
            name = next(name for name, blank in blanks.items() if blank.any())
            raise blank_refusal(self.table, name, blanks[name])
        return self

    def positive(self, what: str) -> Floats:
        self.require(self.values > 1 / LARGEST, f"{what} must be above 0. Correct the cell")
        return self.values

    def whole(self, what: str) -> Floats:
        good = (self.values >= 0) & (np.abs(self.values - np.round(self.values)) < 1e-9)
        self.require(good, f"{what} must be a whole number, 0 or more. Correct the cell")
        return np.round(self.values)

    def inside(self, link: Link) -> Floats:
        low, high = link.support
        allowed = "above 0" if link is LOG else "strictly between 0 and 1"
        counts = "rate(events, exposure)" if link is LOG else "p(events, n)"
        rule = f"the {link.name} scale takes only values {allowed}. Correct the cell, model the"
        self.require(
            (self.values > low) & (self.values < high),
            f"{rule} values without {link.name}, or give counts as {counts}",
        )
        return self.values


def read_response(formula: Formula, table: pd.DataFrame, link: str | None) -> Response:
    node, chosen = formula.left, None if link is None else link_named(link)
    if callee(node) in ("p", "prop", "proportion", "rate"):
        return _counts(node, table, chosen)
    if callee(node) in ("log", "np.log", "logit") and len(node.args) == 1:
        written = LOGIT if callee(node) == "logit" else LOG
        if chosen not in (None, written):
            raise MetapriorError(f"The formula says {written.name}, but link={link!r}. Drop one.")
        node, chosen = node.args[0], written
    if callee(node) == "est":
        arguments = _arguments(node, ("y", "se"), ("var", "sd", "n", "lower", "upper", "level"))
    else:
        arguments = {"y": node}
    if callee(arguments["y"]) in ("log", "np.log") and len(arguments) > 1:
        raise MetapriorError(
            f"In {formula.text!r} it is unclear which scale the error is on. For an error in "
            "natural units, write log(est(y, se)). For one on the log scale, put the logs in a "
            "column and write est(log_y, se)."
        )
    if arguments["y"] is node and column_of(node) is None and callee(node) != "I":
        raise MetapriorError(
            f"Cannot use the left side of {formula.text!r}. Write a column, log(y), logit(y), "
            f"{EST_FORMS}, log(est(...)), p(events, n) or rate(events, exposure)."
        )
    cells = {key: _evaluated(argument, key, table) for key, argument in arguments.items()}
    return _estimates(cells, column_of(arguments["y"]), chosen or IDENTITY)


def _counts(node: Node, table: pd.DataFrame, link: Link | None) -> Counts:
    binomial = callee(node) != "rate"
    size_name = "n" if binomial else "exposure"
    arguments = _arguments(node, ("events", size_name), ())
    if len(arguments) < 2:
        raise MetapriorError(f"Write {callee(node)}(events, {size_name}), with both arguments.")
    events, size = (_evaluated(arguments[k], k, table).filled() for k in ("events", size_name))
    links = ("logit", "cloglog", "probit") if binomial else ("log",)
    link = link or link_named(links[0])
    if link.name not in links:
        raise MetapriorError(f"{callee(node)}(...) takes the links {', '.join(links)}.")
    counts, sizes = events.whole("a count"), size.positive(size_name)
    if binomial:
        sizes = size.whole("a number of trials")
        events.require(counts <= sizes, f"there cannot be more events than trials ({size.name})")
    kind: Literal["binomial", "poisson"] = "binomial" if binomial else "poisson"
    return Counts(link, column_of(arguments["events"]), kind, counts, sizes)


def _estimates(cells: Mapping[str, _Cells], column: str | None, link: Link) -> Estimates:
    given = set(cells) - {"y"}
    forms = ({"se"}, {"var"}, {"sd", "n"}, {"lower", "upper"}, {"lower", "upper", "level"})
    if given - {"n"} and given not in forms and given - {"n"} not in forms:
        raise MetapriorError(
            f"est(...) cannot take {' with '.join(sorted(given))}. Give the precision in one way: "
            f"{EST_FORMS}."
        )
    value = cells["y"].filled().inside(link)
    n = cells["n"].positive("a sample size") if "n" in given else np.full(len(value), np.nan)
    if "lower" in given:
        y, se = link.forward(value), _interval_error(cells, link)
        notes = _interval_notes(cells, link)
    else:
        y, se = delta_method(link, value, _natural_error(cells, n))
        notes = _ratio_notes(cells, column)
    missing, sized = np.isnan(se), ~np.isnan(n)
    if missing.all() and not sized.any():
        return Estimates(link, column, y, np.zeros_like(y), np.zeros_like(y), np.zeros(0))
    # A study that does not give its size is taken to be of typical size.
    n = np.where(sized, n, np.exp(np.log(n[sized]).mean()) if sized.any() else 1.0)
    variance, share = np.where(missing, 0.0, se**2), np.where(missing, 1 / n, 0.0)
    return Estimates(link, column, y, variance, share, (se * np.sqrt(n))[~missing], notes=notes)


def _natural_error(cells: Mapping[str, _Cells], n: Floats) -> Floats:
    if "se" in cells:
        return cells["se"].positive("a standard error")
    if "var" in cells:
        return np.sqrt(cells["var"].positive("a variance"))
    return cells["sd"].positive("an SD") / np.sqrt(n) if "sd" in cells else np.full_like(n, np.nan)


def _interval_error(cells: Mapping[str, _Cells], link: Link) -> Floats:
    level = np.array(0.95)
    if "level" in cells:
        level = cells["level"].filled().values
        cells["level"].require((level > 0) & (level < 1), "a level is a share, such as 0.95")
    lower, upper = cells["lower"].inside(link), cells["upper"].inside(link)
    value = cells["y"].values
    cells["lower"].require(~(lower >= upper), f"it must be below {cells['upper'].name}")
    cells["y"].require(~((value < lower) | (value > upper)), "it must lie within its interval")
    return (link.forward(upper) - link.forward(lower)) / (2 * special.ndtri((1 + level) / 2))


def _interval_notes(cells: Mapping[str, _Cells], link: Link) -> tuple[str, ...]:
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


def _ratio_notes(cells: Mapping[str, _Cells], column: str | None) -> tuple[str, ...]:
    errors = cells["se"].columns if "se" in cells else ()
    if not column or len(errors) != 1 or not holds_ratios(column, cells["y"].values):
        return ()
    return (
        f"{column!r} looks like a ratio, and {errors[0]!r} is taken as its error in natural units. "
        "Programs mostly give the error of a ratio's log; for that, write "
        f"log(est(`{column}`, `{errors[0]}` * `{column}`)).",
    )


def _arguments(call: Node, positional: tuple[str, ...], named: tuple[str, ...]) -> dict[str, Node]:
    plain = [argument for argument in call.args if not isinstance(argument, expr.Assign)]
    keywords = [argument for argument in call.args if isinstance(argument, expr.Assign)]
    arguments = dict(zip(positional, plain, strict=False))
    arguments |= {keyword.name.name.lexeme: keyword.value for keyword in keywords}
    known = set(arguments) <= {*positional, *named}
    if len(arguments) != len(call.args) or positional[0] not in arguments or not known:
        forms = EST_FORMS if named else f"{callee(call)}({', '.join(positional)})"
        raise MetapriorError(f"Cannot use these arguments of {callee(call)}(...). Write {forms}.")
    return arguments


def _evaluated(node: Node, role: str, table: pd.DataFrame) -> _Cells:
    if column := column_of(node):
        cells = _Cells(table, repr(column), numbers_in(table, column), (column,))
    else:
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
        blank = np.isnan(sum(columns.values(), np.zeros(len(table))))
        values = np.where(np.isnan(values) & ~blank, np.inf, values)
        cells = _Cells(table, f"{role}={lazy}", values, tuple(columns))
    cells.require(np.abs(cells.values) < LARGEST, "it must be a finite number. Correct the cell")
    return cells
