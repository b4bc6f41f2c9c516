"""TEMPORARY: planning imports these from here."""

from metaprior.priors.base import observation_sd, unit_of  # noqa: F401 TEMPORARY
from metaprior.priors.sources import OBSERVATIONS  # noqa: F401 TEMPORARY
