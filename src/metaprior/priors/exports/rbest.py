"""RBesT, which takes mixtures of Betas, Gammas or normals."""

from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL
from metaprior.priors.distributions.fitting import Shape
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.distributions.mixture import FEW
from metaprior.priors.exports.writing import for_export, heading, number, r_vector
from metaprior.priors.operations.approximation import conjugate_shape
from metaprior.priors.operations.likelihoods import sd_on_link


def rbest(prior: BasePrior, name: str | None) -> list[str]:
    """R code, since RBesT 1.9-0 cannot read its own JSON for three components."""
    shape = _shape(prior)
    short, loss = for_export(prior, shape)
    (part,) = short.parts
    rows = enumerate(zip(part.weights, *part.parameters, strict=True), 1)
    arguments = [f"comp{place} = {r_vector(*row)}" for place, row in rows]
    if shape.family is NORMAL and (sigma := prior.observation_sd):
        sigma = sigma if shape.scale is IDENTITY else sd_on_link(prior, "sigma", sigma)
        arguments.append(f"sigma = {number(sigma)}")
    function = {BETA: "mixbeta", GAMMA: "mixgamma", NORMAL: "mixnorm"}[shape.family]
    linked = f"This mixture is for the {shape.scale.name} of the quantity: give data on that scale."
    return [
        *heading("#", prior, loss, "" if shape.scale is IDENTITY else linked),
        f"{name or 'prior'} <- RBesT::{function}(",
        ",\n".join(f"  {argument}" for argument in arguments),
        ")",
    ]


def _shape(prior: BasePrior) -> Shape:
    """A short mixture's own. A measurement goes to the log scale only if it was given that link."""
    for name in ("Beta", "Gamma", "Normal"):
        if prior.distribution.size <= FEW and prior.distribution.all_of(name):
            return Shape.named(name)
    shape = conjugate_shape(prior)
    return Shape.named("Normal") if shape.family is NORMAL and not prior.link_given else shape
