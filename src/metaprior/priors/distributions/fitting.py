"""The mixture of one family that is nearest to a density, in Kullback-Leibler divergence.

The density comes as weighted nodes between two cuts, and as the mass beyond each cut. That mass is
matched as a whole, so a tail with no variance cannot stretch the fit without limit. Components are
added one at a time and settled by Newton's method, so nothing depends on a seed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from metaprior.common.arguments import one_of
from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL, STUDENT_T, Family
from metaprior.priors.distributions.links import Link
from metaprior.priors.distributions.mixture import Mixture

_STEP = 2e-3  # Of the differences that give derivatives, in a component's own SDs.
_NEW_ODDS = np.array([[0.003], [0.05], [0.3]])  # A new component is a tail, a shoulder or a mode.
_SPREADS = np.geomspace(1e-3, 1, 9)  # Those tried for it, as shares of the whole span.
_LEAST_SPREAD, _MOST_SPREAD = 1 / 8, 4  # In gaps between nodes, and in spans.
_FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-7  # Small beside the curvatures, which are about 1.
_STIFFER, _LOOSER = 5, 4  # The damping's change after a failed step, and after a good one.
_LEAST_WEIGHT = 1e-8  # A lighter component is damped as if it had this weight.
_TINY, _MOST_LOG_RATIO = 1e-300, 300  # These keep logs and ratios of densities finite.
_MOST_STEPS, _MOST_RETRIES = 150, 12  # Of Newton's method, and of one step with more damping.
# The gain at which to stop. A single distribution's parameters are shown, so they need more digits.
_LEAST_GAIN, _LEAST_SINGLE_GAIN = 2e-8, 1e-12
_LOG_NU = np.log([1.0, 8.0, 1000.0])
"""The least, first and greatest degrees of freedom."""

NAMES = tuple(
    name for name, (family, _) in text.NAMES.items() if family in (NORMAL, STUDENT_T, BETA, GAMMA)
)


@dataclass(frozen=True)
class Shape:
    """Terms are the location and the log spread on the scale `on`, then a StudentT's log nu.

    A Beta or a Gamma has the location and spread of its normal approximation on that scale.
    """

    name: str
    family: Family
    scale: Link
    floor: float = 0
    """Added to a Beta's or a Gamma's shapes. With 1, the density falls to 0 at the bounds."""

    @classmethod
    def named(cls, name: object) -> "Shape":
        known = one_of("family to fit called", name, NAMES)
        return cls(known, *text.NAMES[known])

    @property
    def on(self) -> Link:
        return self.family.linked[0] if self.family.linked else self.scale

    def parameters(self, terms: Floats) -> tuple[Floats, ...]:
        location, spread = terms[0], np.exp(terms[1])
        if self.family is BETA:
            sizes = (1 + np.exp([location, -location])) / spread**2
            return tuple(self.floor + sizes)
        if self.family is GAMMA:
            return self.floor + spread**-2, (self.floor + spread**-2) * np.exp(-location)
        return *np.exp(terms[2:]), location, spread

    def distribution(self, weights: Floats, terms: Floats) -> Distribution:
        """With the heaviest component first."""
        part = Mixture(self.family, weights, self.parameters(terms), self.scale)
        return Distribution((part.chosen(np.argsort(-weights)),))


@dataclass(frozen=True)
class DensityAtNodes:
    """`masses` has an entry for each node `z`, then for the tails below and above `cuts`."""

    shape: Shape
    z: Floats
    cuts: Floats
    masses: Floats
    quantiles: Floats
    """Places at which to try a new component."""
    centre: float
    """What was taken from all these places, and is given back to the fitted locations."""

    def logs(self, terms: Floats) -> Floats:
        """The log density or mass of each entry, on a last axis, for each set of terms."""
        parameters = self.shape.parameters(terms[..., None])
        family = self.shape.family
        low, high = (self.shape.on.inverse(self.cuts) if family.linked else self.cuts)[:, None]
        if family is BETA:  # Its mirror image keeps the digits that 1 - x would lose.
            above = BETA.cdf(special.expit(-self.cuts[1:]), *parameters[::-1])
        else:
            above = family.sf(high, *parameters)
        tails = np.log(np.maximum([family.cdf(low, *parameters), above], _TINY))
        logpdf = family.linked[1] if family.linked else family.logpdf
        return np.concatenate([logpdf(self.z, *parameters), *tails], axis=-1)

    def score(self, state: Floats) -> float:
        """A state has a column for each component: its log weight, then its terms."""
        joint = self.logs(state[1:]) + np.log(normalised(state[0]))[:, None]
        return float(log_sum_exp(joint, axis=0) @ self.masses)

    def allowed(self, state: Floats) -> Floats:
        """No component may leave the span, or shrink onto a single node."""
        span = np.ptp(self.cuts)
        state[1] = np.clip(state[1], self.cuts[0] - span, self.cuts[1] + span)
        gaps = np.interp(state[1], self.z[1:-1], self.z[2:] - self.z[:-2])
        state[2] = np.clip(state[2], np.log(_LEAST_SPREAD * gaps), np.log(_MOST_SPREAD * span))
        state[3:] = np.clip(state[3:], _LOG_NU[0], _LOG_NU[-1])
        return state


def fits(target: DensityAtNodes) -> Iterator[tuple[Floats, Floats]]:
    """The weights and terms of the best mixture of one component, then of two, and so on."""
    with np.errstate(all="ignore"):
        spreads = np.ptp(target.quantiles) * _SPREADS
        extra = [_LOG_NU[1:2]] if target.shape.family is STUDENT_T else []
        trials = np.array(list(product([0.0], target.quantiles, np.log(spreads), *extra))).T
        trials = target.allowed(trials)
        trial_logs = np.nan_to_num(target.logs(trials[1:]), nan=-1e300)
        state = trials[:, [np.argmax(trial_logs @ target.masses)]]
    while True:
        with np.errstate(all="ignore"):
            state = _maximised(target, state)
        yield normalised(state[0]), np.vstack([state[1] + target.centre, state[2:]])
        with np.errstate(all="ignore"):
            state[0] = np.log(normalised(state[0]))
            now = log_sum_exp(target.logs(state[1:]) + state[0, :, None], axis=0)
            ratios = np.exp(np.minimum(trial_logs - now, _MOST_LOG_RATIO))
            gains = np.log1p(_NEW_ODDS[..., None] * ratios) @ target.masses - np.log1p(_NEW_ODDS)
            share, best = np.unravel_index(np.argmax(gains), gains.shape)
            state = np.column_stack([state, [np.log(_NEW_ODDS[share, 0]), *trials[1:, best]]])


def _maximised(target: DensityAtNodes, state: Floats) -> Floats:
    score, damping = target.score(state), _FIRST_DAMPING
    for _ in range(_MOST_STEPS):
        units = np.ones_like(state)
        units[1] = np.exp(state[2])
        gradient, hessian = _derivatives(target, state, units[1:])
        # A light component's terms matter little, so each is damped in proportion to its weight.
        scales = np.tile(np.maximum(normalised(state[0]), _LEAST_WEIGHT) ** -0.5, len(state))
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh(hessian * scales * scales[:, None])
        pull = (gradient * scales) @ axes
        for _ in range(_MOST_RETRIES):
            step = scales * (axes @ (pull / (np.abs(curvatures) + damping)))
            step = step.reshape(state.shape) / max(1, np.abs(step).max())
            trial = target.allowed(state + step * units)
            gain = target.score(trial) - score
            if gain > 0:
                break
            damping *= _STIFFER
        else:
            break
        state, score, damping = trial, score + gain, max(damping / _LOOSER, _LEAST_DAMPING)
        if gain < (_LEAST_SINGLE_GAIN if state.shape[1] == 1 else _LEAST_GAIN):
            break
    return state


@cache
def _stencil(count: int) -> tuple[Floats, Floats, Floats]:
    """Offsets of `count` terms, and the weights that give first and second differences."""
    offsets = np.array(list(product([-1.0, 0.0, 1.0], repeat=count))).T
    moved = np.abs(offsets).sum(axis=0)
    first = np.where(moved == 1, offsets / 2, 0)
    second = np.where(moved == 2, offsets[:, None] * offsets / 4, 0)
    second[range(count), range(count)] = np.where(moved == 0, -2, 2 * np.abs(first))
    return offsets * _STEP, first / _STEP, second / _STEP**2


def _derivatives(target: DensityAtNodes, state: Floats, units: Floats) -> tuple[Floats, Floats]:
    """The score's gradient and Hessian, from differences of each component's own log density."""
    rows, count = state.shape
    offsets, first, second = _stencil(rows - 1)
    logs = target.logs(state[1:, :, None] + units[:, :, None] * offsets[:, None])
    weights = normalised(state[0])
    shares = normalised((logs[:, logs.shape[1] // 2] + np.log(weights)[:, None]).T).T
    slopes = np.concatenate([np.ones_like(logs[:, :1]), first @ logs], axis=1)
    claimed = (shares * target.masses)[:, None]
    own = (slopes * claimed) @ slopes.transpose(0, 2, 1)
    own[:, 1:, 1:] += np.einsum("ijs,ks->kij", second, (logs * claimed).sum(axis=-1))
    scores = (slopes * shares[:, None]).transpose(1, 0, 2).reshape(rows * count, -1)

    gradient, hessian = scores @ target.masses, -(scores * target.masses) @ scores.T
    hessian.reshape(rows, count, rows, count)[:, range(count), :, range(count)] += own
    gradient[:count] -= weights
    hessian[:count, :count] -= np.diag(weights) - np.outer(weights, weights)
    return gradient, hessian
