"""The results under other priors: by reweighting one fit, or by a new fit where that fails."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.edna.priors import USUAL, Several, label, labelled, prior_for
from metaprior.edna.summary import summarise
from metaprior.inference.reweighting.other_priors import PriorChange, weights_under
from metaprior.priors.prior import Prior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from metaprior.edna.fit import At, JointFit


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """What `JointFit.sensitivity` returns."""

    table: pd.DataFrame
    """A row for each prior and parameter. `method` is fitted, reweighted or refitted."""

    def plot(self) -> Figure:
        """A panel for each parameter, with its median and 95% interval under each prior."""
        from metaprior.edna.plots import plot_sensitivity

        return plot_sensitivity(self.table)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3g}".format)


def sensitivity(
    fit: JointFit, given: Mapping[str, Several | None], at: At, seed: int | None, *, progress: bool
) -> Sensitivity:
    model = fit.model
    chosen = {name: priors for name, priors in given.items() if priors is not None}
    if "phi" in chosen and "phi" not in model.priors:
        raise MetapriorError("The Poisson has no phi. Vary p10 alone, or fit another family.")
    chosen = chosen or {name: USUAL[name] for name in USUAL if name in model.priors}
    # Every prior is checked before the first slow refit.
    changes = [
        (name, text, prior_for(name, prior))
        for name, priors in chosen.items()
        for text, prior in labelled(priors).items()
    ]

    def results(source: JointFit, method: str, weights: Floats | None = None) -> pd.DataFrame:
        draws = source.parameters() | {"critical catch rate": source.critical_draws(at)}
        return summarise(draws, weights).assign(method=method)

    own = results(fit, "fitted")
    tables = {f"{name} ~ {label(model.priors[name])}": own for name in chosen}
    for name, text, prior in changes:
        if (weights := reweighting(fit, name, prior)) is not None:
            table = results(fit, "reweighted" if np.ptp(weights) else "fitted", weights)
        else:
            other = replace(model, priors={**model.priors, name: prior})
            table = results(other.fit(seed, progress=progress), "refitted")
        key = f"{name} ~ {text}"
        # Two long mixtures can have one description.
        clash = key in tables and (table["method"] != "fitted").any()
        tables[f"{key} (new)" if clash else key] = table
    keys = sorted(tables, key=lambda key: key.startswith("phi"))
    return Sensitivity(pd.concat(tables, keys=keys, names=["prior", "parameter"]))


def reweighting(fit: JointFit, name: str, new: Prior) -> Floats | None:
    """The weights that carry the draws to another prior, or None if they cannot be trusted."""
    from arviz_stats.base import array_stats

    draws = fit.draws(name)
    chains = draws.reshape(fit.idata["posterior"].sizes["chain"], -1)
    efficiency = min(array_stats.ess(chains, method="bulk") / len(draws), 1)
    change = PriorChange(draws, fit.model.priors[name].distribution, new.distribution)
    return weights_under([change], one_peak=True, efficiency=efficiency)
