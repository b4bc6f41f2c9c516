"""Coordinates gamma for the coefficients, in which the arithmetic is safe in any units:

beta = origin + change @ gamma,  with the columns of x @ change orthogonal.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.specification import Specification
from metaprior.formula.standardised import NEGLIGIBLE, standardised

SPANNED = 1e-6
"""A row of the scaled design with less than this left lies in the span of the axes so far."""
LONG_ROW = 0.777
"""A share of the longest row's length that no balanced design hits exactly."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Fixed coefficients lie wholly in `origin`."""

    origin: Floats
    change: Floats

    @classmethod
    def of(cls, spec: Specification) -> "Basis":
        """Orthogonal columns, and an origin at the least-squares fit."""
        x, priors = spec.design.matrix, spec.coefficients
        free = np.array([prior.fixed is None for prior in priors], dtype=bool)
        origin = np.array([prior.fixed or 0.0 for prior in priors])
        scaled, step = standardised(x[:, free])
        if free.sum() > 1:
            _, sizes, axes = np.linalg.svd(scaled, full_matrices=len(x) < free.sum())
            sizes = np.pad(sizes, (0, free.sum() - len(sizes))) / np.sqrt(len(x))
            turn = axes.T / np.where(sizes > NEGLIGIBLE, sizes, 1)
            scaled, step = scaled @ turn, step @ turn
        change = step if free.all() else np.eye(len(priors))[:, free] @ step
        # The most precise studies must have the smallest residuals: their weights are huge.
        variance = spec.response.variance
        root = variance**-0.5 if variance.all() else np.ones(len(x))
        residual = spec.response.y - spec.design.offset - x @ origin
        fitted = np.linalg.lstsq(scaled * root[:, None], residual * root)[0]
        return cls(origin + change @ fitted, change)

    def canonical(self, spec: Specification) -> "Basis":
        """Turned to axes that depend only on the model, and not on how its terms are written.

        Points that are laid along them then give the very same result for every coding.
        """
        rows = (spec.design.matrix @ self.change)[np.argsort(spec.response.y, kind="stable")]
        axes = np.zeros((self.size, self.size))
        for axis in axes:
            lengths = np.linalg.norm(rows, axis=1)
            if lengths.max() < SPANNED:  # collinear columns, which only priors tell apart
                return self
            first = np.argmax(lengths > LONG_ROW * lengths.max())
            axis[:] = rows[first] / lengths[first]
            rows = rows - np.outer(rows @ axis, axis)
        return Basis(self.origin, self.change @ axes.T)

    @property
    def size(self) -> int:
        return self.change.shape[1]

    def log_volume(self, spec: Specification) -> float:
        """Of a unit cube of `gamma`, in the quantities that the priors are about."""
        free = np.array([prior.fixed is None for prior in spec.coefficients], dtype=bool)
        return float(np.linalg.slogdet(spec.prior_rows[free] @ self.change)[1])

    def split(self, x: Floats) -> tuple[Floats, Floats]:
        """`x @ beta` as a known part and the multipliers of `gamma`."""
        return x @ self.origin, x @ self.change
