"""eDNAjoint's matrices, with a row a site and a column a sample, as long tables."""

import os
import re
from typing import Any, Unpack

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, counted
from metaprior.edna.extra_columns import CONTROL, REMARKS, SPECIES, words
from metaprior.tables.labels import folded, matching_columns, text_of
from metaprior.tables.numbers import NO_NUMBER, read_numbers
from metaprior.tables.options import ReadOptions
from metaprior.tables.read import read_matrix

type Matrix = Any
"""A DataFrame, a two-dimensional array, or the path of a CSV file or a workbook."""

# What stands over a column of site names, after R, pandas or a person wrote it.
CORNERS = r"|sites?|site[_ ]id|id|station|location|unnamed: 0|\.\.\.1|study"
MARGIN = r"(grand |sub ?)?totals?|sum|summe|gesamt|mean|average|median|overall"
"""What a sheet adds beside or below a matrix."""


def from_matrices(
    count: Matrix,
    pcr_k: Matrix,
    pcr_n: Matrix,
    count_type: Matrix | None = None,
    site_cov: Matrix | None = None,
    **options: Unpack[ReadOptions],
) -> dict[str, pd.DataFrame]:
    """The tables for `joint_model(**tables)`, from the matrices that eDNAjoint takes.

    Each matrix has a row for each site, in one order, and NA where there was no sample. It is a
    DataFrame, an array, or a file as R's `write.csv` saves it. Sites take their row names, or else
    the numbers from 1.

    Args:
        count: The catch in each traditional sample. A row of NA is a site with eDNA only.
        pcr_k: The positive replicates of each water sample.
        pcr_n: The replicates of each water sample.
        count_type: The gear of each traditional sample.
        site_cov: The covariates, with a named column for each.
        options: Those of `mp.read_studies`, such as `sep` and `missing`, for every file.

    Examples:
        >>> tables = mp.edna.from_matrices([[0, 2], [4, np.nan]], [[1], [3]], [[3], [3]])
        >>> tables["catches"]["count"].tolist()
        [0.0, 2.0, 4.0]
    """
    given = {"pcr_n": pcr_n, "pcr_k": pcr_k, "count": count, "count_type": count_type}
    frames = {
        name: _samples(_read(matrix, name, options), name)
        for name, matrix in given.items()
        if matrix is not None
    }
    if site_cov is not None:
        frames["site_cov"] = _named(_read(site_cov, "site_cov", options))
    notes = [f"{name}: {note}" for name in frames for note in frames[name].attrs.get("notes", ())]
    frames = _aligned(frames)
    tables = {
        "catches": _long(frames, {"count": "count", "count_type": "gear"}),
        "pcr": _long(frames, {"pcr_k": "positives", "pcr_n": "replicates"}),
    }
    if site_cov is not None:
        tables["covariates"] = frames["site_cov"].reset_index()
        tables["covariates"].attrs = {}
    if notes:
        tables["catches"].attrs["notes"] = notes
    return tables


def _read(matrix: Matrix, name: str, options: ReadOptions) -> pd.DataFrame:
    if isinstance(matrix, str | os.PathLike):
        return read_matrix(matrix, **options)
    try:
        return pd.DataFrame(matrix)
    except (TypeError, ValueError):
        raise MetapriorError(f"`{name}` must be a matrix with a row a site.") from None


def _samples(matrix: pd.DataFrame, name: str) -> pd.DataFrame:
    """With any site names as the index, and a column a sample."""
    frame = _named(matrix.loc[:, [not re.fullmatch(REMARKS, words(label)) for label in matrix]])
    # Beside numbered samples, a column without a number holds site names if it is the first.
    numbered = [bool(re.search(r"\d", str(label))) for label in frame.columns]
    if any(numbered) and not numbered[0] and isinstance(frame.index, pd.RangeIndex):
        frame = _indexed(frame, frame.columns[0])
    margins = [label for label in frame.index if re.fullmatch(MARGIN, words(label))]
    if odd := _no_samples(frame.columns.tolist()) + margins:
        raise MetapriorError(
            f"`{name}` has {odd[0]!r}, which is no site, and no sample like the others. Remove it. "
            "A matrix holds one species on one occasion, in columns such as 1, 2, 3."
        )
    return frame


def _no_samples(labels: list) -> list:
    """Samples are named alike, as trap1 and trap2 are. Years, totals and blanks are no samples."""

    def stem(label: object) -> tuple[bool, list[str]]:
        named = [word for word in words(label).split() if len(word) > 1]
        return bool(re.search(r"\d", str(label))), named

    def is_other(label: object) -> bool:
        year = re.search(r"(?<!\d)(19|20)\d\d(?!\d)", str(label))
        # Samples that are numbered from 1 pass through the years' numbers at 1900.
        other_year = year is not None and year[0] not in str(labels[0]) and len(labels) < 1900
        told = re.search(f"^({MARGIN})$|{CONTROL}|{SPECIES}|effort|year", words(label))
        return bool(other_year or told)

    unlike = []
    if any(stem(label)[0] for label in labels):
        unlike = [label for label in labels if stem(label) != stem(labels[0])]
    return unlike + [label for label in labels if is_other(label)]


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """With any column of site names as the index."""
    first = [column for column in frame.columns[:1] if re.fullmatch(CORNERS, folded(column))]
    found = matching_columns(frame.columns, "site") or first
    return _indexed(frame, found[0]) if found else frame


def _indexed(frame: pd.DataFrame, column: object) -> pd.DataFrame:
    place = list(frame.columns).index(column)
    others = frame.iloc[:, np.arange(frame.shape[1]) != place]
    return others.set_axis(pd.Index(frame.iloc[:, place].tolist()))


def _aligned(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Every frame with the same sites as its index."""
    # An empty row is a site without catches if the sites add up so, and otherwise just a gap.
    size = len(_without_gaps(frames["pcr_n"]))
    sites: list | None = None
    aligned = {}
    for name, whole in frames.items():
        aligned[name] = frame = whole if len(whole) == size else _without_gaps(whole)
        if len(frame) != size:
            raise MetapriorError(
                f"`{name}` has {counted(len(frame), 'site')} and `pcr_n` has {size}, so site "
                f"{min(len(frame), size) + 1} has no match. Give every site a row in each matrix, "
                "filled with NA where it has no samples."
            )
        if frame.index.hasnans:
            raise MetapriorError(
                f"In `{name}`, site {frame.index.isna().argmax() + 1} has no name. Fill it in."
            )
        own = list(map(folded, frame.index))
        if any(own == [str(i + first) for i in range(size)] for first in (0, 1)):
            continue
        sites = sites or frame.index.tolist()
        for site, other, twice in zip(sites, own, pd.Index(own).duplicated(), strict=True):
            if folded(site) != other or twice:
                raise MetapriorError(
                    f"In the row of site {site!r}, `{name}` has {'it again' if twice else other}. "
                    "Give each site one row, in the same order in every matrix."
                )
    index = pd.Index(sites or range(1, size + 1), name="site")
    return {name: frame.set_axis(index) for name, frame in aligned.items()}


def _without_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    kept = frame[~np.isin(np.arange(len(frame)), frame.attrs.get("empty_rows", ()))]
    return kept.reset_index(drop=True) if isinstance(frame.index, pd.RangeIndex) else kept


def _long(frames: dict[str, pd.DataFrame], columns: dict[str, str]) -> pd.DataFrame:
    names = [name for name in columns if name in frames]
    sites, width = frames[names[0]].index, max(frames[name].shape[1] for name in names)
    table = pd.DataFrame({"site": sites.repeat(width)})
    for name in names:
        frame = frames[name].set_axis(range(frames[name].shape[1]), axis=1)
        cells = pd.Series(frame.reindex(columns=range(width)).to_numpy(dtype=object).ravel())
        cells = cells.mask(cells.map(folded).isin(NO_NUMBER))
        values, text, ambiguous = read_numbers(cells)
        # Cells that are no numbers stay, for `joint_model` to name their site.
        table[columns[name]] = cells if (text | ambiguous).any() else values
    filled = table.iloc[:, 1:].notna().to_numpy()
    # A gear noted for a sample that has no catch loses nothing.
    taken = filled[:, 0] if "count" in names else filled.any(axis=1)
    if (odd := taken & ~filled.all(axis=1)).any():
        site, sample = divmod(int(odd.argmax()), width)
        raise MetapriorError(
            f"Sample {sample + 1} of site {text_of(sites.tolist()[site])!r} is in only one of "
            f"`{names[0]}` and `{names[1]}`. Fill it in, or make it NA in both."
        )
    return table[taken].reset_index(drop=True)
