from metaprior.user_registry import Registry  # noqa: F401 TEMPORARY
