"""The bambi.Model that we hand out: sampled in good coordinates, and under every mode."""

import warnings
from copy import copy
from functools import cache, partial
from time import perf_counter
from typing import Any

import bambi
import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from bambi.backend.pymc import _posterior_samples_to_idata
from bambi.backend.utils import noncentered_default_for
from pymc.backends.arviz import patch_nutpie_idata

from metaprior.bridge.coordinates import (
    BLOCK,
    HIDDEN,
    CoefficientBasis,
    all_terms,
    label_of,
    terms_of,
)
from metaprior.bridge.lines import make_lines, turning_terms
from metaprior.bridge.memory import remember_rows
from metaprior.bridge.modes import choices_in, require_few_runs, sample_pieces
from metaprior.bridge.priors import with_our_mixtures
from metaprior.bridge.sampling import (
    ATTEMPTS,
    Attempt,
    attempts_with_at_least,
    check_seed,
    options_of,
    seed_from,
    until_converged,
)
from metaprior.common.errors import MetapriorError
from metaprior.formula.syntax_tree import variable_name
from metaprior.priors.exports.pymc_transforms import Tensor

KEPT = "kept__"
"""Bambi leaves a computed `sigma` and its like out of the draws, so each has a twin named so."""
UNITLESS_PREDICTOR = (0.0, 1.0)
_FIT_ARGUMENTS = ("draws", "tune", "discard_tuned_samples", "omit_offsets")


class GuardedModel(bambi.Model):
    """A `bambi.Model` whose draws depend neither on its moderators' units nor on a chain's luck."""

    predictor: tuple[float, float] = UNITLESS_PREDICTOR
    """A typical value of the main linear predictor, and a sizeable change in it."""
    moving_thresholds = False
    """Whether an ordinal model's prior for its thresholds holds at the moderators' means."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        remember_rows(self)
        for owner in (self.response_term, *all_terms(self)):
            if "/" in owner.name:
                owner.alias = variable_name(owner.name)

    def set_priors(
        self, priors: Any = None, common: Any = None, group_specific: Any = None
    ) -> None:
        super().set_priors(*map(with_our_mixtures, (priors, common, group_specific)))

    def build(self) -> None:
        # Bambi makes one term at a time. For now, each gets a prior that makes them all at once.
        stand_ins = []
        for part in self._regressions():
            owners, thresholds = terms_of(part), None
            if part.is_parent and self.moving_thresholds:
                owners.append(self.parameters["threshold"])
                thresholds = owners[-1].prior
            maker = partial(self._make_terms, part, CoefficientBasis.of(part), thresholds)
            stand_ins += [(owner, owner.prior, bambi.Prior("", dist=maker)) for owner in owners]
        for part in self.conditional_parameters.values():
            for terms in turning_terms(part):
                noncentered = noncentered_default_for(self, part.name)
                maker = partial(make_lines, self, list(map(copy, terms)), noncentered)
                # Bambi insists that a group term's prior has another inside it.
                inner = bambi.Prior("", dist=maker)
                lines = bambi.Prior("Lines", dist=maker, noncentered=False, sigma=inner)
                stand_ins += [(term, term.prior, lines) for term in terms]
        try:
            for owner, _, stand_in in stand_ins:
                owner.prior = stand_in
            super().build()
        finally:
            for owner, prior, _ in stand_ins:
                owner.prior = prior

    def fit(self, *arguments: Any, **options: Any) -> Any:
        """Bambi's own `fit`, unless a mixture prior could hide a mode from it.

        Then nutpie samples each piece of the mixture, with at least the draws and tuning that were
        asked for, and draws that have not converged are never returned.
        """
        if not self.built:
            self.build()
        named = dict(zip(_FIT_ARGUMENTS, arguments, strict=False)) | options
        method = named.get("inference_method")
        if choices_in(self.backend.model):
            if method in ("vi", "laplace"):
                raise MetapriorError("A normal approximation cannot follow this mixture. Use NUTS.")
            return self._fit_pieces(named)
        if method == "laplace":
            return self._fit_laplace(named)
        return _with_kept(super().fit(*arguments, **options))

    def _fit_laplace(self, options: dict[str, Any]) -> Any:
        """Bambi's own takes each computed variable for a further parameter, and stops."""
        pymc = self.backend.model
        found = pm.find_MAP(model=pymc, progressbar=False, jitter=False)
        mode = {value.name: found[value.name] for value in pymc.value_vars}
        draws = np.random.default_rng(options.get("random_seed")).multivariate_normal(
            np.concatenate([np.ravel(value) for value in mode.values()]),
            np.linalg.inv(-pm.find_hessian(mode, model=pymc, negate_output=False)),
            options.get("draws", 1000),
        )
        idata = _posterior_samples_to_idata(draws, pymc)
        omit, include = options.get("omit_offsets", True), options.get("include_response_params")
        return _with_kept(self.backend._clean_results(idata, omit, include))

    def _fit_pieces(self, options: dict[str, Any]) -> Any:
        seed = options.get("random_seed")
        if seed is not None and not isinstance(seed, int):
            seed = seed_from(seed)
        accept = options.get("target_accept") or (options.get("nuts") or {}).get("target_accept")
        sizes = {name: options.get(name) for name in ("tune", "draws", "chains")}
        attempts = attempts_with_at_least(target_accept=accept, **sizes)
        progress, omit = options.get("progressbar", True), options.get("omit_offsets", True)
        idata = self.sample(seed, progress, attempts, omit_offsets=omit)
        if options.get("include_response_params"):
            self.predict(idata)
        if (options.get("idata_kwargs") or {}).get("log_likelihood"):
            self.compute_log_likelihood(idata)
        return idata

    def sample(
        self,
        seed: int | None,
        progress: bool,
        attempts: tuple[Attempt, ...] = ATTEMPTS,
        initvals: dict[str, Any] | None = None,
        *,
        omit_offsets: bool = True,
    ) -> Any:
        """Draws by nutpie that have converged, or else a ConvergenceError."""
        check_seed(seed)
        if not self.built:
            self.build()
        require_few_runs(choices_in(self.backend.model))
        grouped = any(part.group_specific_terms for part in self.conditional_parameters.values())

        @cache
        def compiled(centred: bool) -> tuple[bambi.Model, Any]:
            model = self
            if centred:
                model = copy(self)
                model.noncentered = False
                model.build()
            pymc = model.backend.model
            # The likelihood's parameters would take a value for every row and draw.
            computed = {v.name for v in pymc.deterministics} & set(model.family.likelihood.params)
            names = [v.name for v in pymc.unobserved_RVs if v.name not in computed]
            return model, nutpie.compile_pymc_model(pymc, var_names=names, initial_points=initvals)

        def run(attempt: Attempt) -> Any:
            model, function = compiled(attempt.centred and grouped)
            pymc, start = model.backend.model, perf_counter()
            if choices_in(pymc):
                idata = sample_pieces(pymc, function, attempt, seed, progress=progress)
            else:
                idata = nutpie.sample(function, **options_of(attempt, seed, progress))
            patch_nutpie_idata(idata, pymc, perf_counter() - start)
            with warnings.catch_warnings():
                # Bambi's own use of xarray is nothing that our users can act on.
                warnings.filterwarnings("ignore", category=FutureWarning, module="bambi")
                return _with_kept(model.backend._clean_results(idata, omit_offsets, False))

        return until_converged(run, attempts)

    def compute_log_prior(self, idata: Any, inplace: bool = True) -> Any:
        """As in Bambi, which would pass over the terms that are computed from other variables."""
        if not self.built:
            self.build()
        found, posterior = xr.Dataset(), idata["posterior"].to_dataset()
        if any(rv.name in posterior for rv in self.backend.model.free_RVs):
            found = super().compute_log_prior(idata, inplace=False)["log_prior"].to_dataset()
            found = found.drop_vars([name for name in found if name.endswith(BLOCK)])
        for part in self._regressions():
            found = found.assign(CoefficientBasis.of(part).log_priors(posterior))
        result = idata if inplace else idata.copy(deep=True)
        result["log_prior"] = found
        return None if inplace else result

    def _regressions(self) -> list[Any]:
        return [part for part in self.conditional_parameters.values() if part.common_terms]

    def _make_terms(
        self, part: Any, basis: CoefficientBasis, thresholds: Any, name: str, dims: Any = None
    ) -> Tensor:
        """Make all of a formula's coefficients, when Bambi asks for the first."""
        pymc = pm.modelcontext(None)
        if name not in pymc.named_vars:
            predictor = self.predictor if part.is_parent else UNITLESS_PREDICTOR
            beta = basis.make(self, *predictor, centre=thresholds is not None)
            if thresholds is not None:
                label = label_of(self.parameters["threshold"])
                cuts = getattr(pm, thresholds.name)(label + HIDDEN, **thresholds.args, dims=dims)
                cuts = cuts + beta @ basis.matrix.mean(axis=0)
                pm.Deterministic(KEPT + label, cuts, dims=dims)
                pm.Deterministic(label, cuts, dims=dims)
        return pymc[name]


def _with_kept(idata: Any) -> Any:
    if hasattr(idata, "posterior"):
        posterior = idata["posterior"].to_dataset()
        twins = [name for name in posterior if name.startswith(KEPT)]
        restored = {name.removeprefix(KEPT): posterior[name] for name in twins}
        idata["posterior"] = posterior.assign(restored).drop_vars(twins)
    return idata
