"""Quasi-random points for importance sampling. There is no seed, so fits repeat exactly.

    Richtmyer's:  u[i, j] = the fractional part of (i + 1/2) sqrt(prime[j]);
    Korobov's:    u[i, j] = the fractional part of i a^j / count, shifted.

The first suit any number of axes. The second are several times as accurate on a few, since weights
that vanish at both ends make the integrand periodic. SciPy's Sobol points take a second to import.
"""

from itertools import count as integers
from itertools import islice

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats

BLOCKS = 4
"""Each run of `count / BLOCKS` points is evenly spread, so their differences gauge the error."""
MULTIPLIER, LATTICE_AXES = 3005, 5
"""The best of 2,500 by the criterion P2, for 128 to 8,192 points on up to so many axes."""
LATTICE_SCALE = 1.1
"""Of a t with 4 degrees of freedom along each axis: wide enough for a skewed posterior."""


def richtmyer_points(count: int, size: int) -> Floats:
    primes = (n for n in integers(2) if all(n % factor for factor in range(2, n)))
    return np.outer(np.arange(0.5, count), np.sqrt(list(islice(primes, size)))) % 1


def log_student(distance: Floats, size: int, nu: float) -> Floats:
    """The log density of a standard multivariate t, at this squared distance from its centre."""
    peak = (
        special.gammaln((nu + size) / 2) - special.gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
    )
    return peak - (nu + size) / 2 * np.log1p(distance / nu)


def student_points(count: int, size: int, nu: float) -> tuple[Floats, Floats]:
    """Points from a standard multivariate t, and their log density."""
    uniform = richtmyer_points(count, size + 1)
    z = special.ndtri(uniform[:, :-1]) * np.sqrt(nu / special.chdtri(nu, uniform[:, -1:]))
    return z, log_student((z**2).sum(axis=1), size, nu)


def uniform_points(count: int, size: int) -> Floats:
    """Korobov's on the first axes, and Richtmyer's on any more. `count` is a power of 2."""
    points, order = richtmyer_points(count, size), np.arange(count).reshape(-1, BLOCKS).T.ravel()
    powers = [pow(MULTIPLIER, axis, count) for axis in range(min(size, LATTICE_AXES))]
    points[:, :LATTICE_AXES] = (np.outer(order, powers) / count + points[0, :LATTICE_AXES]) % 1
    return points


def lattice_points(count: int, size: int) -> tuple[Floats, Floats]:
    """Points from a t along each axis, and their log density."""
    uniform = uniform_points(count, size)
    # With 4 degrees of freedom the quantiles have a closed form (Shaw 2006).
    root = np.sqrt(4 * uniform * (1 - uniform))
    t = np.sign(uniform - 0.5) * 2 * np.sqrt(np.maximum(np.cos(np.arccos(root) / 3) / root - 1, 0))
    return LATTICE_SCALE * t, (log_student(t**2, 1, 4) - np.log(LATTICE_SCALE)).sum(axis=1)
