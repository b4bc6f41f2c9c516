"""A fit's draws as arrays. A spread is a group SD or a parameter of the family, such as `sigma`."""

from collections.abc import Iterable, Sequence
from typing import Any

import bambi
import numpy as np
import pandas as pd
import xarray as xr

from metaprior.bridge.coordinates import label_of
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.informed.data import parent_of
from metaprior.priors.distributions.links import LOG, LOGIT, Link


def draws_of(idata: xr.DataTree, name: str) -> Floats:
    """(draws, values) of one variable, chain after chain."""
    posterior = idata["posterior"]
    if name not in posterior:
        raise MetapriorError(f"These draws have no {name!r}, so they are not of this model's fit.")
    values = posterior[name].transpose("chain", "draw", ...).to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], -1)


def element_names(variable: xr.DataArray, name: str) -> list[str]:
    """'species[b]', in the order of the values."""
    others = [variable[dim].to_numpy() for dim in variable.dims if dim not in ("chain", "draw")]
    if not others:
        return [name]
    return [f"{name}[{', '.join(map(str, row))}]" for row in pd.MultiIndex.from_product(others)]


def coefficient_draws(model: bambi.Model, terms: Sequence[str], idata: xr.DataTree) -> Floats:
    """`terms` has the term of each coefficient."""
    labels = [label_of(parent_of(model).terms[name]) for name in dict.fromkeys(terms)]
    draws = np.hstack([draws_of(idata, label) for label in labels])
    if draws.shape[1] != len(terms):
        raise MetapriorError(
            "These draws have other levels than the model, so they are not its fit."
        )
    return draws


def spread_draws(model: bambi.Model, keys: Iterable[str], idata: xr.DataTree) -> list[Floats]:
    """Each on the scale on which it is carried."""
    return [spread_link(key).forward(draws_of(idata, spreads_of(model)[key])) for key in keys]


def spreads_of(model: bambi.Model) -> dict[str, str]:
    """The name of each spread's draws, by its key in `priors`."""
    names = {
        name: sd_label(term)
        for name, term in parent_of(model).group_specific_terms.items()
        if isinstance(term.prior.args.get("sigma"), bambi.Prior)
    }
    parameters = sorted(model.marginal_parameters.items())
    return names | {n: label_of(p) for n, p in parameters if isinstance(p.prior, bambi.Prior)}


def sd_label(term: Any) -> str:
    return f"{label_of(term)}_{term.hyperprior_alias.get('sigma', 'sigma')}"


def spread_name(key: str) -> str:
    return f"{key}_sigma" if "|" in key else key


def spread_link(key: str) -> Link:
    """`psi`, the share that is not a structural zero, is the one spread with two bounds."""
    return LOGIT if key == "psi" else LOG
