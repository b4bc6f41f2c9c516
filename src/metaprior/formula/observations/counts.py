"""What proportions and rates share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import Floats, log_sum_exp, normalised, slices
from metaprior.common.errors import MetapriorError
from metaprior.common.number_formats import figure
from metaprior.formula.data_scale import DataScale
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations import count_priors
from metaprior.formula.observations.arguments import arguments_of, evaluated
from metaprior.formula.observations.count_integral import fit_counts
from metaprior.formula.observations.count_rows import CountRows
from metaprior.formula.observations.interface import Imprecision, Normals, Observations, Place
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.standardised import Combinations
from metaprior.formula.syntax_tree import Node, callee, column_of, common_text
from metaprior.priors.distributions.families import HALF_NORMAL
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, kernel_weights
from metaprior.priors.distributions.links import IDENTITY, Link, delta_method, link_named
from metaprior.priors.prior import Prior
from metaprior.tables.cell_checks import Cells

THRESHOLD_KERNELS, THRESHOLD_TAIL = 48, 1e-7
"""So many normals, between these tails of a threshold, give a count's CDF to about the tail."""


class Counts(CountRows):
    discrete = True
    widest_deviation = 300  # No count lies as far out as a mistyped estimate can.
    placeholder = 0

    size_name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    """The default comes first."""
    distribution: ClassVar[str]
    measure: ClassVar[str]
    size_words: ClassVar[str]

    @classmethod
    @abstractmethod
    def checked_size(cls, size: Cells, events: Cells) -> Floats: ...

    @abstractmethod
    def threshold(self, events: Floats, q: Floats | float) -> Floats:
        """A quantile of the W for which P(at most `events`) = P(x < W)."""

    @abstractmethod
    def log_threshold(self, theta: Floats) -> Floats:
        """The log density of the rows' own W, up to a constant."""

    @classmethod
    def read(cls, left: Node, table: pd.DataFrame, link: Link | None, text: str) -> Self:
        roles = ("events", cls.size_name)
        arguments = arguments_of(left, roles)
        if len(arguments) < 2:
            raise MetapriorError(f"Write {callee(left)}({', '.join(roles)}), with both arguments.")
        events, size = (evaluated(arguments[role], role, table).filled() for role in roles)
        link = link or link_named(cls.links[0])
        if link.name not in cls.links:
            raise MetapriorError(f"{callee(left)}(...) takes the links {', '.join(cls.links)}.")
        counts = events.whole("a count")
        return cls(link, column_of(arguments["events"]), counts, cls.checked_size(size, events))

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, events=self.events[rows], size=self.size[rows])

    @property
    def values(self) -> Floats:
        return self.events / self.size

    @property
    def observed(self) -> tuple[Floats, Floats, Floats]:
        return self.events, self.size, np.zeros(len(self.size))

    @property
    def fingerprint(self) -> list[Floats]:
        return [self.events, self.size]

    @property
    def tallies(self) -> list[Floats]:
        return [self.events, self.size - self.events]

    @property
    def can_differ(self) -> bool:
        return all(side.any() for side in self.sides)

    @np.errstate(divide="ignore", invalid="ignore")
    def reported(self, scale: Link, sigma: Floats | None) -> tuple[Floats, Floats]:
        value, se = self.values, np.sqrt(self.unit_variance(self.values) / self.size)
        if scale is IDENTITY:  # No link is to be undone, so they are wanted on its scale.
            value, se = delta_method(self.link, value, se)
        return value, np.where(self.bounded, se, np.nan)

    def intervals(self) -> Floats:
        """Exact ones: Clopper and Pearson's, or Garwood's."""
        low = np.where(self.events == 0, 0.0, self.threshold(self.events - 1, 0.025))
        high = self.threshold(self.events, 0.975)
        return np.array([low, self.values, np.where(self.at_top, self.link.support[1], high)])

    @property
    def at_top(self) -> np.ndarray:
        """The rows that could have had no more events."""
        return ~self.bounded & (self.events > 0)

    def imprecision(self, left: Node, table: pd.DataFrame) -> Imprecision:
        """A count's error depends on its result, so its size stands for it."""
        size = common_text(arguments_of(left, ("events", self.size_name))[self.size_name])
        return Imprecision(self.size[:, None] ** -0.5, f"I(1 / sqrt({size}))")

    def same_results(self, other: Observations) -> bool:
        return isinstance(other, Counts) and np.array_equal(self.events, other.events)

    def sampling_variance(self, sigma: Floats | None, at: Floats | None = None) -> Floats:
        if at is None:
            return self.variance
        natural = np.maximum(self.unit_variance(self.link.inverse(at)) / self.size, 1e-300)
        return natural * np.exp(-2 * self.link.log_slope(at))

    def integrated(
        self, eta: Floats, taus: Floats, weights: Floats, sigma: Floats | None, *, moments: bool
    ) -> RowFit:
        return fit_counts(self, eta, taus, moments=moments).mixed(weights)

    def scores(self, forecast: Normals, shortened: Normals) -> tuple[Floats, Floats, Floats]:
        weights, means, sds = forecast
        logs = fit_counts(self, means.T, sds.T, moments=False).log_marginal.T
        log_density = log_sum_exp(np.log(weights) + logs) + self.log_constant
        equal = np.exp(log_density)
        at_most = np.where(self.at_top, 1, np.clip(self._at_most(*shortened), equal, 1))
        at_most = np.where(self.events == 0, equal, at_most)
        return log_density, at_most - equal, at_most

    def _at_most(self, weights: Floats, means: Floats, sds: Floats) -> Floats:
        """P(theta < W), with the threshold W as a sum of normal kernels."""
        ends = self.threshold(self.events, np.array([[THRESHOLD_TAIL], [1 - THRESHOLD_TAIL]]))
        low, high = self.link.forward(ends)
        z = np.linspace(low, high, THRESHOLD_KERNELS).T
        kernels = kernel_weights(normalised(self.log_threshold(z.T).T + self.link.log_slope(z)))
        spread = np.hypot(sds, KERNEL_WIDTH * (z[:, 1:2] - z[:, :1]))
        result = np.empty(len(z))
        for part in slices(len(z), means.shape[1] * THRESHOLD_KERNELS):
            below = special.ndtr((z[part, :, None] - means[part, None]) / spread[part, None])
            result[part] = np.vecdot(np.vecdot(below, weights[part, None]), kernels[part])
        return result

    def scale(self, design: DesignMatrix, *, tame: bool) -> DataScale:
        """Counts have a usual scale, which only wild studies can upset."""
        if not tame:
            return DataScale(0.0, 0.0)
        return DataScale.of(self.y, self.variance, self.link, design, tame=True)

    def sd_prior(self, seen: DataScale, place: Place) -> Hyperprior:
        scale = count_priors.tau_scale(self) / place.unit
        return Hyperprior.default("usual for counts", HALF_NORMAL, scale)

    def coefficient_priors(
        self,
        design: DesignMatrix,
        about: Combinations,
        chosen: np.ndarray,
        tau: Hyperprior,
        groups: Sequence[tuple[Group, Hyperprior]],
    ) -> dict[int, Hyperprior]:
        return count_priors.coefficients(self, design, about, chosen, tau, groups)

    @property
    def quantity(self) -> str:
        return f"{self.measure} of {self.column or 'events'}"

    @property
    def label(self) -> str:
        return f"{self.distribution} counts"

    @property
    def methods(self) -> str:
        return f"The counts had their exact {self.distribution} likelihood."

    @property
    def notes(self) -> list[str]:
        if self.events.any():
            return []
        return ["No study saw an event, so the prior for the level sets the lower tail."]

    def worth(self, prior: Prior) -> str:
        size = prior.effective_sample_size()
        return f"about {figure(size)} {self.size_words} ({size.basis})"
