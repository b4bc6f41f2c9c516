"""Summary statistics as effect sizes with standard errors, ready for `est(y, se)`."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.tables.cell_checks import Cells
from metaprior.tables.labels import folded, matching_columns, rows_named
from metaprior.tables.measures import MEASURES, Measure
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


def effect_sizes(
    measure: str,
    data: pd.DataFrame,
    *,
    names: tuple[str, str] = ("y", "se"),
    **inputs: str | float,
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
    corrected = _with_zero_cells(values, len(table))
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


def _with_zero_cells(values: dict[str, Floats], rows: int) -> np.ndarray:
    zero = np.zeros(rows, dtype=bool)
    for role, x in values.items():
        if role.startswith("events"):
            zero |= (x == 0) | (x == values.get(role.replace("events", "n"), np.nan))
    return zero
