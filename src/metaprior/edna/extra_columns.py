"""The columns that the model does not read. Those that would change it are refused.

The model pools a site's samples, as one species on one occasion. So a column that tells them apart
is refused, whatever its name, unless it only labels them. One that is the same throughout each
site describes the place, and is refused only if its name shows that it bears on the samples.
"""

import re
from collections.abc import Collection, Hashable, Iterable

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.tables.labels import column_named, folded, levels_of, text_of

READ = frozenset({"site", "gear", "count", "effort", "positives", "replicates"})
# Traps are set on successive days, and water is drawn before or after them.
DAYS_OF_ONE_VISIT = 31

# These match `words(name)`.
SPECIES = r"\b(species|spp?|taxon|taxa|target|organism|genus|(scientific|common|latin) ?name)\b"
OCCASION = r"\b(year|yr|season|month|week|visit|occasion|period|round|campaign|survey|trip)\b"
DATE = r"\b(date|datetime|timestamp|day|doy|time)\b"
EFFORT = (
    r"effort|\b(soak|duration|hours?|hrs?|h|minutes?|mins?|seconds|nights?|days|area|swept|distance"
    r"|volume|vol|lit(re|er)s|ml|traps|nets|pots|hooks|hauls|tows|sets|passes|exposure|offset"
    r"|(tow|net|transect|reach|haul) (length|time)|(fishing|filter|search) time|samples|visits)\b"
    r"|^(n|replicates)$"
)
METHOD = (
    r"gear|\b(method|protocol|device|equipment|mesh|bait|assay|marker|primers?|locus|kit|pore"
    r"|lab|laboratory|(count|trap|net|sample|filter) ?type)\b|^(traps?|nets?)$"
)
CONTROL = r"\b(blank|control|ntc)\b"
REMARKS = r"(\w+ )?(notes?|comments?|remarks?)"
BYSTANDERS = (
    r"observers?|recorder|collector|technician|analyst|crew|initials|lat|latitude|lon|long|lng"
    r"|longitude|easting|northing|((mean|average) )?(ct|cq)( (mean|value))?|copies|concentration"
)
"""Who took a sample and just where, and what else the laboratory measured in it."""
SERIAL = (
    r"((sample|water|edna|pcr|field|replicate|rep|trap|net|pot|set|haul|tow|bottle|tube|filter|well"
    r"|plate|record|row|index|unnamed|column [a-z]|study|id|no|nr|num|number|code|name|label) ?)*"
)

ONE_SPECIES = "The model is for one species: keep the rows of one"
ONE_OCCASION = (
    "A site has one catch rate: fit one occasion, or give each occasion at a site a site name of "
    "its own"
)
AS_COVARIATE = (
    "The sensitivity of eDNA varies only by site: keep the samples of one kind, or give a value "
    "for each site in `covariates`, and put it in the formula"
)
NO_CONTROLS = "A control is not a sample of a site: take those rows out"
UNKNOWN = "The model pools a site's samples: keep those that it should pool"
NEVER_VARIES = (
    (SPECIES, {"catches": ONE_SPECIES, "pcr": ONE_SPECIES}),
    (CONTROL, {"catches": NO_CONTROLS, "pcr": NO_CONTROLS}),
    (EFFORT, {"catches": "If it is the effort of a sample, name it 'effort'", "pcr": AS_COVARIATE}),
    (METHOD, {"catches": "Name it 'gear' if it tells the gears apart", "pcr": AS_COVARIATE}),
)
"""Columns that may not vary even from site to site, with the advice for each table."""


def words(label: object) -> str:
    """A label's words in lower case, with no digits or signs: 'soakTime_2' is 'soak time'."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", str(label))
    return " ".join(re.findall(r"[^\W\d_]+", folded(spaced)))


def extra_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if folded(name) not in READ]


def without_ignored(
    tables: dict[str, pd.DataFrame], ignore: Iterable[Hashable]
) -> dict[str, pd.DataFrame]:
    known = [name for table in tables.values() for name in table.columns]
    for name in ignore:
        if folded(name) not in map(folded, known):
            raise MetapriorError(f"No table has a column {name!r}. {suggestion(name, known)}")
    dropped = set(map(folded, ignore)) - {"site", "count", "positives", "replicates"}
    return {
        name: table.loc[:, [folded(column) not in dropped for column in table.columns]]
        for name, table in tables.items()
    }


def check_columns(
    catches: pd.DataFrame,
    pcr: pd.DataFrame,
    covariates: pd.DataFrame | None,
    in_formula: Collection[str],
) -> list[str]:
    """Refuse a column that would change the model. The notes name the others that vary."""
    modelled, notes = set(map(folded, in_formula)), []
    for title, table, read in (
        ("catches", catches, {"site", "gear", "count", "effort"}),
        ("pcr", pcr, {"site", "positives", "replicates"}),
    ):
        names = [name for name in table.columns if folded(name) not in read]
        varying = [name for name in names if _varies(column_named(table, name))]
        for name in varying:
            _check_column(table, title, name, folded(name) in modelled)
        if unused := [name for name in varying if folded(name) not in modelled]:
            notes.append(f"Columns of {title} that are not used: {listed(unused)}.")
    _check_pairing(catches, pcr)
    if covariates is not None:
        _check_covariates(covariates, modelled)
    return notes


def _check_column(table: pd.DataFrame, title: str, name: str, modelled: bool) -> None:
    column, sites, said = column_named(table, name), _sites(table), words(name)
    if re.fullmatch(f"{REMARKS}|{BYSTANDERS}", said) or _is_serial(column):
        return
    advice = next((by[title] for pattern, by in NEVER_VARIES if re.search(pattern, said)), None)
    if advice and not (modelled and title == "pcr" and _first_mixed(column, sites) is None):
        raise _refusal(f"In `{title}`, {name!r} has the values {_values(column)}", name, advice)
    if re.search(DATE, said) and _one_visit(column, sites):
        return
    if (site := _first_mixed(column, sites)) is not None:
        advice = ONE_OCCASION if re.search(f"{OCCASION}|{DATE}", said) else UNKNOWN
        found = f"In `{title}`, {name!r} has the values {_values(column[sites == site])}"
        raise _refusal(f"{found} at site {site!r}", name, advice)


def _check_pairing(catches: pd.DataFrame, pcr: pd.DataFrame) -> None:
    """A site's catches and its water samples must be of one species, on one occasion."""
    sites = pd.concat([_sites(catches), _sites(pcr)], ignore_index=True).map(folded)
    for name in extra_columns(catches):
        said = words(name)
        if folded(name) not in map(folded, pcr.columns):
            continue
        if not re.search(f"{SPECIES}|{OCCASION}|{DATE}", said) or re.search(EFFORT, said):
            continue
        both = [column_named(table, name).astype(object) for table in (catches, pcr)]
        column = pd.concat(both, ignore_index=True)
        if re.search(DATE, said) and _one_visit(column, sites):
            continue
        if (site := _first_mixed(column, sites)) is not None:
            advice = ONE_SPECIES if re.search(SPECIES, said) else ONE_OCCASION
            found = f"`catches` and `pcr` differ in {name!r} at site {site!r}"
            raise _refusal(f"{found} ({_values(column[sites == site])})", name, advice)


def _check_covariates(table: pd.DataFrame, modelled: Collection[str]) -> None:
    """The formula chooses among covariates, but these two are not about eDNA's sensitivity."""
    for name in table.columns:
        if folded(name) in modelled or not _varies(column_named(table, name)):
            continue
        found = f"In `covariates`, {name!r} has the values {_values(column_named(table, name))}"
        if words(name) in ("species", "taxon"):
            raise _refusal(found, name, ONE_SPECIES)
        if "effort" in words(name):
            raise _refusal(found, name, "Give each sample's effort in `catches`, as 'effort'")


def _is_serial(column: pd.Series) -> bool:
    """Whether the column only numbers or names the samples."""
    cells = column.dropna().astype(object).map(text_of).astype("str")
    if re.fullmatch(SERIAL, words(column.name)):
        numbered = cells.str.contains(r"\d").all()
        measured = column.dtype.kind == "f" and (column % 1 > 0).any()
        return bool(numbered or cells.str.len().max() == 1 or cells.is_unique) and not measured
    return bool(re.search(r"\b(id|barcode)$", words(column.name)) and cells.is_unique)


def _one_visit(column: pd.Series, sites: pd.Series) -> bool:
    """Whether each site's dates, days or clock times lie close together."""
    cells = column.dropna().astype(object).map(text_of).astype("str")
    if cells.str.fullmatch(r"\d{1,5}(\.\d*)?").all():
        # A number under "time" is a duration or an occasion.
        readings = [] if "time" in words(column.name) else [cells.astype(float)]
    else:
        # 01/06 and 03/06 are two days apart or two months, and only the first is a visit.
        dates = (
            pd.to_datetime(cells, errors="coerce", format="mixed", dayfirst=first, utc=True)
            for first in (False, True)
        )
        readings = [(found - found.min()).dt.days for found in dates if found.notna().all()]
    spans = (days.groupby(sites).agg(np.ptp).max() for days in readings)
    return any(span <= DAYS_OF_ONE_VISIT for span in spans)


def _sites(table: pd.DataFrame) -> pd.Series:
    codes, levels = levels_of(column_named(table, "site"))
    return pd.Series(np.array([*map(text_of, levels), ""])[codes], table.index)


def _varies(column: pd.Series) -> bool:
    """A blank counts as a value, since a sheet may mark only the rows that differ."""
    return len(set(levels_of(column)[0])) > 1


def _first_mixed(column: pd.Series, sites: pd.Series) -> str | None:
    kinds = pd.Series(levels_of(column)[0], column.index).groupby(sites, sort=False).nunique()
    return str(kinds.idxmax()) if kinds.max() > 1 else None


def _values(column: pd.Series) -> str:
    codes, levels = levels_of(column)
    shown = [text_of(level)[:40] for level in levels]
    return listed([*shown, "a blank"] if (codes < 0).any() else shown, 4)


def _refusal(found: str, name: str, advice: str) -> MetapriorError:
    return MetapriorError(f"{found}. {advice}. If it does not matter, give ignore=[{name!r}].")
