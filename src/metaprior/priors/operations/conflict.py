"""Whether new data are at odds with a prior."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import normalised
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import Link
from metaprior.priors.distributions.mixture import FEW, Mixture
from metaprior.priors.operations.likelihoods import likelihood_of
from metaprior.priors.operations.updating import log_evidence

SMALL_TAIL = 0.025  # Outside the prior-predictive 95% interval.
LARGE_FALL = 10  # A vague part widens that interval, so a conflict then shows in the weights.


@dataclass(frozen=True, repr=False)
class Conflict:
    """True where the tail is below 0.025 or the informative weight falls tenfold.

    Examples:
        >>> round(mp.Prior("Beta(2, 8)").conflict(events=15, n=20).tail_probability, 4)
        0.0021
    """

    conflict: bool
    tail_probability: float
    """The prior-predictive probability of these data or more extreme ones, on their side."""
    weights: tuple[float, ...]
    """The components' weights after the data. A predicted prior counts as one component."""
    prior_weights: tuple[float, ...]
    message: str

    def __bool__(self) -> bool:
        return self.conflict

    def __repr__(self) -> str:
        return self.message


def conflict(prior: BasePrior, data: Mapping[str, float]) -> Conflict:
    likelihood = likelihood_of(prior, data)
    below, above = likelihood.tail_probabilities(prior.distribution)
    tail, side = (below, "low") if below <= above else (above, "high")
    groups = [group for part in prior.distribution.parts for group in _groups(part)]
    before = after = np.array([group.weight for group in groups])
    found = tail < SMALL_TAIL
    detail = f"a result this {side} or {side}er has probability {tail:.2g} under the prior"
    if len(groups) > 1:
        after = normalised(np.array([log_evidence(group, likelihood) for group in groups]))
        widest = np.argmax([_width(group, prior.scale) for group in groups])
        old, new = (np.delete(weights, widest).sum() for weights in (before, after))
        found = found or new * LARGE_FALL <= old
        verb = "falls" if new < old else "rises"
        detail += f", and the weight of its informative part {verb} from {old:.3g} to {new:.3g}"
    message = (
        f"The data conflict with the prior: {detail}. Check that the new study is like the old "
        "ones before you borrow from them."
        if found
        else f"The data do not conflict with the prior: {detail}."
    )
    return Conflict(bool(found), tail, tuple(after.tolist()), tuple(before.tolist()), message)


def _groups(part: Mixture) -> list[Mixture]:
    size = len(part.weights)
    return [part] if size > FEW else [part.chosen([place]) for place in range(size)]


def _width(group: Mixture, link: Link) -> float:
    return float(np.ptp(Distribution.of_part(group).ppf([0.1, 0.9], link)))
