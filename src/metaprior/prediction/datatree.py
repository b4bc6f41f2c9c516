"""A posterior as draws, in the form that ArviZ reads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from arviz_base import from_dict

from metaprior.common.arrays import Floats, slices
from metaprior.formula.observations.row_fit import RowFit
from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import variable_name
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.locations import NEW, Locations, own_rows
from metaprior.inference.posterior import Posterior
from metaprior.prediction.shrinkage import log_true_value
from metaprior.priors.distributions.families import STUDENT_T

CHAINS = 4
DRAWS = 1000
PROPOSAL_NU, STEPS = 5.0, 6
"""Most proposals are accepted, so few steps forget the normal that they start from."""


def datatree(posterior: Posterior, ids: Sequence[str], rng: np.random.Generator) -> xr.DataTree:
    """The log likelihood has each row's true value integrated out, which keeps LOO stable."""
    spec = posterior.spec
    posterior, nodes, gamma = posterior.nodes.draws(posterior, CHAINS * DRAWS, rng)
    beta, sds = posterior.basis.origin + gamma @ posterior.basis.change.T, posterior.sds[nodes]
    theta, log_likelihood = np.empty((2, len(nodes), spec.rows))
    rows, constant = _rows_and_errors(spec), spec.response.log_constant
    for part in slices(len(nodes), spec.rows):
        drawn = posterior.draw_locations(nodes[part], gamma[part], rows, rng)
        eta, true = drawn[:, : spec.rows], drawn[:, -spec.rows :]
        fit = RowFit(*(f[:, 0] for f in fit_rows(spec, eta[:, None], sds[part], moments=True)))
        theta[part] = _thetas(spec, eta, sds[part], fit, rng) + (true - eta)
        log_likelihood[part] = fit.log_marginal + constant

    priors = spec.hyperparameters
    values = dict(zip(priors, np.hstack([beta, sds]).T, strict=True))
    prior_of = dict(zip(priors, np.hstack([beta @ spec.prior_rows.T, sds]).T, strict=True))
    free = {key: prior for key, prior in priors.items() if prior.fixed is None}
    groups = {
        "posterior": {key: values[key] for key in free} | {"theta": theta},
        "log_likelihood": {"y": log_likelihood},
        "log_prior": {
            k: prior.logpdf(prior_of[k]) for k, prior in free.items() if prior.distribution
        },
    }
    shaped = {
        group: {variable_name(k): v.reshape(CHAINS, -1, *v.shape[1:]) for k, v in found.items()}
        for group, found in groups.items()
    }
    tree = from_dict(
        shaped | {"observed_data": {"y": spec.response.observed[0]}},
        coords={"study": list(ids)},
        dims={"theta": ["study"], "y": ["study"]},
    )
    if (record := posterior.nodes.sampler_record()) is not None:
        tree["sample_stats"] = record
    return tree


def _rows_and_errors(spec: Specification) -> Locations:
    """The rows with their shared errors; and then, if there are any, once more without."""
    rows = own_rows(spec, errors=True)
    if not spec.response.shared:
        return rows
    twice = rows[np.tile(np.arange(spec.rows), 2)]
    return replace(
        twice, known=(*twice.known[:-1], np.append(rows.known[-1], np.full(spec.rows, NEW)))
    )


def _thetas(
    spec: Specification, eta: Floats, sds: Floats, fit: RowFit, rng: np.random.Generator
) -> Floats:
    """A draw from the normal with the right moments, then Metropolis steps if that is not exact."""
    mean, sd, tau = eta + fit.mean, np.sqrt(fit.variance), spec.tau(sds)[:, None]
    z = rng.standard_normal(eta.shape)

    def log_ratio(z: Floats) -> Floats:
        theta = mean + sd * z
        target = log_true_value(spec, theta, eta, tau)
        target += spec.response.log_likelihood(theta, spec.sigma(sds))
        return target - STUDENT_T.logpdf(z, PROPOSAL_NU, 0.0, 1.0)

    if not spec.gaussian:
        with np.errstate(all="ignore"):
            current = log_ratio(z)
            for _ in range(STEPS):
                proposed = log_ratio(other := rng.standard_t(PROPOSAL_NU, eta.shape))
                accept = -rng.standard_exponential(eta.shape) < proposed - current
                z, current = np.where(accept, other, z), np.where(accept, proposed, current)
    return mean + sd * z
