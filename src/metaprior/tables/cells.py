from metaprior.tables.raw_table import RawTable as Cells  # noqa: F401 TEMPORARY
