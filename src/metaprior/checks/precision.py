"""How precise each study is, in the forms in which its result should not depend on that.

An error often depends on the result itself: a count's, a log odds ratio's, a standardised
difference's. So a sample size is used where the formula has one. Where only the table has one, a
trend with the error counts only if it shows with the sample size too.
"""

import re

import numpy as np
import pandas as pd
from formulae import expr

from metaprior.common.arrays import Floats
from metaprior.formula.response import Counts
from metaprior.formula.specification import Specification
from metaprior.formula.syntax import Node, callee, common_text, walk
from metaprior.priors.distributions.links import IDENTITY
from metaprior.tables.labels import folded

SIZE_NAMES = re.compile(
    r"n[12tce]?i?|n[_ .]\w+|\w+[_ .]n|(\w+[_ .])?total[_ .]?\d?|sample[_ .]?size|patients|subjects"
)
LEAST_CORRELATION = 0.3
"""Of log error with minus log size. A weaker one says that the column counts something else."""


def size_columns(spec: Specification, table: pd.DataFrame) -> list[str]:
    """The columns that give each study's sample size, or each arm's, beside a reported error."""
    response = spec.response
    if isinstance(response, Counts) or not len(response.unit_sds):
        return []
    given, found = response.share == 0, []
    for name, column in table.items():
        if not SIZE_NAMES.fullmatch(folded(name)) or column.dtype.kind not in "iuf":
            continue
        sizes = column.to_numpy(dtype=float, na_value=np.nan)
        known = given & np.isfinite(sizes)
        if known.sum() < max(3, len(sizes) / 2) or (sizes <= 0).any():
            continue
        with np.errstate(all="ignore"):
            tie = np.corrcoef(np.log(response.variance[known]), -np.log(sizes[known]))[0, 1]
        if tie > LEAST_CORRELATION:
            found.append(name)
    return found


def imprecision(spec: Specification, sizes: pd.DataFrame) -> tuple[Floats, str] | None:
    """Values (rows, forms), NaN where blank, and the term that would allow for them."""
    response = spec.response
    calls = ("est", "p", "prop", "proportion", "rate")
    call = next((node for node in walk(spec.formula.left) if callee(node) in calls), None)
    if call is None:
        return None
    given = _arguments(call)
    if isinstance(response, Counts):
        size = next(given[key] for key in ("n", "exposure", "second") if key in given)
        return response.size[:, None] ** -0.5, f"I(1 / sqrt({size}))"
    if "n" in given and not response.alone:
        shares = response.share.copy()
        shares[shares == 0] = response.variance[shares == 0] / response.unit_sds**2
        return np.sqrt(shares)[:, None], f"I(1 / sqrt({given['n']}))"
    if not len(response.unit_sds):
        return None
    se = np.where(response.share > 0, np.nan, np.sqrt(response.variance))
    forms = [se]
    if spec.link is not IDENTITY:
        # The delta method ties the error on one of the two scales to the value.
        forms.append(se * np.exp(spec.link.log_slope(response.y)))
    if len(sizes.columns):
        forms.append(np.sqrt((1 / sizes.to_numpy(dtype=float, na_value=np.nan)).sum(axis=1)))
    return np.column_stack(forms), _error_term(given)


def _arguments(call: Node) -> dict[str, str]:
    return {
        (node.name.name.lexeme if named else ("first", "second")[place]): common_text(
            node.value if named else node
        )
        for place, node in enumerate(call.args)
        for named in [isinstance(node, expr.Assign)]
    }


def _error_term(given: dict[str, str]) -> str:
    if "var" in given:
        return f"sqrt({given['var']})"
    if "lower" in given:
        return f"I({given['upper']} - {given['lower']})"
    se = given.get("se") or given["second"]
    return se if re.fullmatch(r"[\w.]+|`[^`]*`", se) else f"I({se})"
