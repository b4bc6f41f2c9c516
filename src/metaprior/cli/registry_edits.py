"""The commands that change a collection, and their account of how its prior moved."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import metaprior as mp
from metaprior.cli.flags import AsJson, DryRun, FileFlags, Name, RegistryPath, Text, with_groups
from metaprior.cli.output import print_json, say, say_notes
from metaprior.common.errors import MetapriorError, listed

if TYPE_CHECKING:
    from metaprior.registry.contents import Contents
    from metaprior.registry.draft import Change

QUANTILES = (0.025, 0.5, 0.975)
MOST_ROWS_FITTED = 20_000
"""Past this, showing how the prior moved would take longer than the change."""

Message = Annotated[Text, typer.Option("--message", "-m", help="Why, for the log.")]


@dataclass(frozen=True)
class DescriptionFlags:
    message: Message = None
    quantity: Annotated[Text, typer.Option(help="What was measured, in words.")] = None
    units: Annotated[Text, typer.Option(help="The units of the studies, such as cm.")] = None
    formula: Annotated[Text, typer.Option(help="The default formula, like 'est(y, se) ~ 1'.")] = (
        None
    )
    citation: Annotated[Text, typer.Option(help="How to cite the collection.")] = None
    licence: Annotated[Text, typer.Option("--licence", "--license", help="Its terms of use.")] = (
        None
    )
    title: Annotated[Text, typer.Option(help="The collection's title.")] = None


@dataclass(frozen=True)
class EditFlags:
    author: Annotated[Text, typer.Option(help="Who, for the log. By default, your user name.")] = (
        None
    )
    dry_run: DryRun = False
    registry: RegistryPath = None
    as_json: AsJson = False


@with_groups
def add(
    name: Name,
    file: Annotated[Path, typer.Argument(help="A file of studies, or a data package's folder.")],
    about: DescriptionFlags,
    reading: FileFlags,
    edit: EditFlags,
) -> None:
    """Add studies, making the collection if it is new."""
    _edit(mp.Registry.add, edit, name, file, **vars(about), **reading.keywords())


@with_groups
def update(
    name: Name,
    file: Annotated[Path | None, typer.Argument(help="The corrected rows, with their ids.")] = None,
    *,
    about: DescriptionFlags,
    reading: FileFlags,
    edit: EditFlags,
) -> None:
    """Correct or restore studies by id, or change the collection's description."""
    _edit(mp.Registry.update, edit, name, file, **vars(about), **reading.keywords())


@with_groups
def retract(
    name: Name,
    ids: Annotated[list[str], typer.Argument(help="The ids of the studies.")],
    message: Message = None,
    *,
    edit: EditFlags,
) -> None:
    """Withdraw studies. Earlier revisions keep them."""
    _edit(mp.Registry.retract, edit, name, ids, message)


def _edit(method: "Callable[..., Change]", flags: EditFlags, *args: object, **more: object) -> None:
    """Make the change, and report it."""
    registry = mp.Registry(flags.registry)
    change = method(registry, *args, author=flags.author, dry_run=flags.dry_run, **more)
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
    if flags.as_json:
        fields = {key: value for key, value in vars(change).items() if key != "preview"}
        moved = {when: prior and _quantiles(prior) for when, prior in priors.items()}
        print_json(fields | {"notes": notes, "prior": moved})
        return
    say(str(change))
    for when, prior in priors.items():
        if prior:
            say(f"Prior {when + ':':8}{_summary(prior)}")


def _prior(contents: "Contents") -> "mp.Prior":
    """The default prior, if it comes quickly."""
    from metaprior.fishbase.traits import trait_held_by

    if trait_held_by(contents.name):
        raise MetapriorError("It differs by species; run predict with --species.")
    if not contents.metadata.formula:
        raise MetapriorError("It has no default formula; set one with update --formula.")
    if len(contents.rows) > MOST_ROWS_FITTED:
        raise MetapriorError("It has many rows; run predict to see it.")
    model = mp.Model(contents.metadata.formula, contents.table())
    return model.fit(method="quadrature").predict_prior()


def _quantiles(prior: "mp.Prior") -> dict[str, float]:
    return {str(q): float(value) for q, value in zip(QUANTILES, prior.ppf(QUANTILES), strict=True)}


def _summary(prior: "mp.Prior") -> str:
    from metaprior.common.number_formats import figure

    low, median, high = (figure(value) for value in prior.ppf(QUANTILES))
    units = f" {prior.units}" if prior.units else ""
    return f"median {median}{units}, 95% interval {low} to {high}{units}"
