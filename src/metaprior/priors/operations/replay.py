from metaprior.priors.replay import replay  # noqa: F401 TEMPORARY
