"""The plain values beneath `Model` and `Fit`, which the checks, the plots and the report take."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import pandas as pd

from metaprior.formula.provenance import Provenance, provenance_of
from metaprior.formula.specification import Heterogeneity, Specification, as_table
from metaprior.formula.specify import specify
from metaprior.formula.tips import Tips, TreeSource, read_tips
from metaprior.inference.posterior import Posterior

QUANTILE_ERROR = 1e-7
"""Cutting off the tails and solving for quantiles add this much to a posterior's own error."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class BaseModel:
    spec: Specification
    data: pd.DataFrame
    priors: Mapping[str, object]
    """Those that the user gave."""
    provenance: Provenance
    covariance: object
    tree: Tips | None

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame,
        priors: Mapping[str, object] | None = None,
        link: str | None = None,
        units: str | None = None,
        heterogeneity: Heterogeneity = "normal",
        *,
        covariance: object = None,
        tree: TreeSource | None = None,
    ) -> None:
        data, priors = as_table(data), {} if priors is None else priors
        tips = None if tree is None else read_tips(tree)
        spec = specify(formula, data, priors, link, heterogeneity, covariance, tips)
        provenance = provenance_of(spec, data, units)
        vars(self).update(spec=spec, data=data, priors=dict(priors), provenance=provenance)
        vars(self).update(covariance=deepcopy(covariance), tree=tips)


def with_priors[M: BaseModel](model: M, priors: Mapping[str, object]) -> M:
    """The same model with these priors in place of all the user's. It passes on every argument."""
    spec, units = model.spec, model.provenance.units
    return type(model)(
        spec.formula.text,
        model.data,
        priors,
        spec.link.name,
        units,
        spec.heterogeneity,
        covariance=model.covariance,
        tree=model.tree,
    )


@dataclass(frozen=True, repr=False, eq=False)
class BaseFit:
    model: BaseModel
    posterior: Posterior
    method: Literal["quadrature", "nuts"]
    """The engine that ran."""
    reason: str
    """Why that engine."""

    @property
    def error(self) -> float:
        """The numerical error of a new study's quantiles, as a share of its 95% interval."""
        return float(self.posterior.error) + QUANTILE_ERROR

    @property
    def engine(self) -> str:
        """A sentence on which engine ran, why, and how precisely."""
        name = "quadrature" if self.method == "quadrature" else f"NUTS, because {self.reason}"
        return f"Fitted by {name}; numerical error about {self.error:.0e} of the 95% interval."

    @cached_property
    def provenance(self) -> Provenance:
        """What this fit's priors are about, and what they rest on."""
        provenance = self.model.provenance
        return replace(provenance, sources=replace(provenance.sources, method=self.method))
