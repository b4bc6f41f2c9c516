from metaprior.priors.elicit import elicit  # noqa: F401 TEMPORARY
