"""An integral over the coefficients at each node, on points around the integrand's mode m:

    integral of h(gamma) = det(L) * integral of h(m + L z),

where L is a root of the covariance at the mode. The z lie on an even grid (one or two
coefficients), or come from a quasi-random Student's t (more).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.common.errors import ConvergenceError
from metaprior.inference.posterior import Coefficients
from metaprior.inference.quasi_random import BLOCKS, student_points
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, kernel_weights

GRID_TOLERANCE, SAMPLING_TOLERANCE, WORST_ERROR = 1e-4, 2e-3, 2e-2
"""Shares of the 95% interval: what each way aims at, and where sampling gives up."""
FIRST_REACH, FIRST_STEP, GROWTH = 6.5, 0.5, 1.6
"""In SDs, enough for a normal; and the factor by which a grid grows wider or finer."""
EDGE_MASS = 1e-7
"""For each SD of a grid's edge. More means that the grid is too short."""
KERNEL_ERROR = 1e-5
"""What the kernels' ripple and the rows' own quadrature add."""
MOST_BEFORE_SAMPLING, MOST_ALONG_AXIS = 3_200, 1_100
"""Past the first, sampled points are quicker than a grid. Past the second, smoothing is slow."""
MOST_COMPONENTS = 2_500_000
"""Nodes times points times normals in a row's deviation. Past this, NUTS is the faster engine."""
MANY_NODES = 200
"""With so many nodes the points' errors average out, so fewer points are tried first."""
PROPOSAL_NU = 12
"""Tails a little longer than those of a posterior from few events."""
POINTS_PER_AXIS = 10
"""The effective points that it takes to move the proposal."""
BUDGET = 2**18
"""Past this many points times rows, the error is stated and no longer reduced."""
UNRESOLVED = "no affordable number of points resolves the coefficients' posterior"


@dataclass(frozen=True, eq=False)
class Frame:
    log_density: Callable[[Floats], Floats]
    """log h, from points (J, K, r) to (J, K)."""
    mode: Floats
    root: Floats
    log_weights: Floats
    """Which nodes matter."""
    most_points: float

    def at(self, z: Floats, log_widths: Floats | float) -> tuple[Floats, Floats, Floats]:
        """The points, the log of each one's part of its node's integral, and its share of all."""
        gamma = self.mode[:, None] + z @ self.root.mT
        log_volume = np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(axis=1)
        logs = self.log_density(gamma) + log_widths + log_volume[:, None]
        mass = normalised((logs + self.log_weights[:, None]).ravel())
        return gamma, np.maximum(logs, -1e300), mass.reshape(logs.shape)


def coefficients_on_points(frame: Frame, finest: float, rows: int) -> Coefficients:
    """`finest` is the narrowest feature of a prior that is not normal, in units of `gamma`."""
    on_grid = _on_grid(frame, finest) if frame.mode.shape[1] <= 2 else None
    return on_grid or _by_sampling(frame, rows)


def _on_grid(frame: Frame, finest: float) -> Coefficients | None:
    """None if sampled points would be quicker."""
    (count, size), root = frame.mode.shape, frame.root
    reach = np.full((size, 2), FIRST_REACH)
    step = FIRST_STEP * min(1, finest / np.median(np.abs(root).max(axis=(1, 2), initial=1e-300)))
    while True:
        axes = [step * np.arange(-np.ceil(a / step), np.ceil(b / step) + 1) for a, b in reach]
        shape = tuple(map(len, axes))
        # Sampled points could miss a sharp peak of a prior altogether.
        if finest == np.inf and np.prod(shape) > MOST_BEFORE_SAMPLING:
            return None
        if np.prod(shape) > frame.most_points or max(shape, default=0) > MOST_ALONG_AXIS:
            raise ConvergenceError(UNRESOLVED)
        z = np.array(np.meshgrid(*axes, indexing="ij")).reshape(size, int(np.prod(shape))).T
        gamma, logs, mass = frame.at(z, size * np.log(step))
        cube = mass.reshape(count, *shape)
        ends = [[cube.take(end, axis=1 + i).sum() for end in (0, -1)] for i in range(size)]
        if (short := np.reshape(ends, (size, 2)) > EDGE_MASS * step).any():
            reach[short] *= GROWTH
            continue
        coarse = np.where((np.round(z / step) % 2 == 0).all(axis=1), 2.0**size, 0)
        points = smooth = normalised(logs)
        for axis in range(size):
            smooth = kernel_weights(smooth.reshape(cube.shape), axis + 1).reshape(logs.shape)
        smoothed = mass.sum(axis=1, keepdims=True) * smooth
        # Kernels cannot follow a wall that is steeper than they are, and their moments show it.
        error = max(
            _difference(mass, mass * coarse, z),
            4 * _difference(mass, smoothed, z, KERNEL_WIDTH * step),
        )
        if error <= GRID_TOLERANCE:
            break
        step /= GROWTH
    kernel = (KERNEL_WIDTH * step) ** 2 * (root @ root.mT)[:, None]
    total = log_sum_exp(logs)
    return Coefficients(total, smooth, gamma, kernel, points, error=error + KERNEL_ERROR)


def _by_sampling(frame: Frame, rows: int) -> Coefficients:
    error, (nodes, size) = np.inf, frame.mode.shape
    centre, root = np.zeros(size), np.eye(size)
    for count in (512, 2048, 8192) if nodes < MANY_NODES else (128, 512, 2048, 8192):
        if count > frame.most_points:
            break
        z, log_proposal = student_points(count, size, PROPOSAL_NU)
        z = centre + z @ root.T
        gamma, logs, mass = frame.at(z, np.log(np.diag(root)).sum() - np.log(count) - log_proposal)
        blocks = np.repeat(np.eye(BLOCKS) * BLOCKS, count // BLOCKS, axis=1)
        error = float(np.mean([_difference(mass, mass * block, z) for block in blocks]))
        error /= BLOCKS**0.5
        if error <= SAMPLING_TOLERANCE or count * rows > BUDGET:
            break
        # Few events skew the posterior, so that it lies beside its mode and is wider.
        shares = mass.sum(axis=0)
        if 1 / (shares @ shares) > POINTS_PER_AXIS * size:
            centre = shares @ z
            root = np.linalg.cholesky((shares * (z - centre).T) @ (z - centre))
    if error > WORST_ERROR:
        raise ConvergenceError(UNRESOLVED)
    cov = np.zeros_like(frame.root)[:, None]
    return Coefficients(log_sum_exp(logs), normalised(logs), gamma, cov, sampled=True, error=error)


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
