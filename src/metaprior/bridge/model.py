"""A specification as a bambi.Model, and that model's draws under the specification's names."""

from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm

from metaprior.bridge.families import RESPONSE, Reported, reported, response_columns
from metaprior.bridge.priors import guided, term_prior
from metaprior.priors.arrays import Floats
from metaprior.spec.formula import common_text, namespace, quoted, variable_name
from metaprior.spec.groups import Group
from metaprior.spec.hyperpriors import Hyperprior
from metaprior.spec.response import Counts
from metaprior.spec.scale_mixture import heterogeneity
from metaprior.spec.specification import STUDENT_NU, Specification

ROW = "row__"


def bambi_model(spec: Specification) -> bambi.Model:
    table = response_columns(spec.response) | dict(spec.design.variables)
    terms, priors = [common_text(spec.formula.right).removeprefix("1 + ")], dict[str, Any]()
    for term in dict.fromkeys(spec.design.terms):
        own = zip(spec.coefficients, spec.design.terms, strict=True)
        priors[term] = term_prior([prior for prior, owner in own if owner == term])
    if spec.design.terms == ("Intercept",):
        y = spec.response.y - spec.design.offset
        se = np.sqrt((y.var() + spec.response.variance.mean()) / len(y))
        priors["Intercept"] = guided(priors["Intercept"], float(y.mean()), float(se))
    for group in spec.groups:
        slope, factor = _columns(spec, group)
        table[factor] = _labels(group)[group.codes]
        if group.slope:
            table[slope] = group.loading
        terms.append(f"({f'0 + {quoted(slope)}' if group.slope else 1}|{quoted(factor)})")
        priors[f"{slope}|{factor}"] = group_prior(spec.sds[group.key])
    if not isinstance(spec.response, Counts):
        priors |= {key: scalar_prior(spec.sds[key]) for key in ("tau", "sigma") if key in spec.sds}
    elif spec.sds["tau"].fixed != 0:
        table[ROW] = np.arange(spec.rows)
        terms.append(f"(1|{ROW})")
        priors[f"1|{ROW}"] = group_prior(spec.sds["tau"], student=spec.heterogeneity != "normal")
    model = bambi.Model(
        f"{RESPONSE} ~ {' + '.join(terms)}",
        pd.DataFrame(table),
        Reported(
            spec.formula,
            spec.response,
            None if spec.heterogeneity == "normal" else heterogeneity(spec),
        ),
        priors,
        auto_scale=False,
        # Centring moves the intercept's prior to the moderators' means, which no flat prior minds.
        center_predictors=any(p.key or p.flat for p in _intercepts(spec)),
        extra_namespace=namespace() | {"reported__": reported},
    )
    aliases = {name: variable_name(name) for name in priors if "/" in name}
    model.set_alias(aliases | {RESPONSE: "reported"})
    return model


def scalar_prior(prior: Hyperprior) -> bambi.Prior | float:
    return term_prior([prior]) if prior.fixed is None else prior.fixed


def group_prior(sd: Hyperprior, *, student: bool = False) -> bambi.Prior:
    if student:
        return bambi.Prior(
            "StudentT", dist=StudentEffects(), noncentered=False, sigma=term_prior([sd])
        )
    return bambi.Prior("Normal", mu=0, sigma=term_prior([sd]))


@dataclass(frozen=True)
class StudentEffects:
    """Bambi has non-centred effects only for the normal."""

    def __call__(self, name: str, sigma: Any, dims: list[str]) -> Any:
        offset = pm.StudentT(f"{name}_offset", nu=STUDENT_NU, dims=dims)
        return pm.Deterministic(name, offset * sigma, dims=dims)


def starting_values(spec: Specification) -> dict[str, float]:
    """Flat priors start at 0 and 1, which may be far from data in other units."""
    y, values = spec.response.y - spec.design.offset, {}
    if any(prior.flat for prior in _intercepts(spec)):
        values["Intercept"] = float(y.mean())
    tau = spec.sds["tau"].distribution
    if tau and not tau.proper and not isinstance(spec.response, Counts):
        values["tau"] = float(y.std()) or 1.0
    return values


def read_draws(spec: Specification, idata: Any) -> tuple[Floats, Floats, tuple[Floats, ...]]:
    """The coefficients, the SDs, and each group term's effects in the order of its codes."""
    posterior = idata["posterior"]
    count = posterior.sizes["chain"] * posterior.sizes["draw"]

    def draws(name: str) -> Floats:
        return posterior[variable_name(name)].to_numpy().reshape(count, -1)

    beta = np.hstack([np.zeros((count, 0)), *map(draws, dict.fromkeys(spec.design.terms))])
    names, effects = {"tau": f"1|{ROW}_sigma"} if isinstance(spec.response, Counts) else {}, []
    for group in spec.groups:
        slope, factor = _columns(spec, group)
        names[group.key] = f"{slope}|{factor}_sigma"
        order = posterior.indexes[f"{factor}__factor_dim"].get_indexer(_labels(group).astype(str))
        effects.append(draws(f"{slope}|{factor}")[:, order])
    sds = [
        draws(names.get(key, key)) if prior.fixed is None else np.full((count, 1), prior.fixed)
        for key, prior in spec.sds.items()
    ]
    return beta, np.hstack(sds), tuple(effects)


def _intercepts(spec: Specification) -> list[Hyperprior]:
    return [prior for key, prior in spec.priors.items() if key == "Intercept"]


def _columns(spec: Specification, group: Group) -> tuple[str, str]:
    """The names of a group term's slope and factor in Bambi's table.

    Each term gets one column of labels: formulae would cross `a:b:c` in full.
    """
    slope, _, factor = group.name.rpartition("|")
    if slope and group.slope and slope not in group.slope.design.variables:
        slope = variable_name(slope) + "__"
    factor = variable_name(factor)
    return slope or "1", f"{factor}__" if factor in spec.design.variables else factor


def _labels(group: Group) -> np.ndarray:
    if len(group.factors) > 1:
        return np.array(group.labels())
    (factor,) = group.factors.values()
    return np.array(factor.levels)[factor.codes[group.first]]
