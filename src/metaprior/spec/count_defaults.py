"""Default priors for counts, which must be proper: a table of zeros has no posterior otherwise."""

import numpy as np

from metaprior.priors.arrays import Floats, log_sum_exp, normalised
from metaprior.priors.distribution import Distribution
from metaprior.priors.families import NORMAL
from metaprior.priors.links import LOGIT
from metaprior.spec.design import Design
from metaprior.spec.hyperpriors import Hyperprior
from metaprior.spec.response import Counts
from metaprior.spec.standardised import Combinations

# On the log or logit scale.
LEVEL_SD = 3.0
SLOPE_SD = 2.5
TAU_SCALE = 1.4
"""Of a half-normal. It holds its coverage on real counts from two studies, and at a tau of 2."""

FEW_EVENTS = 5
"""From this many on, the studies bound a rate on both sides, and the prior does not lean."""
MOST_LEAN = 1.25
"""In events. One gives the exact upper limit when tau is 0; the rest offsets the normal's bend."""
STUDIES_PER_VARIANCE = 20
"""Doubt about tau is caution too. The lean is halved at this many studies times tau^2."""


def tau_scale(counts: Counts) -> float:
    return TAU_SCALE / _steepness(counts)


def coefficients(
    counts: Counts, design: Design, about: Combinations, chosen: np.ndarray, tau: Hyperprior
) -> dict[int, Hyperprior]:
    """Normal priors for the level and the contrasts of the `chosen` columns."""
    columns, steepness = np.flatnonzero(chosen), _steepness(counts)
    sds = np.where(columns == about.level, LEVEL_SD, SLOPE_SD) / steepness
    # The change in each study's eta for a unit of each combination.
    loadings = (design.matrix @ np.linalg.inv(about.rows))[:, columns]
    # Moving a normal's mean by its variance multiplies it by exp(eta), as one more event would.
    events = _imagined_events(counts, design.offset, loadings, steepness * tau.median)
    leans = np.round(steepness * sds**2 * (events @ loadings), 9)
    priors = {}
    for column, sd, lean in zip(columns.tolist(), sds, leans, strict=True):
        centre, reason = 0.0, "wide for the range of this moderator"
        if column == about.level:
            centre, reason = _level(counts, design.offset), "wide, around the pooled count"
        if lean:
            reason += ", but leaning to caution as events are few"
        priors[column] = Hyperprior(Distribution.of(NORMAL, centre + lean, sd), reason=reason)
    return priors


def _pooled(counts: Counts) -> Floats:
    """All the events over all the trials or exposure, which may be 1 in a million, in any unit."""
    return np.array((counts.events.sum() + 0.5) / (counts.size.sum() + (counts.kind == "binomial")))


def _level(counts: Counts, offset: Floats) -> float:
    shares = counts.size / counts.size.sum()
    mean_offset = log_sum_exp(offset + np.log(shares)) if offset.any() else 0.0
    return float(counts.link.forward(_pooled(counts)) - mean_offset)


def _steepness(counts: Counts) -> float:
    """Logits to a unit of the link scale, near the pooled count. Only a probit is far from 1."""
    if counts.link.name != "probit":
        return 1.0
    slopes = (link.log_slope(link.forward(_pooled(counts))) for link in (counts.link, LOGIT))
    return float(np.exp(np.subtract(*slopes)))


def _imagined_events(counts: Counts, offset: Floats, loadings: Floats, tau: float) -> Floats:
    """Each study's share of the events that the prior adds where there are few.

    As in Firth (1993) they go by leverage, so every group of studies that the moderators set apart
    gets its own. Where nearly all trials are events, they count against them.
    """
    q = np.linalg.qr(loadings)[0]
    leverage = np.maximum((q**2).sum(axis=1), 1e-100)

    def nearby(values: Floats) -> Floats:
        """sum(H[i]^2 values) / H[i, i]^2 for the hat matrix H: the sum over a study's group."""
        return ((q @ ((q.T * values) @ q)) * q).sum(axis=1) / leverage**2

    lacking = np.maximum(1 - nearby(counts.events) / FEW_EVENTS, 0)
    if counts.kind == "binomial":
        lacking -= np.maximum(1 - nearby(counts.size - counts.events) / FEW_EVENTS, 0)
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
