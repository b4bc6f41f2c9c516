"""TEMPORARY."""

from metaprior.formula.observations.estimates import Estimates  # noqa: F401 TEMPORARY
from metaprior.formula.observations.left_sides import read_response  # noqa: F401 TEMPORARY
