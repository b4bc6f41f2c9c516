"""Numbers as text, wherever one format specification, such as `.3g`, does not do."""

import numpy as np

# Double precision holds 15 digits, so a sixteenth would show only rounding.
MOST_DIGITS = 15


def figure(value: float, spread: float = np.inf) -> str:
    """A number in a sentence: three digits, or more where `spread` would not show in three."""
    if not np.isfinite(value) or value == 0:
        return {np.inf: "infinite", -np.inf: "-infinite", 0: "0"}.get(value, "undefined")
    size = int(np.floor(np.log10(abs(value))))
    needed = size - int(np.floor(np.log10(spread))) + 2 if 0 < spread < np.inf else 0
    digits = min(max(3, needed), MOST_DIGITS)
    if -5 < size < 9:
        return f"{value:.{max(digits - size - 1, 0)}f}"
    return f"{value:.{digits}g}"


def table_figure(value: float) -> str:
    """A number in a table: four digits, but 12346 and not 1.235e+04."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def count_figure(value: float) -> str:
    """A number of things, which need not be whole: 2.35, 23.5, 235, 2,346."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def exact_figure(value: float) -> str:
    """The shortest text that reads back as the same number: 0.1, and 3 for 3.0."""
    return repr(float(value)).removesuffix(".0")


def percent(share: float, *, fine: bool = False) -> str:
    """A share's size in whole per cent, or if `fine`, to two digits down to 0.001%."""
    size, least = abs(share), 1e-5 if fine else 0.01
    if fine and size >= least:
        return f"{100 * size:,.0f}%" if size >= 0.1 else f"{100 * size:.2g}%"
    return f"{size:.0%}" if size >= least else f"under {100 * least:g}%"
