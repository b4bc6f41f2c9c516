"""The commands of `metaprior registry` that only read it."""

from pathlib import Path
from typing import Annotated

import typer

import metaprior as mp
from metaprior.cli.flags import AsJson, DryRun, Name, RegistryPath, Revision, Where, grouped
from metaprior.cli.output import cell_text, note_rest, print_json, print_table, records, say
from metaprior.common.errors import counted

ROWS_SHOWN = 200
"""A few screens. `--json` gives them all."""


def list_collections(registry: RegistryPath = None, as_json: AsJson = False) -> None:
    """List your collections and the bundled ones."""
    table = mp.Registry(registry).collections()
    if as_json:
        print_json(records(table))
    else:
        print_table(table[["name", "studies", "revision", "quantity", "units", "formula"]])


def show(
    name: Name,
    where: Where = None,
    revision: Revision = None,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show a collection's description and studies."""
    contents = mp.Registry(registry).contents(name, revision)
    table, about = contents.table(grouped(where, "--where")), vars(contents.metadata)
    if as_json:
        head = {"name": contents.name, "revision": contents.revision, "studies": len(table)}
        print_json(head | about | {"rows": records(table)})
        return
    say(f"{contents.name}, revision {contents.revision}: {counted(len(table), 'study', 'studies')}")
    say("".join(f"{key + ':':13}{value}\n" for key, value in about.items() if value))
    print_table(table, ROWS_SHOWN)


def log(name: Name, registry: RegistryPath = None, as_json: AsJson = False) -> None:
    """List a collection's revisions."""
    table = mp.Registry(registry).log(name)
    if as_json:
        print_json(records(table))
    else:
        print_table(table[[*table.columns.drop("message"), "message"]])


def diff(
    name: Name,
    old: Annotated[int | None, typer.Argument(help="By default, the one before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(help="By default, the latest.")] = None,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed between two revisions."""
    table = mp.Registry(registry).diff(name, old, new)
    if as_json:
        print_json(records(table))
        return
    for line in table.head(ROWS_SHOWN).itertuples():
        if line.column is None:
            cells = (line.before or line.after or {}).items()
            detail = ", ".join(f"{column}={cell_text(cell)}" for column, cell in cells)
        else:
            before, after = (cell_text(cell) or "(blank)" for cell in (line.before, line.after))
            detail = f"{line.column}: {before} -> {after}"
        say(f"{line.change:10} {cell_text(line.id) + '  ' if line.id else ''}{detail}")
    note_rest(table, ROWS_SHOWN)
    if table.empty:
        say("No differences.")


def export(
    name: Name,
    folder: Annotated[Path, typer.Argument(help="The folder to write.")],
    revision: Revision = None,
    dry_run: DryRun = False,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Write a collection as a Frictionless data package, to share through git or Zenodo."""
    opened = mp.Registry(registry)
    contents = opened.contents(name, revision)
    opened.export(name, folder, contents.revision, dry_run=dry_run)
    size = len(contents.rows)
    if as_json:
        head = {"collection": contents.name, "revision": contents.revision, "studies": size}
        print_json(head | {"folder": str(folder), "dry_run": dry_run})
    else:
        say(
            f"{'Would write' if dry_run else 'Wrote'} {counted(size, 'study', 'studies')} of "
            f"{contents.name}, revision {contents.revision}, to {folder}."
        )
