"""Blanks and other controls, which a laboratory's sheet lists among the samples."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, counted, listed, suggestion
from metaprior.edna.extra_columns import REMARKS, extra_columns, words
from metaprior.tables.labels import column_named, folded, text_of, values_of
from metaprior.tables.numbers import read_numbers

# These match `words(label)`, in which "FieldBlank_02" is "field blank".
_STAGE = (
    "field|trip|travel|transport|cooler|equipment|bottle|filter|filtration|extraction|extract|ext"
    "|pcr|qpcr|lab|laboratory|reagent|process|procedural|method|water|di|h o|plate|template"
)
_SIGN = "negative|neg|positive|pos"
_CONTROL = "controls?|ctrl|ctl"
_BLANK = "blanks?|blk|blanco|blanc"
PHRASE = (
    rf"(({_STAGE}|{_SIGN}) ?)+({_BLANK}|{_CONTROL})|({_STAGE}) ?(negative|neg)"
    rf"|({_CONTROL}|{_BLANK}) ?({_SIGN})|(no|non) ?template( ?({_CONTROL}))?|ntcs?|g ?blocks?"
    r"|standard curve|(distilled|deioni[sz]ed|sterile|nuclease free|milli ?q|di) water"
)
"""Marks a control wherever it stands in a name, as in "Bay field blank"."""
WHOLE = rf"({PHRASE}|{_BLANK})( [a-z])?"
"""Marks a control if it is all that a cell says."""
HINT = rf"{_BLANK}|{_CONTROL}|standards?|std|mock|spiked?|qc"
"""A control, or a place such as Control Creek, or the untreated site of an experiment."""
INITIALS = "fb|eb|xb|lb|nc|pc|fnc|enc|pnc|nec|ptc|ipc|h o"
"""A field blank or the like, or a site's own initials."""
DESCRIBES_SAMPLE = r"\b(site|sample|type|kind|category|class|task|role|id|name|label|code)\b"
"""The columns in which hints and initials count."""


def without_controls(
    catches: pd.DataFrame, pcr: pd.DataFrame, stated: object
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The tables' real samples, and notes on the rest. `stated` names further controls.

    Controls do not enter the likelihood: most never met the field's contamination, so they would
    understate `p10`, and their results may be in its prior already.
    """
    names = [] if stated is None or stated is False else values_of(stated)
    sites = _cells(pcr, "site").unique()
    for name in names:
        if folded(name) not in map(folded, sites):
            raise MetapriorError(f"`pcr` has no site {name!r}. {suggestion(name, sites)}")
    in_catches, in_pcr = _marks(catches, names), _marks(pcr, names)
    if stated is None:
        _refuse_unclear(catches[in_catches == ""], pcr[in_pcr == ""])
    if (odd := (in_catches != "") & (_numbers(catches, "count") > 0)).any():
        raise MetapriorError(
            f"{in_catches[odd].iloc[0]!r} marks a control, yet it has a catch in row "
            f"{odd.idxmax() + 1}. Correct the catch, or give a real site another name."
        )
    if (in_pcr != "").all() or (in_catches != "").all():
        raise MetapriorError("Every sample in a table is a control. Add those of the sites.")
    return catches[in_catches == ""], pcr[in_pcr == ""], _notes(pcr, in_pcr, in_catches)


def _marks(table: pd.DataFrame, stated: Iterable[object]) -> pd.Series:
    """The text that marks each row as a control, or else ''."""
    sites = _cells(table, "site")
    marks = sites.where(sites.map(folded).isin(set(map(folded, stated))), "")
    for name in ("site", *extra_columns(table)):
        cells = _cells(table, name)
        if re.fullmatch(REMARKS, words(name)):
            # A remark such as "field blank was positive" is about a real sample.
            found = _matches(cells, rf"^({WHOLE})$")
        elif name == "site":
            found = _matches(cells, rf"\b({PHRASE})\b|^({WHOLE}|{_SIGN})$")
        elif _names_a_control(name):
            continue
        else:
            found = _matches(cells, rf"\b({PHRASE})\b|^({WHOLE})$")
        marks = marks.mask(found & (marks == ""), cells)
    return marks


def _names_a_control(column: str) -> bool:
    """As `blank_id` does: it says which control goes with a sample, not that the sample is one."""
    return bool(re.search(rf"\b({PHRASE}|{_BLANK}) (id|no|number|code)$", words(column)))


def _refuse_unclear(catches: pd.DataFrame, pcr: pd.DataFrame) -> None:
    """A name that may be a control's passes as a site's only if catches show a real place."""
    sites, fished = _cells(pcr, "site").map(folded), _cells(catches, "site").map(folded)
    occupied = sites.isin(fished[_numbers(catches, "count") > 0])
    for name in ("site", *extra_columns(pcr)):
        if not re.search(DESCRIBES_SAMPLE, words(name)) or _names_a_control(name):
            continue
        cells = _cells(pcr, name)
        hinted, initials = _matches(cells, rf"\b({HINT})\b"), _matches(cells, rf"\b({INITIALS})$")
        # What holds for only some of a site's samples is not the name of the place.
        place = (hinted | initials).groupby(sites).transform("all")
        unclear = (hinted & ~(place & occupied)) | (initials & ~(place & sites.isin(fished)))
        if unclear.any():
            raise MetapriorError(
                f"{cells[unclear].iloc[0]!r}, under {name!r} in row {unclear.idxmax() + 1} of "
                "`pcr`, may be a control, and a control is not a site. Take such rows out, or list "
                "the sites that are controls, as in controls=['FB1'], or controls=[] for none."
            )


def _notes(pcr: pd.DataFrame, in_pcr: pd.Series, in_catches: pd.Series) -> list[str]:
    notes = []
    if (found := in_pcr != "").any():
        results = pd.DataFrame({name: _numbers(pcr, name) for name in ("positives", "replicates")})
        totals = results[found].groupby(in_pcr[found], sort=False).sum()
        each = [f"{name} ({hits:g} of {n:g} positive)" for name, hits, n in totals.itertuples()]
        notes.append(
            f"Left out {counted(int(found.sum()), 'control')}: {listed(each)}. Field blanks give a "
            "prior, as in p10=mp.elicit('Beta', events=1, n=150)."
        )
    if rows := int((in_catches != "").sum()):
        notes.append(f"Left out {counted(rows, 'row')} of controls from the catches.")
    return notes


def _cells(table: pd.DataFrame, name: str) -> pd.Series:
    column = column_named(table, name).astype(object)
    return column.map(text_of, na_action="ignore").astype("str").fillna("").str.strip()


def _numbers(table: pd.DataFrame, name: str) -> pd.Series:
    return pd.Series(read_numbers(column_named(table, name)).values, table.index)


def _matches(cells: pd.Series, pattern: str) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    found = np.array([bool(re.search(pattern, words(cell))) for cell in distinct], bool)
    return pd.Series(found[codes], cells.index)
