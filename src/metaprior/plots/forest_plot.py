"""The forest plot."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError
from metaprior.formula.groups import are_nested
from metaprior.formula.specification import Specification
from metaprior.inference.locations import own_rows
from metaprior.inference.true_value import REPORTED, predict
from metaprior.plots import canvas
from metaprior.plots.canvas import DATA, FITTED, INK, PRIOR
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.marginals import COLUMNS
from metaprior.prediction.new_study import At, described, location_at, prior_at
from metaprior.prediction.shrinkage import shrinkage
from metaprior.priors.distributions.links import Link
from metaprior.tables.labels import column_named

MOST_NAMED = 60  # More studies than this are sorted by their true values and go unnamed.
UNNAMED_HEIGHT = 20  # They then take the room of so many named ones.
PAIR_GAP = 0.17  # A named study's two lines stand this far above and below its name.


def forest(
    fit: BaseFit,
    at: At = None,
    *,
    labels: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each study as reported and shrunken, then the pooled mean and the prior for a new study.

    Lines are 95% intervals, and dotted rules set off groups. `labels` is a column's name, or a
    label for each study. `at` places the pooled mean and the new study, by default at the
    moderators' means.

    Examples:
        >>> ax = mp.plots.forest(mp.Registry().model("bcg").fit(), labels="author")
        >>> ax.get_yticklabels()[0].get_text()
        'Aronson'
    """
    spec, prior = fit.model.spec, prior_at(fit, at)
    names = _names(fit, labels)
    said, (shrunken, meaning) = spec.response.intervals(), _shrunken(fit)
    mean = predict(fit.posterior, location_at(spec, at), own_deviation=False)
    pooled, new = spec.link.inverse(mean.quantiles(REPORTED)[0]), prior.ppf(REPORTED)
    best = said if shrunken is None else shrunken

    ax, named = canvas.axes(ax, forest_size(spec.rows)), spec.rows <= MOST_NAMED
    canvas.span(ax, "x", spec.link, *_limits(spec.link, said, best, new))
    if named:
        blocks = blocks_of(spec)
        order = np.lexsort([np.arange(spec.rows), *(codes for codes, _ in reversed(blocks))])
        places, gap = np.argsort(order).astype(float), PAIR_GAP
        if blocks:
            for last in np.flatnonzero(np.diff(blocks[0][0][order])):
                ax.axhline(last + 0.5, color=DATA, linewidth=0.5, linestyle=":")
    else:
        order = np.lexsort([said[1], best[1]])
        places, gap = np.argsort(order) * UNNAMED_HEIGHT / spec.rows, 0.0
    none = said[1] == 0
    if ax.get_xscale() == "log" and none.any():
        # No events have no place on a log axis, so a mark at its end stands for them.
        said[0, none], said[1, none] = ax.get_xlim()[0], np.nan
        y = places[none] - gap
        ax.plot(said[0, none], y, "<", color=DATA, markersize=5, clip_on=False, label="no events")
    if shrunken is None:
        _marks(ax, places, said, DATA, "s", meaning)
    else:
        _marks(ax, places - gap, said, DATA, "s", "reported")
        _marks(ax, places + gap, shrunken, FITTED, "o", meaning)

    mean_at, new_at = places.max() + 1.6, places.max() + 3.2
    ax.axvspan(new[0], new[2], color=PRIOR, alpha=0.07, linewidth=0, zorder=0)
    ax.axhline(mean_at - 0.8, color=DATA, linewidth=0.5)
    ax.fill(pooled[[0, 1, 2, 1]], mean_at + np.array([0, 0.35, 0, -0.35]), color=INK)
    ax.plot(new[[0, 2]], [new_at] * 2, color=PRIOR, linewidth=4, solid_capstyle="butt")
    ax.plot(new[1], new_at, "o", color="white", markeredgecolor=PRIOR, markeredgewidth=2)
    if not named:
        places, names = places.mean(keepdims=True), [f"{spec.rows:,} studies,\nsorted"]
    names.append(f"Pooled mean\n{canvas.with_interval(pooled)}")
    names.append(f"Prior for a new study\n{canvas.with_interval(new)}")
    canvas.name_rows(ax, [*places, mean_at, new_at], names)
    ax.get_yticklabels()[-1].set(color=PRIOR, fontweight="bold")
    ax.set_ylim(new_at + 0.9, -0.8)
    where = canvas.shortened(described(spec, at), 50)
    quantity = canvas.quantity_label(prior.quantity, prior.units)
    canvas.label(ax, f"{quantity}\nmean and prior {where}" if where else quantity)
    canvas.legend(ax)
    return ax


def blocks_of(spec: Specification) -> list[tuple[Integers, str]]:
    """What orders the rows, with its name. Rules set off the first."""
    blocks = [(g.codes, f"groups by {g.level}") for g in spec.groups if g.count < spec.rows]
    if spec.response.shared:
        blocks.append((spec.independent_units, "sets of rows with correlated errors"))
    return blocks


def forest_size(rows: int) -> tuple[float, float]:
    return canvas.SIZE[0], 2.0 + 0.22 * (rows if rows <= MOST_NAMED else UNNAMED_HEIGHT)


def _shrunken(fit: BaseFit) -> tuple[Floats | None, str]:
    """A value with no error is its own true value, so there only its group's mean is shrunken."""
    spec = fit.model.spec
    if not spec.response.alone:
        return shrinkage(fit.posterior, spec.link)[list(COLUMNS[2:])].to_numpy().T, "shrunken"
    if not spec.groups:
        return None, "reported, with no errors to shrink by"
    means = predict(fit.posterior, own_rows(spec), own_deviation=False).quantiles(REPORTED)
    level = canvas.shortened(spec.groups[-1].level, 20) if are_nested(spec.groups) else "groups"
    return spec.link.inverse(means.T), f"shrunken mean of its {level}"


def _marks(ax: Axes, y: Floats, values: Floats, colour: str, marker: str, name: str) -> None:
    named, many = len(y) <= MOST_NAMED, len(y) > canvas.MANY
    width, alpha = (1.3, 1.0) if named else (max(0.15, 100 / len(y)), 0.4)
    ax.hlines(y, values[0], values[2], colour, linewidth=width, alpha=alpha, rasterized=many)
    ax.plot(values[1], y, marker, color=colour, markersize=4 if named else 1, rasterized=many)
    ax.plot([], [], marker, color=colour, markersize=4, label=name)


def _limits(link: Link, said: Floats, shrunken: Floats, new: Floats) -> tuple[float, float]:
    """One imprecise study's interval may run off the plot; no value may."""
    shown = np.concatenate([said[1], shrunken.ravel(), new])
    low, high = float(shown.min()), float(shown.max())
    reach = (high - low) / 2
    high = max(high, min(float(said.max()), high + reach))
    least, lowest = float(shown[shown > 0].min(initial=np.inf)), float(said.min())
    if canvas.wants_log(link, least, high):
        return max(least / 3, min(least, lowest)), high
    return min(low, max(lowest, low - reach)), high


def _names(fit: BaseFit, labels: str | Sequence[str] | None) -> list[str]:
    if isinstance(labels, str):
        labels = column_named(fit.model.data, labels).fillna("").tolist()
    names = fit.provenance.sources.studies if labels is None else list(labels)
    if len(names) != fit.model.spec.rows:
        raise MetapriorError(
            f"There are {len(names)} labels for {fit.model.spec.rows} studies. Give one for each, "
            "or a column's name."
        )
    return [canvas.shortened(name, 36) for name in names]
