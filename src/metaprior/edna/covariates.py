"""What makes eDNA more or less sensitive at a site: `beta = x @ alpha`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.edna.survey import labels_in, positions
from metaprior.formula.design_matrix import DesignMatrix, read_design
from metaprior.formula.syntax import parse
from metaprior.tables.labels import folded

COLLINEAR = 1e-12
"""A singular value, of columns of length 1, that is mere rounding. Cubed years stay above it."""
FAR_ORIGIN = 5
"""In SDs of a covariate. From here a slope of 1 an SD moves the intercept by half its usual SD."""


def site_design(
    sites: tuple[str, ...], table: pd.DataFrame | None, formula: str | None
) -> DesignMatrix:
    """A row for each of `sites`. The table may hold further sites."""
    if table is not None and formula is None:
        raise MetapriorError("Say which covariates count, as in formula='salinity + filter_time'.")
    if not isinstance(formula, str | None):
        raise MetapriorError(f"A formula is text like 'salinity + depth', not {formula!r}.")
    parsed = parse("beta ~ " + (formula or "1").split("~", 1)[-1].strip())
    terms = parsed.terms()
    if terms.group_terms or not terms.common_terms:
        raise MetapriorError(
            f"The formula {formula!r} needs an intercept or a covariate, and takes no group terms. "
            "Write a factor as a plain term, like 'salinity + region'."
        )
    if table is None:
        if any(term.var_names for term in terms.common_terms):
            raise MetapriorError(f"The formula {formula!r} needs `covariates`, with a row a site.")
        return read_design(terms.common_terms, parsed, pd.DataFrame(index=list(sites)))
    codes, names = labels_in(table, "site", "covariates")
    if len(names) < len(table):
        twice = names[np.bincount(codes).argmax()]
        raise MetapriorError(f"Site {twice!r} has several rows in `covariates`. Keep one.")
    rows = positions(list(sites), names, "is not in `covariates`", "Give every site a row there.")
    # Messages name rows by this index.
    table = table.iloc[rows].set_axis([f"site {site}" for site in sites])
    return read_design(terms.common_terms, parsed, table)


def require_distinct_effects(design: DesignMatrix) -> None:
    """The default prior is on `x @ alpha`, so only the sites can tell the coefficients apart."""
    sizes = np.linalg.norm(design.matrix, axis=0)
    matrix = design.matrix / np.where(sizes > 0, sizes, 1)
    if np.linalg.matrix_rank(matrix, tol=COLLINEAR) == len(design.columns):
        return
    ranks = (np.linalg.matrix_rank(matrix[:, : j + 1], tol=COLLINEAR) for j in range(len(sizes)))
    first = next(design.columns[j] for j, rank in enumerate(ranks) if rank <= j)
    raise MetapriorError(
        f"At these sites {first!r} never varies, or follows from the terms before it, so its "
        "effect cannot be told apart. Take it out of the formula, or give `alpha` a prior."
    )


def origin_notes(design: DesignMatrix) -> list[str]:
    """A prior for each coefficient holds the intercept, and with it the slopes, where x is 0."""
    distance, spread = np.abs(design.matrix.mean(axis=0)), design.matrix.std(axis=0)
    far = np.array(design.columns)[(spread > 0) & (distance > FAR_ORIGIN * spread)]
    if not len(far) or "Intercept" not in design.columns:
        return []
    return [
        f"The intercept's prior applies where {listed(far.tolist())} is 0, far from these sites, "
        "and so holds the slope too. Centre it, as in center(year)."
    ]


def site_at(design: DesignMatrix, at: Mapping[str, object] | None) -> tuple[Floats, float]:
    """`x` and the offset at a site with these covariates; by default, at the average site."""
    if at is None:
        return design.matrix.mean(axis=0), float(design.offset.mean())
    wanted = sorted(map(folded, design.variables))
    if not isinstance(at, Mapping) or sorted(map(folded, at)) != wanted:
        raise MetapriorError(
            f"`at` is a dict with a value for each covariate of the model "
            f"({listed(list(design.variables)) or 'it has none'}), not {at!r}."
        )
    matrix, offset = design.at(pd.DataFrame([at]))
    return matrix[0], float(offset[0])
