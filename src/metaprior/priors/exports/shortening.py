"""TEMPORARY: the report imports this from here."""

from metaprior.priors.exports.writing import for_export  # noqa: F401 TEMPORARY
