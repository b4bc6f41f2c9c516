"""eDNAjoint, which takes priors for the false-positive probability and the overdispersion."""

import numpy as np
from scipy import special

from metaprior.common.errors import MetapriorError
from metaprior.common.number_formats import figure
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.links import LOG, LOGIT
from metaprior.priors.exports.parameters import Parameter, chosen
from metaprior.priors.exports.writing import as_one, heading, r_vector
from metaprior.priors.operations.approximation import loss_between

# It is the only probability that eDNAjoint takes, so a prior for any probability is meant for it.
P10 = Parameter(
    "p10", "the false-positive probability", r"false|contamination|proportion|probability"
)
PHI = Parameter("phi", "the overdispersion of counts", r"(over)?dispersion")


def ednajoint(prior: BasePrior, name: str | None) -> list[str]:
    wanted = chosen("eDNAjoint", prior, name, (P10, PHI))
    parameter = wanted[0] if len(wanted) == 1 else _by_range(prior)
    return _p10(prior) if parameter is P10 else _phi(prior)


def _by_range(prior: BasePrior) -> Parameter:
    if LOGIT.holds(prior.support()):
        return P10
    if prior.median() < 1 and not prior.distribution.all_of("Gamma"):
        raise MetapriorError(
            "This prior may be for p10 or for phi. Say which, as in 'ednajoint:p10'."
        )
    return PHI


def _phi(prior: BasePrior) -> list[str]:
    gamma, loss = as_one(prior, "Gamma")
    remark = "A Gamma's shape and rate, for joint_model(family = 'negbin', phi_priors = ...)."
    return [*heading("#", prior, loss, remark), f"phi_priors <- {r_vector(*gamma)}"]


def _p10(prior: BasePrior) -> list[str]:
    """eDNAjoint reads a Beta, but uses the lognormal with the same mean and variance."""
    if prior.interval()[1] > 1:
        raise MetapriorError(
            f"p10 is a probability, but this prior's 95% interval reaches "
            f"{figure(prior.interval()[1])}. Write a percentage as a share."
        )
    (mu, sigma), loss = as_one(prior, "LogNormal")
    if min(_beta_like(mu, sigma)) <= 0:
        # The nearest lognormal reaches too high. One with the same 95% interval may not.
        low, high = prior.distribution.ppf([0.025, 0.975], LOG)
        mu, sigma = (low + high) / 2, (high - low) / 2 / special.ndtri(0.975)
        used = Distribution.of(NORMAL, mu, sigma, scale=LOG)
        loss = loss_between(prior.distribution, used, prior.scale)
    beta = _beta_like(mu, sigma)
    if not min(beta) > 0:
        raise MetapriorError(
            "This prior is too wide for eDNAjoint: the lognormal that holds 95% of it has a "
            "variance that no Beta has, and eDNAjoint takes only those. Narrow the prior, or fit "
            "the survey with mp.edna, which takes it as it is."
        )
    remark = (
        "For joint_model(p10_priors = ...). eDNAjoint swaps the Beta that it is given for the "
        "lognormal with the same mean and variance. These numbers are not the prior's own Beta: "
        f"they make that lognormal the prior's, with log(p10) ~ Normal({mu:.4g}, {sigma:.4g})."
    )
    return [*heading("#", prior, loss, remark), f"p10_priors <- {r_vector(*beta)}"]


@np.errstate(all="ignore")
def _beta_like(mu: float, sigma: float) -> tuple[float, float]:
    """The Beta with a lognormal's mean and variance. If there is none, a shape is not above 0."""
    mean = np.exp(mu + sigma**2 / 2)
    size = (1 - mean) / (mean * np.expm1(sigma**2)) - 1
    return mean * size, (1 - mean) * size
