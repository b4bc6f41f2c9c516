"""`metaprior registry fishbase`, and the part of `predict` that is about one species."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import metaprior as mp
from metaprior.cli.flags import AsJson, DryRun, RegistryPath, Text, flag
from metaprior.cli.output import print_json, records, say, say_notes
from metaprior.common.errors import MetapriorError, listed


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


def require_species(collection: str) -> None:
    """A prior for any fish at all is not what the user of a FishBase collection is after."""
    from metaprior.fishbase.traits import trait_held_by

    if trait_held_by(collection):
        raise MetapriorError(
            f'Name the fish, as in: predict {collection} --species "Clupea harengus". For a model '
            "of your own, give --formula."
        )


def write_species_report(fit: "mp.Fit", prior: "mp.Prior", path: Path) -> None:
    from metaprior.report.page import write_report

    say("Writing the report. Checking thousands of studies takes up to a minute.", err=True)
    tried = [name for name in ("sex", "country", "method") if name in fit.model.data]
    write_report(fit, path, dict(prior.sources.at), prior, tried)


def for_species(
    collection: str, species: str, others: Mapping[str, object], **selection: Any
) -> tuple["mp.Fit", "mp.Prior", dict[str, Any]]:
    """The fit, the prior, and what `--json` says of its basis. `others` are options not allowed."""
    from metaprior.fishbase.from_registry import OldImportWarning
    from metaprior.fishbase.traits import TRAITS, find_trait

    if find_trait(collection) is None:
        raise MetapriorError(
            f"--species goes with {listed([trait.collection for trait in TRAITS])}. For other "
            "studies, use --where species=NAME or --at species=NAME."
        )
    if given := [name for name, value in others.items() if value]:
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
