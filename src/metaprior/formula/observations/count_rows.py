"""What the integral and the default priors need of any counts."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.observations.interface import Observations


@dataclass(frozen=True, eq=False)
class CountRows(Observations):
    """`events[i]` in `size[i]` trials or exposure, at the risk or rate `x = inverse(theta[i])`."""

    events: Floats
    size: Floats

    imagined_size: ClassVar[float]
    """What goes with the half an event that keeps a rough value finite."""

    @property
    @abstractmethod
    def sides(self) -> list[Floats]:
        """The counts that bound `theta`: from below, and from above if there is one."""

    @abstractmethod
    def unit_variance(self, x: Floats) -> Floats:
        """Of the events in a size of 1."""

    @abstractmethod
    def derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        """The log likelihood's first derivative, and minus its second."""

    @abstractmethod
    def wall(self, hazard: Floats) -> Floats:
        """For a row that is not `bounded`, the `theta` at which L = exp(-size * hazard)."""

    @cached_property
    def y(self) -> Floats:
        return self.link.forward((self.events + 0.5) / (self.size + self.imagined_size))

    @cached_property
    def variance(self) -> Floats:
        natural = self.unit_variance(self.link.inverse(self.y)) / (self.size + self.imagined_size)
        return natural * np.exp(-2 * self.link.log_slope(self.y))

    @cached_property
    def bounded(self) -> np.ndarray:
        return np.all(self.sides, axis=0)
