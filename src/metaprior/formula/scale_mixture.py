"""Student's t as a mixture of normals, so that all that handles a normal handles it too."""

import numpy as np

from metaprior.common.arrays import Floats, normalised


def t_as_normals(nu: float, widest: float = 1e5, reach: float = 0.0) -> tuple[Floats, Floats]:
    """Weights and SDs: the trapezoid rule on the log of a Gamma(nu/2, nu/2) precision.

    The SDs stop at `widest`, or where their weight is negligible, but not before `reach`.
    """
    spread = np.sqrt(2 / nu)
    lowest = max(-2 * np.log(widest), -48 / nu - 7 * spread)
    lowest = min(lowest, -2 * np.log(max(reach, 1)))
    log_precision = np.arange(np.log1p(9 * spread * (1 + spread)), lowest, -min(0.6, 0.85 * spread))
    return normalised(nu / 2 * (log_precision - np.exp(log_precision))), np.exp(-log_precision / 2)
