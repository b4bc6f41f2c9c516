"""What a model is about and rests on: all that its priors carry besides their numbers."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula import description
from metaprior.formula.groups import Factor, Group
from metaprior.formula.observations.shared_errors import SHARING
from metaprior.formula.relatedness import Phylogeny
from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import argument, callee, walk
from metaprior.formula.tips import tip_key
from metaprior.priors.sources import Scalar, Sources
from metaprior.tables.labels import folded, matching_columns, row_ids
from metaprior.tables.origin import origin_of
from metaprior.tables.units import stated_units


@dataclass(frozen=True)
class Provenance:
    quantity: str | None
    units: str | None
    sources: Sources
    notes: tuple[str, ...]
    related: Group | None = None
    """The term that has the tree."""

    def sources_at(self, at: tuple[tuple[str, Scalar], ...]) -> Sources:
        """A new study's. If its species has no studies, the saved tree gains that tip."""
        sources = self.sources.for_study(at)
        if self.related is None or sources.tree is None:
            return sources
        ((column, species),) = self.related.factors.items()
        assert species.tips is not None
        tips = [species.tips.index[tip_key(v)] for name, v in at if folded(name) == folded(column)]
        if np.isin(tips, species.codes).all():
            return sources
        return replace(sources, tree=_newick(species, tips))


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
    related = next((group for group in spec.groups if group.related), None)
    sources = Sources(
        formula=formula.text,
        priors=tuple((key, prior.text(exact=True)) for key, prior in spec.priors.items()),
        default_priors=tuple(key for key, prior in spec.priors.items() if prior.reason),
        link=spec.link.name,
        heterogeneity=spec.heterogeneity,
        studies=_study_names(spec, table),
        data_hash=spec.data_hash(),
        given=_given(spec, related),
        tree=_newick(related.factors[related.level]) if related else None,
        collection=origin.collection,
        revision=origin.revision,
        where=origin.where,
        citations=origin.citations,
        held=response.held(spec.design.offset),
    )
    notes = (*table.attrs.get("notes", ()), *description.notes(spec))
    return Provenance(quantity or None, units or known, sources, notes, related)


def _given(spec: Specification, related: Group | None) -> tuple[tuple[str, str], ...]:
    """What the model had beside its table, so that `verify` can say which of them differs."""
    response, found = spec.response, {}
    if related:
        found["tree"] = _digest([related.fingerprint])
    calls = (node for node in walk(spec.formula.left) if callee(node))
    # A diagonal covariance ties no rows, so `shared` would miss it.
    if getattr(response, "sharing", None) and not any(argument(c, None, *SHARING) for c in calls):
        shared = [response.shared.fingerprint] if response.shared else []
        found["covariance"] = _digest([response.variance, *shared])
    return tuple(found.items())


def _digest(columns: list[Floats]) -> str:
    """At 32 bits, as the data's hash is."""
    return hashlib.sha256(np.array(columns).astype("<f4").tobytes()).hexdigest()


def _newick(species: Factor, more: Iterable[int] = ()) -> str | None:
    """The tree of the rows' species and `more`. It keeps its root, as correlations depend on it."""
    assert species.tips is not None
    tree, names = species.tips.related, species.tips.names
    if not isinstance(tree, Phylogeny):
        return None
    members = {*species.codes.tolist(), *more}
    if len(members) == 1:
        members |= {0, 1}  # A tree has at least two tips.
    parents, depths = tree.parents.tolist(), tree.depths.tolist()
    # Each node's subtrees so far, as their text and the depth at which that begins.
    below: dict[int, list[tuple[str, float]]] = {}
    for member in members:
        tip, name = int(tree.tips[member]), names[member].replace("'", "''")
        below[tip] = [(f"'{name}'", depths[tip])]

    def joined(node: int) -> str:
        branches = (f"{text}:{depth - depths[node]!r}" for text, depth in below.pop(node)[::-1])
        return f"({','.join(branches)})"

    for node in range(max(below), 0, -1):
        if node in below:
            subtree = (joined(node), depths[node]) if len(below[node]) > 1 else below[node][0]
            below.setdefault(parents[node], []).append(subtree)
    return joined(0) + ";"


def _study_names(spec: Specification, table: pd.DataFrame) -> tuple[str, ...]:
    """Where the table has no ids, a term such as (1|trial) names the rows."""
    if spec.row_terms and not any(matching_columns(table.columns, n) for n in ("id", "study")):
        return tuple(spec.row_terms[0].labels())
    return row_ids(table)
