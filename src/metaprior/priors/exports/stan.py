"""Stan and brms: the prior as a generated log density."""

from types import MappingProxyType

import numpy as np

from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import BETA
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.exports.writing import for_export, heading, number

type Bounds = tuple[float, float]

DENSITIES = MappingProxyType(
    {
        "Normal": "normal_lpdf({x} | {0}, {1})",
        "StudentT": "student_t_lpdf({x} | {0}, {1}, {2})",
        "Cauchy": "cauchy_lpdf({x} | {0}, {1})",
        "Beta": "beta_lpdf({x} | {0}, {1})",
        "Gamma": "gamma_lpdf({x} | {0}, {1})",
        "InverseGamma": "inv_gamma_lpdf({x} | {0}, {1})",
        "Exponential": "exponential_lpdf({x} | {0})",
        "Uniform": "uniform_lpdf({x} | {0}, {1})",
        "HalfNormal": "log(2) + normal_lpdf({x} | 0, {0})",
        "HalfStudentT": "log(2) + student_t_lpdf({x} | {0}, 0, {1})",
        "HalfCauchy": "log(2) + cauchy_lpdf({x} | 0, {0})",
    }
)
# Each link's function, its inverse, and the log slope of the inverse.
LINKS = MappingProxyType(
    {
        "identity": ("{0}", "{0}", ""),
        "log": ("log({0})", "exp({0})", "{0}"),
        "logit": ("logit({0})", "inv_logit({0})", "(log_inv_logit({0}) + log1m_inv_logit({0}))"),
        "probit": ("inv_Phi({0})", "Phi({0})", "normal_lpdf({0} | 0, 1)"),
        "cloglog": ("log(-log1m({0}))", "inv_cloglog({0})", "({0} - exp({0}))"),
    }
)
_START_INSIDE = "The prior rules some values out, so give brm an init within its range."


def stan(prior: BasePrior, name: str | None) -> list[str]:
    name = name or "theta"
    short, loss = for_export(prior)
    sides = zip(("lower", "upper"), short.support, strict=True)
    bounds = ", ".join(f"{side}={_real(bound)}" for side, bound in sides if np.isfinite(bound))
    return [
        *heading("//", prior, loss, f"{name} is in natural units."),
        "functions {",
        *(f"  {line}" for line in _function(f"{name}_prior", short, IDENTITY, short.support)),
        "}",
        "parameters {",
        f"  real<{bounds}> {name};" if bounds else f"  real {name};",
        "}",
        "model {",
        f"  target += {name}_prior_lpdf({name});",
        "}",
    ]


def brms(prior: BasePrior, name: str | None) -> list[str]:
    name = name or "Intercept"
    link = _coefficient_scale(prior, name)
    short, loss = for_export(prior)
    remarks = (
        f"This is the density of the coefficient {name} on the {link.name} scale, so the model "
        "must use that link. Write its formula with 0 + Intercept, since brms would otherwise "
        "centre the predictors and move the prior:",
        f"brm(y ~ 0 + Intercept, data, family, prior = {name}_prior, stanvars = {name}_stanvars)",
        "" if prior.link_given else "For another scale, export prior.replace(link=...).",
        "" if link.support == short.support else _START_INSIDE,
    )
    return [
        *heading("#", prior, loss, *remarks),
        f'{name}_stanvars <- brms::stanvar(block = "functions", scode = "',
        *_function(f"{name}_prior", short, link, link.support),
        '")',
        f'{name}_prior <- brms::set_prior("{name}_prior()", class = "b", coef = "{name}")',
    ]


def _coefficient_scale(prior: BasePrior, name: str) -> Link:
    """With no link given, natural units; but a probability has a link, and a ratio is a slope's."""
    probability = prior.support() == LOGIT.support
    ratio = name != "Intercept" and prior.support() == LOG.support
    return prior.scale if prior.link_given or probability or ratio else IDENTITY


def _function(name: str, distribution: Distribution, on: Link, bounds: Bounds) -> list[str]:
    terms = [term for part in distribution.parts for term in _terms(part, on, bounds)]
    return [
        f"real {name}_lpdf(real x) {{",
        f"  vector[{len(terms)}] terms;",
        *(f"  terms[{place}] = {term};" for place, term in enumerate(terms, 1)),
        "  return log_sum_exp(terms);",
        "}",
    ]


def _terms(part: Mixture, on: Link, bounds: Bounds) -> list[str]:
    """Each component's log weight plus its log density for x on the scale `on`."""
    own, jacobian, natural = "x", "", LINKS[on.name][1].format("x")
    if part.scale is not on:
        own = LINKS[part.scale.name][0].format(natural)
        if on is not IDENTITY:
            jacobian += f" + {LINKS[on.name][2].format('x')}"
        if part.scale is not IDENTITY:
            jacobian += f" - {LINKS[part.scale.name][2].format(own)}"
    # Stan rejects a value outside a density's support, where another component may still hold it.
    limits = zip("><", part.support, bounds, strict=True)
    inside = " && ".join(f"{natural} {op} {_real(end)}" for op, end, most in limits if end != most)
    template = DENSITIES[part.family.name] + jacobian
    if part.family is BETA and on is LOGIT:
        # Far out, inv_logit rounds to 1.
        template = "{0} * log_inv_logit(x) + {1} * log1m_inv_logit(x) - lbeta({0}, {1})"
    terms = []
    for weight, *values in zip(part.weights, *part.parameters, strict=True):
        term = f"log({_real(weight)}) + {template.format(*map(_real, values), x=own)}"
        terms.append(f"{inside} ? {term} : negative_infinity()" if inside else term)
    return terms


def _real(value: float) -> str:
    """With a point, since Stan's integers overflow at two billion."""
    return repr(float(number(value)))
