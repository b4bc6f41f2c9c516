"""What exports share: a prior cut down to what another program takes, and text that says so."""

import textwrap

from metaprior import __version__
from metaprior.priors.base import BasePrior, title_of
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.fitting import Shape
from metaprior.priors.distributions.mixture import FEW, joined
from metaprior.priors.operations import approximation
from metaprior.priors.sources import Loss

# Generated code is not typed by hand, so it can afford more components than `approximate` gives.
TOLERANCE = 0.003


def for_export(prior: BasePrior, shape: Shape | None = None) -> tuple[Distribution, Loss | None]:
    """Part by part, so that a vague part stays as it is; all in `shape`, if one is given."""
    exact, link = prior.distribution, prior.scale
    parts, changed = [], False
    for part in exact.parts:
        part = part.conjugate_form() if shape else part
        if len(part.weights) > FEW or (shape and part.name != shape.name):
            form = shape or approximation.normal_shape(part.working_scale)
            alone = Distribution.of_part(part)
            short, _ = approximation.shortened(alone, form, link, None, TOLERANCE)
            part, changed = short.parts[0].weighing(part.weight), True
        parts.append(part.chosen(part.weights > 0))
    short = Distribution(joined(parts))
    return short, approximation.loss_between(exact, short, link) if changed else None


def as_one(prior: BasePrior, family: str) -> tuple[tuple[float, ...], Loss | None]:
    """The parameters of the nearest single distribution of a family."""
    one, loss = prior.distribution, None
    if one.size > 1 or not one.all_of(family):
        one, loss = approximation.calibrated(one, Shape.named(family), prior.scale)
    return tuple(float(values[0]) for values in one.parts[0].conjugate_form().parameters), loss


def number(value: float) -> str:
    return f"{value:.15g}"


def r_vector(*values: float) -> str:
    return f"c({', '.join(map(number, values))})"


def comments(mark: str, *paragraphs: object) -> list[str]:
    """Comment lines. Whatever a user's text holds, it cannot end the comment."""
    lines = []
    for paragraph in filter(None, paragraphs):
        plain = "".join(c if c.isprintable() else " " for c in str(paragraph))
        lines += [f"{mark} {line}" for line in textwrap.wrap(plain, 96, break_on_hyphens=False)]
    return lines


def heading(mark: str, prior: BasePrior, loss: Loss | None, *remarks: str) -> list[str]:
    """What the prior is for, where it came from, and what was lost on the way."""
    sources = prior.sources
    title = title_of(prior)
    title += f", in {prior.units}" if prior.units else ""
    title += f", from {sources.summary()}" if sources.formula else ""
    title += "".join(f", then {step}" for step in sources.short_steps())
    return comments(mark, f"{title} (metaprior {__version__}).", prior.loss, loss, *remarks)
