"""The general form of the covariance: crossed groups, slopes, relatives and shared errors.

    V = diag(own variance) + sum over k of s[k]^2 Z[k] P[k]^-1 Z[k]'.

A unit u of rows, given the others, has the precision K = (V^-1)[u, u] = W - W Z Q^-1 Z' W, and
misses its prediction by K^-1 W (C - Z E(effects | C)), with Q as in `henderson`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError
from metaprior.formula.relatedness import Precision
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.covariance.henderson import Equations, Solution
from metaprior.inference.covariance.interface import LeftOut, RowsApart, UnitsApart
from metaprior.inference.locations import NEW, Locations

LARGEST_UNIT = 100
"""Rows. A larger unit is quicker to refit than to leave out at every node."""
LARGEST_CORE = 1_000
"""Leaving out units joins their effects. Past this core, and half again the fit's, it is slow."""
LEAST_KEPT = 1e-12
"""Of a row's precision, once its own effects are no longer known. Less is rounding."""


class Sites(NamedTuple):
    """Normal data that differ from node to node. Each is (rows, J)."""

    residuals: Floats
    variances: Floats
    corrections: Floats
    """The log of each row's true likelihood over its site's, given the other rows."""


def without_site(
    mean: Floats, variance: Floats, value: Floats, own: Floats
) -> tuple[Floats, Floats]:
    """A location's mean and variance, with one normal estimate of it taken back out."""
    kept = np.maximum(1 - variance / own, LEAST_KEPT)
    return value - (value - mean) / kept, variance / kept


def terms_of(spec: Specification, new: Locations | None = None) -> list[tuple[Precision, Floats]]:
    """Each term's precision and loading, for the studies and then for any new rows."""
    terms = []
    for index, term in enumerate(spec.terms):
        codes, loading = term.codes, term.loading
        if new is not None:
            known, more = new.term(index)
            codes = np.append(codes, np.where(known == NEW, 0, known))
            loading = np.append(loading, np.where(known == NEW, 0, more))
        terms.append((term.precision(codes), loading))
    return terms


@dataclass(frozen=True, eq=False)
class GeneralCovariance:
    spec: Specification
    columns: Floats
    """(rows, r + 1): the design in the basis, then the residual."""
    equations: Equations
    sites: Sites | None = None
    """In place of the rows' own values and variances."""

    cost = np.inf  # What follows a fit is dear at each node, so few nodes are best.

    @classmethod
    def of(cls, spec: Specification, basis: Basis) -> "GeneralCovariance":
        known, x = basis.split(spec.design.matrix)
        columns = np.column_stack([x, spec.response.y - spec.design.offset - known])
        return cls(spec, columns, Equations.of(terms_of(spec)))

    @cached_property
    def known(self) -> Floats:
        """What the residuals are measured from."""
        return self.spec.response.y - self.columns[:, -1]

    def solution(self, sds: Floats, nodes: slice | Integers) -> Solution:
        variances = self.spec.term_sds(sds[nodes]).T ** 2
        if self.sites is None:
            own = self.spec.own_variance(sds[nodes]).T
            return self.equations.at(variances, own, self.columns[..., None])
        columns = np.repeat(self.columns[..., None], variances.shape[1], axis=2)
        columns[:, -1] = self.sites.residuals[:, nodes]
        return self.equations.at(variances, self.sites.variances[:, nodes], columns)

    def runs(self, nodes: int) -> list[slice]:
        return self.equations.runs(nodes, self.columns.shape[1])

    def scatter(self, sds: Floats) -> tuple[Floats, Floats]:
        pieces = (self.solution(sds, run).scatter() for run in self.runs(len(sds)))
        scatter, log_det = zip(*pieces, strict=True)
        return np.concatenate(scatter), np.concatenate(log_det)

    def effects(self, sds: Floats) -> "GeneralEffects":
        return GeneralEffects(self, sds)

    def left_out(self, sds: Floats, codes: Integers) -> LeftOut | None:
        sizes = np.bincount(codes)[codes]
        if sizes.max() == 1:
            return LeftOut(np.arange(len(codes)), partial(self._rows_apart, sds))
        rows = np.lexsort([codes, sizes])[: (sizes <= LARGEST_UNIT).sum()]
        if not len(rows):
            return None
        try:
            units = np.where(sizes <= LARGEST_UNIT, codes, -1)
            equations = Equations.of(terms_of(self.spec), units)
        except MetapriorError:  # The units tie too many effects together.
            return None
        if len(equations.pattern.core) > max(LARGEST_CORE, 1.5 * len(self.equations.pattern.core)):
            return None
        blocks = [rows[sizes[rows] == size].reshape(-1, size) for size in np.unique(sizes[rows])]
        pairs = (np.broadcast_arrays(units[:, :, None], units[:, None]) for units in blocks)
        products = [equations.products(first.ravel(), second.ravel()) for first, second in pairs]
        wider = replace(self, equations=equations)
        return LeftOut(rows, partial(wider._units_apart, sds, blocks, products))

    def _rows_apart(self, sds: Floats, nodes: Integers) -> RowsApart:
        found = self.solution(sds, nodes)
        kept = np.maximum(1 - found.weights * found.variance(), LEAST_KEPT)
        miss = (found.columns - found.fitted()) / kept[:, None]
        return RowsApart(miss.T, ((1 / kept - 1) / found.weights).T, (1 / kept / found.weights).T)

    def _units_apart(
        self, sds: Floats, blocks: list[Integers], products: list, nodes: Integers
    ) -> UnitsApart:
        """Each block has the rows (units, m) of the units of one size."""
        found, pieces = self.solution(sds, nodes), []
        roots = np.sqrt(found.weights.T)
        residuals = (found.columns - found.fitted()).transpose(2, 0, 1) * roots[..., None]
        for units, product in zip(blocks, products, strict=True):
            root, size = roots[:, units], units.shape[1]
            shared = (product @ found.factors.inverse).T.reshape(*root.shape, size)
            kept = (1 + LEAST_KEPT) * np.eye(size) - root[..., None] * shared * root[..., None, :]
            inverse = np.linalg.inv(kept)
            miss = inverse @ residuals[:, units]
            spread = np.maximum(np.diagonal(inverse, axis1=2, axis2=3) - 1, 0) / root**2
            log_det = -np.linalg.slogdet(kept)[1] - 2 * np.log(root).sum(axis=2)
            form, miss = residuals[:, units].mT @ miss, miss / root[..., None]
            rows = len(nodes), units.size
            pieces.append((miss.reshape(*rows, -1), spread.reshape(rows), form, log_det))
        miss, *rest = (np.concatenate(each, axis=1) for each in zip(*pieces, strict=True))
        return UnitsApart(miss.mT, *rest)


@dataclass(frozen=True, eq=False)
class GeneralEffects:
    covariance: GeneralCovariance
    sds: Floats

    def moments(self, locations: Locations) -> Callable[[slice], tuple[Floats, Floats]]:
        wider, new = self._with(locations), slice(self.covariance.spec.rows, None)

        def at(part: slice) -> tuple[Floats, Floats]:
            nodes = np.arange(len(self.sds))[part]
            runs = (wider.solution(self.sds, nodes[run]) for run in wider.runs(len(nodes)))
            shift, variance = zip(
                *((s.fitted()[new].T, s.variance()[new].T) for s in runs), strict=True
            )
            return np.concatenate(shift), np.concatenate(variance)

        return at

    def draw(
        self, nodes: Integers, gamma: Floats, locations: Locations, rng: np.random.Generator
    ) -> Floats:
        wider, signed = self._with(locations), np.vstack([-gamma.T, np.ones(len(gamma))])
        draws = []
        for run in wider.runs(len(nodes)):
            found = wider.solution(self.sds, nodes[run])
            mean = (found.fitted() * signed[:, run]).sum(axis=1)
            noise = found.factors.noise(rng.standard_normal(found.factors.pivots.shape))
            draws.append((mean + wider.equations.z @ noise)[wider.spec.rows :].T)
        return np.vstack(draws)

    def _with(self, locations: Locations) -> GeneralCovariance:
        equations = Equations.of(terms_of(self.covariance.spec, locations))
        return replace(self.covariance, equations=equations)
