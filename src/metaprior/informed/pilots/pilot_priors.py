"""A fitted pilot as priors for the main study."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import bambi
import numpy as np
import pandas as pd
import xarray as xr

from metaprior.common.arguments import finite, share
from metaprior.common.errors import MetapriorError, counted
from metaprior.common.files import FilePath
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.informed.fit import InformedModel
from metaprior.informed.model import JointPriors
from metaprior.informed.pilots.between_studies import with_variation
from metaprior.informed.pilots.joint_prior import CarriedPrior, carried_prior
from metaprior.informed.pilots.matching.pair import Pair
from metaprior.informed.pilots.matching.units import require_common_units
from metaprior.informed.pilots.matching.working_regression import working_regression
from metaprior.informed.pilots.normal_mixture import NormalMixture, fit_normal_mixture
from metaprior.informed.pilots.outcome_scale import OutcomeScale
from metaprior.informed.pilots.parameter_draws import pilot_draws, spread_link, spread_name
from metaprior.informed.pilots.pilot_summary import PilotSummary, save_summary, saved_fields
from metaprior.informed.pilots.study_design import study_of
from metaprior.informed.pilots.translation import Translation

_LEAST_SUBJECTS = 25  # A pilot of a few summaries still gets a vague part five times as wide.


@dataclass(frozen=True, eq=False, repr=False)
class PilotPriors(PilotSummary, JointPriors):
    """A pilot's joint posterior, to pass as `priors` to `mp.informed_model`.

    `priors | {"shade": "Normal(0, 1)"}` adds ordinary priors, which take precedence.

    Examples:
        >>> pilot = mp.informed_model("est(y, se) ~ 1", pd.DataFrame({"y": [2.0], "se": [0.5]}))
        >>> priors = mp.from_pilot(pilot, pilot.fit(random_seed=1, progressbar=False), tau=1)
    """

    @property
    def spread(self) -> float:
        """A sizeable change in the linear predictor."""
        return self.unit

    def __or__(self, others: Mapping[str, object]) -> "PilotPriors":
        return replace(self, others={**self.others, **others})

    def summary(self) -> pd.DataFrame:
        """Means and SDs in the pilot's terms, after `discount` and `tau` but before `robust`.

        Examples:
            >>> priors.summary().round(1)
                       mean   sd
            Intercept   2.0  1.5
        """
        table = self.covariance()
        sds = np.sqrt(np.diag(table))
        return pd.DataFrame({"mean": self.informative.mean, "sd": sds}, table.index)

    def covariance(self) -> pd.DataFrame:
        """The covariances that go with `summary`.

        Examples:
            >>> round(priors.covariance().loc["Intercept", "Intercept"])
            2
        """
        spreads = [f"{spread_link(key).name}({spread_name(key)})" for key in self.spreads]
        names = [*self.study.design.columns, *spreads]
        return pd.DataFrame(self.informative.covariance, names, names)

    def save(self, path: FilePath) -> None:
        """Write these priors as JSON. The file holds the pilot's table, without its outcomes.

        Examples:
            >>> priors.save("pilot.json")
        """
        save_summary(self, path)

    @staticmethod
    def load(path: FilePath) -> "PilotPriors":
        """Read a file from `save`.

        Examples:
            >>> mp.PilotPriors.load("pilot.json").variation
            'The studies may differ by the tau that was given, in Intercept.'
        """
        return PilotPriors(**saved_fields(path))

    def bind(
        self, model: InformedModel, own: Mapping[str, list[Hyperprior]], given: Collection[str]
    ) -> CarriedPrior:
        """The prior for the main study's model. `mp.informed_model` calls this.

        Examples:
            >>> mp.informed_model("est(y, se) ~ 1", pilot.data, priors).mapping.parameters
            {'Intercept': "pilot's Intercept"}
        """
        main, scale = study_of(model), OutcomeScale.of(model)
        self.translation.require_same_outcome(self.study.outcome, main.outcome)
        regression = working_regression(model, scale, main.design.matrix)
        pair = Pair(self, main, model, scale, regression, given)
        require_common_units(pair)
        return carried_prior(pair, own)

    def __repr__(self) -> str:
        study = self.study
        event = f"[{study.outcome.event!r}]" if study.outcome.event else ""
        robust = f", with weight {self.robust:g} on a vague part" if self.robust else ""
        return (
            f"Priors from a pilot of {counted(study.subjects, 'observation')}{robust}\n"
            f"{study.outcome.column}{event} ~ {study.right}, {study.outcome.meaning}\n"
            + self.summary().to_string(float_format="{:.4g}".format)
            + f"\n{self.variation}"
        )


def from_pilot(
    model: bambi.Model,
    idata: xr.DataTree,
    *,
    discount: float = 1.0,
    tau: object = None,
    robust: float = 0.0,
    sds: bool | None = None,
    rename: Mapping[str, str] | None = None,
    levels: Mapping[str, Mapping[Any, Any]] | None = None,
    standardised: Mapping[str, Mapping[str, tuple[float, float]]] | None = None,
    at: Mapping[str, Any] | None = None,
    alike: Sequence[str] = (),
) -> PilotPriors:
    """Joint priors for `mp.informed_model`, from a fitted Bambi model.

    Args:
        model: The pilot's model.
        idata: Its draws. Draws that have not converged are refused.
        discount: The share of the pilot's information to keep: 0.5 doubles every variance.
        tau: The SD of the overall level between studies, on the link scale: a number, a prior, or
            an `mp.Fit` of past studies. A dict gives one for each of the pilot's terms. By default
            it is lognormal around 0.5, or under an identity link around half the outcomes' SD, and
            the slopes have none. `tau=0` says that both studies sample one population.
        robust: The weight of a vague part, which takes over if the main study disagrees.
        sds: Whether to carry group SDs and dispersions. By default they are carried if the two
            models have the same terms, since a further term explains part of them.
        rename: `{pilot's column: main study's column}`.
        levels: `{pilot's column: {pilot's level: main study's level}}`.
        standardised: `{pilot's column: {"pilot": (mean, sd), "main": (mean, sd)}}`, for a column
            that was standardised by hand, or is in other units. `scale(x)` needs nothing.
        at: For a column that only one formula uses, the value at which the other study was run.
        alike: Columns that only one formula uses, whose values were alike in both studies.

    Examples:
        >>> pilot = mp.informed_model("est(y, se) ~ 1", pd.DataFrame({"y": [2.0], "se": [0.5]}))
        >>> draws = pilot.fit(random_seed=1, progressbar=False)
        >>> mp.from_pilot(pilot, draws, tau=0, discount=0.5).summary().round(1)
                   mean   sd
        Intercept   2.0  0.7
    """
    if not isinstance(model, bambi.Model) or "posterior" not in getattr(idata, "children", ()):
        raise MetapriorError("from_pilot takes a bambi.Model, and what its fit() returned.")
    if not 0 < finite("discount", discount) <= 1:
        raise MetapriorError(
            f"discount is the share to keep, above 0 and at most 1, not {discount}."
        )
    robust = share("robust", robust) if robust != 0 else 0.0
    study = study_of(model)
    alike = (alike,) if isinstance(alike, str) else tuple(alike)
    said = (rename or {}, levels or {}, standardised or {}, at or {}, alike)
    translation = Translation(*deepcopy(said))
    translation.require_valid(study)
    spreads, draws = pilot_draws(model, study.design, idata, sds=sds is not False)
    posterior = fit_normal_mixture(draws)
    stretch = 1 / np.sqrt(discount)
    informative = posterior.mapped(stretch * np.eye(draws.shape[1]), (1 - stretch) * posterior.mean)
    scale, count = OutcomeScale.of(model), len(study.design.columns)
    unit = scale.unit_of_level(draws[:, :count] @ study.design.matrix.mean(axis=0))
    informative, has_tau, variation = with_variation(informative, tau, study, unit)
    # One observation's worth of each coefficient. An SD may be off by a factor of a few.
    extra, subjects = np.eye(draws.shape[1]), max(study.subjects, _LEAST_SUBJECTS)
    extra[:count, :count] = posterior.covariance[:count, :count] * subjects
    return PilotPriors(
        study,
        spreads,
        informative,
        NormalMixture.one(informative.mean, informative.covariance + extra),
        robust,
        sds,
        has_tau,
        variation,
        scale.typical(scale.observed),
        scale.sizeable_change,
        translation,
    )
