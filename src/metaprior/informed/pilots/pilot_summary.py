"""All that is kept of a fitted pilot, and its form in the project's JSON format."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from metaprior.common.arguments import finite, share, whole
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.common.files import FilePath
from metaprior.informed.pilots.between_studies import AS_GIVEN
from metaprior.informed.pilots.normal_mixture import NormalMixture
from metaprior.informed.pilots.study_design import Outcome, Study
from metaprior.informed.pilots.translation import Translation
from metaprior.priors.prior import Prior
from metaprior.priors.storage import (
    of_kind,
    prior_from_dict,
    prior_to_dict,
    read_document,
    reading,
    record_from_dict,
    write_document,
)

KIND = "pilot"
VERSION = 2  # It adds `variation` and `typical`. In both, the mixtures already include `tau`.
_NO_TAU = "These priors were saved with no tau for the level, so it is taken to be the same."
_MOST_ROWS = 10**8  # More can only come from a damaged file.
_WEIGHT_ROUNDING = 1e-9  # Weights are saved in full, so their sum is 1 but for rounding.


@dataclass(frozen=True, eq=False)
class PilotSummary:
    study: Study
    spreads: tuple[str, ...]
    """The group SDs and dispersions, which follow the coefficients, on the log scale."""
    informative: NormalMixture
    vague: NormalMixture
    robust: float
    sds: bool | None
    has_tau: bool
    """Whether the user gave the level a `tau`, which then covers a group term's effects too."""
    variation: str
    """How the studies may differ, in words."""
    typical: float | None
    """Of its outcomes, to tell if the main study's are in other units. Format 1 lacks it."""
    unit: float
    """A sizeable change in the pilot's linear predictor."""
    translation: Translation
    others: Mapping[str, object] = field(default_factory=dict)

    @property
    def fitted(self) -> Floats:
        """The pilot's linear predictor in its own rows."""
        design = self.study.design
        return design.matrix @ self.informative.mean[: len(design.terms)] + self.study.offset.offset


def save_summary(pilot: PilotSummary, path: FilePath) -> None:
    study, translation = pilot.study, asdict(pilot.translation)
    # JSON's keys are text, and a level may be a number.
    levels = {name: [*pairs.items()] for name, pairs in translation["levels"].items()}
    written = {
        "study": {"right": study.right, "subjects": study.subjects, "outcome": vars(study.outcome)},
        "informative": vars(pilot.informative),
        "vague": vars(pilot.vague),
        "translation": translation | {"levels": levels},
        "others": {key: _other(key, value) for key, value in pilot.others.items()},
        "table": {name: _column(study.table[name]) for name in study.table},
        "rows": len(study.table),
    }
    write_document(path, KIND, vars(pilot) | written, version=VERSION)


def saved_fields(path: FilePath) -> dict[str, Any]:
    """Those of a `PilotSummary`."""
    document = read_document(path)
    with reading(path):
        saved = of_kind(document, KIND, newest=VERSION)
        if saved["version"] < 2:
            variation = f"{AS_GIVEN}." if saved["has_tau"] else _NO_TAU
            saved |= {"variation": variation, "typical": None}
        about, said = saved["study"], saved["translation"]
        columns = {name: _from_column(column) for name, column in saved["table"].items()}
        study = Study(
            about["right"],
            pd.DataFrame(columns, range(whole("rows", saved["rows"], 1, _MOST_ROWS))),
            record_from_dict(Outcome, about["outcome"]),
            whole("subjects", about["subjects"]),
        )
        levels = {name: dict(pairs) for name, pairs in said["levels"].items()}
        translation = Translation(**said | {"levels": levels, "alike": tuple(said["alike"])})
        translation.require_valid(study)
        size = len(study.design.columns) + len(saved["spreads"])
        return {
            "study": study,
            "spreads": tuple(map(str, saved["spreads"])),
            "informative": _mixture(saved["informative"], size),
            "vague": _mixture(saved["vague"], size),
            "robust": share("robust", saved["robust"]) if saved["robust"] else 0.0,
            "sds": saved["sds"],
            "has_tau": bool(saved["has_tau"]),
            "variation": str(saved["variation"]),
            "typical": None if saved["typical"] is None else finite("typical", saved["typical"]),
            "unit": finite("unit", saved["unit"]),
            "translation": translation,
            "others": {
                key: prior_from_dict(value, Prior) if isinstance(value, dict) else value
                for key, value in saved["others"].items()
            },
        }


def _other(key: str, value: object) -> object:
    if not isinstance(value, Prior | str | int | float):
        raise MetapriorError(f"To save the prior for {key!r}, give it as text or as an mp.Prior.")
    return prior_to_dict(value) if isinstance(value, Prior) else value


def _column(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = column.cat.categories.tolist()
        levels = [x if isinstance(x, int | float) else str(x) for x in found]
        return {"levels": levels, "codes": column.cat.codes.tolist()}
    return {"values": [x if np.isfinite(x) else None for x in column.tolist()]}


def _from_column(column: Mapping[str, Any]) -> pd.Categorical | np.ndarray:
    if "levels" in column:
        return pd.Categorical.from_codes(column["codes"], column["levels"], ordered=True)
    return np.array([np.nan if x is None else x for x in column["values"]])


def _mixture(fields: Mapping[str, Any], size: int) -> NormalMixture:
    weights = np.array(fields["weights"], dtype=float)
    means = np.array(fields["means"], dtype=float).reshape(len(weights), size)
    covariances = np.array(fields["covariances"], dtype=float).reshape(len(weights), size, size)
    mixture = NormalMixture(weights, means, covariances)
    sound = (weights > 0).all() and abs(weights.sum() - 1) < _WEIGHT_ROUNDING
    if not (sound and np.isfinite(mixture.log_parts(means)).all()):
        raise ValueError("its mixture is not a distribution")
    return mixture
