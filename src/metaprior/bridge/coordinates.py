"""A linear predictor's coefficients, sampled where the posterior is round.

Prior j is about a[j] = rows[j] @ beta, so eta = Z a with Z = X rows^-1. The a's with flat or normal
priors form a block B; the others, O, are variables of their own. With s a row's rough error,

    [Z_B / s; diag(1 / sd)] = Q R,    u = R a_B + Q' [Z_O / s; 0] a_O

has a posterior near N(constant, I), whatever the moderators' origin, units or coding. The change
is linear, so how rough s is affects only the sampler's speed.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi.backend.terms import CommonTerm, InterceptTerm
from pymc.logprob.transforms import Transform
from scipy import linalg

from metaprior.bridge.priors import in_steps_of, make_coefficient
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.hyperpriors import Hyperprior, coefficient_priors
from metaprior.formula.standardised import zero_is_far
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.exports.pymc_transforms import Tensor

HIDDEN = "_offset"
"""Bambi leaves variables whose names end so out of the draws."""


@dataclass(frozen=True, eq=False)
class Combined:
    """Stands for a term's priors, which are about `rows @ beta` over all the coefficients."""

    priors: tuple[Hyperprior, ...]
    rows: Floats

    def __call__(self, name: str, **options: Any) -> Tensor:
        raise MetapriorError(f"The prior for {name} holds only in the model that it was made for.")


def combined_prior(priors: list[Hyperprior], rows: Floats) -> bambi.Prior:
    # The first word of a key says what the prior is about: 'centred', or 'standardised'.
    texts = dict.fromkeys(f"{p.key.split()[0]} {p.text()}" if p.key else p.text() for p in priors)
    return bambi.Prior(" & ".join(texts), dist=Combined(tuple(priors), rows))


def terms_of(part: Any) -> list[Any]:
    """The terms of a parameter's formula that have coefficients, in the order of their columns."""
    intercept = [part.intercept_term] if part.intercept_term else []
    return [*intercept, *part.common_terms.values()]


def columns_of(term: Any) -> Floats:
    # Bambi squeezes a term's data, even of one row.
    return np.asarray(term.term.data, dtype=float).reshape(len(term.term.data), -1)


def design_of(part: Any) -> tuple[list[str], Floats]:
    """The term of each column, and the matrix."""
    blocks = {term.name: columns_of(term) for term in terms_of(part)}
    names = [name for name, block in blocks.items() for _ in block.T]
    return names, np.hstack([np.zeros((len(part.spec.data), 0)), *blocks.values()])


@dataclass(frozen=True, eq=False)
class Coordinates:
    terms: tuple[Any, ...]
    places: tuple[np.ndarray, ...]
    """Each term's columns."""
    matrix: Floats
    rows: Floats
    priors: dict[int, Hyperprior]
    """By column. The terms of the other columns are variables with priors of their own."""

    @classmethod
    def of(cls, part: Any) -> "Coordinates":
        terms = tuple(map(copy, terms_of(part)))
        names, matrix = design_of(part)
        places = tuple(np.flatnonzero(np.array(names) == term.name) for term in terms)
        rows, priors = np.eye(len(names)), dict[int, Hyperprior]()
        # The user's own priors stay as plain variables, unless that would leave a thin ridge.
        ridge = any(zero_is_far(column) for column in matrix.T)
        for term, place in zip(terms, places, strict=True):
            if isinstance(term.prior.dist, Combined):
                rows[place] = term.prior.dist.rows
                priors |= dict(zip(place, term.prior.dist.priors, strict=True))
            elif ridge and _is_normal_or_flat(term.prior, len(place)):
                each = coefficient_priors(term.name, term.prior, len(place), IDENTITY)
                priors |= dict(zip(place, each, strict=True))
        return cls(terms, places, matrix, rows, priors)

    @property
    def hidden_terms(self) -> list[tuple[Any, np.ndarray]]:
        """Those that are computed from other variables, each with its columns."""
        pairs = zip(self.terms, self.places, strict=True)
        return [(term, place) for term, place in pairs if place[0] in self.priors]

    @property
    def block(self) -> list[int]:
        flat = [j for j, prior in self.priors.items() if prior.flat]
        return flat or [j for j, prior in self.priors.items() if _normal(prior)]

    def make(self, model: bambi.Model, level: float, spread: float, *, centre: bool) -> Tensor:
        """Put every term in the PyMC model that is open, and return the coefficients.

        `level` is a typical value of the linear predictor, and `spread` a sizeable change in it.
        `centre` says that something else, such as thresholds, follows the predictor's mean.
        """
        for term in self.terms:
            if term.name != "Intercept":
                pm.modelcontext(None).add_coords(CommonTerm(term).coords)
        inverse, block = self._inverse(), self.block
        others = [j for j in range(len(inverse)) if j not in block]
        z = (self.matrix - self.matrix.mean(axis=0) if centre else self.matrix) @ inverse / spread
        mean, sd = np.array([_normal(self.priors[j]) or (0, np.inf) for j in block]).T.reshape(
            2, -1
        )
        q, r = np.linalg.qr(np.vstack([z[:, block], np.diag(1 / sd)]))
        fitted = linalg.solve_triangular(r, q[: len(z)].T)
        shear = fitted @ z
        effects = np.sqrt(((z - z[:, block] @ shear) ** 2).mean(axis=0))
        beta, moved = pt.zeros(len(inverse)), pt.zeros(len(block))
        if others:
            values = self._others(model, 1 / np.maximum(effects, 1))
            beta, moved = values @ inverse[:, others].T, values @ shear[:, others].T
        if block:
            start = fitted.sum(axis=1) * level / spread
            first = label_of(self.terms[0])
            name, shape = f"{first}_block{HIDDEN}", (*categories_of(model), len(block))
            if np.isinf(sd).all():
                free = pm.Flat(name, shape=shape, transform=Whiten(r))
            else:
                free = pm.Normal(name, mean + moved - start, sd, shape=shape, transform=Whiten(r))
            beta = beta + (free + start - moved) @ inverse[:, block].T
        for term, place in self.hidden_terms:
            dims = [] if term.name == "Intercept" else list(CommonTerm(term).coords)
            value = beta[..., place[0] : place[-1] + 1].T if dims else beta[..., place[0]]
            dims += list(model.response_term.coords) if categories_of(model) else []
            pm.Deterministic(label_of(term), value, dims=dims or None)
        return beta

    def log_priors(self, posterior: Any) -> dict[str, Any]:
        """For the hidden terms, each coefficient's log prior at what that prior is about."""
        arrays = [posterior[label_of(term)].transpose("chain", "draw", ...) for term in self.terms]
        shape = arrays[0].shape[:2]
        pairs = zip(arrays, self.places, strict=True)
        beta = np.concatenate([a.to_numpy().reshape(*shape, len(p), -1) for a, p in pairs], axis=2)
        values, found = self.rows @ beta, {}
        for term, place in self.hidden_terms:
            logs = np.zeros_like(values[:, :, place])
            for index, prior in enumerate(self.priors[j] for j in place):
                if prior.distribution:
                    logs[:, :, index] = prior.logpdf(values[:, :, place[index]])
            like = arrays[self.terms.index(term)]
            found[label_of(term)] = like.copy(data=logs.reshape(like.shape))
        return found

    def _inverse(self) -> Floats:
        inverse, identity = np.linalg.inv(self.rows), np.eye(len(self.rows))
        # Rounding would make a fixed coefficient seem to vary.
        own = (self.rows == identity).all(axis=1)
        inverse[own] = identity[own]
        return inverse

    def _others(self, model: bambi.Model, steps: Floats) -> Tensor:
        """The a's outside the block. Each may start `steps` from its prior's centre."""
        values, block = [], set(self.block)
        for term, place in zip(self.terms, self.places, strict=True):
            if place[0] not in self.priors:
                own = copy(term)
                if not categories_of(model):
                    own.prior = in_steps_of(term.prior, float(steps[place].min()))
                builder = InterceptTerm if term.name == "Intercept" else CommonTerm
                values.append(builder(own).build(model).T)
                continue
            for j in (j for j in place if j not in block):
                shape = (*categories_of(model), 1)
                name = f"{label_of(term)}_{j}{HIDDEN}"
                values.append(make_coefficient(self.priors[j], name, steps[j], shape))
        return pt.concatenate(values, axis=-1)


class Whiten(Transform):
    """u = factor @ x, for an upper triangular factor."""

    name = "whitened"
    ndim_supp = 0

    def __init__(self, factor: Floats) -> None:
        self.factor, self.inverse = factor, linalg.solve_triangular(factor, np.eye(len(factor)))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value @ self.factor.T

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value @ self.inverse.T

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value) - np.log(np.abs(np.diag(self.factor)))


def label_of(term: Any) -> str:
    """The name under which a term's or a parameter's draws are kept."""
    return term.alias or term.name


def categories_of(model: bambi.Model) -> tuple[int, ...]:
    """The shape of one coefficient: a categorical response has a predictor for each level."""
    kinds = bambi.families.multivariate.MultivariateFamily, bambi.families.univariate.Categorical
    if isinstance(model.family, kinds):
        return tuple(len(levels) for levels in model.response_term.coords.values())
    return ()


def _normal(prior: Hyperprior) -> tuple[float, ...] | None:
    return prior.distribution.single(NORMAL, prior.on) if prior.distribution else None


def _is_normal_or_flat(prior: bambi.Prior, count: int) -> bool:
    arguments = {"Normal": {"mu", "sigma"}, "Flat": set()}.get(prior.name)
    plain = prior.dist is None and set(prior.args) == arguments
    return plain and all(np.shape(value) in ((), (count,)) for value in prior.args.values())
