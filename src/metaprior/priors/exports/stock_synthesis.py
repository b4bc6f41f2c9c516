"""Stock Synthesis, which takes a single distribution."""

import numpy as np

from metaprior.common.number_formats import figure
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.families import GAMMA, NORMAL
from metaprior.priors.distributions.links import LOG, LOGIT
from metaprior.priors.exports.shortening import as_one
from metaprior.priors.exports.writing import comments, heading, number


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
