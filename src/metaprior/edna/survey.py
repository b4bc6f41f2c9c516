"""Long tables of catches and PCR results, checked and matched by site."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metaprior.common.arguments import LARGEST_COUNT
from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError, counted, listed, suggestion
from metaprior.formula.specification import as_table
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns, text_of
from metaprior.tables.numbers import read_numbers
from metaprior.tables.read import read_studies

type Table = pd.DataFrame | str | os.PathLike

MOST_SITES = 5_000
MOST_GEARS = 50


@dataclass(frozen=True, eq=False)
class Survey:
    sites: tuple[str, ...]
    gears: tuple[str, ...]
    """The first is the one whose expected catch is `mu`."""
    catches: pd.DataFrame
    """A row a sample: site and gear as positions in `sites` and `gears`, count and effort."""
    pcr: pd.DataFrame
    """A row a sample: site, positives and replicates."""

    def totals(self, samples: pd.DataFrame, column: str | None = None) -> Floats:
        """The sum of a column at each site, or else the number of samples there."""
        weights = None if column is None else samples[column]
        return np.bincount(samples["site"], weights, len(self.sites)).astype(float)

    @property
    def paired(self) -> np.ndarray:
        """True for the sites that have traditional samples too."""
        return self.totals(self.catches) > 0

    @property
    def catch_rate(self) -> float:
        """The first gear's catch for a unit of effort, over all sites."""
        first = self.catches[self.catches["gear"] == 0]
        return float(first["count"].sum() / first["effort"].sum())

    @property
    def least_catch(self) -> float:
        return float(self.catches["count"][self.catches["count"] > 0].min())


def table_of(given: Table, name: str, columns: tuple[str, ...]) -> pd.DataFrame:
    """With its rows numbered from 0, so that messages can name them after some are left out."""
    table = read_studies(given) if isinstance(given, str | os.PathLike) else as_table(given)
    # A level of the index may be the site, or a species or year that must not go unseen.
    levels = [n for n in table.index.names if n is not None and not matching_columns(table, n)]
    table = table.reset_index(levels).reset_index(drop=True)
    table.columns = table.columns.map(str)
    for column in columns:
        if not matching_columns(table.columns, column):
            raise MetapriorError(
                f"The table `{name}` has no column {column!r}, only {listed(list(table.columns))}. "
                f"It needs {listed(columns)}. For site-by-sample matrices, use "
                "mp.edna.from_matrices."
            )
    if table.empty:
        raise MetapriorError(f"The table `{name}` has no rows.")
    return table


def read_survey(
    catches: pd.DataFrame, pcr: pd.DataFrame, *, whole: bool, reference_gear: object = None
) -> Survey:
    pcr_site, sites = labels_in(pcr, "site", "pcr")
    if len(sites) > MOST_SITES:
        raise MetapriorError(
            f"There are {len(sites):,} sites, and the limit is {MOST_SITES:,}. Fit by region."
        )
    codes, fished = labels_in(catches, "site", "catches")
    advice = "Every site needs eDNA samples, though it may lack catches."
    catch_site = positions(fished, sites, "has catches but is not in `pcr`", advice)[codes]

    at_catch, at_pcr = np.array(fished)[codes], np.array(sites)[pcr_site]
    count = _amounts(catches, "count", at_catch, whole=whole)
    effort: Floats = np.ones(len(catches))
    if matching_columns(catches.columns, "effort"):
        effort = _amounts(catches, "effort", at_catch, whole=False)
        _refuse(catches, effort == 0, at_catch, "a sample with an effort of 0. Take that row out")
    positives = _amounts(pcr, "positives", at_pcr)
    replicates = _amounts(pcr, "replicates", at_pcr)
    _refuse(pcr, replicates == 0, at_pcr, "a sample with 0 replicates. Take that row out")
    swapped = "more positives than replicates. Correct it, or see whether the columns are swapped"
    _refuse(pcr, positives > replicates, at_pcr, swapped)
    gear, gears = _gears(catches, reference_gear)
    if not count.any():
        raise MetapriorError(
            "Every catch is 0, so eDNA cannot be scaled to catches. Add sites where the species "
            "was caught."
        )
    if not (totals := np.bincount(gear, count)).all():
        raise MetapriorError(
            f"Gear {gears[totals.argmin()]!r} caught nothing, so it cannot be scaled to the "
            "others. Take its rows out."
        )
    return Survey(
        tuple(sites),
        tuple(gears),
        pd.DataFrame({"site": catch_site, "gear": gear, "count": count, "effort": effort}),
        pd.DataFrame({"site": pcr_site, "positives": positives, "replicates": replicates}),
    )


def labels_in(table: pd.DataFrame, column: str, name: str) -> tuple[Integers, list[str]]:
    """Each row's label as a code, and the labels as text."""
    codes, levels = levels_of(column_named(table, column))
    if (codes < 0).any():
        row = table.index[codes.argmin()] + 1
        raise MetapriorError(f"In `{name}`, {column!r} is blank in row {row}. Fill it in.")
    return codes, [text_of(level) for level in levels]


def positions(sites: list[str], among: list[str], fault: str, advice: str) -> Integers:
    """Where each of `sites` stands in `among`."""
    known = {folded(site): place for place, site in enumerate(among)}
    if missing := [site for site in sites if folded(site) not in known]:
        wanted = set(map(folded, sites))
        spare = [site for site in among if folded(site) not in wanted]
        hint = f" {suggestion(missing[0], spare)}" if spare else ""
        others = f" So it is with {listed(missing[1:])}." if missing[1:] else ""
        raise MetapriorError(f"Site {missing[0]!r} {fault}.{hint}{others} {advice}")
    return np.array([known[folded(site)] for site in sites])


def _amounts(table: pd.DataFrame, name: str, sites: np.ndarray, *, whole: bool = True) -> Floats:
    column = column_named(table, name)
    values, text, ambiguous = read_numbers(column)
    blank = "Enter 0 if there was nothing, or take the row out if no sample was taken"
    if name == "effort":
        blank = "Fill it in, or take the row out"
    fraction = "It must be a whole number"
    if name == "count":
        fraction += "; for continuous catches, use family='gamma'"
    for bad, fix in (
        (text, "Enter a plain number"),
        (ambiguous, "Its mark could set off decimals or thousands, so write it another way"),
        (np.isnan(values), blank),
        (values < 0, "It cannot be negative"),
        (values > LARGEST_COUNT, f"It may be at most {LARGEST_COUNT:,}"),
        (whole & (values != np.round(values)), fraction),
    ):
        cell = column.iloc[bad.argmax()]
        shown = "a blank" if pd.isna(cell) else repr(str(cell).removesuffix(".0")[:80])
        _refuse(table, bad, sites, f"{shown} under {name!r}. {fix}")
    return values


def _refuse(table: pd.DataFrame, bad: np.ndarray, sites: np.ndarray, fault: str) -> None:
    if bad.any():
        first, *others = pd.unique(sites[bad]).tolist()
        row = table.index[bad.argmax()] + 1
        also = f" The same holds at {counted(len(others), 'more site')}: {listed(others)}."
        raise MetapriorError(f"Site {first!r} (row {row}) has {fault}.{also if others else ''}")


def _gears(catches: pd.DataFrame, reference: object) -> tuple[Integers, list[str]]:
    """Sorted, so that the order of the rows cannot change what `mu` means."""
    if not matching_columns(catches.columns, "gear"):
        catches = catches.assign(gear="traditional")
    codes, gears = labels_in(catches, "gear", "catches")
    if len(gears) > MOST_GEARS:
        raise MetapriorError(
            f"There are {len(gears):,} gears, and the limit is {MOST_GEARS}. 'gear' is the kind of "
            "trap or net, not the single one."
        )
    column = column_named(catches, "gear")
    if not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind not in "iuf":
        column = column.map(folded)
    keys = column.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
    order = keys.sort_values().index.tolist()
    if reference is not None:
        if folded(reference) not in map(folded, gears):
            raise MetapriorError(f"There is no gear {reference!r}. {suggestion(reference, gears)}")
        order.sort(key=lambda code: folded(gears[code]) != folded(reference))
    return np.argsort(order)[codes], [gears[code] for code in order]
