"""The collections that come with metaprior, and their revisions.

A collection's folder is a data package of its latest revision. Each one before is in `earlier/N`,
exactly as it was released, because saved priors name it. Columns may be added, at the end.
"""

from pathlib import Path

from metaprior.registry import package
from metaprior.registry.contents import Contents
from metaprior.registry.draft import Draft, keyed, write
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
    for folder in revisions(store.name):
        release = package.read_package(folder)
        rows, current = keyed(release.rows), store.current(release.columns)
        put = {k: row for k, row in rows.items() if k not in current or current[k].row != row}
        known = {key: past[-1] for key, past in store.past(release.columns, put).items()} | current
        draft = Draft(
            release.metadata,
            release.columns,
            put,
            retract=[version for key, version in current.items() if key not in rows],
            replaced={key: known[key] for key in put if key in known},
        )
        message = package.read_descriptor(folder)["metaprior"].get("message", "Came with metaprior")
        write(store, draft, author="metaprior", action="bundled", message=message)
