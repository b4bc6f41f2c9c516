"""What a study's model measures, and with what design: all that a comparison of two needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import bambi
import numpy as np
import pandas as pd

from metaprior.bridge.families import Reported
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, suggestion
from metaprior.formula.design_matrix import DesignMatrix, read_design
from metaprior.formula.syntax import parse
from metaprior.formula.syntax_tree import FACTORS, Formula, callee, columns_in, common_text, walk
from metaprior.informed.data import left_side, link_of, outcomes, parent_of, scale_of
from metaprior.informed.pilots.outcome_scale import traits_of
from metaprior.tables.labels import folded

_LEAST_SINGULAR_VALUE = 1e-11  # Of columns of length 1. Anything less is rounding error.


@dataclass(frozen=True)
class Outcome:
    family: str
    meaning: str
    """What the linear predictor is, such as 'a probability on the cloglog scale'."""
    scale: str | None
    column: str
    event: str | None
    """The level that counts as an event, where the response has levels."""


@dataclass(frozen=True, eq=False)
class Study:
    right: str
    """The right side of the formula. An exposure is written in as an offset."""
    table: pd.DataFrame
    """Every column of numbers or labels but the outcome, since the other study may use it."""
    outcome: Outcome
    subjects: int

    @cached_property
    def formula(self) -> Formula:
        return parse(f"y ~ {self.right}")

    @cached_property
    def design(self) -> DesignMatrix:
        """Of the coefficients."""
        return self._read(t for t in self.formula.terms().common_terms if not _is_offset(t))

    @cached_property
    def offset(self) -> DesignMatrix:
        return self._read(filter(_is_offset, self.formula.terms().common_terms))

    @cached_property
    def groups(self) -> dict[str, DesignMatrix]:
        """What each group term's effects multiply."""
        return {term.name: self._read([term.expr]) for term in self.formula.terms().group_terms}

    @cached_property
    def factors(self) -> set[str]:
        """The design's columns that hold levels."""
        calls = (node for node in walk(self.formula.right) if callee(node) in FACTORS)
        coded = {name for node in calls for name in columns_in(node)}
        return {n for n, x in self.design.variables.items() if n in coded or x.dtype != float}

    @cached_property
    def rise(self) -> Floats:
        """The change in the coefficients that raises every row's linear predictor by 1.

        It is the same change of the model however the moderators are centred, scaled or coded.
        """
        terms, matrix = np.array(self.design.terms), self.design.matrix
        for term in dict.fromkeys(self.design.terms):
            # An intercept, or the cell means of a factor.
            if (matrix[:, terms == term].sum(axis=1) == 1).all():
                return (terms == term).astype(float)
        return np.linalg.lstsq(matrix / self._sizes, np.ones(len(matrix)))[0] / self._sizes

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """`to` and `back`: `matrix @ to` is orthonormal, and has the coefficients `back @ beta`."""
        _, values, axes = np.linalg.svd(self.design.matrix / self._sizes, full_matrices=False)
        values, axes = values[values > _LEAST_SINGULAR_VALUE], axes[values > _LEAST_SINGULAR_VALUE]
        return (axes / self._sizes).T / values, values[:, None] * axes * self._sizes

    @property
    def has_level(self) -> bool:
        """A line through the origin has none."""
        return np.allclose(self.design.matrix @ self.rise, 1)

    def moderators(self, *, offsets: bool) -> set[str]:
        """The columns that the coefficients and the group slopes read, and perhaps the offsets."""
        designs = [self.design, *self.groups.values()]
        if offsets:
            designs.append(self.offset)
        return {name for design in designs for name in design.variables}

    def require_level(self, column: str, level: object, name: str = "pilot") -> None:
        seen = self.table[column].dropna().unique()
        if folded(level) not in set(map(folded, seen)):
            raise MetapriorError(f"The {name} has no {column} {level!r}. {suggestion(level, seen)}")

    @property
    def _sizes(self) -> Floats:
        """Of the design's columns; above 0 even for an empty cell's."""
        return np.linalg.norm(self.design.matrix, axis=0) + 1e-300

    def _read(self, terms: Iterable[Any]) -> DesignMatrix:
        return read_design(terms, self.formula, self.table)


def study_of(model: bambi.Model) -> Study:
    parent, left = parent_of(model), left_side(model)
    if _has_several_predictors(model):
        raise MetapriorError(
            f"A pilot is carried only between models of one linear predictor, and the "
            f"{model.family.name} family has several, or thresholds."
        )
    if _has_correlated_rows(model):
        raise MetapriorError(
            "This pilot's rows share sampling errors or are related by a tree, and from_pilot "
            "cannot carry those terms. Fit it with mp.Model, and give the new study "
            "priors={'Intercept': fit.predict_prior()}."
        )
    right = model.formula.main.partition("~")[2].strip()
    if callee(left) == "rate":
        exposure = getattr(left.args[1], "value", left.args[1])
        if not hasattr(exposure, "name") and not columns_in(left.args[1]):
            raise MetapriorError("To carry a rate, give its exposure as a column, not as a number.")
        right += f" + offset(log({common_text(exposure)}))"
    outcome = _outcome(model)
    rows = model.data.dropna(subset=list(parent.design.data)) if model.dropna else model.data
    columns = {name: _storable(rows[name]) for name in rows if name != outcome.column}
    kept = {name: x for name, x in columns.items() if x is not None and isinstance(name, str)}
    study = Study(right, pd.DataFrame(kept, range(len(rows))), outcome, subjects_in(model))
    for name in dict.fromkeys(study.design.terms):
        ours = study.design.matrix[:, np.array(study.design.terms) == name].ravel()
        theirs = np.ravel(parent.terms[name].data)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs):
            raise MetapriorError(
                f"The term {name!r} cannot be computed again from the table. Look for one level "
                "spelt in two ways, or for a function of your own: make that a column."
            )
    return study


def subjects_in(model: bambi.Model) -> int:
    """The rows, or for a binomial response the trials."""
    return int(outcomes(model)[1].sum())


def has_plain_likelihood(model: bambi.Model) -> bool:
    """Whether a row is one number whose density is the family's own."""
    term = model.response_term
    altered = term.is_censored or term.is_truncated or term.is_weighted or term.is_constrained
    smooth = any(part.hsgp_terms for part in model.conditional_parameters.values())
    return not (altered or smooth or _has_several_predictors(model))


def _has_correlated_rows(model: bambi.Model) -> bool:
    """Only `Model.to_bambi()` makes such a model."""
    if not isinstance(family := model.family, Reported):
        return False
    related = any(callee(node) == "phylo" for node in walk(family.formula.right))
    return related or family.response.shared is not None


def _has_several_predictors(model: bambi.Model) -> bool:
    return bool(model.response_term.coords) or "threshold" in model.parameters


def _is_offset(term: Any) -> bool:
    return term.name.startswith("offset(")


def _outcome(model: bambi.Model) -> Outcome:
    left, scale, family = left_side(model), scale_of(model), model.family.name
    kind, link = traits_of(family).mean, link_of(model)
    if scale is None:
        meaning = f"{kind} of {common_text(left)} with the {link} link"
    elif scale.name != link:
        meaning = f"{kind} of {scale.name} values"
    else:
        meaning = f"{kind} on the {link} scale"
    term = model.response_term
    column = next(iter(columns_in(left)), term.name.partition("[")[0])
    event = str(term.success) if term.categorical else None
    return Outcome(family, meaning, scale.name if scale else None, column, event)


def _storable(column: pd.Series) -> pd.Categorical | np.ndarray | None:
    """Numbers as an array, and labels in Bambi's order of levels; None for dates and the like."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories().cat.categories
        if levels.dtype.kind in "mM":
            return None
        if not column.cat.ordered:
            levels = sorted(levels, key=lambda level: (isinstance(level, str), level))
        return pd.Categorical(column.astype(object), levels, ordered=True)
    if column.dtype.kind not in "biuf":
        return None
    return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.asarray(column)
