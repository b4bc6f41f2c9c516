"""What a model is about and rests on: all that its priors carry besides their numbers."""

from dataclasses import dataclass

import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.formula import description
from metaprior.formula.specification import Specification
from metaprior.priors.sources import Sources
from metaprior.tables.labels import folded, matching_columns, row_ids
from metaprior.tables.origin import origin_of
from metaprior.tables.units import stated_units


@dataclass(frozen=True)
class Provenance:
    quantity: str | None
    units: str | None
    sources: Sources
    notes: tuple[str, ...]


def provenance_of(spec: Specification, table: pd.DataFrame, units: str | None) -> Provenance:
    response, formula = spec.response, spec.formula
    origin = origin_of(table, formula.columns)
    column, quantity = response.column, response.quantity
    known = None
    if column and folded(origin.column or column) == folded(column):
        quantity, known = origin.quantity or quantity, origin.units
    if column and not known:
        known = stated_units(table, column, units)
    if units and known and folded(units) != folded(known):
        raise MetapriorError(
            f"The table is in {known}, not {units}. `units` only labels; convert the column first."
        )
    sources = Sources(
        formula=formula.text,
        priors=tuple((key, prior.text(exact=True)) for key, prior in spec.priors.items()),
        default_priors=tuple(key for key, prior in spec.priors.items() if prior.reason),
        link=spec.link.name,
        heterogeneity=spec.heterogeneity,
        studies=_study_names(spec, table),
        data_hash=spec.data_hash(),
        collection=origin.collection,
        revision=origin.revision,
        where=origin.where,
        citations=origin.citations,
        held=response.held(spec.design.offset),
    )
    notes = (*table.attrs.get("notes", ()), *description.notes(spec))
    return Provenance(quantity or None, units or known, sources, notes)


def _study_names(spec: Specification, table: pd.DataFrame) -> tuple[str, ...]:
    """Where the table has no ids, a term such as (1|trial) names the rows."""
    if spec.row_terms and not any(matching_columns(table.columns, n) for n in ("id", "study")):
        return tuple(spec.row_terms[0].labels())
    return row_ids(table)
