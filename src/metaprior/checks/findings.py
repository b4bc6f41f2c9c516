"""The checks' results as sentences, each with what to try next.

The four kinds of finding share a chance of under 6% that exchangeable studies raise any.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.checks.candidates import LABELS, PRECISION
from metaprior.checks.column_tests import ColumnTest
from metaprior.common.errors import counted, listed
from metaprior.common.number_formats import figure
from metaprior.formula.specification import Specification
from metaprior.prediction.leave_out import HeldOut, sets_of

COLUMN_LEVEL, PRECISION_LEVEL, OUTLIER_LEVEL, COVERAGE_LEVEL = 0.025, 0.015, 0.012, 0.005
HINT_LEVEL = 0.05
"""A reader would take a test below this, on its own, for a sign. No verdict may deny it."""
MOST_OUTLIERS = 5  # More would swamp the sentence.
STUDY = "study"


@dataclass(frozen=True)
class Finding:
    """A reason to doubt the prior. Print it for the sentences.

    Examples:
        >>> mp.Registry().model("herring-lm").fit().check().findings[0].formula
        'log(lm) ~ 1 + (1|series) + (1|sea)'
    """

    kind: str
    """One of `column`, `precision`, `outlier` and `coverage`."""
    subject: str
    """The column, or the level that was left out."""
    p: float
    """Allowing for the number of columns or of studies tried."""
    message: str
    formula: str | None = None
    """The formula to try next, where another formula is the cure."""

    def __str__(self) -> str:
        return self.message


def about_columns(spec: Specification, tests: Sequence[ColumnTest]) -> Iterator[Finding]:
    named = set()
    columns = {test.candidate.column for test in tests if test.candidate.kind != PRECISION}
    for test in tests:
        candidate, name = test.candidate, test.candidate.column
        is_precision = candidate.kind == PRECISION
        if test.adjusted >= (PRECISION_LEVEL if is_precision else COLUMN_LEVEL) or name in named:
            continue
        named.add(name)
        formula = f"{spec.formula.text} + {candidate.term}"
        evidence, advice = p_text(test.adjusted), f"Try {formula}"
        if not is_precision and len(columns) > 1:
            evidence += f", allowing for {len(columns)} columns"
        if candidate.blanks:
            advice = f"Fill in its {counted(candidate.blanks, 'blank')} and try {formula}"
        if not candidate.term:
            advice = "Put the roots of the covariance's diagonal in a column, add it to the formula"
        if is_precision:
            message = (
                f"Less precise studies report {'higher' if test.rising else 'lower'} results "
                f"({evidence}), which hints at publication bias. {advice}, and predict for a very "
                "precise study."
            )
        elif candidate.kind == LABELS:
            message = f"Results differ by '{name}' ({evidence}). {advice}"
        else:
            verb = "rise" if test.rising else "fall"
            message = f"Results {verb} with '{name}' ({evidence}). {advice}"
        kind = PRECISION if is_precision else "column"
        yield Finding(kind, name, test.adjusted, message, formula if candidate.term else None)


def columns_found(findings: Sequence[Finding]) -> list[str]:
    return [finding.subject for finding in findings if finding.kind in ("column", PRECISION)]


def about_hints(hinted: Mapping[str, float]) -> str:
    each = [f"{column} ({p_text(p)})" for column, p in hinted.items()]
    return f"The results may depend on {listed(each, len(each))}, though chance could explain that."


def outlier_units(level: str, held: HeldOut) -> np.ndarray:
    """The units to test as outliers. A group of one row has been tested as a study."""
    return ~np.isnan(held.unit_tail) & ((np.bincount(held.codes) > 1) | (level == STUDY))


def about_outliers(
    spec: Specification, level: str, held: HeldOut, names: Sequence[str], tried: int
) -> Iterator[Finding]:
    adjusted = np.where(outlier_units(level, held), held.unit_tail * tried, np.inf)
    if level == STUDY:
        # A set of tied rows has one share of the level, and divides it among them. Its average
        # would hide one wild row.
        sets = sets_of(spec)
        adjusted *= np.bincount(sets)[sets]
    found = [unit for unit in np.argsort(adjusted) if adjusted[unit] < OUTLIER_LEVEL]
    if not found:
        return
    values = held.averaged(spec.response.values)
    predicted = held.averaged(spec.link.inverse(held.median))
    cases = []
    for unit in found:
        gap = abs(values[unit] - predicted[unit])
        said, expected = figure(values[unit], gap), figure(predicted[unit], gap)
        cases.append(f"'{names[unit]}' ({said} where they predict {expected})")
    nouns = ("study", "studies") if level == STUDY else (f"group by {level}", f"groups by {level}")
    advice = "ask what sets them apart"
    if level == STUDY and spec.heterogeneity == "normal":
        advice = "try heterogeneity='student_t'"
    message = (
        f"The others fail to predict {counted(len(found), *nouns)} "
        f"({p_text(adjusted[found[0]])}, allowing for {tried:,} tried): "
        f"{listed(cases, MOST_OUTLIERS)}. Check the figures and units. If they are right, {advice}."
    )
    yield Finding("outlier", level, float(adjusted[found[0]]), message)


def about_coverage(level: str, held: HeldOut, levels: int) -> Iterator[Finding]:
    if not held.count:
        return
    share = float(held.coverage(0.95))
    p = float(special.bdtr(np.ceil(share * held.count - 1e-9), held.count, 0.95)) * levels
    if p < COVERAGE_LEVEL:
        message = (
            f"With each {level} left out, 95% intervals held only {share:.0%} of the results "
            f"({p_text(p)}), so the prior is too narrow. Try a wider prior for tau, or "
            "heterogeneity='student_t'."
        )
        yield Finding("coverage", level, p, message)


def in_brief(findings: Sequence[Finding]) -> str:
    """To follow 'The checks found'."""
    kinds = {finding.kind for finding in findings}
    columns, parts = columns_found(findings), []
    if columns:
        parts.append(f"that the results depend on {listed(columns)}")
    if "outlier" in kinds:
        parts.append("outlying results")
    if "coverage" in kinds:
        parts.append("that the prior is too narrow")
    return ", and ".join(parts)


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
