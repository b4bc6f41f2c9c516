"""Links: the scales on which a quantity is modelled."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from scipy import special

from metaprior.common.arrays import LOG_2PI, Floats
from metaprior.common.errors import MetapriorError, suggestion

_TINY_LOG = -40  # Below it, a probability equals its hazard to the last digit.


@dataclass(frozen=True)
class Link:
    """`z = forward(x)` maps the open interval `support` onto the real line."""

    name: str
    support: tuple[float, float]
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_slope: Callable[[Floats], Floats]
    """log(dx/dz), as a function of z."""

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return link_named, (self.name,)

    def holds(self, support: tuple[float, float]) -> bool:
        """Whether every value in `support` has a place on this scale."""
        return self.support[0] <= support[0] and support[1] <= self.support[1]

    def unbounded(self, support: tuple[float, float]) -> "Link":
        """A scale on which a distribution that is written on this one has no bounds."""
        return link_for(support) if self is IDENTITY else self

    def log_shares(self, z: Floats) -> tuple[Floats, Floats]:
        """log(x) and log(1 - x), still exact where x rounds to 0 or 1."""
        if self is LOGIT:
            return special.log_expit(z), special.log_expit(-z)
        if self is PROBIT:
            return special.log_ndtr(z), special.log_ndtr(-z)
        x = self.inverse(z)
        if self is CLOGLOG:
            return np.where(z < _TINY_LOG, z, np.log(x)), -_exp(z)
        return (z if self is LOG else np.log(x)), np.log1p(-x)


def _exp(z: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(z)


IDENTITY = Link("identity", (-np.inf, np.inf), lambda x: x, lambda z: z, np.zeros_like)
LOG = Link("log", (0.0, np.inf), np.log, _exp, lambda z: z)
LOGIT = Link(
    "logit",
    (0.0, 1.0),
    special.logit,
    special.expit,
    lambda z: special.log_expit(z) + special.log_expit(-z),
)
PROBIT = Link("probit", (0.0, 1.0), special.ndtri, special.ndtr, lambda z: -0.5 * (z * z + LOG_2PI))
CLOGLOG = Link(
    "cloglog",
    (0.0, 1.0),
    lambda x: np.log(-np.log1p(-x)),
    lambda z: -np.expm1(-_exp(z)),
    lambda z: z - _exp(z),
)

LINKS = MappingProxyType({link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG)})


def link_named(name: str) -> Link:
    if not isinstance(name, str) or name not in LINKS:
        raise MetapriorError(f"There is no link {name!r}. {suggestion(name, LINKS)}")
    return LINKS[name]


def link_for(support: tuple[float, float]) -> Link:
    """The usual scale for a quantity with this range."""
    return next(link for link in (LOGIT, LOG, IDENTITY) if link.holds(support))


def delta_method(link: Link, value: Floats, se: Floats) -> tuple[Floats, Floats]:
    """An estimate and its standard error, carried from natural units to the link scale."""
    z = link.forward(value)
    return z, se * np.exp(-link.log_slope(z))
