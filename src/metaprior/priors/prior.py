"""The Prior: a distribution in natural units that knows its link, units and sources."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arguments import numbers, probabilities
from metaprior.common.arrays import Floats, Seed
from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY, Link, link_for, link_named
from metaprior.priors.sources import Sources

if TYPE_CHECKING:
    from os import PathLike

    import bambi
    from pytensor.tensor import TensorVariable

    from metaprior.priors.distributions.approximation_error import Loss
    from metaprior.priors.operations.conflict import Conflict
    from metaprior.priors.operations.predictive import Counts
    from metaprior.priors.operations.sample_size import SampleSize


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Prior:
    """What is known about one quantity, in its natural units.

    Write one as text, `Prior("0.8*Beta(19, 58) + 0.2*Beta(1, 1)")`, or by name,
    `Prior("Beta", alpha=1, beta=20)`; or get one from `Fit.predict_prior`. Names and argument
    order are PyMC's, and the methods that SciPy also has mean what they do there.
    """

    distribution: Distribution
    link: str
    """The scale on which the quantity is modelled."""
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

    def replace(self, **changes: Any) -> Prior:
        """A copy with other values for some fields."""
        fields = vars(self) | changes
        if "link" in changes and "link_given" not in changes:
            fields["link_given"] = True
        return Prior(fields.pop("distribution"), **fields)

    def logpdf(self, x: ArrayLike) -> Floats:
        return self.distribution.logpdf(numbers(x))[()]

    def pdf(self, x: ArrayLike) -> Floats:
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        return self.distribution.cdf(numbers(x))[()]

    def sf(self, x: ArrayLike) -> Floats:
        """The probability above `x`."""
        return self.distribution.sf(numbers(x))[()]

    def ppf(self, q: ArrayLike) -> Floats:
        """Quantiles."""
        return self.distribution.ppf(probabilities(q))[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Floats:
        """Random draws."""
        shape = () if size is None else size
        draws = self.distribution.draw(int(np.prod(shape)), np.random.default_rng(random_state))
        return draws.reshape(shape)[()]

    def mean(self) -> float:
        """The mean: inf where it is infinite, nan where it is undefined."""
        return self.distribution.moments()[0]

    def var(self) -> float:
        return self.distribution.moments()[1]

    def std(self) -> float:
        """The SD, which a heavy-tailed prior for `tau` often leaves infinite."""
        return float(np.sqrt(self.var()))

    def median(self) -> float:
        return float(self.ppf(0.5))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The central interval with this probability."""
        level = float(probabilities(confidence))
        low, high = self.ppf([(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def support(self) -> tuple[float, float]:
        return self.distribution.support

    def approximate(
        self, family: str | None = None, components: int | None = None, *, tolerance: float = 0.01
    ) -> Prior:
        """A short mixture of "Normal", "LogNormal", "Beta", "Gamma" or "StudentT" components.

        It has the fewest components that keep the quantiles from 2.5% to 97.5% within `tolerance`
        of the 95% interval's width, unless `components` is given. Its `loss` says what was lost.
        """
        from metaprior.priors.operations.approximation import approximate

        return approximate(self, family, components, tolerance)

    def effective_sample_size(
        self,
        method: str | None = None,
        sigma: float | None = None,
        *,
        unit: str | None = None,
        scale: str | None = None,
    ) -> SampleSize:
        """What the prior is worth, as a float that prints its unit and scale.

        The unit is "patients" for a probability, "exposure" for a rate, or "observations" with
        SD `sigma` in natural units. `method` is "elir", "moment" or "interval". ELIR is on the
        probability or rate scale, as in RBesT, unless `scale` is "logit" or "log".

        The default is ELIR, unless that diverges, the density does not vanish at a bound, or it
        exceeds what the studies held. The result then names the method that it used.
        """
        from metaprior.priors.operations.sample_size import effective_sample_size

        return effective_sample_size(self, method, sigma, unit, scale)

    def robustify(
        self, weight: float = 0.2, vague: Prior | str | None = None, sigma: float | None = None
    ) -> Prior:
        """Give `weight` to a vague prior, in case the new study is unlike the old ones.

        By default that is Beta(1, 1) for a probability, and otherwise one observation's worth at
        the prior's centre; for a measurement, `sigma` is the SD of one observation. Where that
        would be narrower than the prior itself, it is widened.
        """
        from metaprior.priors.operations.robust import robustify

        return robustify(self, weight, vague, sigma)

    def update(self, **data: float) -> Prior:
        """The posterior, given `events=, n=` or `events=, exposure=` or `estimate=, se=`.

        An estimate is always in natural units. With `se` its error is normal in those units; with
        `log_se`, `logit_se`, `probit_se` or `cloglog_se` in its place, on that scale.
        """
        from metaprior.priors.operations.updating import update

        return update(self, data)

    def conflict(self, **data: float) -> Conflict:
        """Whether data, given as for `update`, are at odds with this prior."""
        from metaprior.priors.operations.conflict import conflict

        return conflict(self, data)

    def predictive(self, **size: float) -> Counts | Prior:
        """The new study's future data: its events in `n=` or in `exposure=`, or its estimate.

        For an estimate give its error as for `update`: `se=` in natural units, or `log_se=`.
        """
        from metaprior.priors.operations.predictive import predictive

        return predictive(self, size)

    def export(self, target: str, name: str | None = None) -> str:
        """Code for "stan", "brms", "jags", "rbest", "jabba", "spict", "ss3" or "ednajoint".

        `name` is the parameter's name there; "stan:p" says the same as `name="p"`. A prior
        whose `quantity` or `units` say that it is for something else is not written as a
        parameter of JABBA, SPiCT or eDNAjoint.
        """
        from metaprior.priors.exports import export

        return export(self, target, name)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the prior and its sources as JSON, at full precision."""
        from metaprior.priors.storage import save

        save(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> Prior:
        """Read a file from `save`, or from RBesT's `write_mix_json`."""
        from metaprior.priors.storage import load

        return load(path)

    def to_scipy(self) -> Any:
        """The exact prior as a frozen `scipy.stats` distribution."""
        from metaprior.priors.exports.libraries import to_scipy

        return to_scipy(self.distribution)

    def to_preliz(self) -> Any:
        """A PreliZ distribution; a long mixture is approximated, with a warning of the loss."""
        from metaprior.priors.exports.libraries import to_preliz

        return to_preliz(self)

    def to_bambi(self, link: str | None = None) -> bambi.Prior:
        """This prior for a parameter on the scale `link`.

        By default that is the link that the prior was given, by a model or by you. One that was
        given none stays in natural units.
        """
        from metaprior.bridge.priors import from_prior

        usual = self.link if self.link_given else IDENTITY.name
        scale = require_support(self.distribution, link or usual)
        return from_prior(self, scale, stated=link is not None)

    def to_pymc(self, name: str) -> TensorVariable:
        """A variable in natural units, in the PyMC model that is open."""
        from metaprior.bridge.priors import pymc_variable

        return pymc_variable(name, self.distribution)

    def _repr_html_(self) -> str:
        from metaprior.priors.display import as_html

        return as_html(self)

    def __repr__(self) -> str:
        quantiles = self.ppf([0.025, 0.5, 0.975])
        low, median, high = (text.figure(q, quantiles[2] - quantiles[0]) for q in quantiles)
        subject = f" for {self.quantity}" if self.quantity else ""
        units = f" {self.units}" if self.units else ""
        return (
            f"Prior{subject}: median {median}{units}, 95% interval {low} to {high}{units} "
            f"({text.described(self.distribution)})"
        ) + (f"\n{self.loss}" if self.loss else "")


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


def as_prior(given: Prior | str) -> Prior:
    return given if isinstance(given, Prior) else Prior(given)
