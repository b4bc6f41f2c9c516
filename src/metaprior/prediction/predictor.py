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
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.description import extrapolations
from metaprior.formula.provenance import Provenance
from metaprior.formula.specification import Specification
from metaprior.inference.locations import NEW, Locations
from metaprior.inference.mixtures import Mixtures
from metaprior.inference.posterior import Posterior
from metaprior.inference.true_value import REPORTED
from metaprior.prediction.marginals import COLUMNS
from metaprior.prediction.new_rows import columns_read, new
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.prior import Prior
from metaprior.tables.labels import column_named, matching_columns

SHOWN = 10
"""The rows that a repr lists."""
ONE_ROW_GROUP = (
    "Each group at that level has one row, so the studies cannot tell a group's effect from a "
    "row's. The prior allows for the whole of tau; shrinkage() has the old row's own value."
)


@dataclass(frozen=True, eq=False, repr=False)
class Priors(Sequence[Prior]):
    """A Prior for each row of a table, computed together. Index it by position.

    Examples:
        >>> fit = mp.Registry().model("bcg", formula="est(log_rr, se) ~ latitude").fit()
        >>> priors = fit.predict_priors(pd.DataFrame({"latitude": [20, 50]}))
        >>> round(priors[1].median(), 1)
        -1.2
    """

    frame: pd.DataFrame
    provenance: Provenance
    posterior: Posterior
    locations: Locations
    mixtures: Mixtures
    """On the link scale."""

    def __len__(self) -> int:
        return len(self.locations)

    @overload
    def __getitem__(self, row: int) -> Prior: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prior]: ...
    def __getitem__(self, row: int | slice) -> Prior | list[Prior]:
        rows = range(len(self))[row]
        return self._prior(rows) if isinstance(rows, int) else [self._prior(i) for i in rows]

    def ppf(self, q: ArrayLike) -> Floats:
        """Quantiles in natural units: a row for each prior, a column for each `q`.

        Examples:
            >>> priors.ppf([0.1, 0.9]).round(1).tolist()
            [[-0.8, 0.1], [-1.7, -0.7]]
        """
        q = probabilities(q)
        inside = np.where((q > 0) & (q < 1), q, 0.5).ravel()
        z = self.mixtures.quantiles(inside).reshape(len(self), *q.shape)
        return self.posterior.spec.link.inverse(
            np.where(q == 0, -np.inf, np.where(q == 1, np.inf, z))
        )

    def summary(self) -> pd.DataFrame:
        """Each prior's median and 95% interval in natural units, under the table's index.

        Examples:
            >>> priors.summary().round(1)["50%"].tolist()
            [-0.3, -1.2]
        """
        return pd.DataFrame(self.ppf(REPORTED), self.frame.index, list(COLUMNS[2:]))

    def rvs(self, size: int = 1, random_state: Seed = None) -> Floats:
        """Joint draws, (size, rows). Rows share the hyperparameters, and any group in common.

        Examples:
            >>> priors.rvs(1000, random_state=1).shape
            (1000, 2)
        """
        draws = joint_draws(
            self.posterior, self.locations, size, np.random.default_rng(random_state)
        )
        return self.posterior.spec.link.inverse(draws)

    def __repr__(self) -> str:
        head = slice(SHOWN)
        shown = replace(
            self,
            frame=self.frame[head],
            locations=self.locations[head],
            mixtures=self.mixtures.take(head),
        )
        more = "\n..." if len(self) > SHOWN else ""
        return f"Priors for {len(self):,} new studies\n{shown.summary()}{more}"

    def _prior(self, row: int) -> Prior:
        at, rows = (
            {name: values[row] for name, values in self._columns.items()},
            slice(row, row + 1),
        )
        return prior_for(
            self.provenance, self.posterior.spec, self.locations[rows], self.mixtures.take(rows), at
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
    location: Locations,
    mixture: Mixtures,
    at: Mapping[str, object],
) -> Prior:
    """The Prior of one row."""
    if not mixture.sds.all():
        raise MetapriorError("Every hyperparameter is fixed and tau is 0, so nothing is uncertain.")
    fresh = [
        g.key
        for g, codes in zip(spec.groups, location.known, strict=True)
        if not 0 <= codes[0] < g.count
    ]
    each = [spec.tails[key] for key in ["tau", *fresh]]
    if spec.heterogeneity == "student_t" and spec.sds["tau"].fixed != 0:
        each.append(Tails(STUDENT_NU, 0))
    heaviness = Tails(min(t.power for t in each), min(t.exponential for t in each))
    distribution = Distribution.normals(*mixture.components(0), spec.link, heaviness)
    given: dict[str, Any] = {k: v.item() if isinstance(v, np.generic) else v for k, v in at.items()}
    known = tuple((k, v) for k, v in given.items() if not isinstance(v, new) and not pd.isna(v))
    notes = provenance.notes + extrapolations(spec, at)
    if location.repeats_a_row[0]:
        notes += (ONE_ROW_GROUP,)
    return Prior(
        distribution,
        link=spec.link.name,
        units=provenance.units,
        quantity=provenance.quantity,
        sources=provenance.sources_at(known),
        notes=notes,
        observation_unit=spec.response.observation_unit,
    )


def joint_draws(
    posterior: Posterior, locations: Locations, count: int, rng: np.random.Generator
) -> Floats:
    """(draws, rows) on the link scale. Rows share the hyperparameters and their common groups."""
    spec = posterior.spec
    nodes, gamma = posterior.draw_points(count, rng)
    draws, sds = posterior.draw_locations(nodes, gamma, locations, rng), posterior.sds[nodes]
    for column, identity in enumerate(locations.identity):
        distinct, shared = np.unique(identity, return_inverse=True)
        effects = spec.group_sds(sds)[:, [column]] * rng.standard_normal((count, len(distinct)))
        draws += effects[:, shared] * locations.loading[column] * (locations.known[column] == NEW)
    normal = spec.heterogeneity == "normal"
    own = rng.standard_normal(draws.shape) if normal else rng.standard_t(STUDENT_NU, draws.shape)
    return draws + spec.tau(sds)[:, None] * own
