"""A prior for `tau`, learned from many groups of studies.

Each group has its own coefficients and its own tau, and

    log tau[group] ~ Normal(m, s).

Each group's likelihood is tabulated over log tau, with its coefficients integrated out. Sums over
that table give the posterior of (m, s), and the prior for a new group's tau averages over it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from metaprior.batch.groups import By, groups_of
from metaprior.common.arrays import Floats, Integers, normalised, slices
from metaprior.common.errors import MetapriorError, counted
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.specification import Specification
from metaprior.formula.standardised import independent_columns, standardised
from metaprior.formula.syntax import parse
from metaprior.formula.syntax_tree import callee, walk
from metaprior.inference.engines.choice import engine_for
from metaprior.model import Model
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY, LOG
from metaprior.priors.prior import Prior
from metaprior.priors.sources import Sources
from metaprior.tables.cell_checks import refuse_rows

LEAST_GROUPS = 5
"""Fewer say next to nothing of `s`."""
STEP = 0.1
"""Between tabulated values of log tau. The table could not resolve a smaller `s` than this."""
TABLE_ENDS, M_MARGINS, MOST_S = (-12, 5), (4, 2), 3.0
"""Log tau is tabulated this far about the groups' own spread, and `m` keeps clear of the ends."""
NODES, ZOOMS, NEGLIGIBLE_DROP = 25, 4, 10
"""Each grid of `m` and `s` closes in on where the last one's log density fell by less than this."""
SIGMAS = 16
"""Quantiles that stand for the prior of a missing error."""


def learn_tau(
    formula: str,
    data: pd.DataFrame,
    by: By,
    *,
    link: str | None = None,
    units: str | None = None,
    covariance: object = None,
) -> Prior:
    """The prior for `tau` in a new group, from how much studies differ within many others.

    Pass it as `priors={"tau": ...}` to a model with the same left side, in the same units. One or
    two local studies then give a prior of the right width.

    Args:
        formula: The model within one group, with no group terms: `"log(lm) ~ 1"`.
        data: The studies of all the groups. A group with one study says nothing of `tau`.
        by: The column, or columns, whose labels name a group.
        link: As for `Model`.
        units: As for `Model`.
        covariance: As for `Model`. Rows whose errors are tied have to be in one group.

    Examples:
        >>> lengths = [30, 34, 52, 49, 18, 23, 75, 66, 41, 44]
        >>> fish = pd.DataFrame({"species": list("aabbccddee"), "lm": lengths})
        >>> round(float(mp.learn_tau("log(lm) ~ 1", fish, by="species").ppf(0.5)), 2)
        0.11
    """
    if any(callee(node) == "phylo" for node in walk(parse(formula).right)):
        raise MetapriorError(
            "learn_tau takes no group terms, so take phylo(...) out of the formula."
        )
    # No part of the result depends on this prior. It only spares the search for a default.
    model = Model(formula, data, {"tau": "HalfNormal(1)"}, link, units, covariance=covariance)
    spec = model.spec
    if spec.groups:
        raise MetapriorError(
            f"learn_tau fits each group by itself, so take the term for {spec.groups[0].name} out "
            "of the formula. If several rows come from one study, average them first."
        )
    labels, groups = groups_of(model.data, by)
    _require_independent(spec, groups, model.data)
    parts = [_group_model(spec, rows) for rows in groups if len(rows) > 1]
    useful = [part for part in parts if part]
    telling = sum(part.response.can_differ for part in useful)
    if telling < LEAST_GROUPS:
        raise MetapriorError(
            f"Only {counted(telling, 'group')} can show how studies differ, and it takes at least "
            f"{LEAST_GROUPS}. Each needs more studies than it has coefficients, and counts need "
            "some events."
        )
    scale = np.sqrt(np.mean([_rough_variance(part) for part in useful]))
    grid = np.log(scale) + np.arange(*TABLE_ENDS, STEP)
    likelihoods = np.array([_likelihood(part, np.exp(grid)) for part in useful])
    mixture = Distribution.normals(*_hyperposterior(likelihoods, grid, scale), LOG)
    rows = sum(part.rows for part in useful)
    note = (
        f"Learned from {counted(rows, 'row')} in {counted(len(useful), 'group')} by "
        f"{' and '.join(labels)}, for {spec.formula.text}."
    )
    if idle := len(groups) - len(useful):
        note += f" {counted(idle, 'other group')} had too few studies to show any spread."
    known, on = model.provenance.sources, spec.link
    return Prior(
        Prior(mixture).approximate("LogNormal").distribution,
        quantity="tau" if on is IDENTITY else f"tau on the {on.name} scale",
        units=model.provenance.units if on is IDENTITY else None,
        sources=Sources(
            studies=known.studies,
            data_hash=known.data_hash,
            given=known.given,
            collection=known.collection,
            revision=known.revision,
            where=known.where,
            citations=known.citations,
        ),
        notes=(note,),
    )


def _require_independent(spec: Specification, groups: list[Integers], table: pd.DataFrame) -> None:
    """The groups' likelihoods are multiplied, so no error may be shared between two of them."""
    units = spec.independent_units
    spans = np.bincount(np.concatenate([np.unique(units[rows]) for rows in groups]))
    refuse_rows(
        table,
        spans[units] > 1,
        "learn_tau takes its groups as independent, but errors are shared between groups",
        "Keep each such study or control in one group, and leave its other rows out.",
    )


def _group_model(spec: Specification, rows: np.ndarray) -> Specification | None:
    """One group's model, or None if its coefficients leave no residual."""
    part = spec.take(rows)
    x = standardised(part.design.matrix)[0]
    free = independent_columns(x, np.ones(x.shape[1], dtype=bool))
    if len(rows) <= free.sum():
        return None
    # A moderator that does not vary here is part of this group's intercept.
    priors = tuple(p if free[j] else Hyperprior(fixed=0.0) for j, p in enumerate(spec.coefficients))
    return replace(part, response=part.response.for_terms(part.design, ()), coefficients=priors)


def _rough_variance(part: Specification) -> float:
    return float(np.var(part.response.y, ddof=1) + np.median(part.response.variance))


@np.errstate(all="ignore")
def _likelihood(part: Specification, taus: Floats) -> Floats:
    """Up to a factor. Where errors are missing, it averages over their prior."""
    engine = engine_for(part)
    if isinstance(engine, str):
        raise MetapriorError(f"Cannot learn tau, because {engine}. Use a simpler formula.")
    axes = {"tau": taus[:, None]}
    if (sigma := part.sds.get("sigma")) and sigma.distribution:
        axes["sigma"] = sigma.distribution.ppf((np.arange(SIGMAS) + 0.5) / SIGMAS)
    sds = np.dstack(np.broadcast_arrays(*(axes[name] for name in part.sds))).reshape(-1, len(axes))
    logs = engine.condition(sds).log_marginal
    return normalised(np.nan_to_num(logs, nan=-np.inf)).reshape(len(taus), -1).sum(axis=1)


def _hyperposterior(
    likelihoods: Floats, grid: Floats, scale: float
) -> tuple[Floats, Floats, Floats]:
    """Weights, m and s, on a grid that closes in on the posterior.

    The typical tau, exp(m), is half-Cauchy with the groups' own spread as its scale, and s is
    HalfNormal(1).
    """
    box = np.array([[grid[0] + M_MARGINS[0], grid[-1] - M_MARGINS[1]], [STEP, MOST_S]])
    for _ in range(ZOOMS):
        widths = (box[:, 1] - box[:, 0]) / NODES
        axes = box[:, :1] + widths[:, None] * (np.arange(NODES) + 0.5)
        m, s = (values.ravel() for values in np.meshgrid(*axes))
        kernels = normalised(-(((grid - m[:, None]) / s[:, None]) ** 2) / 2)
        logs = -np.log(np.cosh(m - np.log(scale))) - s**2 / 2
        for part in slices(len(likelihoods), len(m)):
            logs += np.log(np.maximum(likelihoods[part] @ kernels.T, 1e-300)).sum(axis=0)
        near = logs > logs.max() - NEGLIGIBLE_DROP
        points = np.array([m[near], s[near]])
        ends = np.column_stack([points.min(axis=1) - widths, points.max(axis=1) + widths])
        box = np.clip(ends, box[:, :1], box[:, 1:])
    return normalised(logs[near]), m[near], s[near]
