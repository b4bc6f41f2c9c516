"""The posteriors of many possible outcomes, on one set of quadrature nodes.

A larger outcome moves the whole posterior up, whatever the prior. So the posteriors of a run of
outcomes lie between those of its first and its last, and only that window of nodes is computed.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, Integers, normalised
from metaprior.common.errors import ConvergenceError
from metaprior.planning.outcomes import ArmOutcome
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import Link
from metaprior.priors.distributions.panels import (
    ORDER,
    WEIGHTS,
    Divergent,
    Panels,
    edges_for,
    integrate,
    roughness,
    weights_below,
)

NEGLIGIBLE = 1e-13
"""A panel with less of the posterior is left out."""
TOLERANCE = 1e-7
"""For the polynomial through a panel's nodes. A probability is about a hundred times closer."""
WIDEST = 1e300
"""A prior that needs a wider panel will never be fitted."""
INSIDE, PLACE_ERROR = 1e-12, 1e-10
"""A quantile keeps this share from its panel's ends, to be bracketed, and is found so closely."""
PROBE_STEPS = 3
"""The posteriors of outcomes within so many standard errors need much the same panels."""
SUMMARISED_AT_ONCE, PROBED_AT_ONCE = 32, 16
"""Outcomes that share a window. More would widen it, and fewer would cost more calls."""
TOO_ROUGH = "This prior is too rough to plan with. Approximate it first."


@dataclass(frozen=True)
class Posteriors:
    """Panels between `edges` on the scale `on`, with the prior's log mass at each node `z`."""

    outcome: ArmOutcome
    on: Link
    edges: Floats
    z: Floats
    log_prior: Floats

    def window(self, y: Floats) -> slice:
        """The panels that hold the posteriors of all outcomes within the range of `y`."""
        ends = self.masses(np.array([y.min(), y.max()]), slice(None)).sum(axis=2).max(axis=0)
        live = np.flatnonzero(ends > NEGLIGIBLE)
        return slice(int(live[0]), int(live[-1]) + 1)

    @np.errstate(all="ignore")
    def masses(self, y: Floats, window: slice) -> Floats:
        """Posterior masses by outcome, panel and node."""
        kernel = self.outcome.likelihood(y[:, None]).log_kernel(self.z[window].ravel(), self.on)
        return normalised(kernel + self.log_prior[window].ravel()).reshape(len(y), -1, ORDER)

    def locate(self, z: Floats, window: slice) -> tuple[Integers, Floats]:
        """The panel of the window in which each `z` lies, and the share of each node above it."""
        edges = self.edges[window.start : window.stop + 1]
        z = np.clip(z, edges[0], edges[-1])
        panel = np.minimum(np.searchsorted(edges, z, "right"), len(edges) - 1) - 1
        place = 2 * (z - edges[panel]) / (edges[panel + 1] - edges[panel]) - 1
        return panel, 1 - weights_below(place)

    def summaries(self, y: Floats, levels: Floats) -> tuple[Floats, Floats]:
        """For sorted outcomes: the quantiles, a column a level, and the SD, in natural units."""
        panels, held, wanted, sds = [], [], [], []
        for run in self.outcome.neighbours(y, np.inf, SUMMARISED_AT_ONCE):
            window = self.window(y[run])
            masses, x = self.masses(y[run], window), self.on.inverse(self.z[window])
            centred = x - (masses * x).sum(axis=(1, 2), keepdims=True)
            sds.append(np.sqrt((masses * centred**2).sum(axis=(1, 2))))
            below = np.cumsum(masses.sum(axis=2), axis=1)
            rows, panel = np.arange(len(masses))[:, None], (below[..., None] < levels).sum(axis=1)
            panel = np.minimum(panel, below.shape[1] - 1)
            panels.append(panel + window.start)
            held.append(masses[rows, panel])
            wanted.append(levels - below[rows, panel] + held[-1].sum(axis=2))
        panel, masses, shares = map(np.concatenate, (panels, held, wanted))
        z = self.edges[panel] + np.diff(self.edges)[panel] * (_place_of(shares, masses) + 1) / 2
        return self.on.inverse(z), np.concatenate(sds)


@np.errstate(all="ignore")
def posteriors(
    prior: Distribution, outcome: ArmOutcome, y: Floats, cuts: Floats | None = None
) -> Posteriors:
    """Panels that are split and spread until they fit the sorted outcomes `y`, with edges at
    `cuts` (on the panels' scale) besides."""
    on = outcome.panel_scale(prior)
    runs = outcome.neighbours(y, PROBE_STEPS, len(y))
    probes = y[np.unique([[run.start, run.stop - 1] for run in runs])]
    centres, widths = outcome.likelihood(probes).landmarks(on)
    edges = edges_for(prior.parts, on, (centres, widths / 3))
    edges = edges if cuts is None else np.union1d(edges, cuts[np.isfinite(cuts)])

    def on_panels(panels: Panels) -> Posteriors:
        edges = np.append(panels.low, panels.high[-1])
        return Posteriors(outcome, on, edges, panels.z, panels.log_masses)

    def worst(panels: Panels) -> tuple[Floats, Floats]:
        """Each panel's largest error and mass, under any probe's posterior."""
        grid, (rough, heaviest) = on_panels(panels), np.zeros((2, len(panels.z)))
        for run in outcome.neighbours(probes, np.inf, PROBED_AT_ONCE):
            window = grid.window(probes[run])
            masses = grid.masses(probes[run], window)
            rough[window] = np.maximum(rough[window], roughness(masses / WEIGHTS).max(axis=0))
            heaviest[window] = np.maximum(heaviest[window], masses.sum(axis=2).max(axis=0))
        return rough, heaviest

    try:
        fit = integrate(lambda z: prior.logpdf(z, on), edges, TOLERANCE, widest=WIDEST, judge=worst)
    except Divergent:
        raise ConvergenceError(TOO_ROUGH) from None
    grid = on_panels(fit)
    kept = grid.window(y)
    edges = grid.edges[kept.start : kept.stop + 1]
    return Posteriors(outcome, on, edges, grid.z[kept], grid.log_prior[kept])


def _place_of(shares: Floats, masses: Floats) -> Floats:
    """Where in a panel, from -1 to 1, the mass below reaches `shares`."""
    from scipy.optimize.elementwise import find_root

    def excess(place: Floats, share: Floats, *nodes: Floats) -> Floats:
        return (weights_below(place) * np.stack(nodes, axis=-1)).sum(axis=-1) - share

    shares = np.clip(shares, INSIDE * masses.sum(axis=-1), (1 - INSIDE) * masses.sum(axis=-1))
    arguments = shares, *np.moveaxis(masses, -1, 0)
    return find_root(excess, (-1.0, 1.0), args=arguments, tolerances={"xatol": PLACE_ERROR}).x
