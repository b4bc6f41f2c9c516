"""Quasi-random points for importance sampling. There is no seed, so fits repeat exactly.

They are Richtmyer's: u[i, j] is the fractional part of (i + 1/2) sqrt(prime[j]). SciPy's Sobol
points were no more accurate here, and take a second to import.
"""

from itertools import count as integers
from itertools import islice

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats

BLOCKS = 4
"""Each run of `count / BLOCKS` points is evenly spread, so their differences gauge the error."""


def student_points(count: int, size: int, nu: float) -> tuple[Floats, Floats]:
    """HeldOutPoints from a standard multivariate t, and their log density."""
    primes = (n for n in integers(2) if all(n % factor for factor in range(2, n)))
    uniform = np.outer(np.arange(0.5, count), np.sqrt(list(islice(primes, size + 1)))) % 1
    z = special.ndtri(uniform[:, :-1]) * np.sqrt(nu / special.chdtri(nu, uniform[:, -1:]))
    peak = (
        special.gammaln((nu + size) / 2) - special.gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
    )
    return z, peak - (nu + size) / 2 * np.log1p((z**2).sum(axis=1) / nu)
