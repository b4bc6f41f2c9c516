"""Refuse a moderator, an offset or an outcome that seems to have other units in each study.

Values alone cannot tell other units from another range. So a column that is many times as large is
refused unless the main study's outcomes bear the pilot out, and one that is a few times as large
only if they contradict it in just the way that other units would.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.informed.data import offset_of
from metaprior.informed.pilots.matching.pair import Pair
from metaprior.informed.pilots.outcome_scale import POWERS, OutcomeScale, is_measured
from metaprior.informed.pilots.pilot_summary import PilotSummary
from metaprior.informed.pilots.translation import units_option
from metaprior.tables.labels import folded

MANY = np.log(5)  # Below 7 for weeks, 10 for mm and 12 for months, with room for another range.
_FEW = np.log(1.8)  # Below 2.2 for pounds and 2.54 for inches, in the same way.
_BORNE_OUT, _CONTRADICTED = -5.0, 7.0  # Log odds for other units: 150 against, and 1,000 for.
_ERRORS = 2.5  # A gap of fewer standard errors than this may be chance.
_FAR = 20.0  # In SDs. Kelvin lies so far from Celsius, and a calendar year from a count of years.
_CODINGS = ({0, 1}, {1, 2}, {-1, 1}, {-0.5, 0.5})  # The usual ones for two groups.
_ENOUGH_VALUES = 8  # Of a centred column, so many all lie on one side of 0 once in a hundred times.
_SAME_RATIO = 0.01  # Between logs. The same doses, converted and then rounded, agree so well.
_ROUNDED = 0.005  # The mean and SD of standardised values that were kept to two decimals.
_CENTRED = 1e-6  # In SDs. No mean comes so near 0 by chance.
_RATE_MOVED = np.log(3.5)  # A rate seldom moves more between years; from weeks to months, by 4.35.
_SDS_DIFFER_BELOW = 0.001  # The chance of so large a ratio of two SDs that are the same.
_LONE_ERRORS = 3.0  # A lone outcome that lies fewer errors from the pilot's may do so by chance.
_QUARTILE = 0.674  # The median size of normal values around 0, in SDs.
_NOT_CARRIED = 1e-12  # A smaller share of the information on the level is rounding error.


def require_common_units(pair: Pair) -> None:
    _require_common_moderators(pair)
    _ = pair.equations  # If nothing corresponds, that is said before the level is compared.
    if not pair.scale.has_units:
        _require_common_offset(pair)
    outcome = pair.pilot.study.outcome
    if not is_measured(outcome.family) or outcome.column in pair.pilot.translation.standardised:
        return
    if (gap := _outcome_gap(pair)) is not None:
        raise MetapriorError(
            f"The outcome {outcome.column!r} is {_times(gap)} as in the pilot, so its units may "
            "differ. Give it in the same units in both studies. If they are the same, give "
            f"from_pilot {units_option(outcome.column, '(0, 1)')}."
        )


def _require_common_moderators(pair: Pair) -> None:
    """Each column of numbers that a term of either formula reads."""
    pilot, main, translation = pair.pilot.study, pair.main, pair.pilot.translation
    # Under any other link an offset is a log, which `_require_common_offset` compares.
    old, new = (study.moderators(offsets=pair.scale.has_units) for study in (pilot, main))
    for name in pair.translated:
        there = folded(translation.main_name(name))
        used = name in old or there in map(folded, new)
        is_factor = name in pilot.factors or there in map(folded, main.factors)
        columns = (pilot.table[name], pair.translated[name])
        numeric = all(column.dtype.kind in "biuf" and column.count() for column in columns)
        if used and numeric and not is_factor and name not in translation.standardised:
            _require_common(pair, name, *(column.dropna().to_numpy(float) for column in columns))


def _units_advice(name: str) -> str:
    return (
        f"Give from_pilot {units_option(name)}: (0, 10) and (0, 1) for cm and then mm, (0, 12) and "
        "(0, 1) for years and then months, or (0, 1) twice if the units are the same."
    )


def size_gap(one: Floats, other: Floats) -> float:
    """The log of the ratio of geometric means, `other` over `one`; 0 if it may be chance.

    On this scale neither skew nor one wild row counts for much. Zeros are the same in any units.
    """
    logs = [np.log(np.abs(x[x != 0])) for x in (one, other)]
    if not all(map(len, logs)):
        return 0.0
    gap = float(logs[1].mean() - logs[0].mean())
    # A value that is repeated, as a plot's is for its plants, was drawn once.
    old, new = map(np.unique, logs)
    if len(old) == len(new) and np.allclose(new - old, new[0] - old[0], atol=_SAME_RATIO):
        return float(new[0] - old[0])
    variance = (len(old) * old.var() + len(new) * new.var()) / (len(old) + len(new) - 2)
    error = np.sqrt(variance * (1 / len(old) + 1 / len(new)))
    return gap if abs(gap) > _ERRORS * error else 0.0


def _far_apart(one: Floats, other: Floats, sd: float) -> bool:
    """Whether two sets of values seem to be counted from different origins."""
    return bool(abs(one.mean() - other.mean()) > _FAR * sd > 0)


def _require_common(pair: Pair, name: str, one: Floats, other: Floats) -> None:
    if _centred_apart(one, other):
        raise MetapriorError(
            f"A study seems to have centred or standardised {name!r} on its own values, so one "
            "number means different things in the two. Write scale(...) of the raw column in both "
            f"formulas, or give from_pilot {units_option(name)}."
        )
    if set(one) in _CODINGS and set(other) in _CODINGS and set(one) != set(other):
        raise MetapriorError(
            f"{name!r} is coded {one.min():g} and {one.max():g} in the pilot, but {other.min():g} "
            f"and {other.max():g} here. Code it alike. If one number does mean the same in both, "
            f"give from_pilot {units_option(name, '(0, 1)')}."
        )
    if _is_rescaled(pair, name, one, other):
        raise MetapriorError(
            f"{name!r} averages {one.mean():.3g} in the pilot and {other.mean():.3g} here, so its "
            f"units may differ. {_units_advice(name)}"
        )


def _is_rescaled(pair: Pair, name: str, one: Floats, other: Floats) -> bool:
    size = size_gap(one, other)
    if abs(size) < _FEW:
        return False
    if abs(size) > MANY and _far_apart(one, other, float(max(one.std(), other.std()))):
        return True
    old, new = (np.ptp(np.quantile(np.unique(x), [0.25, 0.75])) for x in (one, other))
    spread = float(np.log(new / old)) if old and new else size
    gaps = [size, spread] if spread * size > 0 else [size]
    evidence = max(_evidence_for_units(pair, name, gap) for gap in gaps)
    # Other units would change the spread as much as the size; a third of that allows for noise.
    many = abs(size) > MANY and spread / size > 1 / 3
    return evidence > (_BORNE_OUT if many else _CONTRADICTED)


def _evidence_for_units(pair: Pair, name: str, gap: float) -> float:
    """The log Bayes factor for units `exp(gap)` times as small here, with the level left free."""
    said = pair.pilot.translation
    units = {**said.standardised, name: {"pilot": (0.0, float(np.exp(gap))), "main": (0.0, 1.0)}}
    other = replace(pair, pilot=replace(pair.pilot, translation=replace(said, standardised=units)))
    try:
        comparable = pair.equations.solved and pair.equations.solved == other.equations.solved
    except MetapriorError:
        return 0.0
    if not (comparable and pair.regression.level.any()):
        return 0.0
    plain, converted = (
        each.likelihood.allowing(each.likelihood.level[:, None]).log_evidence(each.expected)
        for each in (pair, other)
    )
    return converted - plain


def _centred_apart(one: Floats, other: Floats) -> bool:
    """Whether a study centred the column on its own values, and the other did too, or not at all.

    The main study may well have used the pilot's mean, and then has values on both sides of 0.
    """
    centred = [_looks_standardised(x) for x in (one, other)]
    if all(centred):
        return set(one) != set(other)
    rest = np.unique(other if centred[0] else one)
    return any(centred) and len(rest) >= _ENOUGH_VALUES and bool(rest.min() >= 0)


def _looks_standardised(column: Floats) -> bool:
    """Over the rows, or over the distinct values, as when a subject has several rows."""
    distinct = np.unique(column)
    if len(distinct) < 3 or (distinct == distinct.round()).all():
        return False
    for values in (column, distinct):
        mean, sds = abs(values.mean()), np.array([values.std(), values.std(ddof=1)])
        # Some divide by two SDs. Doses of -1, 0 and 1 are centred by design, not by their mean.
        unit = np.isclose(sds[:, None], [1, 0.5], rtol=_ROUNDED).any() and mean < _ROUNDED
        by_design = np.allclose(np.sort(values), -np.sort(values)[::-1])
        if unit or (mean < _CENTRED * sds[0] and not by_design):
            return True
    return False


def _require_common_offset(pair: Pair) -> None:
    names, gap = _offset_gap(pair)
    if abs(gap) < _FEW:
        return
    change, error = _level_change(pair)
    # Other units move the rate against the offset by as much. A longer interval leaves it alone.
    against = -change * np.sign(gap)
    borne_out = against + error < abs(gap) / 2
    if (abs(gap) > MANY and not borne_out) or against - 2 * error > _RATE_MOVED:
        raise MetapriorError(
            f"The offset's {listed([repr(name) for name in names])} is {_times(gap)} as in the "
            f"pilot, and the outcomes do not show it, so its units may differ. "
            + _units_advice(names[0])
        )


def _offset_gap(pair: Pair) -> tuple[list[str], float]:
    """The pilot's columns in an offset, and how much larger that offset is in the main study."""
    pilot, main, translation = pair.pilot.study, pair.main, pair.pilot.translation
    theirs, ours = pair.translated, translation.as_main(pilot.table)
    olds = {folded(translation.main_name(name)): name for name in theirs}
    for study, rows, sign in ((pilot, theirs, 1), (main, ours, -1)):
        used = study.offset.variables
        names = list(used) if study is pilot else [olds.get(folded(name), "") for name in used]
        if not names or not set(names) <= set(olds.values()) - set(translation.standardised):
            continue
        if pilot.table[names].notna().all(axis=None) and theirs[names].notna().all(axis=None):
            gap = study.offset.at(rows)[1].mean() - study.offset.offset.mean()
            return names, sign * float(gap)
    return [], 0.0


def _level_change(pair: Pair) -> tuple[float, float]:
    """How far the main study lies above what the pilot predicts for its rows, and the error."""
    whole, likelihood = pair.regression.level, pair.likelihood
    if not whole.any():
        return 0.0, np.inf
    information = likelihood.level @ likelihood.level
    if information < _NOT_CARRIED * (whole @ whole):
        # The level is not carried, so nothing is predicted of it.
        return 0.0, 0.0
    residuals = likelihood.response - likelihood.design @ pair.expected.mean
    return float(likelihood.level @ residuals / information), float(information**-0.5)


def _outcome_gap(pair: Pair) -> float | None:
    """The log of the factor between the outcomes, if it looks like one between units."""
    scale, unit = pair.scale, pair.scale.log_unit
    old, new = _pilots_size(pair.pilot, scale), scale.typical(scale.observed)
    if unit and scale.link == "identity":
        gap = unit * (new - old)
    elif old and new:
        gap = float(np.log(new / old))
    else:
        return None
    if scale.has_units:
        return gap if _are_other_units(pair, gap) else None
    if abs(gap) < MANY or (unit is None and scale.link not in POWERS):
        return None
    if unit is None or not pair.regression.level.any():
        return gap
    change, error = _level_change(pair)
    # Moderators may account for the gap, and a few rows may show one by chance.
    noise = unit * np.hypot(error, pair.pilot.unit / np.sqrt(pair.pilot.study.subjects))
    unexplained = unit * change * np.sign(gap) > max(MANY, _FEW + 2 * noise)
    return gap if unexplained else None


def _pilots_size(pilot: PilotSummary, scale: OutcomeScale) -> float:
    """The pilot's typical outcome, or else what its fitted values suggest."""
    if pilot.typical is not None:
        return pilot.typical
    if scale.link == "log":
        return scale.typical(np.exp(pilot.fitted))
    size = scale.typical(pilot.fitted) ** (1 / POWERS.get(scale.link, 1))
    return max(size, _QUARTILE * pilot.unit) if scale.has_units else size


def _are_other_units(pair: Pair, size: float) -> bool:
    """Other units change the size and the SD together, and no moderator accounts for either."""
    if abs(size) < _FEW:
        return False
    fitted, values, sd = pair.pilot.fitted, pair.scale.observed, pair.scale.sizeable_change
    carried, free = pair.equations.split(pair.main.design.matrix)
    predicted = carried @ pair.expected.mean + offset_of(pair.model)
    predicted += free @ np.linalg.lstsq(free, values - predicted)[0]
    expected_sd = np.sqrt(predicted.var() + max(pair.pilot.unit**2 - float(fitted.var()), 0))
    many = abs(size) > MANY
    if many and _far_apart(values, predicted, max(sd, expected_sd)):
        return True
    # Near 0, as for a difference, the size is only the SD again.
    off_zero = abs(values.mean()) > sd and abs(fitted.mean()) > pair.pilot.unit
    if pair.scale.variances is not None or not min(sd, expected_sd) > 0:
        # One row has no SD, and an estimate's error goes with its study's size.
        apart = abs(values.mean() - predicted.mean()) > _LONE_ERRORS * np.hypot(sd, expected_sd)
        return bool(many and off_zero and apart)
    spread = np.log(sd / expected_sd)
    if spread * np.sign(size) < _FEW:
        return False
    freedom = (max(len(rows) - 1, 1) for rows in (values, fitted))
    below = special.fdtr(*freedom, np.exp(2 * spread))
    signs = min(below, 1 - below) < _SDS_DIFFER_BELOW, off_zero
    return any(signs) if many else all(signs)


def _times(gap: float) -> str:
    return f"about {np.exp(abs(gap)):.3g} times as {'large' if gap > 0 else 'small'} here"
