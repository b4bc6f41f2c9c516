"""The size of study that reaches a wanted precision, with the prior and without it."""

from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

import numpy as np

from metaprior.common.arguments import finite, one_of, positive, share
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.planning.arms import Arm
from metaprior.planning.futures import MOST_COUNTS, Fixed, Future, Uncertain
from metaprior.planning.posteriors import posteriors
from metaprior.planning.search import smallest
from metaprior.priors.operations.observation_unit import OBSERVATIONS, observation_sd, unit_of
from metaprior.priors.prior import Prior, as_prior
from metaprior.priors.sources import EXPOSURE, PATIENTS

OUTCOMES = MappingProxyType({"binomial": PATIENTS, "Poisson": EXPOSURE, "normal": OBSERVATIONS})
CELLS = 150
MOST_SEARCHED = 10**7
"""Subjects, or expected events."""


@dataclass(frozen=True, repr=False)
class Sizes:
    """The smallest sizes that reach the goal. Print it for a sentence."""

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
    """
    prior = as_prior(prior)
    if (width is None) == (sd is None):
        raise MetapriorError("Give the wanted precision as one of width= and sd=.")
    wanted = positive("width", width) if sd is None else positive("sd", sd)
    levels = 0.5 + np.array([-0.5, 0.5]) * share("level", level)
    assurance = None if assurance is None else share("assurance", assurance)
    arm = _arm_of_one(prior, outcome, sigma)
    if arm.kind == "binomial" and wanted >= 1:
        raise MetapriorError(
            f"A probability's precision is below 1, not {wanted:g}. Write a percentage as a share."
        )
    source: Prior | Floats
    if truth is None or isinstance(truth, Prior | str):
        source = arm.truth(prior if truth is None else truth)
        typical = source.median()
        if arm.kind == "Poisson" and assurance is None and _has_no_root(source):
            raise MetapriorError(
                "This prior's tail is so heavy that the average precision is infinite. Pass "
                "assurance=0.8, or a true rate as truth."
            )
    else:
        source = arm.true_values([typical := finite("truth", truth)])

    def surplus(size: float, flat: bool) -> float:
        outcome = arm.resized(size).outcome
        # A quantile of the precision does not depend on the far tails; its average does.
        tail = 1e-6 if assurance is None else min(assurance, 1 - assurance) / 50
        future = (
            Uncertain(outcome, source, tail, CELLS)
            if isinstance(source, Prior)
            else Fixed(outcome, source)
        )
        spreads, chances = _spreads(None if flat else prior, future, levels if sd is None else None)
        return (wanted / _summarised(spreads, chances, assurance)) ** 2 - 1

    goal = f"a {100 * level:g}% interval of width" if sd is None else "a posterior SD of"
    goal += f" {wanted:g}{f' {prior.units}' if prior.units else ''}"
    goal += " on average" if assurance is None else f" or less with probability {assurance:g}"
    error = wanted / 4 if sd is None else wanted
    variance = {"binomial": typical * (1 - typical), "Poisson": typical}.get(arm.kind, 0.0)
    start = max((arm.sigma**2 if arm.sigma else variance) / error**2, 1 if arm.n else 1 / error)
    search = partial(
        smallest,
        most=MOST_SEARCHED if arm.n else MOST_SEARCHED / max(typical, wanted),
        whole=bool(arm.n),
        patience=5 if assurance and arm.outcome.discrete else 1,
        goal=goal,
    )
    without = search(partial(surplus, flat=True), start)
    alone = float(np.ptp(prior.ppf(levels))) if sd is None else prior.std()
    needed = 0 if alone <= wanted else search(partial(surplus, flat=False), without)
    unit = {"binomial": PATIENTS, "Poisson": "units of exposure"}.get(arm.kind, OBSERVATIONS)
    return Sizes(needed, without, unit, goal)


def _arm_of_one(prior: Prior, outcome: str | None, sigma: float | None) -> Arm:
    unit = OUTCOMES[one_of("outcome", outcome, OUTCOMES)] if outcome else unit_of(prior, sigma)
    if unit == OBSERVATIONS:
        return Arm(
            prior, 1, sigma=observation_sd(prior, sigma, "For a rate, pass outcome='Poisson'.")
        )
    if sigma is not None:
        raise MetapriorError(f"sigma is for a normal outcome, so leave it out with {outcome!r}.")
    return (
        Arm(prior.replace(observation_sd=None), 1) if unit == PATIENTS else Arm(prior, exposure=1)
    )


def _has_no_root(rate: Prior) -> bool:
    """Whether the mean of the rate's square root, which sets the precision, is infinite."""
    parts = rate.distribution.parts
    orders = [np.min(part.family.tail(*part.parameters)) for part in parts]
    on_log = any(o < np.inf and p.scale.name == "log" for o, p in zip(orders, parts, strict=True))
    return on_log or bool(min(rate.distribution.tails.exponential, *orders) <= 0.5)


def _spreads(prior: Prior | None, future: Future, levels: Floats | None) -> tuple[Floats, Floats]:
    """Each outcome's interval width (or SD, without `levels`), and its probability."""
    outcome = future.outcome
    y, chances = map(np.ravel, future.nodes())
    kept = np.flatnonzero(chances > 1e-12)
    # Under one true value, thousands of counts vary so smoothly that a few hundred stand for all.
    kept = kept if isinstance(future, Uncertain) else kept[:: len(kept) // MOST_COUNTS * 4 + 1]
    y, chances = y[kept], chances[kept]
    grid = posteriors(prior.distribution if prior else outcome.flat(y), outcome, y)
    quantiles, sds = grid.summaries(y, np.array([0.5]) if levels is None else levels)
    return sds if levels is None else np.ptp(quantiles, axis=1), chances / chances.sum()


def _summarised(spreads: Floats, chances: Floats, assurance: float | None) -> float:
    if assurance is None:
        return float(spreads @ chances)
    return float(np.quantile(spreads, assurance, weights=chances, method="inverted_cdf"))
