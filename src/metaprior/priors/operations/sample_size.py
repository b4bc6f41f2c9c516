"""What a prior is worth in data: its effective sample size, and the choice of a method for it."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from metaprior.common.arguments import one_of
from metaprior.common.errors import MetapriorError
from metaprior.common.number_formats import figure
from metaprior.priors.base import BasePrior, observation_sd, unit_of
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link
from metaprior.priors.distributions.panels import edges_for, integrate
from metaprior.priors.operations import elir
from metaprior.priors.operations.likelihoods import require_range, sd_on_link
from metaprior.priors.sources import EXPOSURE, OBSERVATIONS, PATIENTS

METHODS = ("elir", "moment", "interval")
UNITS = PATIENTS, EXPOSURE, OBSERVATIONS
# The central 68%, as within one SD of a normal. On priors that have an ELIR, the quartiles gave
# sizes about a sixth above it, and the central 80% about a sixth below.
ENDS = special.ndtr(np.array([-1.0, 1.0]))
# The shapes among which a match is sought: from those whose interval ends at the edge of floating
# point to those of any study, each a hundredth of a percent from the next.
_LOG_SHAPES = np.log([5e-3, 1e13])
_LOG_STEP = 1e-4


@dataclass(frozen=True, init=False, repr=False, eq=False)
class SampleSize(float):
    """A float that knows its unit, its method and the scale on which it was computed.

    Examples:
        >>> size = mp.Prior("Beta(2, 8)").effective_sample_size()
        >>> round(size), size.unit, size.method
        (10, 'patients', 'elir')
    """

    unit: str
    method: str
    scale: str

    def __new__(cls, value: float, unit: str = "", method: str = "", scale: str = "") -> Self:
        size = super().__new__(cls, value)
        vars(size).update(unit=unit, method=method, scale=scale)
        return size

    @property
    def basis(self) -> str:
        """The method and its scale, in words."""
        if self.method == "held":
            return "all that its studies held"
        return f"{'ELIR' if self.method == 'elir' else self.method}, {self.scale} scale"

    def __repr__(self) -> str:
        return f"{figure(float(self))} {self.unit} ({self.basis})"


@np.errstate(all="ignore")
def effective_sample_size(
    prior: BasePrior, method: str | None, sigma: float | None, unit: str | None, scale: str | None
) -> SampleSize:
    if method is not None:
        method = one_of("method", method, METHODS)
    elif scale is not None:
        method = "elir"
    unit = unit_of(prior, sigma) if unit is None else one_of("unit", unit, UNITS)
    if unit == OBSERVATIONS:
        sigma = observation_sd(prior, sigma, "If it is for a rate, pass unit='exposure'.")
        if method is None:
            with suppress(MetapriorError):
                return _in_observations(prior, sigma, "elir")
        return _in_observations(prior, sigma, method or "interval", scale)

    if sigma is not None:
        raise MetapriorError(f"sigma is for observations, so leave it out with unit={unit!r}.")
    link = LOGIT if unit == PATIENTS else LOG
    require_range(prior, link, f"A size in {unit} needs a prior for a {_natural_scale(link)}")
    if method is not None:
        return _in_counts(prior.distribution, link, method, scale)
    held = prior.sources.held if prior.observation_unit == unit else None
    return _default_in_counts(prior.distribution, link, np.inf if held is None else held)


def _default_in_counts(distribution: Distribution, link: Link, held: float) -> SampleSize:
    """ELIR where it is a sample size, and one no larger than the studies'; else by the interval."""
    method, scale = "elir", None
    if elir.density_at_bounds(distribution, link) > 0:
        # On the natural scale ELIR is blind to a density that falls straight from a bound.
        alone = distribution.size == 1 and elir.conjugate_part(distribution, link)
        method, scale = ("moment", None) if alone else ("elir", link.name)
    with suppress(MetapriorError):
        size = _in_counts(distribution, link, method, scale)
        if 0 < size <= held:
            return size
    size = _in_counts(distribution, link, "interval")
    return size if size <= held else SampleSize(held, size.unit, "held", size.scale)


def _in_counts(
    distribution: Distribution, link: Link, method: str, scale: str | None = None
) -> SampleSize:
    """In patients for the logit link, and in exposure for log."""
    unit, natural = (PATIENTS if link is LOGIT else "units of exposure"), _natural_scale(link)
    scales = [natural, link.name] if method == "elir" else [natural]
    scale = one_of(f"scale for {method} in {unit}", scale or natural, scales)
    if method == "elir":
        size = elir.elir(distribution, link, natural=scale == natural)
    elif method == "interval":
        size = _by_parts(distribution, _by_interval, link)
    else:
        mean, variance = distribution.moments()
        _require_finite(variance)
        size = mean * (1 - mean) / variance - 1 if link is LOGIT else mean / variance
    return SampleSize(size, unit, method, scale)


def _in_observations(
    prior: BasePrior, sigma: float, method: str, scale: str | None = None
) -> SampleSize:
    link, sd = prior.scale, sd_on_link(prior, "sigma", sigma)
    own = "natural" if link is IDENTITY else link.name
    scale = one_of("scale for this prior", scale or own, [own])
    if method == "interval":
        precision = _by_parts(prior.distribution, _precision_by_interval, link)
    elif method == "moment":
        precision = _precision(prior.distribution, link)
    else:
        precision = elir.information(prior.distribution, link)
    size = np.square(sd) * precision
    if not np.isfinite(size):
        raise MetapriorError(
            f"This prior's median, {prior.median():.3g}, is too near a bound for observations with "
            f"SD {sigma:g}. If it is for a probability or a rate, leave sigma out."
        )
    units = f" {prior.units}" if prior.units else ""
    return SampleSize(size, f"observations with SD {sigma:g}{units}", method, scale)


def _natural_scale(link: Link) -> str:
    return "probability" if link is LOGIT else "rate"


def _by_parts(distribution: Distribution, size: Callable[..., float], link: Link) -> float:
    """The parts' weighted sizes: a vague part adds its own, and does not stretch the interval."""
    return sum(p.weight * size(Distribution.of_part(p), link) for p in distribution.parts)


def _precision_by_interval(distribution: Distribution, link: Link) -> float:
    return float((np.ptp(distribution.ppf(ENDS, link)) / 2) ** -2)


def _by_interval(distribution: Distribution, link: Link) -> float:
    """The size of the Beta or the Gamma with the same central interval, whatever lies beyond it."""
    if distribution.size == 1 and elir.conjugate_part(distribution, link):
        return _in_counts(distribution, link, "moment")
    low, high = distribution.ppf(ENDS, link)
    if link is LOGIT and low + high > 0:
        # A Beta's mirror image has the same size, and near 0 a probability keeps its digits.
        low, high = -high, -low
    lower, upper = link.inverse(np.array([low, high]))

    def matched(step: int) -> tuple[float, float]:
        """With this shape and the right upper end: the size, and the mass below the lower end."""
        a = np.exp(_LOG_SHAPES[0] + step * _LOG_STEP)
        if link is LOGIT:
            b = special.btdtrib(a, ENDS[1], upper)
            return a + b, special.betainc(a, b, lower)
        rate = special.gammaincinv(a, ENDS[1]) / upper
        return rate, special.gammainc(a, rate * lower)

    steps = range(int(np.ptp(_LOG_SHAPES) / _LOG_STEP))
    found = bisect_left(steps, True, key=lambda step: not matched(step)[1] > ENDS[0])
    size, _ = matched(found)
    if not (found and lower and 0 < size < np.inf):
        # No shape matches a prior that is heaped at a bound, which is worth next to nothing.
        return _in_counts(distribution, link, "moment")
    return float(size)


def _precision(distribution: Distribution, link: Link) -> float:
    """One over the variance on the link scale."""
    if link is IDENTITY or all(part.scale is link for part in distribution.parts):
        variance = (distribution if link is IDENTITY else distribution.without_link()).moments()[1]
    else:
        orders = [p.tail_order for p in distribution.parts if p.scale is link]
        _require_finite(0 if min([distribution.tails.power, *orders]) > 2 else np.inf)
        edges = edges_for(distribution.parts, link)
        panels = integrate(lambda z: distribution.logpdf(z, link), edges, 1e-10)
        variance = float(np.cov(panels.z.ravel(), aweights=panels.shares.ravel(), ddof=0))
    _require_finite(variance)
    return 1 / variance


def _require_finite(variance: float) -> None:
    if not np.isfinite(variance):
        raise MetapriorError(
            "This prior's variance is infinite: its integral diverges, so there is no effective "
            f"sample size by moments. {elir.USE_DEFAULT}"
        )
