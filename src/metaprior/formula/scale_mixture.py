"""Student's t as a mixture of normals, so that all that handles a normal handles it too."""

import numpy as np

from metaprior.common.arrays import Floats, normalised
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.response import Counts
from metaprior.formula.specification import Specification


def t_as_normals(nu: float, widest: float = 1e5, reach: float = 0.0) -> tuple[Floats, Floats]:
    """Weights and SDs: the trapezoid rule on the log of a Gamma(nu/2, nu/2) precision.

    The SDs stop at `widest`, or where their weight is negligible, but not before `reach`.
    """
    spread = np.sqrt(2 / nu)
    lowest = max(-2 * np.log(widest), -48 / nu - 7 * spread)
    lowest = min(lowest, -2 * np.log(max(reach, 1)))
    log_precision = np.arange(np.log1p(9 * spread * (1 + spread)), lowest, -min(0.6, 0.85 * spread))
    return normalised(nu / 2 * (log_precision - np.exp(log_precision))), np.exp(-log_precision / 2)


def heterogeneity(spec: Specification) -> tuple[Floats, Floats]:
    """Weights, and the multiples of `tau` that a row's own deviation has as its SD."""
    if spec.heterogeneity == "normal":
        return np.ones(1), np.ones(1)
    # No count lies as far out on its link scale as a mistyped estimate can.
    widest = 300 if isinstance(spec.response, Counts) else 1e5
    # Where the normals ended short of a wild study, tau would have to grow to meet it.
    return t_as_normals(STUDENT_NU, widest, reach=30 * spec.reach)
