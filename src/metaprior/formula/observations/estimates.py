"""`est(y, se)` in all its forms, and plain values. On the link scale,

y[i] ~ Normal(theta[i], sqrt(variance[i] + sigma^2 * share[i])).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import EXP_RANGE, Floats, log_sum_exp
from metaprior.common.errors import MetapriorError, counted
from metaprior.common.number_formats import figure
from metaprior.formula.data_scale import DataScale, spread_of
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations import estimate_priors
from metaprior.formula.observations.estimate_errors import est_arguments, read_errors
from metaprior.formula.observations.interface import (
    BambiFamily,
    Imprecision,
    Normals,
    Observations,
    Place,
    Scales,
)
from metaprior.formula.observations.rounding import rounding_step
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.observations.sample_sizes import error_term, size_columns
from metaprior.formula.observations.shared_errors import Shared, given_covariance, stated_sharing
from metaprior.formula.syntax_tree import Node, column_of, common_text
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.links import IDENTITY, Link, delta_method
from metaprior.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class Estimates(Observations):
    estimates: Floats
    known_variance: Floats
    share: Floats
    """Where the error is to be modelled, 1 / n, or 1 without sample sizes; otherwise 0."""
    unit_sds: Floats
    """What the rows with errors say of `sigma`: their errors times the root of n."""
    oddities: tuple[str, ...] = ()
    """What looks amiss in the reported errors."""
    resolution: float | None = None
    """Set if the variance is only the error of rounding to this step."""
    sharing: Shared | None = None

    calls = ("est", "logit")  # Any formula may call log.
    bambi_families = ("gaussian",)
    normal = True
    widest_deviation = 1e5  # A mistyped estimate can lie that far out.

    @classmethod
    def read(cls, left: Node, table: pd.DataFrame, link: Link | None, text: str) -> Self:
        arguments, link = est_arguments(left, link, text)
        y, se, n, oddities = read_errors(arguments, table, link)
        column, missing, sized = column_of(arguments["y"]), np.isnan(se), ~np.isnan(n)
        sharing = stated_sharing(arguments, table, se, np.exp(-link.log_slope(y)))
        if missing.all() and not sized.any():
            return cls(link, column, y, np.zeros_like(y), np.zeros_like(y), np.zeros(0))
        # A study that does not give its size is taken to be of typical size.
        n = np.where(sized, n, np.exp(np.log(n[sized]).mean()) if sized.any() else 1.0)
        variance, share = np.where(missing, 0.0, se**2), np.where(missing, 1 / n, 0.0)
        unit_sds = (se * np.sqrt(n))[~missing]
        return cls(link, column, y, variance, share, unit_sds, oddities, sharing=sharing)

    def with_covariance(self, covariance: object, table: pd.DataFrame) -> Self:
        if self.sharing:
            raise MetapriorError("Give covariance=, or else within= or control=; not both.")
        se = np.where(self.variance > 0, np.sqrt(self.variance), np.nan)
        variance, sharing = given_covariance(covariance, table, se, np.exp(self.log_jacobian))
        given = replace(self, known_variance=variance, unit_sds=np.sqrt(variance))
        return replace(given, share=np.zeros_like(variance), sharing=sharing)

    @property
    def shared(self) -> Group | None:
        return self.sharing.term if self.sharing and self.sharing.term.loading.any() else None

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            estimates=self.y[rows],
            known_variance=self.variance[rows],
            share=self.share[rows],
            sharing=self.sharing and self.sharing.take(rows),
        )

    def for_terms(self, design: DesignMatrix, groups: Sequence[Group]) -> Self:
        """Values with no errors get their rounding error if at some level they leave no residual.

        Without it the likelihood would grow without bound as `tau` falls to 0.
        """
        if self.variance.any() or not (step := rounding_step(self.y, self.link, design, groups)):
            return self
        error = delta_method(self.link, self.values, np.full_like(self.y, step / np.sqrt(12)))[1]
        return replace(self, known_variance=error**2, resolution=step)

    def without_rounding(self) -> Self:
        return replace(self, known_variance=np.zeros_like(self.y)) if self.resolution else self

    @property
    def y(self) -> Floats:
        return self.estimates

    @property
    def variance(self) -> Floats:
        return self.known_variance

    @property
    def values(self) -> Floats:
        return self.link.inverse(self.y)

    @property
    def observed(self) -> tuple[Floats, Floats, Floats]:
        return self.y, self.sampling_variance(None), self.share

    @property
    def fingerprint(self) -> list[Floats]:
        return [self.y, self.y - self.y[0], self.variance, self.share]

    @property
    def has_errors(self) -> bool:
        return len(self.unit_sds) > 0

    @property
    def alone(self) -> bool:
        return not (self.has_errors or self.share.any())

    @property
    def modelled(self) -> np.ndarray:
        return self.share > 0

    @property
    def stated_errors(self) -> Floats:
        return np.sqrt(self.variance) * np.exp(self.link.log_slope(self.y))

    def reported(self, scale: Link, sigma: Floats | None) -> tuple[Floats, Floats]:
        se = np.sqrt(np.maximum(self.sampling_variance(sigma), self.variance)) * np.exp(
            scale.log_slope(self.y)
        )
        return scale.inverse(self.y), np.where(se > 0, se, np.nan)

    def intervals(self) -> Floats:
        se = np.zeros_like(self.y) if self.resolution else np.sqrt(self.variance)
        return self.link.inverse(self.y + special.ndtri([[0.025], [0.5], [0.975]]) * se)

    def imprecision(self, left: Node, table: pd.DataFrame) -> Imprecision | None:
        """A sample size where the formula has one, since an error often depends on its result."""
        given = {key: common_text(node) for key, node in est_arguments(left, None, "")[0].items()}
        errors = np.where(self.modelled, np.nan, np.sqrt(self.variance))
        sizes = size_columns(errors, table) if self.has_errors else ()
        if "n" in given and not self.alone:
            shares = self.share.copy()
            shares[~self.modelled] = self.variance[~self.modelled] / self.unit_sds**2
            return Imprecision(np.sqrt(shares)[:, None], f"I(1 / sqrt({given['n']}))", sizes)
        if not self.has_errors:
            return None
        forms = [errors]
        if self.link is not IDENTITY:
            # The delta method ties the error on one of the two scales to the value.
            forms.append(errors * np.exp(self.link.log_slope(self.y)))
        if sizes:
            counts = table[list(sizes)].to_numpy(dtype=float, na_value=np.nan)
            forms.append(np.sqrt((1 / counts).sum(axis=1)))
        return Imprecision(np.column_stack(forms), error_term(given), sizes)

    def same_results(self, other: Observations) -> bool:
        if not isinstance(other, Estimates) or len(other.y) != len(self.y):
            return False
        return np.allclose(self.values, other.values, rtol=1e-12, atol=0)

    def log_likelihood(self, theta: Floats, sigma: Floats | None = None) -> Floats:
        return NORMAL.logpdf(self.y, theta, np.sqrt(self.sampling_variance(sigma)))

    @property
    def log_jacobian(self) -> Floats:
        return -self.link.log_slope(self.y)

    def sampling_variance(self, sigma: Floats | None, at: Floats | None = None) -> Floats:
        own = self.sharing.own if self.sharing else self.variance
        return own if sigma is None else own + sigma**2 * self.share

    def integrated(
        self, eta: Floats, taus: Floats, weights: Floats, sigma: Floats | None, *, moments: bool
    ) -> RowFit:
        residual, between, sampling = self.y - eta, taus**2, self.sampling_variance(sigma)
        total = between + sampling
        if len(weights) > 1 and not moments:
            return RowFit(_log_mixture(residual, total, weights))
        log_marginal = NORMAL.logpdf(residual, 0.0, np.sqrt(total))
        if not moments:
            return RowFit(log_marginal[0])
        slope, shape = residual / total, log_marginal.shape
        curvature, variance = (np.broadcast_to(v / total, shape) for v in (1, between * sampling))
        fit = RowFit(log_marginal, slope, curvature, between * slope, variance)
        return fit.mixed(weights)

    def added_variance(self, sigma: Floats | None) -> Floats:
        return self.sampling_variance(sigma)

    def scores(self, forecast: Normals, shortened: Normals) -> tuple[Floats, Floats, Floats]:
        (weights, means, sds), y = forecast, self.y[:, None]
        below = np.vecdot(weights, special.ndtr((y - means) / sds))
        return log_sum_exp(np.log(weights) + NORMAL.logpdf(y, means, sds)), below, below

    def scale(self, design: DesignMatrix, *, tame: bool) -> DataScale:
        variance = self.variance if self.has_errors else np.zeros_like(self.y)
        if self.has_errors and self.share.any():
            variance = variance + np.median(self.unit_sds) ** 2 * self.share
        return DataScale.of(self.y, variance, self.link, design, tame=tame)

    def sd_prior(self, seen: DataScale, place: Place) -> Hyperprior:
        if self.has_errors:
            return estimate_priors.with_errors(self.link, seen, place)
        exact = self.alone and not self.resolution
        return estimate_priors.without_errors(self.link, seen.sd, place, exact=exact)

    def sigma_prior(self, seen: DataScale | None = None) -> Hyperprior:
        if self.has_errors:
            return estimate_priors.like_reported(self.unit_sds)
        return estimate_priors.within_studies(self.link, seen.sd if seen else spread_of(self.y))

    @property
    def quantity(self) -> str:
        return self.column or ""

    @property
    def label(self) -> str:
        return "values alone" if self.alone else "estimates with errors"

    @property
    def equation(self) -> str:
        value = f"{self.column or 'y'}[i]"
        if self.link is not IDENTITY:
            value = f"{self.link.name}({value})"
        if self.alone and not self.resolution:
            return f"{value} = theta[i]"
        line = f"{value} ~ Normal(theta[i], se[i])"
        if self.sharing:
            line += f"; the errors {self.sharing.words}"
        if not self.share.any():
            return line
        error = "sigma" if (self.share[self.modelled] == 1).all() else "sigma / sqrt(n[i])"
        return f"{line}, with se[i] = {error} where none is given"

    @property
    def methods(self) -> str:
        if self.alone:
            return "No study gave an error, so the variation between them includes sampling error."
        missing = int(self.modelled.sum())
        rest = f"; the error was modelled for the {missing:,} that gave none" if missing else ""
        if self.sharing:
            rest += f". The errors were taken to {self.sharing.words}"
        return f"Each estimate was taken as normal around its true value, with its own error{rest}."

    @property
    def notes(self) -> list[str]:
        found = list(self.oddities)
        if self.alone:
            found.append(
                "No study gives an error, so tau includes sampling error: the prior is for what "
                "a new study would report."
            )
        if modelled := int(np.count_nonzero(self.share)):
            source = "the other studies' errors" if self.has_errors else "the sample sizes"
            found.append(
                f"{modelled:,} of {counted(len(self.y), 'row')} gave no error. Such rows are kept, "
                f"and their missing error is modelled (sigma) from {source}."
            )
        if self.resolution:
            found.append(
                "Tied values leave no residual, so each value has its rounding error: "
                f"{self.resolution:g} / sqrt(12)."
            )
        return found

    def worth(self, prior: Prior) -> str:
        slope = float(np.exp(self.link.log_slope(prior.distribution.ppf(0.5, self.link))))
        size = prior.effective_sample_size(sigma=slope)
        error = slope / np.sqrt(size)
        said = f"one estimate with a standard error of {figure(error)} {prior.units or ''}".strip()
        if self.has_errors:
            typical = slope**2 * np.median(self.variance[self.variance > 0])
            said += f", or {figure(typical / error**2)} times a typical study here"
        return f"{said} ({size.basis})"

    def family(self, scales: Scales | None) -> BambiFamily:
        parameters = ["mu", "tau", "sigma"] if self.share.any() else ["mu", "tau"]
        distribution = "Normal" if scales is None else "NormalMixture"
        return BambiFamily("estimate", distribution, parameters, "identity")

    def family_arguments(self, given: Mapping[str, Any], scales: Scales | None) -> dict[str, Any]:
        sampling = given["size"] + given.get("sigma", 0) ** 2 * given["share"]
        mu, between = given["mu"], given["tau"] ** 2 + 0 * sampling  # One for each row.
        if scales is None:
            return {"mu": mu, "sigma": (sampling + between) ** 0.5}
        weights, multiples = scales
        sigma = (sampling[..., None] + between[..., None] * multiples**2) ** 0.5
        return {"w": weights, "mu": mu[..., None], "sigma": sigma}

    @property
    def placeholder(self) -> float | None:
        return 0.5 if self.link is IDENTITY or self.alone else None  # Every link takes 0.5.


def _log_mixture(residual: Floats, variances: Floats, weights: Floats) -> Floats:
    """The widest normal comes last, and the others are summed relative to it, without logs."""
    widest = variances[-1]
    terms = (1 / widest - 1 / variances) / 2 * residual**2
    np.exp(np.maximum(terms, -EXP_RANGE, out=terms), out=terms)
    terms *= weights[:, None, None, None] * np.sqrt(widest / variances)
    return np.log(terms.sum(axis=0)) + NORMAL.logpdf(residual, 0.0, np.sqrt(widest))
