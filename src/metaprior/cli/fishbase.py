"""`metaprior registry fishbase`, and the part of `predict` that is about one species."""

import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import metaprior as mp
from metaprior.cli.flags import AsJson, DryRun, RegistryPath, Text, flag
from metaprior.cli.output import print_json, records, say, say_notes
from metaprior.common.errors import MetapriorError, listed

if TYPE_CHECKING:
    from metaprior.registry.contents import Contents


def fishbase(
    release: Annotated[Text, flag("YY.MM", "The release, such as 25.04.")] = None,
    source: Annotated[
        Text, flag("FOLDER_OR_URL", "Where the Parquet tables are.", "--from")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds that a server may stay silent.")] = 30,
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


def is_trait(collection: str) -> bool:
    # Other collections should not pay for the import.
    if not collection.casefold().startswith("fishbase-"):
        return False
    from metaprior.fishbase.traits import find_trait

    return find_trait(collection) is not None


def require_species(collection: str) -> None:
    """A prior for any fish at all is not what the user of a FishBase collection is after."""
    if is_trait(collection):
        raise MetapriorError(
            f'Name the fish, as in: predict {collection} --species "Clupea harengus". For a model '
            "of your own, give --formula."
        )


def reader_for(prior: "mp.Prior") -> "Callable[[mp.Registry, str, int | None], Contents] | None":
    """How to read a species' studies as its model saw them; None for any other prior."""
    if is_trait(prior.sources.collection or "") and "order/family" in str(prior.sources.formula):
        from metaprior.fishbase.stored import placed_contents

        return placed_contents
    return None


def import_remark(prior: "mp.Prior", registry: "mp.Registry", *, same_data: bool) -> str | None:
    """What `verify` adds about a prior that rests on FishBase as an earlier metaprior read it."""
    sources = prior.sources
    if sources.revision is None or not is_trait(sources.collection or ""):
        return None
    from metaprior.fishbase.stored import is_old_import
    from metaprior.fishbase.traits import trait_named
    from metaprior.fishbase.wording import OLD_READING, old_import_note

    trait = trait_named(sources.collection)
    if is_old_import(registry, trait, sources.revision):
        return old_import_note(trait, sources.revision)
    if not same_data and sources.first_format == 1:
        return (
            f"It rests on FishBase as imported by {OLD_READING}. This registry has FishBase with "
            "those faults mended, so predict again."
        )
    return None


def write_species_report(fit: "mp.Fit", prior: "mp.Prior", path: Path) -> None:
    from metaprior.report.page import write_report

    say("Writing the report. Checking thousands of studies takes up to a minute.", err=True)
    tried = [name for name in ("sex", "country", "method") if name in fit.model.data]
    write_report(fit, path, dict(prior.sources.at), prior, tried)


def for_species(
    collection: str, species: str, others: Mapping[str, object], **selection: Any
) -> tuple["mp.Fit", "mp.Prior", dict[str, Any]]:
    """The fit, the prior, and what `--json` says of its basis. `others` are options not allowed."""
    from metaprior.fishbase.stored import OldImportWarning
    from metaprior.fishbase.traits import TRAITS, find_trait

    if find_trait(collection) is None:
        raise MetapriorError(
            f"--species goes with {listed([trait.collection for trait in TRAITS])}. For other "
            "studies, use --where species=NAME or --at species=NAME."
        )
    if given := [flag for flag, value in others.items() if value]:
        raise MetapriorError(
            f"--species uses the validated FishBase model, so it takes no {listed(given)}. "
            "For a model of your own, leave --species out and give --formula."
        )
    # The command prints the prior's notes, which say the same.
    with warnings.catch_warnings(action="ignore", category=OldImportWarning):
        prior = mp.fishbase.prior(species, collection, **selection)
        table = mp.fishbase.table([species], collection, **selection)
        fit = mp.fishbase.fit(species, collection, **selection)
    basis = table.drop(columns=["2.5%", "50%", "97.5%"])
    return fit, prior, records(basis)[0]
