"""The one rule for when weighted points can stand for a posterior that they were not made for.

    effective points = 1 / sum of w[j]^2,  doubt = max(needed / effective, k / 0.7, unseen / 0.01)

Two things must be shown. The weights must be steady: enough points count, and no few of them
dominate. And the points must cover the new posterior, which no weight can tell, since there is no
weight where there is no point. `doubt` judges both; `fringe`, `unseen` and `likelihood_falls` give
the evidence of coverage. A result that is not `trusted` is refitted or withheld.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metaprior.common.arrays import Floats

type LogDensity = Callable[[Floats], Floats]

FOR_AVERAGES, FOR_QUANTILES = 100, 400
"""The effective points needed to average something smooth, and to place a 2.5% quantile."""
WORST_PARETO_K = 0.7
"""Past this tail shape, weighted averages hardly converge (Vehtari and others, 2024)."""
NEGLIGIBLE_WEIGHT = 0.005
"""Among nearly equal weights, the largest may have a long tail and still count for nothing."""
INHERITED = 0.2
"""Weights that keep this share of sound weights' effective points have as light a tail."""
MOST_UNSEEN = 0.01
"""Of the new posterior. More would move a 2.5% quantile by over a twentieth of the interval."""
FRINGE = 1e-5
"""Points with less than this share of the heaviest one's weight lie at a grid's edge."""
PAST_FRINGE = 10 / 3
"""What may lie past a grid's edge, for each unit of weight on it: a cautious guess."""
OUTER_SHARE, CLEAR_FALL = 0.01, 4.0
"""The likelihood falls if it is this many times lower under the outermost draws than under the
middle half. Of 4,000 draws 40 are outermost, so that chance alone seldom gives even a half."""


def trusted(
    weights: Floats, *, unseen: float, needed: int = FOR_AVERAGES, efficiency: float = 1.0
) -> bool:
    """Whether the weights, which sum to one, can be used. The arguments are those of `doubt`."""
    return bool(doubt(weights[None], unseen=unseen, needed=needed, efficiency=efficiency)[0] <= 1)


def doubt(
    weights: Floats,
    *,
    unseen: ArrayLike,
    needed: int = FOR_AVERAGES,
    efficiency: float = 1.0,
    before: Floats | None = None,
) -> Floats:
    """For each row of weights, above 1 where it cannot be trusted, and the higher the worse.

    `unseen` is the share of the new posterior that may lie where there are no points. `needed` is
    0 for a grid, which has no random error. `efficiency` is a chain's effective draws for each
    draw. `before` gives the points' own weights, where those were found sound.
    """
    found = np.zeros(len(weights)) + np.asarray(unseen) / MOST_UNSEEN
    if needed:
        effective = effective_points(weights)
        found = np.maximum(found, needed / (efficiency * effective))
        suspect = weights.max(axis=1) >= NEGLIGIBLE_WEIGHT
        if before is not None:
            suspect &= effective < INHERITED * effective_points(before)
        for row in np.flatnonzero(suspect):
            found[row] = np.maximum(found[row], pareto_shape(weights[row]) / WORST_PARETO_K)
    return np.where(np.isnan(found), np.inf, found)


def effective_points(weights: Floats) -> Floats:
    return 1 / (weights**2).sum(axis=-1)


@np.errstate(all="ignore")
def pareto_shape(weights: Floats) -> float:
    """The tail shape k of the largest weights.

    This is Zhang and Stephens's (2009) estimate. ArviZ has it too, but takes seconds to import.
    """
    largest = np.sort(weights)[-int(min(len(weights) / 5, 3 * len(weights) ** 0.5)) - 1 :]
    excess = np.maximum(largest[1:] - largest[0], 1e-300)
    count, steps = len(excess), np.arange(30 + int(len(excess) ** 0.5)) + 0.5
    rates = 1 / excess[-1] + (1 - np.sqrt(len(steps) / steps)) / (3 * excess[round(count / 4) - 1])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = special.softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    # Ten imaginary points at 0.5 steady the estimate (Vehtari and others, 2024).
    return float((np.log1p(-rate * excess).sum() + 5) / (count + 10))


def fringe(before: Floats, after: Floats) -> Floats:
    """What a grid may miss of a posterior with one peak, from the new weight on its edge."""
    return PAST_FRINGE * (after @ (before < FRINGE * before.max()))


@np.errstate(all="ignore")
def unseen(
    draws: Floats, old: LogDensity, new: LogDensity, probes: Floats, *, one_peak: bool
) -> float:
    """The share of the posterior under a new prior that may lie where the draws never went.

    The old posterior has about one draw's worth between two neighbouring draws, and past the last.
    That grows by at most the largest ratio of the new prior to the old one there, which is sought
    at the `probes`: they must reach into every part of the new prior.

    This bound assumes nothing, and so refuses any prior with a longer tail. But if the likelihood
    has `one_peak` and the draws show it falling, then at worst it stays level from the last draw
    on, and the growth is at most a ratio of the two priors' masses.
    """
    draws = np.sort(draws)
    at_draws = new(draws) - old(draws)
    probes = np.unique(probes[np.isfinite(probes)])
    at_probes = np.where(new(probes) > -np.inf, new(probes) - old(probes), -np.inf)
    growth = np.full(len(draws) + 1, -np.inf)
    np.maximum.at(growth, np.searchsorted(draws, probes), at_probes)
    if one_peak and not np.isposinf(growth).any():
        below, above = likelihood_falls(draws, old)
        if below:
            growth[0] = _mass_ratio(np.append(draws[0], probes[probes < draws[0]][::-1]), old, new)
        if above:
            growth[-1] = _mass_ratio(np.append(draws[-1], probes[probes > draws[-1]]), old, new)
    # What the draws on either side of a gap already stand for is not unseen.
    seen = np.maximum(np.append(-np.inf, at_draws), np.append(at_draws, -np.inf))
    seen[[0, -1]] = -np.inf
    total = special.logsumexp(at_draws)
    share = np.maximum(np.exp(growth - total) - np.exp(seen - total), 0).sum()
    return float(share) if np.isfinite(share) else np.inf


@np.errstate(all="ignore")
def likelihood_falls(draws: Floats, prior: LogDensity) -> tuple[bool, bool]:
    """Whether it is the data that end the draws, below and above, and not the prior.

    The likelihood is the density of the draws over that of the prior.
    """
    draws = np.sort(draws)
    count, outer = len(draws), int(OUTER_SHARE * len(draws)) + 2

    def log_likelihood(part: Floats) -> float:
        return float(special.logsumexp(-prior(part)) - np.log(part[-1] - part[0]))

    level = log_likelihood(draws[count // 4 : count - count // 4]) - np.log(CLEAR_FALL)
    return log_likelihood(draws[:outer]) < level, log_likelihood(draws[-outer:]) < level


def _mass_ratio(outward: Floats, old: LogDensity, new: LogDensity) -> float:
    """The log of the largest ratio of the priors' masses between the first point and another."""
    if len(outward) == 1:
        return -np.inf
    # The probes follow the new prior, and may stride over the whole of the old one's tail.
    first_steps = outward[0] + (outward[1] - outward[0]) * 2.0 ** np.arange(-30, 0)
    points = np.concatenate([outward[:1], first_steps, outward[1:]])
    middles, log_widths = (points[1:] + points[:-1]) / 2, np.log(np.abs(np.diff(points)))
    masses = [np.logaddexp.accumulate(prior(middles) + log_widths) for prior in (new, old)]
    return float(np.where(masses[0] > -np.inf, masses[0] - masses[1], -np.inf).max())
