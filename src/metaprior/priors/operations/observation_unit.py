"""What one observation of a prior's quantity is: a trial, some exposure or a measurement."""

from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.families import GAMMA
from metaprior.priors.distributions.links import LOG, LOGIT
from metaprior.priors.sources import EXPOSURE, PATIENTS

OBSERVATIONS = "observations"
UNITS = PATIENTS, EXPOSURE, OBSERVATIONS


def unit_of(prior: BasePrior, sigma: float | None) -> str:
    if sigma is not None or prior.observation_sd is not None:
        return OBSERVATIONS
    if prior.observation_unit == EXPOSURE:
        return EXPOSURE if LOG.holds(prior.support()) else OBSERVATIONS
    if LOGIT.holds(prior.scale.support):
        return PATIENTS
    return EXPOSURE if not prior.sources.formula and all_gamma(prior) else OBSERVATIONS


def all_gamma(prior: BasePrior) -> bool:
    return all(part.conjugate_form().family is GAMMA for part in prior.distribution.parts)


def observation_sd(prior: BasePrior, sigma: float | None, otherwise: str) -> float:
    sd = prior.observation_sd if sigma is None else sigma
    if sd is None:
        units = prior.units or "natural units"
        raise MetapriorError(
            f"This prior is for a measurement, so pass sigma, the SD of one observation in "
            f"{units}. {otherwise}"
        )
    return sd
