"""Model and Fit: the thin front that users call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from metaprior.common.display import Displayed, Lines, Part
from metaprior.common.errors import MetapriorError
from metaprior.formula import description
from metaprior.formula.specification import as_table
from metaprior.inference.methods import Method, infer
from metaprior.inference.true_value import predict
from metaprior.prediction.fitted import BaseFit, BaseModel
from metaprior.prediction.marginals import summary
from metaprior.prediction.new_rows import one_row, read_new_rows
from metaprior.prediction.predictor import Priors, prior_for
from metaprior.prediction.shrinkage import shrinkage
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.prior import Prior

if TYPE_CHECKING:
    import bambi
    import xarray as xr

    from metaprior.checks.check import Check
    from metaprior.checks.sensitivity import Choices, Sensitivity


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Model(Displayed, BaseModel):
    """A hierarchical model of exchangeable studies. Print it to see its layers and priors.

    Args:
        formula: What the studies reported, and what explains it: `"est(y, se) ~ 1 + (1|lab)"`.
        data: A row for each study.
        priors: By `Intercept`, term name, `tau`, `tau_<group>` or `sigma`. Text, numbers and a
            `bambi.Prior` are on the link scale; an `mp.Prior` for `Intercept` is in natural units.
        link: `"cloglog"` or `"probit"` for `p(events, n)`, in place of logit.
        units: The units of the quantity, for labels.
        heterogeneity: `"student_t"` keeps one wild study from setting the prior.
        covariance: That of the rows' sampling errors, for `est(y)`: an array or a sparse matrix in
            the rows' order, or a DataFrame labelled by their ids.
        tree: For `(1|phylo(species))`: Newick text, a file of it, or a DataFrame of correlations.

    Examples:
        >>> model = mp.Model("est(y, se) ~ 1", mp.Registry().studies("eight-schools"))
        >>> print(model)
        Model: est(y, se) ~ 1 ...
    """

    def fit(
        self, method: Method = "auto", seed: int | None = None, *, progress: bool = True
    ) -> Fit:
        """The posterior: by quadrature wherever that applies, and otherwise by NUTS through Bambi.

        `seed` and `progress` matter only to NUTS. A fit that cannot be trusted raises
        `ConvergenceError`.

        Examples:
            >>> model.fit().method
            'quadrature'
        """
        return Fit(self, *infer(self.spec, method, seed, progress=progress))

    def to_bambi(self) -> bambi.Model:
        """The same model, with the same priors, for Bambi to fit, predict from and check.

        Examples:
            >>> len(model.to_bambi().data)
            8
        """
        from metaprior.bridge.model import bambi_model

        return bambi_model(self.spec)

    def _parts(self) -> list[Part]:
        units = f", in {self.provenance.units}" if self.provenance.units else ""
        return [
            f"Model: {self.spec.formula.text}\n{description.pooled(self.spec)}{units}",
            *(Lines(*layer) for layer in description.layers(self.spec).items()),
            *(f"Note: {note}" for note in self.provenance.notes),
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Displayed, BaseFit):
    """A fitted model.

    Examples:
        >>> fit = mp.Registry().model("bcg", formula="est(log_rr, se) ~ latitude").fit()
    """

    model: Model

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the result has to know about these data."""
        return self.model.provenance.notes

    def summary(self) -> pd.DataFrame:
        """The hyperparameters on the link scale. `Intercept` is the pooled mean, no new study.

        Examples:
            >>> fit.summary()["50%"].round(2).to_dict()
            {'Intercept': 0.26, 'latitude': -0.03, 'tau': 0.31}
        """
        return summary(self.posterior)

    def shrinkage(self, scale: Literal["natural", "link"] = "natural") -> pd.DataFrame:
        """A row for each study: what it reported, beside its true value given all the studies.

        Examples:
            >>> fit.shrinkage().loc["t01", ["reported", "50%"]].round(2).tolist()
            [-0.89, -0.99]
        """
        if scale not in ("natural", "link"):
            raise MetapriorError(f"scale is 'natural' or 'link', not {scale!r}.")
        table = shrinkage(self.posterior, self.model.spec.link if scale == "natural" else IDENTITY)
        return table.set_axis(pd.Index(self.model.provenance.sources.studies, name="study"))

    def predict_prior(self, at: Mapping[str, object] | None = None) -> Prior:
        """The prior for a new study's true value, in natural units.

        `at` gives its moderators and any known groups, as in `{"latitude": 30, "district": 11}`.
        A group that is left out is a new one; so is one written `mp.new("label")`.

        Examples:
            >>> np.round(fit.predict_prior({"latitude": 30}).interval(), 1).tolist()
            [-1.4, 0.2]
        """
        at = {} if at is None else at
        locations = one_row(self.model.spec, at)
        predicted = predict(self.posterior, locations)
        return prior_for(self.provenance, self.model.spec, locations, predicted, at)

    def predict_priors(self, frame: pd.DataFrame) -> Priors:
        """A prior for each row of `frame`, whose columns are read like the keys of `at`.

        Examples:
            >>> [round(p.median(), 1) for p in fit.predict_priors({"latitude": [15, 50]})]
            [-0.2, -1.2]
        """
        frame = as_table(frame)
        if len(frame) == 0:
            raise MetapriorError("The table of new studies has no rows.")
        locations = read_new_rows(self.model.spec, frame)
        predicted = predict(self.posterior, locations)
        return Priors(frame, self.provenance, self.posterior, locations, predicted)

    def check(self, columns: Sequence[str] | None = None, *, nuts_refits: int = 4) -> Check:
        """Predict each study and each group from the rest, and ask if they look exchangeable.

        Args:
            columns: Those to try as predictors. By default, precision and every column that the
                formula leaves out.
            nuts_refits: For a model that needs NUTS, how many of the studies, and of each level's
                groups, may be sampled anew where reweighting the draws is unreliable.

        Examples:
            >>> fit.check(["year", "allocation"]).findings
            ()
        """
        from metaprior.checks.check import run_checks

        return run_checks(self, columns, nuts_refits)

    def sensitivity(
        self, priors: Choices | None = None, at: Mapping[str, object] | None = None
    ) -> Sensitivity:
        """The new study's prior under other priors, and whether the data or the priors drive it.

        Args:
            priors: A list of choices, each a dict like a model's `priors` or just a prior for
                `tau`; or a dict of named choices. By default, others for the SDs and the mean.
            at: As in `predict_prior`; by default, the moderators' means.

        Examples:
            >>> fit.sensitivity(["HalfNormal(0.5)", "HalfNormal(1)"]).driver
            'data'
        """
        from metaprior.checks.sensitivity import try_priors

        return try_priors(self, priors, at)

    def report(self, path: str | PathLike[str], at: Mapping[str, object] | None = None) -> Path:
        """Write one HTML file for a reviewer: the prior, plots, checks, studies, code and methods.

        `at` is as in `predict_prior`; by default, the moderators' means.

        Examples:
            >>> fit.report("bcg.html", {"latitude": 30}).name
            'bcg.html'
        """
        from metaprior.report.page import write_report

        return write_report(self, path, at)

    def to_arviz(self, seed: int | None = 0) -> xr.DataTree:
        """Draws of the hyperparameters and of each study's `theta`, for `az.loo` and the rest.

        Examples:
            >>> fit.to_arviz()["posterior"]["theta"].dims
            ('chain', 'draw', 'study')
        """
        from metaprior.prediction.datatree import datatree

        studies = self.provenance.sources.studies
        return datatree(self.posterior, studies, np.random.default_rng(seed))

    def _parts(self) -> list[Part]:
        spec = self.model.spec
        return [
            f"Fit: {spec.formula.text}",
            f"{description.pooled(spec)}\n{self.engine}\nOn the {spec.link.name} scale:",
            self.summary(),
            *(f"Note: {note}" for note in self.notes),
        ]
