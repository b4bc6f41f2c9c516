"""The wild studies of a table, by Rosner's (1983) test on the residuals of its moderators.

The worst study is taken out, then the worst of the rest, and so on. The wild ones are the most
that all lie far from what the remaining studies predict, so one cannot hide another.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.formula.noise import FLOAT_NOISE
from metaprior.formula.standardised import NEGLIGIBLE, standardised

LEAST_SCORE = 10.0
"""In SDs. Student's t with 4 degrees of freedom puts 1 study in 1,800 beyond it."""
BY_CHANCE = 1e-3
"""A few values may lie close by chance, and must make another look wild no more often than this."""
MOST_WILD = 10
"""Nor more than about a third of the studies to spare: the rest must show the usual scatter."""
FULL_LEVERAGE = 1 - 1e-6
"""That of a study with a coefficient of its own, which has no residual to judge it by."""


@dataclass(frozen=True, eq=False)
class Wild:
    rows: np.ndarray
    residuals: Floats
    """Of every study, from a fit to the others, widened for the coefficients that were fitted."""
    reach: float
    """How many SDs out the wildest lies."""


def wild_studies(y: Floats, variance: Floats, matrix: Floats) -> Wild | None:
    """`variance` is all 0 for values alone."""
    has_errors = bool(variance.any())
    root = (variance + np.median(variance)) ** -0.5 if has_errors else np.ones(len(y))
    x, z = standardised(matrix)[0] * root[:, None], y * root
    kept, found = np.ones(len(y), dtype=bool), None
    for _ in range(min(MOST_WILD, (len(y) + 2 - x.shape[1]) // 3) + 1):
        inverse = np.linalg.pinv(x[kept], rtol=NEGLIGIBLE)
        residuals = z - x @ (inverse @ z[kept])
        leverage = ((x @ (inverse @ inverse.T)) * x).sum(axis=1)
        free = round(kept.sum() - leverage[kept].sum())
        if free < 1:
            break
        sd = np.sqrt((residuals[kept] ** 2).sum() / free)
        if has_errors:
            sd = max(sd, 1.0)  # The errors are the least that the studies scatter by.
        elif sd <= FLOAT_NOISE * np.abs(z[kept]).max():
            break
        scores = np.abs(residuals[~kept]) / (sd * np.sqrt(1 + leverage[~kept]))
        if len(scores) and scores.min() > max(LEAST_SCORE, -special.stdtrit(free, BY_CHANCE)):
            widened = residuals / root * np.sqrt((kept.sum() - 1) / free)
            found = Wild(~kept, widened, float(scores.max()))
        judged = kept & (leverage < FULL_LEVERAGE)
        studentised = np.abs(residuals[judged]) / np.sqrt(1 - leverage[judged])
        kept[np.flatnonzero(judged)[studentised.argmax()]] = False
    return found
