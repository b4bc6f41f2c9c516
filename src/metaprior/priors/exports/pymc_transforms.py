"""Changes of variable that help a sampler, and leave the prior as it is."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.links import Link

type Tensor = Any

_STEP = 0.05
"""The most by which the log density changes from knot to knot."""
_DEPTH = 25.0
"""How far below its top the log density is followed, so that a gap keeps some width in u."""
_MOST_KNOTS, _MOST_HALVINGS = 10_000, 30  # A jump in the density would take any number.
_MOST_SCORE = 4  # Further out, the summed density is too rough to give scores.


class Rescale(Transform):
    """x = centre + width * u."""

    name = "rescaled"
    ndim_supp = 0

    def __init__(self, centre: Any, width: Any) -> None:
        self.centre, self.width = centre, width

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - self._own(self.centre, inputs)) / self._own(self.width, inputs)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._own(self.centre, inputs) + self._own(self.width, inputs) * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        width = pt.as_tensor(self._own(self.width, inputs), dtype="float64")
        return pt.zeros_like(value) + pt.log(width)

    def _own(self, values: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        return values


class RescaleByPiece(Rescale):
    """The same, from tables, for a variable whose last input says which piece of a prior it has."""

    def _own(self, values: Floats, inputs: tuple[Tensor, ...]) -> Tensor:
        return pt.as_tensor(values)[inputs[-1]]


class NormalScores(Transform):
    """Helps a sampler that is not ours across a mixture's valleys. Ours takes it piece by piece.

    On the scale u of the prior's own normal scores, the prior is N(0, 1) and the likelihood keeps
    its single peak. dx/du is linear in x between knots and constant beyond them. The Jacobian is
    exact, so how closely u follows the scores affects only the sampler's speed.
    """

    name = "scores"
    ndim_supp = 0

    def __init__(self, distribution: Distribution, on: Link) -> None:
        x, slopes = _knots(distribution, on)
        changes = np.diff(np.log(slopes))
        steps = np.diff(x) / slopes[:-1] / special.exprel(changes)
        u = np.append(0, np.cumsum(steps))
        self.x, self.slopes = x, slopes
        self.u = u - np.interp(distribution.ppf(0.5, on), x, u)
        # Piece i lies below knot i. A rate of exactly 0 would need formulas of its own.
        rates = np.concatenate([[0], changes / steps, [0]])
        self.rates = np.where(np.abs(rates) < 1e-30, 1e-30, rates)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        x, u, slope, rate = self._piece(self.x, value)
        return u + pt.log1p(rate * (value - x) / slope) / rate

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        x, u, slope, rate = self._piece(self.u, value)
        return x + slope * pt.expm1(rate * (value - u)) / rate

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        _, u, slope, rate = self._piece(self.u, value)
        return pt.log(slope) + rate * (value - u)

    def _piece(self, knots: Floats, value: Tensor) -> list[Tensor]:
        piece = pt.sum(value[..., None] >= knots, axis=-1)
        start = pt.maximum(piece - 1, 0)
        known = [pt.as_tensor(values)[start] for values in (self.x, self.u, self.slopes)]
        return [*known, pt.as_tensor(self.rates)[piece]]


@np.errstate(all="ignore")
def _knots(distribution: Distribution, on: Link) -> tuple[Floats, Floats]:
    """Values, and the slope of the value in its normal score, close where the density changes."""

    def log_density(x: Floats) -> Floats:
        logs = distribution.logpdf(x, on)
        return np.fmax(logs - np.nanmax(logs), -_DEPTH)

    steps = np.linspace(-6, 6, 121)
    x = distribution.ppf(special.ndtr(steps), on)
    x = x[np.isfinite(x)]
    x = np.union1d(x, np.linspace(x.min(), x.max(), 200))
    for _ in range(_MOST_HALVINGS):
        coarse = np.abs(np.diff(log_density(x))) > _STEP
        if not coarse.any() or len(x) + coarse.sum() > _MOST_KNOTS:
            break
        x = np.union1d(x, (x[:-1] + x[1:])[coarse] / 2)
    density = np.exp(log_density(x))
    below = np.append(0, np.cumsum(np.diff(x) * (density[:-1] + density[1:]) / 2))
    scores = special.ndtri(below / below[-1])
    kept = (np.abs(scores) < _MOST_SCORE) & (np.diff(x, prepend=-np.inf) > 1e-12 * np.abs(x))
    return x[kept], (np.exp(NORMAL.logpdf(scores, 0.0, 1.0)) * below[-1] / density)[kept]
