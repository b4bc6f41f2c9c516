"""A fit's results as tables, under its own priors or under others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.inference.true_value import REPORTED
from metaprior.prediction.marginals import COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def summarise(draws: Mapping[str, Floats], weights: Floats | None = None) -> pd.DataFrame:
    """The quantiles are draws themselves, where `weighted_quantiles` would interpolate."""
    rows = []
    for values in draws.values():
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        quantiles = np.quantile(values, REPORTED, weights=weights, method="inverted_cdf")
        rows.append([mean, sd, *quantiles])
    return pd.DataFrame(rows, list(draws), list(COLUMNS))


@dataclass(frozen=True, repr=False, eq=False)
class JointSensitivity:
    """What `JointFit.sensitivity` returns.

    Examples:
        >>> survey = mp.edna.simulate(np.geomspace(0.02, 20, 16), seed=0)
        >>> fit = mp.edna.joint_model(*survey).fit(seed=1, progress=False)
        >>> result = fit.sensitivity(p10="Beta(1, 40)")
        >>> result.table.index.unique("prior").tolist()
        ['p10 ~ Beta(1, 20)', 'p10 ~ Beta(1, 40)']
    """

    table: pd.DataFrame
    """A row for each prior and parameter. `method` is fitted, reweighted or refitted."""

    def plot(self) -> Figure:
        """A panel for each parameter, with its median and 95% interval under each prior.

        Examples:
            >>> result.plot().savefig("sensitivity.png")
        """
        from metaprior.edna.plots import plot_sensitivity

        return plot_sensitivity(self.table)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3g}".format)


Sensitivity = JointSensitivity
"""Its name in `mp.edna`."""
