"""The tools on priors that models predict."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metaprior as mp

HERE = Path(__file__).parent
REFERENCES = json.loads((HERE.parent / "inference" / "reference_fits.json").read_text())
FAMILIES = {"identity": ["Normal", "StudentT"], "log": ["LogNormal", "Gamma"], "logit": ["Beta"]}
PRIORS = {"Intercept": "Normal(0, 2)", "tau": "HalfNormal(1)"}


def predicted(events, priors=PRIORS):
    data = pd.DataFrame({"events": events, "n": 30})
    return mp.Model("p(events, n) ~ 1", data, priors=priors).fit().predict_prior()


def reference_fit(name):
    case = REFERENCES[name]
    return mp.Model(case["formula"], pd.DataFrame(case["data"]), priors=case["priors"]).fit()


@pytest.mark.parametrize("name", REFERENCES)
def test_approximations_keep_the_reference_interval(name):
    fit = reference_fit(name)
    for new in REFERENCES[name]["new"]:
        prior, (low, _, high) = fit.predict_prior(at=new["at"]), new["quantiles"]
        for family in FAMILIES[prior.link]:
            short = prior.approximate(family)
            assert short.interval() == pytest.approx((low, high), abs=0.01 * (high - low))


@pytest.mark.parametrize("name", ["as", "nielweise2007_rare", "nielweise2008_poisson"])
def test_a_conjugate_approximation_keeps_the_effective_sample_size(name):
    prior = reference_fit(name).predict_prior()
    exact, short = prior.effective_sample_size(), prior.approximate().effective_sample_size()
    assert short == pytest.approx(exact, rel=0.05)
    assert short.unit == exact.unit


def test_the_spondylitis_arms_are_worth_what_rbest_finds():
    # RBesT 1.9-0 gave 34 to 39 over ten seeds.
    assert 34 < reference_fit("as").predict_prior().effective_sample_size() < 39


@pytest.mark.parametrize("priors", [PRIORS, None])
def test_discordant_arms_have_a_finite_size(priors):
    prior = predicted([2, 18, 0, 2], priors)
    size = prior.effective_sample_size()
    assert 0 < size < 30
    assert "probability scale" in str(size)


def test_the_mean_posterior_elir_of_discordant_arms_is_the_priors_plus_n():
    prior = predicted([2, 18, 0, 2])
    size = prior.effective_sample_size("elir")
    sizes = [prior.update(events=k, n=4).effective_sample_size("elir") for k in range(5)]
    assert prior.predictive(n=4).pmf(np.arange(5)) @ sizes == pytest.approx(size + 4, rel=0.02)


@pytest.mark.parametrize("components", [1, 2, 3])
@pytest.mark.parametrize(("response", "family"), [("rate", "Gamma"), ("p", "Beta")])
def test_too_few_components_are_not_overconfident(response, family, components):
    data = {"events": [0, 0, 3, 40, 1], "size": [100, 2000, 500, 1500, 9000]}
    prior = mp.Model(f"{response}(events, size) ~ 1", data).fit().predict_prior()
    assert np.ptp(prior.cdf(prior.approximate(family, components).interval())) > 0.92
