"""What a model's family and link say of its outcome: its variance, its units, a large change."""

from collections.abc import Callable
from dataclasses import dataclass

import bambi
import numpy as np

from metaprior.bridge.families import Reported
from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import UNITLESS_SCALE
from metaprior.formula.syntax_tree import callee
from metaprior.informed.data import LOG_FAMILIES, left_side, link_of, outcomes, scale_of
from metaprior.priors.distributions.links import IDENTITY, LOG

_LOGS = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10)}
POWERS = {"inverse": -1, "inverse_squared": -2}  # Links that are a power of the mean.
_LEAST_ERRORS = 5.0  # A study's mean may rest on 25 subjects, whose SD is so many times its error.
_MOST_ERRORS = 1e4  # A wider `tau` changes nothing, but takes digits from the covariance.


@dataclass(frozen=True)
class FamilyTraits:
    mean: str
    """What the link is applied to. Families that agree in this and in the link correspond."""
    variance: Callable[[Floats], Floats] | None = None
    """Of one trial, as a function of its mean, up to a dispersion."""
    counted: bool = False
    """Whether it counts events, which have a dispersion of at least 1."""
    binary: bool = False
    """Whether the mean is all there is to know of each trial."""


def _bounded(mean: Floats) -> Floats:
    return mean * (1 - mean)


def traits_of(family: str) -> FamilyTraits:
    match family:
        case "bernoulli" | "binomial":
            return FamilyTraits("a probability", _bounded, counted=True, binary=True)
        case "beta_binomial":
            return FamilyTraits("a probability", _bounded, counted=True)
        case "poisson" | "negativebinomial":
            return FamilyTraits("a mean count", np.asarray, counted=True)
        case "gaussian" | "t" | "laplace" | "lognormal":
            return FamilyTraits("a mean", np.ones_like)
        case "estimate":
            return FamilyTraits("a mean")
        case "gamma" | "exponential":
            return FamilyTraits(f"a {family} mean", np.square)
        case "beta":
            return FamilyTraits("a beta mean", _bounded)
    return FamilyTraits(f"a {family} mean")


def is_measured(family: str) -> bool:
    """Whether the outcome has units, unlike a count or a proportion, zero-inflated or not."""
    return not family.endswith(("bernoulli", "binomial", "poisson", "beta"))


@dataclass(frozen=True, eq=False)
class OutcomeScale:
    link: str
    log_unit: float | None
    """The natural log of the ratio that 1 on the linear predictor stands for, if it is a log."""
    has_units: bool
    """Whether the linear predictor is in the outcome's own units, or a root of them."""
    observed: Floats
    """Each row's outcome, on the scale of the mean that the link takes."""
    variances: Floats | None
    """Of those, where each row reports its own."""

    @classmethod
    def of(cls, model: bambi.Model) -> "OutcomeScale":
        link, scale, (values, trials) = link_of(model), scale_of(model), outcomes(model)
        log_unit = _LOGS.get(str(callee(left_side(model))).removeprefix("np."))
        if scale is LOG or link == "log":
            log_unit = 1.0
        has_units = scale in (IDENTITY, None) and link == "identity" and log_unit is None
        observed, variances = values / np.maximum(trials, 1), None
        if isinstance(model.family, Reported):
            observed, variances = model.family.response.y, model.family.response.variance
        elif model.family.name in LOG_FAMILIES:
            observed = np.log(values[values > 0])
        return cls(link, log_unit, has_units, observed, variances)

    @property
    def sizeable_change(self) -> float:
        """In the linear predictor: under an identity link, the outcomes' SD."""
        if self.link != "identity":
            return 1.0
        errors = 0 if self.variances is None else self.variances.mean()
        sd = float(np.sqrt(np.var(self.observed) + errors))
        return sd if self.has_units else max(sd, UNITLESS_SCALE)

    def typical(self, values: Floats) -> float:
        """The median size of `observed` values, or their median if they are logs, as for `log(y)`.

        One wild row hardly moves it. Zeros are left out, since they are the same in any units.
        """
        if self.link == "identity" and self.log_unit:
            return float(np.median(values))
        return float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0

    def unit_of_level(self, level: Floats) -> float:
        """What counts as a change of 1 in the level, given draws of the mean linear predictor."""
        if self.has_units:
            # The SD of a few rows, or of a few summaries, may be far below that of the subjects.
            error = level.std()
            return float(np.clip(self.sizeable_change, _LEAST_ERRORS * error, _MOST_ERRORS * error))
        if self.link in POWERS:
            # What a change of 1 in the log of the mean does, to first order.
            return abs(POWERS[self.link] * float(level.mean()))
        return 1 / (self.log_unit or 1.0)
