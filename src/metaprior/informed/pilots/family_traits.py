"""What each of Bambi's families says of its outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from metaprior.common.arrays import Floats


@dataclass(frozen=True)
class FamilyTraits:
    mean: str
    """What the link is applied to. Families that agree in this and in the link correspond."""
    variance: Callable[[Floats], Floats] | None = None
    """Of one trial, as a function of its mean, up to a dispersion."""
    counted: bool = False
    """Whether it counts events, which have a dispersion of at least 1."""
    binary: bool = False
    """Whether the mean is all there is to know of each trial."""


def _bounded(mean: Floats) -> Floats:
    return mean * (1 - mean)


_TRAITS = MappingProxyType(
    {
        "bernoulli": FamilyTraits("a probability", _bounded, counted=True, binary=True),
        "binomial": FamilyTraits("a probability", _bounded, counted=True, binary=True),
        "beta_binomial": FamilyTraits("a probability", _bounded, counted=True),
        "beta": FamilyTraits("a beta mean", _bounded),
        "poisson": FamilyTraits("a mean count", np.asarray, counted=True),
        "negativebinomial": FamilyTraits("a mean count", np.asarray, counted=True),
        "gaussian": FamilyTraits("a mean", np.ones_like),
        "t": FamilyTraits("a mean", np.ones_like),
        "laplace": FamilyTraits("a mean", np.ones_like),
        "lognormal": FamilyTraits("a mean", np.ones_like),
        "estimate": FamilyTraits("a mean"),
        "gamma": FamilyTraits("a gamma mean", np.square),
        "exponential": FamilyTraits("a exponential mean", np.square),
    }
)


def traits_of(family: str) -> FamilyTraits:
    return _TRAITS.get(family, FamilyTraits(f"a {family} mean"))


def is_measured(family: str) -> bool:
    """Whether the outcome has units, unlike a count or a proportion, zero-inflated or not."""
    return not family.endswith(("bernoulli", "binomial", "poisson", "beta"))
