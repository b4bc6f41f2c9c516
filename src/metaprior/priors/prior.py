"""The Prior: a distribution in natural units that knows its link, units and sources."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from metaprior.common.files import FilePath
from metaprior.priors import display, storage
from metaprior.priors.base import BasePrior, require_support
from metaprior.priors.distributions.links import IDENTITY, Link
from metaprior.priors.exports import libraries
from metaprior.priors.operations.approximation import approximate
from metaprior.priors.operations.predictive import PredictedCounts, predictive
from metaprior.priors.operations.robust import robustify
from metaprior.priors.operations.sample_size import SampleSize, effective_sample_size
from metaprior.priors.operations.updating import Conflict, conflict, update

if TYPE_CHECKING:
    import bambi
    from pytensor.tensor import TensorVariable


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Prior(BasePrior):
    """What is known about one quantity, in its natural units.

    Write one as text, `Prior("0.8*Beta(19, 58) + 0.2*Beta(1, 1)")`, or by name,
    `Prior("Beta", alpha=1, beta=20)`; or get one from `Fit.predict_prior`. Names and argument
    order are PyMC's, and the methods that SciPy also has mean what they do there.

    Examples:
        >>> prior = mp.Prior("Beta(2, 8)")
        >>> prior
        Prior: median 0.180, 95% interval 0.0281 to 0.482 (Beta(2, 8))
    """

    def approximate(
        self, family: str | None = None, components: int | None = None, *, tolerance: float = 0.01
    ) -> Self:
        """A short mixture of "Normal", "LogNormal", "Beta", "Gamma" or "StudentT" components.

        It has the fewest components that keep the quantiles from 2.5% to 97.5% within `tolerance`
        of the 95% interval's width, unless `components` is given. Its `loss` says what was lost.

        Examples:
            >>> round(prior.approximate("LogNormal", components=1).median(), 2)
            0.16
        """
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

        Examples:
            >>> prior.effective_sample_size()
            10.0 patients (ELIR, probability scale)
        """
        return effective_sample_size(self, method, sigma, unit, scale)

    def robustify(
        self, weight: float = 0.2, vague: "Prior | str | None" = None, sigma: float | None = None
    ) -> Self:
        """Give `weight` to a vague prior, in case the new study is unlike the old ones.

        By default that is Beta(1, 1) for a probability, and otherwise one observation's worth at
        the prior's centre; for a measurement, `sigma` is the SD of one observation. Where that
        would be narrower than the prior itself, it is widened.

        Examples:
            >>> prior.robustify(0.1)
            Prior: median 0.190, 95% interval 0.0279 to 0.751 (0.9*Beta(2, 8) + 0.1*Beta(1, 1))
        """
        return robustify(self, weight, vague, sigma)

    def update(self, **data: float) -> Self:
        """The posterior, given `events=, n=` or `events=, exposure=` or `estimate=, se=`.

        An estimate is always in natural units. With `se` its error is normal in those units; with
        `log_se`, `logit_se`, `probit_se` or `cloglog_se` in its place, on that scale.

        Examples:
            >>> prior.update(events=3, n=20)
            Prior: median 0.159, 95% interval 0.0585 to 0.317 (Beta(5, 25))
        """
        return update(self, data)

    def conflict(self, **data: float) -> Conflict:
        """Whether data, given as for `update`, are at odds with this prior.

        Examples:
            >>> bool(prior.conflict(events=15, n=20))
            True
        """
        return conflict(self, data)

    def predictive(self, **size: float) -> PredictedCounts | Self:
        """The new study's future data: its events in `n=` or in `exposure=`, or its estimate.

        For an estimate give its error as for `update`: `se=` in natural units, or `log_se=`.

        Examples:
            >>> prior.predictive(n=20)
            Events in 20 trials: median 3, 95% interval 0 to 11
        """
        return predictive(self, size)

    def export(self, target: str, name: str | None = None) -> str:
        """Code for "stan", "brms", "jags", "rbest", "jabba", "spict", "ss3" or "ednajoint".

        `name` is the parameter's name there; "stan:p" says the same as `name="p"`. A prior
        whose `quantity` or `units` say that it is for something else is not written as a
        parameter of JABBA, SPiCT or eDNAjoint.

        Examples:
            >>> prior.export("jags", name="p").splitlines()[-3:]
            ['model {', '  p ~ dbeta(2, 8)', '}']
        """
        from metaprior.priors.exports.targets import export  # Ten modules, which a fit never needs.

        return export(self, target, name)

    def save(self, path: FilePath) -> None:
        """Write the prior and its sources as JSON, at full precision.

        Examples:
            >>> prior.save("prior.json")
        """
        storage.save(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file from `save`, or from RBesT's `write_mix_json`.

        Examples:
            >>> prior.save("prior.json")
            >>> mp.Prior.load("prior.json").mean()
            0.2
        """
        return storage.load(path, cls)

    def to_scipy(self) -> Any:
        """The exact prior as a frozen `scipy.stats` distribution.

        Examples:
            >>> prior.to_scipy().args
            (2.0, 8.0)
        """
        return libraries.to_scipy(self.distribution)

    def to_preliz(self) -> Any:
        """A PreliZ distribution; a long mixture is approximated, with a warning of the loss.

        Examples:
            >>> float(prior.to_preliz().alpha)
            2.0
        """
        return libraries.to_preliz(self)

    def to_bambi(self, link: str | None = None) -> "bambi.Prior":
        """This prior for a parameter on the scale `link`.

        By default that is the link that the prior was given, by a model or by you. One that was
        given none stays in natural units.

        Examples:
            >>> print(prior.to_bambi("logit").name)
            logit(Beta(2, 8))
        """
        from metaprior.priors.exports.pymc_variables import bambi_prior

        usual = self.link if self.link_given else IDENTITY.name
        scale = require_support(self.distribution, link or usual)
        made = bambi_prior(self.distribution, scale)
        made.origin = BambiOrigin(self, scale, stated=link is not None, text=str(made))
        return made

    def to_pymc(self, name: str) -> "TensorVariable":
        """A variable in natural units, in the PyMC model that is open.

        Examples:
            >>> import pymc as pm
            >>> with pm.Model():
            ...     prior.to_pymc("p").name
            'p'
        """
        from metaprior.priors.exports.pymc_variables import pymc_variable

        return pymc_variable(name, self.distribution)

    def _repr_html_(self) -> str:
        return display.as_html(self)


@dataclass(frozen=True, eq=False)
class BambiOrigin:
    """What `Prior.to_bambi` made a bambi.Prior from."""

    prior: Prior
    scale: Link
    stated: bool
    """Whether the user named the scale."""
    text: str
    """The bambi.Prior as it was made. It can be changed in place."""


def as_prior(given: Prior | str) -> Prior:
    return given if isinstance(given, Prior) else Prior(given)
