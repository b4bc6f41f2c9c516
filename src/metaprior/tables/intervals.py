"""What reported intervals show of the scale on which they were computed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats

# An interval's skew is the difference between its arms, as a share of its width.
SKEWED = 0.05
"""More than this, beyond rounding, and the interval was not computed on this scale."""
NEARLY_SYMMETRIC = 0.1
"""Exact and profile intervals stay within this on their own scale."""
LOPSIDED = 0.2
"""One arm is half as long again as the other."""
MOST_DECIMALS = 6
"""A figure with more was not rounded for print."""


@dataclass(frozen=True)
class Intervals:
    value: Floats
    lower: Floats
    upper: Floats

    def skew(self, scale: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """What rounding cannot explain of each row's skew on a scale; NaN with no interval."""
        half = self._rounding()
        with np.errstate(all="ignore"):
            value, lower, upper = (scale(x) for x in (self.value, self.lower, self.upper))
            # Each figure may have been up to half a step away.
            slack = sum(
                times * np.fmax(scale(x + half) - scale(x), scale(x) - scale(x - half))
                for times, x in ((2, self.value), (1, self.lower), (1, self.upper))
            )
            return np.maximum(np.abs(upper + lower - 2 * value) - slack, 0) / (upper - lower)

    def symmetric_in_logs(self) -> np.ndarray:
        return self.skew(np.log) <= NEARLY_SYMMETRIC

    def only_in_logs(self) -> bool:
        """Whether every interval is symmetric on the log scale, and they are not as they stand."""
        given = ~np.isnan(self.lower + self.upper)
        skewed = (self.skew() > SKEWED).sum()
        # Narrow intervals are symmetric on any scale, but one skewed among many may be a slip.
        shown = skewed > 1 or 2 * skewed >= given.sum() > 0
        return bool(shown and self.symmetric_in_logs()[given].all())

    def _rounding(self) -> Floats:
        """Half of the last decimal place that each row uses."""
        figures = np.array([self.value, self.lower, self.upper])
        half = np.zeros(len(self.value))
        for decimals in range(MOST_DECIMALS, -1, -1):
            fits = np.isclose(figures, figures.round(decimals), rtol=1e-12, atol=0).all(axis=0)
            half[fits] = 0.5 * 10.0**-decimals
        return half
