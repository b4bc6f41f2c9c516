"""The moderators on the right side of a formula, as a matrix for old rows and for new ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulae.environment import Environment
from formulae.matrices import CommonEffectsMatrix, DesignMatrices
from formulae.terms import Model

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError, counted, suggestion
from metaprior.formula.noise import onto, without_noise
from metaprior.formula.syntax_tree import (
    FACTORS,
    Formula,
    callee,
    column_of,
    columns_in,
    is_intercept,
    namespace,
    walk,
)
from metaprior.tables.cell_checks import Cells, refuse_rows, require_filled
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns
from metaprior.tables.numbers import mostly_numbers

MOST_COEFFICIENTS = 500
"""The matrix is dense, and a column of ids taken for a moderator would fill the memory."""


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    columns: tuple[str, ...]
    """A name for each coefficient, such as `Intercept` or `sex[male]`."""
    terms: tuple[str, ...]
    """The term that each coefficient belongs to, such as `sex`."""
    matrix: Floats
    offset: Floats
    variables: Mapping[str, Any]
    """The columns that the terms read, cleaned, under the formula's names for them."""
    evaluated: CommonEffectsMatrix | None = None
    """formulae's matrix, which remembers what `scale` and the like learned from the studies."""
    factors: frozenset[str] = frozenset()
    """The columns that a function such as `C` takes as labels, even if they hold numbers."""
    examples: pd.DataFrame | None = None
    """Studies that show every level. `B` remembers nothing, and takes its levels from its input."""

    @cached_property
    def centre(self) -> tuple[Floats, Floats]:
        """One row at the means of the matrix and of the offset."""
        rows = len(self.matrix)
        return self.matrix.sum(axis=0)[None] / rows, self.offset.sum()[None] / rows

    @cached_property
    def only_offsets(self) -> frozenset[str]:
        """The columns that have no coefficient."""
        terms = self.evaluated.terms.values() if self.evaluated is not None else ()
        fitted = set().union(*(term.var_names for term in terms if term.kind != "offset"))
        return frozenset(self.variables) - fitted

    def take(self, rows: np.ndarray | slice) -> "DesignMatrix":
        variables = {name: values[rows] for name, values in self.variables.items()}
        return replace(
            self, matrix=self.matrix[rows], offset=self.offset[rows], variables=variables
        )

    def at(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """The matrix and the offset for new rows."""
        if self.evaluated is None:
            return np.ones((len(table), len(self.columns))), np.zeros(len(table))
        cleaned = {
            name: _cleaned_like(old, table, name, factor=name in self.factors)
            for name, old in self.variables.items()
        }
        frame = pd.DataFrame(cleaned, range(len(table)))
        if self.examples is not None:
            frame = pd.concat([frame, self.examples], ignore_index=True)
        try:
            with np.errstate(all="ignore"):
                new = self.evaluated.evaluate_new_data(frame)
        except (ValueError, TypeError) as error:
            raise MetapriorError(
                f"Cannot compute the moderators of a new study: {error}"
            ) from error
        return _matrix_and_offset(new, table)


def read_design(terms: Iterable[Any], formula: Formula, table: pd.DataFrame) -> DesignMatrix:
    terms = list(terms)
    if all(map(is_intercept, terms)):
        names = ("Intercept",) * len(terms)
        return DesignMatrix(
            names, names, np.ones((len(table), len(terms))), np.zeros(len(table)), {}
        )
    used = set().union(*(term.var_names for term in terms))
    calls = [part for part in walk(formula.right) if callee(part) in FACTORS and part.args]
    factors = frozenset(name for call in calls if (name := column_of(call.args[0])))
    variables = {
        name: _cleaned(table, name, factor=name in factors)
        for name in columns_in(formula.right)
        if name in used
    }
    frame = pd.DataFrame(variables, range(len(table)))
    try:
        with np.errstate(all="ignore"):
            evaluated = DesignMatrices(Model(*terms), frame, Environment([namespace()])).common
    except Exception as error:  # formulae's errors share no base class
        raise MetapriorError(
            f"Cannot compute the moderators of {formula.text!r}: {error}. Check that arithmetic is "
            "done only on columns of numbers."
        ) from error
    kept = [term for term in evaluated.terms.values() if term.kind != "offset"]
    if empty := [term.name for term in kept if not term.labels]:
        raise MetapriorError(f"{empty[0]!r} is the same in every study. Drop it from the formula.")
    columns = tuple(label for term in kept for label in term.labels)
    if len(columns) > MOST_COEFFICIENTS:
        raise MetapriorError(f"A model may have at most {MOST_COEFFICIENTS} coefficients.")
    owners = tuple(term.name for term in kept for _ in term.labels)
    matrix, offset = _matrix_and_offset(evaluated, table)
    examples = frame[~pd.DataFrame(matrix).duplicated()] if calls else None
    return DesignMatrix(columns, owners, matrix, offset, variables, evaluated, factors, examples)


def filled_labels(table: pd.DataFrame, name: str) -> tuple[Integers, list]:
    """Each row's level as a code, and the levels. 0.3 and 0.1 + 0.2 are one."""
    column = column_named(table, name)
    if column.dtype == float:
        column = pd.Series(without_noise(column.to_numpy()))
    codes, levels = levels_of(column)
    require_filled(table, name, codes < 0)
    return codes, levels


def _matrix_and_offset(
    evaluated: CommonEffectsMatrix, table: pd.DataFrame
) -> tuple[Floats, Floats]:
    matrix = np.asarray(evaluated.design_matrix, dtype=float)[: len(table)]
    is_offset = np.zeros(matrix.shape[1], dtype=bool)
    for name, place in evaluated.slices.items():
        is_offset[place] = evaluated.terms[name].kind == "offset"
        bad = ~np.isfinite(matrix[:, place]).all(axis=1)
        advice = "Look for the log of 0, or for a scaled moderator that never varies."
        refuse_rows(table, bad, f"The term {name!r} is not a finite number", advice)
    return matrix[:, ~is_offset], matrix[:, is_offset].sum(axis=1)


def _cleaned(table: pd.DataFrame, name: str, *, factor: bool) -> Any:
    column = column_named(table, name)
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if pd.api.types.is_datetime64_any_dtype(column):
        raise MetapriorError(f"The moderator {name!r} holds dates. Give it as years.")
    if not (factor or categorical) and (column.dtype.kind in "biuf" or mostly_numbers(column)):
        # A stray '12 m' must not turn a slope into a factor.
        return without_noise(Cells.of(table, name).filled().values)
    codes, levels = filled_labels(table, name)
    if len(levels) > MOST_COEFFICIENTS:
        raise MetapriorError(
            f"The moderator {name!r} has {counted(len(levels), 'level')}, and the limit is "
            f"{MOST_COEFFICIENTS}. Write it as a group: (1|{name})."
        )
    if categorical and column.cat.ordered:
        return column.cat.remove_unused_categories().array
    if not categorical and pd.api.types.is_numeric_dtype(column):
        return np.array(levels)[codes]
    return np.array([str(level) for level in levels], dtype=object)[codes]


def _cleaned_like(old: Any, table: pd.DataFrame, name: str, *, factor: bool) -> Any:
    """A column of new rows, with the type and the spelling of the studies' column."""
    if not matching_columns(table.columns, name):
        raise MetapriorError(
            f"The prior depends on {name!r}, so give the new study's value: at={{{name!r}: ...}} "
            f"in Python, or --at {name}=... on the command line."
        )
    column = column_named(table, name)
    if old.dtype == float:
        values = onto(old, Cells.of(table, name).filled().values)
        if not factor:
            return values
        column = pd.Series(values)
    known = {folded(level): level for level in pd.unique(old)}
    codes, levels = levels_of(column)
    require_filled(table, name, codes < 0)
    for level in levels:
        if folded(level) not in known:
            raise MetapriorError(
                f"No study has {name} {level!r}, so nothing is known of its effect. "
                + suggestion(level, known.values())
            )
    return pd.Series([known[folded(level)] for level in levels]).to_numpy()[codes]
