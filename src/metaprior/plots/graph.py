"""The model's three layers as a graph, laid out here so that it needs no Graphviz."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from metaprior.common.errors import counted
from metaprior.formula.specification import Specification
from metaprior.plots import canvas
from metaprior.plots.canvas import DATA, FITTED, INK, PRIOR
from metaprior.prediction.fitted import BaseFit, BaseModel

HYPER, EFFECTS, TRUE, SEEN = 0.88, 0.6, 0.38, 0.09  # The heights of the rows of boxes.
BANDS = {"Data": (0, 0.2), "Parameters": (0.22, 0.72), "Hyper-\nparameters": (0.74, 1)}
LEFT = 0.06  # Room for the bands' names.
LETTERS, ROOMY = 76, 3  # The letters that fit across, and the boxes whose priors fit on one line.
LAYERS_SIZE = (6.4, 4.2)


class Box(NamedTuple):
    """A hyperparameter, and the number of group effects that it governs."""

    name: str
    prior: str
    effects: int = 0
    related: bool = False


def layers(model: BaseModel | BaseFit, *, ax: Axes | None = None) -> Axes:
    """Hyperparameters with their priors, the true values that they govern, and the data.

    Examples:
        >>> mp.plots.layers(mp.Registry().model("bcg")).texts[3].get_text().splitlines()
        ['theta[i]', 'true values of 13 studies']
    """
    spec = model.model.spec if isinstance(model, BaseFit) else model.spec
    ax = canvas.axes(ax, LAYERS_SIZE)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    for name, (low, high) in BANDS.items():
        ax.axhspan(low, high, color="#f3f3f3", linewidth=0, zorder=0)
        ax.text(0.03, (low + high) / 2, name, rotation=90, ha="center", va="center", size="small")

    studies = counted(spec.rows, "study", "studies")
    true = _node(ax, 0.45, TRUE, f"theta[i]\ntrue values of {studies}", FITTED)
    new = _node(ax, 0.81, TRUE, "the prior: a new\nstudy's true value", PRIOR)
    column = canvas.shortened(spec.response.column or "y", 30)
    label = spec.response.label + (" that are correlated" if spec.response.shared else "")
    seen = _node(ax, 0.45, SEEN, f"{column}[i]\n{label}", DATA, face="#dddddd")
    _arrow(ax, true, seen, INK)

    boxes = _boxes(spec)
    places = LEFT + (1 - LEFT) * (np.arange(len(boxes)) + 0.5) / len(boxes)
    for x, box in zip(places, boxes, strict=True):
        prior = box.prior.replace("(", "\n(", 1) if len(boxes) > ROOMY else box.prior
        lines = [box.name, *prior.split("\n")]
        text = "\n".join(canvas.shortened(line, LETTERS // len(boxes)) for line in lines)
        source = last = _node(ax, x, HYPER, text, INK)
        if box.name == "sigma":
            _arrow(ax, source, seen, INK, "angle,angleA=90,angleB=0,rad=8")
            continue
        if box.effects:
            effects = counted(box.effects, "effect") + ("\nwith a tree" if box.related else "")
            last = _node(ax, x, EFFECTS, effects, FITTED)
            _arrow(ax, source, last, INK)
        _arrow(ax, last, true, INK)
        _arrow(ax, source, new, PRIOR)
    return ax


def _boxes(spec: Specification) -> list[Box]:
    """From left to right. Many of one kind share a box."""
    groups = [Box(g.key, spec.sds[g.key].text(), g.count, bool(g.related)) for g in spec.groups]
    if len(groups) > 2:
        names = ", ".join(group.name for group in spec.groups)
        effects, related = sum(box.effects for box in groups), any(box.related for box in groups)
        groups = [Box(f"{len(groups)} group SDs", names, effects, related)]
    sigma = [Box("sigma", spec.sds["sigma"].text())] if "sigma" in spec.sds else []
    priors = dict(zip(spec.design.terms, spec.coefficients, strict=True))
    terms = [Box(prior.key or term, prior.text()) for term, prior in priors.items()]
    if len(terms) > (2 if len(groups + sigma) < 2 else 1):
        terms = [Box(counted(len(spec.coefficients), "coefficient"), ", ".join(priors))]
    return [*sigma, *groups, *terms, Box("tau", spec.sds["tau"].text())]


def _node(ax: Axes, x: float, y: float, text: str, colour: str, face: str = "white") -> Text:
    box = {"boxstyle": "round,pad=0.45", "facecolor": face, "edgecolor": colour, "linewidth": 1.3}
    return ax.text(x, y, text, ha="center", va="center", size=8.5, bbox=box, parse_math=False)


def _arrow(ax: Axes, source: Text, target: Text, colour: str, path: str = "arc3") -> None:
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 0.9, "connectionstyle": path}
    ends = {"patchA": source.get_bbox_patch(), "patchB": target.get_bbox_patch()}
    ax.annotate("", target.get_position(), source.get_position(), arrowprops=style | ends, zorder=4)
