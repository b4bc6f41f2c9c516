"""Which engine gives p(y | SDs): the closed form for normal data, or else points for beta."""

from metaprior.formula.groups import are_nested
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.engines.linear import LinearEngine
from metaprior.inference.engines.rowwise import RowwiseEngine
from metaprior.inference.posterior import Engine

MOST_ROWWISE_COEFFICIENTS = 12
"""Past this, importance sampling of the coefficients is no longer reliable."""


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
    if not spec.response.normal:
        return f"the model has counts and {where}"
    other = "a prior that is not normal" if spec.gaussian else "Student-t heterogeneity"
    return f"the model has {other} and {where}"
