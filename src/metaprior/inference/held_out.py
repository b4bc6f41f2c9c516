"""A posterior without some of its rows, from the points that it already has.

Leaving out a unit u, a row or a group of rows, only reweights each point:

    p(point | the others)  ∝  p(point | all) / p(y[u] | point, the others).

Each engine gives that denominator, and the location of each row of u given the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices

NEGLIGIBLE_POINT = 1e-9
"""Points with less than this share of the heaviest one's weight are dropped."""
BLOCK = 2**20
"""Numbers in each array of a run of units."""


@dataclass(frozen=True, eq=False)
class HeldOutPoints:
    """Some units, each seen from P points. Arrays may have length 1 along either axis."""

    units: Integers
    rows: Integers
    """The units' rows."""
    owner: Integers
    """For each of `rows`, its unit's position in `units`."""
    sds: Floats
    """(P, SDs)"""
    weights: Floats
    """(P,) Given all the rows."""
    log_likelihood: Floats
    """(P, units) Of each unit given the point and the others, up to a constant for each unit."""
    mean: Floats
    """(P, rows) Of each row's location, with the effects that only its unit informs drawn anew."""
    variance: Floats
    new_mean: Floats
    """(P, units) Of the location of a new study at the moderators' means, in no group."""
    new_variance: Floats


def unit_blocks(codes: Integers, cost: int) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Units, rows and owners, in runs of whole units that stay small at `cost` numbers a row."""
    order = np.argsort(codes, kind="stable")
    firsts = np.unique([codes[order[part.start]] for part in slices(len(codes), cost, BLOCK)])
    for rows in np.split(order, np.searchsorted(codes[order], firsts[1:])):
        units, owner = np.unique(codes[rows], return_inverse=True)
        yield units, rows, owner


def summed(values: Floats, owner: Integers) -> Floats:
    """Over each unit's rows, which lie side by side along the last axis."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(owner, prepend=-1)), axis=-1)
