"""What an engine may ask of the rows' covariance V, whatever its form. With C = [x, y],

scatter = C' V^-1 C,  log det V,  the effects given y,  and  C[u] - E(C[u] | the other rows).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from metaprior.common.arrays import Floats, Integers
from metaprior.inference.posterior import Effects


class RowsApart(NamedTuple):
    """Each row, given the others and the coefficients, at J nodes."""

    miss: Floats
    """(J, r + 1, rows) Its [x, y], less the effects that the other rows expect of it."""
    spread: Floats
    """(J, rows) The variance of those effects."""
    total: Floats
    """That, and the row's own variance."""


class UnitsApart(NamedTuple):
    """The same for units of several rows. With g = [-gamma, 1], a unit's log likelihood is
    -(log_det + g' form g) / 2."""

    miss: Floats
    spread: Floats
    form: Floats
    """(J, units, r + 1, r + 1)"""
    log_det: Floats


class LeftOut(NamedTuple):
    rows: Integers
    """With each unit's side by side."""
    at: Callable[[Integers], RowsApart | UnitsApart]
    """For some of the nodes."""


class Covariance(Protocol):
    @property
    def cost(self) -> float:
        """Of one node, in independent rows."""

    def scatter(self, sds: Floats) -> tuple[Floats, Floats]:
        """(J, r + 1, r + 1), and log det V."""

    def effects(self, sds: Floats) -> Effects | None: ...

    def left_out(self, sds: Floats, codes: Integers) -> LeftOut | None:
        """None, where only refitting can leave out the units of rows that share a code."""
