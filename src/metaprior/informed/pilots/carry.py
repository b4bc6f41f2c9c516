"""A fitted pilot as priors for the main study."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import bambi
import numpy as np
import pandas as pd

from metaprior.bridge.sampling import convergence
from metaprior.common.arguments import finite, share
from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError, MetapriorError, counted
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.informed.data import outcomes
from metaprior.informed.model import JointPriors
from metaprior.informed.pilots import storage
from metaprior.informed.pilots.between import described, level_was_given, taus_of, with_variation
from metaprior.informed.pilots.correspondence import Correspondence, main_group
from metaprior.informed.pilots.free import free_coefficients
from metaprior.informed.pilots.joint import Carried, spread_scale
from metaprior.informed.pilots.mapping import mapped, require_same_outcome
from metaprior.informed.pilots.normals import Normals, fit_normals
from metaprior.informed.pilots.rough import rough_fit
from metaprior.informed.pilots.scale import observed, spread_of, typical, unit_of_level
from metaprior.informed.pilots.study import Study, coefficient_draws, draws_of, spreads_of, study_of
from metaprior.informed.pilots.translation import Translation
from metaprior.informed.pilots.units import Pair, require_common_columns, require_common_level
from metaprior.priors.storage import Where

_LEAST_SUBJECTS = 25
"""A pilot of a few rows, such as summaries, still gets a vague part five times as wide."""
_MOST_CONDITION = 1e14
"""Of the draws' correlations. Past this, a covariance keeps under two digits in some direction."""


@dataclass(frozen=True, eq=False, repr=False)
class PilotPriors(JointPriors):
    """A pilot's joint posterior, to pass as `priors` to `mp.informed_model`.

    `priors | {"shade": "Normal(0, 1)"}` adds ordinary priors, which take precedence.
    """

    study: Study
    spreads: tuple[str, ...]
    """The group SDs and dispersions, which follow the coefficients, on the log scale."""
    informative: Normals
    vague: Normals
    robust: float
    sds: bool | None
    has_tau: bool
    """Whether the user gave the level a `tau`, which then covers a group term's effects too."""
    variation: str
    """How the studies may differ, in words."""
    typical: float | None
    """Of the pilot's outcomes, to tell if the main study's are in other units."""
    unit: float
    """A sizeable change in the pilot's linear predictor."""
    translation: Translation
    others: Mapping[str, object] = field(default_factory=dict)

    @property
    def spread(self) -> float:
        return self.unit

    def __or__(self, others: Mapping[str, object]) -> "PilotPriors":
        return replace(self, others={**self.others, **others})

    def summary(self) -> pd.DataFrame:
        """Means and SDs in the pilot's terms, after `discount` and `tau` but before `robust`."""
        sds = np.sqrt(np.diag(self.informative.covariance))
        return pd.DataFrame({"mean": self.informative.mean, "sd": sds}, self._names)

    def covariance(self) -> pd.DataFrame:
        """The covariances that go with `summary`."""
        return pd.DataFrame(self.informative.covariance, self._names, self._names)

    def save(self, path: Where) -> None:
        """Write these priors as JSON. The file holds the pilot's table, without its outcomes."""
        storage.save(vars(self), path)

    @staticmethod
    def load(path: Where) -> "PilotPriors":
        """Read a file from `save`."""
        return PilotPriors(**storage.load(path))

    def bind(
        self, model: bambi.Model, own: Mapping[str, list[Hyperprior]], given: Collection[str]
    ) -> Carried:
        main = study_of(model)
        require_same_outcome(self.study.outcome, main.outcome, self.translation)
        rough = rough_fit(model, main.design.matrix)
        count = len(self.study.design.columns)
        pair = Pair(
            self.study,
            self.informative.mapped(np.eye(len(self._names))[:count]),
            self.typical,
            self.unit,
            main,
            model,
            rough,
            self.translation,
            given,
            self.has_tau,
        )
        require_common_columns(pair)
        equations = pair.equations(self.translation)
        require_common_level(pair, equations)
        spreads = self._spreads(model, main, equations, given)
        if not (equations.solved or spreads):
            raise MetapriorError("The other priors leave the pilot nothing to inform.")
        places = [count + self.spreads.index(name) for name in spreads]
        right = np.pad(equations.right, ((0, 0), (0, len(self.spreads))))
        matrix = np.vstack([right, np.eye(len(self._names))[places]])
        shift = np.pad(equations.shift, (0, len(spreads)))
        informative = self.informative.mapped(matrix, shift)
        keys = list(spreads_of(model))
        return Carried(
            equations,
            main.design.terms,
            own,
            free_coefficients(model, main.design.terms, equations, given),
            tuple(spreads.values()),
            informative,
            self.vague.mapped(matrix, shift),
            self.robust,
            mapped(self.study, main, equations, spreads, keys, given, self.variation),
            rough.of(equations)[0] if rough else None,
        )

    def _spreads(
        self, model: bambi.Model, main: Study, equations: Correspondence, given: Collection[str]
    ) -> dict[str, str]:
        """The main study's name for each of the pilot's spreads that means the same there."""
        if self.sds is None and not equations.same_terms:
            return {}
        names = {name: main_group(name, self.translation) for name in self.study.groups}
        # A slope's standardisation changes its SD, and that of the intercepts beside it.
        unlike = {
            name.partition("|")[2]
            for name, design in self.study.groups.items()
            if design.variables
            and (
                design.columns != (*design.variables,)
                or set(design.variables) & set(self.translation.standardised)
            )
        }
        names = {old: new for old, new in names.items() if old.partition("|")[2] not in unlike}
        if main.outcome.family == self.study.outcome.family:
            names |= {name: name for name in model.marginal_parameters}
        free = set(spreads_of(model)) - set(given)
        return {old: names[old] for old in self.spreads if names.get(old) in free}

    @property
    def _names(self) -> list[str]:
        spreads = [f"{spread_scale(n).name}({n}{'_sigma' * ('|' in n)})" for n in self.spreads]
        return [*self.study.design.columns, *spreads]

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
    idata: Any,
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
    translation = Translation(
        *deepcopy((rename or {}, levels or {}, standardised or {}, at or {}, alike))
    )
    translation.require_valid(study)
    coefficients = coefficient_draws(model, study.design, idata)
    _require_trusted(model, idata)
    found = {
        key: draws_of(idata, name) for key, name in spreads_of(model).items() if sds is not False
    }
    spreads = {key: draws for key, draws in found.items() if draws.shape[1] == 1 and np.ptp(draws)}
    draws = np.hstack([coefficients, *(spread_scale(k).forward(v) for k, v in spreads.items())])
    if (fixed := np.ptp(coefficients, axis=0) == 0).any():
        raise MetapriorError(
            f"The pilot holds {study.design.columns[fixed.argmax()]} fixed. Write it as an offset."
        )
    _require_distinct(draws)
    posterior = fit_normals(draws)
    informative = posterior.mapped(
        np.eye(draws.shape[1]) / np.sqrt(discount), posterior.mean * (1 - 1 / np.sqrt(discount))
    )
    unit = unit_of_level(model, coefficients @ study.design.matrix.mean(axis=0))
    taus = taus_of(tau, study, unit)
    informative = with_variation(informative, taus, study)
    # One observation's worth of each coefficient. An SD may be off by a factor of a few.
    count, extra = coefficients.shape[1], np.eye(draws.shape[1])
    extra[:count, :count] = posterior.covariance[:count, :count] * max(
        study.subjects, _LEAST_SUBJECTS
    )
    return PilotPriors(
        study,
        tuple(spreads),
        informative,
        Normals.one(informative.mean, informative.covariance + extra),
        robust,
        sds,
        level_was_given(tau, taus),
        described(tau, taus),
        typical(model, observed(model)),
        spread_of(model),
        translation,
    )


def _require_distinct(draws: Floats) -> None:
    if np.linalg.cond(np.atleast_2d(np.corrcoef(draws.T))) > _MOST_CONDITION:
        raise MetapriorError(
            "The pilot's coefficients go together too closely to be carried, as with powers of a "
            "calendar year. Fit the pilot with scale(...) or poly(...) of such a moderator."
        )


def _require_trusted(model: bambi.Model, idata: Any) -> None:
    if "observed_data" in idata.children:
        seen = next(iter(idata["observed_data"].to_dataset().values())).to_numpy().ravel()
        if not np.array_equal(seen, outcomes(model)[0]):
            raise MetapriorError("These draws were fitted to other data than this model has.")
    one_chain = idata["posterior"].sizes["chain"] < 2
    if faults := ["one chain cannot show that it has"] if one_chain else convergence(idata).faults:
        raise ConvergenceError(
            f"The pilot's fit has not converged: {'; '.join(faults)}. Fit it again with "
            "model.fit(draws=2000, chains=4, nuts={'target_accept': 0.95}), or build it with "
            "mp.informed_model, whose fit() tries safer settings by itself."
        )
