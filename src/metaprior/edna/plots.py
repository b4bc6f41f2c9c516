"""Pictures of the joint model's priors, and of what they change."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from metaprior.common.arguments import numbers, positive
from metaprior.common.errors import MetapriorError
from metaprior.edna.catch_families import NegativeBinomialCatch, PoissonCatch
from metaprior.edna.priors import USUAL, Several, labelled
from metaprior.plots import canvas

LINES = ("-", "--", "-.", ":")
MOST_BARS = 200


def plot_priors(priors: Several = USUAL["p10"], name: str = "p10") -> Figure:
    """The densities of priors for the parameter `name`: a list, or a dict by label.

    Examples:
        >>> mp.edna.plot_priors(["Beta(1, 10)", "Beta(1, 40)"]).savefig("p10.png")
    """
    chosen = labelled(priors)
    if not chosen:
        raise MetapriorError("Give at least one prior to plot.")
    figure, ((axes,),) = _panels(1, 1, canvas.SIZE)
    ends = np.array([prior.ppf([0.001, 0.95]) for prior in chosen.values()])
    x = np.linspace(ends.min(), ends.max(), 400)
    for (text, prior), line, colour in zip(chosen.items(), cycle(LINES), cycle(canvas.OTHERS)):
        axes.plot(x, prior.pdf(x), line, color=colour, label=canvas.shortened(text))
    canvas.legend(axes)
    # A density that is infinite at 0 would flatten all the others.
    peaks = [prior.pdf(prior.ppf(np.linspace(0.1, 0.9, 9))).max() for prior in chosen.values()]
    axes.set_ylim(0, min(axes.get_ylim()[1], 1.5 * max(peaks)))
    canvas.label(axes, name, "Prior density")
    return figure


def plot_overdispersion(phi: ArrayLike = (0.1, 10), means: ArrayLike = (1, 10)) -> Figure:
    """The negative binomial beside the Poisson, with a row for each mean and a column a `phi`.

    Examples:
        >>> mp.edna.plot_overdispersion(phi=[0.5, 5], means=3).savefig("phi.png")
    """
    phis = [positive("phi", value) for value in numbers(phi).ravel()]
    centres = [positive("A mean", value) for value in numbers(means).ravel()]
    figure, panels = _panels(len(centres), len(phis), (3.6, 2.5), sharey="row")
    for row, mean in zip(panels, centres, strict=True):
        most = int(2.5 * mean) + 6
        step = most // MOST_BARS + 1
        counts = np.arange(0, most, step)
        for axes, value in zip(row, phis, strict=True):
            chances = NegativeBinomialCatch().distribution(mean, value).pmf(counts)
            axes.bar(counts, chances, 0.8 * step, color=canvas.FITTED, label="Negative binomial")
            poisson = PoissonCatch().distribution(mean, np.inf).pmf(counts)
            axes.plot(counts, poisson, "o", color=canvas.INK, markersize=3.5, label="Poisson")
            axes.set(title=f"mean {mean:g}, phi {value:g}", xlabel="Catch in one sample")
        row[0].set_ylabel("Probability")
    panels[0, -1].legend(frameon=False)
    return figure


def plot_sensitivity(table: pd.DataFrame) -> Figure:
    priors, parameters = (table.index.unique(level) for level in ("prior", "parameter"))
    rows, places = -(-len(parameters) // 3), np.arange(len(priors))
    figure, panels = _panels(rows, 3, (3, 0.8 + 0.25 * len(priors)), sharey=True)
    for axes, parameter in zip(panels.flat, parameters, strict=False):
        part = table.xs(parameter, level="parameter").loc[priors]
        colours = np.where(part["method"] == "fitted", canvas.INK, canvas.FITTED).tolist()
        axes.hlines(places, part["2.5%"], part["97.5%"], colours)
        axes.scatter(part["50%"], places, s=20, c=colours)
        axes.set_title(parameter, parse_math=False)
        canvas.name_rows(axes, places, list(map(canvas.shortened, priors)))
    for axes in panels.flat[len(parameters) :]:
        axes.remove()
    panels[0, 0].set_ylim(len(priors) - 0.5, -0.5)
    figure.supxlabel("Median and 95% interval; black is the fitted prior", fontsize="medium")
    return figure


def _panels(
    rows: int, columns: int, size: tuple[float, float], **shared: Any
) -> tuple[Figure, Any]:
    figsize = (columns * size[0], rows * size[1])
    figure, panels = pyplot.subplots(
        rows, columns, figsize=figsize, squeeze=False, layout="constrained", **shared
    )
    for axes in panels.flat:
        canvas.axes(axes)
    return figure, panels
