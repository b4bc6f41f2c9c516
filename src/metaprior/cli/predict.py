"""`metaprior predict`: from a collection or a file to the prior for the next study."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from metaprior.cli.fishbase import for_species, require_species, write_species_report
from metaprior.cli.options import (
    AsJson,
    Columns,
    DecimalMark,
    Encoding,
    Header,
    Missing,
    Pooled,
    RegistryPath,
    Revision,
    Sep,
    Sheet,
    Where,
    assigned,
    grouped,
    print_json,
    reading,
    say,
    text_option,
)
from metaprior.cli.suggest import without_formula
from metaprior.common import files
from metaprior.common.errors import MetapriorError

if TYPE_CHECKING:
    from metaprior.model import Model

FILE_ENDINGS = (
    *(".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"),
    *(".dta", ".sav", ".zsav", ".rds", ".rda", ".rdata"),
)


def predict(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A collection's name, or a file of studies.")],
    formula: Annotated[
        str | None,
        text_option("--formula", "F", "Such as 'est(y, se) ~ 1'. By default the collection's own."),
    ] = None,
    where: Where = None,
    at: Annotated[
        list[str] | None,
        text_option("--at", "COL=VALUE", "The new study's moderator or known group."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        text_option("--prior", "NAME=TEXT", "A prior, such as 'tau=HalfNormal(0.5)'."),
    ] = None,
    species: Annotated[
        str | None, text_option("--species", "NAME", "The species, for a FishBase collection.")
    ] = None,
    link: Annotated[
        str | None, text_option("--link", "LINK", "cloglog or probit, for p(events, n).")
    ] = None,
    units: Annotated[
        str | None, text_option("--units", "TEXT", "The units of a file's quantity.")
    ] = None,
    heterogeneity: Annotated[
        Literal["normal", "student_t"], typer.Option(help="student_t tames a wild study.")
    ] = "normal",
    method: Annotated[
        Literal["auto", "quadrature", "nuts"], typer.Option(help="The engine.")
    ] = "auto",
    seed: Annotated[int, typer.Option(help="For NUTS.")] = 0,
    as_json: AsJson = False,
    target: Annotated[
        str | None,
        text_option(
            "--as", "TARGET", "Print the prior for stan, brms, jags, rbest, jabba and others."
        ),
    ] = None,
    save: Annotated[Path | None, text_option("--save", "FILE", "Save the prior as JSON.")] = None,
    report: Annotated[
        Path | None, text_option("--report", "FILE.html", "Write a report for a reviewer.")
    ] = None,
    sheet: Sheet = None,
    header: Header = None,
    sep: Sep = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    missing: Missing = None,
    columns: Columns = None,
    pooled: Pooled = None,
    revision: Revision = None,
    registry: RegistryPath = None,
) -> None:
    """Give the prior for the next study."""
    from metaprior.cli import result

    for output, kind in ((save, files.SAVED_PRIOR), (report, files.REPORT)):
        if output:
            files.require_writable(output, kind)
    if save and report and files.expanded(save).resolve() == files.expanded(report).resolve():
        raise MetapriorError(f"--save and --report both name {save}. Give each a file of its own.")
    options = {
        "priors": assigned(prior, "--prior"),
        "link": link,
        "units": units,
        "heterogeneity": heterogeneity,
    }
    how = reading(sheet, header, sep, encoding, decimal, missing, columns, pooled)
    chosen = grouped(where, "--where")
    new_study: dict[str, Any] = assigned(at, "--at")
    basis: dict[str, Any] = {}
    # The sampler's progress is no part of the result.
    with redirect_stdout(sys.stderr):
        if species is None:
            if not (formula or new_study):
                require_species(source)
            model = _model(context, source, formula, chosen, how, revision, registry, options)
            fit = model.fit(method, seed, progress=sys.stderr.isatty())
            predicted = fit.predict_prior(new_study)
        else:
            others: dict[str, Any] = {"--formula": formula, "--at": at, "--prior": prior}
            others |= {"--link": link, "--units": units} | {f"--{name}": True for name in how}
            changed = {"--heterogeneity": heterogeneity != "normal", "--method": method != "auto"}
            fit, predicted, basis = for_species(
                source,
                species,
                others | changed,
                registry=registry,
                where=chosen,
                revision=revision,
            )
    notes = list(predicted.notes)
    exported = predicted.export(target) if target else None
    if save:
        predicted.save(save)
    if report and species:
        write_species_report(fit, predicted, report)
    elif report:
        fit.report(report, at=new_study)
    if as_json:
        print_json(
            result.as_object(fit, predicted) | basis | ({"export": exported} if target else {})
        )
    elif exported:
        say(exported)
        notes += result.findings(fit)
    else:
        # A species' first note, on its own studies and its relatives, is part of the result.
        say(result.as_text(fit, predicted, basis=[notes.pop(0)] if basis else []))
    for note in dict.fromkeys(notes):
        say(f"Note: {note}", err=True)


def _model(
    context: typer.Context,
    source: str,
    formula: str | None,
    where: dict[str, list[str]],
    how: dict[str, Any],
    revision: int | None,
    registry: Path | None,
    options: dict[str, Any],
) -> "Model":
    path = Path(source)
    if path.suffix.lower() not in FILE_ENDINGS and not os.path.isfile(path) and path.name == source:
        from metaprior.registry.registry import Registry

        if how:
            raise MetapriorError(f"--{next(iter(how))} is for a file, not a collection.")
        return Registry(registry).model(
            source, where, formula=formula, revision=revision, **options
        )
    from metaprior.model import Model
    from metaprior.tables.read import read_studies
    from metaprior.tables.select import select

    if revision is not None:
        raise MetapriorError("--revision is for a collection, not a file.")
    table = select(read_studies(path, **how), where)
    if formula is None:
        raise MetapriorError(without_formula(table, context))
    return Model(formula, table, **options)
