"""Files whose columns have names and types already: Parquet, and those of Stata, SPSS and R."""

import bz2
import gzip
import io
import lzma
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.tables import limits
from metaprior.tables.labels import folded, matching_columns, require_distinct_names, text_of
from metaprior.tables.numbers import NO_NUMBER, are_whole
from metaprior.tables.options import Stated, option
from metaprior.tables.raw_table import RawTable, lettered, named_columns

PARQUET = re.compile(b"PAR1")
# Up to Stata 12: the format's number, the order of bytes, and a 1.
STATA = re.compile(rb"<stata_dta>|[\x68\x69\x6c\x6e-\x73][\x01\x02]\x01")
SPSS = re.compile(rb"\$FL[23]")
_R_PLAIN = rb"RD[XAB][23]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n(\d{6}\r?\n){2}"
_R_PACKED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
R_FILE = re.compile(b"|".join([_R_PLAIN, *_R_PACKED]))


def _raw_table_of(table: pd.DataFrame, stated: Stated, notes: Sequence[str] = ()) -> RawTable:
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
    return _raw_table_of(table.reset_index(drop=table.index.names == [None]), stated)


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
        room = min(limits.CELLS // max(columns, 1), limits.UNPACKED_BYTES // max(width, 1))
        most = min(limits.ROWS, room)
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
        table[name] = _labelled(table[name], about.variable_value_labels.get(name, {}))
    return _raw_table_of(table, stated)


def _check_size(rows: int, columns: int, size: int) -> None:
    limits.check_shape(rows, columns, "It")
    limits.check_size(size, limits.UNPACKED_BYTES, "Unpacked, it")


def _labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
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


def r_table(content: bytes, stated: Stated) -> RawTable:
    """rdata only parses the file: R is not needed, and nothing in it is run."""
    import rdata

    classes: dict[str | bytes, Callable] = {
        "data.frame": _r_frame,
        "factor": _r_factor,
        "Date": lambda days, _: pd.to_datetime(_r_column(days), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(_r_column(seconds), unit="s"),
        "haven_labelled": _haven_labelled,
    }
    try:
        # It warns of each class that it does not know, such as escalc, and takes the next.
        with warnings.catch_warnings(action="ignore"):
            expanders = _bounded(rdata.parser.DEFAULT_ALTREP_MAP)
            parsed = rdata.parser.parse_data(_unpacked(content), altrep_constructor_dict=expanders)
            encoding = stated.encoding or parsed.extra.encoding or "utf-8"
            frame = _only_frame(parsed.object, stated.sheet)
            table = rdata.conversion.convert(frame, classes, default_encoding=encoding)
    except MetapriorError:
        raise
    except Exception as error:  # The errors of rdata and of the decompressors share no base class.
        raise MetapriorError(
            f"It cannot be read as a file of R ({error or type(error).__name__}). Save the data "
            "frame alone, with saveRDS() or write.csv()."
        ) from None
    return _raw_table_of(table, stated, table.attrs.pop("notes"))


def _unpacked(content: bytes) -> bytes:
    """rdata would unpack a file of any size."""
    for signature, unpacker in _R_PACKED.items():
        if re.match(signature, content):
            with unpacker(io.BytesIO(content)) as file:
                content = file.read(limits.FILE_BYTES + 1)
            break
    if len(content) > limits.FILE_BYTES:
        raise limits.exceeded("Unpacked, it takes", f"{limits.FILE_BYTES / 1e6:,.0f} MB")
    if not re.match(_R_PLAIN, content):
        raise MetapriorError("It is compressed, and no file of R. Unpack it, and name the result.")
    return content


def _bounded(expanders: Mapping[bytes, Callable]) -> dict[bytes, Callable]:
    """R stores 1:n as three numbers, so a file of 100 bytes can hold a billion rows."""
    lengths: list[int] = []

    def bounded(expand: Callable, state: Any) -> Any:
        lengths.append(int(state.value[0]))
        limits.check_shape(lengths[-1], 1, "It")
        limits.check_size(8 * sum(lengths), limits.FILE_BYTES, "Unpacked, it")
        return expand(state)

    return {n: partial(bounded, f) if n.startswith(b"compact") else f for n, f in expanders.items()}


def _pairs(node: Any) -> dict[str, Any]:
    """A workspace's objects or an object's attributes, by name, still as they were parsed."""
    pairs = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        pairs[symbol.value.value.decode(errors="replace")], node = node.value
    return pairs


def _attribute(node: Any, name: str) -> list[str]:
    found = _pairs(node.attributes).get(name)
    return [] if found is None else [(s.value or b"").decode(errors="replace") for s in found.value]


def _only_frame(root: Any, name: str | None) -> Any:
    """Functions and fitted models may lie beside it, and are never converted."""
    if "data.frame" in _attribute(root, "class"):
        return root
    objects = _pairs(root)
    if root.info.type.name == "VEC":
        objects = dict(zip(_attribute(root, "names"), root.value, strict=False))
    frames = {
        key: node for key, node in objects.items() if "data.frame" in _attribute(node, "class")
    }
    if not frames:
        raise MetapriorError("It holds no data frame. Save the studies as one, with saveRDS().")
    names = list(frames) if name is None else list(map(str, matching_columns(frames, name)))
    if not names:
        raise MetapriorError(f"It has no data frame {name!r}. {suggestion(name, frames)}")
    if len(names) > 1:
        raise MetapriorError(
            f"It holds several data frames: {listed([repr(n) for n in names])}. Choose one, with "
            f"{option('sheet')}."
        )
    return frames[names[0]]


def _r_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    if len(columns) < len(attributes["names"]):
        require_distinct_names(map(str, attributes["names"]))
    vectors = {str(n): cells for n, cells in columns.items() if _is_vector(cells)}
    limits.check_shape(max(map(len, vectors.values()), default=0), len(columns), "It")
    table = pd.DataFrame({name: _r_column(cells) for name, cells in vectors.items()})
    # Row names that are numbers only say where the rows once stood.
    names = np.asarray(attributes["row.names"])
    if names.dtype.kind == "U" and not np.char.isdecimal(names).all():
        table.insert(0, "", pd.Series(names, dtype="str"), allow_duplicates=True)
    others = [str(name) for name in columns if str(name) not in vectors]
    table.attrs["notes"] = [f"Left out column {n!r}, which is a list or a matrix." for n in others]
    return table


def _is_vector(cells: Any) -> bool:
    # scale() gives a matrix of one column.
    shape = getattr(cells, "shape", ())
    return len(shape) == 1 or (shape[1:] == (1,) and not isinstance(cells, pd.DataFrame))


def _r_column(cells: Any) -> pd.Series:
    if isinstance(cells, pd.Series):
        return cells
    blank, values = np.ma.getmaskarray(cells).ravel(), np.asarray(np.ma.getdata(cells)).ravel()
    if values.dtype.kind in "UO":
        return pd.Series(values.tolist(), dtype="str")
    if values.dtype.kind == "b":
        return pd.Series(values, dtype="boolean").mask(blank) if blank.any() else pd.Series(values)
    # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
    return _labelled(pd.Series(np.where(blank | np.isnan(values), np.nan, values)), {})


def _r_factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Series:
    levels = dict(enumerate(attributes["levels"].tolist(), 1))
    known = [level for level in dict.fromkeys(levels.values()) if level is not None]
    ordered = "ordered" in attributes["class"]
    return _r_column(codes).map(levels).astype(pd.CategoricalDtype(known, ordered=ordered))


def _haven_labelled(cells: Any, attributes: Mapping[str, Any]) -> pd.Series:
    """A column that haven brought from Stata or SPSS."""
    column = _r_column(cells)
    column = column.mask(column.isin(np.asarray(attributes.get("na_values", []))))
    if "na_range" in attributes:
        column = column.mask(column.between(*attributes["na_range"]))
    labels: Any = attributes.get("labels")
    if not hasattr(labels, "coords"):
        return _labelled(column, {})
    names = labels.coords[labels.dims[0]].values.tolist()
    return _labelled(column, dict(zip(labels.values.tolist(), names, strict=True)))
