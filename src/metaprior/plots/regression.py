"""The studies against a moderator, with the band in which a new study should lie."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, suggestion
from metaprior.formula.specification import Specification
from metaprior.inference.true_value import REPORTED, predict
from metaprior.plots import canvas
from metaprior.plots.canvas import DATA, FITTED, PRIOR
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.new_rows import one_row, read_new_rows
from metaprior.prediction.new_study import At, moderators
from metaprior.tables.labels import folded, matching_columns

GOLDEN = 0.618  # Multiples of it spread evenly, so that equal values do not hide each other.
MOST_TICKS, ROOM = 30, 50  # The levels that the axis can name, and the letters that fit unturned.
LIGHTEST, HEAVIEST = 0.15, 6  # Beside a typical point, none vanishes or hides the rest.


def moderator(
    fit: BaseFit, name: str | None = None, at: At = None, *, ax: Axes | None = None
) -> Axes:
    """The studies against one moderator, with 95% bands for the mean and for a new study.

    A study's area grows with its precision. Other moderators are held at their values in `at`,
    or else at their mean or their commonest level.

    Examples:
        >>> model = mp.Registry().model("bcg", formula="est(log_rr, se) ~ latitude")
        >>> mp.plots.moderator(model.fit()).get_xlabel()
        'latitude'
    """
    spec = fit.model.spec
    columns, name = moderators(spec), _chosen(spec, name)
    values = columns.pop(name)
    numeric = values.dtype == float
    given = {folded(key): value for key, value in (at or {}).items() if folded(key) != folded(name)}
    held = {key: given.pop(folded(key), _usual(column)) for key, column in columns.items()} | given
    if numeric:
        along = places = np.linspace(values.min(), values.max(), 60)
        x = values.to_numpy()
    else:
        x, along = pd.factorize(values, sort=True)
        places = np.arange(len(along), dtype=float)
        x = x + 0.12 + 0.25 * (np.arange(len(x)) * GOLDEN % 1)
    one_row(spec, held | {name: along[0]})  # refuses what the formula does not use
    targets = read_new_rows(spec, pd.DataFrame({name: along, **held}))
    mean, new = (
        spec.link.inverse(predict(fit.posterior, targets, own_deviation=own).quantiles(REPORTED).T)
        for own in (False, True)
    )

    ax, y = canvas.axes(ax), spec.response.values
    shown = np.concatenate([new.ravel(), y])
    least, most = float(shown[shown > spec.link.support[0]].min()), float(shown.max())
    low = least if canvas.wants_log(spec.link, least, most) else float(shown.min())
    canvas.span(ax, "y", spec.link, low, most)
    if numeric:
        _bands(ax, places, mean, new)
    else:
        _bars(ax, places, mean, new)
        names = [canvas.shortened(level, 20) for level in along]
        step = 1 + len(names) // MOST_TICKS
        ax.set_xticks(places[::step], names[::step], parse_math=False, fontsize="small")
        if len("".join(names)) > ROOM:
            for label in ax.get_xticklabels():
                label.set(rotation=45, horizontalalignment="right")
        ax.set_xlim(-0.5, len(names) - 0.4)
    _points(ax, spec, x, np.maximum(y, ax.get_ylim()[0]))
    others = [f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}" for k, v in held.items()]
    if others:
        name += f"\nbands at {canvas.shortened(', '.join(others), 70)}"
    canvas.label(ax, name, canvas.quantity_label(fit.provenance.quantity, fit.provenance.units))
    canvas.legend(ax)
    return ax


def _chosen(spec: Specification, name: str | None) -> str:
    names = list(moderators(spec))
    if not names:
        raise MetapriorError(f"The formula {spec.formula.text!r} has no moderator to plot.")
    if name is None:
        return names[0]
    if not (found := matching_columns(names, name)):
        raise MetapriorError(f"The formula has no moderator {name!r}. {suggestion(name, names)}")
    return str(found[0])


def _usual(column: pd.Series) -> object:
    continuous = column.dtype == float and column.nunique() > 2
    return column.mean() if continuous else column.mode().iloc[0]


def _bands(ax: Axes, x: Floats, mean: Floats, new: Floats) -> None:
    ax.fill_between(x, new[0], new[2], color=PRIOR, alpha=0.15, lw=0, label="95% for a new study")
    ax.fill_between(x, mean[0], mean[2], color=FITTED, alpha=0.25, lw=0, label="95% for the mean")
    ax.plot(x, mean[1], color=FITTED, linewidth=2, zorder=4)


def _bars(ax: Axes, x: Floats, mean: Floats, new: Floats) -> None:
    width = min(10, 200 / len(x))
    ax.vlines(x, new[0], new[2], PRIOR, alpha=0.3, linewidth=width, label="95% for a new study")
    ax.vlines(x, mean[0], mean[2], FITTED, linewidth=width / 4, label="95% for the mean")
    ax.plot(x, mean[1], "o", color=FITTED, markersize=0.6 * width)


def _points(ax: Axes, spec: Specification, x: Floats, y: Floats) -> None:
    variance, many = spec.response.variance, spec.rows > canvas.MANY
    typical = np.median(variance[variance > 0]) if variance.any() else 1.0
    weight = np.clip(typical / np.where(variance > 0, variance, typical), LIGHTEST, HEAVIEST)
    areas, alpha = np.clip(2000 / spec.rows, 2, 28) * weight, 0.4 if many else 0.7
    ax.scatter(x, y, areas, color=DATA, alpha=alpha, lw=0, zorder=3, clip_on=False, rasterized=many)
    ax.plot([], [], "o", color=DATA, markersize=5, label="studies")
