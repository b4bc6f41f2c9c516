"""`p(events, n)`: events[i] ~ Binomial(n[i], inverse_link(theta[i]))."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.formula.observations.count_integral import mills_ratio
from metaprior.formula.observations.counts import Counts
from metaprior.formula.observations.interface import BambiFamily, Scales
from metaprior.priors.distributions.links import CLOGLOG, LOGIT, PROBIT
from metaprior.priors.operations.likelihoods import MOST_LOG_RATE, Binomial
from metaprior.priors.sources import PATIENTS
from metaprior.tables.cell_checks import Cells


class Proportions(Counts):
    calls, bambi_families = ("p", "prop", "proportion"), ("binomial", "bernoulli")
    size_name, links = "n", ("logit", "cloglog", "probit")
    distribution, measure = "binomial", "proportion"
    size_words, observation_unit = "subjects", PATIENTS
    imagined_size = 1.0

    @classmethod
    def checked_size(cls, size: Cells, events: Cells) -> Floats:
        size.positive("n")
        trials = size.whole("a number of trials")
        rule = f"there cannot be more events than trials ({size.name})"
        events.require(np.round(events.values) <= trials, rule)
        return trials

    @property
    def sides(self) -> list[Floats]:
        return [self.events, self.size - self.events]

    def unit_variance(self, x: Floats) -> Floats:
        return x * (1 - x)

    def log_likelihood(self, theta: Floats, sigma: Floats | None = None) -> Floats:
        return Binomial(self.events, self.size).log_kernel(theta, self.link)

    @property
    def log_constant(self) -> Floats:
        return Binomial(self.events, self.size).log_constant

    def derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        y, n = self.events, self.size
        if self.link is LOGIT:
            p = special.expit(theta)
            return y - n * p, n * p * (1 - p)
        if self.link is PROBIT:
            up, down = mills_ratio(theta), mills_ratio(-theta)
            return y * up - (n - y) * down, y * up * (up + theta) + (n - y) * down * (down - theta)
        rate = np.exp(np.minimum(theta, MOST_LOG_RATE))
        ratio = 1 / special.exprel(rate)
        return y * ratio - (n - y) * rate, y * ratio * (rate + ratio - 1) + (n - y) * rate

    def wall(self, hazard: Floats) -> Floats:
        none = self.events == 0
        if self.link is CLOGLOG:
            return np.log(np.where(none, hazard, -special.log1p(-np.exp(-hazard))))
        sign = np.where(none, 1.0, -1.0)  # The other two links are symmetric.
        if self.link is LOGIT:
            return sign * (hazard + np.log(-np.expm1(-hazard)))
        return -sign * special.ndtri_exp(-hazard)

    def threshold(self, events: Floats, q: Floats | float) -> Floats:
        return special.betaincinv(events + 1, np.maximum(self.size - events, 1), q)

    def log_threshold(self, theta: Floats) -> Floats:
        trials = np.maximum(self.size - 1, self.events)
        return Binomial(self.events, trials).log_kernel(theta, self.link)

    def held(self, offset: Floats) -> float:
        return float(self.size.sum())

    @property
    def equation(self) -> str:
        return f"{self.column or 'y'}[i] ~ Binomial(n[i], inverse_{self.link.name}(theta[i]))"

    def family(self, scales: Scales | None) -> BambiFamily:
        return BambiFamily("binomial", "Binomial", ["p"], self.link.name)

    def family_arguments(self, given: Mapping[str, Any], scales: Scales | None) -> dict[str, Any]:
        chance = "logit_p" if "logit_p" in given else "p"
        return {"n": given["size"].astype(int), chance: given[chance]}
