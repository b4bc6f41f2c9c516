"""The report's plots, as SVG to set into the page."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from io import StringIO

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from metaprior import plots
from metaprior.checks.check import Check
from metaprior.checks.sensitivity import Sensitivity
from metaprior.plots.canvas import SIZE
from metaprior.plots.diagnostics import sensitivity_size
from metaprior.plots.forest_plot import MOST_NAMED, blocks_of, forest_size
from metaprior.plots.graph import LAYERS_SIZE
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.new_study import At, moderators
from metaprior.priors.prior import Prior

MOST_MODERATORS = 4  # More plots than this would bury the rest of the page.
# Text stays text, so that the browser's fonts draw any script; the salt makes files reproducible.
STYLE = ("default", {"svg.fonttype": "none", "font.size": 11, "svg.hashsalt": "metaprior"})

type Picture = tuple[str, Markup]  # A caption and its SVG.


def pictures(
    fit: BaseFit, at: At, prior: Prior, check: Check, sensitivity: Sensitivity
) -> Iterator[Picture]:
    spec = fit.model.spec
    yield _drawn(
        "The prior for the new study's true value. Broken lines are simpler distributions fitted "
        "to it.",
        partial(plots.prior, prior),
    )
    caption = (
        "The studies, with 95% intervals. The prior is wider than the pooled mean because a new "
        "study differs from that mean, as these studies do."
    )
    if spec.rows <= MOST_NAMED and (blocks := blocks_of(spec)):
        caption += f" Dotted rules set off {blocks[0][1]}."
    yield _drawn(caption, partial(plots.forest, fit, at), forest_size(spec.rows))
    for name in list(moderators(spec))[:MOST_MODERATORS]:
        caption = f"The studies against {name}. Larger points are more precise."
        yield _drawn(caption, partial(plots.moderator, fit, name, at))
    for key in sorted(spec.sds, key=lambda key: key != "tau"):
        yield _drawn(
            f"What the studies say of {key}. The more the posterior departs from the prior, the "
            "less that prior matters.",
            partial(plots.tau, fit, key),
            (SIZE[0], 3.0),
        )
    yield _drawn(
        "Calibration. Each study was predicted from the others. A curve far below the grey band "
        "means that the prior is too narrow; one above it, too wide.",
        partial(plots.calibration, check),
    )
    caption = "The new study's median and 95% interval under other priors for the hyperparameters."
    yield _drawn(caption, partial(plots.sensitivity, sensitivity), sensitivity_size(sensitivity))
    yield _drawn("The model's three layers.", partial(plots.layers, fit), LAYERS_SIZE)


def _drawn(caption: str, draw: Callable[..., object], size: tuple[float, float] = SIZE) -> Picture:
    with matplotlib.style.context(STYLE), warnings.catch_warnings(), StringIO() as file:
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(ax=figure.subplots())
        unstamped = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(file, format="svg", dpi=150, metadata=unstamped)
        svg = file.getvalue()
    # Matplotlib has escaped the labels.
    return caption, Markup(svg[svg.index("<svg") :])
