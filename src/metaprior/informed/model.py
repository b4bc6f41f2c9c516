"""A Bambi model of a new study that uses our priors, each on the right scale."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import bambi
import formulae
import numpy as np
import pandas as pd

from metaprior.bridge.coordinates import all_terms, design_of
from metaprior.bridge.lines import require_lines_near_zero
from metaprior.bridge.priors import term_prior
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.formula.hyperpriors import Hyperprior, coefficient_priors, sd_prior
from metaprior.formula.prior_scale import level_for, origin_of
from metaprior.formula.specification import as_table
from metaprior.informed.data import link_of, parent_of, scale_of, without_priors
from metaprior.informed.defaults import default_sds, invariant_defaults, level_of
from metaprior.informed.fit import InformedModel, Joint
from metaprior.priors.distributions.links import IDENTITY, LOG, link_named
from metaprior.priors.prior import Prior


class JointPriors(ABC):
    """Priors that can only be written down once the model is known, such as a pilot's."""

    others: Mapping[str, object]
    """Ordinary priors that go with them, and take precedence."""

    @property
    @abstractmethod
    def spread(self) -> float:
        """A sizeable change in the linear predictor."""

    @abstractmethod
    def bind(
        self, model: InformedModel, own: Mapping[str, list[Hyperprior]], given: Collection[str]
    ) -> Joint:
        """The prior for `model`. `given` names the user's priors, and `own` has them as read."""


def informed_model(
    formula: str | bambi.Formula,
    data: pd.DataFrame,
    priors: Mapping[str, object] | JointPriors | None = None,
    family: str | bambi.Family | None = None,
    link: str | None = None,
    **options: Any,
) -> InformedModel:
    """A `bambi.Model` with these priors, for a study of one row or many.

    Args:
        formula: As in Bambi. The left side may also be `est(y, se)` or `rate(events, exposure)`.
        data: The new study. A blank cell in a column that the formula uses is an error.
        priors: What `mp.from_pilot` returns; or a dict by `Intercept`, term name, `tau_<group>`,
            or a parameter of the family such as `sigma`. An `mp.Prior` for `Intercept` is carried
            from natural units to the model's scale, and is about the intercept as written, with
            no centring. Other priors are on the model's scale. What is left out gets a wide prior.
        family: As in Bambi. By default binomial for `p(events, n)`, and otherwise Gaussian.
        link: As in Bambi.
        **options: For `bambi.Model`.

    Examples:
        >>> priors = {"Intercept": mp.Prior("Normal(0, 1)")}
        >>> model = mp.informed_model("est(y, se) ~ 1", {"y": [2.0], "se": [1.0]}, priors)
        >>> draws = model.fit(random_seed=1, progressbar=False)
        >>> round(float(draws["posterior"]["Intercept"].mean()), 1)
        1.0
    """
    if not isinstance(priors, Mapping | JointPriors | None):
        raise MetapriorError(
            "priors is a dict, as in priors={'Intercept': prior}, or what mp.from_pilot returns."
        )
    model = without_priors(formula, as_table(data), family, link, options)
    set_priors(model, priors)
    return model


def with_other_priors(
    model: InformedModel, priors: Mapping[str, object] | JointPriors | None
) -> InformedModel:
    """A copy of the model with these priors in place of its own, and the same defaults."""
    other = model.anew()
    other.spread, other.anew = model.spread, model.anew
    # The draws of the two are compared by name.
    owners = [[m.response_term, *m.parameters.values(), *all_terms(m)] for m in (model, other)]
    for old, new in zip(*owners, strict=True):
        for kind in ("alias", "hyperprior_alias"):
            if alias := getattr(old, kind, None):
                setattr(new, kind, alias)
    set_priors(other, priors)
    return other


def set_priors(model: InformedModel, priors: Mapping[str, object] | JointPriors | None) -> None:
    joint, ordinary = (priors, priors.others) if isinstance(priors, JointPriors) else (None, priors)
    chosen: dict[str, Any] = {}
    model.given = given = {}
    for key, value in (ordinary or {}).items():
        name = _name(model, key)
        if name in chosen:
            raise MetapriorError(f"There are two priors for {name!r}. Take {key!r} out.")
        if _is_bambis_own(model, name, value):
            chosen[name] = value
        else:
            given[name] = _read(model, key, name, value)
            chosen[name] = _bambi_prior(model, name, given[name])
    model.spread = max(model.spread, joint.spread if joint else 0, _width(given.get("Intercept")))
    wide = default_sds(model, model.spread, set(chosen))
    if joint:
        model.set_priors(wide | chosen)  # These tell the joint prior which SDs vary.
        model.joint = joint.bind(model, given, list(chosen))
        chosen |= model.joint.bambi_priors()
    level, spread = level_of(model)
    model.predictor = level, spread or model.spread or 1.0
    model.moving_thresholds = "threshold" in model.marginal_parameters.keys() - chosen.keys()
    model.set_priors(wide | invariant_defaults(model, model.spread, set(chosen)) | chosen)
    for part in model.conditional_parameters.values():
        require_lines_near_zero(part)


def _name(model: bambi.Model, key: str) -> str:
    """Bambi's name for what a key of `priors` is about."""
    terms = [name for name, term in parent_of(model).terms.items() if term.kind != "offset"]
    names = {name: name for name in (*terms, *sorted(model.family.auxiliary_parameters))}
    names |= {f"tau_{name.removeprefix('1|')}": name for name in terms if "|" in name}
    if key not in names and _as_term(key) in names:
        key = _as_term(key)
    if key not in names:
        raise MetapriorError(
            f"This model has no prior named {key!r}. {suggestion(key, names)} Its keys are "
            f"{listed(list(names), 50)}."
        )
    return names[key]


def _as_term(key: str) -> str:
    """formulae names a term without the brackets and spaces that were written in it."""
    try:
        return formulae.model_description(f"0 + {key}").terms[0].name
    except Exception:  # formulae's errors share no base class
        return key


def _is_bambis_own(model: bambi.Model, name: str, value: object) -> bool:
    """Whether this is a prior in a form that only Bambi reads, such as one inside another."""
    if name in model.conditional_parameters and name not in parent_of(model).terms:
        terms = model.parameters[name].terms
        if not isinstance(value, dict) or set(value) - set(terms):
            raise MetapriorError(
                f"{name} has a formula of its own, so its prior is a dict of bambi.Prior with "
                f"keys among {listed(list(terms))}."
            )
        return True
    if name in parent_of(model).hsgp_terms:
        return True
    nested = isinstance(value, bambi.Prior) and any(
        isinstance(argument, bambi.Prior) for argument in value.args.values()
    )
    return nested and "|" in name


def _read(model: bambi.Model, key: str, name: str, value: object) -> list[Hyperprior]:
    term, scale = parent_of(model).terms.get(name), scale_of(model)
    if term is None or "|" in name:
        return [sd_prior(key, value)]
    origin = origin_of(value)
    terms, matrix = design_of(parent_of(model))
    if name == "Intercept" and origin and origin.stated and scale is None:
        return [Hyperprior(origin.prior.distribution, origin.scale)]
    if name == "Intercept" and (origin or isinstance(value, Prior)):
        _require_carried(model, origin.prior if origin else value)
    level = level_for(name, terms, matrix, level_of(model)[0])
    return coefficient_priors(name, value, terms.count(name), scale or LOG, level)


def _require_carried(model: bambi.Model, prior: Any) -> None:
    scale = scale_of(model)
    if scale is None:
        raise MetapriorError(
            f"The prior for Intercept cannot be carried to the scale of {model.formula.main!r} "
            f"with the {link_of(model)} link. Use a plain, log or logit response, and the "
            "identity, log, logit, probit or cloglog link. For a prior that is already on the "
            "model's scale, pass prior.to_bambi('identity')."
        )
    # A share is positive too, but as a count's mean it would cap that at 1.
    counted = model.family.name.endswith(("poisson", "negativebinomial"))
    if counted and prior.sources.formula and link_named(prior.link) not in (IDENTITY, LOG):
        raise MetapriorError(
            "The prior for Intercept is for a probability, but this model's is a mean count. "
            "Model the counts as p(events, n)."
        )


def _bambi_prior(model: bambi.Model, name: str, priors: list[Hyperprior]) -> Any:
    if name in model.marginal_parameters and priors[0].fixed is not None:
        return priors[0].fixed
    prior = term_prior(priors)
    return bambi.Prior("Normal", mu=0, sigma=prior) if "|" in name else prior


def _width(priors: list[Hyperprior] | None) -> float:
    """Half the central 68% interval: for a normal, its SD."""
    if not (priors and priors[0].distribution and priors[0].distribution.proper):
        return 0.0
    return float(np.ptp(priors[0].distribution.ppf([0.16, 0.84], priors[0].on))) / 2
