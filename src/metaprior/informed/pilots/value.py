"""What a prior was worth to a study: the study with it and without it, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from metaprior.bridge.coordinates import label_of
from metaprior.bridge.sampling import convergence
from metaprior.common.arguments import finite, positive
from metaprior.common.errors import ConvergenceError, MetapriorError, listed
from metaprior.formula.specification import as_table
from metaprior.informed.data import new_rows, parent_of
from metaprior.informed.fit import InformedModel
from metaprior.informed.model import with_other_priors
from metaprior.informed.pilots.agreement import agreement, element_names
from metaprior.informed.pilots.joint import WEIGHT
from metaprior.informed.pilots.scores import can_score, gain_error, scores_of
from metaprior.informed.pilots.study import draws_of, spreads_of, subjects_in
from metaprior.tables.labels import column_named

_DRAWS = 4000
"""For each chain. The worth rests on a ratio of variances, which needs more draws than a mean."""
_SET_ASIDE = 0.05
"""A pilot whose weight falls below this has all but left the result."""
_LEAST_CHANGE = 0.05
_ERRORS = 3
"""A prior that changes nothing still leaves Monte Carlo noise, in each of several rows."""
_PRECISION = (
    "Precision (for this pair of studies: with other subjects, the worth would vary by more than "
    "its Monte Carlo error)"
)

type Derived = Mapping[str, Callable[[Any], Any]]


@dataclass(frozen=True, repr=False, eq=False)
class PriorValue:
    """A study with its prior and without. Print it for the verdict and the tables."""

    precision: pd.DataFrame
    """A row for each parameter and derived quantity: means and SDs, the `gain` in precision as a
    ratio, the `worth` in subjects with its Monte Carlo `error`, and with costs the `money` that
    so many subjects would cost and its `share` of the study's budget."""
    conflict: pd.DataFrame
    """For each prior, the chance `p` of so large a gap between it and the study alone."""
    scores: pd.DataFrame
    """By data and measure. A higher log score and AUC are better, and a lower Brier score."""
    subjects: float
    pilot_weight: float | None
    """For a robust pilot prior, the probability after the data that the pilot applies."""
    with_prior: Any
    without_prior: Any
    """The two fits' draws."""
    asked: tuple[str, ...] = ()
    """The rows of the derived quantities. Where there are any, the verdict is about them."""

    @property
    def harms(self) -> tuple[str, ...]:
        """Each way in which the prior makes this study worse."""
        harms, table = [], self._judged
        if self._conflicts and not self._set_aside:
            harms.append(f"The data conflict with it, in {self._conflicts}.")
        if (worse := _changed(table) & (table["gain"] < 1)).any():
            harms.append(f"It leaves {listed(list(table.index[worse]))} less precise.")
        if (key := ("validation", "log score")) in self.scores.index:
            change, error = self.scores.loc[key, ["change", "error"]]
            if change < -2 * error:
                harms.append(
                    f"It predicts the validation data worse: the log score falls by {-change:.2g}, "
                    f"with a standard error of {error:.2g}."
                )
        return tuple(harms)

    @property
    def hurts(self) -> bool:
        return bool(self.harms)

    @property
    def verdict(self) -> str:
        if self.hurts:
            return " ".join(["The prior hurts.", *self.harms, "Do not count its worth as a gain."])
        if self._set_aside:
            return (
                "The study disagrees with the pilot, and the robust prior has set it aside: "
                f"the pilot's weight falls to {self.pilot_weight:.2g}."
            )
        table = self._judged
        better = _changed(table)
        unchanged = (
            f"leaves the precision of {listed(list(table.index[~better]))} as it was, to within "
            f"{_LEAST_CHANGE:.0%} or the Monte Carlo error."
        )
        if not better.any():
            return f"The prior {unchanged}"
        worth = table["worth"][better]
        extent = _worth(table, worth.idxmax())
        if len(worth) > 1:
            extent = f"from {_worth(table, worth.idxmin())} to {extent}"
        beside = f"Beside the study's {self.subjects:,.0f}, it is worth {extent}."
        if better.all():
            return f"The prior helps. {beside}"
        return f"The prior helps in part. {beside} It {unchanged}"

    @property
    def _judged(self) -> pd.DataFrame:
        return self.precision.loc[list(self.asked)] if self.asked else self.precision

    @property
    def _conflicts(self) -> str:
        return listed(list(self.conflict.index[self.conflict["conflict"]]))

    @property
    def _set_aside(self) -> bool:
        return self.pilot_weight is not None and self.pilot_weight < _SET_ASIDE

    def __repr__(self) -> str:
        tables = {
            _PRECISION: self.precision.rename(columns={"error": "Monte Carlo error"}),
            "Conflict": self.conflict,
            "Prediction": self.scores.rename(columns={"error": "standard error"}),
        }
        shown = [
            f"{title}\n{table.to_string(float_format=_figure, na_rep='')}"
            for title, table in tables.items()
            if len(table)
        ]
        return "\n\n".join([self.verdict, *shown])


def prior_value(
    model: InformedModel,
    idata: Any = None,
    *,
    validation: pd.DataFrame | None = None,
    derived: Derived | None = None,
    subjects: float | str | None = None,
    subject_cost: float | None = None,
    fixed_cost: float = 0.0,
    baseline: Mapping[str, object] | None = None,
    baseline_idata: Any = None,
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
    """
    if not isinstance(model, InformedModel):
        raise MetapriorError("prior_value takes a model from mp.informed_model.")
    fixed = {k: p[0].fixed for k, p in model.given.items() if p[0].fixed is not None}
    if model.joint is None and len(fixed) == len(model.given):
        raise MetapriorError("This model was given no prior, so there is none to value.")
    size = _size(model, subjects)
    if finite("fixed_cost", fixed_cost) < 0 or (fixed_cost and subject_cost is None):
        raise MetapriorError("fixed_cost is from 0 up, and needs a subject_cost beside it.")
    cost = None if subject_cost is None else positive("subject_cost", subject_cost)
    tables = _tables(model, validation)
    plain = with_other_priors(model, fixed | dict(baseline or {}))
    fits = [_fitted(*pair, seed, progress) for pair in ((model, idata), (plain, baseline_idata))]
    precision, asked = _precision(model, fits, derived or {}, size)
    if cost:
        money = precision["worth"] * cost
        precision = precision.assign(money=money, share=money / (fixed_cost + cost * size))
    weight = float(draws_of(fits[0], WEIGHT).mean()) if WEIGHT in fits[0]["posterior"] else None
    scores = _scores(model, fits, tables)
    return PriorValue(
        precision, agreement(model, fits[1]), scores, size, weight, fits[0], fits[1], asked
    )


def _size(model: InformedModel, subjects: float | str | None) -> float:
    if isinstance(subjects, str):
        return column_named(model.data, subjects).nunique()
    return subjects_in(model) if subjects is None else positive("subjects", subjects)


def _tables(model: InformedModel, validation: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    if validation is None:
        return {"training": model.data} if can_score(model) else {}
    if not can_score(model):
        raise MetapriorError(
            "Predictions are not scored for censored, truncated, weighted, ordinal or multivariate "
            "responses, or for hsgp terms. Leave validation out."
        )
    if len(validation := as_table(validation)) == 0:
        raise MetapriorError("The validation table has no rows.")
    return {"training": model.data, "validation": new_rows(model, validation)}


def _fitted(model: InformedModel, idata: Any, seed: int | None, progress: bool) -> Any:
    if idata is None:
        return model.converged(seed, progress, _DRAWS)
    if faults := convergence(idata).faults:
        raise ConvergenceError(
            f"These draws have not converged: {'; '.join(faults)}. Leave them out, and prior_value "
            "fits the model itself."
        )
    return idata


def _precision(
    model: InformedModel, fits: list[Any], derived: Derived, size: float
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
    columns = {
        f"{moment} {label}": side[moment]
        for moment in ("mean", "sd")
        for label, side in (("without", alone), ("with", informed))
    }
    error = 2 * size * gain * np.hypot(*(side["error"] / side["sd"] for side in (alone, informed)))
    table = pd.DataFrame(columns | {"gain": gain, "worth": size * (gain - 1), "error": error})
    return table, asked


def _changed(table: pd.DataFrame) -> pd.Series:
    """Which rows the prior makes more precise or less, by enough to be sure of and to matter."""
    sure = table["worth"].abs() > _ERRORS * table["error"]
    return sure & ((table["gain"] - 1).abs() > _LEAST_CHANGE)


def _worth(table: pd.DataFrame, name: str) -> str:
    worth, error = table.loc[name, ["worth", "error"]]
    return f"{worth:,.0f} subjects for {name} (Monte Carlo error {_figure(float(f'{error:.2g}'))})"


def _moments(name: str, variable: Any) -> pd.DataFrame:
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


def _scores(model: InformedModel, fits: list[Any], tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for name, table in tables.items():
        informed, alone = (scores_of(model, fit, table) for fit in fits)
        error = gain_error(model, table, informed, alone) if name == "validation" else np.nan
        for measure, value in informed.measures.items():
            other = alone.measures[measure]
            own = error if measure == "log score" else np.nan
            rows.append((name, measure, other, value, value - other, own))
    columns = ["data", "measure", "without", "with", "change", "error"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
