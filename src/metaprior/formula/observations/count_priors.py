"""Default priors for counts, which must be proper: a table of zeros has no posterior otherwise."""

from collections.abc import Sequence

import numpy as np

from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.count_rows import CountRows
from metaprior.formula.standardised import Combinations
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.links import LOGIT, PROBIT

LEVEL_SD, SLOPE_SD = 3.0, 2.5
"""On the log or logit scale: two SDs are a factor of 400 in the level, and of 150 in a slope."""
TAU_SCALE = 1.4
"""Of a half-normal. It holds its coverage on real counts from two studies, and at a tau of 2."""

FEW_EVENTS = 5
"""From this many on, the studies bound a rate on both sides, and the prior does not lean."""
MOST_LEAN = 1.25
"""In events. One gives the exact upper limit when tau is 0; the rest offsets the normal's bend."""
STUDIES_PER_VARIANCE = 20
"""Doubt about tau is caution too. The lean is halved at this many studies times tau^2."""
LARGE_SD = 4.5
"""From about here, an SD lets a study with no events come from a mean far above it."""
SMALL_SHIFT = 2.2
"""In SDs, and always allowed: it about reaches the exact limit, and is too small for a peak."""
FALSE_PEAK = 0.01
"""The odds that such a mean may be given: too low to reach the 95% interval."""
ODDS_PER_STUDY = 2.0
"""Against a large SD, under which even a zero count has only half the probability."""
ODDS_WITH_EVENTS = 10.0
"""Besides, for a study that is bounded on both sides, whose likelihood falls as 1 / SD. The first
such study to spare does not count: one residual leaves too long a tail."""


def tau_scale(counts: CountRows) -> float:
    return TAU_SCALE / _steepness(counts)


def coefficients(
    counts: CountRows,
    design: DesignMatrix,
    about: Combinations,
    chosen: np.ndarray,
    tau: Hyperprior,
    groups: Sequence[tuple[Group, Hyperprior]] = (),
) -> dict[int, Hyperprior]:
    """Normal priors for the level and the contrasts of the `chosen` columns.

    `groups` pairs each group term with the prior of its SD.
    """
    columns, steepness = np.flatnonzero(chosen), _steepness(counts)
    sds = np.where(columns == about.level, LEVEL_SD, SLOPE_SD) / steepness
    # The change in each study's eta for a unit of each combination.
    loadings = (design.matrix @ np.linalg.inv(about.rows))[:, columns]
    # Moving a normal's mean by its variance multiplies it by exp(eta), as one more event would.
    events = _imagined_events(counts, design.offset, loadings, steepness * tau.median)
    shifts = steepness * sds * (events @ loadings)
    if shifts.any():
        most = _safe_shift(counts, design, tau, groups)
        shifts *= min(1.0, most / np.linalg.norm(shifts))
    leans = np.round(sds * shifts, 9)
    priors = {}
    for column, sd, lean in zip(columns.tolist(), sds, leans, strict=True):
        centre, reason = 0.0, "wide for the range of this moderator"
        if column == about.level:
            centre, reason = _level(counts, design.offset), "wide, around the pooled count"
        if lean:
            reason += ", but leaning to caution as events are few"
        priors[column] = Hyperprior(Distribution.of(NORMAL, centre + lean, sd), reason=reason)
    return priors


def _safe_shift(
    counts: CountRows,
    design: DesignMatrix,
    tau: Hyperprior,
    groups: Sequence[tuple[Group, Hyperprior]],
) -> float:
    """How far the normals may move, in their SDs, before they give the posterior a false peak.

    Under a large SD, zero counts no longer bound the mean, which is then free to follow its prior.
    A move of z SDs favours that by up to exp(z^2 / 2). Against it stand the prior of that SD, and
    the studies or groups that the coefficients cannot fit.
    """
    columns, large = len(design.columns), LARGE_SD / _steepness(counts)
    fewer = np.min(counts.sides, axis=0)
    levels = [(tau, large, fewer)]
    for group, sd in groups:
        totals = np.bincount(group.codes, fewer)
        levels.append((sd, large / np.abs(group.loading).max(), totals))
    log_odds = min(
        _log_rarity(prior, size)
        + np.log(ODDS_PER_STUDY) * max(len(events) - columns, 0)
        + np.log(ODDS_WITH_EVENTS) * max(np.sum(events >= FEW_EVENTS) - columns - 1, 0)
        for prior, size, events in levels
    )
    return float(np.sqrt(max(2 * (log_odds + np.log(FALSE_PEAK)), SMALL_SHIFT**2)))


@np.errstate(divide="ignore")
def _log_rarity(sd: Hyperprior, size: float) -> float:
    """Minus the log probability that an SD exceeds `size`; 0 if its prior does not say."""
    if sd.distribution is not None and sd.distribution.proper:
        return float(-np.log(sd.distribution.sf(size, sd.on)))
    return np.inf if sd.median <= size else 0.0


def _pooled(counts: CountRows) -> Floats:
    """All the events over all the trials or exposure, which may be 1 in a million, in any unit."""
    return np.array((counts.events.sum() + 0.5) / (counts.size.sum() + counts.imagined_size))


def _level(counts: CountRows, offset: Floats) -> float:
    shares = counts.size / counts.size.sum()
    mean_offset = log_sum_exp(offset + np.log(shares)) if offset.any() else 0.0
    return float(counts.link.forward(_pooled(counts)) - mean_offset)


def _steepness(counts: CountRows) -> float:
    """Logits to a unit of the link scale, near the pooled count. Only a probit is far from 1."""
    if counts.link is not PROBIT:
        return 1.0
    own, logit = (link.log_slope(link.forward(_pooled(counts))) for link in (PROBIT, LOGIT))
    return float(np.exp(own - logit))


def _imagined_events(counts: CountRows, offset: Floats, loadings: Floats, tau: float) -> Floats:
    """Each study's share of the events that the prior adds where there are few.

    As in Firth (1993) they go by leverage, so every group of studies that the moderators set apart
    gets its own. Where nearly all trials are events, they count against them.
    """
    q = np.linalg.qr(loadings)[0]
    leverage = np.maximum((q**2).sum(axis=1), 1e-100)

    def nearby(values: Floats) -> Floats:
        """sum(H[i]^2 values) / H[i, i]^2 for the hat matrix H: the sum over a study's group."""
        return ((q @ ((q.T * values) @ q)) * q).sum(axis=1) / leverage**2

    short = [np.maximum(1 - nearby(side) / FEW_EVENTS, 0) for side in counts.sides]
    lacking = short[0] if len(short) == 1 else short[0] - short[1]
    if not lacking.any():
        return lacking
    sizes = normalised(np.log(counts.size) + offset)
    studies = nearby(sizes) ** 2 / np.maximum(nearby(sizes**2), 1e-300)
    variance = tau**2
    if loadings.shape[1] > 1:
        # Groups with events settle tau. A group's own prior is wider, and needs more of a lean.
        expected = sizes * nearby(counts.events) / np.maximum(nearby(sizes), 1e-300)
        unsettled = min(variance, 1e100) * np.abs(lacking).min() / loadings.shape[1] ** 2
        variance = max(unsettled, min(variance, _excess_variance(counts.events, expected)))
    doubt = STUDIES_PER_VARIANCE * variance
    return MOST_LEAN * leverage * lacking * studies / np.maximum(studies + doubt, 1e-300)


def _excess_variance(events: Floats, expected: Floats) -> float:
    """A rough tau^2, from how much further the counts scatter than Poisson's would."""
    excess = ((events - expected) ** 2 - events).sum() / max(float(expected @ expected), 1.0)
    return float(np.log1p(max(excess, 0)))
