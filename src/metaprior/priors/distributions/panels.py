"""Integrals over one quantity: Gauss-Legendre panels that split and spread until they settle."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.common.errors import ConvergenceError
from metaprior.priors.distributions.families import NORMAL, UNIFORM
from metaprior.priors.distributions.links import Link
from metaprior.priors.distributions.mixture import Mixture

ORDER = 12  # Nodes in a panel.
MOST_PANELS = 20_000  # An integral that needs more is taken to diverge.
_WIDEST = 1e150  # So is one that needs a wider panel, whose square would soon overflow.
_ROUNDING = 2e-15  # About ten units in the last place.
_NARROWEST = 64  # In units in the last place: a narrower landmark has no room for its nodes.
_END_SHARE = 1e-6  # Of the tolerance. An end panel that holds more has a tail beyond it.
NODES, WEIGHTS = legendre.leggauss(ORDER)
_VALUES = legendre.legvander(NODES, ORDER - 1)
_TO_SERIES = np.linalg.inv(_VALUES)
_TO_SLOPES = _VALUES[:, :-1] @ legendre.legder(_TO_SERIES)
_TO_BELOW = legendre.legint(_TO_SERIES, lbnd=-1) / WEIGHTS
_ONE_SD = np.array([[0.158655], [0.5], [0.841345]])

type Landmarks = tuple[Floats, Floats]
"""The centres and widths of the features that an integrand may have."""


class Divergent(ConvergenceError):
    """An integral whose tail never dies away."""


@dataclass(frozen=True)
class Panels:
    """Panels in order, each with a row of nodes `z` and the log integrand at them."""

    low: Floats
    high: Floats
    z: Floats
    logs: Floats

    @property
    def log_masses(self) -> Floats:
        return self.logs + np.log((self.high - self.low)[:, None] / 2 * WEIGHTS)

    @property
    def log_total(self) -> float:
        return float(log_sum_exp(self.log_masses.ravel()))

    @property
    def shares(self) -> Floats:
        """Each node's share of the integral."""
        return normalised(self.log_masses.ravel()).reshape(self.z.shape)


def slopes(z: Floats, values: Floats) -> Floats:
    """The derivative of a function that is known at the nodes of whole panels."""
    half_widths = (z[:, -1:] - z[:, :1]) / (2 * NODES[-1])
    return (values - values[:, :1]) @ _TO_SLOPES.T / half_widths


def roughness(values: Floats) -> Floats:
    """How far the polynomial through a panel's nodes may be from the function, on the last axis."""
    return np.abs(values @ _TO_SERIES[-2:].T).sum(axis=-1)


def weights_below(place: Floats) -> Floats:
    """On a new last axis, the share of each node's mass below a place from -1 to 1 in its panel."""
    return legendre.legvander(place, ORDER) @ _TO_BELOW


@np.errstate(all="ignore")
def landmarks(part: Mixture, on: Link) -> Landmarks:
    if part.family is NORMAL and part.scale is on:
        return part.parameters[0], part.parameters[1]
    low, centre, high = part.component_quantiles(_ONE_SD, on)
    # A quantile that rounds to a bound tells nothing; a start near 0 then spreads to the mass.
    known = np.isfinite(high - low) & (high > low)
    width = np.minimum(centre - low, high - centre)
    return np.where(known, centre, 0.0), np.where(known & (width > 0), width, 1.0)


def edges_around(marks: Iterable[Landmarks]) -> Floats:
    """Edges that are close at each landmark and twice as far apart with each step away.

    They are multiples of powers of two, so that thousands of like components share a few.
    """
    centres, widths = (np.concatenate(arrays) for arrays in zip(*marks, strict=True))
    widths = np.maximum(widths, _NARROWEST * np.spacing(np.abs(centres)))
    levels = np.ceil(np.log2(4 * widths))
    top = max(levels.max() + 1, np.log2(np.ptp(centres) + widths.max()))
    edges, cells = [], np.empty(0)
    for level in np.arange(levels.min(), top + 1):
        cells = np.unique(np.append(cells // 2, centres[levels == level] // 2**level))
        edges.append((cells[:, None] + [-1, 0, 1, 2]).ravel() * 2**level)
    return np.unique(np.concatenate(edges))


@np.errstate(all="ignore")
def edges_for(parts: Iterable[Mixture], on: Link, *more: Landmarks) -> Floats:
    """Edges at which no component is missed, and none has a jump inside a panel."""
    marks, bounds = list(more), []
    for part in parts:
        if part.family is UNIFORM:
            bounds.append(on.forward(np.concatenate(part.parameters)))
            part = part.chosen([np.argmax(part.weights)])
        marks.append(landmarks(part, on))
    edges = np.unique(np.concatenate([edges_around(marks), *bounds]))
    return edges[np.isfinite(edges)]


def _errors_and_masses(panels: Panels) -> tuple[Floats, Floats]:
    """Each panel's error and its mass, as shares of the whole integral."""
    heights = np.exp(panels.logs - panels.logs.max()) * (panels.high - panels.low)[:, None]
    masses = heights @ WEIGHTS
    return roughness(heights) / masses.sum(), masses / masses.sum()


@np.errstate(all="ignore")
def integrate(
    log_integrand: Callable[[Floats], Floats],
    edges: Floats,
    tolerance: float = 1e-8,
    *,
    bounded: bool = False,
    widest: float = _WIDEST,
    judge: Callable[[Panels], tuple[Floats, Floats]] = _errors_and_masses,
) -> Panels:
    """Panels for the whole real line, or if `bounded` for the span of `edges`.

    The integrand gets a row of nodes for each panel. `tolerance` is for the polynomial through
    each row, as a share of the whole integral; the integral itself is far more accurate. To fit
    the panels to several integrals at once, let `judge` give the largest errors and masses of any.
    """
    low: Floats = np.empty(0)
    high: Floats = np.empty(0)
    z, logs = np.empty((2, 0, ORDER))
    starts, ends = edges[:-1], edges[1:]
    while len(starts):
        if len(low) > MOST_PANELS + len(edges) or not np.abs(ends - starts).max() < widest:
            raise Divergent("An integral over this prior does not settle. Approximate it first.")
        nodes = (starts + ends)[:, None] / 2 + (ends - starts)[:, None] / 2 * NODES
        values = log_integrand(nodes)
        order = np.argsort(np.append(low, starts))
        low, high = np.append(low, starts)[order], np.append(high, ends)[order]
        z = np.vstack([z, nodes])[order]
        logs = np.vstack([logs, np.where(np.isnan(values), -np.inf, values)])[order]

        error, masses = judge(Panels(low, high, z, logs))
        # No split can remove the rounding of z or of the logs.
        rounding = _ROUNDING * (np.abs(z).max(axis=1) / (high - low) + abs(logs.max()))
        split = (error > tolerance) & (error > 8 * rounding * masses)
        middle = (low[split] + high[split]) / 2
        starts, ends = np.append(low[split], middle), np.append(middle, high[split])
        steps = (high[-1] - low[0]) * (2.0 ** np.arange(5) - 1)
        for end, outer in ((0, low[0] - steps[::-1]), (-1, high[-1] + steps)):
            if not bounded and masses[end] > _END_SHARE * tolerance:
                starts, ends = np.append(starts, outer[:-1]), np.append(ends, outer[1:])
        low, high, z, logs = low[~split], high[~split], z[~split], logs[~split]
    return Panels(low, high, z, logs)


def panels_over(part: Mixture, *more: Landmarks) -> Panels:
    """Panels for a part's own density, on its working scale."""
    on = part.working_scale
    return integrate(lambda z: part.log_density(z, on), edges_for([part], on, *more))
