"""Refuse a moderator that seems to mean something else in each study.

Values alone cannot tell other units from another range. So a column that is many times as large is
refused unless the main study's outcomes bear the pilot out, and one that is a few times as large
only if they contradict it in just the way that other units would.
"""

from dataclasses import replace

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.informed.pilots.matching.pair import Pair
from metaprior.informed.pilots.translation import units_option
from metaprior.tables.labels import folded

MANY = np.log(5)  # Below 7 for weeks, 10 for mm and 12 for months, with room for another range.
FEW = np.log(1.8)  # Below 2.2 for pounds and 2.54 for inches, in the same way.
_BORNE_OUT, _CONTRADICTED = -5.0, 7.0  # Log odds for other units: 150 against, and 1,000 for.
_ERRORS = 2.5  # A gap of fewer standard errors than this may be chance.
_FAR = 20.0  # In SDs. Kelvin lies so far from Celsius, and a calendar year from a count of years.
_CODINGS = ({0, 1}, {1, 2}, {-1, 1}, {-0.5, 0.5})  # The usual ones for two groups.
_ENOUGH_VALUES = 8  # Of a centred column, so many all lie on one side of 0 once in a hundred times.
_SAME_RATIO = 0.01  # Between logs. The same doses, converted and then rounded, agree so well.
_ROUNDED = 0.005  # The mean and SD of standardised values that were kept to two decimals.
_CENTRED = 1e-6  # In SDs. No mean comes so near 0 by chance.


def require_common_moderators(pair: Pair) -> None:
    """Each column of numbers that a term of either formula reads."""
    pilot, main, translation = pair.pilot.study, pair.main, pair.pilot.translation
    # Under any other link an offset is a log, which `require_common_level` compares.
    old, new = (study.moderators(offsets=pair.scale.has_units) for study in (pilot, main))
    for name in pair.translated:
        there = folded(translation.main_name(name))
        used = name in old or there in map(folded, new)
        is_factor = name in pilot.factors or there in map(folded, main.factors)
        columns = (pilot.table[name], pair.translated[name])
        numeric = all(column.dtype.kind in "biuf" and column.count() for column in columns)
        if used and numeric and not is_factor and name not in translation.standardised:
            _require_common(pair, name, *(column.dropna().to_numpy(float) for column in columns))


def units_advice(name: str) -> str:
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


def far_apart(one: Floats, other: Floats, sd: float) -> bool:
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
            f"units may differ. {units_advice(name)}"
        )


def _is_rescaled(pair: Pair, name: str, one: Floats, other: Floats) -> bool:
    size = size_gap(one, other)
    if abs(size) < FEW:
        return False
    if abs(size) > MANY and far_apart(one, other, float(max(one.std(), other.std()))):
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
