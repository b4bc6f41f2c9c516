"""Distributions as Bambi's priors and PyMC's variables, exactly and on any link scale."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from metaprior.common.arrays import Floats
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import LOG_FLAT, NORMAL
from metaprior.priors.distributions.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, Link
from metaprior.priors.distributions.mixture import FEW, Mixture
from metaprior.priors.distributions.pieces import WHOLE, Choice, mixes_heavy_tails, piece, pieces_of
from metaprior.priors.exports.pymc_transforms import NormalScores, Rescale, RescaleByPiece, Tensor

log = logging.getLogger(__name__)

# Each link with its functions written for tensors.
_TENSOR_LINKS = MappingProxyType(
    {
        IDENTITY: replace(IDENTITY, log_slope=pt.zeros_like),
        LOG: replace(LOG, forward=pt.log, inverse=pt.exp),
        LOGIT: replace(
            LOGIT,
            forward=lambda x: pt.log(x) - pt.log1p(-x),
            inverse=pt.sigmoid,
            log_slope=lambda z: -pt.softplus(z) - pt.softplus(-z),
        ),
        PROBIT: replace(
            PROBIT,
            forward=pm.math.probit,
            inverse=lambda z: pt.erfc(-z / np.sqrt(2)) / 2,
            log_slope=lambda z: -(z**2 + np.log(2 * np.pi)) / 2,
        ),
        CLOGLOG: replace(
            CLOGLOG,
            forward=lambda x: pt.log(-pt.log1p(-x)),
            inverse=lambda z: -pt.expm1(-pt.exp(z)),
            log_slope=lambda z: z - pt.exp(z),
        ),
    }
)


def bambi_prior(distribution: Distribution, link: Link, *, ours: bool = False) -> bambi.Prior:
    """The prior of `link.forward(x)`, with the Jacobian. `ours`: for a model that we sample."""
    part, name = distribution.parts[0], _pymc_name(distribution, link)
    if name and distribution.size == 1:
        return bambi.Prior(name, **_numbers(part))
    if name == "Normal" and not ours and len(pieces_of(distribution, link)) == 1:
        # As lists, since Bambi squeezes arrays.
        mu, sigma = (values.tolist() for values in part.parameters)
        return bambi.Prior("NormalMixture", w=part.weights.tolist(), mu=mu, sigma=sigma)
    return bambi.Prior(text.on_scale(distribution, link), dist=Variable(distribution, link, ours))


def pymc_variable(name: str, distribution: Distribution) -> Tensor:
    return Variable(distribution, IDENTITY)(name)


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
            on = self.link.unbounded(self.distribution.support)
            # The scores follow on from the transform that takes the bounds away.
            if on.support == self.distribution.support:
                options = {"transform": NormalScores(self.distribution, on)} | options
        elif known and self.distribution.size == 1:
            return getattr(pm, known)(name, **_numbers(part), **options)
        # PyMC starts a mixture at its mean, which a long one on a link scale may not have.
        elif known and self.distribution.size <= FEW:
            components = getattr(pm, known).dist(**part.arguments)
            return pm.Mixture(name, part.weights, components, **options)
        return self._custom(name, self.distribution.weights[None], WHOLE, options)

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
        variable = self._custom(name, np.where(masks, self.distribution.weights, 0), index, options)
        variable.tag.choice = Choice(index, len(pieces))
        return variable

    def _custom(self, name: str, weights: Floats, index: Any, options: dict[str, Any]) -> Tensor:
        with np.errstate(divide="ignore"):
            log_weights = np.log(weights)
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
                ours, its = _TENSOR_LINKS[self.link], _TENSOR_LINKS[part.scale]
                own = its.forward(ours.inverse(z))
                jacobian = ours.log_slope(z) - its.log_slope(own)
            if part.family is LOG_FLAT:
                return -pt.log(z)
            components = getattr(pm, part.family.name).dist(**part.arguments)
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


def _numbers(part: Mixture) -> dict[str, float]:
    """The arguments of a lone component."""
    return {name: float(values[0]) for name, values in part.arguments.items()}
