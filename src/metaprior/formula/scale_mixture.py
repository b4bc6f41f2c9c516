"""Student's t as a mixture of normals, so that all that handles a normal handles it too."""

import numpy as np

from metaprior.common.arrays import Floats, normalised

# Where the log precision's density is negligible: in its SDs, and further below by LOWEST / nu.
SDS_BELOW, SDS_ABOVE, LOWEST = 7, 9, -48
# In the log precision, and in its SDs: steps short enough for the trapezoid rule.
LONGEST_STEP, STEP_IN_SDS = 0.6, 0.85


def t_as_normals(nu: float, widest: float = 1e5, reach: float = 0.0) -> tuple[Floats, Floats]:
    """Weights and SDs: the trapezoid rule on the log of a Gamma(nu/2, nu/2) precision.

    The SDs stop at `widest`, or where their weight is negligible, but not before `reach`.
    """
    spread = np.sqrt(2 / nu)
    lowest = max(-2 * np.log(widest), LOWEST / nu - SDS_BELOW * spread)
    lowest = min(lowest, -2 * np.log(max(reach, 1)))
    highest = np.log1p(SDS_ABOVE * spread * (1 + spread))
    log_precision = np.arange(highest, lowest, -min(LONGEST_STEP, STEP_IN_SDS * spread))
    return normalised(nu / 2 * (log_precision - np.exp(log_precision))), np.exp(-log_precision / 2)
