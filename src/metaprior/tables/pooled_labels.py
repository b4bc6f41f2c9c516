"""What a row's words say of whether it pools other rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metaprior.tables.labels import folded
from metaprior.tables.roles import columns_for


class Sign(IntEnum):
    """How strongly the words point to a pooled row."""

    NONE = 0
    LEVEL = 1
    """A word such as "combined" in a column such as sex."""
    HINT = 2
    """A word such as "total" in what may well be a study's name."""
    UNLABELLED = 3
    """No name, where most rows have one."""
    WORD = 4
    """Called "Total" or the like, as a study hardly ever is."""
    CERTAIN = 5
    """Called what only a program's or a forest plot's own rows are."""


_TOTAL = (
    r"(sub[- ]?)?totals?|totaal|totale|totalt|sums?|summe|summa|suma|somme|(ins)?gesamt"
    r"|zwischensumme|ergebnis|overall|pooled|summary|mean|average|median|mittelwert|moyenne"
    r"|合计|总计|合計|итого"
)
# These are also levels of ordinary columns, such as sex or design.
_LEVEL = r"combined|all|both|fixed|random|common|re|fe|meta-?analysis"
_METHOD = r"(i-?v|m-h|mh|d\+l|dl|reml|peto)"
_MODEL = r"(random|fixed|common|equal|mixed)[- ]effects?"
_CERTAIN = re.compile(
    # RevMan and Excel
    r"(.* )?sub[- ]?totals?( ?\(.*)?|grand (total|mean|average)|gesamtergebnis|total events\b.*"
    r"|(total|overall|summary|pooled|combined|subgroup)\b.*(\d ?% ?cr?i|i-squared|i\^?[2²] ?=).*"
    r"|heterogeneity( ?:.*| between.*)?|test (for|of) (overall|subgroup|group|theta|homogen).*"
    # Stata and SPSS
    rf"|(overall|subgroup|subtotal), ?{_METHOD}\b.*|{_METHOD} (overall|subtotal|pooled)\b.*"
    r"|subgroup overall|theta|(exp|invlogit|tanh)\(theta\)"
    # metafor and meta
    rf"|(re|fe|ee|ce|mh) model\b.*|{_MODEL}( (model|estimate|meta-analysis|mean)\b.*| ?\(.*)?"
    r"|(95 ?% )?predicti(on|ve) interval.*|tau(\^?2|²|-squared)"
    r"|(pooled|summary|overall|combined) (effect( size)?|estimate|result|es|[orh]r|s?md)s?"
    r"( ?\(.*)?"
)
_WORD = re.compile(
    rf"({_TOTAL})( ?[(\[:,=].*| - .*)?|.+ (total|average|ergebnis)"
    r"|((sub-?)?total|overall|pooled|summary) .*"
    r"|(all|combined) (\d+ )?(studies|trials|sites|groups)\b.*"
    r"|(all|combined|fixed|random|common|[rf]em?) ?\(k ?=.*"
)
# A label of nothing but such words, with one of the first kind, is no study's name.
_POOLING = rf"{_TOTAL}|reml|combined|random|fixed|meta|dersimonian|haenszel|bayesian|weighted"
_FILLER = (
    r"of|the|all|across|and|by|for|effects?|estimates?|results?|model|size|analysis|stud(y|ies)"
    r"|trials|laird|mantel|inverse|variance|common|prevalence|proportion|rate|[orh]r|s?md|ci"
    r"|this|present|current|our"
)
# A single year, and not a span of them.
_STUDY = re.compile(r"(?<![\d–-])(19|20)\d\d[a-z]?\b(?![–-]\d)|\bet al\b|\b(trial|study|cohort)\b")
_MEASUREMENT = re.compile(r"total (length|weight|mass|area|cover|score|biomass)")
_STATISTIC = re.compile(
    r"s\.?[de]\.?|st(an)?d(ard)?\.? ?(dev|err)\w*|min(imum)?|max(imum)?|count|[nkq]|i\^?[2²].*"
)
# A quick first pass, in Arrow's dialect. Whatever the patterns above can match has one of these.
_ANY = (
    r"tota+l|\bsum|summe|somme|gesamt|ergebnis|overall|pooled|mean|average|median|mittelwert"
    r"|moyenne|合计|总计|合計|итого|combined|\ball\b|both|fixed|random|common|meta|effect|model"
    r"|subgroup|predicti|theta|heterogen|test |tau|simonian|haenszel|bayesian|weighted|reml|global"
    r"|^[rf]em?\b"
)
LONGEST_LABEL = 200
"""The patterns are slow on a cell that is a whole paragraph."""
MOSTLY_DISTINCT = 0.75
"""The share of cells that differ in a column of names, where a study may have several rows."""


def row_signs(
    columns: Mapping[str, pd.Series], texts: Mapping[str, pd.Series]
) -> tuple[np.ndarray, pd.Series | None]:
    """Each row's `Sign`, and the rows' labels. `texts` has the columns with words, '' if blank."""
    named = columns_for(texts, "label")
    first = next(iter([*named, *texts]), None)
    labels = None if first is None else texts[first]
    # Where the studies are numbered, a row with no number has no name.
    numbered = [] if named else columns_for(columns, "label")
    blank = np.zeros(len(next(iter(columns.values()))), dtype=bool)
    names = columns[numbered[0]] if numbered else labels
    if names is not None:
        missing = (names.isna() | names.isin(["", "NA", ".", "-", "–"])).to_numpy()
        blank = missing if 2 * missing.sum() < len(missing) else blank
    signs = np.where(blank, Sign.UNLABELLED, Sign.NONE)

    shown = {}
    for name, column in texts.items():
        for row, sign in _column_signs(column, name, named, first, blank):
            if sign > signs[row]:
                signs[row], shown[row] = sign, name
    if labels is None:
        return signs, None
    # Right under "Mean", "SD" is no state and "Max" no author.
    for row in (np.flatnonzero(signs >= Sign.WORD) + 1).tolist():
        while row < len(signs) and _STATISTIC.fullmatch(folded(labels[row])):
            signs[row] = Sign.WORD
            row += 1
    # A message calls a row by the words that made it suspect.
    if borrowed := [row for row in shown if signs[row] >= Sign.WORD and shown[row] != first]:
        labels = labels.copy()
        labels.iloc[borrowed] = [texts[shown[row]][row] for row in borrowed]
    return signs, labels


def _column_signs(
    column: pd.Series, name: str, named: list[str], first: str | None, blank: np.ndarray
) -> Iterator[tuple[int, Sign]]:
    """The rows with a telling word in this column. `named` are those named for the studies."""
    hits = pc.match_substring_regex(pa.array(column), _ANY, ignore_case=True)
    rows = np.flatnonzero(hits.to_numpy(zero_copy_only=False)).tolist()
    if not rows:
        return
    cells = column.iloc[rows].tolist()
    counts = Counter(cells)
    words = {cell: folded(cell)[:LONGEST_LABEL].strip(" *_:.") for cell in counts}
    found = {cell: _sign(word) for cell, word in words.items()}
    levels = {cell for cell, word in words.items() if re.fullmatch(_LEVEL, word)}
    totals = {cell for cell, word in words.items() if re.fullmatch(_TOTAL, word)}
    others = column.drop(rows)
    # A column of kinds says outright which rows are studies.
    kinds = len(others) and others.str.lower().isin(["study", "trial"]).all()
    # With no column named for the studies, any whose cells mostly differ may hold their names.
    holds_names = name == first or (not named and others.nunique() > MOSTLY_DISTINCT * len(others))
    # A column that is mostly blank or such words has remarks, or levels such as mean and median.
    remarks = 2 * (others != "").sum() < len(column)
    for row, cell in zip(rows, cells, strict=True):
        sign, repeated = found[cell], counts[cell] > 1
        if kinds and sign >= Sign.WORD:
            yield row, Sign.CERTAIN
        elif name in named or (blank[row] and not repeated):
            yield row, Sign.WORD if cell in levels else sign
        elif not (holds_names or blank[row]):
            yield row, Sign.LEVEL if cell in levels or cell in totals else Sign.NONE
        elif sign == Sign.CERTAIN and 2 * counts[cell] <= len(column):
            yield row, sign
        elif cell in levels or repeated or remarks:
            yield row, min(sign, Sign.LEVEL)
        else:
            yield row, Sign.HINT if _MEASUREMENT.match(words[cell]) else sign


def _sign(label: str) -> Sign:
    if _CERTAIN.fullmatch(label):
        return Sign.CERTAIN
    if not re.search(rf"\b({_POOLING}|{_LEVEL}|global|[rf]em)\b", label):
        return Sign.NONE
    words = re.findall(r"[^\W\d_]+", label)
    pooling = [word for word in words if re.fullmatch(_POOLING, word)]
    fillers = [word for word in words if re.fullmatch(_FILLER, word)]
    if pooling and 1 < len(pooling) + len(fillers) == len(words) and words[-1] != "study":
        return Sign.WORD
    return Sign.WORD if _WORD.fullmatch(label) and not names_a_study(label) else Sign.HINT


def names_a_study(label: str) -> bool:
    """Whether a label has a year, "et al" or the like."""
    return bool(_STUDY.search(label.casefold()))
