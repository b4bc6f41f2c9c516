"""A prior from what people know."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import special

from metaprior.common.arguments import finite, one_of, positive, share
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL, STUDENT_T
from metaprior.priors.distributions.fitting import NAMES, Shape
from metaprior.priors.distributions.links import IDENTITY, LOG
from metaprior.priors.prior import Prior

SCALES_ONLY = ("HalfNormal", "HalfCauchy", "Exponential")
MOST_MISS = 0.1
"""How far a probability may be from its statement, where no member of the family meets them all."""
_MET = 1e-4  # A smaller miss would not show in the note that reports it.
_ORIGIN = 100  # SciPy's differences are relative to the point, so the search runs about here.

type Points = dict[float, float]
"""Quantiles: the value at each probability."""


def elicit(
    family: str,
    *,
    mean: float | None = None,
    sd: float | None = None,
    cv: float | None = None,
    median: float | None = None,
    quantiles: Mapping[float, float] | None = None,
    interval: tuple[float, float] | None = None,
    below: float | None = None,
    above: float | None = None,
    probability: float | None = None,
    events: int | None = None,
    n: int | None = None,
    nu: float = 4,
    units: str | None = None,
    quantity: str | None = None,
) -> Prior:
    """The member of `family` that says what you know, all in natural units.

    Give a `mean` with an `sd` or a `cv`; or two or more of a `mean`, a `median`, `quantiles`
    (`{0.1: 12, 0.9: 18}`), an `interval` and a tail (`below` or `above`). An interval or a tail
    holds with `probability`, by default 0.95. A tail alone is enough for a Beta or a Gamma, whose
    other parameter is then 1. `events` in `n` controls give Beta(1 + events, 1 + n - events).
    `nu` is a StudentT's degrees of freedom.

    Examples:
        >>> mp.elicit("Beta", mean=0.2, sd=0.1)
        Prior: median 0.186, 95% interval 0.0466 to 0.428 (Beta(3, 12))
    """
    name = one_of("family to elicit called", family, (*NAMES, *SCALES_ONLY))
    points = _points(median, quantiles, interval, below, above, probability)
    mean = None if mean is None else finite("mean", mean)
    values = _stated_values(mean, points)
    stated, spread = len(values), sd is not None or cv is not None
    low, high = LOG.support if name in SCALES_ONLY else Shape.named(name).on.support
    if impossible := [value for value in values if not low < value < high]:
        raise MetapriorError(
            f"A {name} lies between {low:g} and {high:g}, so {impossible[0]:g} is impossible. "
            "Write a percentage as a share, or choose another family."
        )
    if events is not None or n is not None:
        if name != "Beta" or stated or spread:
            raise MetapriorError(
                "Controls give a Beta from events and n alone. To add them to other knowledge, "
                "elicit that first, then call update(events=, n=)."
            )
        result = Prior("Beta(1, 1)").update(events=events, n=n).distribution  # type: ignore[arg-type]
    elif spread:
        if stated != 1 or name in SCALES_ONLY or (sd is not None and cv is not None):
            raise MetapriorError(
                "Give one of sd and cv with just a mean or a median, for a family with a location."
            )
        result = _with_spread(Shape.named(name), mean, points, sd, cv, positive("nu", nu))
    elif name in SCALES_ONLY:
        result = _scale_only(name, mean, points)
    elif stated == 1 and name in ("Beta", "Gamma") and (below is not None or above is not None):
        result = _from_tail(name, *points.popitem(), rising=above is not None)
    elif stated >= 2:
        result = _solved(Shape.named(name), mean, points, positive("nu", nu))
    else:
        raise MetapriorError(
            f"A {name} needs two things known: a mean with an sd or a cv, two quantiles, an "
            "interval, or a mean or a median with a tail (below= or above=, and probability=)."
        )
    return Prior(result, units=units, quantity=quantity, notes=_misses(result, mean, points))


def _stated_values(mean: float | None, points: Points) -> list[float]:
    return [*points.values()] if mean is None else [*points.values(), mean]


def _points(
    median: object, quantiles: object, interval: object, below: object, above: object, sure: object
) -> Points:
    """Every statement as a quantile, in order."""
    level = 0.95 if sure is None else share("probability", sure)
    if below is not None and above is not None and interval is None:
        interval, below, above = (above, below), None, None
    if sure is not None and interval is None and below is None and above is None:
        raise MetapriorError("probability goes with an interval, or with below or above.")
    if not isinstance(quantiles, Mapping | None):
        raise MetapriorError("Write quantiles as {probability: value}, like {0.1: 12, 0.9: 18}.")
    pairs = [*(quantiles or {}).items(), (0.5, median), (level, below), (1 - level, above)]
    if interval is not None:
        ends = np.asarray(interval, dtype=object)
        if ends.shape != (2,):
            raise MetapriorError(f"Write an interval as (lower, upper), not {interval!r}.")
        pairs += zip([(1 - level) / 2, (1 + level) / 2], ends, strict=True)
    points = sorted(
        {
            (round(share("A quantile's probability", p), 15), finite("A quantile", value))
            for p, value in pairs
            if value is not None
        }
    )
    for (p, x), (q, y) in pairwise(points):
        if p == q or y <= x:
            raise MetapriorError(
                f"These quantiles contradict each other: {p:.4g} of the probability is below "
                f"{x:g}, and {q:.4g} below {y:g}. Values must rise with their probabilities."
            )
    return dict(points)


def _with_spread(
    shape: Shape, mean: float | None, points: Points, sd: object, cv: object, nu: float
) -> Distribution:
    centre = points.get(0.5) if mean is None else mean
    if centre is None:
        raise MetapriorError("An sd or a cv goes with a mean or a median, not with a tail.")
    if cv is not None and centre <= 0:
        raise MetapriorError(f"A cv needs a positive mean, not {centre:g}. Give an sd.")
    spread = positive("sd", sd) if cv is None else positive("cv", cv) * centre
    if shape.name == "Normal":
        return Distribution.of(NORMAL, centre, spread)
    if shape.name == "StudentT":
        if nu <= 2:
            raise MetapriorError("A StudentT has an SD only if nu is above 2. Give quantiles.")
        return Distribution.of(STUDENT_T, nu, centre, spread * np.sqrt(1 - 2 / nu))
    if shape.name == "LogNormal":
        square = (spread / centre) ** 2
        if mean is None and cv is None:
            square = 2 * square / (1 + np.sqrt(1 + 4 * square))
        variance = np.log1p(square)
        mu = np.log(centre) if mean is None else np.log(centre) - variance / 2
        return Distribution.of(NORMAL, mu, np.sqrt(variance), scale=LOG)
    if mean is None or shape.scale is not IDENTITY:
        raise MetapriorError(
            f"A {shape.name} cannot be set by {'a median' if mean is None else 'a mean'} and an "
            "SD. Give quantiles or an interval; a Beta or a Gamma also takes a mean and an SD."
        )
    if shape.family is GAMMA:
        return Distribution.of(GAMMA, (mean / spread) ** 2, mean / spread**2)
    size = mean * (1 - mean) / spread**2 - 1
    if size <= 1e-12:
        raise MetapriorError(
            f"A probability with mean {mean:g} has an SD below {np.sqrt(mean * (1 - mean)):.3g}, "
            f"so {spread:g} is impossible."
        )
    return Distribution.of(BETA, mean * size, (1 - mean) * size)


def _scale_only(name: str, mean: float | None, points: Points) -> Distribution:
    family = text.NAMES[name][0]
    unit = Distribution.of(family, 1)
    ratios = [value / float(unit.ppf(p)) for p, value in points.items()]
    ratios += [] if mean is None else [mean / unit.moments()[0]]
    if len(ratios) != 1 or not ratios[0] > 0:
        raise MetapriorError(f"A {name} has only a scale, so give just one quantile or tail.")
    return Distribution.of(family, 1 / ratios[0] if name == "Exponential" else ratios[0])


def _from_tail(name: str, p: float, value: float, rising: bool) -> Distribution:
    if name == "Gamma":
        return Distribution.of(GAMMA, 1, -np.log1p(-p) / value)
    if rising:
        return Distribution.of(BETA, np.log(p) / np.log(value), 1)
    return Distribution.of(BETA, 1, np.log1p(-p) / np.log1p(-value))


@np.errstate(all="ignore")
def _solved(shape: Shape, mean: float | None, points: Points, nu: float) -> Distribution:
    """Least squares on the probit scale. Of two exact answers, the narrower is the usual shape."""
    from scipy.optimize import least_squares

    normal = special.ndtri(list(points))
    z = shape.on.forward(np.array(_stated_values(mean, points)))
    unit = np.ptp(z) / max(np.ptp(normal) if mean is None else np.ptp([*normal, 0]), 0.5) or 1.0
    start = z[-1] if mean is not None else np.mean(z - unit * normal)
    extra = [np.log(nu)] if shape.family is STUDENT_T else []

    def member(x: Floats) -> Distribution:
        shift, widening = x - _ORIGIN
        terms = np.array([start + unit * shift, np.log(unit) + widening, *extra])[:, None]
        return shape.distribution(np.ones(1), terms)

    def residuals(x: Floats) -> Floats:
        fit = member(x)
        misses = special.ndtri(fit.cdf(z[: len(normal)], shape.on)) - normal
        if mean is not None:
            centre = shape.on.forward(np.array(fit.moments()[0]))
            misses = np.append(misses, (centre - z[-1]) / unit)
        return np.nan_to_num(misses, nan=50, posinf=50, neginf=-50)

    step = max(1e-6, 1e3 * np.spacing(abs(start)) / unit)
    search = partial(least_squares, jac="3-point", diff_step=step / _ORIGIN, max_nfev=100)
    tries = []
    for log_spread in _ORIGIN + np.array([0.0, -1.5, 1.5]):
        found = search(residuals, [_ORIGIN, log_spread], xtol=1e-15, ftol=1e-15, gtol=1e-15)
        tries.append((round(found.cost, 11), found.x[1], member(found.x)))
    cost, _, best = min(tries, key=lambda one: one[:2])
    misses = np.abs(best.cdf(list(points.values())) - list(points))
    width = np.ptp(best.ppf([0.16, 0.84]))
    off = mean is not None and not abs(best.moments()[0] - mean) <= MOST_MISS * width
    lone = mean is not None and len(points) == 1 and not np.ptp(z)
    if lone or off or misses.max() > MOST_MISS or (len(z) == 2 and cost > 0):
        raise MetapriorError(
            f"No one {shape.name} agrees with these statements: they contradict each other or the "
            "family's shape, or leave its spread open. Check them, or choose another family."
        )
    return best


def _misses(result: Distribution, mean: float | None, points: Points) -> tuple[str, ...]:
    got = {value: float(result.cdf(value)) for value in points.values()}
    if len(_stated_values(mean, points)) <= 2 or np.allclose([*got.values()], [*points], atol=_MET):
        return ()
    missed = [f"{got[value]:.3g} below {value:g} (stated: {p:g})" for p, value in points.items()]
    return (f"This is the nearest fit to the statements. It puts {listed(missed)}.",)
