"""How heavy the posterior's tails are, from the priors and the number of studies alone.

An SD whose prior falls like s^-(a + 1) has a likelihood that falls like s^-df, where df counts
its groups less the flat coefficients that can stand in for them. Its posterior then has moments
below the order a + df. No finite set of nodes could show that.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.interface import Observations
from metaprior.formula.standardised import less_group_means, rank, standardised
from metaprior.priors.distributions.distribution import Tails
from metaprior.priors.distributions.families import HALF_NORMAL
from metaprior.priors.distributions.links import IDENTITY


def sd_tails(
    response: Observations, flat: Floats, groups: Sequence[Group], sds: Mapping[str, Hyperprior]
) -> dict[str, Tails]:
    """`flat` has the columns of the design whose coefficients have a flat prior."""
    x = standardised(flat)[0] if flat.size else flat
    tails, improper, terms = {}, 0.0, {group.key: group for group in groups}
    for key, prior in sds.items():
        informed = response.modelled if key == "sigma" else response.bounded
        if group := terms.get(key):
            units = int(np.count_nonzero(np.bincount(group.codes[informed])))
            free = units - x.shape[1] + rank(less_group_means(x, group.codes))
        else:
            units = int(informed.sum())
            free = units - x.shape[1] if key == "tau" or informed.all() else units
        power = prior_tail(prior)
        # An SD with a flat prior grows along with those below it, at no cost in prior density.
        tails[key] = Tails(power + free + improper, _exponential(prior, units, free))
        improper += min(power, 0)
    return tails


def prior_tail(prior: Hyperprior) -> float:
    """The order below which the prior has moments."""
    if prior.distribution is None:
        # Nothing is known of a foreign prior, so it counts as the heaviest usual one.
        return np.inf if prior.foreign is None else 1.0
    parts = [part for part in prior.distribution.parts if part.scale in (prior.on, IDENTITY)]
    own = (float(np.min(part.family.tail(*part.parameters))) for part in parts)
    return min([prior.distribution.tails.power, *own])


def _exponential(prior: Hyperprior, units: int, free: int) -> float:
    """E[exp(r z)] needs E[exp(r^2 s^2 / 2)], so only an SD with a normal tail allows any r."""
    if prior.distribution is None:
        return np.inf if prior.foreign is None else 0.0
    if np.isfinite(prior.distribution.support[1]):
        return np.inf
    if any(part.family is not HALF_NORMAL for part in prior.distribution.parts):
        return 0.0
    sigma = max(float(part.parameters[0].max()) for part in prior.distribution.parts)
    # A flat coefficient's uncertainty grows with the SD too.
    limit = 1 / (sigma * np.sqrt(1 + (units - free) / max(units, 1)))
    # At the limit itself the likelihood's decay decides.
    return float(np.nextafter(limit, np.inf) if free > 1 else limit)
