"""Each row's log f(eta, tau), by cubic interpolation in a table, for engines that need it often.

With the row's rough value y and v = its rough variance + tau^2, the table holds

    asinh((log f + log(v) / 2 - its peak) / SOFT)  at eta = y + 2 sinh(a) sqrt(v), tau = c sinh(b).

That is nearly the same at every tau, and stays smooth where f falls as exp(-exp(eta)).
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import IN_FAST_CACHE, Floats, Integers, slices
from metaprior.formula.specification import Specification
from metaprior.inference.engines.row_likelihood import fit_rows

ETA_STEP, ETA_NODES = 0.125, 73
"""In a. They reach 90 SDs from y, past which f is either 0 or flat."""
TAU_STEP, TAU_NODES, TAU_UNIT = 0.25, 24, 0.3
"""In b, and c. They reach a tau of 30. The table's error in log f is about 1e-3."""
SOFT, LOWEST = 10.0, -1e6
"""Logs are left as they are down to about the first, and cut off at the second."""


@dataclass(frozen=True, eq=False)
class LikelihoodTable:
    y: Floats
    variance: Floats
    peaks: Floats
    values: Floats
    """(taus, rows, etas)"""

    @classmethod
    def of(cls, spec: Specification) -> "LikelihoodTable":
        y, variance = spec.response.y, spec.response.variance
        # f is even in tau, so one node below 0 lets the cubics reach 0.
        taus = TAU_UNIT * np.abs(np.sinh(TAU_STEP * np.arange(-1, TAU_NODES - 1)))
        sds = np.repeat(taus[:, None], len(spec.sds), axis=1)
        sd = np.sqrt(variance + taus[:, None] ** 2)[:, None]
        x = 2 * np.sinh(ETA_STEP * (np.arange(ETA_NODES) - ETA_NODES // 2))
        logs = fit_rows(spec, y + x[:, None] * sd, sds).log_marginal + np.log(sd)
        peaks = logs[1, ETA_NODES // 2]
        values = np.arcsinh(np.fmax(logs - peaks, LOWEST) / SOFT)
        return cls(y, variance, peaks, np.ascontiguousarray(values.mT))

    def at(self, eta: Floats, tau: Floats) -> Floats:
        """`eta` is (J, K, rows), and `tau` is (J,)."""
        parts = slices(len(eta), eta[0].size, IN_FAST_CACHE)
        return np.concatenate([self._at(eta[part], tau[part]) for part in parts])

    def _at(self, eta: Floats, tau: Floats) -> Floats:
        first, weights = _cubic(np.arcsinh(tau / TAU_UNIT) / TAU_STEP + 1, TAU_NODES)
        shares = np.zeros((len(tau), TAU_NODES))
        np.put_along_axis(shares, first[:, None] + np.arange(4), np.transpose(weights), axis=1)
        at_tau = (shares @ self.values.reshape(TAU_NODES, -1)).ravel()
        sd = np.sqrt(self.variance + tau[:, None] ** 2)[:, None]
        first, weights = _cubic(
            np.arcsinh((eta - self.y) / (2 * sd)) / ETA_STEP + ETA_NODES // 2, ETA_NODES
        )
        first += ETA_NODES * np.arange(sd.size).reshape(sd.shape)
        found = sum(weight * at_tau[step:].take(first) for step, weight in enumerate(weights))
        return SOFT * np.sinh(found) + (self.peaks - np.log(sd))


def _cubic(place: Floats, count: int) -> tuple[Integers, list[Floats]]:
    """The first of the four nodes around each place, and Lagrange's weights for them."""
    place = np.clip(place, 0, count - 1)
    first = np.clip(place.astype(int) - 1, 0, count - 4)
    a = place - first
    b, c, d = a - 1, a - 2, a - 3
    low, high = a * b, c * d
    return first, [b * high / -6, a * high / 2, low * d / -2, low * c / 6]
