"""One row with its true value integrated out: f(eta) = integral of L(theta) p(theta | eta)."""

from typing import NamedTuple

import numpy as np

from metaprior.common.arrays import Floats, log_sum_exp


class RowFit(NamedTuple):
    """All but the first field are left out where no moments were asked for."""

    log_marginal: Floats
    """log f(eta), less the row's `log_constant`."""
    slope: Floats = np.zeros(())
    """The first derivative of `log_marginal` in `eta`."""
    curvature: Floats = np.zeros(())
    """Minus the second."""
    mean: Floats = np.zeros(())
    """Of `theta - eta`, given the row's data."""
    variance: Floats = np.zeros(())

    @property
    def given(self) -> list[Floats]:
        """The fields that were not left out."""
        return [field for field in self if field.ndim]

    def mixed(self, weights: Floats) -> "RowFit":
        """Under a mixture, whose components run along the first axis."""
        if len(weights) == 1:
            return RowFit(*(field[0] for field in self.given))
        logs = (self.log_marginal.T + np.log(weights)).T
        total = log_sum_exp(logs, axis=0)
        if len(self.given) == 1:
            return RowFit(total)
        shares = np.exp(logs - total)
        slope, mean = (shares * self.slope).sum(axis=0), (shares * self.mean).sum(axis=0)
        curvature = (shares * (self.curvature - (self.slope - slope) ** 2)).sum(axis=0)
        variance = (shares * (self.variance + (self.mean - mean) ** 2)).sum(axis=0)
        return RowFit(total, slope, curvature, mean, variance)
