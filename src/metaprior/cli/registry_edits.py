"""The commands that change a collection, and their account of how its prior moved."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metaprior.cli.options import (
    AsJson,
    Columns,
    DecimalMark,
    Encoding,
    Header,
    Missing,
    Pooled,
    RegistryPath,
    Sep,
    Sheet,
    print_json,
    reading,
    say,
)
from metaprior.common.errors import MetapriorError, listed

if TYPE_CHECKING:
    from metaprior.priors.prior import Prior
    from metaprior.registry.contents import Contents
    from metaprior.registry.draft import Change
    from metaprior.registry.registry import Registry

QUANTILES = (0.025, 0.5, 0.975)
MOST_ROWS_FITTED = 20_000
"""Past this, showing how the prior moved would take longer than the change."""

Name = Annotated[str, typer.Argument(help="The collection.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the result, and write nothing.")]
Message = Annotated[str | None, typer.Option("--message", "-m", help="Why, for the log.")]
Author = Annotated[str | None, typer.Option(help="Who, for the log. By default, your user name.")]
Quantity = Annotated[str | None, typer.Option(help="What was measured, in words.")]
Units = Annotated[str | None, typer.Option(help="The units of the studies, such as cm.")]
Formula = Annotated[str | None, typer.Option(help="The default formula, like 'est(y, se) ~ 1'.")]
Citation = Annotated[str | None, typer.Option(help="How to cite the collection.")]
Licence = Annotated[str | None, typer.Option("--licence", "--license", help="Its terms of use.")]
Title = Annotated[str | None, typer.Option(help="The collection's title.")]
READING = ("sheet", "header", "sep", "encoding", "decimal", "missing", "columns", "pooled")
FILE_HELP = "A file of studies, or a data package's folder."


def add(
    name: Name,
    file: Annotated[Path, typer.Argument(help=FILE_HELP)],
    message: Message = None,
    quantity: Quantity = None,
    units: Units = None,
    formula: Formula = None,
    citation: Citation = None,
    licence: Licence = None,
    title: Title = None,
    sheet: Sheet = None,
    header: Header = None,
    sep: Sep = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    missing: Missing = None,
    columns: Columns = None,
    pooled: Pooled = None,
    author: Author = None,
    dry_run: DryRun = False,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Add studies, making the collection if it is new."""
    _edit("add", **locals())


def update(
    name: Name,
    file: Annotated[Path | None, typer.Argument(help="The corrected rows, with their ids.")] = None,
    message: Message = None,
    quantity: Quantity = None,
    units: Units = None,
    formula: Formula = None,
    citation: Citation = None,
    licence: Licence = None,
    title: Title = None,
    sheet: Sheet = None,
    header: Header = None,
    sep: Sep = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    missing: Missing = None,
    columns: Columns = None,
    pooled: Pooled = None,
    author: Author = None,
    dry_run: DryRun = False,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Correct or restore studies by id, or change the collection's description."""
    _edit("update", **locals())


def retract(
    name: Name,
    ids: Annotated[list[str], typer.Argument(help="The ids of the studies.")],
    message: Message = None,
    author: Author = None,
    dry_run: DryRun = False,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Withdraw studies. Earlier revisions keep them."""
    opened = open_registry(registry)
    _report(opened, opened.retract(name, ids, message, author=author, dry_run=dry_run), as_json)


def open_registry(path: Path | None) -> Registry:
    from metaprior.registry.registry import Registry

    return Registry(path)


def _edit(
    action: str,
    file: Path | None,
    registry: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    how = reading(**{key: arguments.pop(key) for key in READING})
    opened = open_registry(registry)
    _report(opened, getattr(opened, action)(table=file, **how, **arguments), as_json)


def _report(registry: Registry, change: Change, as_json: bool) -> None:
    notes = list(change.notes)
    if change.look_alikes:
        pairs = [f"{new} looks like {old}" for new, old in change.look_alikes]
        notes.append(f"Possible double entry: {listed(pairs)}. All are kept; retract any repeat.")
    priors: dict[str, Prior | None] = {"before": None, "after": None}
    if change:
        after = change.preview or registry.contents(change.collection, change.revision)
        try:
            priors["after"] = _prior(after)
        except MetapriorError as error:
            notes.append(f"The collection's prior is not shown. {error}")
        if priors["after"] and change.revision > 1:
            with suppress(MetapriorError):
                priors["before"] = _prior(registry.contents(change.collection, change.revision - 1))
    for note in notes:
        say(f"Note: {note}", err=True)
    if as_json:
        fields = {key: value for key, value in vars(change).items() if key != "preview"}
        moved = {when: prior and _quantiles(prior) for when, prior in priors.items()}
        print_json(fields | {"notes": notes, "prior": moved})
        return
    say(str(change))
    for when, prior in priors.items():
        if prior:
            say(f"Prior {when + ':':8}{_summary(prior)}")


def _prior(contents: Contents) -> Prior:
    """The default prior, if it comes quickly."""
    from metaprior.cli.fishbase import is_trait
    from metaprior.model import Model

    if is_trait(contents.name):
        raise MetapriorError("It differs by species; run predict with --species.")
    if not contents.metadata.formula:
        raise MetapriorError("It has no default formula; set one with update --formula.")
    if len(contents.rows) > MOST_ROWS_FITTED:
        raise MetapriorError("It has many rows; run predict to see it.")
    model = Model(contents.metadata.formula, contents.table())
    return model.fit(method="quadrature").predict_prior()


def _quantiles(prior: Prior) -> dict[str, float]:
    return {str(q): float(value) for q, value in zip(QUANTILES, prior.ppf(QUANTILES), strict=True)}


def _summary(prior: Prior) -> str:
    from metaprior.priors.distributions.text import figure

    low, median, high = (figure(value) for value in prior.ppf(QUANTILES))
    units = f" {prior.units}" if prior.units else ""
    return f"median {median}{units}, 95% interval {low} to {high}{units}"
