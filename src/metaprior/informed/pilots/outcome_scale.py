"""The scale of a model's linear predictor: whether it has units, and what is a large change."""

import bambi
import numpy as np

from metaprior.bridge.families import Reported
from metaprior.common.arrays import Floats
from metaprior.formula.defaults import UNITLESS_SCALE
from metaprior.formula.syntax import callee
from metaprior.informed.data import LOG_FAMILIES, left_side, link_of, outcomes, parent_of, scale_of
from metaprior.priors.distributions.links import IDENTITY, LOG

_LOGS = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10)}
POWERS = {"inverse": -1, "inverse_squared": -2}  # Links that are a power of the mean.
_LEAST_ERRORS = 5.0  # A study's mean may rest on 25 subjects, whose SD is so many times its error.
_MOST_ERRORS = 1e4  # A wider `tau` changes nothing, but takes digits from the covariance.


def log_unit(model: bambi.Model) -> float | None:
    """The natural log of the ratio that 1 on the linear predictor stands for, if it is a log."""
    if scale_of(model) is LOG or link_of(model) == "log":
        return 1.0
    return _LOGS.get(str(callee(left_side(model))).removeprefix("np."))


def has_units(model: bambi.Model) -> bool:
    """Whether the linear predictor is in the outcome's own units, or a root of them."""
    plain = scale_of(model) in (IDENTITY, None) and link_of(model) == "identity"
    return plain and log_unit(model) is None


def observed(model: bambi.Model) -> Floats:
    """Each row's outcome, on the scale of the mean that the link takes."""
    if isinstance(model.family, Reported):
        return model.family.response.y
    values, trials = outcomes(model)
    if model.family.name in LOG_FAMILIES:
        return np.log(values[values > 0])
    return values / np.maximum(trials, 1)


def typical_size(model: bambi.Model, values: Floats) -> float:
    """The median size of `observed` values, or their median if they are logs.

    One wild row hardly moves it. Zeros are left out, since they are the same in any units.
    """
    if are_logs(model):
        return float(np.median(values))
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0


def are_logs(model: bambi.Model) -> bool:
    """Whether the `observed` values are logs, as for `log(y)`, and unlike under a log link."""
    return link_of(model) == "identity" and log_unit(model) is not None


def offset_of(model: bambi.Model) -> Floats:
    """Each row's offset, without the exposure of `rate(...)`."""
    offsets = [np.ravel(term.data) for term in parent_of(model).offset_terms.values()]
    return sum(offsets, np.zeros(len(outcomes(model)[0])))


def sizeable_change(model: bambi.Model) -> float:
    """A sizeable change in the linear predictor: under an identity link, the outcomes' SD."""
    if link_of(model) != "identity":
        return 1.0
    errors = model.family.response.variance.mean() if isinstance(model.family, Reported) else 0
    sd = float(np.sqrt(np.var(observed(model)) + errors))
    return sd if has_units(model) else max(sd, UNITLESS_SCALE)


def unit_of_level(model: bambi.Model, level: Floats) -> float:
    """What counts as a change of 1 in the level, given draws of the mean linear predictor."""
    if has_units(model):
        # The SD of a few rows, or of a few summaries, may be far below that of the subjects.
        error = level.std()
        return float(np.clip(sizeable_change(model), _LEAST_ERRORS * error, _MOST_ERRORS * error))
    if link_of(model) in POWERS:
        # What a change of 1 in the log of the mean does, to first order.
        return abs(POWERS[link_of(model)] * float(level.mean()))
    return 1 / (log_unit(model) or 1.0)
