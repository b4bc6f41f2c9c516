"""A fit's draws as arrays. A spread is a group SD or a parameter of the family, such as `sigma`."""

from collections.abc import Iterable, Sequence
from typing import Any

import bambi
import numpy as np
import pandas as pd
import xarray as xr

from metaprior.bridge.coordinates import label_of
from metaprior.bridge.sampling import convergence
from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.informed.data import outcomes, parent_of
from metaprior.priors.distributions.links import LOG, LOGIT, Link

_MOST_CONDITION = 1e14  # Past this, a covariance keeps under two digits in some direction.


def pilot_draws(
    model: bambi.Model, design: DesignMatrix, idata: xr.DataTree, *, sds: bool
) -> tuple[tuple[str, ...], Floats]:
    """The spreads that can be carried, and the draws of the coefficients and then of those."""
    coefficients = coefficient_draws(model, design.terms, idata)
    _require_trusted(model, idata)
    names = spreads_of(model) if sds else {}
    found = {key: draws_of(idata, name) for key, name in names.items()}
    spreads = tuple(key for key, draws in found.items() if draws.shape[1] == 1 and np.ptp(draws))
    draws = np.hstack([coefficients, *spread_draws(model, spreads, idata)])
    if (fixed := np.ptp(coefficients, axis=0) == 0).any():
        name = design.columns[fixed.argmax()]
        raise MetapriorError(f"The pilot holds {name} fixed. Write it as an offset.")
    if np.linalg.cond(np.atleast_2d(np.corrcoef(draws.T))) > _MOST_CONDITION:
        raise MetapriorError(
            "The pilot's coefficients go together too closely to be carried, as with powers of a "
            "calendar year. Fit the pilot with scale(...) or poly(...) of such a moderator."
        )
    return spreads, draws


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


def _require_trusted(model: bambi.Model, idata: xr.DataTree) -> None:
    if "observed_data" in idata.children:
        seen = next(iter(idata["observed_data"].to_dataset().values())).to_numpy().ravel()
        if not np.array_equal(seen, outcomes(model)[0]):
            raise MetapriorError("These draws were fitted to other data than this model has.")
    one_chain = idata["posterior"].sizes["chain"] < 2
    faults = ["one chain cannot show that it has"] if one_chain else convergence(idata).faults
    if faults:
        raise ConvergenceError(
            f"The pilot's fit has not converged: {'; '.join(faults)}. Fit it again with "
            "model.fit(draws=2000, chains=4, nuts={'target_accept': 0.95}), or build it with "
            "mp.informed_model, whose fit() tries safer settings by itself."
        )
