"""Summary statistics as effect sizes with standard errors, ready for `est(y, se)`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import gammaln

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.tables.cell_checks import Cells
from metaprior.tables.labels import folded, matching_columns, rows_named
from metaprior.tables.numbers import numbers_in
from metaprior.tables.units import NO_UNITS, units_column

# The names of metafor's `escalc`, which users' tables often have.
ALIASES = {
    "events1": ("ai", "x1i"),
    "events2": ("ci", "x2i"),
    "non_events1": ("bi",),
    "non_events2": ("di",),
    "non_events": ("mi",),
    "events": ("xi",),
    "r": ("ri",),
    **{
        f"{name}{arm}": (f"{short}{arm}i",)
        for name, short in (("mean", "m"), ("sd", "sd"), ("n", "n"), ("exposure", "t"))
        for arm in ("", "1", "2")
    },
}
OTHER_NAMES = {
    "standardized_mean_difference": "smd",
    "standardised_mean_difference": "smd",
    "log_ratio_of_means": "rom",
    "logit_proportion": "plo",
}
type Effect = tuple[Floats, Floats]


@dataclass(frozen=True)
class Measure:
    """A kind of effect size. Its `effect` gives an estimate and its large-sample variance."""

    name: str
    abbreviation: str
    """metafor's."""
    inputs: tuple[str, ...]
    effect: Callable[..., Effect]
    positive: tuple[str, ...] = ()
    """The kinds of input, beyond sizes and exposures, whose logarithm is taken."""
    least_n: int = 1
    units: str = ""
    """The result's units, from those of the inputs; empty if they cancel."""


def _mean(mean: Floats, sd: Floats, n: Floats) -> Effect:
    return mean, sd**2 / n


def _log_mean(mean: Floats, sd: Floats, n: Floats) -> Effect:
    return np.log(mean), (sd / mean) ** 2 / n


def _log_cv(mean: Floats, sd: Floats, n: Floats) -> Effect:
    bias = 1 / (2 * (n - 1))
    return np.log(sd / mean) + bias, bias + (sd / mean) ** 2 / n


def _hedges_g(m1: Floats, sd1: Floats, n1: Floats, m2: Floats, sd2: Floats, n2: Floats) -> Effect:
    df = n1 + n2 - 2
    pooled = np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / df)
    unbiasing = np.exp(gammaln(df / 2) - gammaln((df - 1) / 2)) / np.sqrt(df / 2)
    g = unbiasing * (m1 - m2) / pooled
    return g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))


def _log_odds(events: Floats, n: Floats) -> Effect:
    return np.log(events / (n - events)), 1 / events + 1 / (n - events)


def _log_risk(events: Floats, n: Floats) -> Effect:
    return np.log(events / n), 1 / events - 1 / n


def _risk(events: Floats, n: Floats) -> Effect:
    return events / n, events * (n - events) / n**3


def _log_rate(events: Floats, exposure: Floats) -> Effect:
    return np.log(events / exposure), 1 / events


def _fisher_z(r: Floats, n: Floats) -> Effect:
    return np.arctanh(r), 1 / (n - 3)


def _difference(one_arm: Callable[..., Effect]) -> Callable[..., Effect]:
    """Group 1 less group 2, which are independent."""

    def effect(*inputs: Floats) -> Effect:
        half = len(inputs) // 2
        (y1, v1), (y2, v2) = one_arm(*inputs[:half]), one_arm(*inputs[half:])
        return y1 - y2, v1 + v2

    return effect


_MEAN = ("mean", "sd", "n")
_MEANS = ("mean1", "sd1", "n1", "mean2", "sd2", "n2")
_COUNTS = ("events1", "n1", "events2", "n2")
_RATES = ("events1", "exposure1", "events2", "exposure2")

MEASURES = (
    Measure("mean", "MN", _MEAN, _mean, units="{}"),
    Measure("log_mean", "MNLN", _MEAN, _log_mean, ("mean",), units="log({})"),
    Measure("mean_difference", "MD", _MEANS, _difference(_mean), units="{}"),
    Measure("hedges_g", "SMD", _MEANS, _hedges_g, ("sd",), least_n=2),
    Measure("log_response_ratio", "ROM", _MEANS, _difference(_log_mean), ("mean",)),
    Measure("log_cv_ratio", "CVR", _MEANS, _difference(_log_cv), ("mean", "sd"), least_n=2),
    Measure("log_odds_ratio", "OR", _COUNTS, _difference(_log_odds)),
    Measure("log_risk_ratio", "RR", _COUNTS, _difference(_log_risk)),
    Measure("risk_difference", "RD", _COUNTS, _difference(_risk)),
    Measure("log_odds", "PLO", ("events", "n"), _log_odds),
    Measure("log_rate", "IRLN", ("events", "exposure"), _log_rate, units="log({})"),
    Measure("log_rate_ratio", "IRR", _RATES, _difference(_log_rate)),
    Measure("fisher_z", "ZCOR", ("r", "n"), _fisher_z, least_n=4),
)


def effect_sizes(
    measure: str, data: pd.DataFrame, *, names: tuple[str, str] = ("y", "se"), **inputs: str | float
) -> pd.DataFrame:
    """A copy of `data` with each row's effect size `y` and its standard error `se`.

    A row with a count of zero, or of every trial, has 1/2 added to each of its cells, and is
    named in the result's `attrs["notes"]`. A blank input gives a blank result. Where the table has
    a `units` column that does not apply to the effect, a column `y_units` says so.

    Args:
        measure: A name such as "log_risk_ratio" or "hedges_g", or metafor's, such as "RR".
        data: A row for each study.
        names: What to call the two new columns.
        inputs: For each input of the measure, a column's name or one number for all rows, as in
            `events1="cases"`. An input may be left out if a column has its name.

    Examples:
        >>> trial = pd.DataFrame({"events1": [4], "n1": [123], "events2": [11], "n2": [139]})
        >>> mp.effect_sizes("log_risk_ratio", trial)[["y", "se"]].round(3).to_dict("records")
        [{'y': -0.889, 'se': 0.571}]
    """
    chosen, table = _measure(measure), pd.DataFrame(data)
    if isinstance(names, str) or len(set(map(folded, names))) != 2:
        raise MetapriorError("names takes two different names, such as ('y', 'se').")
    for name in names:
        if matching_columns(table.columns, name):
            raise MetapriorError(
                f"The table already has a column {name!r}. Choose other names for the result, as "
                "in names=('effect', 'effect_se')."
            )
    values = _inputs(chosen, table, inputs)
    _check(chosen, values, table)
    corrected = np.zeros(len(table), dtype=bool)
    for name, x in values.items():
        if name.startswith("events"):
            corrected |= (x == 0) | (x == values.get(name.replace("events", "n"), np.nan))
    for name in values:
        # Half an event and half a non-event make one more trial.
        extra = {"events": 0.5, "n": 1.0}.get(name.rstrip("12"), 0.0)
        values[name] = values[name] + np.where(corrected, extra, 0.0)
    y, variance = chosen.effect(*values.values())
    result = table.assign(**{names[0]: y, names[1]: np.sqrt(variance)})
    # In a column, and not in `attrs`, this outlasts a file or the registry.
    if chosen.units != "{}" and (units := units_column(table, names[0])):
        own = table[units].map(chosen.units.format, na_action="ignore")
        result[f"{names[0]}_units"] = own if chosen.units else NO_UNITS
    result.attrs = dict(getattr(data, "attrs", {}))
    if corrected.any():
        note = f"Added 1/2 to the counts of {rows_named(table, corrected)}, because of a zero cell."
        result.attrs["notes"] = [*result.attrs.get("notes", []), note]
    return result


def _measure(name: str) -> Measure:
    key = folded(name).replace(" ", "_").replace("-", "_").replace("'", "")
    for measure in MEASURES:
        if OTHER_NAMES.get(key, key) in (measure.name, measure.abbreviation.lower()):
            return measure
    known = [measure.name for measure in MEASURES] + [m.abbreviation for m in MEASURES]
    raise MetapriorError(f"There is no measure {name!r}. {suggestion(name, known)}")


def _inputs(
    measure: Measure, table: pd.DataFrame, given: Mapping[str, object]
) -> dict[str, Floats]:
    # With counts, the non-events may stand in for the number of trials.
    counts = measure.inputs[0].startswith("events")
    stand_ins = {n: f"non_events{n[1:]}" for n in measure.inputs if counts and n.startswith("n")}
    roles = {
        spelling: role
        for role in (*measure.inputs, *stand_ins.values())
        for spelling in (role, *ALIASES[role])
    }
    wanted = f"{measure.name} takes {listed(measure.inputs)}"
    if unknown := [key for key in given if key not in roles]:
        raise MetapriorError(f"{wanted}, not {unknown[0]!r}.")
    named = {roles[key]: value for key, value in given.items()}
    if len(named) < len(given) or any(n in named and stand_ins[n] in named for n in stand_ins):
        raise MetapriorError(f"{wanted}, each of them once.")
    found = {roles[key]: key for key in reversed(roles) if matching_columns(table.columns, key)}
    values: dict[str, Floats] = {}
    for role in measure.inputs:
        either = (role, stand_ins.get(role, role))
        options = [(r, source[r]) for source in (named, found) for r in either if r in source]
        if not options:
            raise MetapriorError(f"{wanted}. Say which column is {role}, as in {role}='column'.")
        taken, source = options[0]
        values[role] = _numbers(table, taken, source)
        if taken != role:
            values[role] = values[role] + values[f"events{role[1:]}"]
    return values


def _numbers(table: pd.DataFrame, role: str, source: object) -> Floats:
    if isinstance(source, str):
        return numbers_in(table, source)
    if isinstance(source, Real) and np.isfinite(float(source)):
        return np.full(len(table), float(source))
    raise MetapriorError(f"{role} is a column's name or one number, not {type(source).__name__}.")


def _check(measure: Measure, values: dict[str, Floats], table: pd.DataFrame) -> None:
    for role, x in values.items():
        kind, rules = role.rstrip("12"), {}
        if kind == "n":
            rules[f"at least {measure.least_n}"] = x < measure.least_n
        elif kind == "sd":
            rules["0 or more"] = x < 0
        elif kind == "r":
            rules["strictly between -1 and 1"] = np.abs(x) >= 1
        elif kind == "events":
            rules["a whole number, 0 or more"] = (x < 0) | (x % 1 > 0)
            trials = values.get(role.replace("events", "n"), np.inf)
            rules["no more than the number of trials"] = x > trials
        if kind in ("exposure", *measure.positive):
            rules["above 0"] = x <= 0
        for rule, bad in rules.items():
            advice = "Correct the cell, or choose another measure"
            Cells(table, role, x).require(~bad, f"for {measure.name} it must be {rule}. {advice}")
