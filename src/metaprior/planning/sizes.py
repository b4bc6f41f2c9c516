"""The smallest study that is enough: for a precision, with the prior and without, or any goal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import MappingProxyType

import numpy as np

from metaprior.common.arguments import finite, one_of, positive, share
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.outcomes import MOST_COUNTS, ArmOutcome, Chances
from metaprior.planning.posteriors import posteriors
from metaprior.planning.scenarios import UncertainTruth
from metaprior.priors.base import observation_sd, unit_of
from metaprior.priors.prior import Prior, as_prior
from metaprior.priors.sources import EXPOSURE, OBSERVATIONS, PATIENTS

OUTCOMES = MappingProxyType({"binomial": PATIENTS, "Poisson": EXPOSURE, "normal": OBSERVATIONS})
CELLS = 150
"""The precision is smooth in the outcome, and each cell costs a posterior."""
AVERAGED_TAIL, ASSURED_TAILS = 1e-6, 50
"""An average needs the truth's far tails. A quantile needs a fiftieth of what lies beyond it."""
NEGLIGIBLE_CHANCE = 1e-12
ZIGZAG = 5
"""Under counts a quantile zigzags with the size, so this many sizes below the answer must fail."""
MOST_SEARCHED = 10**7
"""Subjects, or expected events."""
GROWTH = 4
"""Each trial is costly, so the search for a bracket takes long strides."""
LEAST_SHARE = 1e-9
"""Of the first trial. If even such an exposure is enough, then none is needed."""


@dataclass(frozen=True, repr=False)
class Sizes:
    """The smallest sizes that reach the goal. Print it for a sentence.

    Examples:
        >>> mp.planning.sample_size("Normal(16, 1)", sd=0.3, sigma=2).saved
        4
    """

    with_prior: float
    without_prior: float
    unit: str
    goal: str

    @property
    def saved(self) -> float:
        """Negative where the prior calls for a larger study."""
        return round(self.without_prior - self.with_prior, 12)

    def __repr__(self) -> str:
        verdict = f"{'saves' if self.saved >= 0 else 'costs'} {abs(self.saved):,.12g}"
        return (
            f"For {self.goal}: {self.with_prior:,.12g} {self.unit} with the prior, and "
            f"{self.without_prior:,.12g} without. The prior {verdict}."
        )


def sample_size(
    prior: Prior | str,
    *,
    width: float | None = None,
    sd: float | None = None,
    level: float = 0.95,
    sigma: float | None = None,
    outcome: str | None = None,
    truth: Prior | str | float | None = None,
    assurance: float | None = None,
) -> Sizes:
    """How large one sample must be for a wanted precision, with `prior` and with a flat prior.

    Args:
        prior: The prior for the analysis.
        width: The whole width of the central posterior interval, in natural units.
        sd: The posterior SD, in place of `width`.
        level: The interval's probability.
        sigma: The SD of one observation, for a normal outcome.
        outcome: "binomial", "Poisson" or "normal", where the prior leaves that open.
        truth: The true value that gives the data, or a prior for it. By default, `prior`.
        assurance: Reach the precision with this probability. By default it is reached on average.

    Examples:
        >>> sizes = mp.planning.sample_size("Beta(4, 16)", width=0.25)
        >>> sizes.with_prior, sizes.without_prior
        (17, 34)
    """
    prior = as_prior(prior)
    if (width is None) == (sd is None):
        raise MetapriorError("Give the wanted precision as one of width= and sd=.")
    wanted = positive("width", width) if sd is None else positive("sd", sd)
    levels = 0.5 + np.array([-0.5, 0.5]) * share("level", level)
    assurance = None if assurance is None else share("assurance", assurance)
    arm = _arm_of_one(prior, outcome, sigma)
    one = arm.outcome
    if wanted >= np.ptp(one.link.support):
        raise MetapriorError(
            f"A probability's precision is below 1, not {wanted:g}. Write a percentage as a share."
        )
    source: Prior | Floats
    if truth is None or isinstance(truth, Prior | str):
        source = arm.truth(prior if truth is None else truth)
        typical = source.median()
        if assurance is None and not one.has_average_precision(source):
            raise MetapriorError(
                "This prior's tail is so heavy that the average precision is infinite. Pass "
                "assurance=0.8, or a true rate as truth."
            )
    else:
        typical = finite("truth", truth)
        source = arm.true_values([typical])
    tail = AVERAGED_TAIL if assurance is None else min(assurance, 1 - assurance) / ASSURED_TAILS

    def surplus(size: float, flat: bool) -> float:
        outcome = arm.resized(size).outcome
        y, chances = _likely_outcomes(outcome, source, tail)
        grid = posteriors(outcome.flat_prior(y) if flat else prior.distribution, outcome, y)
        quantiles, sds = grid.summaries(y, levels if sd is None else np.array([0.5]))
        precisions = np.ptp(quantiles, axis=1) if sd is None else sds
        if assurance is None:
            return (wanted / float(precisions @ chances)) ** 2 - 1
        reached = np.quantile(precisions, assurance, weights=chances, method="inverted_cdf")
        return (wanted / float(reached)) ** 2 - 1

    goal = f"a {100 * level:g}% interval of width" if sd is None else "a posterior SD of"
    goal += f" {wanted:g} {prior.units}" if prior.units else f" {wanted:g}"
    goal += " on average" if assurance is None else f" or less with probability {assurance:g}"
    error = wanted / 4 if sd is None else wanted  # A 95% interval is about 4 SDs wide.
    start = max(one.unit_variance(typical) / error**2, 1 / one.counted_per_unit(error))
    search = partial(
        smallest,
        most=MOST_SEARCHED / one.counted_per_unit(max(typical, wanted)),
        whole=one.whole_size,
        patience=ZIGZAG if assurance and one.gap else 1,
        goal=goal,
    )
    without = search(partial(surplus, flat=True), start)
    alone = float(np.ptp(prior.ppf(levels))) if sd is None else prior.std()
    needed = 0 if alone <= wanted else search(partial(surplus, flat=False), without)
    return Sizes(needed, without, one.unit, goal)


def _arm_of_one(prior: Prior, outcome: str | None, sigma: float | None) -> Arm:
    unit = OUTCOMES[one_of("outcome", outcome, OUTCOMES)] if outcome else unit_of(prior, sigma)
    if unit == OBSERVATIONS:
        sigma = observation_sd(prior, sigma, "For a rate, pass outcome='Poisson'.")
        return Arm(prior, 1, sigma=sigma)
    if sigma is not None:
        raise MetapriorError(f"sigma is for a normal outcome, so leave it out with {outcome!r}.")
    if unit == PATIENTS:
        return Arm(prior.replace(observation_sd=None), 1)
    return Arm(prior, exposure=1)


def _likely_outcomes(outcome: ArmOutcome, truth: Prior | Floats, tail: float) -> Chances:
    if isinstance(truth, Prior):
        y, chances = map(np.ravel, UncertainTruth(outcome, truth, tail, CELLS).chances())
        kept = np.flatnonzero(chances > NEGLIGIBLE_CHANCE)
    else:
        y, chances = map(np.ravel, outcome.chances(truth[:, None]))
        kept = np.flatnonzero(chances > NEGLIGIBLE_CHANCE)
        # Thousands of counts vary so smoothly that a few hundred stand for all.
        kept = kept[:: len(kept) // MOST_COUNTS * 4 + 1]
    return y[kept], chances[kept] / chances[kept].sum()


def smallest(
    surplus: Callable[[float], float],
    start: float,
    most: float,
    *,
    whole: bool,
    patience: int,
    goal: str,
) -> float:
    """A size at which `surplus` is not negative, while at the `patience` sizes below it, it is.

    Sizes are whole numbers, or else have three significant digits. `surplus` should rise with the
    size, apart from the zigzag of counts; the straighter it is, the shorter the search.
    """
    from scipy.optimize import brentq

    surplus = cache(surplus)
    most = _rounded(most, whole)
    size = _rounded(min(start, most), whole)
    if surplus(size) >= 0:
        low = _rounded(size / GROWTH, whole)
        while low < size and surplus(low) >= 0:
            size, low = low, _rounded(low / GROWTH, whole)
            if size < LEAST_SHARE * start:
                raise MetapriorError(f"Any exposure at all gives {goal}: the prior alone does.")
    else:
        while surplus(size) < 0:
            if size >= most:
                raise MetapriorError(f"No size up to {most:,.15g} gives {goal}. Ask for less.")
            low, size = size, _rounded(min(GROWTH * size, most), whole)
    if low < size:
        root = brentq(lambda x: surplus(_rounded(x, whole)), low, size, xtol=_step(low, whole) / 2)
        size = _rounded(root, whole)
        while surplus(size) < 0:
            size = _rounded(size + _step(size, whole), whole)
    trial, misses = size, 0
    while misses < patience and (trial > 1 or not whole):
        # The step down from 100 is that of 99.9.
        trial = _rounded(trial - _step(trial * 0.9999, whole), whole)
        size, misses = (trial, 0) if surplus(trial) >= 0 else (size, misses + 1)
    return size


def _step(size: float, whole: bool) -> float:
    return 1 if whole else float(10.0 ** (np.floor(np.log10(size)) - 2))


def _rounded(size: float, whole: bool) -> float:
    return max(int(size + 0.5), 1) if whole else float(f"{size:.3g}")
