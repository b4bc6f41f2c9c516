"""The priors of a model's hyperparameters, as Bambi's priors and PyMC's variables."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import bambi
import pymc as pm
import pytensor.tensor as pt

from metaprior.common.errors import MetapriorError
from metaprior.formula.hyperpriors import Hyperprior, coefficient_priors, sd_prior
from metaprior.formula.prior_scale import origin_of
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.exports.pymc_transforms import Rescale, Tensor
from metaprior.priors.exports.pymc_variables import Variable, bambi_prior

_SMALL_STEP = 1 / 3
"""Chains start within 1 of a prior's centre. A variable is rescaled if that is 3 times too far."""


def term_prior(priors: list[Hyperprior]) -> bambi.Prior:
    """The prior of a term, from that of each of its coefficients."""
    first = priors[0]
    if any(prior is not first for prior in priors) or first.fixed is not None:
        return bambi.Prior(
            " & ".join(dict.fromkeys(p.text() for p in priors)), dist=Stack(tuple(priors))
        )
    if first.distribution is None:
        return _unless_a_mixture(first.foreign)
    return bambi_prior(first.distribution, first.on, ours=True)


def with_our_mixtures(value: Any) -> Any:
    """Priors in Bambi's own form, in which each mixture is one that we sample piece by piece."""
    if isinstance(value, dict):
        return {key: with_our_mixtures(prior) for key, prior in value.items()}
    if not isinstance(value, bambi.Prior):
        return value
    if origin := origin_of(value):
        return bambi_prior(origin.prior.distribution, origin.scale, ours=True)
    if value.name == "NormalMixture":
        return term_prior(coefficient_priors(value.name, value, 1, IDENTITY))
    outer = copy(_unless_a_mixture(value))
    outer.args = with_our_mixtures(value.args)
    # An SD is in natural units, whatever scale its prior came on.
    if origin_of(value.args.get("sigma")):
        outer.args["sigma"] = term_prior([sd_prior("sigma", value.args["sigma"])])
    return outer


def _unless_a_mixture(prior: bambi.Prior) -> bambi.Prior:
    if prior.name in ("Mixture", "NormalMixture"):
        raise MetapriorError(
            f"NUTS could miss a mode under this bambi.Prior({prior.name!r}), whose components "
            "cannot be read. Write it as text, such as '0.8*Normal(0, 1) + 0.2*Normal(3, 1)'."
        )
    return prior


def in_steps_of(prior: bambi.Prior, step: float) -> bambi.Prior:
    """The same prior, with chains that start within `step` of its centre.

    A slope of 1 per cm puts a probability at 0 or 1, where a chain may stay for good.
    """
    if step > _SMALL_STEP:
        return prior
    scaled = copy(prior)
    if isinstance(prior.dist, Variable | Stack):
        scaled.dist = replace(prior.dist, step=step)
    elif prior.dist is None and hasattr(pm, prior.name):
        scaled.args = {"transform": Rescale(0.0, step)} | prior.args
    return scaled


def make_coefficient(
    prior: Hyperprior, name: str, step: float = 1.0, shape: tuple[int, ...] = ()
) -> Tensor:
    """One coefficient in the PyMC model that is open."""
    if prior.fixed is not None:
        return pt.full(shape, prior.fixed, dtype="float64")
    if prior.distribution and (normal := prior.distribution.single(NORMAL, prior.on)):
        step = min(step, normal[1])
    made = in_steps_of(term_prior([prior]), step)
    options = {"shape": shape} if shape else {}
    return (made.dist or getattr(pm, made.name))(name, **made.args, **options)


def named_term(name: str, values: list[Tensor], dims: list[str] | None) -> Tensor:
    """A term from its coefficients, under the name by which Bambi looks for its draws."""
    return pm.Deterministic(name, pt.stack(values) if dims else values[0], dims=dims or None)


@dataclass(frozen=True)
class Stack:
    """Makes a term whose coefficients have different priors, or fixed values."""

    priors: tuple[Hyperprior, ...]
    step: float = 1.0

    def __call__(self, name: str, dims: list[str] | None = None) -> Tensor:
        values = [
            make_coefficient(prior, f"{name}_{index}", self.step)
            for index, prior in enumerate(self.priors)
        ]
        return named_term(name, values, dims)
