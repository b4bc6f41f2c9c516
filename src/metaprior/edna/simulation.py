"""Surveys drawn from the joint model, to try it out and to test it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arguments import numbers, positive, share, whole
from metaprior.common.arrays import Seed
from metaprior.common.errors import MetapriorError
from metaprior.edna.catch_families import FAMILIES, family_named

MOST_AT_A_SITE = 10_000


def simulate(
    mu: ArrayLike,
    *,
    beta: ArrayLike = 1.0,
    p10: float = 0.02,
    family: str = "negativebinomial",
    phi: float = 1.0,
    q: Mapping[str, float] | None = None,
    traditional: int = 20,
    edna: int = 5,
    replicates: int = 3,
    seed: Seed = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `catches` and `pcr` of a survey with known values, at sites numbered from 1.

    Args:
        mu: The expected catch at each site.
        beta: `x @ alpha`, for all sites or for each.
        p10: The chance of a false positive in one replicate.
        family: As in `joint_model`.
        phi: The overdispersion, or the gamma's shape.
        q: Each gear's catch relative to `mu`, by name; one gear by default.
        traditional: The samples of each gear at each site.
        edna: The water samples at each site.
        replicates: The PCR replicates of each water sample.
        seed: For the random numbers.

    Examples:
        >>> catches, pcr = mp.edna.simulate([0.1, 1, 10], traditional=4, seed=0)
        >>> len(catches), list(pcr)
        (12, ['site', 'positives', 'replicates'])
    """
    rng, gears = np.random.default_rng(seed), q or {"traditional": 1.0}
    rates, betas = np.array([positive("mu", rate) for rate in numbers(mu).ravel()]), numbers(beta)
    if betas.shape not in ((), rates.shape):
        raise MetapriorError(f"Give one beta, or one for each of the {len(rates)} sites.")
    sites = np.arange(1, len(rates) + 1)
    samples = [sites, list(gears), range(whole("traditional", traditional, 1, MOST_AT_A_SITE))]
    catches = pd.MultiIndex.from_product(samples).droplevel(2).to_frame(False, ["site", "gear"])
    scales = catches["gear"].map({gear: positive("q", value) for gear, value in gears.items()})
    mean = rates[catches["site"] - 1] * scales.to_numpy()
    catch = FAMILIES[family_named(family)].distribution(mean, positive("phi", phi))
    catches["count"] = catch.rvs(len(mean), random_state=rng)

    p = np.minimum(rates / (rates + np.exp(betas)) + share("p10", p10), 1)
    pcr = pd.DataFrame({"site": sites.repeat(whole("edna", edna, 1, MOST_AT_A_SITE))})
    pcr["positives"] = rng.binomial(whole("replicates", replicates, 1), p[pcr["site"] - 1])
    return catches, pcr.assign(replicates=replicates)
