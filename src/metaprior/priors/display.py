"""A prior in a notebook: its density, its intervals and what it rests on."""

from html import escape

import numpy as np

from metaprior.common.number_formats import figure
from metaprior.priors.base import BasePrior, title_of
from metaprior.priors.distributions import text

WIDTH, HEIGHT, MARGIN = 360, 90, 30
_CELLS = 150
_LEVELS = np.array([0.005, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.995])


def as_html(prior: BasePrior) -> str:
    quantiles = prior.ppf(_LEVELS)
    shown = [figure(value, quantiles[5] - quantiles[3]) for value in quantiles]
    units = f" {prior.units}" if prior.units else ""
    rows = [
        ("Median", shown[4] + units),
        *(
            (f"{level}% interval", f"{shown[4 - away]} to {shown[4 + away]}{units}")
            for away, level in enumerate((50, 80, 95), 1)
        ),
        ("Distribution", text.described(prior.distribution)),
        ("From", prior.sources.summary()),
        ("Then", ", ".join(prior.sources.short_steps())),
        *(("Note", note) for note in prior.notes),
        *(("Cite", citation) for citation in prior.sources.citations),
    ]
    cell = 'style="text-align:left;vertical-align:top"'
    table = "".join(
        f"<tr><th {cell}>{name}</th><td {cell}>{escape(value)}</td></tr>"
        for name, value in rows
        if value
    )
    # The classes keep a notebook from reading a user's dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:48em">'
        f"<strong>{escape(title_of(prior))}</strong>{_picture(prior, quantiles, shown)}"
        f"<table>{table}</table></div>"
    )


@np.errstate(all="ignore")
def _picture(prior: BasePrior, quantiles: np.ndarray, shown: list[str]) -> str:
    """The density over the 99% interval, with marks at the median and the 95% interval's ends."""
    span = quantiles[-1] - quantiles[0]
    if not 0 < span < np.inf:
        return ""
    # Each cell's mass stays finite where the density does not.
    masses = np.diff(prior.cdf(np.linspace(quantiles[0], quantiles[-1], _CELLS + 1)))
    xs, ys = np.linspace(0, WIDTH, _CELLS), HEIGHT * (1 - masses / masses.max())
    outline = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    marks, last = "", -np.inf
    for place in (1, 4, 7):
        x = WIDTH * ((quantiles[place] - quantiles[0]) / span)
        marks += f'<path d="M{x:.1f} {HEIGHT}v5" stroke="currentColor"/>'
        if x - last > 7 * len(shown[place]):
            marks += f'<text x="{x:.1f}" y="{HEIGHT + 17}">{shown[place]}</text>'
            last = x
    width, height = WIDTH + 2 * MARGIN, HEIGHT + 26
    return (
        f'<svg width="{width}" height="{height}" viewBox="{-MARGIN} -4 {width} {height}" '
        'role="img" aria-label="The density" style="display:block" fill="currentColor" '
        'font-size="11" text-anchor="middle">'
        f'<polygon points="0,{HEIGHT} {outline} {WIDTH},{HEIGHT}" fill="#4c8cbf" opacity="0.6"/>'
        f"{marks}</svg>"
    )
