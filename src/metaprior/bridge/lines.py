"""Groups' lines that turn about the moderators' means.

A group's intercept and slope are independent, so the model depends on where the intercept is. At
the means it is the same whatever their origin. Bambi's intercept, at 0, is then

    intercept = effect at the means - means @ slopes.
"""

from typing import Any

import bambi
import pymc as pm
import pytensor.tensor as pt
from bambi.backend.terms import GroupSpecificTerm

from metaprior.bridge.coordinates import HIDDEN, Placeholder, as_columns, categories_of, label_of
from metaprior.common.errors import MetapriorError
from metaprior.formula.standardised import zero_is_far
from metaprior.priors.exports.pymc_transforms import Tensor


class AtMeans(Placeholder):
    """Stands for a varying intercept's prior that holds at the moderators' means."""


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
    terms = part.group_specific_terms.values()
    return [[t, *slopes_beside(t, part)] for t in terms if isinstance(t.prior.dist, AtMeans)]


def require_lines_near_zero(part: Any) -> None:
    """The other varying slopes turn about 0, which has to be a place where data could be."""
    turning = [term.name for terms in turning_terms(part) for term in terms]
    for name, term in part.group_specific_terms.items():
        for x in as_columns(term.predictor).T:
            if name not in turning and zero_is_far(x):
                moderator = name.partition("|")[0]
                raise MetapriorError(
                    f"With ({name}) and these priors, the groups' lines fan out from {moderator} = "
                    f"0, far outside the data's {x.min():g} to {x.max():g}. Centre the moderator, "
                    f"as in center({moderator})."
                )


def make_lines(
    model: bambi.Model, terms: list[Any], noncentered: bool, name: str, **options: Any
) -> Tensor:
    """Make a varying intercept and its slopes, when Bambi asks for the first of them."""
    pymc, (intercept, *slopes) = pm.modelcontext(None), terms
    label, categories = label_of(intercept), list(categories_of(model))
    if label in pymc.named_vars:
        return pymc.named_vars.get(name)
    builders = [GroupSpecificTerm(term, noncentered) for term in terms]
    for builder in builders:
        pymc.add_coords({k: v for k, v in builder.coords.items() if k not in pymc.coords})
    dims = [*builders[0].coords, *categories]
    sd = builders[0].build_distribution(intercept.prior.args["sd"], f"{label}_sigma", categories)
    if noncentered:
        effects = sd * pm.Normal(label + HIDDEN, dims=dims)
    else:
        effects = pm.Normal(label + HIDDEN, sigma=sd, dims=dims)
    for term, builder in zip(slopes, builders[1:], strict=True):
        values, means = builder.build(model), as_columns(term.predictor).mean(axis=0)
        values = values if values.ndim > len(dims) else values[:, None]
        effects = effects - pt.tensordot(values, means, [[1], [0]])
    pm.Deterministic(label, effects, dims=dims)
    return pymc.named_vars.get(name)
