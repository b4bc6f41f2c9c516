"""The report's tables, as rows of text."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from metaprior.checks.check import Check
from metaprior.checks.sensitivity import Sensitivity
from metaprior.common.number_formats import figure
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.syntax_tree import columns_in
from metaprior.plots.canvas import with_interval
from metaprior.prediction import marginals
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.new_rows import columns_read
from metaprior.prediction.shrinkage import shrinkage
from metaprior.tables.labels import folded, matching_columns, text_of

CITES = re.compile(r"citation|source|ref|author|year|doi|url|title|locality|^study$")
LONG = 8  # A number with so many characters was computed, not typed, and is rounded.


class Column(NamedTuple):
    heading: str
    cells: list[str]
    kind: str = "number"
    """Or "text", which wraps and is set to the left."""


def studies(fit: BaseFit, check: Check) -> list[Column]:
    spec, data, held = fit.model.spec, fit.model.data, check.studies
    ids = list(fit.provenance.sources.studies)
    used = [*columns_in(spec.formula.left), *columns_read(spec)]
    names = [column for name in used for column in matching_columns(data.columns, name)]
    table = [Column("Study", ids, "text")]
    cited = []
    for name, values in data.items():
        cells = ["" if pd.isna(v) is True else text_of(v) for v in values.tolist()]
        if name in names and values.dtype.kind in "fiu":
            spread = float(np.nan_to_num(values.astype(float).std())) or np.inf
            short = [c if len(c) < LONG else figure(float(c), spread / 10) for c in cells]
            table.append(Column(str(name), short))
        elif cells != ids and name in names:
            table.append(Column(str(name), cells, "text"))
        elif cells != ids and CITES.search(folded(name)):
            cited.append(Column(str(name), cells, "text"))
    if not spec.response.alone:
        table.append(_intervals("True value (95% interval)", shrinkage(fit.posterior, spec.link)))
    as_text = partial(figure, spread=np.ptp(held["reported"]) / 10)
    table.append(_numbers("Predicted by the others", held["predicted"], as_text))
    return [*table, _numbers("Tail probability", held["tail"], _probability), *cited]


def coverage(check: Check) -> list[Column]:
    summary = check.summary
    return [
        Column("Left out", [f"each {level}" for level in summary.index], "text"),
        Column("Number", [f"{count:,}" for count in summary["predicted"]]),
        _numbers("In 50% interval", summary["in 50%"], "{:.0%}".format),
        _numbers("In 95% interval", summary["in 95%"], "{:.0%}".format),
        _numbers("Log score", summary["log_score"], partial(figure, spread=1.0)),
    ]


def columns(check: Check) -> list[Column]:
    tests = check.columns
    forms = {"trend": "a trend", "ranks": "ranks", "labels": "groups", "precision": "a trend"}
    return [
        Column("Column", list(tests.index), "text"),
        Column("Tried as", [forms[kind] for kind in tests["as"]], "text"),
        _numbers("p", tests["p"], _probability),
        _numbers("Adjusted p", tests["adjusted_p"], _probability),
    ]


def choices(sensitivity: Sensitivity) -> list[Column]:
    table = sensitivity.table
    return [
        Column("Choice", list(table.index), "text"),
        _intervals("Median (95% interval)", table),
        _numbers("Change", table["change"], "{:.0%}".format),
        Column("Priors that differ", list(table["priors"]), "text"),
    ]


def hyperparameters(fit: BaseFit) -> list[Column]:
    summary, priors = marginals.summary(fit.posterior), fit.model.spec.hyperparameters
    texts = [_prior_text(priors[name]) for name in summary.index]
    return [
        Column("Name", list(summary.index), "text"),
        _intervals("Posterior median (95% interval)", summary),
        Column("Prior", texts, "text"),
    ]


def _prior_text(prior: Hyperprior) -> str:
    """With its key, where it is not about the hyperparameter as written."""
    text = prior.statement(prior.key) if prior.key else prior.text()
    return f"{text} (default)" if prior.reason else text


def _intervals(heading: str, table: pd.DataFrame) -> Column:
    rows = table[["2.5%", "50%", "97.5%"]].to_numpy()
    return Column(heading, [with_interval(row) for row in rows])


def _numbers(heading: str, values: pd.Series, as_text: Callable[[float], str]) -> Column:
    return Column(heading, ["–" if np.isnan(value) else as_text(value) for value in values])


def _probability(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
