"""Sampling errors that rows share, as one more group term, whose SD is 1.

    cov(y[i], y[j]) = own[i] if i = j,  plus  loading[i] loading[j] R[group of i, group of j].

For `within` the loading is sqrt(rho) se, for `control` it is the control's error, and R is the
identity. Any other covariance has R = its correlations, less what stays on the diagonal as `own`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError
from metaprior.formula.groups import Factor, Group, crossed
from metaprior.formula.observations.arguments import evaluated
from metaprior.formula.relatedness import Blocks
from metaprior.formula.syntax_tree import Node, column_of, columns_in, common_text
from metaprior.formula.user_matrices import (
    correlations,
    in_table_order,
    require_few,
    require_positive,
)
from metaprior.tables.cell_checks import refuse_rows, require_filled
from metaprior.tables.labels import column_named, levels_of, row_ids

PAIRS = (("within", "rho"), ("control", "control_se"))
SHARING = tuple(name for pair in PAIRS for name in pair)
LEAST_OWN = 1e-8
"""The share of a row's variance that no other row has. With less, two rows are one result."""
SAME_VARIANCE = 0.02
"""A matrix's diagonal may differ from se^2 by this share, as an error rounded to 3 digits does."""
DECIMALS = range(3, 9)
"""Or it may be se^2 to so many places, which leaves a small variance few digits."""


class Shared(NamedTuple):
    term: Group
    own: Floats
    """Each row's variance that is its own."""
    words: str
    """To follow 'The errors'."""

    def take(self, rows: np.ndarray | slice) -> "Shared":
        return Shared(self.term.take(rows), self.own[rows], self.words)


def stated_sharing(
    arguments: Mapping[str, Node], table: pd.DataFrame, se: Floats, per_unit: Floats
) -> Shared | None:
    """From `est`'s arguments. `per_unit` takes an error in natural units to the link scale."""
    for pair in PAIRS:
        if (pair[0] in arguments) != (pair[1] in arguments):
            raise MetapriorError(
                "{}= and {}= go together, as in est(y, se, within=study, rho=0.6) or "
                "est(y, se, control=label, control_se=s).".format(*pair)
            )
    parts, words = [], []
    if "within" in arguments:
        parts.append(_within(arguments, table, se))
        rho = column_of(arguments["rho"]) or common_text(arguments["rho"])
        words.append(f"correlate within each {column_of(arguments['within'])} (rho = {rho})")
    if "control" in arguments:
        parts.append(_control(arguments, table, se, per_unit))
        words.append(f"share a control's within each {column_of(arguments['control'])}")
    if not parts:
        return None
    if len(parts) == 1 and (parts[0].variance >= 0).all():
        codes, loading = parts[0].codes, np.sqrt(parts[0].variance)
        own = np.fmax(se**2 - loading**2, LEAST_OWN * se**2)
        return Shared(_term(codes, loading), np.nan_to_num(own), words[0])
    matrix = parts[0].matrix()
    if len(parts) == 2:  # Where two rows share a control, that says what they share.
        matrix = matrix - matrix * (parts[1].matrix() != 0) + parts[1].matrix()
    matrix = matrix + sparse.diags_array(np.nan_to_num(se**2, nan=1.0) - matrix.diagonal())
    shared = _from_matrix(matrix, table, " and ".join(words), "Check rho and control_se.")
    return shared._replace(own=np.where(np.isnan(se), 0, shared.own))


def given_covariance(
    given: object, table: pd.DataFrame, se: Floats, per_unit: Floats
) -> tuple[Floats, Shared]:
    """The rows' variances on the link scale, and what they share. `se` is NaN where not stated."""
    natural = (se / per_unit) ** 2
    matrix = in_table_order(given, table, lambda diagonal: _at_odds(diagonal, natural).any())
    scales = sparse.diags_array(per_unit)
    advice = "Look for a correlation beyond 1, a row that is there twice, or too few digits."
    shared = _from_matrix(scales @ matrix @ scales, table, "have the given covariance", advice)
    refuse_rows(
        table,
        _at_odds(matrix.diagonal(), natural),
        "The covariance's diagonal is not the square of the formula's error",
        "It holds variances, in the table's order. Correct one of the two, or write est(y) alone.",
    )
    return matrix.diagonal() * per_unit**2, shared


class _Part(NamedTuple):
    """Rows of one group have the covariance sqrt(variance[i] variance[j]), with their sign."""

    codes: Integers
    variance: Floats

    def matrix(self) -> sparse.csr_array:
        require_few(int((np.bincount(self.codes) ** 2).sum()), "covariance")
        rows, root = np.arange(len(self.codes)), np.sqrt(np.abs(self.variance))
        loads = sparse.csr_array((root, (rows, self.codes)))
        return sparse.diags_array(np.sign(self.variance)) @ loads @ loads.T


def _within(arguments: Mapping[str, Node], table: pd.DataFrame, se: Floats) -> _Part:
    name, codes = _labels(arguments, "within", table)
    require_filled(table, name, codes < 0)
    sizes, rho = np.bincount(codes)[codes], evaluated(arguments["rho"], "rho", table)
    rule = "a correlation lies between -1 and 1, and is neither"
    if not columns_in(arguments["rho"]) and abs(rho.values[0]) >= 1:
        raise MetapriorError(f"rho is {rho.values[0]:g}, but {rule}.")
    values = np.where(sizes > 1, rho.between(-1, 1, rule), 0)
    refuse_rows(table, np.isnan(values), f"{rho.name} is blank", "Fill it in.")
    rho.require(
        values * (sizes - 1) > -1, f"m rows of one {name} can correlate only above -1 / (m - 1)"
    )
    _require_constant(table, codes, values, f"{rho.name} differs from the rest of its {name}")
    return _part(table, codes, np.where(values == 0, 0, values * se**2), se)


def _control(
    arguments: Mapping[str, Node], table: pd.DataFrame, se: Floats, per_unit: Floats
) -> _Part:
    codes = _labels(arguments, "control", table)[1]
    # A row with no label has a control of its own.
    codes = crossed([np.where(codes < 0, -1 - np.arange(len(codes)), codes)])[0]
    cells = evaluated(arguments["control_se"], "control_se", table)
    cells.require(cells.values >= 0, "a standard error cannot be below 0")
    cells.require(
        ~(cells.values * per_unit > se * (1 + LEAST_OWN)),
        "a control's error cannot be above its row's, which includes it. Give the standard error "
        "of the control's mean, in the units of the row's",
    )
    errors = np.where(np.bincount(codes)[codes] > 1, cells.values * per_unit, 0)
    refuse_rows(
        table, np.isnan(errors), f"{cells.name} is blank", "Its control is shared, so fill it in."
    )
    whole = errors > se * (1 - LEAST_OWN)
    refuse_rows(
        table,
        whole & (np.bincount(codes, whole)[codes] > 1),
        f"{cells.name} is the whole of the error",
        "That would make them one result. Give the standard error of the control's mean alone.",
    )
    return _part(table, codes, errors**2, se)


def _labels(arguments: Mapping[str, Node], role: str, table: pd.DataFrame) -> tuple[str, Integers]:
    if not (name := column_of(arguments[role])):
        raise MetapriorError(f"{role}= takes one column of labels, with no quotes: {role}=study.")
    return name, levels_of(column_named(table, name))[0]


def _require_constant(table: pd.DataFrame, codes: Integers, values: Floats, fault: str) -> None:
    first = np.unique(codes, return_index=True)[1]
    differs = ~np.isclose(values, values[first][codes])
    refuse_rows(table, differs, fault, "Give one value for each, or give covariance=.")


def _part(table: pd.DataFrame, codes: Integers, variance: Floats, se: Floats) -> _Part:
    shares = (np.bincount(codes)[codes] > 1) & (variance != 0)
    advice = "A row whose error is shared needs one."
    refuse_rows(table, shares & np.isnan(se), "There is no standard error", advice)
    return _Part(codes, np.where(shares, variance, 0))


def _term(codes: Integers, loading: Floats, related: Blocks | None = None) -> Group:
    factor = Factor(codes, list(range(codes.max() + 1)))
    return Group("shared_error", {"shared": factor}, *crossed([codes]), None, related, loading)


def _from_matrix(matrix: sparse.csr_array, table: pd.DataFrame, words: str, advice: str) -> Shared:
    names = [f"row {name}" for name in row_ids(table)]
    blocks, least = correlations(sparse.csr_array(matrix), names, "covariance")
    require_positive(blocks, least < LEAST_OWN, names, "covariance", advice)
    shares, variance = np.bincount(blocks.labels)[blocks.labels] > 1, matrix.diagonal()
    related = Blocks(blocks.matrix - sparse.diags_array(least / 2))
    term = _term(np.arange(len(table)), np.where(shares, np.sqrt(variance), 0), related)
    return Shared(term, np.where(shares, least / 2, 1) * variance, words)


def _at_odds(diagonal: Floats, variance: Floats) -> np.ndarray:
    """`variance` is the formula's, and NaN where it has none."""
    rounded = [np.isclose(diagonal, variance.round(places), atol=0) for places in DECIMALS]
    return (np.abs(diagonal / variance - 1) > SAME_VARIANCE) & ~np.any(rounded, axis=0)
