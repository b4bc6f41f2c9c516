"""The same model, fitted to each group of studies by itself."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from metaprior.batch.groups import By, groups_of
from metaprior.common.errors import MetapriorError
from metaprior.formula.specification import Heterogeneity, as_table
from metaprior.formula.syntax import parse
from metaprior.formula.syntax_tree import columns_in
from metaprior.inference.methods import Method
from metaprior.inference.true_value import REPORTED
from metaprior.model import Model
from metaprior.prediction.marginals import COLUMNS
from metaprior.tables.labels import column_named, matching_columns
from metaprior.tables.origin import Origin, origin_of, stamped

RESULTS = [*COLUMNS[2:], "method", "prior", "error"]
TASKS = 200
"""Groups travel in about this many tasks: a quick fit takes less time than sending it does."""

type Result = dict[str, Any]
type Part = tuple[pd.DataFrame, list[tuple[int, Origin]]]
"""Several groups' rows, one group after another, with the size and origin of each."""


def fit_each(
    formula: str,
    data: pd.DataFrame,
    by: By,
    *,
    at: Mapping[str, object] | None = None,
    priors: Mapping[str, object] | None = None,
    link: str | None = None,
    units: str | None = None,
    heterogeneity: Heterogeneity = "normal",
    method: Method = "auto",
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit each species, stock or outcome by itself, and predict its next study.

    The arguments not listed here are those of `Model`, `Model.fit` and `Fit.predict_prior`.

    Args:
        by: The column, or columns, whose labels name a group.
        executor: Any `concurrent.futures` executor; for Dask, `client.get_executor()`. It is left
            open. By default the fits run here, one after another.
        progress: Whether to show a bar, in a terminal or a notebook.

    Returns:
        A row for each group, indexed by `by`: its number of `studies`, the prior's median and 95%
        interval, the `method` that ran, and the `prior` itself. A group that failed has its
        message in `error`, and blanks for the rest.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise MetapriorError(
            "executor is a concurrent.futures.Executor. For Dask, pass client.get_executor()."
        )
    data, parsed = as_table(data), parse(formula)
    labels, groups = groups_of(data, by)
    used = [
        column_named(data, name).name
        for side in (parsed.left, parsed.right)
        for name in columns_in(side)
    ]
    ids = [column for name in ("id", "study") for column in matching_columns(data.columns, name)]
    origin = origin_of(data, [*used, *labels])
    origins = [
        replace(
            origin, where=tuple((dict(origin.where) | {k: (v,) for k, v in label.items()}).items())
        )
        if origin.collection
        else origin
        for label in labels.to_dict("records")
    ]
    table, step = data[list(dict.fromkeys([*ids, *used]))], -(-len(groups) // TASKS)
    parts = [
        (
            table.take(np.concatenate(groups[i : i + step])),
            list(zip(map(len, groups[i : i + step]), origins[i : i + step], strict=True)),
        )
        for i in range(0, len(groups), step)
    ]
    job = _Job(formula, (priors, link, units, heterogeneity), method, seed, at)
    console, results = Console(stderr=True), {}
    hidden = not (progress and (console.is_terminal or console.is_jupyter))
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=hidden) as bar:
        task = bar.add_task("Fitting", total=len(groups))
        for number, found in _finished(job, parts, executor):
            results[number] = found
            bar.advance(task, len(found))
    rows = [row for number in sorted(results) for row in results[number]]
    found = pd.DataFrame(rows, labels.set_index(list(labels)).index, RESULTS)
    found.insert(0, "studies", list(map(len, groups)))
    return found.astype({"method": "str", "prior": object, "error": "str"})


@dataclass(frozen=True)
class _Job:
    """What is done to every group. It has to pickle."""

    formula: str
    options: tuple
    method: Method
    seed: int | None
    at: Mapping[str, object] | None

    def __call__(self, part: Part) -> list[Result]:
        table, results, start = part[0], [], 0
        for size, origin in part[1]:
            rows, start = table.iloc[start : start + size], start + size
            results.append(self._one(rows if origin == Origin() else stamped(rows, origin)))
        return results

    def _one(self, rows: pd.DataFrame) -> Result:
        try:
            fit = Model(self.formula, rows, *self.options).fit(
                self.method, self.seed, progress=False
            )
            prior = fit.predict_prior(self.at)
            return dict(zip(RESULTS, [*prior.ppf(REPORTED), fit.method, prior, None], strict=True))
        except Exception as error:  # One group's failure must not cost the others their results.
            return _failure(error)


def _finished(
    job: _Job, parts: Sequence[Part], executor: Executor | None
) -> Iterator[tuple[int, list[Result]]]:
    """Each part's number and results, as they come."""
    if executor is None:
        yield from enumerate(map(job, parts))
        return
    futures = {executor.submit(job, part): number for number, part in enumerate(parts)}
    try:
        for future in as_completed(futures):
            number, error = futures[future], future.exception()
            yield number, [_failure(error)] * len(parts[number][1]) if error else future.result()
    finally:
        # After Ctrl-C, the user's executor should not go on with our queue.
        for future in futures:
            future.cancel()


def _failure(error: BaseException) -> Result:
    kind = "" if isinstance(error, MetapriorError) else f"{type(error).__name__}: "
    return {"error": f"{kind}{error}"}
