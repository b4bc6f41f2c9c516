"""Which engine gives p(y | SDs): the closed form for normal data, points for beta, or sites."""

from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.covariance.general import GeneralCovariance
from metaprior.inference.covariance.interface import Covariance
from metaprior.inference.covariance.nested import NestedCovariance
from metaprior.inference.covariance.tree import Tree
from metaprior.inference.engines.linear import LinearEngine
from metaprior.inference.engines.propagation import PropagationEngine
from metaprior.inference.engines.rowwise import RowwiseEngine
from metaprior.inference.posterior import Engine

MOST_ROWWISE_COEFFICIENTS = 12
"""Past this, importance sampling of the coefficients is no longer reliable."""


def engine_for(spec: Specification) -> Engine | str:
    """The engine, or else what in the model rules quadrature out."""
    for key, prior in spec.priors.items():
        if prior.foreign is not None:
            return f"only Bambi knows the prior {prior.text()} of {key}"
    basis = Basis.of(spec)
    if spec.gaussian and (linear := LinearEngine.of(spec, basis, _covariance(spec, basis))):
        return linear
    if not spec.terms and basis.size <= MOST_ROWWISE_COEFFICIENTS:
        return RowwiseEngine.of(spec, basis.canonical(spec))
    where = "group levels" if spec.groups else f"over {MOST_ROWWISE_COEFFICIENTS} coefficients"
    if spec.response.shared and not spec.groups:
        where = "shared errors"
    if spec.heterogeneity != "normal":
        return f"the model has Student-t heterogeneity and {where}"
    if spec.groups and not spec.response.normal:
        general = GeneralCovariance.of(spec, basis := basis.canonical(spec))
        linear = LinearEngine.of(spec, basis, general)
        if linear and len(linear.prior_log_weights) == 1:
            return PropagationEngine(linear, general)
    if spec.groups or spec.response.normal:
        return f"the model has a prior that is not normal and {where}"
    return f"the model has counts and {where}"


def _covariance(spec: Specification, basis: Basis) -> Covariance:
    if spec.nested:
        return NestedCovariance(Tree.of(spec, basis))
    return GeneralCovariance.of(spec, basis)
