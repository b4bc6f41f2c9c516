"""The columns that a formula leaves out, in the forms in which they could predict the results."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import Floats, Integers
from metaprior.formula.observations.interface import Imprecision
from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import argument, callee, column_of, columns_in, quoted, walk
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns
from metaprior.tables.numbers import read_numbers, readings

TREND, RANKS, LABELS, PRECISION = "trend", "ranks", "labels", "precision"
MOST_FIXED_LEVELS = 3  # A column with more labels than this is suggested as a group.
MOST_DISTINCT = 0.6  # With no more distinct numbers than this for each row, they may be codes.
SKEWED = 0.9
"""Numbers that correlate less than this with their ranks have a few far values, which would decide
a trend by themselves. Their ranks are tried too."""
NOISE_OF_SIZE, NOISE_OF_RANGE = 1e-12, 1e-7
"""Two numbers are the same if they differ by no more than double, or single, precision leaves."""
ROUNDING = 0.01  # A copy of the results may have been rounded by this share.
COPIED_ROWS = 0.4  # A column that equals the results in more of the rows is no coincidence.
ALIKE = 1e-6  # Errors this near each other, or a correlation this near 1, differ by rounding.
GLANCE = 3  # Text in so many first cells spares reading every label as a number.

# A study's own results predict its result, and tell nothing of whether it is like the others.
RESULTS = re.compile(
    r"(std[_ .]?err(or)?|se[im]?|sd|var(iance)?|[yv]i|[pzt]_?val(ue)?|[lu]c[il]|[abcd]i|x[12tc]?i"
    r"|(ci[_ .]?)?(lower|upper|low|high|lb|ub)([_ .]?ci)?)[_ .]?\d*|(mean|m|sd)_?[12]i?"
    r"|(non_)?events?([_ .]\w+|\d)?|[tc](pos|neg)"
)
IDS = re.compile(r"(\w+[_ .])?id|study|trial|source|ref|row|index|no\.?|unnamed: 0")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One column in one form."""

    column: str
    kind: str
    term: str
    """What to add to the formula; empty if the table has no such column."""
    values: Floats | None = None
    """(rows, forms) for a trend, or for two labels. It counts only if it shows in every form."""
    codes: Integers | None = None
    """For three labels or more."""
    blanks: int = 0


def candidates(
    spec: Specification, table: pd.DataFrame, chosen: Sequence[str] | None
) -> tuple[list[Candidate], dict[str, str]]:
    """What to test, and why each other column that the formula leaves out is not tested."""
    if chosen is None:
        used = {c for name in spec.formula.columns for c in matching_columns(table.columns, name)}
        rest = table.loc[:, ~table.columns.isin(used) & ~table.columns.duplicated(keep=False)]
        imprecision = spec.response.imprecision(spec.formula.left, rest)
        sizes = imprecision.sizes if imprecision else ()
        columns = [column for name, column in rest.items() if name not in sizes]
    else:
        imprecision, sizes, columns = None, (), [column_named(table, name) for name in chosen]
    forms = {str(column.name): list(_forms(str(column.name), column)) for column in columns}
    plain = [name for name, each in forms.items() if not each]
    skipped = dict.fromkeys(plain, "its values are all the same, or all different labels")
    skipped |= dict.fromkeys(map(str, sizes), "it is a sample size, which counts as precision")
    if chosen is None:
        results = _results(spec, [each[0] for each in forms.values() if each])
        skipped |= dict.fromkeys(results, "it looks like an id or a part of the results")
    found = list(_precision(_in_table(imprecision, spec, table))) if imprecision else []
    if chosen is None:
        found += _levels_of_errors(spec, table)
    found += [form for name, each in forms.items() if name not in skipped for form in each]
    return found, skipped


def _levels_of_errors(spec: Specification, table: pd.DataFrame) -> Iterator[Candidate]:
    """Rows whose errors correlate within a study mostly share a part of their true value too."""
    calls = (node for node in walk(spec.formula.left) if callee(node))
    on_right = set(map(folded, columns_in(spec.formula.right)))
    for name in (column_of(argument(call, None, "within")) for call in calls):
        if name and folded(name) not in on_right:
            column = column_named(table, name)
            name = str(column.name)
            yield Candidate(name, LABELS, f"(1|{quoted(name)})", codes=levels_of(column)[0])


def _in_table(imprecision: Imprecision, spec: Specification, table: pd.DataFrame) -> Imprecision:
    """Errors that came as a covariance are in no column of the formula, and perhaps in none."""
    if imprecision.term != "se" or "se" in spec.formula.columns:
        return imprecision
    errors = spec.response.stated_errors
    for name, column in table.select_dtypes("number").items():
        values = column.to_numpy(dtype=float, na_value=np.nan)
        for form, term in ((errors, "{}"), (errors**2, "sqrt({})")):
            if np.allclose(values, form, rtol=ROUNDING, atol=0):
                return imprecision._replace(term=term.format(quoted(str(name))))
    return imprecision._replace(term="")


def _forms(name: str, column: pd.Series) -> Iterator[Candidate]:
    """The same division of the rows gives the same test, whether as numbers or as labels."""
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    numbers = _numbers(column)
    codes = levels_of(column)[0] if numbers is None else _codes(numbers)
    blank, count = codes < 0, codes.max() + 1
    blanks, labels = int(blank.sum()), np.where(blank, count, codes)
    if labels.max() == 0 or (numbers is None and labels.max() + 1 == len(labels)):
        return
    fixed = numbers is None and count <= MOST_FIXED_LEVELS and np.bincount(labels).min() > 1
    term = quoted(name) if fixed else f"(1|{quoted(name)})"
    if count <= 2:
        # A lone value beside blanks is a tick, and the blanks are the other label.
        values = _blanks_at_mean(np.where(blank & (count == 2), np.nan, labels)[:, None])
        if numbers is None or count == 1:
            yield Candidate(name, LABELS, term, values, blanks=blanks)
        else:
            yield Candidate(name, TREND, quoted(name), values, blanks=blanks)
        return
    if numbers is not None:
        yield from _trends(name, numbers, codes)
    if numbers is None or count <= MOST_DISTINCT * (~blank).sum():
        yield Candidate(name, LABELS, term, codes=labels, blanks=blanks)


def _trends(name: str, numbers: Floats, codes: Integers) -> Iterator[Candidate]:
    known, term = codes >= 0, quoted(name)
    blanks, ties = int((~known).sum()), np.bincount(codes[known])
    ranks = np.where(known, (np.cumsum(ties) - ties / 2)[codes], np.nan)
    values, ranks = _blanks_at_mean(numbers[:, None]), _blanks_at_mean(ranks[:, None])
    yield Candidate(name, TREND, term, values, blanks=blanks)
    if np.corrcoef(values[:, 0], ranks[:, 0])[0, 1] < SKEWED:
        if values.min() >= 0 and values.mean() > np.median(values):
            term = f"log({term})" if values.min() > 0 else f"sqrt({term})"
        yield Candidate(name, RANKS, term, ranks, blanks=blanks)


def _numbers(column: pd.Series) -> Floats | None:
    """None for labels."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.dt.year + (column.dt.day_of_year - 1) / 366
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    glance = (readings(cell) for cell in column.array[:GLANCE].tolist() if isinstance(cell, str))
    if isinstance(column.dtype, pd.CategoricalDtype) or (None, None) in glance:
        return None
    values, text, ambiguous = read_numbers(column)
    return None if (text | ambiguous).any() else values


def _codes(numbers: Floats) -> Integers:
    """Each number's place among the distinct ones, and -1 where blank."""
    known = np.isfinite(numbers)
    if not known.any():
        return np.full(len(numbers), -1)
    ordered = np.sort(numbers[known])
    noise = NOISE_OF_SIZE * np.abs(ordered).max() + NOISE_OF_RANGE * np.ptp(ordered)
    firsts = ordered[1:][np.diff(ordered) > noise]
    return np.where(known, np.searchsorted(firsts, numbers, side="right"), -1)


def _blanks_at_mean(values: Floats) -> Floats:
    """A blank at the mean of its column has next to no say in a trend."""
    known = np.isfinite(values)
    return np.where(known, values, values.mean(axis=0, where=known))


def _results(spec: Specification, forms: Sequence[Candidate]) -> Iterator[str]:
    """The columns that copy the results or are named like a part of them; and ids."""
    numbers = {f.column: f.values[:, 0] for f in forms if f.kind == TREND and f.values is not None}
    copies = [name for name, values in numbers.items() if _is_copy(values, spec.response.values)]
    own = "|".join(re.escape(folded(name)) for name in [spec.response.column or "y", *copies])
    for name, values in numbers.items():
        label = folded(name)
        if (
            name in copies
            or any(np.array_equal(values, part) for part in spec.response.tallies)
            or RESULTS.fullmatch(re.sub(rf"^({own})[_ .]|[_ .]({own})$", "", label))
            or re.fullmatch(rf"({own})[_ .]?(min|max)", label)
            or (IDS.fullmatch(label) and len(np.unique(values)) == len(values))
        ):
            yield name


@np.errstate(all="ignore")
def _is_copy(values: Floats, natural: Floats) -> bool:
    """Whether these are the results again: in other units, on another scale, or rounded."""
    scales = np.array(
        [natural, np.log(natural), np.exp(natural), np.tanh(natural), special.expit(natural)]
    )
    if (np.abs(np.corrcoef(values, scales)[0, 1:]) > 1 - ALIKE).any():
        return True
    # Also as a percentage, or for each thousand.
    scales = np.vstack([scales, 100 * natural, 1000 * natural])
    if (np.abs(values - scales).max(axis=1) < ROUNDING * np.ptp(scales, axis=1)).any():
        return True
    # The values before some were converted to another unit are a copy too.
    same = np.isclose(values, natural, rtol=1e-9, atol=0) & (natural != 0)
    return bool(same.mean() > COPIED_ROWS)


def _precision(imprecision: Imprecision) -> Iterator[Candidate]:
    forms, term, _ = imprecision
    blanks = int(np.isnan(forms[:, 0]).sum())
    # One huge error would drag the mean, and the blanks with it, far from every other study.
    forms = np.where(np.isnan(forms), np.nanmedian(forms, axis=0), forms)
    if (np.ptp(forms, axis=0) > ALIKE * forms.max(axis=0)).all():
        yield Candidate(PRECISION, PRECISION, term, forms, blanks=blanks)
