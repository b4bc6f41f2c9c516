"""What the plots share: colours, axes in natural units, and labels that stay as typed."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from metaprior.common.arrays import Floats
from metaprior.common.number_formats import figure
from metaprior.priors.distributions.links import IDENTITY, Link

# Okabe and Ito's colours, which colour-blind readers can tell apart.
DATA, FITTED, PRIOR, INK = "#7a7a7a", "#0072b2", "#d55e00", "#222222"
OTHERS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00")
SIZE = (6.4, 3.8)
MANY = 300  # Past this many marks, a vector file gets them as one picture.
FARTHEST = 1e100  # Matplotlib's arithmetic overflows on wider axes.
MARGIN = 0.04  # A share of the axis, so that no mark touches its ends.
LOG_RATIO, RARE = 12, 0.3  # A log axis is for values that span this ratio; of shares, rare ones.
DECADES_ONLY = 300  # Past this ratio, ticks at 2 and 5 would crowd a log axis.


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def shortened(label: object, most: int = 44) -> str:
    text = " ".join(str(label).split())
    end = most // 4
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def quantity_label(quantity: str | None, units: str | None) -> str:
    return shortened(quantity or "value", 60) + (f" ({units})" if units else "")


def with_interval(quantiles: Floats) -> str:
    """'5.1 (3.2 to 7.9)', from the lower end, the median and the upper end."""
    low, median, high = (figure(q, quantiles[2] - quantiles[0]) for q in quantiles)
    return f"{median} ({low} to {high})"


def label(ax: Axes, x: str = "", y: str = "") -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def name_rows(ax: Axes, places: ArrayLike, names: Sequence[str]) -> None:
    ax.set_yticks(places, names, parse_math=False, fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def legend(ax: Axes, columns: int = 3) -> None:
    """Above the axes, where it hides nothing."""
    style = {"frameon": False, "fontsize": "small", "borderaxespad": 0.2, "columnspacing": 1.2}
    box = ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, **style)
    for text in box.get_texts():
        text.set_parse_math(False)


def wants_log(link: Link, low: float, high: float) -> bool:
    """Whether values on this link span so many factors that a linear axis would crush them."""
    rare = link.support[1] == np.inf or high < RARE
    return link is not IDENTITY and rare and low > 0 and high > LOG_RATIO * low


def span(ax: Axes, which: str, link: Link, low: float, high: float) -> None:
    """Make the axis `which` hold `low` to `high` with a margin, on a log scale if need be."""
    low, high = np.clip([low, high], -FARTHEST, FARTHEST)
    if wants_log(link, low, high):
        log_axis(ax, which, high / low)
        margin = (high / low) ** MARGIN
        ax.set(**{f"{which}lim": (low / margin, high * margin)})
    else:
        margin = MARGIN * (high - low)
        ax.set(**{f"{which}lim": (low - margin, high + margin)})


def log_axis(ax: Axes, which: str, ratio: float) -> None:
    """A log scale with plain numbers for ticks."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    multiples = (1, 2, 5) if ratio < DECADES_ONLY else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=multiples, numticks=8))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
