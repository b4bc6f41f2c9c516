"""The report's tables, as rows of text."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from metaprior.checks.check import Check
from metaprior.checks.sensitivity import Sensitivity
from metaprior.common.number_formats import figure
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.syntax_tree import columns_in
from metaprior.prediction import marginals
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.new_rows import columns_read
from metaprior.prediction.shrinkage import shrinkage
from metaprior.tables.labels import folded, matching_columns, text_of

CITES = re.compile(r"citation|source|ref|author|year|doi|url|title|locality|^study$")


class Column(NamedTuple):
    heading: str
    cells: list[str]
    kind: str = "number"
    """Or "text", which wraps and is set to the left."""


type Table = list[Column]


def studies(fit: BaseFit, check: Check) -> Table:
    spec, data, held = fit.model.spec, fit.model.data, check.studies
    ids = list(fit.provenance.sources.studies)
    used = [*columns_in(spec.formula.left), *columns_read(spec)]
    names = [column for name in used for column in matching_columns(data.columns, name)]
    table = [Column("Study", ids, "text")]
    cited: Table = []
    for name, values in data.items():
        cells = ["" if pd.isna(v) is True else text_of(v) for v in values.tolist()]
        if name in names and values.dtype.kind in "fiu":
            spread = float(np.nan_to_num(values.astype(float).std())) or np.inf
            short = [c if len(c) < 8 else figure(float(c), spread / 10) for c in cells]
            table.append(Column(str(name), short))
        elif cells != ids and (name in names or CITES.search(folded(name))):
            (table if name in names else cited).append(Column(str(name), cells, "text"))
    if not spec.response.alone:
        table.append(_intervals("True value (95% interval)", shrinkage(fit.posterior, spec.link)))
    table += [
        _figures("Predicted by the others", held["predicted"], np.ptp(held["reported"]) / 10),
        _probabilities("Tail probability", held["tail"]),
    ]
    return table + cited


def coverage(check: Check) -> Table:
    summary = check.summary
    return [
        Column("Left out", [f"each {level}" for level in summary.index], "text"),
        Column("Number", [f"{count:,}" for count in summary["predicted"]]),
        _shares("In 50% interval", summary["in 50%"]),
        _shares("In 95% interval", summary["in 95%"]),
        _figures("Log score", summary["log_score"], 1.0),
    ]


def columns(check: Check) -> Table:
    tests = check.columns
    forms = {"trend": "a trend", "ranks": "ranks", "labels": "groups", "precision": "a trend"}
    return [
        Column("Column", list(tests.index), "text"),
        Column("Tried as", [forms[kind] for kind in tests["as"]], "text"),
        _probabilities("p", tests["p"]),
        _probabilities("Adjusted p", tests["adjusted_p"]),
    ]


def choices(sensitivity: Sensitivity) -> Table:
    table = sensitivity.table
    return [
        Column("Choice", list(table.index), "text"),
        _intervals("Median (95% interval)", table),
        _shares("Change", table["change"]),
        Column("Priors that differ", list(table["priors"]), "text"),
    ]


def hyperparameters(fit: BaseFit) -> Table:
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
    rows = table[["50%", "2.5%", "97.5%"]].to_numpy().tolist()
    cells = ["{} ({} to {})".format(*(figure(v, row[2] - row[1]) for v in row)) for row in rows]
    return Column(heading, cells)


def _figures(heading: str, values: pd.Series, spread: float) -> Column:
    return Column(heading, ["–" if np.isnan(v) else figure(v, spread) for v in values])


def _shares(heading: str, values: pd.Series) -> Column:
    return Column(heading, ["–" if np.isnan(v) else f"{v:.0%}" for v in values])


def _probabilities(heading: str, values: pd.Series) -> Column:
    cells = ["–" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in values]
    return Column(heading, cells)
