"""`metaprior verify`: does a saved prior still follow from its studies?"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import metaprior as mp
from metaprior.cli.flags import (
    AsJson,
    CorrelationFlags,
    FileFlags,
    RegistryPath,
    WhereFlag,
    grouped,
    with_groups,
)
from metaprior.cli.output import print_json, say
from metaprior.common.errors import counted, listed

if TYPE_CHECKING:
    from metaprior.registry.verification import Verdict


@with_groups
def verify(
    file: Annotated[Path, typer.Argument(help="A prior saved with --save or prior.save().")],
    data: Annotated[
        Path | None, typer.Option(help="The studies, for a prior that was made from a file.")
    ] = None,
    where: WhereFlag = None,
    *,
    correlation: CorrelationFlags,
    reading: FileFlags,
    registry: RegistryPath = None,
    as_json: AsJson = False,
) -> None:
    """Compute a saved prior again, and look for newer studies. Exits with 1 if it differs."""
    from metaprior.fishbase.from_registry import import_remark, reader_for
    from metaprior.registry import verification

    how = reading.keywords()
    if data is None and (where or how):
        raise typer.BadParameter("--where and the options for reading a file go with --data.")
    prior, store = mp.Prior.load(file), mp.Registry(registry)
    table = data and mp.read_studies(data, **how)
    given = {"where": grouped(where, "--where"), **correlation.keywords()}
    verdict = verification.verify(prior, store, table, reader_for(prior), **given)
    remarks = []
    if verdict.moved_defaults:
        remarks.append(
            "That is under the priors which it records. The defaults have moved since, to "
            f"{'; '.join(verdict.moved_defaults)}."
        )
        if verdict.by_default is not None:
            remarks.append(f"Today's defaults give: {verdict.by_default!r}")
    if data is None and (remark := import_remark(prior, store, same_data=verdict.same_data)):
        remarks.append(remark)
    news = {"added": verdict.added, "changed": verdict.changed, "retracted": verdict.retracted}
    if as_json:
        result = {
            "agrees": verdict.agrees,
            "same_data": verdict.same_data,
            "distance": verdict.distance,
            "tolerance": verdict.tolerance,
            "cause": None if verdict.agrees else _cause(verdict),
            "remarks": remarks,
            "collection": prior.sources.collection,
            "revision": prior.sources.revision,
            "latest_revision": verdict.latest_revision,
            "newer_studies": any(news.values()),
        }
        print_json(result | news)
    else:
        remarks += _news(verdict.latest_revision, news)
        say("\n".join(_agreement(prior, verdict, data) + remarks))
    raise typer.Exit(0 if verdict.agrees else 1)


def _agreement(prior: "mp.Prior", verdict: "Verdict", data: Path | None) -> list[str]:
    from metaprior.priors.sources import described

    sources = prior.sources
    selection = f", where {described(sources.where)}" if sources.where else ""
    collection = f"the bundled {sources.collection}" if verdict.bundled else sources.collection
    origin = data or f"{collection} at revision {sources.revision}{selection}"
    if verdict.agrees:
        studies = counted(len(sources.studies), "study", "studies")
        return [f"The prior agrees with its {studies} in {origin}.", repr(prior)]
    return [
        f"The prior does NOT agree with {origin}. {_cause(verdict)}",
        f"Saved:      {prior!r}",
        f"Recomputed: {verdict.recomputed!r}",
    ]


def _cause(verdict: "Verdict") -> str:
    if verdict.other_given and not verdict.same_data:
        other = " and ".join(verdict.other_given)
        cause = f"For these rows, that is not the {other} that it was made from."
    elif not verdict.same_data:
        cause = "Those are not the studies that it was made from."
    elif verdict.false_records:
        cause = " ".join(verdict.false_records)
    else:
        cause = f"The studies are the same, but it is off by {verdict.distance:.1%} of its width."
        if verdict.recomputed.sources.at and "tree" in dict(verdict.recomputed.sources.given):
            cause += " The new study's species may have another place in this tree."
    if not verdict.mended:
        return cause
    mended = " ".join(verdict.mended)
    return f"{cause} It was made by metaprior 0.1, with a fault that is now mended. {mended}"


def _news(latest: int | None, news: dict[str, tuple[str, ...]]) -> list[str]:
    if latest is None:
        return []
    lines = [f"  {len(ids):,} {verb}: {listed(ids)}" for verb, ids in news.items() if ids]
    if not lines:
        return [f"No newer studies: the selection is the same at revision {latest}."]
    return [f"Newer studies or corrections exist, up to revision {latest}:", *lines]
