"""The deterministic method: p(y) = integral of p(y | SDs) p(SDs), on a grid or on quasi-random
points, with an engine for the first factor."""

from dataclasses import replace

from metaprior.common.arrays import evenly_chosen
from metaprior.formula.specification import Specification
from metaprior.inference.integration.grid import on_grid
from metaprior.inference.integration.importance import by_importance
from metaprior.inference.integration.peak import Peak, find_peak
from metaprior.inference.posterior import Engine, Posterior
from metaprior.priors.distributions.links import LOG

WORST_ERROR, TYPICAL_NODES = 1e-2, 8
"""Past this share of the 95% interval, the engine is chosen again, in view of so many nodes."""
USUAL_DEPTH, POWER_DEPTH, EXPONENTIAL_DEPTH = 16, 25, 50
"""How far the log density must fall towards large SDs: for quantiles; for a variance that barely
exists; and for a mean in natural units that barely exists."""
HEAVY_POWERS, HEAVY_EXPONENTIALS = (2, 8), (1, 4)
"""The tails under which those moments exist, yet draw on SDs far beyond the quantiles'."""


def by_quadrature(spec: Specification, engine: Engine) -> Posterior:
    peak = find_peak(spec, engine)
    if not engine.own_error:
        return _integrated(peak, engine)
    posterior = _integrated(peak, engine.near(peak.typical_sds()))
    if posterior.error <= WORST_ERROR or posterior.coefficients.sampled:
        return posterior
    # The peak gave too kind a view of an engine's approximation.
    typical = posterior.sds[evenly_chosen(posterior.node_weights, TYPICAL_NODES)]
    return _integrated(peak, engine.near(typical))


def _integrated(peak: Peak, engine: Engine) -> Posterior:
    spec = peak.coordinates.spec
    if engine is not peak.coordinates.engine:
        peak = replace(peak, coordinates=replace(peak.coordinates, engine=engine))
    if peak.coordinates.size > engine.grid_axes:
        return by_importance(peak)
    exponential = min(each.exponential for each in spec.tails.values())
    if spec.link is LOG and HEAVY_EXPONENTIALS[0] < exponential < HEAVY_EXPONENTIALS[1]:
        return on_grid(peak, EXPONENTIAL_DEPTH)
    power = min(each.power for each in spec.tails.values())
    return on_grid(peak, POWER_DEPTH if HEAVY_POWERS[0] < power < HEAVY_POWERS[1] else USUAL_DEPTH)
