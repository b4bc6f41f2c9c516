"""A fitted joint model, and what surveyors take from it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from metaprior.common.arguments import numbers, positive, share, whole
from metaprior.common.arrays import Floats
from metaprior.edna.covariates import site_at
from metaprior.edna.families import catch_distribution
from metaprior.edna.priors import Several
from metaprior.edna.sensitivity import Sensitivity, sensitivity
from metaprior.edna.summary import summarise

if TYPE_CHECKING:
    import xarray as xr

    from metaprior.edna.model import JointModel

type At = Mapping[str, object] | None

MOST_SAMPLES = 2**30


@dataclass(frozen=True, repr=False, eq=False)
class JointFit:
    """A fitted joint model.

    Where a method takes `at`, that is a site's covariates, as in `{"salinity": 0}`. Without it
    the answer is for the average site of the survey.
    """

    model: JointModel
    idata: xr.DataTree

    @property
    def divergences(self) -> int:
        return int(self.idata["sample_stats"]["diverging"].sum())

    def draws(self, name: str) -> Floats:
        """A row a draw, of `p10`, `phi`, `alpha`, `q` or `mu`.

        Under the default prior for `mu` there are also `log_mu_mean` and `log_mu_sd`.
        """
        posterior = self.idata["posterior"]
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        if name in ("q", "phi") and name not in posterior:
            return np.ones((size, 1)) if name == "q" else np.full(size, np.inf)
        values = posterior[name].to_numpy()
        return values.reshape(size, *values.shape[2:])

    def parameters(self) -> dict[str, Floats]:
        """The draws behind each row of `summary`."""
        model = self.model
        rows = {name: self.draws(name) for name in ("p10", "phi") if name in model.priors}
        for name, labels in (("alpha", model.design.columns), ("q", model.survey.gears)):
            rows |= {f"{name}[{key}]": self.draws(name)[:, i] for i, key in enumerate(labels)}
        del rows[f"q[{model.survey.gears[0]}]"]
        return rows

    def summary(self) -> pd.DataFrame:
        """`p10`, `phi`, each coefficient `alpha`, and `q` for each gear after the first."""
        return summarise(self.parameters())

    def catch_rates(self) -> pd.DataFrame:
        """`mu` at each site: the first gear's expected catch in a sample, or a unit of effort."""
        rates = dict(zip(self.model.survey.sites, self.draws("mu").T, strict=True))
        return summarise(rates).rename_axis("site")

    def critical_draws(self, at: At = None) -> Floats:
        """Draws of the critical catch rate of the first gear."""
        p10 = self.draws("p10")
        return p10 * np.exp(self._beta(at)) / (1 - p10)

    def critical_catch_rate(self, at: At = None) -> pd.DataFrame:
        """For each gear, the catch rate below which a detection is more likely false than true."""
        rates = self.critical_draws(at) * self.draws("q").T
        return summarise(dict(zip(self.model.survey.gears, rates, strict=True))).rename_axis("gear")

    def samples_needed(
        self,
        mu: ArrayLike,
        probability: float = 0.9,
        *,
        replicates: int = 3,
        effort: float | None = None,
        at: At = None,
    ) -> pd.DataFrame:
        """The samples of each gear, and of eDNA, that detect a species with this `probability`.

        There is a row for each expected catch `mu` of the first gear. A detection is a catch, or a
        true positive among a water sample's `replicates`. The probability is averaged over the
        posterior, so it allows for what the survey left uncertain. A traditional sample has this
        `effort`, or by default its gear's median in the survey.
        """
        rates = [positive("mu", rate) for rate in numbers(mu).ravel()]
        risk, replicates = 1 - share("probability", probability), whole("replicates", replicates, 1)
        model, beta, rows = self.model, self._beta(at), []
        efforts = model.survey.catches.groupby("gear")["effort"].median().to_numpy()
        scales = self.draws("q") * (efforts if effort is None else positive("effort", effort))
        for rate in rates:
            catch = catch_distribution(model.family, rate * scales.T, self.draws("phi"))
            no_true_positive = np.maximum(special.expit(beta - np.log(rate)), self.draws("p10"))
            misses = [*catch.cdf(model.detection_limit), no_true_positive**replicates]
            rows.append([_fewest(miss, risk) for miss in misses])
        return pd.DataFrame(rows, pd.Index(rates, name="mu"), [*model.survey.gears, "eDNA"])

    def sensitivity(
        self,
        p10: Several | None = None,
        phi: Several | None = None,
        *,
        at: At = None,
        seed: int | None = None,
        progress: bool = True,
    ) -> Sensitivity:
        """The results under other priors, changed one at a time.

        Give each parameter a list of priors, or a dict of them by label. With neither, `p10` gets
        Beta(1, 10), Beta(1, 20) and Beta(1, 40), and `phi` Gamma(0.05, 0.05) and Gamma(1, 1). This
        fit's draws are reweighted, and the model is fitted again only where that is unreliable.
        """
        return sensitivity(self, {"p10": p10, "phi": phi}, at, seed, progress=progress)

    def log_likelihood(self, samples: pd.DataFrame) -> Floats:
        """A row a draw, and a column for each row of the survey's `catches` or `pcr`."""
        model, site = self.model, samples["site"].to_numpy()
        mu = self.draws("mu")[:, site]
        if "positives" in samples:
            beta = self.draws("alpha") @ model.design.matrix[site].T + model.design.offset[site]
            p = np.minimum(special.expit(np.log(mu) - beta) + self.draws("p10")[:, None], 1)
            return stats.binom.logpmf(samples["positives"], samples["replicates"], p)
        mean = mu * self.draws("q")[:, samples["gear"]] * samples["effort"].to_numpy()
        count = samples["count"].to_numpy()
        catch = catch_distribution(model.family, mean, self.draws("phi")[:, None])
        if model.family == "gamma":
            return np.where(count > 0, catch.logpdf(count), catch.logcdf(model.detection_limit))
        return catch.logpmf(count)

    def to_arviz(self) -> xr.DataTree:
        """The draws, with the log likelihood of each sample: first the catches, then the eDNA."""
        import xarray as xr

        survey, idata = self.model.survey, self.idata.copy()
        each = np.hstack([self.log_likelihood(survey.catches), self.log_likelihood(survey.pcr)])
        coords = {name: idata["posterior"][name].to_numpy() for name in ("chain", "draw")}
        each = each.reshape(*map(len, coords.values()), -1)
        idata["log_likelihood"] = xr.Dataset({"samples": ((*coords, "row"), each)}, coords)
        return idata

    def _beta(self, at: At) -> Floats:
        x, offset = site_at(self.model.design, at)
        return self.draws("alpha") @ x + offset

    def __repr__(self) -> str:
        return f"{self.model}\n\n{self.summary().to_string(float_format='{:.4g}'.format)}"


def _fewest(miss: Floats, risk: float) -> float:
    """The least n for which n samples all miss with at most this risk."""
    n = bisect_left(range(MOST_SAMPLES), True, lo=1, key=lambda n: bool(np.mean(miss**n) <= risk))
    return n if n < MOST_SAMPLES else np.inf
