"""All that the rest of the package may ask of a left side.

`theta` is a row's true value on the link scale, and rows run along an array's last axis. `sigma` is
the SD that stands in for errors that were not reported, with length 1 along that axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.data_scale import DataScale
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.standardised import Combinations
from metaprior.formula.syntax_tree import Node
from metaprior.priors.distributions.links import Link
from metaprior.priors.prior import Prior

type Normals = tuple[Floats, Floats, Floats]
"""A mixture for each row: weights, means and SDs, each (rows, components)."""
type Scales = tuple[Floats, Floats]
"""Weights and multiples of `tau`, for heterogeneity that is a mixture of normals."""


class Place(NamedTuple):
    """Where in the model an SD stands."""

    unit: float
    """A sizeable change in the moderator of a varying slope; otherwise 1."""
    groups: int | None
    """How many groups it is between; None for `tau`."""
    only_sd: bool
    """Whether the model has no group level, and more rows than coefficients."""
    spare_rows: int
    """How many more rows there are than coefficients with no prior of the user's."""


class BambiFamily(NamedTuple):
    name: str
    distribution: str
    """PyMC's name."""
    parameters: list[str]
    """The linear predictor's comes first."""
    link: str


@dataclass(frozen=True, eq=False)
class Observations(ABC):
    link: Link
    column: str | None
    """That of the values or the events."""

    calls: ClassVar[tuple[str, ...]]
    """The functions that write this left side."""
    bambi_families: ClassVar[tuple[str, ...]]
    """Bambi's own families for such results. The first has the same likelihood."""
    normal: ClassVar[bool] = False
    """Whether the likelihood is normal in `theta`, which then integrates out in closed form."""
    discrete: ClassVar[bool] = False
    """Whether a result has a probability of its own, so that results can tie."""
    observation_unit: ClassVar[str | None] = None
    """What events were counted in."""
    widest_deviation: ClassVar[float]
    """The most SDs by which a study can lie out on its link scale."""

    @classmethod
    @abstractmethod
    def read(cls, left: Node, table: pd.DataFrame, link: Link | None, text: str) -> Self:
        """From the left side of the formula `text`, with every cell checked."""

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> Self: ...

    def with_covariance(self, covariance: object, table: pd.DataFrame) -> Self:
        raise MetapriorError("covariance= is for estimates. Counts have their own likelihood.")

    @property
    def shared(self) -> Group | None:
        """Sampling errors that rows share, as a term whose SD is 1. The likelihood is given it."""
        return None

    def for_terms(self, design: DesignMatrix, groups: Sequence[Group]) -> Self:
        """With whatever these terms need to have a likelihood."""
        return self

    def without_rounding(self) -> Self:
        """With no error that only `for_terms` gave it."""
        return self

    # What was reported.

    @property
    @abstractmethod
    def y(self) -> Floats:
        """Each row's estimate of `theta`: exact if `normal`, and otherwise a start for searches."""

    @property
    @abstractmethod
    def variance(self) -> Floats:
        """The sampling variance of `y`; 0 where none was reported."""

    @property
    @abstractmethod
    def values(self) -> Floats:
        """In natural units."""

    @property
    @abstractmethod
    def observed(self) -> tuple[Floats, Floats, Floats]:
        """What the likelihood is of, and two more numbers that it needs, for each row."""

    @property
    @abstractmethod
    def fingerprint(self) -> list[Floats]:
        """The columns of the data's hash. Saved priors hold it, so they may not change."""

    @property
    def tallies(self) -> list[Floats]:
        """Columns that a table may hold as parts of the results."""
        return []

    @property
    def alone(self) -> bool:
        """Whether the studies gave nothing but their values."""
        return False

    @property
    def modelled(self) -> np.ndarray:
        """The rows whose error comes from `sigma`."""
        return np.zeros(len(self.y), dtype=bool)

    @property
    def bounded(self) -> np.ndarray:
        """The rows that bound `theta` on both sides."""
        return np.ones(len(self.y), dtype=bool)

    @property
    def can_differ(self) -> bool:
        """Whether the results could have shown that the studies differ."""
        return True

    @property
    def stated_errors(self) -> Floats:
        """The standard errors that the table gives, in natural units; NaN if it has none."""
        return np.full(len(self.y), np.nan)

    @abstractmethod
    def reported(self, scale: Link, sigma: Floats | None) -> tuple[Floats, Floats]:
        """Values and standard errors. `scale` is the link to undo: their own, or the identity."""

    @abstractmethod
    def intervals(self) -> Floats:
        """(3, rows): each value between the ends of its own 95% interval, in natural units."""

    @abstractmethod
    def imprecision(self, left: Node, table: pd.DataFrame) -> "Imprecision | None":
        """How imprecise each study is, in the forms on which its result should not depend."""

    @abstractmethod
    def same_results(self, other: "Observations") -> bool:
        """Whether the log scores of the two compare."""

    def held(self, offset: Floats) -> float | None:
        """All the studies' patients or exposure, if that is known."""
        return None

    # The likelihood.

    @abstractmethod
    def log_likelihood(self, theta: Floats, sigma: Floats | None = None) -> Floats:
        """Less `log_constant`."""

    @property
    def log_constant(self) -> Floats:
        return np.zeros(len(self.y))

    @property
    def log_jacobian(self) -> Floats:
        """What turns a log density of `observed` into one in natural units."""
        return np.zeros(len(self.y))

    def sampling_variance(self, sigma: Floats | None, at: Floats | None = None) -> Floats:
        """Of `y`, less what is `shared`; with `at`, the one expected at that true value."""
        return self.variance

    @abstractmethod
    def integrated(
        self, eta: Floats, taus: Floats, weights: Floats, sigma: Floats | None, *, moments: bool
    ) -> RowFit:
        """Over `theta`, a mixture of Normal(eta, taus[k]) with these weights."""

    # The predictive distribution.

    def added_variance(self, sigma: Floats | None) -> Floats:
        """That of a normal error which the result adds to `theta`."""
        return np.zeros(())

    @abstractmethod
    def scores(self, forecast: Normals, shortened: Normals) -> tuple[Floats, Floats, Floats]:
        """Each result's log density, P(less) and P(no more), under a forecast of `theta` plus its
        `added_variance`. `shortened` is the same forecast in few components."""

    # Default priors. docs/tau.md gives each rule with its evidence.

    @abstractmethod
    def scale(self, design: DesignMatrix, *, tame: bool) -> DataScale:
        """How far the studies lie apart. With `tame`, wild ones are left out."""

    @abstractmethod
    def sd_prior(self, seen: DataScale, place: Place) -> Hyperprior:
        """For `tau` or a group's SD, where no study is wild."""

    def sigma_prior(self, seen: DataScale | None = None) -> Hyperprior:
        """Needed only where some rows are `modelled`."""
        raise NotImplementedError

    def coefficient_priors(
        self,
        design: DesignMatrix,
        about: Combinations,
        chosen: np.ndarray,
        tau: Hyperprior,
        groups: Sequence[tuple[Group, Hyperprior]],
    ) -> dict[int, Hyperprior]:
        """For the level and the contrasts of the `chosen` columns. If `normal`, they are flat."""
        raise NotImplementedError

    # Wording.

    @property
    @abstractmethod
    def quantity(self) -> str:
        """What the prior is for."""

    @property
    @abstractmethod
    def label(self) -> str:
        """'binomial counts'"""

    @property
    @abstractmethod
    def equation(self) -> str:
        """The model's line for the data."""

    @property
    @abstractmethod
    def methods(self) -> str:
        """A sentence on the likelihood, for a paper."""

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What a reader of the result has to know about these data."""

    @abstractmethod
    def worth(self, prior: Prior) -> str:
        """To follow 'The prior is worth'."""

    # Bambi.

    @abstractmethod
    def family(self, scales: Scales | None) -> BambiFamily:
        """If `tau` is not among its parameters, each row gets an effect of its own."""

    @abstractmethod
    def family_arguments(self, given: Mapping[str, Any], scales: Scales | None) -> dict[str, Any]:
        """The distribution's, from the parameters and from `observed` as `size` and `share`."""

    @property
    @abstractmethod
    def placeholder(self) -> float | None:
        """For a result that is yet to be predicted; None if its error depends on it."""


class Imprecision(NamedTuple):
    values: Floats
    """(rows, forms), NaN where blank."""
    term: str
    """The one that would allow for them."""
    sizes: tuple[str, ...] = ()
    """The table's columns that were taken for sample sizes."""
