"""The sample sizes that a table holds beside reported errors.

An error often depends on the result itself, as a log odds ratio's does. So a trend with the error
counts only if it shows with the sample size too.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.tables.labels import folded

SIZE_NAMES = re.compile(
    r"n[12tce]?i?|n[_ .]\w+|\w+[_ .]n|(\w+[_ .])?total[_ .]?\d?|sample[_ .]?size|patients|subjects"
)
LEAST_CORRELATION = 0.3
"""Of log error with minus log size. A weaker one says that the column counts something else."""


@np.errstate(all="ignore")
def size_columns(errors: Floats, table: pd.DataFrame) -> tuple[str, ...]:
    """The columns that give each study's sample size, or each arm's."""
    found = []
    for name, column in table.items():
        if not SIZE_NAMES.fullmatch(folded(name)) or column.dtype.kind not in "iuf":
            continue
        sizes = column.to_numpy(dtype=float, na_value=np.nan)
        known = np.isfinite(errors + sizes)
        if known.sum() < max(3, len(sizes) / 2) or (sizes <= 0).any():
            continue
        if np.corrcoef(np.log(errors[known]), -np.log(sizes[known]))[0, 1] > LEAST_CORRELATION:
            found.append(name)
    return tuple(found)


def error_term(given: Mapping[str, str]) -> str:
    """The error as a moderator, from the text of `est`'s arguments."""
    if "var" in given:
        return f"sqrt({given['var']})"
    if "lower" in given:
        return f"I({given['upper']} - {given['lower']})"
    if "se" not in given:
        return "se"  # The errors came as covariance=, so the table has yet to get such a column.
    return given["se"] if re.fullmatch(r"[\w.]+|`[^`]*`", given["se"]) else f"I({given['se']})"
