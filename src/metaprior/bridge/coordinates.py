"""A linear predictor's coefficients, sampled where the posterior is round.

Prior j is about a[j] = rows[j] @ beta, so eta = Z a with Z = X rows^-1. The a's with flat or normal
priors form a block B; the others, O, are variables of their own. With s a row's rough error,

    [Z_B / s; diag(1 / sd)] = Q R,    u = R a_B + Q' [Z_O / s; 0] a_O

has a posterior near N(constant, I), whatever the moderators' origin, units or coding. The change
is linear, so how rough s is affects only the sampler's speed.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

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
BLOCK = f"_block{HIDDEN}"


class Placeholder:
    """The distribution of a prior that only GuardedModel can build."""

    def __call__(self, name: str, **options: Any) -> Tensor:
        raise MetapriorError(f"The prior for {name} holds only in the model that it was made for.")


@dataclass(frozen=True, eq=False)
class Combined(Placeholder):
    """Stands for a term's priors, which are about `rows @ beta` over all the coefficients."""

    priors: tuple[Hyperprior, ...]
    rows: Floats


def combined_prior(priors: list[Hyperprior], rows: Floats) -> bambi.Prior:
    # The first word of a key says what the prior is about: 'centred', or 'standardised'.
    texts = dict.fromkeys(f"{p.key.split()[0]} {p.text()}" if p.key else p.text() for p in priors)
    return bambi.Prior(" & ".join(texts), dist=Combined(tuple(priors), rows))


def all_terms(model: bambi.Model) -> list[Any]:
    return [term for part in model.conditional_parameters.values() for term in part.terms.values()]


def terms_of(part: Any) -> list[Any]:
    """The terms of a parameter's formula that have coefficients, in the order of their columns."""
    intercept = [part.intercept_term] if part.intercept_term else []
    return [*intercept, *part.common_terms.values()]


def as_columns(values: np.ndarray) -> Floats:
    return np.asarray(values, dtype=float).reshape(len(values), -1)


def design_of(part: Any) -> tuple[list[str], Floats]:
    """The term of each column, and the matrix."""
    # These are formulae's data: Bambi squeezes its own, even of one row.
    blocks = {term.name: as_columns(term.term.data) for term in terms_of(part)}
    names = [name for name, block in blocks.items() for _ in block.T]
    return names, np.hstack([np.zeros((len(part.spec.data), 0)), *blocks.values()])


@dataclass(frozen=True, eq=False)
class CoefficientBasis:
    """The `a` above, for the formula of one parameter."""

    terms: dict[Any, np.ndarray]
    """Each term's columns."""
    matrix: Floats
    rows: Floats
    priors: dict[int, Hyperprior]
    """By column. The terms of the other columns are variables with priors of their own."""

    @classmethod
    def of(cls, part: Any) -> Self:
        names, matrix = design_of(part)
        terms = {copy(t): np.flatnonzero(np.array(names) == t.name) for t in terms_of(part)}
        rows, priors = np.eye(len(names)), dict[int, Hyperprior]()
        # The user's own priors stay as plain variables, unless that would leave a thin ridge.
        ridge = any(zero_is_far(column) for column in matrix.T)
        for term, place in terms.items():
            if isinstance(term.prior.dist, Combined):
                rows[place] = term.prior.dist.rows
                priors |= dict(zip(place, term.prior.dist.priors, strict=True))
            elif ridge and _is_normal_or_flat(term.prior, len(place)):
                each = coefficient_priors(term.name, term.prior, len(place), IDENTITY)
                priors |= dict(zip(place, each, strict=True))
        return cls(terms, matrix, rows, priors)

    @property
    def hidden_terms(self) -> list[tuple[Any, np.ndarray]]:
        """Those that are computed from other variables, each with its columns."""
        return [(term, place) for term, place in self.terms.items() if place[0] in self.priors]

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
        inverse, block, categories = self._inverse(), self.block, categories_of(model)
        others = [j for j in range(len(inverse)) if j not in block]
        z = (self.matrix - self.matrix.mean(axis=0) if centre else self.matrix) @ inverse / spread
        normals = [_normal(self.priors[j]) or (0, np.inf) for j in block]
        mean, sd = np.reshape(normals, (-1, 2)).T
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
            name = label_of(next(iter(self.terms))) + BLOCK
            shape = (*categories.values(), len(block))
            if np.isinf(sd).all():
                free = pm.Flat(name, shape=shape, transform=Whiten(r))
            else:
                free = pm.Normal(name, mean + moved - start, sd, shape=shape, transform=Whiten(r))
            beta = beta + (free + start - moved) @ inverse[:, block].T
        for term, place in self.hidden_terms:
            dims = [] if term.name == "Intercept" else list(CommonTerm(term).coords)
            value = beta[..., place[0] : place[-1] + 1].T if dims else beta[..., place[0]]
            pm.Deterministic(label_of(term), value, dims=[*dims, *categories] or None)
        return beta

    def log_priors(self, posterior: Any) -> dict[str, Any]:
        """For the hidden terms, each coefficient's log prior at what that prior is about."""
        arrays = {t: posterior[label_of(t)].transpose("chain", "draw", ...) for t in self.terms}
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        blocks = [arrays[t].to_numpy().reshape(*shape, len(at), -1) for t, at in self.terms.items()]
        values, found = self.rows @ np.concatenate(blocks, axis=2), {}
        for term, place in self.hidden_terms:
            logs = np.zeros_like(values[:, :, place])
            for index, prior in enumerate(self.priors[j] for j in place):
                if prior.distribution:
                    logs[:, :, index] = prior.logpdf(values[:, :, place[index]])
            found[label_of(term)] = arrays[term].copy(data=logs.reshape(arrays[term].shape))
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
        for term, place in self.terms.items():
            if place[0] not in self.priors:
                own = copy(term)
                if not categories_of(model):
                    own.prior = in_steps_of(term.prior, float(steps[place].min()))
                builder = InterceptTerm if term.name == "Intercept" else CommonTerm
                values.append(builder(own).build(model).T)
                continue
            for j in (j for j in place if j not in block):
                shape = (*categories_of(model).values(), 1)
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


def categories_of(model: bambi.Model) -> dict[str, int]:
    """The dimensions of one coefficient: a categorical response has a predictor for each level."""
    kinds = bambi.families.multivariate.MultivariateFamily, bambi.families.univariate.Categorical
    if isinstance(model.family, kinds):
        return {name: len(levels) for name, levels in model.response_term.coords.items()}
    return {}


def _normal(prior: Hyperprior) -> tuple[float, ...] | None:
    return prior.distribution.single(NORMAL, prior.on) if prior.distribution else None


def _is_normal_or_flat(prior: bambi.Prior, count: int) -> bool:
    arguments = {"Normal": {"mu", "sigma"}, "Flat": set()}.get(prior.name)
    plain = prior.dist is None and set(prior.args) == arguments
    return plain and all(np.shape(value) in ((), (count,)) for value in prior.args.values())
