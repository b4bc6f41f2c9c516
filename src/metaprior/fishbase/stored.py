from metaprior.fishbase.from_registry import OldImportWarning, _as_of, _is_old  # noqa: F401 TEMPORARY
from metaprior.fishbase.from_registry import _placed_contents as placed_contents  # noqa: F401 TEMPORARY


def is_old_import(registry, trait, revision):  # type: ignore[no-untyped-def]  # TEMPORARY
    name = "fishbase-species"
    return _is_old(registry.contents(name, _as_of(registry, name, trait, revision)).columns)
