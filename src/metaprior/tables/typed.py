from metaprior.tables.column_types import as_text  # noqa: F401 TEMPORARY
