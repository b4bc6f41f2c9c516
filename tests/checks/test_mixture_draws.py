"""Under any mixture prior, what is made of draws agrees with quadrature or is refused.

The draws are taken from the exact posterior, and a refit by NUTS is replaced by one by quadrature.
So these tests try the decision to reweight, for many priors, without the sampler's cost.
"""

from dataclasses import replace

import numpy as np
import pytest

import metaprior as mp
from metaprior.inference.basis import Basis
from metaprior.inference.locations import typical_row
from metaprior.inference.nuts import Draws
from metaprior.inference.posterior import Coefficients
from metaprior.inference.reweighting.other_priors import reweighted
from metaprior.inference.true_value import REPORTED, predict
from metaprior.prediction.leave_out import REWEIGHTED, leave_out

DRAWS = 4000


def fitted(table, intercept):
    return mp.Model("est(y, se) ~ 1", table, {"tau": 0.1, "Intercept": intercept}).fit().posterior


def as_draws(posterior, rng):
    nodes, gamma = posterior.draw_points(DRAWS, rng)
    beta = posterior.basis.origin + gamma @ posterior.basis.change.T
    none, cov = np.zeros(DRAWS), np.zeros((DRAWS, 1, 1, 1))
    return replace(
        posterior,
        basis=Basis(np.zeros(1), np.eye(1)),
        nodes=Draws(posterior.sds[nodes], none, idata=None),
        coefficients=Coefficients(none, np.ones((DRAWS, 1)), beta[:, None], cov, sampled=True),
    )


def quantiles(posterior):
    return predict(posterior, typical_row(posterior.spec)).quantiles(REPORTED)[0]


def trial(rng):
    """Studies, a normal prior, and a mixture that holds it."""
    table = {"y": rng.normal(rng.uniform(0, 1.5), 0.3, 8), "se": np.full(8, 0.3)}
    if rng.random() < 0.3:
        table["y"][0], table["se"][0] = 0, 0.02
    first, weight = f"Normal(0, {10 ** rng.uniform(-1.7, 0.5)})", 10 ** rng.uniform(-4, -0.3)
    second = f"Normal({rng.uniform(-1, 2)}, {10 ** rng.uniform(-1.5, 0.5)})"
    return table, first, f"{1 - weight}*{first} + {weight}*{second}"


def test_a_change_to_a_mixture():
    rng, used = np.random.default_rng(0), 0
    for _ in range(80):
        table, single, mixture = trial(rng)
        exact = fitted(table, mixture)
        if carried := reweighted(as_draws(fitted(table, single), rng), exact.spec):
            used += 1
            wanted = quantiles(exact)
            assert quantiles(carried) == pytest.approx(wanted, abs=0.05 * np.ptp(wanted))
    assert 20 < used < 70


def test_studies_left_out_under_a_mixture():
    rng, used = np.random.default_rng(1), 0
    for _ in range(50):
        table, _, mixture = trial(rng)
        posterior = fitted(table, mixture)
        exact = leave_out(posterior, np.arange(8))
        held = leave_out(as_draws(posterior, rng), np.arange(8), nuts_refits=0)
        kept = held.method == REWEIGHTED
        used += kept.sum()
        assert np.isnan(held.log_density[~kept]).all()
        assert held.at_most[kept] == pytest.approx(exact.at_most[kept], abs=0.03)
        errors = np.abs(held.prior - exact.prior).max(axis=1) / np.ptp(exact.prior, axis=1)
        assert (errors[kept] < 0.1).all()
    assert 100 < used < 350


@pytest.mark.sampling
def test_sensitivity_moves_to_a_peak_that_no_draw_reached(monkeypatch):
    # Quadrature can fit this model too, and would otherwise stand in for the draws.
    monkeypatch.setattr("metaprior.checks.sensitivity.quickest", lambda posterior: posterior)
    table = {"y": [1.1, 0.9, 1.2, 0.8, 1.0, 1.05, 0.95, 1.1], "se": 0.3}
    table |= {"a": list("aabbccdd"), "b": list("abababab")}
    priors = {"tau": 0.1, "tau_a": 0.01, "tau_b": 0.01, "Intercept": "Normal(0, 0.02)"}
    mixture = "0.8*Normal(0, 0.02) + 0.2*Normal(1, 0.1)"
    fit = mp.Model("est(y, se) ~ (1|a) + (1|b)", table, priors).fit("nuts", seed=0, progress=False)
    result = fit.sensitivity([{"Intercept": mixture}])
    assert (fit.method, result.driver) == ("nuts", "prior")
    assert result.table["50%"].iloc[1] == pytest.approx(
        quantiles(fitted(table, mixture))[1], abs=0.02
    )
