"""Distributions as Bambi's priors and PyMC's variables, exactly and on any link scale."""

import logging
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from metaprior.bridge.pieces import WHOLE, Choice, mixes_heavy_tails, piece, pieces_of
from metaprior.bridge.scores import NormalScores
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.hyperpriors import Hyperprior, coefficient_priors, sd_prior
from metaprior.formula.prior_scale import Origin, origin_of
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import LOG_FLAT, NORMAL
from metaprior.priors.distributions.links import IDENTITY, Link, working_scale
from metaprior.priors.distributions.mixture import FEW, Mixture
from metaprior.priors.prior import Prior

log = logging.getLogger(__name__)

type Tensor = Any

_SMALL_STEP = 1 / 3
"""Chains start within 1 of a prior's centre. A variable is rescaled if that is 3 times too far."""


def bambi_prior(distribution: Distribution, link: Link, *, ours: bool = False) -> bambi.Prior:
    """The prior of `link.forward(x)`, with the Jacobian. `ours`: for a model that we sample."""
    part, name = distribution.parts[0], _pymc_name(distribution, link)
    if name and distribution.size == 1:
        return bambi.Prior(name, **_arguments(part, single=True))
    if name == "Normal" and not ours and len(pieces_of(distribution, link)) == 1:
        # As lists, since Bambi squeezes arrays.
        mu, sigma = (values.tolist() for values in part.parameters)
        return bambi.Prior("NormalMixture", w=part.weights.tolist(), mu=mu, sigma=sigma)
    label = Hyperprior(distribution, link).text()
    return bambi.Prior(label, dist=Variable(distribution, link, ours))


def from_prior(prior: Prior, scale: Link, *, stated: bool) -> bambi.Prior:
    """What `Prior.to_bambi` returns. `stated` says whether its user named the scale."""
    made = bambi_prior(prior.distribution, scale)
    made.origin = Origin(prior, scale, stated, str(made))
    return made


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


class Rescale(Transform):
    """x = centre + width * u."""

    name = "rescaled"
    ndim_supp = 0

    def __init__(self, centre: Any, width: Any) -> None:
        self.centre, self.width = centre, width

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - self.centre) / self.width

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.centre + self.width * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value) + pt.log(pt.as_tensor(self.width, dtype="float64"))


class RescaleByPiece(Transform):
    """The same, from tables, for a variable whose last input says which piece of a prior it has."""

    name = "rescaled"
    ndim_supp = 0

    def __init__(self, centres: Floats, widths: Floats) -> None:
        self.tables = pt.as_tensor(centres), pt.as_tensor(widths)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._of(inputs[-1]).forward(value)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._of(inputs[-1]).backward(value)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._of(inputs[-1]).log_jac_det(value)

    def _of(self, index: Tensor) -> Rescale:
        return Rescale(*(table[index] for table in self.tables))


@dataclass(frozen=True)
class Variable:
    """Makes a PyMC variable. It is a value, not a closure, so that models can be pickled."""

    distribution: Distribution
    link: Link
    ours: bool = False
    """Whether our own sampler will take a mixture piece by piece."""
    step: float = 1.0

    def __call__(self, name: str, **options: Any) -> Tensor:
        part, known = self.distribution.parts[0], _pymc_name(self.distribution, self.link)
        pieces = pieces_of(self.distribution, self.link)
        if self.ours and (len(pieces) > 1 or mixes_heavy_tails(self.distribution)):
            return self._in_pieces(name, pieces, options)
        if self.step < 1:
            options = {"transform": Rescale(0.0, self.step)} | options
        if len(pieces) > 1:
            log.warning(
                "The mixture prior for %s can leave a mode that NUTS misses with no sign. "
                "mp.informed_model samples every mode.",
                name,
            )
            on = working_scale(self.link, self.distribution.support)
            # The scores follow on from the transform that takes the bounds away.
            if on.support == self.distribution.support:
                options = {"transform": NormalScores(self.distribution, on)} | options
        elif known and self.distribution.size == 1:
            return getattr(pm, known)(name, **_arguments(part, single=True), **options)
        # PyMC starts a mixture at its mean, which a long one on a link scale may not have.
        elif known and self.distribution.size <= FEW:
            components = getattr(pm, known).dist(**_arguments(part, single=False))
            return pm.Mixture(name, part.weights, components, **options)
        return self._custom(name, self._log_weights[None], WHOLE, options)

    def _in_pieces(self, name: str, pieces: list[np.ndarray], options: dict[str, Any]) -> Tensor:
        """Row k of each table is for piece k, and the last is for the whole mixture."""
        coords = pm.modelcontext(None).coords
        shape = options.get("shape") or [len(coords[dim]) for dim in options.get("dims") or ()]
        index = pytensor.shared(np.full(shape, WHOLE), name=f"{name} piece", shape=tuple(shape))
        masks = [*pieces, np.ones(self.distribution.size, dtype=bool)]
        quartiles = [piece(self.distribution, m).ppf([0.25, 0.5, 0.75], self.link) for m in masks]
        low, centre, high = self._unbounded(np.array(quartiles)).T
        width = np.minimum(np.abs(high - low) / 2, self.step if self.step < 1 else np.inf)
        options = options | {"transform": RescaleByPiece(centre, width)}
        variable = self._custom(name, np.where(masks, self._log_weights, -np.inf), index, options)
        variable.tag.choice = Choice(index, len(pieces))
        return variable

    def _custom(
        self, name: str, log_weights: Floats, index: Any, options: dict[str, Any]
    ) -> Tensor:
        low, high = (float(end) if np.isfinite(end) else None for end in self._ends)
        bounded = low is not None or high is not None
        return pm.CustomDist(
            name,
            index,
            logp=partial(self._logp, log_weights),
            random=self._random,
            support_point=self._support_point,
            default_transform=pm.distributions.transforms.Interval(low, high) if bounded else None,
            **options,
        )

    @property
    def _log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.concatenate([part.weights for part in self.distribution.parts]))

    @property
    def _ends(self) -> Floats:
        with np.errstate(divide="ignore"):
            return self.link.forward(np.array(self.distribution.support))

    def _unbounded(self, z: Floats) -> Floats:
        """What PyMC's transform for an interval makes of these values."""
        (low, high), tiny = self._ends, np.finfo(float).tiny
        if np.isinf(low) and np.isinf(high):
            return z
        if np.isinf(low) or np.isinf(high):
            return np.log(np.maximum(z - low if np.isinf(high) else high - z, tiny))
        return np.log(np.maximum(z - low, tiny)) - np.log(np.maximum(high - z, tiny))

    def _logp(self, log_weights: Floats, z: Tensor, index: Tensor) -> Tensor:
        terms = []
        for part in self.distribution.parts:
            own, jacobian = z, pt.zeros_like(z)
            if part.scale is not self.link:
                own = _forward(part.scale, _inverse(self.link, z))
                jacobian = _log_slope(self.link, z) - _log_slope(part.scale, own)
            if part.family is LOG_FLAT:
                return -pt.log(z)
            components = getattr(pm, part.family.name).dist(**_arguments(part, single=False))
            each = pm.logp(components, own[..., None]) + jacobian[..., None]
            terms.append(pt.switch(pt.isnan(each), -np.inf, each))
        weights = pt.as_tensor(log_weights)[index]
        return pt.logsumexp(pt.concatenate(terms, axis=-1) + weights, axis=-1)

    def _random(self, index: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        shape = () if size is None else tuple(size)
        return self.distribution.ppf(rng.random(shape), self.link)

    def _support_point(self, variable: Tensor, size: Any, index: Any) -> Tensor:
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
