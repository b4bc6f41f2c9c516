"""Correlated studies against dense integration, as confirmed by JAGS 4.3.1 and other samplers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metaprior as mp

CASES = json.loads(Path(__file__).with_name("correlated_fits.json").read_text())
Q = [0.025, 0.5, 0.975]
REFERENCE_ERROR = {"hasselblad1998_network": 3e-3}
"""That one comes from JAGS alone. The others are given to about five digits."""


def model_of(case):
    return mp.Model(
        case["formula"], pd.DataFrame(case["data"]), case["priors"], tree=case.get("tree")
    )


def misses(fit, case):
    link = fit.model.spec.link
    for new in case["new"]:
        expected = link.forward(np.array(new["quantiles"]))
        found = link.forward(fit.predict_prior(new["at"]).ppf(Q))
        yield np.abs(found - expected).max() / np.ptp(expected)


@pytest.mark.parametrize("name", CASES)
def test_quadrature(name):
    fit = model_of(CASES[name]).fit("quadrature")
    errors = list(misses(fit, CASES[name]))
    assert max(errors) < CASES[name]["tolerance"]
    assert errors[0] < fit.error + REFERENCE_ERROR.get(name, 2e-5)


@pytest.mark.sampling
@pytest.mark.parametrize("name", ["shared_controls", "rare_counts_levels"])
def test_the_bambi_form_agrees(name):
    model = model_of(CASES[name])
    sampled, exact = model.fit("nuts", seed=1, progress=False), model.fit("quadrature")
    assert max(misses(sampled, CASES[name])) < 0.04
    ours, theirs = exact.shrinkage("link"), sampled.shrinkage("link")
    assert (np.abs(theirs["mean"] - ours["mean"]) / ours["sd"]).max() < 0.2
    assert theirs["sd"].to_numpy() == pytest.approx(ours["sd"].to_numpy(), rel=0.15)
