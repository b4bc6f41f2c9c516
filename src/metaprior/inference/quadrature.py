"""The deterministic engine: which models it covers, and the route that each one takes."""

import numpy as np

from metaprior.formula.groups import are_nested
from metaprior.formula.response import Counts
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.engines.linear import LinearEngine
from metaprior.inference.engines.rowwise import RowwiseEngine
from metaprior.inference.integration import grid, importance
from metaprior.inference.integration.coordinates import Engine, find_peak
from metaprior.inference.posterior import Posterior
from metaprior.priors.distributions.distribution import Tails
from metaprior.priors.distributions.links import LOG

MOST_ROWS_ON_3D_GRID = 200
MOST_ROWWISE_COEFFICIENTS = 12


def engine_for(spec: Specification) -> Engine | str:
    """The engine, or else what in the model rules quadrature out."""
    for key, prior in spec.priors.items():
        if prior.foreign is not None:
            return f"only Bambi knows the prior {prior.text()} of {key}"
    if any(group.slope for group in spec.groups):
        return "the model has varying slopes"
    if not are_nested(spec.groups):
        return "the groups are crossed"
    basis = Basis.of(spec)
    if spec.gaussian and (linear := LinearEngine.of(spec, basis)):
        return linear
    if not spec.groups and basis.size <= MOST_ROWWISE_COEFFICIENTS:
        return RowwiseEngine.of(spec, basis.canonical(spec))
    where = "group levels" if spec.groups else f"over {MOST_ROWWISE_COEFFICIENTS} coefficients"
    if isinstance(spec.response, Counts):
        return f"the model has counts and {where}"
    other = "a prior that is not normal" if spec.gaussian else "Student-t heterogeneity"
    return f"the model has {other} and {where}"


def integrate(spec: Specification, engine: Engine, tails: dict[str, Tails]) -> Posterior:
    peak = find_peak(spec, engine)
    size = peak.space.size
    small = (
        isinstance(engine, LinearEngine)
        and spec.rows * len(engine.prior_log_weights) <= MOST_ROWS_ON_3D_GRID
    )
    if size > 2 + small:
        return importance.integrate(peak)
    # A mean or an SD in natural units draws on SDs far beyond those that matter to quantiles.
    exponential = min(each.exponential for each in tails.values())
    power = min(each.power for each in tails.values())
    far = spec.link is LOG and 1 < exponential < 4
    depth = 50 if far else 25 if 2 < power < 8 else 16
    return grid.integrate(peak, np.minimum(depth, (50, 50, 25, 12)[size]))
