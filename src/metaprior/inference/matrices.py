"""Stacks of small positive definite matrices: A = U diag(d) U', so A^-1 = U diag(1/d) U'."""

import numpy as np

from metaprior.common.arrays import Floats

LEAST_EIGENVALUE = 1e-16
"""As a share of the largest. Below it there is only rounding."""


def inverse(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and log determinants of positive definite matrices, however lopsided."""
    if matrices.shape[-1] == 1:
        return 1 / matrices, np.log(matrices[..., 0, 0])
    sizes, axes = np.linalg.eigh(matrices)
    sizes = np.maximum(sizes, LEAST_EIGENVALUE * sizes[..., -1:])
    return (axes / sizes[..., None, :]) @ axes.mT, np.log(sizes).sum(axis=-1)
