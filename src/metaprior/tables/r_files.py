"""R's .rds and .RData files. rdata only parses them: R is not needed, and nothing in one is run."""

import bz2
import gzip
import io
import lzma
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.tables import limits
from metaprior.tables.binary_files import labelled, raw_table_of
from metaprior.tables.labels import matching_columns, require_distinct_names
from metaprior.tables.options import Stated, option
from metaprior.tables.raw_table import RawTable

_PLAIN = rb"RD[XAB][23]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n"
_PACKED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
R_FILE = re.compile(b"|".join([_PLAIN, *_PACKED]))


def r_table(content: bytes, stated: Stated) -> RawTable:
    import rdata

    classes: dict[str | bytes, Callable] = {
        "data.frame": _frame,
        "factor": _factor,
        "Date": lambda days, _: pd.to_datetime(_column(days), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(_column(seconds), unit="s"),
        "haven_labelled": _haven_labelled,
    }
    try:
        # It warns of each class that it does not know, such as escalc, and takes the next.
        with warnings.catch_warnings(action="ignore"):
            parsed = rdata.parser.parse_data(
                _unpacked(content),
                altrep_constructor_dict=_bounded(rdata.parser.DEFAULT_ALTREP_MAP),
            )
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
    return raw_table_of(table, stated, table.attrs.pop("notes"))


def _unpacked(content: bytes) -> bytes:
    """rdata would unpack a file of any size."""
    for signature, unpacker in _PACKED.items():
        if re.match(signature, content):
            with unpacker(io.BytesIO(content)) as file:
                content = file.read(limits.FILE_BYTES + 1)
            break
    if len(content) > limits.FILE_BYTES:
        raise MetapriorError(
            f"Unpacked, it takes more than {limits.FILE_BYTES / 1e6:,.0f} MB, which is the limit. "
            "Keep only the studies and the columns that you need."
        )
    if not re.match(_PLAIN, content):
        raise MetapriorError("It is compressed, and no file of R. Unpack it, and name the result.")
    return content


def _bounded(expanders: Mapping[bytes, Callable]) -> dict[bytes, Callable]:
    """R stores 1:n as three numbers, so a file of 100 bytes can hold a billion rows."""
    lengths: list[int] = []

    def bounded(expand: Callable) -> Callable:
        def within_limits(state: Any) -> Any:
            lengths.append(int(state.value[0]))
            limits.check_shape(lengths[-1], 1, "It")
            limits.check_size(8 * sum(lengths), limits.FILE_BYTES, "Unpacked, it")
            return expand(state)

        return within_limits

    return {n: bounded(f) if n.startswith(b"compact") else f for n, f in expanders.items()}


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


def _is_frame(node: Any) -> bool:
    return "data.frame" in _attribute(node, "class")


def _only_frame(root: Any, name: str | None) -> Any:
    """Functions and fitted models may lie beside it, and are never converted."""
    if _is_frame(root):
        return root
    objects = _pairs(root)
    if root.info.type.name == "VEC":
        objects = dict(zip(_attribute(root, "names"), root.value, strict=False))
    frames = {key: node for key, node in objects.items() if _is_frame(node)}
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


def _frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    if len(columns) < len(attributes["names"]):
        require_distinct_names(map(str, attributes["names"]))
    vectors = {str(n): cells for n, cells in columns.items() if _is_vector(cells)}
    limits.check_shape(max(map(len, vectors.values()), default=0), len(columns), "It")
    table = pd.DataFrame({name: _column(cells) for name, cells in vectors.items()})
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


def _column(cells: Any) -> pd.Series:
    if isinstance(cells, pd.Series):
        return cells
    blank, values = np.ma.getmaskarray(cells).ravel(), np.asarray(np.ma.getdata(cells)).ravel()
    if values.dtype.kind in "UO":
        return pd.Series(values.tolist(), dtype="str")
    if values.dtype.kind == "b":
        return pd.Series(values, dtype="boolean").mask(blank) if blank.any() else pd.Series(values)
    # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
    return labelled(pd.Series(np.where(blank | np.isnan(values), np.nan, values)), {})


def _factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Series:
    levels = dict(enumerate(attributes["levels"].tolist(), 1))
    known = [level for level in dict.fromkeys(levels.values()) if level is not None]
    ordered = "ordered" in attributes["class"]
    return _column(codes).map(levels).astype(pd.CategoricalDtype(known, ordered=ordered))


def _haven_labelled(cells: Any, attributes: Mapping[str, Any]) -> pd.Series:
    """A column that haven brought from Stata or SPSS."""
    column = _column(cells)
    column = column.mask(column.isin(np.asarray(attributes.get("na_values", []))))
    if "na_range" in attributes:
        column = column.mask(column.between(*attributes["na_range"]))
    labels: Any = attributes.get("labels")
    if not hasattr(labels, "coords"):
        return labelled(column, {})
    names = labels.coords[labels.dims[0]].values.tolist()
    return labelled(column, dict(zip(labels.values.tolist(), names, strict=True)))
