"""Cutting a prior down to what another program can take."""

from metaprior.priors.base import BasePrior
from metaprior.priors.distributions import text
from metaprior.priors.distributions.approximation_error import Loss, loss_between
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.location_scale import Shape
from metaprior.priors.distributions.mixture import FEW
from metaprior.priors.operations.approximation import (
    calibrated,
    normal_shape,
    shortened,
    written_in,
)

# Generated code is not typed by hand, so it can afford more components than `approximate` gives.
TOLERANCE = 0.003

type Short = tuple[Distribution, Loss | None]
"""The loss is None where nothing was lost."""


def for_export(prior: BasePrior, shape: Shape | None = None) -> Short:
    """Part by part, so that a vague part stays as it is; all in `shape`, if one is given."""
    exact, link = prior.distribution, prior.scale
    parts, changed = [], False
    for part in exact.parts:
        part = part.conjugate_form() if shape else part
        if len(part.weights) > FEW or (shape and part.name != shape.name):
            alone = Distribution.of_part(part)
            short, _ = shortened(
                alone, shape or normal_shape(part.working_scale), link, None, TOLERANCE
            )
            part, changed = short.parts[0].weighing(part.weight), True
        parts.append(part.chosen(part.weights > 0))
    short = Distribution(text.joined(parts))
    return short, loss_between(exact, short, link) if changed else None


def as_one(prior: BasePrior, family: str) -> tuple[tuple[float, ...], Loss | None]:
    """The parameters of the nearest single distribution of a family."""
    shape, exact, loss = Shape.named(family), prior.distribution, None
    one = written_in(exact, shape) if exact.size == 1 else None
    if one is None:
        one, loss = calibrated(exact, shape, prior.scale)
    return tuple(float(values[0]) for values in one.parts[0].parameters), loss
