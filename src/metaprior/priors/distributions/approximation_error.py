"""What an approximation loses."""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY, Link
from metaprior.priors.distributions.text import figure

CHECKED = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
FAR = 0.001


@dataclass(frozen=True)
class Loss:
    """How an approximation differs from the exact prior. Print it for a sentence."""

    quantile_error: float
    """The largest error of a quantile from 2.5% to 97.5%, as a share of the 95% interval's width;
    in natural units or on the link scale, whichever is worse."""
    exact_interval: tuple[float, float]
    interval: tuple[float, float]
    tails: tuple[float, float]
    """The probability below the exact 0.1% quantile and above the exact 99.9% one."""
    outside: float
    """The probability of values that the exact prior rules out."""
    hides_infinite_sd: bool

    def __str__(self) -> str:
        width = self.exact_interval[1] - self.exact_interval[0]
        ends = [figure(end, width / 10) for end in (*self.interval, *self.exact_interval)]
        sentences = [
            "Approximation: the largest error of a quantile from 2.5% to 97.5% is "
            f"{_percent(self.quantile_error)} of the 95% interval's width.",
            "The interval is {} to {}; the exact one is {} to {}.".format(*ends),
            "The lowest and highest 0.1% of the exact prior get {} and {}.".format(
                *map(_percent, self.tails)
            ),
        ]
        if self.outside > 1e-6:
            sentences.append(f"{_percent(self.outside)} falls on impossible values.")
        if self.hides_infinite_sd:
            sentences.append("The exact prior's tails are so heavy that its SD is infinite.")
        return " ".join(sentences)


@np.errstate(all="ignore")
def quantile_error(exact: Floats, on: Link, short: Distribution, link: Link) -> float:
    """`exact` holds the exact prior's quantiles at `CHECKED`, on the scale `on`."""
    work = short.working_scale
    both = (exact, on), (short.ppf(CHECKED, work), work)
    errors = []
    for scale in {IDENTITY, link if link.holds(short.support) else IDENTITY}:
        right, got = (z if own is scale else scale.forward(own.inverse(z)) for z, own in both)
        errors.append(np.abs(got - right).max() / (right[-1] - right[0]))
    # A scale on which the quantiles overflow gives NaN, and the other one decides.
    return float(np.nan_to_num(np.fmax.reduce(errors), nan=np.inf, posinf=np.inf))


def loss_between(
    exact: Distribution, short: Distribution, link: Link, quantiles: Floats | None = None
) -> Loss:
    """`quantiles` are the exact prior's at `FAR`, `CHECKED` and 1 - `FAR`, on its working scale."""
    on = exact.working_scale
    if quantiles is None:
        quantiles = exact.ppf([FAR, *CHECKED, 1 - FAR], on)
    far_low, low, *_, high, far_high = map(float, on.inverse(quantiles))
    ends = short.ppf(CHECKED[[0, -1]])
    unbounded = exact.support[1] == np.inf
    return Loss(
        quantile_error(quantiles[1:-1], on, short, link),
        (low, high),
        (float(ends[0]), float(ends[1])),
        (float(short.cdf(far_low)), float(short.sf(far_high))),
        float(short.cdf(exact.support[0]) + short.sf(exact.support[1])),
        bool(unbounded and np.isinf(exact.moments()[1]) and np.isfinite(short.moments()[1])),
    )


def _percent(share: float) -> str:
    if share < 1e-5:
        return "under 0.001%"
    return f"{100 * share:,.0f}%" if share >= 0.1 else f"{100 * share:.2g}%"
