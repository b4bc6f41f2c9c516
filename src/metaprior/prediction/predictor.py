"""Priors for new studies, one or many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arguments import probabilities
from metaprior.common.arrays import Floats, Seed
from metaprior.common.errors import MetapriorError
from metaprior.formula.description import extrapolations
from metaprior.formula.provenance import Provenance
from metaprior.formula.specification import Specification
from metaprior.formula.tails import predictive_tails
from metaprior.inference.mixtures import Mixtures
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED, draw
from metaprior.prediction.marginals import COLUMNS
from metaprior.prediction.new_rows import NEW, Targets, columns_read, new
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.prior import Prior
from metaprior.tables.labels import column_named, matching_columns

ONE_ROW_GROUP = (
    "Each group at that level has one row, so the studies cannot tell a group's effect from a "
    "row's. The prior allows for the whole of tau; shrinkage() has the old row's own value."
)


@dataclass(frozen=True, eq=False, repr=False)
class Priors(Sequence[Prior]):
    """A Prior for each row of a table, computed together. Index it by position."""

    frame: pd.DataFrame
    provenance: Provenance
    tails: dict[str, Tails]
    posterior: Posterior
    targets: Targets
    mixtures: Mixtures
    """On the link scale."""

    def __len__(self) -> int:
        return len(self.targets)

    @overload
    def __getitem__(self, row: int) -> Prior: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prior]: ...
    def __getitem__(self, row: int | slice) -> Prior | list[Prior]:
        rows = range(len(self))[row]
        return self._prior(rows) if isinstance(rows, int) else [self._prior(i) for i in rows]

    def ppf(self, q: ArrayLike) -> Floats:
        """Quantiles in natural units: a row for each prior, a column for each `q`."""
        q = probabilities(q)
        inside = np.where((q > 0) & (q < 1), q, 0.5).ravel()
        z = self.mixtures.quantiles(inside).reshape(len(self), *q.shape)
        return self.posterior.spec.link.inverse(
            np.where(q == 0, -np.inf, np.where(q == 1, np.inf, z))
        )

    def summary(self) -> pd.DataFrame:
        """Each prior's median and 95% interval in natural units, under the table's index."""
        return pd.DataFrame(self.ppf(REPORTED), self.frame.index, list(COLUMNS[2:]))

    def rvs(self, size: int = 1, random_state: Seed = None) -> Floats:
        """Joint draws, (size, rows). Rows share the hyperparameters, and any group in common."""
        draws = draw(self.posterior, self.targets, size, np.random.default_rng(random_state))
        return self.posterior.spec.link.inverse(draws)

    def __repr__(self) -> str:
        head = slice(10)
        shown = replace(
            self,
            frame=self.frame[head],
            targets=self.targets[head],
            mixtures=self.mixtures.take(head),
        )
        return f"Priors for {len(self):,} new studies\n{shown.summary()}" + "\n..." * (
            len(self) > 10
        )

    def _prior(self, row: int) -> Prior:
        at, rows = (
            {name: values[row] for name, values in self._columns.items()},
            slice(row, row + 1),
        )
        return prior_for(
            self.provenance,
            self.posterior.spec,
            self.tails,
            self.targets[rows],
            self.mixtures.take(rows),
            at,
        )

    @cached_property
    def _columns(self) -> dict[str, list]:
        names = (
            n for n in columns_read(self.posterior.spec) if matching_columns(self.frame.columns, n)
        )
        return {name: column_named(self.frame, name).tolist() for name in names}


def prior_for(
    provenance: Provenance,
    spec: Specification,
    tails: dict[str, Tails],
    target: Targets,
    mixture: Mixtures,
    at: Mapping[str, object],
) -> Prior:
    """The Prior of one target row."""
    if not mixture.sds.all():
        raise MetapriorError("Every hyperparameter is fixed and tau is 0, so nothing is uncertain.")
    fresh = [g.key for g, codes in zip(spec.groups, target.known, strict=True) if codes[0] == NEW]
    heaviness = predictive_tails(spec, tails, ["tau", *fresh])
    distribution = Distribution.normals(*mixture.components(0), spec.link, heaviness)
    given: dict[str, Any] = {k: v.item() if isinstance(v, np.generic) else v for k, v in at.items()}
    known = tuple((k, v) for k, v in given.items() if not isinstance(v, new) and not pd.isna(v))
    notes = provenance.notes + extrapolations(spec, at)
    if target.repeats_a_row[0]:
        notes += (ONE_ROW_GROUP,)
    return Prior(
        distribution,
        link=spec.link.name,
        units=provenance.units,
        quantity=provenance.quantity,
        sources=replace(provenance.sources, at=known),
        notes=notes,
        observation_unit=provenance.sources.counted,
    )
