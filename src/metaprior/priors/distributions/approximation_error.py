"""What an approximation loses."""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.number_formats import figure, percent
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY, Link

CHECKED = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
FAR = 0.001
_WORTH_SAYING = 1e-6  # Less than this on impossible values will never be drawn.


@dataclass(frozen=True)
class Loss:
    """How an approximation differs from the exact prior. Print it for a sentence.

    Examples:
        >>> round(mp.Prior("Gamma(8, 2)").approximate("LogNormal", 1).loss.quantile_error, 2)
        0.08
    """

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
        shares = self.quantile_error, *self.tails, self.outside
        error, lowest, highest, outside = (percent(share, fine=True) for share in shares)
        sentences = [
            f"Approximation: the largest error of a quantile from 2.5% to 97.5% is {error} of the "
            "95% interval's width.",
            "The interval is {} to {}; the exact one is {} to {}.".format(*ends),
            f"The lowest and highest 0.1% of the exact prior get {lowest} and {highest}.",
        ]
        if self.outside > _WORTH_SAYING:
            sentences.append(f"{outside} falls on impossible values.")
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
