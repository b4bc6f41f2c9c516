"""The deterministic method: p(y) = integral of p(y | SDs) p(SDs), on a grid or on quasi-random
points, with an engine for the first factor."""

from metaprior.formula.specification import Specification
from metaprior.inference.integration.grid import on_grid
from metaprior.inference.integration.importance import by_importance
from metaprior.inference.integration.peak import find_peak
from metaprior.inference.posterior import Engine, Posterior
from metaprior.priors.distributions.links import LOG

MOST_ROWS_ON_3D_GRID = 200
"""Past this, importance sampling is the quicker way over three SDs."""
USUAL_DEPTH, POWER_DEPTH, EXPONENTIAL_DEPTH = 16, 25, 50
"""How far the log density must fall towards large SDs: for quantiles; for a variance that barely
exists; and for a mean in natural units that barely exists."""
HEAVY_POWERS, HEAVY_EXPONENTIALS = (2, 8), (1, 4)
"""The tails under which those moments exist, yet draw on SDs far beyond the quantiles'."""


def by_quadrature(spec: Specification, engine: Engine) -> Posterior:
    peak = find_peak(spec, engine)
    if peak.coordinates.size > (3 if engine.cost <= MOST_ROWS_ON_3D_GRID else 2):
        return by_importance(peak)
    exponential = min(each.exponential for each in spec.tails.values())
    if spec.link is LOG and HEAVY_EXPONENTIALS[0] < exponential < HEAVY_EXPONENTIALS[1]:
        return on_grid(peak, EXPONENTIAL_DEPTH)
    power = min(each.power for each in spec.tails.values())
    return on_grid(peak, POWER_DEPTH if HEAVY_POWERS[0] < power < HEAVY_POWERS[1] else USUAL_DEPTH)
