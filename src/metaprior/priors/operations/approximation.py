"""A short mixture in place of an exact prior, and what it loses."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from metaprior.common.arguments import share, whole
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, counted
from metaprior.priors.base import BasePrior, after_step, unit_of
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import BETA, GAMMA, STUDENT_T
from metaprior.priors.distributions.fitting import DensityAtNodes, Shape, fits
from metaprior.priors.distributions.links import IDENTITY, LOGIT, Link
from metaprior.priors.distributions.mixture import FEW
from metaprior.priors.distributions.panels import integrate
from metaprior.priors.sources import EXPOSURE, PATIENTS, Loss

CHECKED = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
FAR = 0.001
_TAILS = np.array([1e-6, 1e-4, FAR, 0.005])
_LEVELS = np.concatenate([_TAILS, CHECKED, 1 - _TAILS[::-1]])
_CHECKED = slice(len(_TAILS), -len(_TAILS))
_FAR = np.isin(_LEVELS, [FAR, *CHECKED, 1 - FAR])
# Beyond this many times the distance to the 95% interval's end, a tail counts only by its mass.
_REACH = 8
# One distribution cannot follow a heavy tail, and trying to would spoil its 95% interval.
_SINGLE_REACH = 2
LEAST_COVERAGE = 0.92
"""A fit is overconfident if its 95% interval holds less of the exact prior than this."""
_CALIBRATED = 0.95 - 1e-6  # An exact fit must pass, whatever its rounding.
_MOST_WIDENING, _WIDENING_STEP = 2, 1e-4  # Of the log spread; a finer step would not show.
_MOST_LOG, _MOST_VALUE = 700, 1e150  # Beyond these, an exponential or a square overflows.
_LEAST_ROOM = 1e-9  # Between a far quantile and a bound, as a share of the 95% interval.
_NODE_TOLERANCE = 1e-3  # Coarse, since every step of the fit visits every node.


def approximate[P: BasePrior](prior: P, family: object, components: object, tolerance: float) -> P:
    shape = conjugate_shape(prior) if family is None else Shape.named(family)
    count = None if components is None else whole("components", components, 1, FEW)
    link, tolerance = prior.scale, share("tolerance", tolerance)
    short, loss = shortened(prior.distribution, shape, link, count, tolerance)
    if count is None and loss.quantile_error > tolerance:
        raise MetapriorError(
            f"No mixture of up to {FEW} {shape.name} components keeps this prior's quantiles "
            f"within {tolerance:.2%} of its 95% interval's width; the best, with "
            f"{counted(short.size, 'component')}, is off by {loss.quantile_error:.2%}. Choose "
            "another family, or accept more error by giving components or tolerance."
        )
    arguments = {"family": shape.name, "components": short.size, "tolerance": tolerance}
    kept = prior.link if link.holds(short.support) else None
    changes = {"link": kept, "link_given": prior.link_given, "notes": (*prior.notes, str(loss))}
    return after_step(prior, short, "approximate", arguments, loss=loss, **changes)


def conjugate_shape(prior: BasePrior) -> Shape:
    """Beta for a probability, Gamma for a rate, and otherwise normal on the link scale."""
    name = {PATIENTS: "Beta", EXPOSURE: "Gamma"}.get(unit_of(prior, None))
    return Shape.named(name) if name else normal_shape(prior.scale)


def normal_shape(link: Link) -> Shape:
    return Shape.named("Normal" if link is IDENTITY else f"{link.name}Normal")


def shortened(
    exact: Distribution, shape: Shape, link: Link, count: int | None, tolerance: float
) -> tuple[Distribution, Loss]:
    """The fit with `count` components; or the first within `tolerance`, or else the best."""
    own = exact.working_scale
    quantiles = exact.ppf(_LEVELS, own)
    short_already = exact.tails == Tails() and exact.size <= (count or FEW)
    same = exact.all_of(shape.name) if short_already else None
    most = exact.size - 1 if same else count or FEW
    shapes = [replace(shape, floor=1), shape] if _has_finite_ends(exact, shape) else [shape]
    found = chain(
        *(islice(_fitted(exact, one, quantiles), (count or 1) - 1, most) for one in shapes),
        [Distribution((same,))] if same else [],
    )
    tried = []
    for short in found:
        tried.append((_quantile_error(quantiles[_CHECKED], own, short, link), short))
        if tried[-1][0] <= tolerance:
            break
    error, best = min(tried, key=lambda pair: pair[0])
    if count and error > tolerance:
        # Where none fits, an error in natural units would favour one that drops the lower tail.
        best = min(tried, key=lambda pair: (_coverage(exact, pair[1]) < LEAST_COVERAGE, pair[0]))[1]
        if count == 1 and shape.family is not STUDENT_T and _coverage(exact, best) < LEAST_COVERAGE:
            return calibrated(exact, shape, link)
    return best, loss_between(exact, best, link, quantiles[_FAR])


def calibrated(exact: Distribution, shape: Shape, link: Link) -> tuple[Distribution, Loss]:
    """The nearest single distribution, widened until its 95% interval holds 95% of the prior."""
    quantiles = exact.ppf(_LEVELS, exact.working_scale)
    weights, terms = next(fits(_target(exact, shape, quantiles, _SINGLE_REACH)))

    def widened(by: float) -> Distribution:
        return shape.distribution(weights, terms + np.array([[0], [by]]))

    def holds(by: float) -> bool:
        return _coverage(exact, widened(by)) >= _CALIBRATED

    steps = np.arange(0, _MOST_WIDENING, _WIDENING_STEP)
    one = widened(steps[bisect_left(steps, True, hi=len(steps) - 1, key=holds)])
    return one, loss_between(exact, one, link, quantiles[_FAR])


def _coverage(exact: Distribution, short: Distribution) -> float:
    """The share of the exact prior that lies in the short one's 95% interval."""
    on = short.working_scale
    return float(np.ptp(exact.cdf(short.ppf(CHECKED[[0, -1]], on), on)))


def _has_finite_ends(exact: Distribution, shape: Shape) -> bool:
    """Whether a Beta or Gamma fit should try to keep the prior's ELIR finite, as RBesT's does."""
    bounds = [0.0, 1.0] if shape.family is BETA else [0.0]
    light = min(exact.tails.sides[: len(bounds)]) >= 1 and exact.logpdf(bounds).max() < np.inf
    return shape.family in (BETA, GAMMA) and bool(light)


def _fitted(exact: Distribution, shape: Shape, quantiles: Floats) -> Iterator[Distribution]:
    for weights, terms in fits(_target(exact, shape, quantiles, _REACH)):
        yield shape.distribution(weights, terms)


@np.errstate(all="ignore")
def _target(exact: Distribution, shape: Shape, quantiles: Floats, reach: float) -> DensityAtNodes:
    own, on = exact.working_scale, shape.on
    z = quantiles if own is on else on.forward(own.inverse(quantiles))
    usable = np.abs(z) < (_MOST_LOG if shape.family.linked else _MOST_VALUE)
    if not (usable[_CHECKED].all() and (np.diff(z[_CHECKED]) > 0).all()):
        raise _unfit(exact, shape)
    low, median, high = z[_CHECKED][[0, len(CHECKED) // 2, -1]]
    usable &= (z >= median - reach * (median - low)) & (z <= median + reach * (high - median))
    # Far quantiles may round to a bound, where the density cannot be evaluated.
    room = np.minimum(*np.abs(on.forward(np.array(exact.support))[:, None] - z))
    usable &= ~(room < _LEAST_ROOM * (high - low))
    usable[_CHECKED] = True
    edges, levels = z[usable], _LEVELS[usable]
    panels = integrate(lambda z: exact.logpdf(z, on), edges, _NODE_TOLERANCE, bounded=True)
    masses = np.append(panels.shares * (levels[-1] - levels[0]), [levels[0], 1 - levels[-1]])
    # Differences in the location need digits, which a prior that is far from 0 would use up.
    centre = 0.0 if shape.family.linked else float(median)
    edges = edges - centre
    return DensityAtNodes(shape, panels.z.ravel() - centre, edges[[0, -1]], masses, edges, centre)


def _unfit(exact: Distribution, shape: Shape) -> MetapriorError:
    bounds = shape.on.support
    outside = float(exact.cdf(bounds[0]) + exact.sf(bounds[1]))
    if outside < CHECKED[0]:
        return MetapriorError(
            f"This prior is too wide, or too near a bound, for a {shape.name} to be fitted. "
            "Choose a normal on its own link scale."
        )
    kind = "a probability" if LOGIT.holds(bounds) else "a positive quantity"
    return MetapriorError(
        f"A {shape.name} is for {kind}, but {outside:.1%} of this prior lies outside "
        f"({bounds[0]:g}, {bounds[1]:g}). Choose a family with the prior's range, such as "
        f"{normal_shape(exact.working_scale).name}."
    )


@np.errstate(all="ignore")
def _quantile_error(exact: Floats, on: Link, short: Distribution, link: Link) -> float:
    """`exact` holds the exact prior's quantiles at `CHECKED`, on the scale `on`."""
    work = short.working_scale
    both = (exact, on), (short.ppf(CHECKED, work), work)
    errors = []
    for scale in {IDENTITY, link if link.holds(short.support) else IDENTITY}:
        right, got = (z if own is scale else scale.forward(own.inverse(z)) for z, own in both)
        errors.append(np.abs(got - right).max() / (right[-1] - right[0]))
    # A scale on which the quantiles overflow gives NaN, and the other one decides.
    return float(np.nan_to_num(np.fmax.reduce(errors), nan=np.inf, posinf=np.inf))


def loss_between(
    exact: Distribution, short: Distribution, link: Link, quantiles: Floats | None = None
) -> Loss:
    """`quantiles` are the exact prior's at `FAR`, `CHECKED` and 1 - `FAR`, on its working scale."""
    on = exact.working_scale
    if quantiles is None:
        quantiles = exact.ppf([FAR, *CHECKED, 1 - FAR], on)
    far_low, low, *_, high, far_high = map(float, on.inverse(quantiles))
    lower, upper = short.ppf(CHECKED[[0, -1]]).tolist()
    unbounded = exact.support[1] == np.inf
    return Loss(
        _quantile_error(quantiles[1:-1], on, short, link),
        (low, high),
        (lower, upper),
        (float(short.cdf(far_low)), float(short.sf(far_high))),
        float(short.cdf(exact.support[0]) + short.sf(exact.support[1])),
        bool(unbounded and np.isinf(exact.moments()[1]) and np.isfinite(short.moments()[1])),
    )
