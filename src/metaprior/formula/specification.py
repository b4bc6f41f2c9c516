"""The one immutable description of a model that both engines read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group, are_nested, crossed
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.interface import Observations, Scales
from metaprior.formula.relatedness import Blocks
from metaprior.formula.scale_mixture import t_as_normals
from metaprior.formula.syntax_tree import Formula
from metaprior.formula.tails import sd_tails
from metaprior.priors.distributions.distribution import Tails
from metaprior.priors.distributions.links import Link

type Heterogeneity = Literal["normal", "student_t"]

PAST_WILDEST = 30
"""Student's t has normals this far past the wildest study, or tau would grow to meet it."""


@dataclass(frozen=True, eq=False)
class Specification:
    """`theta[i] ~ Normal(x[i] @ beta + offset[i] + group effects, tau)`, and the data given it."""

    formula: Formula
    response: Observations
    design: DesignMatrix
    groups: tuple[Group, ...]
    """The levels above the row, those with the fewest groups first."""
    row_terms: tuple[Group, ...]
    """Group terms with one row a group, which are `tau` under another name."""
    coefficients: tuple[Hyperprior, ...]
    """A prior for each column of the design."""
    prior_rows: Floats
    """Coefficient j's prior is about `prior_rows[j] @ beta`."""
    sds: Mapping[str, Hyperprior]
    """Each group's SD in order, then `tau`, then `sigma` if some errors are modelled."""
    heterogeneity: Heterogeneity
    reach: float = 0.0
    """How many SDs out the wildest study lies, under Student's t."""

    @property
    def link(self) -> Link:
        return self.response.link

    @property
    def rows(self) -> int:
        return len(self.design.matrix)

    @property
    def gaussian(self) -> bool:
        """Whether everything but the SDs and the coefficients' priors is normal."""
        return self.response.normal and self.heterogeneity == "normal"

    @property
    def hyperparameters(self) -> dict[str, Hyperprior]:
        """The priors by the name of each coefficient, then of each SD."""
        return dict(zip(self.design.columns, self.coefficients, strict=True)) | dict(self.sds)

    @property
    def priors(self) -> dict[str, Hyperprior]:
        """The same, by the keys that would state them."""
        return {prior.key or name: prior for name, prior in self.hyperparameters.items()}

    @property
    def terms(self) -> tuple[Group, ...]:
        """All that ties rows together: the groups, and then any errors that rows share."""
        return (*self.groups, self.response.shared) if self.response.shared else self.groups

    @property
    def nested(self) -> bool:
        """Whether all that ties the rows together is a tree of plain groups."""
        plain = not self.response.shared and not any(g.slope or g.related for g in self.groups)
        return plain and are_nested(self.groups)

    @property
    def independent_units(self) -> Integers:
        """A code for each row, which is the same for rows whose errors are tied together."""
        shared = self.response.shared
        if shared and isinstance(shared.related, Blocks):
            return crossed([shared.related.labels[shared.members(shared.codes)]])[0]
        return shared.codes if shared else np.arange(self.rows)

    @property
    def flat(self) -> np.ndarray:
        """Which coefficients have a flat prior."""
        return np.array([prior.flat for prior in self.coefficients], dtype=bool)

    @cached_property
    def tails(self) -> dict[str, Tails]:
        """For each SD, the tails of a normal deviate with that SD."""
        return sd_tails(self.response, self.design.matrix[:, self.flat], self.groups, self.sds)

    @property
    def deviations(self) -> Scales:
        """Weights, and the multiples of `tau` that a row's own deviation has as its SD."""
        if self.heterogeneity == "normal":
            return np.ones(1), np.ones(1)
        return t_as_normals(STUDENT_NU, self.response.widest_deviation, PAST_WILDEST * self.reach)

    # Values of the SDs lie along an array's last axis. Only these methods know in which order.

    def column(self, name: str) -> int:
        return list(self.sds).index(name)

    def sd(self, sds: Floats, name: str) -> Floats:
        return sds[..., self.column(name)]

    def tau(self, sds: Floats) -> Floats:
        return sds[..., len(self.groups)]

    def group_sds(self, sds: Floats) -> Floats:
        """In the order of `groups`."""
        return sds[..., : len(self.groups)]

    def term_sds(self, sds: Floats) -> Floats:
        """In the order of `terms`. Shared errors have their size in their loadings."""
        ones = np.ones((*sds.shape[:-1], len(self.terms) - len(self.groups)))
        return np.concatenate([self.group_sds(sds), ones], axis=-1)

    def sigma(self, sds: Floats) -> Floats | None:
        """With an axis for the rows; None if no error is modelled."""
        return sds[..., -1:] if "sigma" in self.sds else None

    def sampling_variance(self, sds: Floats) -> Floats:
        """Each row's, less what it shares with others."""
        return self.response.sampling_variance(self.sigma(sds))

    def own_variance(self, sds: Floats) -> Floats:
        """(J, rows) Of each row's `y` about its location."""
        return self.sampling_variance(sds) + self.tau(sds)[:, None] ** 2

    def with_results_of(self, rows: np.ndarray | slice) -> "Specification":
        """Enough of `take` for the rows' own likelihoods, and quicker."""
        return replace(self, response=self.response.take(rows))

    def take(self, rows: np.ndarray) -> "Specification":
        """The same model, with the very same priors, for some of the rows."""
        return replace(
            self,
            response=self.response.take(rows),
            design=self.design.take(rows),
            groups=tuple(group.take(rows) for group in self.groups),
            row_terms=tuple(group.take(rows) for group in self.row_terms),
        )

    def data_hash(self) -> str:
        """SHA-256 of the numbers and groups, at 32 bits so that machines' last digits drop out."""
        design, codes = self.design, (term.fingerprint for term in self.terms)
        table = np.column_stack([*self.response.fingerprint, design.matrix, design.offset, *codes])
        mantissa, exponent = np.frexp(table + 0.0)
        parts = (mantissa.astype("<f4"), exponent.astype("<i2"))
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def as_table(data: object) -> pd.DataFrame:
    """A table that later edits to the caller's own do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    try:
        if isinstance(data, Mapping | list):
            return pd.DataFrame(data)
    except ValueError as error:
        raise MetapriorError(f"Cannot make a table of these columns: {error}.") from error
    raise MetapriorError(
        f"The studies go in a DataFrame, not a {type(data).__name__}. For a file, use "
        "mp.read_studies(path)."
    )
