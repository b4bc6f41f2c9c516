"""The tables of a FishBase release, from a server or a folder."""

import os
import re
from hashlib import blake2b
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import requests
from requests.adapters import HTTPAdapter, Retry
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from metaprior.common.errors import MetapriorError
from metaprior.common.files import expanded
from metaprior.tables import limits
from metaprior.tables.labels import matching_columns

PUBLISHED = "https://data.source.coop/cboettig/fishbase/fb/v{release}/parquet"
LATEST = "26.06"
RELEASE = r"\d\d\.\d\d"
RETRIES = 3
BACKOFF = 0.5

# Each table's columns of numbers, then of text. A column that ends in "?" may be absent.
TABLES = {
    "families": ("FamCode", "Family Order Class"),
    "species": (
        "SpecCode FamCode Length LengthFemale?",
        "Genus Species FBname? LTypeMaxM LTypeMaxF?",
    ),
    "popll": ("SpecCode a b", "Length1 Length2 Sex?"),
    "maturity": (
        "autoctr SpecCode MaturityRefNo Lm LengthMatMin? LengthMatMin2? LengthMatRef? "
        "tm AgeMatMin? AgeMatMin2? AgeMatRef?",
        "Type1 Sex Locality? C_Code?",
    ),
    "popgrowth": (
        "autoctr SpecCode PopGrowthRef Loo K M MRef?",
        "Type Sex GrowthEnviron Auxim Mquality? MethodM? Locality? C_Code?",
    ),
}


class Snapshot(NamedTuple):
    release: str
    tables: dict[str, pd.DataFrame]


def read_snapshot(
    source: str | os.PathLike | None, release: str | None, timeout: float, *, progress: bool
) -> Snapshot:
    """`source` is a folder or a URL that holds `species.parquet` and the rest."""
    if release is not None and not re.fullmatch(RELEASE, release := str(release).removeprefix("v")):
        raise MetapriorError(f"A release is a year and a month, such as {LATEST}, not {release!r}.")
    if not timeout > 0:
        raise MetapriorError(f"The time-out is a number of seconds above 0, not {timeout!r}.")
    place = PUBLISHED.format(release=release or LATEST) if source is None else os.fspath(source)
    named = re.findall(rf"\bv({RELEASE})\b", place)
    if release and named and named[-1] != release:
        raise MetapriorError(f"{place} is release {named[-1]}, not {release}. Give one of the two.")
    if re.match("https?://", place, re.IGNORECASE):
        files = _downloaded(place.rstrip("/"), timeout, progress=progress)
    else:
        folder = expanded(place)
        files = {name: limits.file_bytes(folder / f"{name}.parquet") for name in TABLES}
    digest = blake2b(b"".join(files.values()), digest_size=4).hexdigest()
    release = release or (named[-1] if named else f"snapshot {digest}")
    return Snapshot(release, {name: _table(name, content) for name, content in files.items()})


def _downloaded(base: str, timeout: float, *, progress: bool) -> dict[str, bytes]:
    # A server may ask for a wait of hours, so Retry-After is not followed.
    retry = Retry(
        RETRIES,
        backoff_factor=BACKOFF,
        status_forcelist=(429, 500, 502, 503, 504),
        respect_retry_after_header=False,
    )
    columns = (*Progress.get_default_columns()[:2], DownloadColumn())
    bars = Progress(*columns, console=Console(stderr=True), disable=not progress)
    with requests.Session() as session, bars:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        return {name: _fetched(session, f"{base}/{name}.parquet", timeout, bars) for name in TABLES}


def _fetched(session: requests.Session, url: str, timeout: float, bars: Progress) -> bytes:
    task = bars.add_task(url.rpartition("/")[2], total=None)
    content = bytearray()
    try:
        with session.get(url, timeout=timeout, stream=True) as response:
            response.raise_for_status()
            bars.update(task, total=response.raw.length_remaining)
            for piece in response.iter_content(2**16):
                content += piece
                limits.check_size(len(content), limits.FILE_BYTES, url)
                bars.advance(task, len(piece))
    except requests.RequestException as error:
        raise MetapriorError(
            f"Cannot download {url}: {_cause(error, timeout)}. The registry is unchanged. Try "
            "again, or fetch the files yourself and give their folder with --from."
        ) from None
    return bytes(content)


def _cause(error: requests.RequestException, timeout: float) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        answer = f"{error.response.status_code} {error.response.reason}"
        return f"the server answered {answer}, so check the release and the address"
    if isinstance(error, requests.exceptions.RetryError):
        return f"the server failed {RETRIES + 1} times"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut short"
    if "timed out" in str(error):
        return f"it timed out after {timeout:g} s without an answer"
    return "the connection was refused" if "refused" in str(error) else str(error)


def _table(name: str, content: bytes) -> pd.DataFrame:
    """The columns that we use, under our spelling: releases differ in letter case and in types."""
    numbers, texts = (names.split() for names in TABLES[name])
    columns = {}
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        for wanted in numbers + texts:
            column = wanted.rstrip("?")
            found = matching_columns(file.schema_arrow.names, column)[:1]
            if not found and wanted == column:
                raise MetapriorError(
                    f"{name}.parquet has no column {column!r}. Use a whole FishBase release."
                )
            cells = file.read(found)[0] if found else pa.nulls(file.metadata.num_rows)
            if wanted in numbers:
                # By way of text, a 32-bit 28.39 stays 28.39.
                cells = cells.cast(pa.string()) if cells.type == pa.float32() else cells
                columns[column] = cells.cast(pa.float64()).to_pandas()
            else:
                columns[column] = cells.cast(pa.string()).to_pandas().str.strip().replace("", None)
    except (pa.ArrowException, OSError) as error:
        raise MetapriorError(
            f"{name}.parquet is cut short, or is not FishBase's table ({error}). Fetch it again."
        ) from None
    return pd.DataFrame(columns)
