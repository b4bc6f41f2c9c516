"""What a row's words say of whether it pools other rows."""

import re
from collections import Counter
from collections.abc import Mapping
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
_LEVEL = r"combined|all|both|fixed|random|common|meta-?analysis"
_METHOD = r"(i-?v|m-h|mh|d\+l|dl|reml|peto)"
_MODEL = r"(random|fixed|common|equal|mixed)[- ]effects?"
_CERTAIN = re.compile(
    r"sub[- ]?totals?\b.*|grand (total|mean|average)|gesamtergebnis|total events\b.*"
    r"|(total|overall|summary|pooled|combined|subgroup)\b.*(\d ?% ?cr?i|i-squared|i\^?[2²] ?=).*"
    rf"|(overall|subgroup|subtotal), ?{_METHOD}\b.*|{_METHOD} (overall|subtotal|pooled)\b.*"
    rf"|(re|fe|ee|ce|mh) model\b.*|{_MODEL}( (model|estimate|meta-analysis|mean)\b.*| ?\(.*)?"
    r"|(pooled|summary|overall|combined) (effect( size)?|estimate|result|es|[orh]r|s?md)s?"
    r"( ?\(.*)?"
    r"|subgroup overall|(95 ?% )?predicti(on|ve) interval.*|theta|(exp|invlogit|tanh)\(theta\)"
    r"|heterogeneity( ?:.*| between.*)|test (for|of) (overall|subgroup|group|theta|homogen).*"
)
_WORD = re.compile(
    rf"({_TOTAL})( ?[(\[:,=-].*)?|.+ (total|average|ergebnis)|weighted (mean|average).*"
    r"|(total|overall|pooled|summary) .*|(all|combined) (studies|trials|sites|groups)\b.*"
)
_STUDY = re.compile(r"\b(19|20)\d\d[a-z]?\b|\bet al\b|\b(trial|study|cohort)\b")
_STATISTIC = re.compile(
    r"s\.?[de]\.?|st(an)?d(ard)?\.? ?(dev|err)\w*|min(imum)?|max(imum)?|count|n"
)
# A quick first pass, in Arrow's dialect. Whatever the patterns above can match has one of these.
_ANY = (
    r"tota+l|\bsum|somme|gesamt|ergebnis|overall|pooled|mean|average|median|mittelwert|moyenne"
    r"|合计|总计|合計|итого|combined|\ball\b|both|fixed|random|common|meta|effect|model|subgroup"
    r"|predicti|theta|heterogen|test |summe"
)


def row_signs(
    columns: Mapping[str, pd.Series], texts: Mapping[str, pd.Series]
) -> tuple[np.ndarray, pd.Series | None]:
    """Each row's `Sign`, and the rows' labels. `texts` has the columns with words, '' if blank."""
    size = len(next(iter(columns.values())))
    signs = np.zeros(size, dtype=int)
    named = columns_for(texts, "label")
    first = next(iter([*named, *texts]), None)
    labels = None if first is None else texts[first]
    numbers = [columns[name] for name in columns_for(columns, "label") if name not in texts]
    blank = np.zeros(size, dtype=bool)
    # Where the studies are numbered, a row with no number has no name.
    for column in [*([] if labels is None else [labels]), *numbers][: 1 if named else None]:
        blank = _blank(column)
    if 2 * blank.sum() >= size:
        blank[:] = False
    signs[blank] = Sign.UNLABELLED

    shown = {}
    for name, column in texts.items():
        hits = pc.match_substring_regex(pa.array(column), _ANY, ignore_case=True)
        rows = np.flatnonzero(hits.to_numpy(zero_copy_only=False))
        cells = column.iloc[rows].tolist() if len(rows) else []
        counts = Counter(cells)
        found = {cell: _sign(folded(cell)) for cell in counts}
        for row, cell in zip(rows, cells, strict=True):
            sign = found[cell]
            level = re.fullmatch(_LEVEL, folded(cell))
            if name in named or (blank[row] and counts[cell] == 1):
                sign = Sign.WORD if level else sign
            elif name != first and not blank[row]:
                sign = Sign.LEVEL if level or re.fullmatch(_TOTAL, folded(cell)) else Sign.NONE
            elif level or 2 * counts[cell] > size or (counts[cell] > 1 and sign < Sign.CERTAIN):
                sign = min(sign, Sign.LEVEL)
            if sign > signs[row]:
                signs[row] = sign
                shown[row] = cell
    if labels is None:
        return signs, None
    _mark_statistics(signs, labels)
    if borrowed := [row for row in shown if signs[row] >= Sign.WORD and labels[row] != shown[row]]:
        labels = labels.copy()
        labels.iloc[borrowed] = [shown[row] for row in borrowed]
    return signs, labels


def _blank(column: pd.Series) -> np.ndarray:
    return (column.isna() | column.isin(["", "NA", "."])).to_numpy(copy=True)


def _sign(label: str) -> Sign:
    label = label[:200].strip(" *_:.")
    if _CERTAIN.fullmatch(label):
        return Sign.CERTAIN
    if _WORD.fullmatch(label):
        return Sign.HINT if _STUDY.search(label) else Sign.WORD
    return Sign.HINT if re.search(rf"\b({_TOTAL}|{_LEVEL})\b", label) else Sign.NONE


def _mark_statistics(signs: np.ndarray, labels: pd.Series) -> None:
    """Right under "Mean", "SD" is no state and "Max" no author."""
    for row in np.flatnonzero(signs >= Sign.WORD) + 1:
        while row < len(signs) and _STATISTIC.fullmatch(folded(labels[row])):
            signs[row] = Sign.WORD
            row += 1
