"""Groups' lines that turn about the moderators' means.

A group's intercept and slope are independent, so the model depends on where the intercept is. At
the means it is the same whatever their origin. Bambi's intercept, at 0, is then

    intercept = effect at the means - means @ slopes.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi.backend.terms import GroupSpecificTerm

from metaprior.bridge.coordinates import HIDDEN, categories_of, label_of
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.standardised import zero_is_far
from metaprior.priors.exports.pymc_transforms import Tensor


@dataclass(frozen=True)
class AtMeans:
    """Stands for a varying intercept's prior that holds at the moderators' means."""

    def __call__(self, name: str, **options: Any) -> Tensor:
        raise MetapriorError(f"The prior for {name} holds only in the model that it was made for.")


def at_means(sd: bambi.Prior) -> bambi.Prior:
    """Its argument is not `sigma`, so that nothing takes it for the SD of the intercepts at 0."""
    return bambi.Prior("centred Normal", dist=AtMeans(), sd=sd)


def slopes_beside(intercept: Any, part: Any) -> list[Any]:
    """The varying slopes of the groups that a term is for, if that term is a varying intercept."""
    moderator, _, factor = intercept.name.partition("|")
    terms = part.group_specific_terms.values() if moderator == "1" else ()
    return [term for term in terms if term is not intercept and term.name.endswith(f"|{factor}")]


def turning_terms(part: Any) -> list[list[Any]]:
    """Each varying intercept that is meant at the means, followed by its slopes."""
    intercepts = [
        t for t in part.group_specific_terms.values() if isinstance(t.prior.dist, AtMeans)
    ]
    return [[term, *slopes_beside(term, part)] for term in intercepts]


def require_lines_near_zero(part: Any) -> None:
    """The other varying slopes turn about 0, which has to be a place where data could be."""
    turning = [term.name for terms in turning_terms(part) for term in terms]
    for name, term in part.group_specific_terms.items():
        for x in _moderators(term).T:
            if name not in turning and zero_is_far(x):
                moderator = name.partition("|")[0]
                raise MetapriorError(
                    f"With ({name}) and these priors, the groups' lines fan out from {moderator} = "
                    f"0, far outside the data's {x.min():g} to {x.max():g}. Centre the moderator, "
                    f"as in center({moderator})."
                )


class Lines:
    """Makes a varying intercept and its slopes, when Bambi asks for the first of them."""

    def __init__(self, model: bambi.Model, terms: list[Any], *, noncentered: bool) -> None:
        self.model, self.noncentered = model, noncentered
        self.intercept, *self.slopes = map(copy, terms)

    def __call__(self, name: str, **options: Any) -> Tensor:
        pymc = pm.modelcontext(None)
        if label_of(self.intercept) not in pymc.named_vars:
            self._make(pymc)
        return pymc.named_vars.get(name)

    def stand_in(self) -> bambi.Prior:
        """Bambi insists that a group term's prior has another inside it."""
        return bambi.Prior("Lines", dist=self, noncentered=False, sigma=bambi.Prior("", dist=self))

    def _make(self, pymc: pm.Model) -> None:
        label, builder = label_of(self.intercept), self._builder(self.intercept, pymc)
        categories = list(self.model.response_term.coords) if categories_of(self.model) else []
        dims = [*builder.coords, *categories]
        sd = builder.build_distribution(
            self.intercept.prior.args["sd"], f"{label}_sigma", categories
        )
        if self.noncentered:
            effects = sd * pm.Normal(label + HIDDEN, dims=dims)
        else:
            effects = pm.Normal(label + HIDDEN, sigma=sd, dims=dims)
        for term in self.slopes:
            slopes = self._builder(term, pymc).build(self.model)
            slopes = slopes if slopes.ndim > len(dims) else slopes[:, None]
            effects = effects - pt.tensordot(slopes, _moderators(term).mean(axis=0), [[1], [0]])
        pm.Deterministic(label, effects, dims=dims)

    def _builder(self, term: Any, pymc: pm.Model) -> GroupSpecificTerm:
        builder = GroupSpecificTerm(term, self.noncentered)
        pymc.add_coords({k: v for k, v in builder.coords.items() if k not in pymc.coords})
        return builder


def _moderators(term: Any) -> Floats:
    return np.asarray(term.predictor, dtype=float).reshape(len(term.predictor), -1)
