"""Whether a prior helped a study or hurt it, from the tables that compare the two fits."""

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from metaprior.common.errors import listed
from metaprior.common.number_formats import count_figure

_SET_ASIDE = 0.05  # A pilot whose weight falls below this has all but left the result.
_LEAST_CHANGE = 0.05  # In precision. A smaller one would change nobody's plans.
_ERRORS = 3  # A prior that changes nothing still leaves Monte Carlo noise, in each of several rows.
_SCORE_ERRORS = 2  # There is only one validation score, so the usual margin will do.
_PRECISION = (
    "Precision (for this pair of studies: with other subjects, the worth would vary by more than "
    "its Monte Carlo error)"
)


@dataclass(frozen=True, repr=False, eq=False)
class PriorValue:
    """A study with its prior and without. Print it for the verdict and the tables.

    Examples:
        >>> study = pd.DataFrame({"y": [5.0], "se": [1.0]})
        >>> model = mp.informed_model("est(y, se) ~ 1", study, {"Intercept": "Normal(0, 1)"})
        >>> mp.prior_value(model, seed=1, progress=False).harms
        ('The data conflict with it, in Intercept.',)
    """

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
    with_prior: xr.DataTree
    without_prior: xr.DataTree
    """The two fits' draws."""
    asked: tuple[str, ...] = ()
    """The rows of the derived quantities. Where there are any, the verdict is about them."""

    @property
    def harms(self) -> tuple[str, ...]:
        """Each way in which the prior makes this study worse."""
        harms, table = [], self._judged
        conflicts = list(self.conflict.index[self.conflict["conflict"]])
        if conflicts and not self._set_aside:
            harms.append(f"The data conflict with it, in {listed(conflicts)}.")
        worse = _changed(table) & (table["gain"] < 1)
        if worse.any():
            harms.append(f"It leaves {listed(list(table.index[worse]))} less precise.")
        if ("validation", "log score") in self.scores.index:
            change, error = self.scores.loc[("validation", "log score"), ["change", "error"]]
            if change < -_SCORE_ERRORS * error:
                harms.append(
                    f"It predicts the validation data worse: the log score falls by {-change:.2g}, "
                    f"with a standard error of {error:.2g}."
                )
        return tuple(harms)

    @property
    def hurts(self) -> bool:
        """Whether there is any harm."""
        return bool(self.harms)

    @property
    def verdict(self) -> str:
        """In words: whether the prior helps or hurts, and by how much."""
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
    def _set_aside(self) -> bool:
        return self.pilot_weight is not None and self.pilot_weight < _SET_ASIDE

    def __repr__(self) -> str:
        tables = {
            _PRECISION: self.precision.rename(columns={"error": "Monte Carlo error"}),
            "Conflict": self.conflict,
            "Prediction": self.scores.rename(columns={"error": "standard error"}),
        }
        shown = [
            f"{title}\n{table.to_string(float_format=count_figure, na_rep='')}"
            for title, table in tables.items()
            if len(table)
        ]
        return "\n\n".join([self.verdict, *shown])


def _changed(table: pd.DataFrame) -> pd.Series:
    """Which rows the prior makes more precise or less, by enough to be sure of and to matter."""
    sure = table["worth"].abs() > _ERRORS * table["error"]
    return sure & ((table["gain"] - 1).abs() > _LEAST_CHANGE)


def _worth(table: pd.DataFrame, name: str) -> str:
    worth, error = table.loc[name, ["worth", "error"]]
    rounded = count_figure(float(f"{error:.2g}"))
    return f"{worth:,.0f} subjects for {name} (Monte Carlo error {rounded})"
