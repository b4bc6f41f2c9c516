"""The families of distributions, under PyMC's names and in its argument order.

They are written on scipy.special because importing scipy.stats takes longer than a whole fit.
Every function broadcasts over arrays of parameters, and is called only inside the support.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
from scipy import special

from metaprior.common.arrays import LOG_2PI, Floats
from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions.links import LOG, LOGIT, Link

type Function = Callable[..., Floats]

REAL = (-np.inf, np.inf)
POSITIVE = (0.0, np.inf)


def _improper(*_: Floats) -> Floats:
    raise MetapriorError("An improper prior has no probabilities, quantiles or moments.")


@dataclass(frozen=True)
class Family:
    name: str
    parameters: tuple[str, ...]
    support: Callable[..., tuple[float, float]]
    logpdf: Function
    cdf: Function = _improper
    sf: Function = _improper
    ppf: Function = _improper
    moments: Callable[..., tuple[Floats, Floats]] = lambda *p: (_improper(), _improper())
    """Mean and variance, valid for orders below `tail`."""
    tail: Callable[..., float | Floats] = lambda *_: np.inf
    """The `a` of a density that falls like x^-(a + 1)."""
    linked: tuple[Link, Function] | None = None
    """A link and the log density on its scale, for mass too near a bound for x to resolve."""

    def __reduce__(self) -> tuple[Callable[[str], "Family"], tuple[str]]:
        return family_named, (self.name,)

    @property
    def proper(self) -> bool:
        return self.cdf is not _improper

    def is_location(self, key: str) -> bool:
        """Whether a parameter may take any value; all others are positive."""
        return key in ("mu", "lower", "upper") or (self is CAUCHY and key == "alpha")


def _t_logpdf(x: Floats, nu: Floats, mu: Floats, sigma: Floats) -> Floats:
    kernel = -(nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu)
    return kernel - np.log(sigma * np.sqrt(nu)) - special.betaln(0.5, nu / 2)


def _half_t_moments(nu: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    mean = 2 * sigma * np.sqrt(nu) / (nu - 1) / special.beta(0.5, nu / 2)
    return mean, sigma**2 * nu / (nu - 2) - mean**2


def _special_case(
    base: Family, name: str, parameters: tuple[str, ...], fill: Callable[..., tuple]
) -> Family:
    """A family that is `base` with some of its parameters held fixed."""

    def at(function: Function) -> Function:
        return lambda x, *p: function(x, *fill(*p))

    return replace(
        base,
        name=name,
        parameters=parameters,
        logpdf=at(base.logpdf),
        cdf=at(base.cdf),
        sf=at(base.sf),
        ppf=at(base.ppf),
        moments=lambda *p: base.moments(*fill(*p)),
        tail=lambda *p: base.tail(*fill(*p)),
        linked=base.linked and (base.linked[0], at(base.linked[1])),
    )


NORMAL = Family(
    "Normal",
    ("mu", "sigma"),
    support=lambda *_: REAL,
    logpdf=lambda x, m, s: -0.5 * (((x - m) / s) ** 2 + LOG_2PI) - np.log(s),
    cdf=lambda x, m, s: special.ndtr((x - m) / s),
    sf=lambda x, m, s: special.ndtr((m - x) / s),
    ppf=lambda q, m, s: m + s * special.ndtri(q),
    moments=lambda m, s: (m, s**2),
)
STUDENT_T = Family(
    "StudentT",
    ("nu", "mu", "sigma"),
    support=lambda *_: REAL,
    logpdf=_t_logpdf,
    cdf=lambda x, nu, m, s: special.stdtr(nu, (x - m) / s),
    sf=lambda x, nu, m, s: special.stdtr(nu, (m - x) / s),
    ppf=lambda q, nu, m, s: m + s * special.stdtrit(nu, q),
    moments=lambda nu, m, s: (m, s**2 * nu / (nu - 2)),
    tail=lambda nu, m, s: nu,
)
BETA = Family(
    "Beta",
    ("alpha", "beta"),
    support=lambda *_: (0.0, 1.0),
    logpdf=lambda x, a, b: (
        special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
    ),
    cdf=lambda x, a, b: special.betainc(a, b, x),
    sf=lambda x, a, b: special.betainc(b, a, 1 - x),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    moments=lambda a, b: (a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))),
    linked=(
        LOGIT,
        lambda z, a, b: a * special.log_expit(z) + b * special.log_expit(-z) - special.betaln(a, b),
    ),
)
GAMMA = Family(
    "Gamma",
    ("alpha", "beta"),
    support=lambda *_: POSITIVE,
    logpdf=lambda x, a, b: special.xlogy(a - 1, x) - b * x + a * np.log(b) - special.gammaln(a),
    cdf=lambda x, a, b: special.gammainc(a, b * x),
    sf=lambda x, a, b: special.gammaincc(a, b * x),
    ppf=lambda q, a, b: special.gammaincinv(a, q) / b,
    moments=lambda a, b: (a / b, a / b**2),
    linked=(LOG, lambda z, a, b: a * (z + np.log(b)) - b * np.exp(z) - special.gammaln(a)),
)
INVERSE_GAMMA = Family(
    "InverseGamma",
    ("alpha", "beta"),
    support=lambda *_: POSITIVE,
    logpdf=lambda x, a, b: a * np.log(b) - special.gammaln(a) - (a + 1) * np.log(x) - b / x,
    cdf=lambda x, a, b: special.gammaincc(a, b / x),
    sf=lambda x, a, b: special.gammainc(a, b / x),
    ppf=lambda q, a, b: b / special.gammainccinv(a, q),
    moments=lambda a, b: (b / (a - 1), b**2 / ((a - 1) ** 2 * (a - 2))),
    tail=lambda a, b: a,
)
HALF_NORMAL = Family(
    "HalfNormal",
    ("sigma",),
    support=lambda *_: POSITIVE,
    logpdf=lambda x, s: np.log(2) + NORMAL.logpdf(x, 0.0, s),
    cdf=lambda x, s: special.erf(x / s / np.sqrt(2)),
    sf=lambda x, s: special.erfc(x / s / np.sqrt(2)),
    ppf=lambda q, s: s * np.sqrt(2) * special.erfinv(q),
    moments=lambda s: (s * np.sqrt(2 / np.pi), s**2 * (1 - 2 / np.pi)),
)
HALF_STUDENT_T = Family(
    "HalfStudentT",
    ("nu", "sigma"),
    support=lambda *_: POSITIVE,
    logpdf=lambda x, nu, s: np.log(2) + _t_logpdf(x, nu, np.zeros(()), s),
    cdf=lambda x, nu, s: special.betainc(0.5, nu / 2, 1 / (1 + nu * (s / x) ** 2)),
    sf=lambda x, nu, s: 2 * special.stdtr(nu, -x / s),
    ppf=lambda q, nu, s: -s * special.stdtrit(nu, (1 - q) / 2),
    moments=_half_t_moments,
    tail=lambda nu, s: nu,
)
UNIFORM = Family(
    "Uniform",
    ("lower", "upper"),
    support=lambda a, b: (float(np.min(a)), float(np.max(b))),
    logpdf=lambda x, a, b: np.where((a <= x) & (x <= b), -np.log(b - a), -np.inf),
    cdf=lambda x, a, b: np.clip((x - a) / (b - a), 0, 1),
    sf=lambda x, a, b: np.clip((b - x) / (b - a), 0, 1),
    ppf=lambda q, a, b: a + q * (b - a),
    moments=lambda a, b: ((a + b) / 2, (b - a) ** 2 / 12),
)
_ONE = np.float64(1)
CAUCHY = _special_case(STUDENT_T, "Cauchy", ("alpha", "beta"), lambda a, b: (_ONE, a, b))
HALF_CAUCHY = _special_case(HALF_STUDENT_T, "HalfCauchy", ("beta",), lambda b: (_ONE, b))
EXPONENTIAL = _special_case(GAMMA, "Exponential", ("lam",), lambda lam: (_ONE, lam))

FLAT = Family("Flat", (), lambda: REAL, np.zeros_like, tail=lambda: -1.0)
HALF_FLAT = Family("HalfFlat", (), lambda: POSITIVE, np.zeros_like, tail=lambda: -1.0)
LOG_FLAT = Family("LogFlat", (), lambda: POSITIVE, lambda x: -np.log(x), tail=lambda: 0.0)

_ALL = (
    *(NORMAL, STUDENT_T, CAUCHY, BETA, GAMMA, INVERSE_GAMMA, EXPONENTIAL, UNIFORM),
    *(HALF_NORMAL, HALF_STUDENT_T, HALF_CAUCHY, FLAT, HALF_FLAT, LOG_FLAT),
)
FAMILIES = MappingProxyType({family.name: family for family in _ALL})


def family_named(name: str) -> Family:
    return FAMILIES[name]
