"""JABBA, SPiCT and Stock Synthesis, whose parameters each take a single distribution."""

import re

import numpy as np

from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.common.number_formats import figure
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.families import GAMMA, NORMAL
from metaprior.priors.distributions.links import LOG, LOGIT
from metaprior.priors.exports.parameters import MASS, PER_YEAR, Parameter, chosen
from metaprior.priors.exports.writing import as_one, comments, heading, number, r_vector

GROWTH = Parameter(
    "r",
    "the intrinsic rate of increase",
    r"intrinsic|population growth|rate of (population )?increase|malthusian|r ?max|r ?m",
    PER_YEAR,
)
CAPACITY = Parameter(
    "K", "the carrying capacity", r"carrying capacity|(unfished|virgin) biomass|^b0$", MASS
)
DEPLETION = r"depletion|b[01]? k"
JABBA = (GROWTH, CAPACITY, Parameter("psi", "the initial depletion", DEPLETION))

SPICT_LOGNORMAL = (
    GROWTH,
    CAPACITY,
    Parameter("bkfrac", "the initial depletion", DEPLETION),
    Parameter("m", "the maximum sustainable yield", r"maximum sustainable yield|^msy", MASS),
    Parameter("n", "the shape of the production curve", r"shape|pella"),
    Parameter("q", "the catchability of an index", r"catchability", None),
    Parameter("qf", "the catchability of effort", r"catchability", None),
    Parameter("alpha", "sdi over sdb"),
    Parameter("beta", "sdc over sdf"),
    Parameter("sdb", "the process error of biomass", r"process (error|noise|sd)", None),
    Parameter("sdf", "the process error of F", r"process (error|noise|sd)", None),
    Parameter("sdm", "the process error of productivity", r"process (error|noise|sd)", None),
    Parameter("sdi", "the observation error of an index", r"observation (error|noise|sd)"),
    Parameter("sdc", "the observation error of catches", r"observation (error|noise|sd)"),
    Parameter("sde", "the observation error of effort", r"observation (error|noise|sd)"),
    Parameter("psi", "the mean reversion of productivity", r"mean reversion", PER_YEAR),
)
SPICT_IN_A_YEAR = (
    Parameter("B", "the biomass in one year", r"^(total |stock |exploitable )?biomass", MASS),
    Parameter("F", "the fishing mortality in one year", r"^fishing mortality", PER_YEAR),
    Parameter("BBmsy", "B over Bmsy in one year", r"b bmsy|relative biomass"),
    Parameter("FFmsy", "F over Fmsy in one year", r"f fmsy|relative fishing mortality"),
)
SPICT_NORMAL = (
    Parameter("BmsyB0", "Bmsy over K", r"bmsy (b0|k)"),
    Parameter("mu", "the coefficient of a covariate of productivity", r"covariate|slope", None),
)
SPICT = SPICT_LOGNORMAL + SPICT_IN_A_YEAR + SPICT_NORMAL
_ABOUT_THE_YEAR = (
    "Then comes the year. SPiCT drops the prior with only a warning if the model has no such time."
)


def jabba(prior: BasePrior, name: str | None) -> list[str]:
    wanted = chosen("JABBA", prior, name, JABBA)
    (mu, sigma), loss = as_one(prior, "LogNormal")
    with np.errstate(over="ignore"):
        median, cv = np.exp(mu), np.sqrt(np.expm1(sigma**2))
    lines = []
    for parameter in wanted:
        spread, said = (sigma, "SD of the log") if parameter is GROWTH else (cv, "CV")
        lines.append(f"{parameter.name}.prior <- {r_vector(median, spread)}  # median, {said}")
    remarks = (
        "For build_jabba, with the distribution 'lnorm'. What JABBA calls the mean is the median.",
        "K is in the units of the catches." if CAPACITY in wanted else "",
        "Keep only your parameter's line." if len(wanted) > 1 else "",
    )
    return [*heading("#", prior, loss, *remarks), *lines]


def spict(prior: BasePrior, name: str | None) -> list[str]:
    stem, _, year = (name or "").partition(":")
    parameter, *others = chosen("SPiCT", prior, _spict_named(stem).name if stem else None, SPICT)
    if others and parameter is not GROWTH:
        names = listed([p.name for p in (parameter, *others)])
        raise MetapriorError(
            f"This prior is for one of SPiCT's {names}. Say which, as in 'spict:{parameter.name}'."
        )
    _require_year(parameter, year)
    normal = parameter in SPICT_NORMAL
    (mean, sd), loss = as_one(prior, "Normal" if normal else "LogNormal")
    key = parameter.name if normal else f"log{parameter.name}"
    remarks = (
        f"This is {parameter.meaning}: the mean and SD of {'its value' if normal else 'its log'}, "
        "and 1 to switch the prior on.",
        _ABOUT_THE_YEAR if year else "",
        "It is in the units of the catches." if parameter.units == MASS else "",
        "For another parameter, export again with its name." if others else "",
    )
    values = (mean, sd, 1, float(year)) if year else (mean, sd, 1)
    return [*heading("#", prior, loss, *remarks), f"inp$priors${key} <- {r_vector(*values)}"]


def _spict_named(name: str) -> Parameter:
    """With SPiCT's `log` or without. Case matters: m is a yield, and M a mortality."""
    by_name = {parameter.name: parameter for parameter in SPICT}
    logs = {f"log{p.name}": p for p in SPICT if p not in SPICT_NORMAL}
    if found := (by_name | logs).get(name):
        return found
    if name.removeprefix("log") == "ngamma":
        raise MetapriorError(
            "SPiCT's logngamma is a Gamma for the log of n, so it rules out every n up to 1. "
            "Export a prior for n itself, as 'spict:n'."
        )
    if name == "M":
        raise MetapriorError("SPiCT has no natural mortality M. Its m is the sustainable yield.")
    raise MetapriorError(f"SPiCT has no prior for {name!r}. {suggestion(name, by_name)}")


def _require_year(parameter: Parameter, year: str) -> None:
    if parameter in SPICT_IN_A_YEAR and not re.fullmatch(r"\d+(\.\d+)?", year):
        raise MetapriorError(
            f"SPiCT's prior for {parameter.name} holds in one year. Say which, as in "
            f"'spict:{parameter.name}:2015'."
        )
    if year and parameter not in SPICT_IN_A_YEAR:
        raise MetapriorError(f"SPiCT's {parameter.name} is the same in every year, so give none.")


def stock_synthesis(prior: BasePrior, name: str | None) -> list[str]:
    link = prior.scale
    if prior.distribution.single(GAMMA):
        kind, centre, sd, loss = 5, prior.mean(), prior.std(), None
        remark = "Type 5 is a Gamma with this mean and SD."
    elif LOGIT.holds(link.support):
        (alpha, beta), loss = as_one(prior, "Beta")
        single = BasePrior("Beta", alpha=alpha, beta=beta)
        kind, centre, sd = 2, single.mean(), single.std()
        remark = "Type 2 is a Beta with this mean and SD between LO and HI: set them to 0 and 1."
    elif link is LOG and not prior.distribution.single(NORMAL):
        kind, ((centre, sd), loss) = 3, as_one(prior, "LogNormal")
        remark = (
            "Type 3 takes the mean and SD of the log, and needs LO above 0. Its penalty has no "
            "Jacobian. This line serves penalised likelihood, and is least at the median, "
            f"{figure(np.exp(centre))}. Read as a density of the parameter, as in MCMC, its median "
            f"would be {figure(np.exp(centre + sd**2))}: there, set PRIOR to "
            f"{number(centre - sd**2)}."
        )
    else:
        kind, ((centre, sd), loss) = 6, as_one(prior, "Normal")
        remark = "Type 6 is a normal with this mean and SD."
    return [
        *heading("#", prior, loss, remark),
        *comments("#", "PRIOR PR_SD PR_type" + (f" for {name}" if name else "")),
        f"{number(centre)} {number(sd)} {kind}",
    ]
