"""Numbers and comments in generated code."""

import textwrap

from metaprior import __version__
from metaprior.priors.base import BasePrior, title_of
from metaprior.priors.distributions.approximation_error import Loss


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
