"""Many mixtures that share their weights: row i is sum over k of w[k] Normal(m[i, k], s[i, k])."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arrays import IN_CACHE, Floats, Integers, slices
from metaprior.priors.distributions.quantiles import solve_normals

MOST_UNMERGED = 50_000
"""Past this many components, every later use of a prior would take seconds or minutes."""
MEAN_STEP, SD_STEP = 0.1, 0.005
"""Components this close, as shares of their SD, are merged. A quantile moves under 1e-5 SDs."""


@dataclass(frozen=True, eq=False)
class Mixtures:
    weights: Floats
    """(components,)"""
    means: Floats
    """(rows, components)"""
    sds: Floats
    nodes: Integers
    """The posterior's node that each component came from."""

    def take(self, rows: slice) -> "Mixtures":
        return Mixtures(self.weights, self.means[rows], self.sds[rows], self.nodes)

    def components(self, row: int) -> tuple[Floats, Floats, Floats]:
        """One row's weights, means and SDs. In a very long mixture, close neighbours become one
        normal with their mean and variance."""
        weights, means, sds = self.weights, self.means[row], self.sds[row]
        if len(weights) <= MOST_UNMERGED:
            return weights, means, sds
        widths = np.round(np.log(sds) / SD_STEP)
        places = np.round((means - means[0]) / (MEAN_STEP * np.exp(SD_STEP * widths)))
        cell = np.unique(widths + 1j * places, return_inverse=True)[1]
        totals = np.bincount(cell, weights)
        shares = weights / totals[cell]
        centres = np.bincount(cell, shares * means)
        variances = np.bincount(cell, shares * (sds**2 + (means - centres[cell]) ** 2))
        return totals, centres, np.sqrt(variances)

    def moments(self) -> tuple[Floats, Floats]:
        """Each row's mean and SD."""
        mean = self.means @ self.weights
        return mean, np.sqrt((self.sds**2 + (self.means - mean[:, None]) ** 2) @ self.weights)

    def quantiles(self, q: ArrayLike, tolerance: float = 1e-4) -> Floats:
        """(rows, quantiles). Their error, in SDs, is about the square of `tolerance`."""
        q = np.asarray(q, dtype=float)
        parts = slices(len(self.means), len(q) * len(self.weights), IN_CACHE)
        return np.concatenate(
            [solve_normals(q, self.weights, self.means[p], self.sds[p], tolerance) for p in parts]
        )
