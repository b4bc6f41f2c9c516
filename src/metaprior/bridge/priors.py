"""Distributions as Bambi's priors and PyMC's variables, exactly and on any link scale."""

from dataclasses import dataclass, replace
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from metaprior.bridge.stretch import Guide, NormalScores, is_sharp
from metaprior.priors.distribution import Distribution
from metaprior.priors.families import LOG_FLAT, NORMAL
from metaprior.priors.links import IDENTITY, Link, working_scale
from metaprior.priors.mixture import FEW, Mixture
from metaprior.priors.prior import Prior
from metaprior.spec.hyperpriors import Hyperprior

type Tensor = Any


def bambi_prior(distribution: Distribution, link: Link, *, scores: bool = False) -> bambi.Prior:
    """The prior of `link.forward(x)`, with the Jacobian.

    With `scores`, a sharp mixture is sampled on the scale of its normal scores.
    """
    part, name = distribution.parts[0], _pymc_name(distribution, link)
    if name and distribution.size == 1:
        return bambi.Prior(name, **_arguments(part, single=True))
    if name == "Normal" and not scores:
        # As lists, since Bambi squeezes arrays.
        mu, sigma = (values.tolist() for values in part.parameters)
        return bambi.Prior("NormalMixture", w=part.weights.tolist(), mu=mu, sigma=sigma)
    label = Hyperprior(distribution, link).text()
    return bambi.Prior(
        label, dist=Variable(distribution, link, scores and sharp(distribution, link))
    )


def from_prior(prior: Prior, scale: Link, *, stated: bool) -> bambi.Prior:
    """What `Prior.to_bambi` returns. `stated` says whether its user named the scale."""
    made = bambi_prior(prior.distribution, scale)
    made.origin = Origin(prior, scale, stated)
    return made


@dataclass(frozen=True, eq=False)
class Origin:
    """What a bambi.Prior was made from, by which our own models see its scale."""

    prior: Prior
    scale: Link
    stated: bool


def sharp(distribution: Distribution, link: Link) -> bool:
    """Whether data in conflict with this prior could leave a mode that NUTS does not find."""
    return is_sharp(distribution, working_scale(link, distribution.support))


def pymc_variable(name: str, distribution: Distribution) -> Tensor:
    return Variable(distribution, IDENTITY)(name)


def term_prior(priors: list[Hyperprior]) -> bambi.Prior:
    """The prior of a term, from that of each of its coefficients."""
    first = priors[0]
    if any(prior is not first for prior in priors) or first.fixed is not None:
        return bambi.Prior(
            " & ".join(dict.fromkeys(p.text() for p in priors)), dist=Stack(tuple(priors))
        )
    if first.distribution is None:
        return first.foreign
    return bambi_prior(first.distribution, first.on, scores=True)


def guided(prior: bambi.Prior, value: float, se: float) -> bambi.Prior:
    """Tell a sharp mixture roughly what the data say of it, on the model's scale."""
    if isinstance(prior.dist, Variable) and prior.dist.scores and se > 0:
        return bambi.Prior(
            prior.name, dist=replace(prior.dist, guide=Guide(value, se, prior.dist.link))
        )
    return prior


def make_coefficient(prior: Hyperprior, name: str) -> Tensor:
    """One coefficient in the PyMC model that is open."""
    if prior.fixed is not None:
        return pt.as_tensor(prior.fixed, dtype="float64")
    made = term_prior([prior])
    return (made.dist or getattr(pm, made.name))(name, **made.args)


def named_term(name: str, values: list[Tensor], dims: list[str] | None) -> Tensor:
    """A term from its coefficients, under the name by which Bambi looks for its draws."""
    return pm.Deterministic(name, pt.stack(values) if dims else values[0], dims=dims or None)


@dataclass(frozen=True)
class Stack:
    """Makes a term whose coefficients have different priors, or fixed values."""

    priors: tuple[Hyperprior, ...]

    def __call__(self, name: str, dims: list[str] | None = None) -> Tensor:
        values = [
            make_coefficient(prior, f"{name}_{index}") for index, prior in enumerate(self.priors)
        ]
        return named_term(name, values, dims)


@dataclass(frozen=True)
class Variable:
    """Makes a PyMC variable. It is a value, not a closure, so that models can be pickled."""

    distribution: Distribution
    link: Link
    scores: bool = False
    guide: Guide | None = None

    def __call__(self, name: str, **options: Any) -> Tensor:
        part, known = self.distribution.parts[0], _pymc_name(self.distribution, self.link)
        if known and self.distribution.size == 1:
            return getattr(pm, known)(name, **_arguments(part, single=True), **options)
        # PyMC starts a mixture at its mean, which a long one on a link scale may not have.
        if known and self.distribution.size <= FEW and not self.scores:
            components = getattr(pm, known).dist(**_arguments(part, single=False))
            return pm.Mixture(name, part.weights, components, **options)
        with np.errstate(divide="ignore"):
            ends = self.link.forward(np.array(self.distribution.support))
        low, high = (float(end) if np.isfinite(end) else None for end in ends)
        bounded = low is not None or high is not None
        on = working_scale(self.link, self.distribution.support)
        # The scores follow on from the transform that takes the bounds away.
        if self.scores and on.support == self.distribution.support:
            options = options | {"transform": NormalScores(self.distribution, on, self.guide)}
        return pm.CustomDist(
            name,
            logp=self._logp,
            random=self._random,
            support_point=self._support_point,
            default_transform=pm.distributions.transforms.Interval(low, high) if bounded else None,
            **options,
        )

    def _logp(self, z: Tensor) -> Tensor:
        terms = []
        for part in self.distribution.parts:
            own, jacobian = z, 0.0
            if part.scale is not self.link:
                own = _forward(part.scale, _inverse(self.link, z))
                jacobian = _log_slope(self.link, z) - _log_slope(part.scale, own)
            if part.family is LOG_FLAT:
                return -pt.log(z)
            components = getattr(pm, part.family.name).dist(**_arguments(part, single=False))
            each = pm.logp(components, own[..., None]) + np.log(part.weights)
            total = pt.logsumexp(each, axis=-1) + jacobian
            terms.append(pt.switch(pt.isnan(total), -np.inf, total))
        return pt.logsumexp(pt.stack(terms), axis=0)

    def _random(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        shape = () if size is None else tuple(size)
        return self.distribution.ppf(rng.random(shape), self.link)

    def _support_point(self, variable: Tensor, size: Any) -> Tensor:
        middle = self.distribution.ppf(0.5, self.link) if self.distribution.proper else 1.0
        return pt.full_like(variable, float(middle))


def _pymc_name(distribution: Distribution, link: Link) -> str | None:
    """The PyMC distribution of the components on this scale, if there is one."""
    part = distribution.parts[0]
    if len(distribution.parts) > 1 or part.family is LOG_FLAT:
        return None
    if part.scale is link:
        return part.family.name
    built_in = link is IDENTITY and part.family is NORMAL and part.scale.name in ("log", "logit")
    return part.name if built_in else None


def _arguments(part: Mixture, *, single: bool) -> dict[str, Any]:
    pairs = zip(part.family.parameters, part.parameters, strict=True)
    return {name: float(values[0]) if single else values for name, values in pairs}


def _forward(link: Link, x: Tensor) -> Tensor:
    match link.name:
        case "log":
            return pt.log(x)
        case "logit":
            return pt.log(x) - pt.log1p(-x)
        case "probit":
            return pm.math.probit(x)
        case "cloglog":
            return pt.log(-pt.log1p(-x))
    return x


def _inverse(link: Link, z: Tensor) -> Tensor:
    match link.name:
        case "log":
            return pt.exp(z)
        case "logit":
            return pt.sigmoid(z)
        case "probit":
            return pt.erfc(-z / np.sqrt(2)) / 2
        case "cloglog":
            return -pt.expm1(-pt.exp(z))
    return z


def _log_slope(link: Link, z: Tensor) -> Tensor:
    match link.name:
        case "log":
            return z
        case "logit":
            return -pt.softplus(z) - pt.softplus(-z)
        case "probit":
            return -(z**2 + np.log(2 * np.pi)) / 2
        case "cloglog":
            return z - pt.exp(z)
    return pt.zeros_like(z)
