"""The joint model of catches and eDNA detections, its fit, and the fit under other priors."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from metaprior.common.arguments import numbers, positive, share, whole
from metaprior.common.arrays import Floats, weighted_quantiles
from metaprior.common.errors import ConvergenceError, counted, listed
from metaprior.edna.catch_families import FAMILIES
from metaprior.edna.covariates import site_at
from metaprior.edna.priors import Several, label, prior_changes, stated
from metaprior.edna.sufficient import Coords, Structure, packed
from metaprior.edna.survey import Survey
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.inference.reweighting.other_priors import PriorChange, weights_under
from metaprior.inference.true_value import REPORTED
from metaprior.prediction.marginals import COLUMNS
from metaprior.priors.prior import Prior

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure

type At = Mapping[str, object] | None

MOST_SAMPLES = 2**30
# No sound fit expects this many times the catch that was seen, at its median site.
RUNAWAY = 10


@dataclass(frozen=True, repr=False, eq=False)
class JointModel:
    """What `joint_model` returns. Print it to see its data and priors.

    Examples:
        >>> model = mp.edna.joint_model(*mp.edna.simulate(np.geomspace(0.02, 20, 16), seed=0))
    """

    survey: Survey
    design: DesignMatrix
    family: str
    priors: Mapping[str, Prior]
    """`alpha` and `mu` are absent where they have their defaults, which are joint priors."""
    notes: tuple[str, ...]
    flat_mu: bool = False

    @property
    def detection_limit(self) -> float:
        """A gamma catch is never 0, so a recorded 0 is read as less than the least catch seen."""
        censored = FAMILIES[self.family].continuous and (self.survey.catches["count"] == 0).any()
        return self.survey.least_catch if censored else 0.0

    def to_pymc(self) -> pm.Model:
        """The PyMC model that `fit` samples. Its priors and likelihoods are potentials.

        Examples:
            >>> "mu" in model.to_pymc().named_vars
            True
        """
        from metaprior.edna.density import pymc_model

        return pymc_model(*self._packed())

    def fit(self, seed: int | None = None, *, progress: bool = True) -> JointFit:
        """The posterior, by NUTS. A fit that cannot be trusted raises `ConvergenceError`.

        Examples:
            >>> model.fit(seed=1, progress=False).summary().index.tolist()
            ['p10', 'phi', 'alpha[Intercept]']
        """
        from metaprior.edna.sampling import sample_joint

        try:
            fit = JointFit(self, sample_joint(*self._packed(), seed, progress))
        except ConvergenceError as error:
            raise ConvergenceError(f"NUTS did not converge. {self._advice()}") from error
        if self.flat_mu and np.quantile(_overshoot(fit), 0.975) > RUNAWAY:
            raise ConvergenceError(
                f"The expected catches ran far above the observed ones. {self._advice()}"
            )
        return fit

    def _packed(self) -> tuple[Structure, Floats, Coords]:
        return packed(self.survey, self.design, self.family, self.priors, self.flat_mu)

    def _advice(self) -> str:
        if self.flat_mu:
            return (
                "With few traditional samples at a site, a flat prior cannot hold mu. Leave out "
                "mu='Flat', so that the sites inform each other."
            )
        return "Give p10, phi and alpha tighter priors, or drop a covariate."

    def __repr__(self) -> str:
        survey = self.survey
        catches = f"{counted(len(survey.catches), 'traditional sample')}, {self.family}"
        if len(survey.gears) > 1:
            catches += f", by {listed(survey.gears)}; mu is for the first"
        if (survey.catches["effort"] != 1).any():
            catches += "; mu is per unit of effort"
        priors = stated(self.priors, np.log(survey.catch_rate), flat_mu=self.flat_mu)
        lines = [
            f"Joint eDNA model of {counted(len(survey.sites), 'site')}",
            f"  {catches}",
            f"  {counted(len(survey.pcr), 'eDNA sample')}, sensitivity by "
            + listed(self.design.columns),
            *(f"  {line}" for line in priors),
            *(f"Note: {note}" for note in self.notes),
        ]
        if limit := self.detection_limit:
            lines.append(f"Note: A catch of 0 is read as less than {limit:g}, the least seen.")
        return "\n".join(lines)


@dataclass(frozen=True, repr=False, eq=False)
class JointFit:
    """A fitted joint model.

    Where a method takes `at`, that is a site's covariates, as in `{"salinity": 0}`. Without it
    the answer is for the average site of the survey.

    Examples:
        >>> survey = mp.edna.simulate(np.geomspace(0.02, 20, 16), seed=0)
        >>> fit = mp.edna.joint_model(*survey).fit(seed=1, progress=False)
    """

    model: JointModel
    idata: xr.DataTree

    @property
    def divergences(self) -> int:
        """The number of divergent transitions."""
        return int(self.idata["sample_stats"]["diverging"].sum())

    def draws(self, name: str) -> Floats:
        """A row a draw, of `p10`, `phi`, `alpha`, `q` or `mu`.

        Under the default prior for `mu` there are also `log_mu_mean` and `log_mu_sd`.

        Examples:
            >>> fit.draws("mu").shape
            (8000, 16)
        """
        posterior = self.idata["posterior"]
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        if name in ("q", "phi") and name not in posterior:
            return np.ones((size, 1)) if name == "q" else np.full(size, np.inf)
        values = posterior[name].to_numpy()
        return values.reshape(size, *values.shape[2:])

    def parameters(self) -> dict[str, Floats]:
        """The draws behind each row of `summary`.

        Examples:
            >>> list(fit.parameters())
            ['p10', 'phi', 'alpha[Intercept]']
        """
        model = self.model
        rows = {name: self.draws(name) for name in ("p10", "phi") if name in model.priors}
        for name, labels in (("alpha", model.design.columns), ("q", model.survey.gears)):
            rows |= {f"{name}[{key}]": self.draws(name)[:, i] for i, key in enumerate(labels)}
        del rows[f"q[{model.survey.gears[0]}]"]
        return rows

    def summary(self) -> pd.DataFrame:
        """`p10`, `phi`, each coefficient `alpha`, and `q` for each gear after the first.

        Examples:
            >>> print(fit.summary().loc["phi", "50%"].round())
            1.0
        """
        return _summary(self.parameters())

    def catch_rates(self) -> pd.DataFrame:
        """`mu` at each site: the first gear's expected catch in a sample, or a unit of effort.

        Examples:
            >>> fit.catch_rates()["50%"].idxmax()
            '16'
        """
        rates = dict(zip(self.model.survey.sites, self.draws("mu").T, strict=True))
        return _summary(rates).rename_axis("site")

    def critical_draws(self, at: At = None) -> Floats:
        """Draws of the critical catch rate of the first gear.

        Examples:
            >>> print(np.median(fit.critical_draws()).round(1))
            0.2
        """
        p10 = self.draws("p10")
        return p10 * np.exp(self._beta(at)) / (1 - p10)

    def critical_catch_rate(self, at: At = None) -> pd.DataFrame:
        """For each gear, the catch rate below which a detection is more likely false than true.

        Examples:
            >>> fit.critical_catch_rate()["50%"].round(1).to_dict()
            {'traditional': 0.2}
        """
        rates = self.critical_draws(at) * self.draws("q").T
        return _summary(dict(zip(self.model.survey.gears, rates, strict=True))).rename_axis("gear")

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

        Examples:
            >>> fit.samples_needed(mu=1)["eDNA"].tolist()
            [4]
        """
        rates = [positive("mu", rate) for rate in numbers(mu).ravel()]
        risk, replicates = 1 - share("probability", probability), whole("replicates", replicates, 1)
        model, beta, rows = self.model, self._beta(at), []
        efforts = model.survey.catches.groupby("gear")["effort"].median().to_numpy()
        scales = self.draws("q") * (efforts if effort is None else positive("effort", effort))
        for rate in rates:
            catch = FAMILIES[model.family].distribution(rate * scales.T, self.draws("phi"))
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
    ) -> JointSensitivity:
        """The results under other priors, changed one at a time.

        Give each parameter a list of priors, or a dict of them by label. With neither, `p10` gets
        Beta(1, 10), Beta(1, 20) and Beta(1, 40), and `phi` Gamma(0.05, 0.05) and Gamma(1, 1). This
        fit's draws are reweighted, and the model is fitted again only where that is unreliable.

        Examples:
            >>> fit.sensitivity(p10="Beta(1, 40)").table["method"].unique().tolist()
            ['fitted', 'reweighted']
        """
        priors = self.model.priors
        changes = prior_changes(priors, {"p10": p10, "phi": phi})

        def results(fit: JointFit, method: str, weights: Floats | None = None) -> pd.DataFrame:
            draws = fit.parameters() | {"critical catch rate": fit.critical_draws(at)}
            return _summary(draws, weights).assign(method=method)

        own, tables = results(self, "fitted"), {}
        for name, others in changes.items():
            tables[f"{name} ~ {label(priors[name])}"] = own
            for text, prior in others.items():
                weights = reweighting(self, name, prior)
                if weights is None:
                    other = replace(self.model, priors={**priors, name: prior})
                    table = results(other.fit(seed, progress=progress), "refitted")
                else:
                    table = results(self, "reweighted" if np.ptp(weights) else "fitted", weights)
                key = f"{name} ~ {text}"
                # Two long mixtures can have one description.
                clash = key in tables and (table["method"] != "fitted").any()
                tables[f"{key} (new)" if clash else key] = table
        return JointSensitivity(pd.concat(tables, names=["prior", "parameter"]))

    def log_likelihood(self, samples: pd.DataFrame) -> Floats:
        """A row a draw, and a column for each row of the survey's `catches` or `pcr`.

        Examples:
            >>> fit.log_likelihood(fit.model.survey.pcr).shape
            (8000, 80)
        """
        model, site = self.model, samples["site"].to_numpy()
        mu = self.draws("mu")[:, site]
        if "positives" in samples:
            beta = self.draws("alpha") @ model.design.matrix[site].T + model.design.offset[site]
            p = np.minimum(special.expit(np.log(mu) - beta) + self.draws("p10")[:, None], 1)
            return stats.binom.logpmf(samples["positives"], samples["replicates"], p)
        mean = mu * self.draws("q")[:, samples["gear"]] * samples["effort"].to_numpy()
        count, phi = samples["count"].to_numpy(), self.draws("phi")[:, None]
        return FAMILIES[model.family].log_likelihood(count, mean, phi, model.detection_limit)

    def to_arviz(self) -> xr.DataTree:
        """The draws, with the log likelihood of each sample: first the catches, then the eDNA.

        Examples:
            >>> fit.to_arviz()["log_likelihood"].sizes["row"]
            400
        """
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


@dataclass(frozen=True, repr=False, eq=False)
class JointSensitivity:
    """What `JointFit.sensitivity` returns.

    Examples:
        >>> survey = mp.edna.simulate(np.geomspace(0.02, 20, 16), seed=0)
        >>> fit = mp.edna.joint_model(*survey).fit(seed=1, progress=False)
        >>> result = fit.sensitivity(p10="Beta(1, 40)")
        >>> result.table.index.unique("prior").tolist()
        ['p10 ~ Beta(1, 20)', 'p10 ~ Beta(1, 40)']
    """

    table: pd.DataFrame
    """A row for each prior and parameter. `method` is fitted, reweighted or refitted."""

    def plot(self) -> Figure:
        """A panel for each parameter, with its median and 95% interval under each prior.

        Examples:
            >>> result.plot().savefig("sensitivity.png")
        """
        from metaprior.edna.plots import plot_sensitivity

        return plot_sensitivity(self.table)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3g}".format)


Sensitivity = JointSensitivity
"""Its name in `mp.edna`."""


def _summary(draws: Mapping[str, Floats], weights: Floats | None = None) -> pd.DataFrame:
    rows = []
    for values in draws.values():
        shares = weights
        if shares is None:  # A plain sort first is far quicker than ordering by index.
            values, shares = np.sort(values), np.full(len(values), 1 / len(values))
        sd = np.sqrt(shares @ (values - shares @ values) ** 2)
        rows.append([shares @ values, sd, *weighted_quantiles(values, shares, REPORTED)])
    return pd.DataFrame(rows, list(draws), list(COLUMNS))


def _fewest(miss: Floats, risk: float) -> float:
    """The least n for which n samples all miss with at most this risk."""
    n = bisect_left(range(MOST_SAMPLES), True, lo=1, key=lambda n: bool(np.mean(miss**n) <= risk))
    return n if n < MOST_SAMPLES else np.inf


def reweighting(fit: JointFit, name: str, new: Prior) -> Floats | None:
    """The weights that carry the draws to another prior, or None if they cannot be trusted."""
    from arviz_stats.base import array_stats

    draws = fit.draws(name)
    chains = draws.reshape(fit.idata["posterior"].sizes["chain"], -1)
    efficiency = min(array_stats.ess(chains, method="bulk") / len(draws), 1)
    change = PriorChange(draws, fit.model.priors[name].distribution, new.distribution)
    return weights_under([change], one_peak=True, efficiency=efficiency)


def _overshoot(fit: JointFit) -> Floats:
    """For each draw, the expected catch over the observed, at the median site that had any."""
    survey = fit.model.survey
    effort = np.zeros((len(survey.gears), len(survey.sites)))
    np.add.at(effort, (survey.catches["gear"], survey.catches["site"]), survey.catches["effort"])
    expected = fit.draws("q") @ effort * fit.draws("mu")
    caught = survey.totals(survey.catches, "count")
    return np.median(expected[:, caught > 0] / caught[caught > 0], axis=1)
