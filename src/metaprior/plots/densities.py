"""Densities: a prior, its update by new data, and an SD before and after the studies."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, counted, suggestion
from metaprior.common.number_formats import figure
from metaprior.formula.specification import Specification
from metaprior.plots import canvas
from metaprior.plots.canvas import DATA, FITTED, INK, PRIOR
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.marginals import sd_quantiles
from metaprior.priors.distributions.links import IDENTITY, LOG, Link, link_named
from metaprior.priors.operations.approximation import conjugate_shape
from metaprior.priors.operations.likelihoods import likelihood_of
from metaprior.priors.prior import Prior

POINTS = 400  # Along a curve: about one for each pixel.
COMPONENTS = 3  # A mixture of so many is close to most priors, and short enough to paste.
LIKELIHOOD_REACH = 2.5  # In its SDs: the axis holds about 99% of a likelihood.
EVEN_WINDOW, RAGGED_WINDOW = 0.02, 0.6  # In quartile ranges: draws need smoothing, a grid little.


def prior(
    prior: Prior, approximations: Sequence[Prior] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A prior's density with its 95% interval, and its approximations.

    By default these are the best single distribution and the best mixture of three, in the
    conjugate family. Pass a list of priors to choose others, or `[]` for none.

    Examples:
        >>> mp.plots.prior(mp.Prior("Normal(5, 1)")).get_legend_handles_labels()[1]
        ['prior, median 5.00', '95%: 3.04 to 6.96']
    """
    if not isinstance(prior, Prior):
        raise MetapriorError("Pass an mp.Prior, such as fit.predict_prior().")
    if approximations is None:
        family = conjugate_shape(prior).name
        counts = (1, COMPONENTS) if prior.distribution.size > COMPONENTS else ()
        approximations = [prior.approximate(family, count) for count in counts]
    ax = canvas.axes(ax)
    x, on = _axis(ax, prior, _bulk(prior))
    low, median, high = prior.ppf([0.025, 0.5, 0.975])
    low_text, median_text, high_text = (figure(q, high - low) for q in (low, median, high))
    ax.plot(x, _density(prior, x, on), color=PRIOR, lw=2, label=f"prior, median {median_text}")
    inside, ends = np.r_[low, x[(x > low) & (x < high)], high], f"95%: {low_text} to {high_text}"
    ax.fill_between(inside, _density(prior, inside, on), color=PRIOR, alpha=0.15, lw=0, label=ends)
    for other, colour, dashes in zip(approximations, cycle(canvas.OTHERS), cycle(("--", ":"))):
        short = other.distribution
        name = counted(short.size, f"{short.parts[0].name} component")
        ax.plot(x, _density(other, x, on), dashes, color=colour, linewidth=1.4, label=name)
    return _finished(ax, columns=2)


def update(prior: Prior, *, ax: Axes | None = None, **data: float) -> Axes:
    """Prior, likelihood and posterior, for new data given as to `Prior.update`.

    Examples:
        >>> mp.plots.update(mp.Prior("Beta(4, 12)"), events=9, n=20).get_legend_handles_labels()[1]
        ['prior', 'likelihood, scaled to area 1', 'posterior']
    """
    posterior, likelihood = prior.update(**data), likelihood_of(prior, data)
    link = link_named(prior.link)
    work = prior.distribution.working_scale if "events" in data else link
    centre, width = likelihood.landmarks(work)
    own = work.inverse(centre + LIKELIHOOD_REACH * width * np.array([[-1.0], [1.0]])).ravel()
    ax = canvas.axes(ax)
    x, on = _axis(ax, prior, _bulk(prior), _bulk(posterior), own)
    before, after = _density(prior, x, on), _density(posterior, x, on)
    with np.errstate(all="ignore"):
        logs = likelihood.log_kernel(x, IDENTITY)
    height = np.exp(logs - np.nanmax(logs))
    height /= np.trapezoid(height, on.forward(x))
    ax.plot(x, before, color=PRIOR, linewidth=2, label="prior")
    ax.plot(x, height, "--", color=DATA, label="likelihood, scaled to area 1")
    ax.plot(x, after, color=FITTED, linewidth=2, label="posterior")
    ax.fill_between(x, after, color=FITTED, alpha=0.12, linewidth=0)
    return _finished(ax)


def tau(fit: BaseFit, key: str = "tau", *, ax: Axes | None = None) -> Axes:
    """The prior and the posterior of `tau`, or of another SD such as `tau_series`.

    Where the two curves nearly match, the studies have said little about that SD.

    Examples:
        >>> mp.plots.tau(mp.Registry().model("herring-lm").fit(), "tau_series").get_xlabel()
        'tau_series: SD between groups by series (in log units)'
    """
    spec = fit.model.spec
    key = "tau" if key in (term.key for term in spec.row_terms) else key
    if key not in spec.sds:
        raise MetapriorError(f"This model has no SD named {key!r}. {suggestion(key, spec.sds)}")
    ax, before = canvas.axes(ax), spec.sds[key]
    if before.fixed is not None:
        ax.axvline(before.fixed, color=FITTED, linewidth=2, label=f"fixed at {before.fixed:g}")
        ax.set_xlim(-0.05 * (before.fixed or 1), 2 * before.fixed or 1)
    else:
        low, median, high = sd_quantiles(fit.posterior, key)
        x, density = _sd_density(fit, key, max(1.25 * high, 1.6 * median))
        summary = f"median {figure(median)}, 95% {figure(low)} to {figure(high)}"
        ax.plot(x, density, color=FITTED, linewidth=2, label=f"posterior: {summary}")
        ax.fill_between(x, density, color=FITTED, alpha=0.12, linewidth=0)
        name, top = f"prior: {canvas.shortened(before.text(), 50)}", density.max()
        if before.distribution is None:
            ax.plot([], [], " ", label=f"{name} (not drawn)")
        else:
            curve = np.exp(before.logpdf(x))
            if not before.distribution.proper:
                curve *= top / 3 / np.interp(median, x, curve)
                name += " (improper, so its height is arbitrary)"
            ax.plot(x, curve, "--", color=INK, label=name)
            top = max(top, min(curve.max(), 2 * top))
        ax.set(xlim=(0, x[-1]), ylim=(0, 1.06 * top))
    units = fit.provenance.units if spec.link is IDENTITY else f"in {spec.link.name} units"
    canvas.label(ax, f"{key}: {_meaning(spec, key)}" + (f" ({units})" if units else ""), "density")
    return _finished(ax, columns=1)


def _meaning(spec: Specification, key: str) -> str:
    if key == "sigma":
        return "SD behind the missing errors"
    if key == "tau":
        if any(group.related for group in spec.groups):
            return "SD between studies, beyond the tree and any groups"
        return "SD between studies within a group" if spec.groups else "SD between studies"
    group = next(group for group in spec.groups if group.key == key)
    slope, level = group.name.rpartition("|")[0], group.level
    what = f"SD of the slope of {slope}" if slope else "SD"
    if group.related:
        return f"{what} between {level} that follows the tree"
    return f"{what} between groups by {level}"


def _sd_density(fit: BaseFit, key: str, end: float) -> tuple[Floats, Floats]:
    """Slopes of the CDF, over a window that is wider the fewer points there are."""
    values, weights = fit.posterior.nodes.marginal(fit.posterior, key)
    below = np.cumsum(weights) - weights / 2
    x = np.linspace(0, end, POINTS + 1)[1:]
    window = EVEN_WINDOW if fit.posterior.nodes.regular else RAGGED_WINDOW
    spread = np.diff(np.interp([0.25, 0.75], below, values))[0]
    steps = np.linspace(0.25, 1, 4)[:, None] * spread * window
    low, high = np.maximum(x - steps, 0), x + steps
    mass = np.interp(high, values, below) - np.interp(low, values, below, left=0)
    return x, mass.sum(axis=0) / (high - low).sum(axis=0)


def _bulk(prior: Prior) -> Floats:
    """The 99.8% interval, cut short where a heavy tail would squeeze the rest into a spike."""
    on = prior.distribution.working_scale
    far_low, low, high, far_high = prior.distribution.ppf([0.001, 0.025, 0.975, 0.999], on)
    reach = 0.25 * (high - low)
    return on.inverse(np.array([max(far_low, low - reach), min(far_high, high + reach)]))


def _axis(ax: Axes, prior: Prior, *ranges: Floats) -> tuple[Floats, Link]:
    """Points that resolve each range, and the scale on which the axis is even."""
    ends = np.clip(ranges, -canvas.FARTHEST, canvas.FARTHEST)
    low, high = float(ends.min()), float(ends.max())
    on = LOG if canvas.wants_log(link_named(prior.link), low, high) else IDENTITY
    if on is LOG:
        canvas.log_axis(ax, "x", high / low)
    ax.set_xlim(low, high)
    density = "density" if on is IDENTITY else "density on the log scale"
    canvas.label(ax, canvas.quantity_label(prior.quantity, prior.units), density)
    z = [np.linspace(a, b, POINTS) for a, b in on.forward(np.vstack([ends, [low, high]]))]
    return on.inverse(np.unique(z)), on


def _density(prior: Prior, x: Floats, on: Link) -> Floats:
    density = np.exp(prior.distribution.logpdf(on.forward(x), on))
    return np.where(np.isfinite(density), density, np.nan)


def _finished(ax: Axes, columns: int = 3) -> Axes:
    ax.set_ylim(bottom=0)
    ax.set_yticks([])
    canvas.legend(ax, columns)
    return ax
