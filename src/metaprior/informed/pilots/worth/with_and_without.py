"""What a prior was worth to a study: the study with it and without it, side by side."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special

from metaprior.bridge.coordinates import label_of
from metaprior.bridge.sampling import convergence
from metaprior.common.arguments import finite, positive
from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.informed.data import parent_of
from metaprior.informed.fit import InformedModel
from metaprior.informed.model import with_other_priors
from metaprior.informed.pilots.joint_prior import WEIGHT, CarriedPrior
from metaprior.informed.pilots.matching.pair import written_sum
from metaprior.informed.pilots.normal_mixture import moments_of
from metaprior.informed.pilots.parameter_draws import (
    coefficient_draws,
    draws_of,
    element_names,
    spread_draws,
    spreads_of,
)
from metaprior.informed.pilots.study_design import subjects_in
from metaprior.informed.pilots.worth.predictive_scores import score_table, tables_to_score
from metaprior.informed.pilots.worth.verdict import PriorValue
from metaprior.tables.labels import column_named

_DRAWS = 4000  # In each chain. A ratio of variances needs more draws than a mean.
_FALSE_ALARMS = 0.05  # The chance of a false alarm of conflict, over all the priors together.

type Derived = Mapping[str, Callable[[xr.DataTree], xr.DataArray]]


def prior_value(
    model: InformedModel,
    idata: xr.DataTree | None = None,
    *,
    validation: pd.DataFrame | None = None,
    derived: Derived | None = None,
    subjects: float | str | None = None,
    subject_cost: float | None = None,
    fixed_cost: float = 0.0,
    baseline: Mapping[str, object] | None = None,
    baseline_idata: xr.DataTree | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> PriorValue:
    """Fit a study with its priors and without them, and compare the two.

    Args:
        model: From `mp.informed_model`.
        idata: Its draws, if it has been fitted.
        validation: Rows that neither fit has seen. A group with a new label is a new group.
        derived: Further quantities, each a function from a fit's draws to an array with `chain`
            and `draw` dimensions. If there are any, the verdict is about their precision.
        subjects: The study's size, or the column that names each subject. By default the number
            of rows, or of trials for a binomial response.
        subject_cost: The cost of one more subject.
        fixed_cost: The study's cost before any subject.
        baseline: Priors for the fit without; by default the wide ones. Fixed values stay fixed.
        baseline_idata: That fit's draws, such as `without_prior` from an earlier result.
        seed: For NUTS.
        progress: Whether to show NUTS's progress.

    Examples:
        >>> study = pd.DataFrame({"y": [0.3], "se": [1.0]})
        >>> model = mp.informed_model("est(y, se) ~ 1", study, {"Intercept": "Normal(0, 1)"})
        >>> round(mp.prior_value(model, seed=1, progress=False).precision["gain"].item())
        2
    """
    if not isinstance(model, InformedModel):
        raise MetapriorError("prior_value takes a model from mp.informed_model.")
    fixed = {k: p[0].fixed for k, p in model.given.items() if p[0].fixed is not None}
    if model.joint is None and len(fixed) == len(model.given):
        raise MetapriorError("This model was given no prior, so there is none to value.")
    if isinstance(subjects, str):
        size: float = column_named(model.data, subjects).nunique()
    else:
        size = subjects_in(model) if subjects is None else positive("subjects", subjects)
    if finite("fixed_cost", fixed_cost) < 0 or (fixed_cost and subject_cost is None):
        raise MetapriorError("fixed_cost is from 0 up, and needs a subject_cost beside it.")
    cost = None if subject_cost is None else positive("subject_cost", subject_cost)
    tables = tables_to_score(model, validation)
    plain = with_other_priors(model, fixed | dict(baseline or {}))
    informed = _converged_draws(model, idata, seed, progress)
    alone = _converged_draws(plain, baseline_idata, seed, progress)
    precision, asked = _precision(model, [informed, alone], derived or {}, size)
    if cost:
        money = precision["worth"] * cost
        precision = precision.assign(money=money, share=money / (fixed_cost + cost * size))
    weight = float(draws_of(informed, WEIGHT).mean()) if WEIGHT in informed["posterior"] else None
    scores, conflict = score_table(model, [informed, alone], tables), _conflict_table(model, alone)
    return PriorValue(precision, conflict, scores, size, weight, informed, alone, asked)


def _converged_draws(
    model: InformedModel, idata: xr.DataTree | None, seed: int | None, progress: bool
) -> xr.DataTree:
    if idata is None:
        return model.converged(seed, progress, _DRAWS)
    if faults := convergence(idata).faults:
        raise ConvergenceError(
            f"These draws have not converged: {'; '.join(faults)}. Leave them out, and prior_value "
            "fits the model itself."
        )
    return idata


def _precision(
    model: InformedModel, fits: list[xr.DataTree], derived: Derived, size: float
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table, and its rows for the derived quantities.

    Variance falls as 1/n, so the study alone would need `size * gain` subjects to match.
    """
    terms = [term for name, term in parent_of(model).terms.items() if "|" not in name]
    names = [*map(label_of, terms), *spreads_of(model).values()]
    names = [name for name in names if all(name in fit["posterior"] for fit in fits)]
    sides = []
    for fit in fits:
        variables = {name: fit["posterior"][name] for name in names}
        variables |= {name: function(fit) for name, function in derived.items()}
        moments = {name: _moments(name, draws) for name, draws in variables.items()}
        sides.append(pd.concat(moments.values()))
    # The two fits may hold a variable's elements in different orders.
    sides[1] = sides[1].reindex(sides[0].index)
    varying = (sides[0]["sd"] > 0) & (sides[1]["sd"] > 0)
    for name in derived:
        if not varying[moments[name].index].any():
            raise MetapriorError(
                f"{name!r} is the same in every draw, or not a number in some, so it has no "
                "precision to compare."
            )
    asked = tuple(row for name in derived for row in moments[name].index if varying[row])
    informed, alone = (side[varying] for side in sides)
    gain = (alone["sd"] / informed["sd"]) ** 2
    table = pd.DataFrame({"mean without": alone["mean"], "mean with": informed["mean"]})
    table["sd without"], table["sd with"] = alone["sd"], informed["sd"]
    error = 2 * size * gain * np.hypot(*(side["error"] / side["sd"] for side in (alone, informed)))
    return table.assign(gain=gain, worth=size * (gain - 1), error=error), asked


def _moments(name: str, variable: xr.DataArray) -> pd.DataFrame:
    if not {"chain", "draw"} <= set(getattr(variable, "dims", ())):
        raise MetapriorError(
            f"The function for {name!r} must keep the chain and draw dimensions, as does "
            "lambda fit: np.exp(fit.posterior['Intercept'])."
        )
    draws = variable.transpose(..., "chain", "draw").to_numpy().astype(float)
    draws = draws.reshape(-1, *draws.shape[-2:])
    with np.errstate(all="ignore"):
        error = array_stats.mcse(draws, method="sd")
    sd = np.where(np.ptp(draws, axis=(1, 2)) > 0, draws.std(axis=(1, 2)), 0)
    moments = {"mean": draws.mean(axis=(1, 2)), "sd": sd, "error": error}
    return pd.DataFrame(moments, element_names(variable, name))


def _conflict_table(model: InformedModel, alone: xr.DataTree) -> pd.DataFrame:
    """For each prior, the chance of a gap as large between it and the draws without it."""
    joint = model.joint
    chances = _against_pilot(model, joint, alone) if isinstance(joint, CarriedPrior) else {}
    for name, priors in model.given.items():
        if not any(p.distribution and p.distribution.proper for p in priors):
            continue
        label = spreads_of(model).get(name) or label_of(parent_of(model).terms[name])
        if label not in alone["posterior"]:
            continue
        draws = draws_of(alone, label)
        names = element_names(alone["posterior"][label], label)
        for column, own in enumerate(names):
            prior = priors[column % len(priors)]
            if prior.distribution and prior.distribution.proper:
                chances[own] = _two_sided(prior.distribution.cdf(draws[:, column], prior.on))
    table = pd.DataFrame({"p": pd.Series(chances, dtype=float)})
    return table.assign(conflict=table["p"] * len(table) < _FALSE_ALARMS)


def _against_pilot(
    model: InformedModel, carried: CarriedPrior, alone: xr.DataTree
) -> dict[str, float]:
    """Against the pilot itself, without any vague part."""
    left_sides = coefficient_draws(model, carried.terms, alone) @ carried.equations.left.T
    draws = np.hstack([left_sides, *spread_draws(model, carried.spreads, alone)])
    columns = list(carried.mapping.parameters)[: len(carried.terms)]
    names = [written_sum(row, columns) for row in carried.equations.left]
    names += [spreads_of(model)[key] for key in carried.spreads]
    prior, own = carried.informative, moments_of(draws)
    sds = np.sqrt(np.diagonal(prior.covariances, axis1=1, axis2=2))
    chances = {}
    for j, name in enumerate(names):
        below = special.ndtr((draws[:, [j]] - prior.means[:, j]) / sds[:, j]) @ prior.weights
        chances[name] = _two_sided(below)
    if len(names) > 1:
        gap = own.mean - prior.mean
        distance = gap @ np.linalg.solve(own.covariance + prior.covariance, gap)
        chances["all together"] = float(special.chdtrc(len(gap), distance))
    return chances


def _two_sided(below: Floats) -> float:
    share = float(below.mean())
    return 2 * max(min(share, 1 - share), 0.0)
