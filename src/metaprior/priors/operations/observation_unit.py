"""What one observation of a prior's quantity is: a trial, some exposure or a measurement."""

from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions.families import GAMMA
from metaprior.priors.distributions.links import LOG, LOGIT, link_named
from metaprior.priors.operations.likelihoods import standard
from metaprior.priors.prior import Prior
from metaprior.priors.sources import EXPOSURE, PATIENTS

OBSERVATIONS = "observations"
UNITS = PATIENTS, EXPOSURE, OBSERVATIONS


def unit_of(prior: Prior, sigma: float | None) -> str:
    if sigma is not None or prior.observation_sd is not None:
        return OBSERVATIONS
    if prior.sources.counted == EXPOSURE:
        return EXPOSURE if LOG.holds(prior.support()) else OBSERVATIONS
    if LOGIT.holds(link_named(prior.link).support):
        return PATIENTS
    return EXPOSURE if not prior.sources.formula and all_gamma(prior) else OBSERVATIONS


def all_gamma(prior: Prior) -> bool:
    return all(standard(part).family is GAMMA for part in prior.distribution.parts)


def observation_sd(prior: Prior, sigma: float | None, otherwise: str) -> float:
    sd = prior.observation_sd if sigma is None else sigma
    if sd is None:
        units = prior.units or "natural units"
        raise MetapriorError(
            f"This prior is for a measurement, so pass sigma, the SD of one observation in "
            f"{units}. {otherwise}"
        )
    return sd
