"""`metaprior predict`: from a collection or a file to the prior for the next study."""

import os
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

import metaprior as mp
from metaprior.cli import flags
from metaprior.cli.flags import Text, Texts, assigned, flag, grouped
from metaprior.cli.output import print_json, records, say, say_notes
from metaprior.common import files
from metaprior.common.errors import MetapriorError, listed

FILE_ENDINGS = (
    *(".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"),
    *(".dta", ".sav", ".zsav", ".rds", ".rda", ".rdata"),
)


@flags.with_groups
def predict(
    context: Context,
    source: Annotated[str, Argument(help="A collection's name, or a file of studies.")],
    formula: Annotated[
        Text, flag("F", "Such as 'est(y, se) ~ 1'. By default the collection's own.")
    ] = None,
    where: flags.WhereFlag = None,
    at: Annotated[Texts, flag("COL=VALUE", "The new study's moderator or known group.")] = None,
    prior: Annotated[Texts, flag("NAME=TEXT", "A prior, such as 'tau=HalfNormal(0.5)'.")] = None,
    species: Annotated[Text, flag("NAME", "The species, for a FishBase collection.")] = None,
    link: Annotated[Text, flag("LINK", "cloglog or probit, for p(events, n).")] = None,
    units: Annotated[Text, flag("TEXT", "The units of a file's quantity.")] = None,
    heterogeneity: Annotated[
        Literal["normal", "student_t"], Option(help="student_t tames a wild study.")
    ] = "normal",
    method: Annotated[Literal["auto", "quadrature", "nuts"], Option(help="The engine.")] = "auto",
    seed: Annotated[int, Option(help="For NUTS.")] = 0,
    as_json: flags.AsJson = False,
    target: Annotated[
        Text,
        flag("TARGET", "Print the prior for stan, brms, jags, rbest, jabba and others.", "--as"),
    ] = None,
    save: Annotated[Path | None, flag("FILE", "Save the prior as JSON.")] = None,
    report: Annotated[Path | None, flag("FILE.html", "Write a report for a reviewer.")] = None,
    *,
    correlation: flags.CorrelationFlags,
    reading: flags.FileFlags,
    revision: flags.Revision = None,
    registry: flags.RegistryPath = None,
) -> None:
    """Give the prior for the next study."""
    from metaprior.cli import result
    from metaprior.cli.missing_formula import without_formula
    from metaprior.registry.selected_covariance import selected_covariance
    from metaprior.tables.select import select

    for output, kind in ((save, files.SAVED_PRIOR), (report, files.REPORT)):
        if output:
            files.require_writable(output, kind)
    if save and report and files.expanded(save).resolve() == files.expanded(report).resolve():
        raise MetapriorError(f"--save and --report both name {save}. Give each a file of its own.")
    options: dict[str, Any] = {"link": link, "units": units, "heterogeneity": heterogeneity}
    options["priors"] = assigned(prior, "--prior")
    how = reading.keywords()
    chosen = grouped(where, "--where")
    new_study: dict[str, Any] = assigned(at, "--at")
    basis: dict[str, Any] = {}
    # The sampler's progress is no part of the result.
    with redirect_stdout(sys.stderr):
        if species is None:
            if not (formula or new_study):
                _refuse_fishbase(source)
            options |= correlation.keywords()
            if _is_file(source):
                if revision is not None:
                    raise MetapriorError("--revision is for a collection, not a file.")
                whole = mp.read_studies(Path(source), **how)
                table = select(whole, chosen)
                if formula is None:
                    raise MetapriorError(without_formula(table, context))
                options["covariance"] = selected_covariance(options["covariance"], whole, chosen)
                model = mp.Model(formula, table, **options)
            elif how:
                raise MetapriorError(f"--{next(iter(how))} is for a file, not a collection.")
            else:
                opened = mp.Registry(registry)
                model = opened.model(source, chosen, formula=formula, revision=revision, **options)
            fit = model.fit(method, seed, progress=sys.stderr.isatty())
            predicted = fit.predict_prior(new_study)
        else:
            others: dict[str, Any] = {"--formula": formula, "--at": at, "--prior": prior}
            others |= {"--link": link, "--units": units} | {f"--{name}": True for name in how}
            others |= {f"--{name}": file for name, file in vars(correlation).items()}
            changed = {"--heterogeneity": heterogeneity != "normal", "--method": method != "auto"}
            selection = {"registry": registry, "where": chosen, "revision": revision}
            fit, predicted, basis = _for_species(source, species, others | changed, **selection)
    notes = list(predicted.notes)
    exported = predicted.export(target) if target else None
    if save:
        predicted.save(save)
    if report and species:
        from metaprior.report.page import write_report

        say("Writing the report. Checking thousands of studies takes up to a minute.", err=True)
        tried = [name for name in ("sex", "country", "method") if name in fit.model.data]
        write_report(fit, report, dict(predicted.sources.at), predicted, tried)
    elif report:
        fit.report(report, at=new_study)
    if as_json:
        export = {"export": exported} if target else {}
        print_json(result.as_object(fit, predicted) | basis | export)
    elif exported:
        say(exported)
        notes += result.findings(fit)
    else:
        # A species' first note, on its own studies and its relatives, is part of the result.
        say(result.as_text(fit, predicted, basis=[notes.pop(0)] if basis else []))
    say_notes(dict.fromkeys(notes))


def _is_file(source: str) -> bool:
    """Anything but a bare name that no file has, which is a collection's."""
    path = Path(source)
    return path.suffix.lower() in FILE_ENDINGS or os.path.isfile(path) or path.name != source


def _refuse_fishbase(collection: str) -> None:
    """A prior for any fish at all is not what the user of a FishBase collection is after."""
    from metaprior.fishbase.traits import trait_held_by

    if trait_held_by(collection):
        raise MetapriorError(
            f'Name the fish, as in: predict {collection} --species "Clupea harengus". For a model '
            "of your own, give --formula."
        )


def _for_species(
    collection: str, species: str, others: dict[str, Any], **selection: Any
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
    return fit, prior, records(table.drop(columns=["2.5%", "50%", "97.5%"]))[0]
