"""Exact draws for normal regression, so that most tests of a pilot need no sampler."""

import bambi
import numpy as np
import pandas as pd
import xarray as xr

import metaprior as mp


def trees(n, seed, *, species="abc", x=(10, 2), shift=0.0):
    """A study in which y = 1 + 0.5 x + 2 z + the species' effect, with an SD of 1."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(*x, n), "species": np.resize(list(species), n)})
    table["z"] = 0.3 * table["x"] + rng.normal(size=n)
    effects = table["species"].map({"a": 0, "b": 1, "c": -2, "d": 3})
    mean = 1 + shift + 0.5 * table["x"] + 2 * table["z"] + effects
    return table.assign(y=mean + rng.normal(size=n))


def regression(model):
    """The design, and the response less any offset."""
    part = model.parameters["mu"]
    terms = [term for name, term in part.terms.items() if term.kind != "offset" and "|" not in name]
    offset = sum(term.data for term in part.offset_terms.values())
    return terms, np.column_stack([t.data for t in terms]), model.response_term.data - offset


def least_squares(model):
    return np.linalg.lstsq(*regression(model)[1:])[0]


def as_fit(variables):
    """Four chains, from arrays whose first axis runs over the draws."""
    arrays = {
        name: (["chain", "draw", f"{name}_dim"][: v.ndim + 1], v.reshape(4, -1, *v.shape[1:]))
        for name, v in variables.items()
    }
    posterior = xr.Dataset(arrays)
    coords = {dim: range(size) for dim, size in posterior.sizes.items()}
    return xr.DataTree.from_dict({"posterior": posterior.assign_coords(coords)})


def exact_fit(model, draws=2000, seed=0, **more):
    """The posterior under flat priors for the coefficients and for log(sigma)."""
    rng, (terms, x, y) = np.random.default_rng(seed), regression(model)
    best = least_squares(model)
    sigma = np.sqrt(np.sum((y - x @ best) ** 2) / rng.chisquare(len(y) - len(best), draws))
    noise = rng.standard_normal((draws, len(best))) @ np.linalg.pinv(np.linalg.qr(x)[1]).T
    # Centred, so that the draws' mean is the least-squares estimate itself.
    beta = noise * sigma[:, None]
    beta += best - beta.mean(axis=0)
    ends = np.cumsum([term.data.size // len(y) for term in terms])
    pieces = zip(terms, np.split(beta, ends[:-1], axis=1), strict=True)
    variables = {term.name: part if term.coords else part[:, 0] for term, part in pieces}
    return as_fit(variables | {"sigma": sigma} | more)


def pilot_priors(formula, table, draws=2000, **options):
    model = bambi.Model(formula, table, auto_scale=False)
    sds = {f"{name}_sigma": np.random.default_rng(1).gamma(9, 0.1, draws) for name in groups(model)}
    return mp.from_pilot(model, exact_fit(model, draws, **sds), **options)


def groups(model):
    return model.parameters["mu"].group_specific_terms
