"""`rate(events, exposure)`: events[i] ~ Poisson(exposure[i] * exp(theta[i]))."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.formula.observations.counts import Counts
from metaprior.formula.observations.interface import BambiFamily, Scales
from metaprior.priors.operations.likelihoods import MOST_LOG_RATE, Poisson
from metaprior.priors.sources import EXPOSURE
from metaprior.tables.cell_checks import Cells


class Rates(Counts):
    calls, bambi_families = ("rate",), ("poisson", "negativebinomial")
    size_name, links = "exposure", ("log",)
    distribution, measure = "Poisson", "rate"
    size_words, observation_unit = "units of exposure", EXPOSURE
    imagined_size = 0.0

    @classmethod
    def checked_size(cls, size: Cells, events: Cells) -> Floats:
        return size.positive("exposure")

    @property
    def sides(self) -> list[Floats]:
        return [self.events]

    def unit_variance(self, x: Floats) -> Floats:
        return x

    def log_likelihood(self, theta: Floats, sigma: Floats | None = None) -> Floats:
        return Poisson(self.events, self.size).log_kernel(theta, self.link)

    @property
    def log_constant(self) -> Floats:
        return Poisson(self.events, self.size).log_constant

    def derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        expected = self.size * np.exp(np.minimum(theta, MOST_LOG_RATE))
        return self.events - expected, expected

    def wall(self, hazard: Floats) -> Floats:
        return np.log(hazard)

    def threshold(self, events: Floats, q: Floats | float) -> Floats:
        return special.gammaincinv(events + 1, q) / self.size

    def log_threshold(self, theta: Floats) -> Floats:
        return self.log_likelihood(theta)

    def held(self, offset: Floats) -> float | None:
        """An offset puts the exposure in unknown units."""
        return None if offset.any() else float(self.size.sum())

    @property
    def equation(self) -> str:
        return f"{self.column or 'y'}[i] ~ Poisson(exposure[i] * exp(theta[i]))"

    def family(self, scales: Scales | None) -> BambiFamily:
        return BambiFamily("poisson", "Poisson", ["mu"], self.link.name)

    def family_arguments(self, given: Mapping[str, Any], scales: Scales | None) -> dict[str, Any]:
        return {"mu": given["mu"] * given["size"]}
