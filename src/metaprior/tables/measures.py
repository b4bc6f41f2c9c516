"""Effect-size measures: each gives an estimate and its large-sample variance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from metaprior.common.arrays import Floats

type Effect = tuple[Floats, Floats]


@dataclass(frozen=True)
class Measure:
    name: str
    abbreviation: str
    """metafor's."""
    inputs: tuple[str, ...]
    effect: Callable[..., Effect]
    positive: tuple[str, ...] = ()
    """The kinds of input, beyond sizes and exposures, whose logarithm is taken."""
    least_n: int = 1
    units: str = "{}"
    """The result's units, from those of the inputs; empty if they cancel."""


def _mean(mean: Floats, sd: Floats, n: Floats) -> Effect:
    return mean, sd**2 / n


def _log_mean(mean: Floats, sd: Floats, n: Floats) -> Effect:
    return np.log(mean), (sd / mean) ** 2 / n


def _log_cv(mean: Floats, sd: Floats, n: Floats) -> Effect:
    bias = 1 / (2 * (n - 1))
    return np.log(sd / mean) + bias, bias + (sd / mean) ** 2 / n


def _hedges_g(m1: Floats, sd1: Floats, n1: Floats, m2: Floats, sd2: Floats, n2: Floats) -> Effect:
    df = n1 + n2 - 2
    pooled = np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / df)
    unbiasing = np.exp(gammaln(df / 2) - gammaln((df - 1) / 2)) / np.sqrt(df / 2)
    g = unbiasing * (m1 - m2) / pooled
    return g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))


def _log_odds(events: Floats, n: Floats) -> Effect:
    return np.log(events / (n - events)), 1 / events + 1 / (n - events)


def _log_risk(events: Floats, n: Floats) -> Effect:
    return np.log(events / n), 1 / events - 1 / n


def _risk(events: Floats, n: Floats) -> Effect:
    return events / n, events * (n - events) / n**3


def _log_rate(events: Floats, exposure: Floats) -> Effect:
    return np.log(events / exposure), 1 / events


def _fisher_z(r: Floats, n: Floats) -> Effect:
    return np.arctanh(r), 1 / (n - 3)


def _difference(one_arm: Callable[..., Effect]) -> Callable[..., Effect]:
    """Group 1 less group 2, which are independent."""

    def effect(*inputs: Floats) -> Effect:
        half = len(inputs) // 2
        (y1, v1), (y2, v2) = one_arm(*inputs[:half]), one_arm(*inputs[half:])
        return y1 - y2, v1 + v2

    return effect


_MEAN = ("mean", "sd", "n")
_MEANS = ("mean1", "sd1", "n1", "mean2", "sd2", "n2")
_COUNTS = ("events1", "n1", "events2", "n2")
_RATES = ("events1", "exposure1", "events2", "exposure2")

MEASURES = (
    Measure("mean", "MN", _MEAN, _mean),
    Measure("log_mean", "MNLN", _MEAN, _log_mean, ("mean",), units="log({})"),
    Measure("mean_difference", "MD", _MEANS, _difference(_mean)),
    Measure("hedges_g", "SMD", _MEANS, _hedges_g, ("sd",), least_n=2, units=""),
    Measure("log_response_ratio", "ROM", _MEANS, _difference(_log_mean), ("mean",), units=""),
    Measure(
        "log_cv_ratio", "CVR", _MEANS, _difference(_log_cv), ("mean", "sd"), least_n=2, units=""
    ),
    Measure("log_odds_ratio", "OR", _COUNTS, _difference(_log_odds), units=""),
    Measure("log_risk_ratio", "RR", _COUNTS, _difference(_log_risk), units=""),
    Measure("risk_difference", "RD", _COUNTS, _difference(_risk), units=""),
    Measure("log_odds", "PLO", ("events", "n"), _log_odds, units=""),
    Measure("log_rate", "IRLN", ("events", "exposure"), _log_rate, units="log({})"),
    Measure("log_rate_ratio", "IRR", _RATES, _difference(_log_rate), units=""),
    Measure("fisher_z", "ZCOR", ("r", "n"), _fisher_z, least_n=4, units=""),
)
