"""Which rows of a sheet name the columns, and the names that they give."""

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest

from metaprior.common.errors import MetapriorError
from metaprior.tables.labels import folded, text_of
from metaprior.tables.numbers import is_number
from metaprior.tables.options import option
from metaprior.tables.raw_table import is_counter
from metaprior.tables.roles import role_of
from metaprior.tables.sheets import SAMPLE, Grid, Sheet, filled, is_word

MOST_TITLE_ROWS = 30
"""The names are sought no further down: a title and a legend hardly take more."""


def header_lines(grid: Grid, lines: list[int], *, numbered: bool) -> list[int]:
    """The one or two rows of names, among the `lines` that have cells.

    If `numbered`, the columns may also be called 1, 2, 3.
    """
    sample = [grid[line] for line in lines[:SAMPLE]]
    data = [row for row in sample if any(map(is_number, row))] or sample
    counts = [sum(map(filled, column)) for column in zip_longest(*data, fillvalue="")]
    usual = [i for i, count in enumerate(counts) if 2 * count > max(counts)]
    top = _most_names(sample, lines, usual)
    if numbered and _count(sample[top], usual, is_word) < 2:
        names = [_name(cell) for cell in data[0] if filled(cell)]
        if is_counter(names if is_number(names[0]) else names[1:]):
            return [lines[sample.index(data[0])]]
    _require_row_of_names(sample, top, usual, lines[0])
    for upper in (top - 1, top):
        pair = lines[upper : upper + 2]
        adjacent = len(pair) == 2 and pair[1] == pair[0] + 1 and pair[1] != lines[-1]
        if adjacent and _is_one_header(grid[pair[0]], grid[pair[1]], usual, upper < top):
            return pair
    return [lines[top]]


def names_in(rows: Sequence[list]) -> list[str]:
    """The names from one row, or from several in which a heading spans the columns to its right."""
    width = max(map(len, rows))
    *uppers, names = ([*map(_name, row), *[""] * (width - len(row))] for row in rows)
    for upper in reversed(uppers):
        pairs = zip(_spanned(upper, names), names, strict=True)
        # A cell merged down over both rows is in each.
        names = [" ".join(dict.fromkeys(filter(None, pair))) for pair in pairs]
    return names


def lacks_corner(sheet: Sheet, names: list[str], rows: Grid) -> bool:
    """Whether each row opens with its name, over which R's write.table puts no cell at all."""
    width = max((i + 1 for i, name in enumerate(names) if name), default=0)
    if sheet.separator is None or not all(len(row) > width and filled(row[0]) for row in rows):
        return False
    # The rows must reach exactly one column beyond the names.
    if {i for row in rows for i in range(width, len(row)) if filled(row[i])} != {width}:
        return False
    if sheet.separator != " " and any(len(row) <= len(names) for row in rows):
        return False
    firsts = [row[0] for row in rows]
    if len(set(firsts)) < len(firsts):
        return False
    if sheet.quoted or (len(rows) > 1 and is_counter(firsts)):
        return True
    # Sorted or filtered rows keep their numbers, which then stand where the studies' names should.
    if role_of(names[0]) == "label" and all(r[0].isdecimal() and is_word(r[1]) for r in rows):
        return True
    # Otherwise a name may be missing at the end, or decimal commas may have split the numbers.
    labels_shift = role_of(names[0]) == "label" and is_number(rows[0][1])
    split = sheet.separator == "," and all(row[-1].isdecimal() for row in rows)
    return all(map(is_word, firsts)) and not labels_shift and not split


def _name(cell: object) -> str:
    return " ".join(text_of(cell).split())


def _count(row: list, columns: list[int], test: Callable[[object], bool]) -> int:
    return sum(test(row[i]) for i in columns if i < len(row))


def _most_names(sample: Grid, lines: list[int], usual: list[int]) -> int:
    """The first row with the most names over the columns that hold the data."""
    scores = []
    for row, line, after in zip(sample[:MOST_TITLE_ROWS], lines, [*lines[1:], -1], strict=False):
        names = _count(row, usual, lambda cell: filled(cell) and not is_number(cell))
        # In a table of one column, only the blank row after a title tells it from the name.
        scores.append((names, len(usual) > 1 or after == line + 1))
    # Over row names R leaves a blank, so a study with NA in every cell would have more.
    words = [_count(row, usual, is_word) for row in sample[: len(scores)]]
    top = scores.index(max(scores))
    return max(range(top + 1), key=lambda at: (words[at] > words[top], at))


def _require_row_of_names(sample: Grid, top: int, usual: list[int], first_line: int) -> None:
    # A study above the row chosen shows that the row is itself a study, not the names.
    above = [row for row in sample[:top] if _count(row, usual, filled) == len(usual) > 2]
    numbers = [cell for cell in sample[top] if is_number(cell)]
    years = all(re.fullmatch(r"\d{4}", text_of(cell)) for cell in numbers)
    if not years or any(is_number(cell) for row in above for cell in row):
        raise MetapriorError(
            f"Row {first_line + 1} is not a row of column names. Put a name above every column, "
            f"such as study, lm and se; or give the row of names with {option('header')}. If there "
            "is none, give header=False or --header none, and the names with "
            f"{option('columns')}."
        )


def _is_one_header(upper: list, lower: list, usual: list[int], lower_is_best: bool) -> bool:
    """Whether the two rows name the columns together, where the better of them alone does not."""
    if any(map(is_number, lower)) or sum(map(is_word, lower)) < 2:
        return False
    # A lone cell at the left is a title.
    if not any(filled(cell) for cell in upper[usual[0] + 1 :]):
        return False
    # A name that is merged down over both rows is in each.
    if any(is_word(a) and a == b for a, b in zip(upper, lower, strict=False)) and lower_is_best:
        return True
    joined = [folded(name) for name in names_in([upper, lower])]
    alone = [folded(name) for name in names_in([lower if lower_is_best else upper])]
    alone += [""] * (len(joined) - len(alone))
    unnamed = [i for i in usual if i < len(joined) and alone[i] in ["", *alone[:i]]]
    mended = [joined[i] not in ["", alone[i], *joined[:i]] for i in unnamed]
    # The lower row may be a study with no numbers, so it has to supply every name that is lacking.
    return any(mended) and (lower_is_best or all(mended))


def _spanned(upper: list[str], lower: list[str]) -> list[str]:
    """Each heading over every column of its span, which ends at the next heading or at a gap."""
    spanned, starts = list(upper), [i for i, heading in enumerate(upper) if heading]
    previous: list[str] = []
    for start, end in zip(starts, [*starts[1:], len(upper)], strict=False):
        span = lower[start:end]
        span = span[: span.index("")] if "" in span else span
        # After "Events, Total" for each of two arms, "Weight" belongs to neither.
        if len(previous) > 1 and span[: len(previous)] == previous:
            span = previous
        # Nor does a heading reach past a column whose name is merged down.
        if span and span[0] != upper[start]:
            spanned[start : start + len(span)] = [upper[start]] * len(span)
        previous = span
    return spanned
