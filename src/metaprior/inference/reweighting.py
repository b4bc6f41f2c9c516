"""Draws carried from one set of priors to another, under the rule of `common.reweighting`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.common.reweighting import FOR_QUANTILES, trusted, unseen
from metaprior.priors.arrays import Floats, normalised
from metaprior.priors.distribution import Distribution
from metaprior.priors.links import IDENTITY, Link

PROBED = special.ndtr(np.linspace(-7, 7, 57))
"""The quantiles of each component of a new prior at which the draws' reach is tried."""


@dataclass(frozen=True, eq=False)
class PriorChange:
    """One parameter's draws, with the prior that they were drawn under and the one wanted."""

    draws: Floats
    old: Distribution
    new: Distribution
    old_on: Link = IDENTITY
    """The parameter is `old_on.forward(x)`, where x follows `old`. Likewise for `new`."""
    new_on: Link = IDENTITY

    def old_logpdf(self, values: Floats) -> Floats:
        return self.old.logpdf(values, self.old_on)

    def new_logpdf(self, values: Floats) -> Floats:
        return self.new.logpdf(values, self.new_on)

    def probes(self) -> Floats:
        """Points in every component of the new prior, across the draws, and ever further out."""
        low, high = self.draws.min(), self.draws.max()
        steps = (high - low) * 2.0 ** np.arange(-10, 10, 0.25)
        around = np.concatenate([low - steps, np.linspace(low, high, 200), high + steps])
        if not self.new.proper:
            return around
        own = np.hstack(
            [p.component_quantiles(PROBED[:, None], self.new_on) for p in self.new.parts]
        )
        return np.append(own, around)


@np.errstate(all="ignore")
def weights_under(
    changes: Sequence[PriorChange], *, one_peak: bool, efficiency: float = 1.0
) -> Floats | None:
    """The draws' weights under the new priors, or None where only a new fit can be trusted.

    `one_peak` says that the likelihood of each changed parameter has a single peak. It is not
    relied on under a mixture. `efficiency` is the chains' effective draws for each draw.
    """
    one_peak = one_peak and all(c.old.size == c.new.size == 1 for c in changes)
    logs = np.sum([c.new_logpdf(c.draws) - c.old_logpdf(c.draws) for c in changes], axis=0)
    missed = sum(
        unseen(c.draws, c.old_logpdf, c.new_logpdf, c.probes(), one_peak=one_peak) for c in changes
    )
    weights = normalised(logs)
    sound = trusted(weights, unseen=missed, needed=FOR_QUANTILES, efficiency=efficiency)
    return weights if sound else None
