"""Files whose columns have names and types already: Parquet, Stata and SPSS."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from metaprior.common.errors import MetapriorError
from metaprior.tables import limits
from metaprior.tables.labels import folded, text_of
from metaprior.tables.numbers import NO_NUMBER, are_whole
from metaprior.tables.options import Stated, option
from metaprior.tables.raw_table import RawTable, lettered, named_columns

PARQUET = re.compile(b"PAR1")
# Up to Stata 12: the format's number, the order of bytes, and a 1.
STATA = re.compile(rb"<stata_dta>|[\x68\x69\x6c\x6e-\x73][\x01\x02]\x01")
SPSS = re.compile(rb"\$FL[23]")


def raw_table_of(table: pd.DataFrame, stated: Stated, notes: Sequence[str] = ()) -> RawTable:
    """A column named '' holds row names."""
    block = lettered(stated.columns)
    places = [i for i in range(table.shape[1]) if block is None or i in block]
    if not len(table) or not places:
        raise MetapriorError("It has no studies. It needs columns, and a row a study.")
    names = [" ".join(str(table.columns[i]).split()) for i in places]
    columns = [table.iloc[:, i].reset_index(drop=True) for i in places]
    rows = np.arange(1, len(table) + 1)
    return RawTable(named_columns(names, places, columns), rows, notes=tuple(notes))


def parquet_table(content: bytes, stated: Stated) -> RawTable:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        _check_size(about.num_rows, about.num_columns, size)
        table = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise MetapriorError(f"It cannot be read as Parquet ({error}). Save it again.") from None
    return raw_table_of(table.reset_index(drop=table.index.names == [None]), stated)


def stata_or_spss_table(content: bytes, stated: Stated) -> RawTable:
    """Values that the file declares missing, such as Stata's .a, come as blanks."""
    import pyreadstat

    stata = STATA.match(content)
    read = pyreadstat.read_dta if stata else pyreadstat.read_sav
    try:
        _, about = read(io.BytesIO(content), metadataonly=True, encoding=stated.encoding)
        columns, width = len(about.column_names), sum(about.variable_storage_width.values())
        rows = about.number_rows or 0
        _check_size(rows, columns, rows * width)
        # SPSS need not say how many rows follow, so stop just past the most that are allowed.
        most = min(
            limits.ROWS, limits.CELLS // max(columns, 1), limits.UNPACKED_BYTES // max(width, 1)
        )
        table, about = read(io.BytesIO(content), encoding=stated.encoding, row_limit=most + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise MetapriorError(
            f"It cannot be read as a file of {'Stata' if stata else 'SPSS'} ({error}). Save it "
            f"again; or, if its letters are the cause, give {option('encoding')}."
        ) from None
    _check_size(len(table), columns, len(table) * width)
    for name in table.columns:
        if about.readstat_variable_types[name] == "float":
            # Stata keeps 0.2 in single precision, where it is 0.200000003.
            table[name] = table[name].to_numpy(np.float32).astype(str).astype(float)
        table[name] = labelled(table[name], about.variable_value_labels.get(name, {}))
    return raw_table_of(table, stated)


def _check_size(rows: int, columns: int, size: int) -> None:
    limits.check_shape(rows, columns, "It")
    limits.check_size(size, limits.UNPACKED_BYTES, "Unpacked, it")


def labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A factor where the labels name the values; numbers where they only remark on a few."""
    blanks = [value for value, label in labels.items() if folded(label) in NO_NUMBER - {"none"}]
    values = set(column.dropna().unique()) if labels else set()
    if values - set(blanks) and values <= set(labels):
        levels = list(dict.fromkeys(text_of(labels[value]) for value in sorted(values)))
        return column.map(labels).astype(pd.CategoricalDtype(levels))
    column = column.mask(column.isin(blanks)) if blanks else column
    if column.dtype.kind in "fiu" and not column.hasnans and are_whole(column.to_numpy(float)):
        return column.astype(np.int64)
    return column
