"""The same model, fitted to each group of studies by itself."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from scipy import sparse

from metaprior.batch.groups import By, groups_of
from metaprior.common.arrays import slices
from metaprior.common.errors import MetapriorError
from metaprior.formula.specification import Heterogeneity, as_table
from metaprior.formula.syntax import parse
from metaprior.formula.tips import TreeSource, read_tips
from metaprior.formula.user_matrices import in_table_order
from metaprior.inference.methods import Method
from metaprior.inference.true_value import REPORTED
from metaprior.model import Model
from metaprior.prediction.marginals import COLUMNS
from metaprior.tables.labels import column_named, matching_columns
from metaprior.tables.origin import Origin, origin_of, stamped

RESULTS = [*COLUMNS[2:], "method", "prior", "error"]
TASKS = 200
"""Groups travel in about this many tasks: a quick fit takes less time than sending it does."""

type Result = dict[str, object]


class Part(NamedTuple):
    """Several groups' rows, one group after another, with the size and origin of each."""

    table: pd.DataFrame
    sizes: list[int]
    origins: list[Origin]
    covariance: sparse.csr_array | None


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
    covariance: object = None,
    tree: TreeSource | None = None,
    method: Method = "auto",
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit each species, stock or outcome by itself, and predict its next study.

    The arguments not listed here are those of `Model`, `Model.fit` and `Fit.predict_prior`.

    Args:
        by: The column, or columns, whose labels name a group.
        covariance: For all of `data`. Each group takes the part among its own rows.
        executor: Any `concurrent.futures` executor; for Dask, `client.get_executor()`. It is left
            open. By default the fits run here, one after another.
        progress: Whether to show a bar, in a terminal or a notebook.

    Returns:
        A row for each group, indexed by `by`: its number of `studies`, the prior's median and 95%
        interval, the `method` that ran, and the `prior` itself. A group that failed has its
        message in `error`, and blanks for the rest.

    Examples:
        >>> fish = pd.DataFrame({"species": list("aaabbb"), "lm": [30, 34, 32, 52, 49, 55]})
        >>> mp.fit_each("lm ~ 1", fish, by="species")["50%"].round().to_dict()
        {'a': 32.0, 'b': 52.0}
    """
    if executor is not None and not isinstance(executor, Executor):
        raise MetapriorError(
            "executor is a concurrent.futures.Executor. For Dask, pass client.get_executor()."
        )
    data, parsed = as_table(data), parse(formula)
    labels, groups = groups_of(data, by)
    used = [column_named(data, name).name for name in parsed.columns]
    ids = [column for name in ("id", "study") for column in matching_columns(data.columns, name)]
    origin = origin_of(data, [*used, *labels])
    origins = [_narrowed(origin, label) for label in labels.to_dict("records")]
    table, sizes = data[list(dict.fromkeys([*ids, *used]))], [len(rows) for rows in groups]
    shares = slices(len(groups), 1, math.ceil(len(groups) / TASKS))
    matrix = None if covariance is None else in_table_order(covariance, data)
    parts = []
    for share in shares:
        taken = np.concatenate(groups[share])
        among = None if matrix is None else matrix[taken][:, taken]
        parts.append(Part(table.take(taken), sizes[share], origins[share], among))
    tips = None if tree is None else read_tips(tree)
    model = partial(
        Model,
        formula,
        priors=priors,
        link=link,
        units=units,
        heterogeneity=heterogeneity,
        tree=tips,
    )
    job = partial(_fit_part, model, method, seed, at)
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
    found.insert(0, "studies", sizes)
    return found.astype({"method": "str", "prior": object, "error": "str"})


def _narrowed(origin: Origin, label: Mapping) -> Origin:
    """A group of a collection's studies is one more selection from it."""
    if not origin.collection:
        return origin
    where = dict(origin.where) | {column: (value,) for column, value in label.items()}
    return replace(origin, where=tuple(where.items()))


def _fit_part(
    model: Callable[..., Model], method: Method, seed: int | None, at: Mapping | None, part: Part
) -> list[Result]:
    table, sizes, origins, covariance = part
    results = []
    for size, end, origin in zip(sizes, accumulate(sizes), origins, strict=True):
        own = slice(end - size, end)
        rows, among = table.iloc[own], None if covariance is None else covariance[own, own]
        if origin != Origin():
            rows = stamped(rows, origin)
        try:
            fit = model(rows, covariance=among).fit(method, seed, progress=False)
            prior = fit.predict_prior(at)
            values = [*prior.ppf(REPORTED), fit.method, prior, None]
            results.append(dict(zip(RESULTS, values, strict=True)))
        except Exception as error:  # One group's failure must not cost the others their results.
            results.append(_failure(error))
    return results


def _finished(
    job: Callable[[Part], list[Result]], parts: Sequence[Part], executor: Executor | None
) -> Iterator[tuple[int, list[Result]]]:
    """Each part's number and results, as they come."""
    if executor is None:
        yield from enumerate(map(job, parts))
        return
    futures = {executor.submit(job, part): number for number, part in enumerate(parts)}
    try:
        for future in as_completed(futures):
            number, error = futures[future], future.exception()
            yield number, [_failure(error)] * len(parts[number].sizes) if error else future.result()
    finally:
        # After Ctrl-C, the user's executor should not go on with our queue.
        for future in futures:
            future.cancel()


def _failure(error: BaseException) -> Result:
    kind = "" if isinstance(error, MetapriorError) else f"{type(error).__name__}: "
    return {"error": f"{kind}{error}"}
