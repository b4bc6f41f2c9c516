"""The joint model in PyMC, on parameters that cannot cross `p11 + p10 = 1`.

Each site has a real z, with `p11 = (1 - p10) * sigmoid(z)`. That gives

    p11 + p10 = (p10 + e^z) / (1 + e^z)
    mu        = e^beta (1 - p10) e^z / (1 + p10 e^z)

Catches pin down `mu`, so the sampler moves `z + beta`, which is nearly `log(mu)` away from the
bound. A variable named `..._step` is a distance from a guess that the survey suggests.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from metaprior.bridge.pieces import WHOLE, Choice, piece, pieces_of
from metaprior.bridge.priors import Tensor, pymc_variable
from metaprior.common.arrays import Floats
from metaprior.edna.priors import BETA_SPREAD, SITE_SD, VAGUE_SD, bounds
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.prior import Prior

type Data = Mapping[str, Tensor]
"""What `sufficient_arrays` gives, as tensors."""


@dataclass(frozen=True)
class Structure:
    """What surveys must share for one compiled model to serve them."""

    family: str
    priors: tuple[tuple[str, Prior], ...]
    flat_mu: bool
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    """Of each array but the tally."""

    @classmethod
    def of(
        cls, family: str, priors: Mapping[str, Prior], flat_mu: bool, arrays: Mapping[str, Floats]
    ) -> "Structure":
        shapes = {name: values.shape for name, values in arrays.items() if name != "tally"}
        return cls(family, tuple(priors.items()), flat_mu, tuple(shapes.items()))

    @property
    def size(self) -> int:
        return sum(prod(shape) for _, shape in self.shapes)

    def unpacked(self, vector: Tensor) -> Data:
        data, start = {}, 0
        for name, shape in self.shapes:
            data[name] = vector[start : start + prod(shape)].reshape(shape)
            start += prod(shape)
        return data | {"tally": vector[start:].reshape((-1, 2))}


def packed(arrays: Mapping[str, Floats]) -> Floats:
    """One vector, since each further `pm.Data` adds half a second to nutpie's compilation."""
    return np.concatenate([values.ravel() for values in arrays.values()])


def pymc_model(structure: Structure, vector: Floats, coords: Mapping[str, Sequence]) -> pm.Model:
    priors = dict(structure.priors)
    with pm.Model(coords=dict(coords)) as joint:
        data = structure.unpacked(pm.Data("survey", vector))
        p10 = _bounded("p10", priors["p10"], usual=0.01)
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
    def totals(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's log expected catch, number of samples and total catch."""
        site, gear, effort, size, total = (cells[row] for row in range(5))
        log_rate = log_mu[site.astype("int64")] + log_q[gear.astype("int64")]
        return log_rate + pt.log(effort), size, total

    log_mean, size, total = totals(data["cells"])
    if structure.family == "poisson":
        pm.Potential("catches", total * log_mean - size * pt.exp(log_mean))
        return
    phi = _bounded("phi", dict(structure.priors)["phi"], usual=1.0)
    log_scale = log_mean - pt.log(phi)
    if structure.family == "negativebinomial":
        pm.Potential("catches", total * log_scale - (total + size * phi) * pt.softplus(log_scale))
        count, times = data["tally"][:, 0], data["tally"][:, 1]
        pm.Potential("choices", times * (pt.gammaln(count + phi) - pt.gammaln(phi)))
        return
    each = -size * (phi * log_scale + pt.gammaln(phi)) - total * pt.exp(-log_scale)
    pm.Potential("catches", each.sum() + phi * data["sum_of_logs"])
    if prod(dict(structure.shapes)["empty_cells"]):
        log_mean, size, _ = totals(data["empty_cells"])
        below = pt.gammainc(phi, data["least_catch"] * phi * pt.exp(-log_mean))
        pm.Potential("empty_catches", size * pt.log(below))


def _bounded(name: str, prior: Prior, usual: float) -> Tensor:
    """A variable with this prior, cut to the values that the parameter can take."""
    low, high = bounds(name, prior)
    # From a large p10 a chain can settle where every detection is false, so it starts low.
    below, within = prior.cdf([low, high])
    start = np.clip(usual, *prior.ppf(below + (within - below) * np.array([0.05, 0.95])))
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
    stand_in = value.type()
    return graph_replace(pm.logp(variable, stand_in), {stand_in: value})
