"""Telling a table's studies from the rows that pool them: totals, subtotals and models' results.

A pooled row that counts as a study makes the prior too narrow, and a study that is dropped is lost.
So a row is left out only where its label or its figures leave no doubt, and a doubt is an error.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError
from metaprior.tables.labels import rows_listed
from metaprior.tables.options import option
from metaprior.tables.pooled_figures import Figures
from metaprior.tables.pooled_labels import Sign, names_a_study, row_signs
from metaprior.tables.raw_table import RawTable
from metaprior.tables.revman import result_rows

# A row's sums are judged by the chance that a study has them by coincidence. Under a "sure" chance
# the row is left out, and under a "doubtful" one it is named in an error.
NAMED_SURE, NAMED_DOUBTFUL = 1e-6, 1e-2
"""For a row that is named like any study."""
PAIR_DOUBTFUL = 1e-3
"""For such a row if it sums only two, since a trial is often as large as two others."""
SUSPECT_SURE = 1e-3
"""For a row with no name, or with a word such as "total" in it."""
UNLABELLED_DOUBTFUL, HINT_DOUBTFUL = 0.25, 0.02
LONGEST_RUN = 1000
"""The most rows that a subtotal is sought for. A total of the whole table has no such limit."""
FEW = 6
"""Among more hints than this, one may well have the others' mean and error by chance."""
MOST_SUSPECTS = 200
"""Beyond this many, blank labels or hints are just how the table is written."""
FEWEST_POOLED = 3
"""A study may well lie at the weighted mean of fewer."""
FEWEST_WITH_SUBTOTALS = 7
"""Two groups of two rows, their subtotals and the total."""
LONGEST_SHOWN = 60
"""Characters of a label, so that a message can name several."""

type Judgement = bool | str
"""Whether a row pools others or, where that is in doubt, why it may."""


@dataclass(frozen=True)
class _Evidence:
    figures: Figures
    signs: np.ndarray
    labels: pd.Series | None
    numbers: Integers
    """Each row's, in messages."""

    def label(self, row: int) -> str:
        return "" if self.labels is None else self.labels[row][:LONGEST_SHOWN]

    def names(self, rows: Sequence[int]) -> str:
        names = [f"{self.numbers[row]} ({self.label(row) or 'no name'})" for row in rows]
        return rows_listed(names, most=20)


def pooled_rows(
    raw: RawTable, numbers: Mapping[str, Floats], texts: Mapping[str, pd.Series]
) -> tuple[list[int], list[str]]:
    """The positions of the rows that are no studies, and notes that name them."""
    signs, labels = row_signs(raw.columns, texts)
    for sign in (Sign.LEVEL, Sign.HINT, Sign.UNLABELLED):
        if (signs == sign).sum() > MOST_SUSPECTS:
            signs[signs == sign] = Sign.NONE
    exported, notes = result_rows(numbers, texts)
    signs[exported] = Sign.CERTAIN
    table = _Evidence(Figures(numbers, len(signs)), signs, labels, raw.rows)

    judged = _by_label(table)
    levels = np.flatnonzero(signs == Sign.LEVEL).tolist()
    sums = [row for row in levels if judged[row]]
    if 0 < len(sums) < len(levels):
        # Some studies give only both sexes together, so the user must choose among the levels.
        judged |= dict.fromkeys(sums, False)
        notes.append(
            f"The sums of other rows are in {table.names(sums)}, under a level that studies "
            "have too. Choose levels, as with --where, so that nothing counts twice."
        )
    pooled = np.isin(np.arange(len(signs)), [row for row in judged if judged[row]])
    while found := _by_figures(table, pooled, sums):
        judged |= found
        pooled[list(found)] = True
    _require_no_doubt(table, judged)

    if kept := np.flatnonzero((signs == Sign.WORD) & ~pooled).tolist():
        notes.append(
            f"Kept {table.names(kept)} as a study, since its figures do not pool the others. To "
            f"leave it out, give {option('pooled')}."
        )
    if not pooled.any():
        if ends := _ends_that_pool(table.figures, np.arange(len(pooled)), strictly=False):
            notes.append(
                f"Kept {table.names(ends)} as a study, though it has the others' weighted mean "
                f"and its error. If it is a model's result, give {option('pooled')}."
            )
        return [], notes
    rows, headings = np.flatnonzero(pooled).tolist(), _headings(table, pooled)
    if len(rows) + len(headings) == len(pooled):
        raise MetapriorError(
            f"It has only what pools other rows: {table.names(rows)}. If these are the studies, "
            "give pooled=False or --pooled none."
        )
    also = f"; and {table.names(headings)}, as headings" if headings else ""
    note = (
        f"Left out {table.names(rows)}, as pooled from other rows{also}. To say which rows are "
        f"pooled, give {option('pooled')}."
    )
    return rows + headings, [note, *notes]


def stated_rows(raw: RawTable, numbers: tuple[int, ...]) -> tuple[list[int], list[str]]:
    """Like `pooled_rows`, for the rows that the user calls pooled."""
    if unknown := sorted(set(numbers) - set(raw.rows.tolist())):
        raise MetapriorError(
            f"{option('pooled')} names row {unknown[0]}, which is none of the table's. Those run "
            f"from row {raw.rows[0]} to row {raw.rows[-1]}."
        )
    if len(numbers) == len(raw.rows):
        raise MetapriorError(f"{option('pooled')} names every row, which leaves no study.")
    rows = np.flatnonzero(np.isin(raw.rows, numbers)).tolist()
    return rows, [f"Left out {rows_listed(numbers)}, as pooled."]


def _require_no_doubt(table: _Evidence, judged: Mapping[int, Judgement]) -> None:
    doubts = sorted(row for row, judgement in judged.items() if isinstance(judgement, str))
    if not doubts:
        return
    row, label = doubts[0], table.label(doubts[0]).lower()
    sure = sorted(row for row, judgement in judged.items() if judgement is True)
    without = ",".join(map(str, table.numbers[sorted(sure + doubts)]))
    with_it = ",".join(map(str, table.numbers[sure]))
    called = f"is called {label!r}" if label else "has no name"
    also = f" So may {table.names(doubts[1:])}." if doubts[1:] else ""
    raise MetapriorError(
        f"Row {table.numbers[row]} {called} and {judged[row]}, so it may pool other rows and be "
        f"no study.{also} If so, remove it, or give pooled=[{without}] or --pooled {without}. If "
        f"it is a study, give pooled=[{with_it}] or --pooled {with_it or 'none'}."
    )


def _by_label(table: _Evidence) -> dict[int, Judgement]:
    """A judgement on each row whose words, or lack of them, are a sign."""
    judged: dict[int, Judgement] = {}
    marked, doubts = table.signs >= Sign.UNLABELLED, 0
    for row in np.flatnonzero(table.signs).tolist():
        if table.signs[row] == Sign.CERTAIN:
            judged[row] = True
        elif table.signs[row] != Sign.WORD:
            judged[row] = _judge_suspect(table, row, marked)
        elif doubts > MOST_SUSPECTS:
            # Each takes a pass over the table, and after so many the error is certain.
            judged[row] = "has figures"
        else:
            judged[row] = _judge_worded(table, row, marked)
            marked[row] = bool(judged[row])
            if isinstance(judged[row], str):
                doubts += 1
    return judged


def _blocks(table: _Evidence, row: int, marked: np.ndarray) -> Iterator[Integers]:
    """The sets of rows that this one may pool: the run above it, the run below it, and all."""
    for side in (
        np.arange(row - 1, max(row - LONGEST_RUN, 0) - 1, -1),
        np.arange(row + 1, min(row + LONGEST_RUN, len(marked))),
    ):
        # Other summaries may stand between a summary and its studies.
        studies = np.flatnonzero(~marked[side])
        if not len(studies):
            continue
        run = side[studies[studies - studies[0] == np.arange(len(studies))]]
        yield run
        if table.signs[row] <= Sign.HINT:
            # Its fellows bound a run too, and one study's total is often of two sexes.
            yield run[:2]
            fellows = table.signs[run] == table.signs[row]
            if fellows.any() and not fellows[0]:
                yield run[: fellows.argmax()]
    everything = np.flatnonzero(~marked & (np.arange(len(marked)) != row))
    if len(everything):
        yield everything


def _judge_worded(table: _Evidence, row: int, marked: np.ndarray) -> Judgement:
    figures = table.figures
    if np.isnan(figures.values[row]).all():
        return bool(figures.names)
    # TOTAL is also the name of a trial, so it must be shown to pool the others.
    acronym = table.label(row) == "TOTAL"
    enough = HINT_DOUBTFUL if acronym else 1.0
    for others in _blocks(table, row, marked):
        if figures.chance_of_sum(row, others) < enough or figures.pools(row, others):
            return True
        if (not acronym or len(others) > 1) and figures.shares_matched(row, others, acronym) > 0.5:
            return True
    others = np.flatnonzero(~marked)
    if acronym and len(others):
        usual = ~np.isnan(figures.values[others]).any(axis=0)
        complete = not np.isnan(figures.values[row, usual]).any()
        if complete and not figures.nearly_sums(row, others):
            return False
    return "has figures that could not be traced to the others"


def _judge_suspect(table: _Evidence, row: int, marked: np.ndarray) -> Judgement:
    figures, unlabelled = table.figures, table.signs[row] == Sign.UNLABELLED
    # The more such rows there are, the likelier that one of them matches by chance.
    suspects = (table.signs == table.signs[row]).sum()
    alone = unlabelled and suspects == 1
    hinted = table.signs[row] == Sign.HINT and not names_a_study(table.label(row))
    judgement: Judgement = False
    for others in _blocks(table, row, marked):
        chance = figures.chance_of_sum(row, others) * suspects
        whole = len(others) == (~marked).sum()
        if chance < SUSPECT_SURE or (alone and whole and chance < UNLABELLED_DOUBTFUL):
            return True
        if chance < (UNLABELLED_DOUBTFUL if unlabelled else HINT_DOUBTFUL):
            judgement = "has the sums of other rows"
        if hinted and figures.pools(row, others, strictly=suspects > FEW):
            judgement = "has the weighted mean of other rows, with its error"
        if not unlabelled or len(others) < 2:
            continue
        means = figures.means_matched(row, others) if len(others) > 2 else 0
        at_an_end = whole and (marked[:row].all() or marked[row:].all())
        if at_an_end and (means > 1 or figures.pools(row, others, strictly=True)):
            return True
        likely = means or figures.outweighs(row, others) or figures.nearly_sums(row, others)
        if figures.pools(row, others, strictly=not alone) or (alone and at_an_end and likely):
            judgement = "has figures like a summary of the others"
    return judgement


def _by_figures(table: _Evidence, pooled: np.ndarray, summing: list[int]) -> dict[int, Judgement]:
    """Among the other rows, those that nothing but their figures shows to pool the rest."""
    figures, rows = table.figures, np.flatnonzero(~pooled)
    if len(rows) < 3 or not figures.names:
        return {}
    sums = [*_totals(figures, rows)]
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        sums += [*_subtotals(figures, run), *_subtotals(figures, run[::-1])]
    found: dict[int, Judgement] = {}
    for chance, row, terms in sorted(sums, reverse=True):
        if row not in summing and chance < (NAMED_DOUBTFUL if terms > 2 else PAIR_DOUBTFUL):
            found[row] = True if chance < NAMED_SURE else "has the sums of other rows"
    if found:
        return found
    ends = _ends_that_pool(figures, rows, strictly=True)
    return dict.fromkeys(ends, "has the weighted mean of the others, with its error")


def _ends_that_pool(figures: Figures, rows: Integers, *, strictly: bool) -> list[int]:
    """A meta-analysis's result stands first or last, under any name."""
    if not FEWEST_POOLED < len(rows) <= LONGEST_RUN:
        return []
    ends = ((rows[0], rows[1:]), (rows[-1], rows[:-1]))
    return [row for row, others in ends if figures.pools(row, others, strictly=strictly)]


def _totals(figures: Figures, rows: Integers) -> Iterator[tuple[float, int, int]]:
    """The row that may sum all the others: the chance, the row and the number of terms."""
    addends = figures.addends[rows]
    tops = rows[np.unique(addends.argmax(axis=0))]
    second = np.partition(addends, -2, axis=0)[-2]
    sums, terms = addends.sum(axis=0) - figures.addends[tops], len(rows) - 1
    chances = figures.chance_of_sums(tops, sums, second, terms)
    yield float(chances.min()), tops[chances.argmin()], terms
    # With subtotals among them, the others add up to twice the total. A large trial may be near
    # half of the rest, so this counts for no more than a pair does.
    if len(rows) >= FEWEST_WITH_SUBTOTALS:
        chances = figures.chance_of_sums(tops, sums / 2, second, terms)
        yield float(chances.min()), tops[chances.argmin()], 2


def _subtotals(figures: Figures, run: Integers) -> Iterator[tuple[float, int, int]]:
    """Likewise for each row that may sum those since the last such row."""
    while len(run) > 2:
        block = figures.addends[run[:LONGEST_RUN]]
        terms = np.arange(2, len(block))
        sums, largest = block.cumsum(axis=0)[1:-1], np.maximum.accumulate(block)[1:-1]
        chances = figures.chance_of_sums(run[terms], sums, largest, terms)
        first = np.argmax(chances < NAMED_DOUBTFUL)
        if not chances[first] < NAMED_DOUBTFUL:
            return
        yield chances[first], run[terms[first]], terms[first]
        run = run[terms[first] + 1 :]


def _headings(table: _Evidence, pooled: np.ndarray) -> list[int]:
    """In a forest plot, the rows that only name a subgroup or an outcome."""
    if not table.figures.names:
        return []
    empty = np.isnan(table.figures.values).all(axis=1)
    headings: list[int] = []
    for row in np.flatnonzero(empty & ~pooled).tolist():
        opens = row == 0 or pooled[row - 1] or row - 1 in headings
        numbered = re.match(r"\d+\.\d+(\.\d+)? |.*(=|:)", table.label(row))
        if opens and pooled[row:].any() and (numbered or pooled.sum() > 1):
            headings.append(row)
    return headings
