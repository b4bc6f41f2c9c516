"""How far the studies' values lie apart, which gives the default prior for `tau` its scale.

With v the sampling variances and weights a = 1 / (v + max(sd, error)^2)^2,

    sd^2 = the mean of (y[i] - y[j])^2 / 2 over pairs, weighted by a[i] a[j],
    error^2 = the mean of v, weighted by a.

With equal errors these are the plain SD and that error. The weights are those of maximum
likelihood for tau^2, under which a study that says nothing adds nothing to either.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.noise import FLOAT_NOISE
from metaprior.formula.wild import wild_studies
from metaprior.priors.distributions.links import IDENTITY, Link

STUDENT_NU = 4.0
"""Degrees of freedom under Student-t heterogeneity: heavy tails, yet a finite variance."""
USUAL_NU = 3
"""Of the half-t priors for SDs: the fewest degrees of freedom that leave a finite variance."""
UNITLESS_SCALE = 0.25
"""A typical spread between studies on the log scale: a factor of 1.3."""
SILENT = 20.0
"""A study says nothing if its error is this many times the others' errors and differences."""
DISAGREES = 4.0
"""Unless its value lies this many of its errors from theirs."""
MOST_STEPS, TOLERANCE = 200, 1e-4
"""For the weights. A prior's scale needs few digits."""
LEAST_PAIRS = 1e-12
"""Stands for the weight of the pairs where one study has all the weight."""


@dataclass(frozen=True)
class DataScale:
    sd: float
    error: float
    """A typical standard error; 0 if no study gives one."""
    wild: int = 0
    """How many studies were left out as wild."""
    reach: float = 0.0
    """How many SDs out the wildest lies."""

    @classmethod
    def of(
        cls, values: Floats, variance: Floats, link: Link, design: DesignMatrix, *, tame: bool
    ) -> "DataScale":
        """With `tame`, wild studies are left out."""
        y = values - design.offset
        wild, reach = 0, 0.0
        if tame and (found := wild_studies(y, variance, design.matrix)):
            wild, reach = int(found.rows.sum()), found.reach
            y, variance = found.residuals[~found.rows], variance[~found.rows]
        if variance.any():
            return cls(*_sd_and_error(y, variance), wild, reach)
        sd = spread_of(y)
        return cls(sd if sd > noise_in(y, link) else 0.0, 0.0, wild, reach)

    def total(self, link: Link) -> float:
        """Spread and error together; on a scale with no units, at least the usual spread."""
        return max(float(np.hypot(self.sd, self.error)), 0 if link is IDENTITY else UNITLESS_SCALE)


def noise_in(y: Floats, link: Link) -> float:
    """The most by which float noise parts values on the link scale."""
    size = float(np.abs(y).max())
    return FLOAT_NOISE * (size if link is IDENTITY else size + 1)


def spread_of(values: Floats) -> float:
    apart = values - values[0]
    apart -= apart.sum() / len(apart)
    return float(np.sqrt(apart @ apart / max(len(apart) - 1, 1)))


def _not_silent(y: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Without the studies whose errors dwarf all that the more precise ones show.

    Weights cannot do this where one study is left, as every pair would hold a silent one. `y` is
    measured from the most precise value.
    """
    if variance.max() < SILENT**2 * variance.min():
        return y, variance
    order = np.argsort(variance)
    y, variance = y[order], variance[order]
    shown = np.maximum(np.maximum.accumulate(y**2), variance)
    disagree = np.flatnonzero(y**2 > DISAGREES**2 * variance)
    gaps = np.flatnonzero(variance[1:] > SILENT**2 * shown[:-1])
    last = gaps[gaps >= disagree.max(initial=0)].min(initial=len(y))
    return y[: last + 1], variance[: last + 1]


def _sd_and_error(y: Floats, variance: Floats) -> tuple[float, float]:
    """From equal weights downwards, so that imprecise studies count if they truly disagree."""
    y, variance = _not_silent(y - y[variance.argmin()], variance)
    weights, total = np.ones(len(y)), np.inf
    for _ in range(MOST_STEPS):
        weights = weights / weights.sum()
        apart = y - weights @ y
        between = float(weights @ apart**2) / max(1 - float(weights @ weights), LEAST_PAIRS)
        within = float(weights @ variance)
        previous, total = total, max(between, within)
        if abs(total - previous) <= TOLERANCE * total:
            break
        weights = (total / (variance + total)) ** 2
    return float(np.sqrt(between)), float(np.sqrt(within))
