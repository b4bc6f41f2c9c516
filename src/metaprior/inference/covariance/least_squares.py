"""C' V^-1 C for any columns C, as the tests of left-out columns need it.

Labels that each have a mean of their own are one more term, whose variance is infinite.
"""

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.formula.relatedness import unrelated
from metaprior.formula.specification import Specification
from metaprior.inference.covariance.general import terms_of
from metaprior.inference.covariance.henderson import Equations


def scatter_of(
    spec: Specification,
    variances: Floats,
    own: Floats,
    columns: Floats,
    labels: Integers | None = None,
) -> Floats:
    """At each node, from the terms' variances (J, terms) and the rows' own (J, rows)."""
    if spec.terms:
        terms = terms_of(spec)
        if labels is not None:
            terms.append((unrelated(labels), np.ones(spec.rows)))
            variances = np.column_stack([variances, np.full(len(own), np.inf)])
        return Equations.of(terms).at(variances.T, own.T, columns[..., None]).scatter()[0]
    weighted = columns / own[:, :, None]
    if labels is None:
        return columns.T @ weighted
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    sums = np.add.reduceat(weighted[:, order], starts, axis=1)
    totals = np.add.reduceat(1 / own[:, order], starts, axis=1)
    return columns.T @ weighted - sums.mT @ (sums / totals[..., None])
