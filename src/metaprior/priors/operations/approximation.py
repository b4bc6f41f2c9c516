"""A short mixture in place of an exact prior."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from metaprior.common.arguments import share, whole
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, counted
from metaprior.priors.base import BasePrior, after_step
from metaprior.priors.distributions import text
from metaprior.priors.distributions.approximation_error import (
    CHECKED,
    FAR,
    Loss,
    loss_between,
    quantile_error,
)
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import BETA, GAMMA, STUDENT_T
from metaprior.priors.distributions.links import IDENTITY, LOGIT, Link
from metaprior.priors.distributions.location_scale import Shape
from metaprior.priors.distributions.mixture import FEW
from metaprior.priors.distributions.panels import integrate
from metaprior.priors.operations.fitting import DensityAtNodes, fits
from metaprior.priors.operations.observation_unit import unit_of
from metaprior.priors.sources import EXPOSURE, PATIENTS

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


def written_in(distribution: Distribution, shape: Shape) -> Distribution | None:
    """The distribution as one mixture of `shape`, if it is just that."""
    parts = text.joined([part.conjugate_form() for part in distribution.parts])
    same = len(parts) == 1 and parts[0].name == shape.name
    return Distribution(parts) if same and distribution.size <= FEW else None


def shortened(
    exact: Distribution, shape: Shape, link: Link, count: int | None, tolerance: float
) -> tuple[Distribution, Loss]:
    """The fit with `count` components; or the first within `tolerance`, or else the best."""
    own = exact.working_scale
    quantiles = exact.ppf(_LEVELS, own)
    same = written_in(exact, shape) if exact.tails == Tails() else None
    same = same if same and same.size <= (count or FEW) else None
    most = same.size - 1 if same else count or FEW
    shapes = [replace(shape, floor=1), shape] if _has_finite_ends(exact, shape) else [shape]
    found = chain(
        *(islice(_fitted(exact, one, quantiles), (count or 1) - 1, most) for one in shapes),
        [same] if same else [],
    )
    tried = []
    for short in found:
        tried.append((quantile_error(quantiles[_CHECKED], own, short, link), short))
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
    target, centre = _target(exact, shape, quantiles, _SINGLE_REACH)
    weights, terms = next(fits(target))

    def widened(by: float) -> Distribution:
        return Distribution((shape.mixture(weights, terms + np.array([[centre], [by]])),))

    def holds(by: float) -> bool:
        return _coverage(exact, widened(by)) >= 0.95 - 1e-6

    steps = np.arange(0, 2, 1e-4)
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
    target, centre = _target(exact, shape, quantiles, _REACH)
    for weights, terms in fits(target):
        terms = terms.copy()
        terms[0] += centre
        yield Distribution((shape.mixture(weights, terms).chosen(np.argsort(-weights)),))


@np.errstate(all="ignore")
def _target(
    exact: Distribution, shape: Shape, quantiles: Floats, reach: float
) -> tuple[DensityAtNodes, float]:
    own, on = exact.working_scale, shape.on
    z = quantiles if own is on else on.forward(own.inverse(quantiles))
    usable = np.abs(z) < (700 if shape.family.linked else 1e150)
    if not (usable[_CHECKED].all() and (np.diff(z[_CHECKED]) > 0).all()):
        raise _unfit(exact, shape)
    low, median, high = z[_CHECKED][[0, len(CHECKED) // 2, -1]]
    usable &= (z >= median - reach * (median - low)) & (z <= median + reach * (high - median))
    # Far quantiles may round to a bound, where the density cannot be evaluated.
    room = np.minimum(*np.abs(on.forward(np.array(exact.support))[:, None] - z))
    usable &= ~(room < 1e-9 * (high - low))
    usable[_CHECKED] = True
    edges, levels = z[usable], _LEVELS[usable]
    panels = integrate(lambda z: exact.logpdf(z, on), edges, 1e-3, bounded=True)
    masses = np.append(panels.shares * (levels[-1] - levels[0]), [levels[0], 1 - levels[-1]])
    # Differences in the location need digits, which a prior that is far from 0 would use up.
    centre = 0.0 if shape.family.linked else float(median)
    edges = edges - centre
    return DensityAtNodes(shape, panels.z.ravel() - centre, edges[[0, -1]], masses, edges), centre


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
