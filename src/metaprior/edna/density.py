"""The joint model in PyMC, on parameters that cannot cross `p11 + p10 = 1`.

Each site has a real z, with `p11 = (1 - p10) * sigmoid(z)`. That gives

    p11 + p10 = (p10 + e^z) / (1 + e^z)
    mu        = e^beta (1 - p10) e^z / (1 + p10 e^z)

Catches pin down `mu`, so the sampler moves `z + beta`, which is nearly `log(mu)` away from the
bound. A variable named `..._step` is a distance from a guess that the survey suggests.
"""

from math import prod
from types import MappingProxyType

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from metaprior.common.arrays import Floats
from metaprior.edna.catch_families import FAMILIES, Data
from metaprior.edna.priors import BETA_SPREAD, SITE_SD, VAGUE_SD, bounds
from metaprior.edna.sufficient import Coords, Structure
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.distributions.pieces import WHOLE, Choice, piece, pieces_of
from metaprior.priors.exports.pymc_transforms import Tensor
from metaprior.priors.exports.pymc_variables import pymc_variable
from metaprior.priors.prior import Prior

USUAL_VALUES = MappingProxyType({"p10": 0.01, "phi": 1.0})
"""Where chains start. From a large p10 one can settle where every detection is false."""


def pymc_model(structure: Structure, vector: Floats, coords: Coords) -> pm.Model:
    priors = dict(structure.priors)
    with pm.Model(coords=dict(coords)) as joint:
        data = _unpacked(structure, pm.Data("survey", vector))
        p10 = _bounded("p10", priors["p10"])
        beta = _add_alpha(data, priors.get("alpha"), len(coords["coefficient"])) + data["offset"]
        if structure.flat_mu or "mu" in priors:
            z, log_mu = _add_separate_sites(data, priors.get("mu"), p10, beta)
        else:
            z, log_mu = _add_exchangeable_sites(data, p10, beta)
        pm.Deterministic("mu", pt.exp(log_mu), dims="site")

        hits, trials = data["positives"], data["replicates"]
        log_hit = pt.log(p10) + pt.softplus(z - pt.log(p10))
        misses = (trials - hits) * pt.log1p(-p10)
        pm.Potential("pcr", hits * log_hit + misses - trials * pt.softplus(z))

        log_q = pt.zeros(1)
        if others := len(coords["gear"]) - 1:
            step = pm.Flat("log_q_step", shape=others)
            log_q = pt.concatenate([log_q, data["start_log_q"] + step])
            pm.Deterministic("q", pt.exp(log_q), dims="gear")
        _add_catches(data, structure, log_mu, log_q)
    return joint


def _unpacked(structure: Structure, vector: Tensor) -> Data:
    data, start = {}, 0
    for name, shape in structure.shapes:
        data[name] = vector[start : start + prod(shape)].reshape(shape)
        start += prod(shape)
    return data | {"tally": vector[start:].reshape((-1, 2))}


def _add_alpha(data: Data, prior: Prior | None, size: int) -> Tensor:
    """The coefficients and their prior. The result is `x @ alpha` at each site."""
    step = pm.Flat("whitened_step", dims="coefficient")
    whitened = data["start_whitened"] + step
    alpha = (data["unwhitening"] * whitened).sum(axis=1)
    pm.Deterministic("alpha", alpha, dims="coefficient")
    fitted = (data["whitened_covariates"] * whitened).sum(axis=1)
    if prior is not None:
        pm.Potential("alpha_prior", _log_prior(prior, alpha, step, (size,)))
        return fitted
    # The default is a prior on the sites' own values, so the formula's coding cannot matter.
    level = fitted.mean() + data["offset"].mean() - data["log_catch_rate"]
    variance = ((fitted - fitted.mean()) ** 2).mean()
    pm.Potential("alpha_prior", -((level / VAGUE_SD) ** 2 + variance / BETA_SPREAD**2) / 2)
    return fitted


def _log_mu(z: Tensor, p10: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    """log(mu), and the log of its slope in z."""
    log_slope = -pt.softplus(z + pt.log(p10))
    return beta + pt.log1p(-p10) + z + log_slope, log_slope


def _add_exchangeable_sites(data: Data, p10: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    """log(mu) ~ Normal(mean, sd) at every site. The result is z and log(mu)."""
    mean = pm.Deterministic("log_mu_mean", data["start_mean"] + pm.Flat("mean_step"))
    pm.Potential("mean_prior", -(((mean - data["log_catch_rate"]) / VAGUE_SD) ** 2) / 2)
    sd = Prior(SITE_SD).to_pymc("log_mu_sd")
    # Each step is on the scale of a normal guess at its site's posterior. So the sampler meets no
    # funnel, whether the sites are all alike or their own samples pin them down.
    precision = data["information"] + sd**-2
    guess = mean + (data["start_log_mu"] - mean) * data["information"] / precision
    z = guess + pm.Flat("site_step", dims="site") / pt.sqrt(precision) - beta
    log_mu, log_slope = _log_mu(z, p10, beta)
    pm.Potential("mu_prior", -pt.log(sd) - ((log_mu - mean) / sd) ** 2 / 2)
    pm.Potential("jacobian", log_slope - pt.log(precision) / 2)
    return z, log_mu


def _add_separate_sites(
    data: Data, prior: Prior | None, p10: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    """This prior for `mu`, or a flat one, where there are catches; elsewhere a uniform chance."""
    paired, fished = data["paired"], data["fished"].astype("int64")
    z = pm.Flat("site_step", dims="site") + paired * (data["start_log_mu"] - beta)
    log_mu, log_slope = _log_mu(z, p10, beta)
    mu = pt.exp(log_mu[fished])
    pm.Potential(
        "mu_prior",
        -mu / data["flat_reach"] if prior is None else _log_density(prior.distribution, mu),
    )
    uniform = z - 2 * pt.softplus(z)
    pm.Potential("jacobian", paired * (log_mu + log_slope) + (1 - paired) * uniform)
    return z, log_mu


def _add_catches(data: Data, structure: Structure, log_mu: Tensor, log_q: Tensor) -> None:
    data, priors = dict(data), dict(structure.priors)
    for prefix in ("", "empty_"):
        if prod(dict(structure.shapes)[f"{prefix}cells"]):
            site, gear, effort, size, total = (data[f"{prefix}cells"][row] for row in range(5))
            log_mean = log_mu[site.astype("int64")] + log_q[gear.astype("int64")] + pt.log(effort)
            data |= {f"{prefix}log_mean": log_mean, f"{prefix}size": size, f"{prefix}total": total}
    family = FAMILIES[structure.family]
    phi = _bounded("phi", priors["phi"]) if family.has_phi else None
    for name, term in family.potentials(data, phi).items():
        pm.Potential(name, term)


def _bounded(name: str, prior: Prior) -> Tensor:
    """A variable with this prior, cut to the values that the parameter can take."""
    low, high = bounds(name, prior)
    below, within = prior.cdf([low, high])
    bulk = prior.ppf(below + (within - below) * np.array([0.05, 0.95]))
    start = np.clip(USUAL_VALUES[name], *bulk)
    interval = pm.distributions.transforms.Interval(low, high if np.isfinite(high) else None)
    variable = pm.Flat(name, default_transform=interval, initval=start)
    pm.Potential(f"{name}_prior", _log_prior(prior, variable, variable))
    return variable


def _log_prior(prior: Prior, value: Tensor, free: Tensor, shape: tuple[int, ...] = ()) -> Tensor:
    """The log density of `value`, which has this shape and is moved by the variable `free`.

    A mixture that can hide a mode is cut into pieces, and `free` carries the choice among them.
    `bridge.priors.Variable` would start each at its centre, which is unsafe for a wide `p10`.
    """
    masks = pieces_of(prior.distribution, IDENTITY)
    if len(masks) == 1:
        return _log_density(prior.distribution, value)
    weights = np.concatenate([part.weights for part in prior.distribution.parts])
    each = [
        np.log(weights[m].sum()) + _log_density(piece(prior.distribution, m), value) for m in masks
    ]
    index = pytensor.shared(np.full(shape, WHOLE), name=f"{free.name} piece")
    free.tag.choice = Choice(index, len(masks))
    chosen = [
        pt.where(pt.eq(index, k) | pt.eq(index, WHOLE), logs, -np.inf)
        for k, logs in enumerate(each)
    ]
    return pt.logsumexp(pt.stack(chosen), axis=0)


def _log_density(distribution: Distribution, value: Tensor) -> Tensor:
    with pm.Model(model=None):
        variable = pymc_variable("prior", distribution)
    # A mixture's density warns if its argument is a random variable.
    placeholder = value.type()
    return graph_replace(pm.logp(variable, placeholder), {placeholder: value})
