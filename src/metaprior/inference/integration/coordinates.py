"""The space of the SDs that are not fixed, and the search for the posterior's peak in it."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Protocol

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError
from metaprior.formula.data_scale import spread_of
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.posterior import Coefficients, Effects, Posterior
from metaprior.priors.distributions.links import LOGIT

SQUEEZE = 0.2
FARTHEST = 200.0
"""No node lies further than this from the peak, in log units: squares would overflow."""


class Engine(Protocol):
    """Integrates out everything but the SDs."""

    @property
    def basis(self) -> Basis: ...

    def rough(self, sds: Floats) -> Floats:
        """The log likelihood of each row of SDs, good enough to place nodes by."""

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        """`log_weights` tells the engine which nodes matter."""

    def effects(self, sds: Floats) -> Effects | None: ...


@dataclass(frozen=True, eq=False)
class Space:
    """An axis t gives `log(sd) = centre + t - squeeze * (exp(-t) - 1 + t)`.

    The posterior of a log SD has a long left tail wherever 0 is plausible. The squeeze folds that
    tail into a few nodes. Under a prior with an upper bound, a logit stands for the log.
    """

    spec: Specification
    engine: Engine
    free: tuple[int, ...]
    centre: Floats
    squeeze: float = 0.0

    @property
    def size(self) -> int:
        return len(self.free)

    def sds(self, t: Floats) -> tuple[Floats, Floats]:
        """All the SDs at each point, and the log prior density of the point."""
        bend = self.squeeze * np.expm1(-np.maximum(t, -10))
        x = self.centre + ((1 - self.squeeze) * t - bend).clip(-FARTHEST, FARTHEST)
        log_prior = np.log1p(bend).sum(axis=1)
        priors = list(self.spec.sds.values())
        sds = np.empty((len(t), len(priors)))
        sds[:] = [prior.fixed or 0.0 for prior in priors]
        for column, values in zip(self.free, x.T, strict=True):
            low, high = priors[column].support
            if high == np.inf:
                sds[:, column], slope = np.exp(values), values
            else:
                sds[:, column] = low + (high - low) * special.expit(values)
                slope = LOGIT.log_slope(values)
            log_prior += priors[column].logpdf(sds[:, column]) + slope
        return sds, log_prior

    @np.errstate(all="ignore")
    def rough(self, t: Floats) -> Floats:
        sds, log_prior = self.sds(t)
        values = log_prior + self.engine.rough(sds)
        return np.where(np.isfinite(values), values, -1e300)

    def posterior(self, t: Floats, log_widths: Floats | float = 0.0) -> Posterior:
        sds, log_prior = self.sds(t)
        return posterior_at(self.spec, self.engine, sds, log_prior + log_widths)


@dataclass(frozen=True, eq=False)
class Peak:
    space: Space
    """Centred on the peak."""
    precision: Floats
    scanned: Floats
    """Points (n, axes) that the search passed."""
    heights: Floats
    """Their log density, less the peak's."""


@np.errstate(over="ignore", under="ignore", divide="ignore")
def posterior_at(
    spec: Specification, engine: Engine, sds: Floats, log_weights: Floats
) -> Posterior:
    coefficients = engine.condition(sds, log_weights)
    return Posterior(spec, engine.basis, sds, log_weights, coefficients, engine.effects(sds))


def find_peak(spec: Specification, engine: Engine) -> Peak:
    """A scan with all the SDs moving together, then Newton's method on finite differences."""
    priors = list(spec.sds.values())
    free = tuple(column for column, prior in enumerate(priors) if prior.fixed is None)
    space = Space(spec, engine, free, _start(spec, free))
    size = space.size
    if size == 0:
        return Peak(space, np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0))
    line = np.arange(-9.0, 6.0, 0.75 if size == 1 else 2.0)
    scanned = line[:, None] * np.ones(size)
    heights = space.rough(scanned)
    while (end := int(heights.argmax())) in (0, len(line) - 1) and abs(line[end]) < FARTHEST / 2:
        line = line + (line[-3] - line[0]) * (1 if end else -1)
        scanned = line[:, None] * np.ones(size)
        previous, heights = heights.max(), space.rough(scanned)
        if heights.max() <= previous:
            break
    resolved = _parabola(line, heights) if size == 1 else None
    point, top, precision = resolved or _climb(space, scanned[heights.argmax()])
    centred = replace(space, centre=space.centre + point, squeeze=SQUEEZE)
    return Peak(centred, precision, scanned - point, heights - top)


def _start(spec: Specification, free: tuple[int, ...]) -> Floats:
    y, variance = spec.response.y, spec.response.variance
    spread = float(np.sqrt(spread_of(y) ** 2 + variance.min()))
    starts = []
    for column in free:
        prior = list(spec.sds.values())[column]
        group = spec.groups[column] if column < len(spec.groups) else None
        guess = spread / (np.abs(group.loading).mean() if group and group.slope else 1)
        if not guess and prior.distribution and prior.distribution.proper:
            guess = float(prior.distribution.ppf(0.5))
        starts.append(np.log(guess or 1) if prior.support[1] == np.inf else 0.0)
    return np.array(starts)


def _parabola(line: Floats, heights: Floats) -> tuple[Floats, float, Floats] | None:
    """The peak through the three highest points of a scan, unless it is narrower than they show."""
    best, spacing = int(heights.argmax()), line[1] - line[0]
    if best in (0, len(line) - 1):
        return None
    down, top, up = heights[best - 1 : best + 2]
    bend = max(2 * top - up - down, 0.2)
    if bend > 12:
        return None
    point = line[best] + spacing * (up - down) / (2 * bend)
    return np.array([point]), top, np.array([[bend / spacing**2]])


def _climb(space: Space, point: Floats) -> tuple[Floats, float, Floats]:
    size, eye = space.size, np.eye(space.size)
    pairs = np.array(list(combinations(range(size), 2)), dtype=int).reshape(-1, 2)
    stencil = np.vstack([np.zeros(size), eye, -eye, eye[pairs[:, 0]] + eye[pairs[:, 1]]])
    spacing = np.full(size, min(0.3, 1 / np.sqrt(space.spec.rows)))
    best, step, precision = -np.inf, np.zeros(size), eye
    for _ in range(100):
        values = space.rough(point + stencil * spacing)
        if values[0] < best:
            step = step / 2
            point = point - step
            if step @ precision @ step < 0.01:
                return point, best, precision
            continue
        best, up, down = values[0], values[1 : 1 + size], values[1 + size : 1 + 2 * size]
        hessian = np.diag(up + down - 2 * best)
        mixed = values[1 + 2 * size :] - up[pairs[:, 0]] - up[pairs[:, 1]] + best
        hessian[pairs[:, 0], pairs[:, 1]] = hessian[pairs[:, 1], pairs[:, 0]] = mixed
        if values.min() <= -1e300:
            break
        sizes, axes = np.linalg.eigh(-hessian / np.outer(spacing, spacing))
        precision = (axes * np.maximum(np.abs(sizes), 0.2)) @ axes.T
        step = np.linalg.solve(precision, (up - down) / (2 * spacing))
        step *= min(1, 1.5 / max(np.abs(step).max(), 1e-300))
        point = point + step
        if step @ precision @ step < (2 if size == 1 else 0.5) and np.abs(step).max() < 0.7:
            return point, best, precision
    raise ConvergenceError("the search found no peak in the posterior of the SDs")
