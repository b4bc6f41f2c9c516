"""Rows whose sampling errors are tied. Such a set is left out whole, and counts once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from metaprior.common.arrays import Integers
from metaprior.formula.groups import crossed
from metaprior.formula.specification import Specification
from metaprior.prediction.leave_out import HeldOut, sets_of


def by_set(spec: Specification, rows: HeldOut) -> HeldOut:
    """The figures of `leave_out_rows`, with the sets as their units."""
    codes, first = crossed([sets_of(spec)])
    return replace(rows, codes=codes, prior=rows.prior[first], method=rows.method[first])


def joined(divisions: Sequence[Integers]) -> Integers:
    """The smallest units of rows that split no unit of any of these divisions."""
    from scipy.sparse.csgraph import connected_components

    count = len(divisions[0])
    leaders = [first[codes] for codes, first in (crossed([each]) for each in divisions)]
    ends = np.tile(np.arange(count), len(divisions)), np.concatenate(leaders)
    links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(count, count))
    return crossed([connected_components(links, directed=False)[1]])[0]


def how_left_out(spec: Specification) -> str | None:
    """A sentence, if any errors are tied."""
    if not spec.response.shared:
        return None
    if not spec.independent_units.any():
        return (
            "All the rows' errors are tied together, so each row was left out alone, and the "
            "checks can miss much."
        )
    return (
        "Rows with correlated errors were left out together, so the tests count "
        f"{spec.independent_units.max() + 1:,} independent sets, not {spec.rows:,} rows."
    )
