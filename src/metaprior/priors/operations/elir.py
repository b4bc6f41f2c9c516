"""The expected local information ratio, which is one measure of a prior's worth in data.

ELIR (Neuenschwander et al. 2020) is the prior's mean of its own information, -(log p)'', over the
Fisher information of one observation. By parts, that is the mean of V (log p)'^2, plus 2 for a
probability, where V is one observation's variance. On the logit or log scale that is all; on the
probability or rate scale the density at the bounds is taken off.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from metaprior.common.arrays import Floats, log_sum_exp
from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import NORMAL, UNIFORM
from metaprior.priors.distributions.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, Link
from metaprior.priors.distributions.mixture import FEW, Mixture
from metaprior.priors.distributions.panels import Divergent, Panels, edges_for, integrate, slopes

# A long mixture stands for its continuous prior only out to about this much of each tail.
TRUSTED_TAIL = 1e-9
MOST_UNTRUSTED = 0.05  # The share of the integral that may come from beyond that.
MOST_PAIRED = 4 * FEW  # The exact form takes every pair of components.
# Where its log density is below this, it has only the bare tails of its last components. One
# observation tells so little there that they would otherwise outweigh all the rest.
LEAST_LOG_DENSITY = -70
_TOLERANCE = 1e-7  # The scores are numerical slopes, which are too rough for a finer one.
_LOG_NOISE, _SIZE_NOISE = 1e-12, 1e-9  # Relative rounding, in log densities and in a difference.
_MOST_LOG_SIZE = 700  # A larger one overflows.
USE_DEFAULT = "Leave out method and scale, and one that suits this prior is chosen."


def density_at_bounds(distribution: Distribution, link: Link) -> float:
    """Summed over 0 and 1 for a probability; at 0 for a rate."""
    bounds = [0.0, 1.0] if link is LOGIT else [0.0]
    return float(np.exp(distribution.logpdf(bounds)).sum())


def conjugate_part(distribution: Distribution, link: Link) -> Mixture | None:
    return distribution.all_of("Beta" if link is LOGIT else "Gamma")


def elir(distribution: Distribution, link: Link, natural: bool) -> float:
    """In patients for the logit link and in exposure for log; on that scale unless `natural`."""
    sides, at_bounds = (2 if link is LOGIT else 1), density_at_bounds(distribution, link)
    conjugate = conjugate_part(distribution, link)
    if at_bounds == np.inf and (natural or not conjugate):
        raise _diverges("its density is infinite at a bound")
    if conjugate and distribution.size <= MOST_PAIRED:
        size = _conjugate_elir(conjugate, link)
    else:
        if min(distribution.tails.sides[:sides]) < 1 or any(map(_piles_up, distribution.parts)):
            raise _diverges(
                "its tails put too much near a bound, as a heavy-tailed prior for tau or a probit "
                "or cloglog link does"
            )
        on = distribution.working_scale if link is LOGIT else LOG
        size = _mean_square_score(
            distribution, on, IDENTITY, lambda z: np.sum(on.log_shares(z)[:sides], axis=0)
        )
        if link is LOGIT:
            size += 2
    if natural:
        size -= at_bounds
    if size < -_SIZE_NOISE * at_bounds:
        raise MetapriorError(
            f"This prior's ELIR is negative ({size:.3g}), so it is no sample size: the log density "
            f"is mostly convex. {USE_DEFAULT}"
        )
    return max(size, 0.0)


def _piles_up(part: Mixture) -> bool:
    """Whether a part that is written on a link scale has an infinite density at a bound."""
    if part.scale is IDENTITY:
        return False
    wide = part.scale is PROBIT and part.parameters[-1].max() >= 1
    return part.family is not NORMAL or part.scale is CLOGLOG or bool(wide)


def _conjugate_elir(part: Mixture, link: Link) -> float:
    """On the link scale: the components' own sizes, less what their disagreement costs."""
    a, b = part.parameters
    own = float(part.weights @ (a + b if link is LOGIT else b))
    if len(a) == 1:
        return own
    one, other = np.triu_indices(len(a), 1)
    assert part.family.linked
    logpdf = part.family.linked[1]

    def log_integrand(z: Floats) -> Floats:
        logs = logpdf(z[..., None], a, b) + np.log(part.weights)
        low, high = link.log_shares(z[..., None])
        high = high if link is LOGIT else np.zeros_like(low)
        gaps = (a[one] - a[other]) * np.exp(high) - (b[one] - b[other]) * np.exp(low)
        pairs = logs[..., one] + logs[..., other] + 2 * np.log(np.abs(gaps)) - low - high
        return log_sum_exp(pairs) - log_sum_exp(logs)

    return own - float(np.exp(_converged(log_integrand, edges_for([part], link)).log_total))


def information(distribution: Distribution, link: Link) -> float:
    """The mean of -(log p)'' on the link scale."""
    if parameters := distribution.single(NORMAL, link):
        return parameters[1] ** -2
    on = distribution.working_scale if link is IDENTITY else link
    at_ends = (part.log_density(np.array(part.support), IDENTITY) for part in distribution.parts)
    if link is IDENTITY and any((logs > -np.inf).any() for logs in at_ends):
        raise _diverges("its density jumps at a bound")
    return _mean_square_score(distribution, on, link, np.zeros_like)


def _mean_square_score(
    distribution: Distribution, on: Link, scale: Link, log_variance: Callable[[Floats], Floats]
) -> float:
    """The mean of V (log p)'^2 on `scale`, which is `on` or natural units, integrated over `on`."""
    parts = [part.conjugate_form() for part in distribution.parts]
    if any(part.family is UNIFORM for part in parts):
        raise _diverges("its density jumps at a bound")

    guarded = distribution.size > FEW and scale is not on

    def log_integrand(z: Floats) -> Floats:
        logs = distribution.logpdf(z, on)
        stretch = 0.0 if scale is on else on.log_slope(z)
        score = np.log(np.abs(slopes(z, logs - stretch))) - stretch
        # A score no larger than the rounding of the logs is zero, however large its factor.
        noise = np.log(_LOG_NOISE * np.abs(logs).max(axis=1) / np.ptp(z, axis=1))[:, None] - stretch
        fade = np.exp(LEAST_LOG_DENSITY - logs) if guarded else 0.0
        return np.where(score > noise, logs + 2 * score + log_variance(z) - fade, -np.inf)

    panels = _converged(log_integrand, edges_for(parts, on))
    if guarded:
        tails = np.minimum(distribution.sf(panels.low, on), distribution.cdf(panels.high, on))
        if panels.shares[tails < TRUSTED_TAIL].sum() > MOST_UNTRUSTED:
            raise _diverges("the integral is set by values that the prior all but rules out")
    return float(np.exp(panels.log_total))


def _converged(log_integrand: Callable[[Floats], Floats], edges: Floats) -> Panels:
    with suppress(Divergent):
        panels = integrate(log_integrand, edges, _TOLERANCE)
        if not panels.log_total > _MOST_LOG_SIZE:
            return panels
    raise _diverges("it puts too much near a bound")


def _diverges(cause: str) -> MetapriorError:
    return MetapriorError(f"The ELIR integral diverges for this prior: {cause}. {USE_DEFAULT}")
