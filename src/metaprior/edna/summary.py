"""Draws, with or without weights, as the usual columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.inference.true_value import REPORTED
from metaprior.prediction.marginals import COLUMNS


def summarise(draws: Mapping[str, Floats], weights: Floats | None = None) -> pd.DataFrame:
    rows = []
    for values in draws.values():
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        rows.append(
            [mean, sd, *np.quantile(values, REPORTED, weights=weights, method="inverted_cdf")]
        )
    return pd.DataFrame(rows, list(draws), list(COLUMNS))
