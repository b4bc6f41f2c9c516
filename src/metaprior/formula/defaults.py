"""TEMPORARY."""

from metaprior.formula.standardised import unit_of  # noqa: F401 TEMPORARY
