"""`metaprior registry`: the commands that show, change and share collections."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import metaprior as mp
from metaprior.cli import flags, output
from metaprior.cli.flags import AsJson, DryRun, FileFlags, Name, RegistryPath, Revision, Text
from metaprior.cli.output import cell_text, print_json, print_table, records, say, say_notes
from metaprior.common.errors import MetapriorError, counted, listed

if TYPE_CHECKING:
    from metaprior.registry.contents import Contents
    from metaprior.registry.draft import Change

QUANTILES = (0.025, 0.5, 0.975)
MOST_ROWS_FITTED = 20_000
"""Past this, showing how the prior moved would take longer than the change."""
ROWS_SHOWN = 200
"""A few screens. `--json` gives them all."""

Ids = Annotated[list[str], Argument(help="The ids of the studies.")]
Message = Annotated[Text, Option("--message", "-m", help="Why, for the log.")]


@dataclass(frozen=True)
class DescriptionFlags:
    message: Message = None
    quantity: Annotated[Text, Option(help="What was measured, in words.")] = None
    units: Annotated[Text, Option(help="The units of the studies, such as cm.")] = None
    formula: Annotated[Text, Option(help="The default formula, like 'est(y, se) ~ 1'.")] = None
    citation: Annotated[Text, Option(help="How to cite the collection.")] = None
    licence: Annotated[Text, Option("--licence", "--license", help="Its terms of use.")] = None
    title: Annotated[Text, Option(help="The collection's title.")] = None


@dataclass(frozen=True)
class EditFlags:
    author: Annotated[Text, Option(help="Who, for the log. By default, your user name.")] = None
    dry_run: DryRun = False
    registry: RegistryPath = None
    as_json: AsJson = False


@flags.with_groups
def add(
    name: Name,
    file: Annotated[Path, Argument(help="A file of studies, or a data package's folder.")],
    about: DescriptionFlags,
    reading: FileFlags,
    edit: EditFlags,
) -> None:
    """Add studies, making the collection if it is new."""
    _edit(mp.Registry.add, edit, name, file, **vars(about), **reading.keywords())


@flags.with_groups
def update(
    name: Name,
    file: Annotated[Path | None, Argument(help="The corrected rows, with their ids.")] = None,
    *,
    about: DescriptionFlags,
    reading: FileFlags,
    edit: EditFlags,
) -> None:
    """Correct or restore studies by id, or change the collection's description."""
    _edit(mp.Registry.update, edit, name, file, **vars(about), **reading.keywords())


@flags.with_groups
def retract(name: Name, ids: Ids, message: Message = None, *, edit: EditFlags) -> None:
    """Withdraw studies. Earlier revisions keep them."""
    _edit(mp.Registry.retract, edit, name, ids, message)


def _edit(method: "Callable[..., Change]", edit: EditFlags, *args: object, **more: object) -> None:
    """Make the change, and report it with how the collection's prior moved."""
    from metaprior.common.number_formats import figure

    registry = mp.Registry(edit.registry)
    change = method(registry, *args, author=edit.author, dry_run=edit.dry_run, **more)
    notes = list(change.notes)
    if change.look_alikes:
        pairs = [f"{new} looks like {old}" for new, old in change.look_alikes]
        notes.append(f"Possible double entry: {listed(pairs)}. All are kept; retract any repeat.")
    priors: dict[str, mp.Prior | None] = {"before": None, "after": None}
    if change:
        after = change.preview or registry.contents(change.collection, change.revision)
        try:
            priors["after"] = _prior(after)
        except MetapriorError as error:
            notes.append(f"The collection's prior is not shown. {error}")
        if priors["after"] and change.revision > 1:
            with suppress(MetapriorError):
                priors["before"] = _prior(registry.contents(change.collection, change.revision - 1))
    say_notes(notes)
    lines, moved = [str(change)], dict.fromkeys(priors)
    for when, prior in priors.items():
        if prior:
            quantiles = prior.ppf(QUANTILES).tolist()
            moved[when] = dict(zip(map(str, QUANTILES), quantiles, strict=True))
            low, median, high = map(figure, quantiles)
            units = f" {prior.units}" if prior.units else ""
            interval = f"95% interval {low} to {high}{units}"
            lines.append(f"Prior {when + ':':8}median {median}{units}, {interval}")
    if edit.as_json:
        fields = {key: value for key, value in vars(change).items() if key != "preview"}
        print_json(fields | {"notes": notes, "prior": moved})
    else:
        say("\n".join(lines))


def _prior(contents: "Contents") -> "mp.Prior":
    """The default prior, if it comes quickly."""
    from metaprior.fishbase.traits import trait_held_by
    from metaprior.formula.syntax import parse
    from metaprior.formula.syntax_tree import callee, walk

    if trait_held_by(contents.name):
        raise MetapriorError("It differs by species; run predict with --species.")
    if not contents.metadata.formula:
        raise MetapriorError("It has no default formula; set one with update --formula.")
    if len(contents.rows) > MOST_ROWS_FITTED:
        raise MetapriorError("It has many rows; run predict to see it.")
    if any(callee(node) == "phylo" for node in walk(parse(contents.metadata.formula).right)):
        raise MetapriorError("Its formula needs a tree; run predict with --tree.")
    model = mp.Model(contents.metadata.formula, contents.table())
    return model.fit(method="quadrature").predict_prior()


def list_collections(registry: RegistryPath = None, as_json: AsJson = False) -> None:
    """List your collections and the bundled ones."""
    table = mp.Registry(registry).collections()
    if as_json:
        print_json(records(table))
    else:
        print_table(table[["name", "studies", "revision", "quantity", "units", "formula"]])


def show(
    name: Name,
    where: flags.WhereFlag = None,
    revision: Revision = None,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show a collection's description and studies."""
    contents = mp.Registry(registry).contents(name, revision)
    table, about = contents.table(flags.grouped(where, "--where")), vars(contents.metadata)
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
    old: Annotated[int | None, Argument(help="By default, the one before NEW.")] = None,
    new: Annotated[int | None, Argument(help="By default, the latest.")] = None,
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
    output.note_rest(table, ROWS_SHOWN)
    if table.empty:
        say("No differences.")


def export(
    name: Name,
    folder: Annotated[Path, Argument(help="The folder to write.")],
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
        verb, studies = "Would write" if dry_run else "Wrote", counted(size, "study", "studies")
        say(f"{verb} {studies} of {contents.name}, revision {contents.revision}, to {folder}.")


def fishbase(
    release: Annotated[Text, flags.flag("YY.MM", "The release, such as 25.04.")] = None,
    source: Annotated[
        Text, flags.flag("FOLDER_OR_URL", "Where the Parquet tables are.", "--from")
    ] = None,
    timeout: Annotated[float, Option(help="Seconds that a server may stay silent.")] = 30,
    dry_run: DryRun = False,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Download FishBase (CC BY-NC) into the registry, or bring it up to a newer release."""
    from metaprior.fishbase.traits import LEFT_OUT

    changes = mp.fishbase.import_release(
        source, release, registry, timeout=timeout, progress=sys.stderr.isatty(), dry_run=dry_run
    )
    say_notes(f"{change.collection}: {note}" for change in changes for note in change.notes)
    if as_json:
        counts = ("added", "changed", "retracted")
        lines = [
            {"collection": change.collection, "revision": change.revision}
            | {key: len(vars(change)[key]) for key in counts}
            for change in changes
        ]
        print_json({"collections": lines, "dry_run": dry_run})
        return
    for change in changes:
        say(str(replace(change, described=()) or change))
    say(f"For the rows left out, and why: metaprior registry show {LEFT_OUT}", err=True)


app = Typer(
    help="Keep, correct and share collections of past studies.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("list")(list_collections)
for command in (show, add, update, retract, log, diff, export, fishbase):
    app.command()(command)
