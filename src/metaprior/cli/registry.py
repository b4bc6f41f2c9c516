"""`metaprior registry`: the commands that read it, and the table of all its commands."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metaprior.cli import registry_edits
from metaprior.cli.options import AsJson, RegistryPath, Revision, Where, grouped, print_json, say
from metaprior.cli.registry_edits import DryRun, Name, open_registry
from metaprior.common.errors import counted

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 200

app = typer.Typer(
    help="Keep, correct and share collections of past studies.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("list")
def list_collections(registry: RegistryPath = None, as_json: AsJson = False) -> None:
    """List your collections and the bundled ones."""
    table = open_registry(registry).collections()
    if as_json:
        print_json(_records(table))
    else:
        _print_table(table[["name", "studies", "revision", "quantity", "units", "formula"]])


@app.command()
def show(
    name: Name,
    where: Where = None,
    revision: Revision = None,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show a collection's description and studies."""
    contents = open_registry(registry).contents(name, revision)
    table, about = contents.table(grouped(where, "--where")), vars(contents.metadata)
    if as_json:
        head = {"name": contents.name, "revision": contents.revision, "studies": len(table)}
        print_json(head | about | {"rows": _records(table)})
        return
    say(f"{contents.name}, revision {contents.revision}: {counted(len(table), 'study', 'studies')}")
    say("".join(f"{key + ':':13}{value}\n" for key, value in about.items() if value))
    _print_table(table, ROWS_SHOWN)


app.command()(registry_edits.add)
app.command()(registry_edits.update)
app.command()(registry_edits.retract)


@app.command()
def log(name: Name, registry: RegistryPath = None, as_json: AsJson = False) -> None:
    """List a collection's revisions."""
    table = open_registry(registry).log(name)
    if as_json:
        print_json(_records(table))
    else:
        _print_table(table[[*table.columns.drop("message"), "message"]])


@app.command()
def diff(
    name: Name,
    old: Annotated[int | None, typer.Argument(help="By default, the one before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(help="By default, the latest.")] = None,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed between two revisions."""
    table = open_registry(registry).diff(name, old, new)
    if as_json:
        print_json(_records(table))
        return
    for line in table.head(ROWS_SHOWN).itertuples():
        if line.column is None:
            cells = (line.before or line.after or {}).items()
            detail = ", ".join(f"{column}={_shown(cell)}" for column, cell in cells)
        else:
            before, after = (_shown(cell) or "(blank)" for cell in (line.before, line.after))
            detail = f"{line.column}: {before} -> {after}"
        say(f"{line.change:10} {_shown(line.id) + '  ' if line.id else ''}{detail}")
    _note_rest(table, ROWS_SHOWN)
    if table.empty:
        say("No differences.")


@app.command()
def export(
    name: Name,
    folder: Annotated[Path, typer.Argument(help="The folder to write.")],
    revision: Revision = None,
    dry_run: DryRun = False,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Write a collection as a Frictionless data package, to share through git or Zenodo."""
    opened = open_registry(registry)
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


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.10g}"
    return "" if cell is None else " ".join(str(cell).split())


def _print_table(table: pd.DataFrame, most: int | None = None) -> None:
    from rich.cells import cell_len

    rows = [table.columns, *(row.values() for row in _records(table.iloc[:most]))]
    lines = [list(map(_shown, row)) for row in rows]
    # One long remark should not push the other rows' cells off the screen.
    widths = [min(40, max(map(cell_len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True))
        say("  ".join(padded).rstrip())
    _note_rest(table, most or len(table))


def _note_rest(table: pd.DataFrame, shown: int) -> None:
    if len(table) > shown:
        say(f"{len(table) - shown:,} more lines are not shown; --json gives all.", err=True)
