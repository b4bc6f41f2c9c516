"""The families that can be fitted, all in one set of terms: a location and a spread."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.common.arguments import one_of
from metaprior.common.arrays import Floats
from metaprior.priors.distributions import text
from metaprior.priors.distributions.families import BETA, GAMMA, NORMAL, STUDENT_T, Family
from metaprior.priors.distributions.links import Link
from metaprior.priors.distributions.mixture import Mixture

NAMES = tuple(
    name for name, (family, _) in text.NAMES.items() if family in (NORMAL, STUDENT_T, BETA, GAMMA)
)


@dataclass(frozen=True)
class Shape:
    """Terms are the location and the log spread on the scale `on`, then a StudentT's log nu.

    A Beta or a Gamma has the location and spread of its normal approximation on that scale.
    """

    name: str
    family: Family
    scale: Link
    floor: float = 0
    """Added to a Beta's or a Gamma's shapes. With 1, the density falls to 0 at the bounds."""

    @classmethod
    def named(cls, name: object) -> "Shape":
        known = one_of("family to fit called", name, NAMES)
        return cls(known, *text.NAMES[known])

    @property
    def on(self) -> Link:
        return self.family.linked[0] if self.family.linked else self.scale

    def parameters(self, terms: Floats) -> tuple[Floats, ...]:
        location, spread = terms[0], np.exp(terms[1])
        if self.family is BETA:
            sizes = (1 + np.exp([location, -location])) / spread**2
            return tuple(self.floor + sizes)
        if self.family is GAMMA:
            return self.floor + spread**-2, (self.floor + spread**-2) * np.exp(-location)
        return *np.exp(terms[2:]), location, spread

    def mixture(self, weights: Floats, terms: Floats) -> Mixture:
        return Mixture(self.family, weights, self.parameters(terms), self.scale)

    def logpdf(self, z: Floats, parameters: tuple[Floats, ...]) -> Floats:
        function = self.family.linked[1] if self.family.linked else self.family.logpdf
        return function(z, *parameters)

    def below(self, z: Floats, parameters: tuple[Floats, ...]) -> Floats:
        return self.family.cdf(self.on.inverse(z) if self.family.linked else z, *parameters)

    def above(self, z: Floats, parameters: tuple[Floats, ...]) -> Floats:
        if self.family is BETA:
            return BETA.cdf(special.expit(-z), *parameters[::-1])
        return self.family.sf(self.on.inverse(z) if self.family.linked else z, *parameters)
