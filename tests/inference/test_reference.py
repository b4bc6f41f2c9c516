"""Fits against dense integration, as confirmed by bayesmeta 3.4 and JAGS 4.3.1."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from metaprior.inference.engines.choice import engine_for
from metaprior.inference.integration.importance import by_importance
from metaprior.inference.integration.peak import find_peak

CASES = json.loads(Path(__file__).with_name("reference_fits.json").read_text())
Q = [0.025, 0.5, 0.975]


def model_of(case):
    return mp.Model(case["formula"], pd.DataFrame(case["data"]), case["priors"])


def miss(found, expected):
    return np.abs(np.subtract(found, expected)).max() / np.ptp(expected)


@pytest.mark.parametrize("name", CASES)
def test_quadrature(name):
    case = CASES[name]
    fit = model_of(case).fit()
    assert fit.method == "quadrature"
    for new in case["new"]:
        error = miss(fit.predict_prior(new["at"]).ppf(Q), new["quantiles"])
        assert error < case["tolerance"]
        assert error < fit.error
    if "tau_quantiles" in case:
        tau = fit.summary().loc["tau", ["2.5%", "50%", "97.5%"]]
        assert miss(tau, case["tau_quantiles"]) < case["tolerance"]
    for column, values in case.get("shrinkage_on_link_scale", {}).items():
        np.testing.assert_allclose(fit.shrinkage("link")[column], values, atol=2e-5)


@pytest.mark.sampling
@pytest.mark.parametrize(
    "name",
    [
        "schools_hn10",
        "bcg_k1_hn05",
        "bcg_ablat_flat",
        "konstantopoulos2011",
        "herring_by_series",
        "as",
        "nielweise2008_poisson",
    ],
)
def test_nuts(name):
    case = CASES[name]
    model = model_of(case)
    fit, link = model.fit("nuts", seed=1, progress=False), model.spec.link
    assert fit.method == "nuts"
    assert fit.error < 0.04
    for new in case["new"]:
        found = link.forward(fit.predict_prior(new["at"]).ppf(Q))
        # The stated error is two standard errors.
        assert miss(found, link.forward(np.array(new["quantiles"]))) < 2 * fit.error


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "log_evidence" in case])
def test_nodes_keep_the_normalising_constant(name):
    found = model_of(CASES[name]).fit().posterior.log_evidence
    assert found == pytest.approx(CASES[name]["log_evidence"], abs=1e-3)


def test_importance_sampling_keeps_it_too():
    spec = model_of(CASES["konstantopoulos2011"]).spec
    found = by_importance(find_peak(spec, engine_for(spec))).log_evidence
    assert found == pytest.approx(CASES["konstantopoulos2011"]["log_evidence"], abs=5e-3)
