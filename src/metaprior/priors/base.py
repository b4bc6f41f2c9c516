"""The value beneath `Prior`: its fields, and what needs nothing but its distribution."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arguments import numbers, probabilities
from metaprior.common.arrays import Floats, Seed
from metaprior.common.errors import MetapriorError
from metaprior.common.number_formats import figure
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT, Link, link_for, link_named
from metaprior.priors.sources import EXPOSURE, OBSERVATIONS, PATIENTS, Loss, Sources


@dataclass(frozen=True, init=False, repr=False, eq=False)
class BasePrior:
    """Operations and exports take this, and an operation returns the type that it was given."""

    distribution: Distribution
    link: str
    """The name of the scale on which the quantity is modelled."""
    link_given: bool
    """Whether a model or the user chose `link`. If not, it only suits the prior's range."""
    units: str | None
    quantity: str | None
    sources: Sources
    notes: tuple[str, ...]
    """What a reader should know about how this prior came about."""
    observation_unit: str | None
    """What the studies counted events in: "patients", "exposure", or None for estimates."""
    observation_sd: float | None
    """The SD of one observation, which stands in wherever `sigma` is left out."""
    loss: Loss | None
    """What `approximate` lost in making this prior."""

    def __init__(
        self,
        distribution: str | Distribution,
        /,
        *,
        link: str | None = None,
        link_given: bool = True,
        units: str | None = None,
        quantity: str | None = None,
        sources: Sources = Sources(),  # noqa: B008 (immutable)
        notes: tuple[str, ...] = (),
        observation_unit: str | None = None,
        observation_sd: float | None = None,
        loss: Loss | None = None,
        **parameters: float,
    ) -> None:
        if isinstance(distribution, str) and parameters:
            distribution = Distribution((text.component(distribution, (), parameters),))
        elif isinstance(distribution, str):
            distribution = text.parse(distribution)
        elif not isinstance(distribution, Distribution):
            raise MetapriorError(
                f"Write a prior as text, like 'Beta(1, 20)', not {distribution!r}."
            )
        if not distribution.proper:
            raise MetapriorError(
                f"{text.written(distribution)} is improper, so it cannot be a Prior. "
                "Pass it as plain text in a model's `priors`."
            )
        if observation_unit not in (None, PATIENTS, EXPOSURE):
            raise MetapriorError(
                f"observation_unit is {PATIENTS!r}, {EXPOSURE!r} or None, not {observation_unit!r}."
            )
        own = distribution.parts[0].scale
        if link is None:
            fits = own is not IDENTITY and own.holds(distribution.support)
            link = (own if fits else link_for(distribution.support)).name
            link_given = False
        elif link != own.name or len(distribution.parts) > 1:
            require_support(distribution, link)
        # The dataclass is frozen, so its fields go straight into the instance.
        vars(self).update(
            distribution=distribution,
            link=link,
            link_given=link_given,
            units=units,
            quantity=quantity,
            sources=sources,
            notes=notes,
            observation_unit=observation_unit,
            observation_sd=observation_sd,
            loss=loss,
        )

    @property
    def scale(self) -> Link:
        """The link that `link` names, with its functions."""
        return link_named(self.link)

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some fields.

        Examples:
            >>> prior.replace(quantity="survival").quantity
            'survival'
        """
        fields = vars(self) | changes
        if "link" in changes and "link_given" not in changes:
            fields["link_given"] = True
        return type(self)(fields.pop("distribution"), **fields)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log density, in natural units.

        Examples:
            >>> prior.logpdf([0.1, 0.5]).round(2)
            array([ 1.24, -1.27])
        """
        return self.distribution.logpdf(numbers(x))[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density, in natural units.

        Examples:
            >>> prior.pdf([0.1, 0.5]).round(2)
            array([3.44, 0.28])
        """
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability below `x`.

        Examples:
            >>> prior.cdf([0.1, 0.5]).round(3)
            array([0.225, 0.98 ])
        """
        return self.distribution.cdf(numbers(x))[()]

    def sf(self, x: ArrayLike) -> Floats:
        """The probability above `x`.

        Examples:
            >>> prior.sf([0.1, 0.5]).round(3)
            array([0.775, 0.02 ])
        """
        return self.distribution.sf(numbers(x))[()]

    def ppf(self, q: ArrayLike) -> Floats:
        """Quantiles.

        Examples:
            >>> prior.ppf([0.1, 0.9]).round(3)
            array([0.061, 0.368])
        """
        return self.distribution.ppf(probabilities(q))[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Floats:
        """Random draws.

        Examples:
            >>> print(prior.rvs(10_000, random_state=1).mean().round(2))
            0.2
        """
        shape = () if size is None else size
        draws = self.distribution.draw(int(np.prod(shape)), np.random.default_rng(random_state))
        return draws.reshape(shape)[()]

    def mean(self) -> float:
        """The mean: inf where it is infinite, nan where it is undefined.

        Examples:
            >>> prior.mean()
            0.2
        """
        return self.distribution.moments()[0]

    def var(self) -> float:
        """The variance: inf where it is infinite.

        Examples:
            >>> round(prior.var(), 4)
            0.0145
        """
        return self.distribution.moments()[1]

    def std(self) -> float:
        """The SD, which a heavy-tailed prior for `tau` often leaves infinite.

        Examples:
            >>> round(prior.std(), 3)
            0.121
        """
        return float(np.sqrt(self.var()))

    def median(self) -> float:
        """The median, which exists however heavy the tails are.

        Examples:
            >>> round(prior.median(), 3)
            0.18
        """
        return float(self.ppf(0.5))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The central interval with this probability.

        Examples:
            >>> np.round(prior.interval(0.9), 3)
            array([0.041, 0.429])
        """
        level = float(probabilities(confidence))
        low, high = self.ppf([(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def support(self) -> tuple[float, float]:
        """The least and the greatest possible value.

        Examples:
            >>> prior.support()
            (0.0, 1.0)
        """
        return self.distribution.support

    def __repr__(self) -> str:
        quantiles = self.ppf([0.025, 0.5, 0.975])
        low, median, high = (figure(q, quantiles[2] - quantiles[0]) for q in quantiles)
        units = f" {self.units}" if self.units else ""
        return (
            f"{title_of(self)}: median {median}{units}, 95% interval {low} to {high}{units} "
            f"({text.described(self.distribution)})"
        ) + (f"\n{self.loss}" if self.loss else "")


def title_of(prior: BasePrior) -> str:
    return f"Prior for {prior.quantity}" if prior.quantity else "Prior"


def require_support(distribution: Distribution, link: str) -> Link:
    """The link of this name, if the whole distribution has a place on its scale."""
    scale = link_named(link)
    if not scale.holds(distribution.support):
        (low, high), (least, most) = distribution.support, scale.support
        raise MetapriorError(
            f"A prior on ({low:g}, {high:g}) cannot be carried to the {link} scale, which holds "
            f"only values in ({least:g}, {most:g}). Use a prior with that range, or a model on "
            "another scale."
        )
    return scale


def unit_of(prior: BasePrior, sigma: float | None) -> str:
    """What one observation of the quantity is: a trial, some exposure or a measurement."""
    if sigma is not None or prior.observation_sd is not None:
        return OBSERVATIONS
    if prior.observation_unit == EXPOSURE:
        return EXPOSURE if LOG.holds(prior.support()) else OBSERVATIONS
    if LOGIT.holds(prior.scale.support):
        return PATIENTS
    typed_gamma = not prior.sources.formula and prior.distribution.all_of("Gamma")
    return EXPOSURE if typed_gamma else OBSERVATIONS


def observation_sd(prior: BasePrior, sigma: float | None, otherwise: str) -> float:
    sd = prior.observation_sd if sigma is None else sigma
    if sd is None:
        units = prior.units or "natural units"
        raise MetapriorError(
            f"This prior is for a measurement, so pass sigma, the SD of one observation in "
            f"{units}. {otherwise}"
        )
    return sd


def after_step[P: BasePrior](
    prior: P, result: Distribution, name: str, arguments: Mapping[str, Any], **changes: Any
) -> P:
    """`result` as a prior with one more step in its sources, such as `update(n=20, ...)`."""
    written = ", ".join(
        f"{key}={_literal(value)!r}" for key, value in arguments.items() if value is not None
    )
    sources = changes.pop("sources", prior.sources)
    sources = replace(sources, steps=(*sources.steps, f"{name}({written})"))
    return prior.replace(**{"distribution": result, "sources": sources, "loss": None} | changes)


def _literal(value: Any) -> object:
    """NumPy's numbers as Python's, whose text can be read back."""
    if isinstance(value, str | dict | int):
        return value
    return int(value) if isinstance(value, np.integer) else float(value)
