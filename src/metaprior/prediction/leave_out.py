"""Leave out each study or each group, and predict it from the rest with the very same priors."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metaprior.common.arrays import Floats, Integers, normalised, slices
from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.formula.specification import Specification
from metaprior.formula.specify import on_rows
from metaprior.formula.standardised import rank, standardised
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.locations import NEW, own_rows, typical_row
from metaprior.inference.methods import infer
from metaprior.inference.posterior import Posterior
from metaprior.inference.reweighting import trust
from metaprior.inference.reweighting.other_priors import may_hide_peak, mixtures
from metaprior.inference.true_value import REPORTED, predict
from metaprior.prediction.forecasts import Forecasts, scored

MOST_REFITS, NUTS_REFITS = 100, 4
"""For each level, which keeps a check to seconds by quadrature, and to minutes by NUTS."""
MOST_REFITTED_ROWS = 2_000_000
"""Rows times the units that have no points at all. Past it, their refits take many minutes."""

REWEIGHTED, REFITTED, ROUGH, UNPREDICTABLE = "reweighted", "refitted", "rough", "unpredictable"
"""How a unit's figures came about. Rough ones, due for a refit that was not made, are withheld."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """On the link scale, with NaN for whatever is withheld, or the other rows cannot predict."""

    codes: Integers
    """Each row's unit."""
    log_density: Floats
    below: Floats
    """Each row's probability of a lower result."""
    at_most: Floats
    """The same, but for counts, where it includes an equal result."""
    median: Floats
    prior: Floats
    """(units, 3) The 2.5%, 50% and 97.5% quantiles for a typical new study, without each unit."""
    method: np.ndarray
    """How each unit's figures came about."""

    @property
    def predicted(self) -> np.ndarray:
        """Which units have figures."""
        return (self.method == REWEIGHTED) | (self.method == REFITTED)

    @property
    def count(self) -> int:
        """The number of units that have figures."""
        return int(self.predicted.sum())

    @property
    def tail(self) -> Floats:
        """Each row's probability of a result as far out, on either side."""
        return np.minimum(2 * np.minimum(self.at_most, 1 - self.below), 1)

    @property
    def unit_tail(self) -> Floats:
        """The same for each unit's average row. It errs on the large side."""
        low, high = (
            self.averaged(special.ndtri(np.clip(side, 1e-300, 1 - 1e-16)))
            for side in (self.at_most, 1 - self.below)
        )
        return np.minimum(2 * special.ndtr(np.minimum(low, high)), 1)

    def averaged(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values) / np.bincount(self.codes)

    def inside(self, level: ArrayLike) -> Floats:
        """(..., rows) Whether a central interval held the row. A count may be in by part."""
        half = np.asarray(level)[..., None] / 2
        overlap = np.minimum(self.at_most, 0.5 + half) - np.maximum(self.below, 0.5 - half)
        width = self.at_most - self.below
        return np.where(width > 1e-12, np.maximum(overlap, 0) / (width + 1e-300), overlap >= 0)

    def coverage(self, level: ArrayLike = 0.95) -> Floats:
        """The share of rows inside their intervals, with every unit counting alike."""
        weights = self.predicted / np.bincount(self.codes) / (self.count or np.nan)
        return self.inside(level) @ weights[self.codes]


def quickest(posterior: Posterior) -> Posterior:
    """A sampled posterior by quadrature instead, if its model allows: exact, and quick to refit."""
    if posterior.by_nuts:
        with suppress(MetapriorError):
            return infer(posterior.spec, "quadrature").posterior
    return posterior


@np.errstate(all="ignore")
def leave_out(posterior: Posterior, codes: Integers, nuts_refits: int = NUTS_REFITS) -> HeldOut:
    """By reweighting the posterior's points, and by refitting where they do not reach."""
    spec, count = posterior.spec, codes.max() + 1
    rows, prior = np.full((4, spec.rows), np.nan), np.full((count, 3), np.nan)
    doubt, method = np.full(count, np.inf), np.full(count, REWEIGHTED, dtype=object)
    needed, covered = _needed(spec, codes), _covered(posterior, count)
    reachable = covered and not needed.all()
    for points in posterior.nodes.left_out(posterior, codes) if reachable else ():
        weights = normalised(np.log(points.weights) - points.log_likelihood.T)
        doubt[points.units] = _doubt(posterior, points.weights, weights)
        rows[:, points.rows], prior[points.units] = _read(spec, points, weights)
    doubt[np.isnan(prior).any(axis=1)] = np.inf
    doubt[needed], method[needed] = 0, UNPREDICTABLE

    affordable = np.isinf(doubt).sum() * spec.rows <= MOST_REFITTED_ROWS
    for place, unit in enumerate(_to_refit(spec, codes, doubt)):
        method[unit] = ROUGH
        if not affordable:
            continue
        if posterior.by_nuts and place >= nuts_refits:
            continue
        if place >= MOST_REFITS and not posterior.by_nuts and np.isfinite(prior[unit]).all():
            continue
        try:
            rows[:, codes == unit], prior[unit] = refit(posterior, codes == unit)
            method[unit] = REFITTED
        except ConvergenceError:
            pass
        except MetapriorError:
            method[unit] = UNPREDICTABLE
    blank = (method == ROUGH) | (method == UNPREDICTABLE)
    rows[:, blank[codes]], prior[blank] = np.nan, np.nan
    log_density, below, at_most, median = rows
    return HeldOut(codes, log_density, below, at_most, median, prior, method)


def sets_of(spec: Specification) -> Integers:
    """Each row's set of tied errors. One set of all would leave nothing, so then each is alone."""
    codes = spec.independent_units
    return codes if codes.any() else np.arange(spec.rows)


def leave_out_rows(posterior: Posterior, nuts_refits: int = NUTS_REFITS) -> HeldOut:
    """Each row, predicted without any row whose error it shares; unless they all share one."""
    rows, codes = np.arange(posterior.spec.rows), sets_of(posterior.spec)
    held = leave_out(posterior, codes, nuts_refits)
    return replace(held, codes=rows, prior=held.prior[codes], method=held.method[codes])


def refit(posterior: Posterior, out: np.ndarray) -> tuple[Floats, Floats]:
    """The scores of the rows `out` and a new study's quantiles, from a fit to the other rows."""
    spec, rows = posterior.spec, np.flatnonzero(out)
    rest = on_rows(spec, ~out)
    fitted = infer(rest, posterior.nodes.method, seed=0).posterior

    known = []
    for before, after in zip(spec.groups, rest.groups, strict=True):
        renamed = np.full(before.count, NEW)
        if before.related:  # A species that is left out keeps its place in the tree.
            renamed = after.count + before.members(np.arange(before.count))
        renamed[before.codes[~out]] = after.codes
        known.append(renamed[before.codes[rows]])
    locations = replace(own_rows(spec)[rows], known=tuple(known))
    where = predict(fitted, locations, own_deviation=False)
    sds = fitted.sds[where.nodes]
    variance = where.sds**2 + (spec.group_sds(sds) ** 2 @ locations.fresh).T
    variance += (spec.response.variance - spec.response.sampling_variance(None))[rows, None]
    weights = np.broadcast_to(where.weights, variance.shape)
    scores = _scores(spec, rows, sds, weights, where.means, variance)
    return scores, predict(fitted, typical_row(spec)).quantiles(REPORTED)[0]


def _needed(spec: Specification, codes: Integers) -> np.ndarray:
    """The units without which no row is left, or nothing sets a coefficient with a flat prior."""
    needed = np.bincount(codes) == spec.rows
    flat = spec.flat
    if flat.any() and not needed.any():
        x = standardised(spec.design.matrix @ np.linalg.inv(spec.prior_rows)[:, flat])[0]
        leverage = np.bincount(codes, (np.linalg.qr(x).Q ** 2).sum(axis=1))
        for unit in np.flatnonzero(leverage > 1 - 1e-6):
            needed[unit] = rank(x[codes != unit]) < flat.sum()
    return needed


def _covered(posterior: Posterior, units: int) -> bool:
    """Whether the points can be expected to reach the posterior without any one unit.

    Under a mixture, one study may be all that rules out another peak, which then has no points.
    """
    if not posterior.by_nuts:
        if not mixtures(posterior.spec):
            return True
        if units <= MOST_REFITS:
            return False
    return not may_hide_peak(posterior)


def _doubt(posterior: Posterior, before: Floats, after: Floats) -> Floats:
    """For each unit, above 1 where the points cannot stand for the posterior without it."""
    if posterior.coefficients.sampled:
        return trust.doubt(after, unseen=0, before=before)
    unseen = trust.fringe(before, after)
    if posterior.nodes.regular:
        return trust.doubt(after, unseen=unseen, needed=0)
    return trust.doubt(after, unseen=unseen, before=before)


def _to_refit(spec: Specification, codes: Integers, doubt: Floats) -> Integers:
    """The most doubtful first; and among equals, those with the furthest result."""
    y, furthest = spec.response.y, np.zeros(len(doubt))
    np.maximum.at(furthest, codes, np.abs(y - np.median(y)))
    return np.lexsort([-furthest, -doubt])[: (doubt > 1).sum()]


def _read(spec: Specification, points: HeldOutPoints, weights: Floats) -> tuple[Floats, Floats]:
    """The rows' scores and each unit's new study, a cacheful at a time."""
    sds, cost = points.sds, len(points.sds) * len(spec.deviations[0])

    def cut(values: Floats, part: slice) -> Floats:
        return values.T[part] if values.shape[1] > 1 else values.T

    scores = [
        _scores(
            spec,
            points.rows[part],
            sds,
            weights[points.owner[part]],
            cut(points.mean, part),
            cut(points.variance, part),
        )
        for part in slices(len(points.rows), cost)
    ]
    loading = np.array([group.loading.mean() for group in spec.groups])
    fresh, between = spec.group_sds(sds) ** 2 @ loading**2, spec.tau(sds)[None] ** 2
    priors = [
        Forecasts(weights[p], cut(points.new_mean, p), cut(points.new_variance, p) + fresh, between)
        .coarse()
        .quantiles(spec, REPORTED)
        for p in slices(len(weights), cost)
    ]
    return np.hstack(scores), np.vstack(priors)


def _scores(
    spec: Specification,
    rows: Integers,
    sds: Floats,
    weights: Floats,
    mean: Floats,
    variance: Floats,
) -> Floats:
    part = spec.with_results_of(rows)
    variance = variance + np.atleast_2d(part.response.added_variance(spec.sigma(sds))).T
    return np.array(scored(part, Forecasts(weights, mean, variance, spec.tau(sds)[None] ** 2)))


def natural_scores(spec: Specification, held: HeldOut) -> Floats:
    """Each row's log score in natural units, so that models on different scales compare."""
    return held.log_density + spec.response.log_jacobian
