from metaprior.fishbase.notes import OLD_READING, old_import_note  # noqa: F401 TEMPORARY
