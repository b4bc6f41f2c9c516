"""The numerical error of a fit, measured on what it is for: the prior F for a new study.

Other weights on the nodes give another CDF G, and move a quantile x by (G(x) - F(x)) / F'(x).
"""

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.inference.locations import Locations, typical_row
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED, predict


def reweighting_errors(
    posterior: Posterior, factors: Floats, row: Locations | None = None, *, total: bool = True
) -> Floats:
    """How far the reported quantiles move when each row of `factors` multiplies the node weights.

    The result is a share of the 95% interval. With `total`, a change in the sum of the weights
    counts as well, which guards the SDs' own posteriors. By default the row is a typical one.
    """
    mixtures = predict(posterior, row or typical_row(posterior.spec))
    quantiles = mixtures.quantiles(REPORTED, tolerance=0.5)[0]
    z = (quantiles[:, None] - mixtures.means) / mixtures.sds
    density = (np.exp(-(z**2) / 2) / mixtures.sds) @ mixtures.weights / np.sqrt(2 * np.pi)
    weights = factors[:, mixtures.nodes] * mixtures.weights
    sums = weights.sum(axis=1)
    below = special.ndtr(z).T
    moved = np.abs(weights @ below / sums[:, None] - mixtures.weights @ below) / density
    errors = moved.max(axis=1) / (quantiles[-1] - quantiles[0])
    return np.maximum(errors, np.abs(sums - 1) / 4) if total else errors


def block_error(posterior: Posterior, count: int, row: Locations | None = None) -> float:
    """Two standard errors of the quantiles, from `count` nearly independent runs of nodes."""
    blocks = np.repeat(np.eye(count), len(posterior.sds) // count, axis=1)
    errors = reweighting_errors(posterior, blocks, row, total=False)
    return float(2 * np.sqrt((errors**2).sum() / (count * (count - 1))))
