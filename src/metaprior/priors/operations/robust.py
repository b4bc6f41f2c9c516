"""A prior with a vague part, which takes over when the new data disagree with the old."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy import special

from metaprior.common.arguments import finite, share
from metaprior.common.errors import MetapriorError
from metaprior.common.number_formats import figure
from metaprior.priors.base import BasePrior, after_step, observation_sd, require_support, unit_of
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL
from metaprior.priors.distributions.links import IDENTITY, LOG
from metaprior.priors.distributions.mixture import FEW
from metaprior.priors.operations.likelihoods import sd_on_link
from metaprior.priors.sources import EXPOSURE, PATIENTS
from metaprior.priors.storage import distribution_to_dict

ENDS = np.array([0.025, 0.975])
LEAST_RATIO = 1.5
"""A prior is worth at least this many times its default vague part, or the two hardly differ."""
# A Beta or a Gamma with a smaller shape has its 95% interval's ends beyond floating point.
LEAST_SHAPE = 0.01
_SHAPE_STEP = 0.8
# Quantiles are solved to about a millionth of a prior's width.
_SLACK = 1e-4


def robustify[P: BasePrior](
    prior: P, weight: float, vague: BasePrior | str | None, sigma: float | None
) -> P:
    if finite("weight", weight) == 0:
        return prior
    if vague is None:
        return with_vague_part(prior, _default_vague(prior, sigma), weight)
    if sigma is not None:
        raise MetapriorError("Give vague or sigma, not both: sigma only sets the default vague.")
    vague = vague if isinstance(vague, BasePrior) else BasePrior(vague)
    if prior.units and vague.units and prior.units != vague.units:
        raise MetapriorError(f"The prior is in {prior.units}, but vague is in {vague.units}.")
    robust = with_vague_part(prior, vague.distribution, weight)
    low, high = vague.interval()
    if min(prior.cdf(low), prior.sf(high)) > ENDS[0] + _SLACK:
        ends = (figure(end, high - low) for end in (low, high, *prior.interval()))
        raise MetapriorError(
            "The vague part is narrower than the prior: its 95% interval is {} to {}, and the "
            "prior's is {} to {}. Give a wider one, or leave vague out.".format(*ends)
        )
    return robust


def with_vague_part[P: BasePrior](prior: P, vague: Distribution, weight: float) -> P:
    weight = share("weight", weight)
    require_support(vague, prior.link)
    parts = tuple(
        part.weighing(total * part.weight)
        for total, whole in ((1 - weight, prior.distribution), (weight, vague))
        for part in whole.parts
    )
    short = vague.size <= FEW and vague.tails == Tails()
    written = text.written(vague, None) if short else distribution_to_dict(vague)
    mixed = Distribution(parts, prior.distribution.tails.heavier(vague.tails))
    return after_step(prior, mixed, "robustify", {"weight": weight, "vague": written})


def _default_vague(prior: BasePrior, sigma: float | None) -> Distribution:
    """One observation's worth, or less where that would be narrower than the prior."""
    unit = unit_of(prior, sigma)
    if unit == PATIENTS:
        return _vague_probability(prior)
    if unit == EXPOSURE:
        return _vague_rate(prior)
    return _vague_measurement(prior, observation_sd(prior, sigma, "Or pass a Prior as vague."))


def _vague_probability(prior: BasePrior) -> Distribution:
    """Beta(1, 1), unless the prior is yet wider: then a U-shaped Beta that spans it."""
    if np.ptp(prior.ppf(ENDS)) <= np.ptp(ENDS) + _SLACK:
        return Distribution.of(BETA, 1, 1)
    return _first_to_span(prior, (Distribution.of(BETA, a, a) for a in _shapes_from(1)))


def _vague_rate(prior: BasePrior) -> Distribution:
    """One unit of exposure for a Gamma mixture that is worth more, as in RBesT; else one event.

    One event is vague in any unit of exposure. A prior that is worth little more gets less.
    """
    mean, variance = prior.distribution.moments()
    typed = not prior.sources.formula and prior.distribution.all_of("Gamma")
    one_unit = [Distribution.of(GAMMA, mean, 1)] if typed and mean > LEAST_RATIO * variance else []
    low, median, high = prior.distribution.ppf([0.16, 0.5, 0.84], LOG)
    at_median = (
        Distribution.of(GAMMA, shape, special.gammaincinv(shape, 0.5) / np.exp(median))
        for shape in _shapes_from(min(1 / (high - low), 1))
    )
    return _first_to_span(prior, chain(one_unit, at_median))


def _vague_measurement(prior: BasePrior, sigma: float) -> Distribution:
    link = prior.scale
    # The mean is RBesT's centre, but a predicted prior may have none.
    short = link is IDENTITY and prior.distribution.size <= FEW and np.isfinite(prior.var())
    centre = prior.mean() if short else float(prior.distribution.ppf(0.5, link))
    spanning = np.abs(prior.distribution.ppf(ENDS, link) - centre).max() / special.ndtri(ENDS[1])
    sd = max(sd_on_link(prior, "sigma", sigma), np.sqrt(LEAST_RATIO) * spanning)
    if not np.isfinite(centre + sd):
        return prior.distribution
    return Distribution.of(NORMAL, centre, sd, scale=link)


def _shapes_from(shape: float) -> Iterator[float]:
    while shape >= LEAST_SHAPE:
        yield shape
        shape *= _SHAPE_STEP


def _first_to_span(prior: BasePrior, candidates: Iterator[Distribution]) -> Distribution:
    """The first whose 95% interval holds the prior's. A prior that none spans is vague already."""
    low, high = prior.interval()
    for vague in candidates:
        if min(vague.cdf(low), vague.sf(high)) >= ENDS[0]:
            return vague
    return prior.distribution
