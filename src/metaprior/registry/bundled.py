"""The collections that come with metaprior, and their revisions.

A collection's folder is a data package of its latest revision. Each one before is in `earlier/N`,
exactly as it was released, because saved priors name it. Columns may be added, at the end.
"""

from pathlib import Path

from metaprior.registry import package
from metaprior.registry.contents import Contents
from metaprior.registry.edits import mirroring
from metaprior.registry.store import Store


def folders() -> dict[str, Path]:
    """The folder of each collection, by name."""
    source = Path(__file__).parents[1]
    root = source / "bundled" if (source / "bundled").is_dir() else source.parents[1] / "registry"
    return {path.parent.name: path.parent for path in sorted(root.glob(f"*/{package.DESCRIPTOR}"))}


def revisions(name: str) -> list[Path]:
    """The package of each revision, from the first. A name that is not bundled has none."""
    folder = folders().get(name)
    if folder is None:
        return []
    return [*sorted(folder.glob("earlier/*/"), key=lambda path: int(path.name)), folder]


def contents(name: str, revision: int) -> Contents:
    return package.read_package(revisions(name)[revision - 1])


def copy_into(store: Store) -> None:
    """Write every revision into a store that has none."""
    for number, folder in enumerate(revisions(store.name), 1):
        release = package.read_package(folder)
        draft = mirroring(store, release.rows, release.columns, release.metadata, range(number))
        message = package.read_descriptor(folder)["metaprior"].get("message", "Came with metaprior")
        store.append(draft, author="metaprior", action="bundled", message=message)
