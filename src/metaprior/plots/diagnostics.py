"""Pictures of the checks: calibration, and the prior under other assumptions."""

from itertools import chain, cycle

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy import special

from metaprior.checks.check import Check, run_checks
from metaprior.checks.findings import STUDY
from metaprior.checks.sensitivity import Sensitivity, try_priors
from metaprior.plots import canvas
from metaprior.plots.canvas import DATA, FITTED, INK, PRIOR
from metaprior.prediction.fitted import BaseFit
from metaprior.priors.distributions.links import link_named


def calibration(check: Check | BaseFit, *, ax: Axes | None = None) -> Axes:
    """How often intervals of each width held the study, or the group, that was left out.

    A curve far below the grey band means that the prior is too narrow; one above it, too wide.

    Examples:
        >>> mp.plots.calibration(mp.Registry().model("bcg").fit()).lines[0].get_label()
        'each study left out (13)'
    """
    check = check if isinstance(check, Check) else run_checks(check)
    ax, levels = canvas.axes(ax), np.linspace(0, 1, 201)
    scored = {name: held for name, held in check.units.items() if held.count}
    colours = chain([FITTED, PRIOR], cycle(canvas.OTHERS[1:]))
    for name, held in scored.items():
        tied = name == STUDY and len(held.method) < check.spec.rows
        unit = "set of tied rows" if tied else canvas.shortened(name, 20)
        label = f"each {unit} left out ({held.count:,})"
        ax.plot(levels, held.coverage(levels), color=next(colours), linewidth=1.8, label=label)
    if scored:
        count = next(iter(scored.values())).count
        inner = np.clip(levels, 1e-9, 1 - 1e-9)
        low, high = (np.nan_to_num(special.bdtrik(q, count, inner)) + 0.5 for q in (0.025, 0.975))
        band = np.where(levels < 0.025 / count, 0, low / count - 0.5 / count), high / count
        label = f"95% range by chance, for {count:,}"
        ax.fill_between(levels, *np.clip(band, 0, 1), color=DATA, alpha=0.18, lw=0, label=label)
        canvas.legend(ax, 2)
    else:
        ax.text(0.05, 0.9, "No study can be predicted from the others.", transform=ax.transAxes)
    ax.plot([0, 1], [0, 1], color=INK, linewidth=0.7, zorder=1)
    ax.set(xlim=(0, 1), ylim=(-0.01, 1.01))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    canvas.label(ax, "probability of the central interval", "share of studies inside it")
    return ax


def sensitivity(sensitivity: Sensitivity | BaseFit, *, ax: Axes | None = None) -> Axes:
    """The new study's median and 95% interval under each choice of priors.

    Examples:
        >>> mp.plots.sensitivity(mp.Registry().model("bcg").fit()).get_yticklabels()[0].get_text()
        'as fitted'
    """
    result = sensitivity if isinstance(sensitivity, Sensitivity) else try_priors(sensitivity)
    low, median, high = result.table[["2.5%", "50%", "97.5%"]].to_numpy().T
    ax, places = canvas.axes(ax, sensitivity_size(result)), np.arange(len(low))
    colours, fitted = [PRIOR, *[FITTED] * (len(low) - 1)], next(iter(result.priors.values()))
    canvas.span(ax, "x", link_named(fitted.link), low.min(), high.max())
    ax.axvspan(low[0], high[0], color=PRIOR, alpha=0.07, linewidth=0)
    ax.hlines(places, low, high, colours, linewidth=2)
    ax.scatter(median, places, color=colours, zorder=3)
    canvas.name_rows(ax, places, [canvas.shortened(name, 36) for name in result.table.index])
    ax.set_ylim(len(low) - 0.4, -0.6)
    canvas.label(ax, canvas.quantity_label(fitted.quantity, fitted.units))
    return ax


def sensitivity_size(result: Sensitivity) -> tuple[float, float]:
    return canvas.SIZE[0], 0.9 + 0.28 * len(result.table)
