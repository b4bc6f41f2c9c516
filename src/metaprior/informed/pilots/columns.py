"""How the values of one column differ between two studies."""

import numpy as np

from metaprior.common.arrays import Floats

_ERRORS = 2.5
"""A gap of fewer standard errors than this may be chance."""
_FAR = 20.0
"""In SDs. Kelvin lies so far from Celsius, and a calendar year from a count of years."""
_CODINGS = ({0, 1}, {1, 2}, {-1, 1}, {-0.5, 0.5})
_ENOUGH_VALUES = 8
"""So many values of a centred column all lie on one side of 0 once in a hundred times."""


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
    if len(old) == len(new) and np.allclose(new - old, new[0] - old[0], atol=0.01):
        return float(new[0] - old[0])
    variance = (len(old) * old.var() + len(new) * new.var()) / (len(old) + len(new) - 2)
    error = np.sqrt(variance * (1 / len(old) + 1 / len(new)))
    return gap if abs(gap) > _ERRORS * error else 0.0


def spread_gap(one: Floats, other: Floats) -> float | None:
    """The log of the ratio of interquartile ranges; None if a column never varies."""
    old, new = (np.ptp(np.quantile(np.unique(x), [0.25, 0.75])) for x in (one, other))
    return float(np.log(new / old)) if old and new else None


def far_apart(one: Floats, other: Floats, sd: float) -> bool:
    """Whether two sets of values seem to be counted from different origins."""
    return bool(abs(one.mean() - other.mean()) > _FAR * sd > 0)


def coded_apart(one: Floats, other: Floats) -> bool:
    """Whether two groups have one of the usual pairs of codes in each study, but not the same."""
    old, new = set(one), set(other)
    return old != new and old in _CODINGS and new in _CODINGS


def centred_apart(one: Floats, other: Floats) -> bool:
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
        unit = np.isclose(sds[:, None], [1, 0.5], rtol=0.005).any() and mean < 0.005
        by_design = np.allclose(np.sort(values), -np.sort(values)[::-1])
        if unit or (mean < 1e-6 * sds[0] and not by_design):
            return True
    return False
