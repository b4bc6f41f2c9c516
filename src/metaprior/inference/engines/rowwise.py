"""Independent rows with any likelihood: given the SDs, the coefficients are integrated on nodes.

At each value of the SDs, Newton's method finds the coefficients' mode m and a root L of their
covariance. The nodes are gamma = m + L z, for z on an even grid (one or two coefficients) or
from a quasi-random Student's t (more).
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from metaprior.common.arrays import Floats, log_sum_exp, normalised, slices
from metaprior.common.errors import ConvergenceError
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.scale_mixture import heterogeneity
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.engines.linear import inverse
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.posterior import Coefficients
from metaprior.inference.quasi_random import BLOCKS, student_points
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, kernel_weights

GRID_TOLERANCE = 1e-4
SAMPLING_TOLERANCE = 2e-3
EDGE_MASS = 1e-7
KERNEL_ERROR = 1e-5
"""What the kernels' ripple and the rows' own quadrature add."""
MOST_COMPONENTS = 2_500_000
"""Nodes times points times normals in a row's deviation. Past this, NUTS is the faster engine."""
MOST_BEFORE_SAMPLING = 3_200
MANY_NODES = 200
MOST_ALONG_AXIS = 1_100
UNRESOLVED = "no affordable number of points resolves the coefficients' posterior"


@dataclass(frozen=True, eq=False)
class RowwiseEngine:
    spec: Specification
    basis: Basis
    known: Floats
    x: Floats
    guide: Floats
    """Rows [a, m] / s: the normal priors a @ gamma ~ Normal(m, s) that steer Newton's method."""
    finest: float
    """The narrowest feature of a prior that is not normal, in units of `gamma`."""

    @classmethod
    def of(cls, spec: Specification, basis: Basis) -> "RowwiseEngine":
        guide, finest = [np.zeros(basis.size + 1)], np.inf
        for prior, known, a in zip(spec.coefficients, *basis.split(spec.prior_rows), strict=True):
            if prior.distribution and prior.distribution.proper:
                mean, sd, narrowest = _normal_guide(prior)
                guide.append(np.append(a, mean - known) / sd)
                finest = min(finest, narrowest / np.abs(a).max())
        known, x = basis.split(spec.design.matrix)
        return cls(spec, basis, known + spec.design.offset, x, np.array(guide), finest)

    def rough(self, sds: Floats) -> Floats:
        """Laplace's approximation."""
        return self._modes(sds)[2]

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        mode, cov, _ = self._modes(sds)
        root = np.linalg.cholesky(cov)
        log_volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        log_weights = np.zeros(len(sds)) if log_weights is None else log_weights
        frame = sds, mode, root, log_volume, log_weights
        return (self._on_grid(*frame) if self.basis.size <= 2 else None) or self._by_sampling(
            *frame
        )

    def effects(self, sds: Floats) -> None:
        return None

    def _on_grid(
        self, sds: Floats, mode: Floats, root: Floats, log_volume: Floats, log_weights: Floats
    ) -> Coefficients | None:
        """None if sampled points would be quicker."""
        size = self.basis.size
        reach = np.full((size, 2), 6.5)
        step = min(
            0.5, 0.5 * self.finest / np.median(np.abs(root).max(axis=(1, 2), initial=1e-300))
        )
        while True:
            axes = [step * np.arange(-np.ceil(a / step), np.ceil(b / step) + 1) for a, b in reach]
            shape = tuple(map(len, axes))
            # Sampled points could miss a sharp peak of a prior altogether.
            if self.finest == np.inf and np.prod(shape) > MOST_BEFORE_SAMPLING:
                return None
            if np.prod(shape) > self._most_points(sds) or max(shape, default=0) > MOST_ALONG_AXIS:
                raise ConvergenceError(UNRESOLVED)
            z = np.array(np.meshgrid(*axes, indexing="ij")).reshape(size, int(np.prod(shape))).T
            gamma = mode[:, None] + z @ root.mT
            logs = self._log_density(sds, gamma) + (log_volume + size * np.log(step))[:, None]
            mass = normalised((logs + log_weights[:, None]).ravel()).reshape(len(sds), *shape)
            ends = [[mass.take(end, axis=1 + i).sum() for end in (0, -1)] for i in range(size)]
            if (short := np.reshape(ends, (size, 2)) > EDGE_MASS * step).any():
                reach[short] *= 1.6
                continue
            coarse = (np.round(z / step) % 2 == 0).all(axis=1) * 2.0**size
            points = smooth = normalised(np.maximum(logs, -1e300))
            for axis in range(size):
                smooth = kernel_weights(smooth.reshape(mass.shape), axis + 1).reshape(logs.shape)
            mass = mass.reshape(logs.shape)
            smoothed = mass.sum(axis=1, keepdims=True) * smooth
            # Kernels cannot follow a wall that is steeper than they are, and their moments show it.
            error = max(
                _difference(mass, mass * coarse, z),
                4 * _difference(mass, smoothed, z, KERNEL_WIDTH * step),
            )
            if error <= GRID_TOLERANCE:
                break
            step /= 1.6
        kernel = (KERNEL_WIDTH * step) ** 2 * (root @ root.mT)[:, None]
        return Coefficients(
            log_sum_exp(logs), smooth, gamma, kernel, points, error=error + KERNEL_ERROR
        )

    def _by_sampling(
        self, sds: Floats, mode: Floats, root: Floats, log_volume: Floats, log_weights: Floats
    ) -> Coefficients:
        error, size = np.inf, self.basis.size
        centre, stretch = np.zeros(size), np.eye(size)
        for count in (128, 512, 2048, 8192)[len(sds) < MANY_NODES :]:
            if count > self._most_points(sds):
                break
            z, log_proposal = student_points(count, size, nu=12)
            z, log_proposal = centre + z @ stretch.T, log_proposal - np.log(np.diag(stretch)).sum()
            gamma = mode[:, None] + z @ root.mT
            logs = (
                self._log_density(sds, gamma) - log_proposal + (log_volume - np.log(count))[:, None]
            )
            mass = normalised((logs + log_weights[:, None]).ravel()).reshape(logs.shape)
            blocks = np.repeat(np.eye(BLOCKS) * BLOCKS, count // BLOCKS, axis=1)
            error = (
                float(np.mean([_difference(mass, mass * block, z) for block in blocks]))
                / BLOCKS**0.5
            )
            if error <= SAMPLING_TOLERANCE or 4 * count * self.spec.rows > 2**20:
                break
            # Few events skew the posterior, so that it lies beside its mode and is wider.
            shares = mass.sum(axis=0)
            if 1 / (shares @ shares) > 10 * size:
                centre = shares @ z
                stretch = np.linalg.cholesky((shares * (z - centre).T) @ (z - centre))
        if error > 10 * SAMPLING_TOLERANCE:
            raise ConvergenceError(UNRESOLVED)
        cov = np.zeros_like(root)[:, None]
        weights = normalised(np.maximum(logs, -1e300))
        return Coefficients(log_sum_exp(logs), weights, gamma, cov, sampled=True, error=error)

    def _most_points(self, sds: Floats) -> float:
        return MOST_COMPONENTS / (len(sds) * len(heterogeneity(self.spec)[0]))

    def _log_density(self, sds: Floats, gamma: Floats) -> Floats:
        logs, points = np.zeros(gamma.shape[:2]), gamma.shape[1]
        for rows in slices(self.spec.rows, points, 2**17):
            spec, x = replace(self.spec, response=self.spec.response.take(rows)), self.x[rows]
            for part in slices(len(sds), points * len(x), 2**16):
                eta = self.known[rows] + gamma[part] @ x.T
                logs[part] += _log_marginals(spec, eta, sds[part]).sum(axis=-1)
        known, a = self.basis.split(self.spec.prior_rows)
        for column, prior in enumerate(self.spec.coefficients):
            if prior.distribution:
                logs += prior.logpdf(known[column] + gamma @ a[column])
        return logs

    def _modes(self, sds: Floats) -> tuple[Floats, Floats, Floats]:
        spec, x, a, m = self.spec, self.x, self.guide[:, :-1], self.guide[:, -1]
        weight = 1 / (spec.sampling_variance(sds) + spec.tau(sds)[:, None] ** 2)
        cov = inverse((weight[:, None] * x.T) @ x + a.T @ a)[0]
        gamma = (cov @ ((weight * (spec.response.y - self.known)) @ x + m @ a)[..., None])[..., 0]
        best, step = np.full(len(sds), -np.inf), np.zeros_like(gamma)
        for _ in range(40):
            fit = fit_rows(spec, (self.known + gamma @ x.T)[:, None], sds, moments=True)
            slope, curvature = fit.slope[:, 0], np.maximum(fit.curvature[:, 0], 0)
            if spec.heterogeneity == "student_t":
                # An outlier's curvature is negative; its weight in the EM algorithm is not.
                curvature = np.maximum(curvature, slope**2 / (STUDENT_NU + 1))
            miss = m - gamma @ a.T
            value = fit.log_marginal[:, 0].sum(axis=1) - (miss**2).sum(axis=1) / 2
            cov, log_det = inverse((curvature[:, None] * x.T) @ x + a.T @ a)
            gradient = slope @ x + miss @ a
            newton = (cov @ gradient[..., None])[..., 0]
            gain, worse = (gradient * newton).sum(axis=1) / 2, value < best - 1e-6
            if (gain < 0.02).all():
                break
            # Where the last step overshot, go half of it back.
            step = np.where(worse[:, None], step / 2, newton)
            gamma, best = gamma + np.where(worse[:, None], -step, step), np.maximum(best, value)
        return gamma, cov, value + np.minimum(gain, 0.02) - log_det / 2


def _normal_guide(prior: Hyperprior) -> tuple[float, float, float]:
    """A normal's mean and SD that cover the prior, and the width of the prior's sharpest peak."""
    assert prior.distribution is not None
    if normal := prior.distribution.single(NORMAL, prior.on):
        return normal[0], normal[1], np.inf
    quantiles = prior.distribution.ppf(np.linspace(0.001, 0.999, 41), prior.on)
    peak = np.exp(prior.logpdf(quantiles).max())
    return quantiles[20], (quantiles[-1] - quantiles[0]) / 2, 0.4 / peak


def _difference(mass: Floats, other: Floats, z: Floats, kernel: float = 0.0) -> float:
    """How far the nodes' weights, means and SDs move if the points have `other` for their mass.

    A shift is counted as a share of a 95% interval, which is four SDs wide.
    """
    centred = z - mass.sum(axis=0) @ z
    variance = mass.sum(axis=0) @ centred**2
    powers = np.column_stack([np.ones(len(z)), centred / variance**0.5, centred**2 / variance - 1])
    moved = (other - mass) @ powers
    moved[:, 1 + z.shape[1] :] += other.sum(axis=1, keepdims=True) * kernel**2 / variance
    return float(np.abs(moved).sum(axis=0).max() / 4)


def _log_marginals(spec: Specification, eta: Floats, sds: Floats) -> Floats:
    """Each row's likelihood is smooth in one number, so many points need few evaluations."""
    low, high = eta.min(axis=1, keepdims=True), eta.max(axis=1, keepdims=True)
    centre, half = (low + high) / 2, (high - low) / 2 + 1e-300
    # A row's likelihood bends over about its own SD.
    variance = spec.sampling_variance(sds) + spec.tau(sds)[:, None] ** 2
    count = 5 + int(min(8 * (half[:, 0] / np.sqrt(variance)).max(), 19))
    while 2 * count < eta.shape[1] and not spec.gaussian:
        nodes = chebyshev.chebpts1(count)
        values = fit_rows(spec, centre + half * nodes[:, None], sds).log_marginal
        series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1)) @ values
        if np.abs(series[:, -2:]).max() < 1e-5:
            terms = series.transpose(1, 0, 2)[:, :, None]
            return chebyshev.chebval((eta - centre) / half, terms, tensor=False)
        count *= 2
    return fit_rows(spec, eta, sds).log_marginal
