"""The files of `--tree` and `--covariance`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from metaprior.common.files import expanded
from metaprior.tables.limits import file_bytes
from metaprior.tables.numbers import read_numbers
from metaprior.tables.read import read_matrix

ALWAYS_NAMED = (".parquet", ".dta", ".sav", ".zsav", ".rds", ".rda", ".rdata")


def tree_in(path: Path) -> Path | pd.DataFrame:
    """The content decides, as `.txt` may be either. A tree opens with (, a comment or #NEXUS."""
    opening = re.match(rb"[\s\0\xef\xbb\xbf\xfe\xff]*[(\[#]", file_bytes(expanded(path)))
    return path if opening else square_table(path)


def square_table(path: Path) -> pd.DataFrame:
    """With the file's labels, or numbered from 0 if it has none."""
    if path.suffix.lower() in ALWAYS_NAMED:
        return read_matrix(path)
    # Labels may be numbers, so only the shape and the corner tell whether the first row has them.
    cells = read_matrix(path, header=False)
    if len(cells) == cells.shape[1] and read_numbers(cells.iloc[:1, 0]).values[0] > 0:
        return cells.set_axis(range(len(cells)), axis=1)
    table = read_matrix(path, header=1)
    # Down the side, a label such as 2.10 or 007 has become a number. The top has it as written.
    side, top = (read_numbers(x).values for x in (table.iloc[:, 0], table.columns[1:].to_series()))
    return table.iloc[:, 1:] if np.array_equal(side, top) else table
