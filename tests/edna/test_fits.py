from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest

import metaprior as mp

pytestmark = pytest.mark.sampling

MU = np.geomspace(0.02, 20, 16)
TRUTH = pd.Series({"p10": 0.02, "phi": 1.5, "alpha[Intercept]": 1, "q[trap]": 0.5})


@pytest.fixture(scope="module")
def fit():
    catches, pcr = mp.edna.simulate(
        MU, phi=1.5, q={"net": 1, "trap": 0.5}, traditional=40, edna=20, seed=0
    )
    return mp.edna.joint_model(catches[catches["site"] != 9], pcr).fit(1, progress=False)


def test_known_values_are_recovered(fit):
    summary, rates = fit.summary(), fit.catch_rates()
    assert list(summary) == ["mean", "sd", "2.5%", "50%", "97.5%"]
    assert list(summary.index) == list(TRUTH.index)
    assert ((summary["mean"] - TRUTH).abs() < 3 * summary["sd"]).all()
    errors = np.log(rates["50%"] / MU) / np.log(fit.draws("mu")).std(axis=0)
    assert (errors.abs() < 3).all()
    assert fit.divergences == 0


def test_loo_agrees_with_arviz_and_prefers_the_true_family(fit):
    fit = replace(fit, idata=fit.idata.isel(draw=slice(250)))
    # The same draws under a Poisson likelihood: overdispersed catches must fit it worse.
    poisson = mp.edna.JointFit(replace(fit.model, family="poisson"), fit.idata)
    table = mp.edna.compare([poisson, fit])
    loo = az.loo(fit.to_arviz(), reff=1.0)
    assert list(table.index) == ["negativebinomial", "poisson"]
    assert table.iloc[0][["elpd", "se"]].tolist() == pytest.approx([loo.elpd, loo.se])
    assert table["elpd_diff"].iloc[1] < -4 * table["dse"].iloc[1]


def test_a_distant_prior_is_fitted_again(fit):
    priors = {"near": "Beta(1, 40)", "far": "Beta(2000, 8000)"}
    table = fit.sensitivity(p10=priors, seed=1, progress=False).table.xs("p10", level=1)
    assert table["method"].tolist() == ["fitted", "reweighted", "refitted"]
    # 10,000 controls outweigh the 960 replicates of the survey.
    assert table.loc["p10 ~ far", "mean"] == pytest.approx(0.2, abs=0.01)


def test_few_samples_at_a_site_are_fitted_unless_mu_is_flat():
    survey = mp.edna.simulate(np.geomspace(0.2, 10, 20), phi=0.7, traditional=2, seed=1)
    level = mp.edna.joint_model(*survey).fit(1, progress=False).summary().loc["alpha[Intercept]"]
    assert level["2.5%"] < 1 < level["97.5%"] < 2.5
    with pytest.raises(mp.ConvergenceError, match="Leave out mu='Flat'"):
        mp.edna.joint_model(*survey, mu="Flat").fit(1, progress=False)


def test_a_second_survey_gets_its_own_result_from_the_same_compiled_model(fit):
    catches, pcr = mp.edna.simulate(MU, beta=-1, q={"a": 1, "b": 2}, traditional=40, seed=1)
    catches, pcr = (table.assign(site=table["site"] + 100) for table in (catches, pcr))
    other = mp.edna.joint_model(catches[catches["site"] != 109], pcr).fit(1, progress=False)
    found = other.summary().loc[["alpha[Intercept]", "q[b]"]]
    assert ((found["mean"] - [-1, 2]).abs() < 3 * found["sd"]).all()
    assert other.idata["posterior"]["site"].to_numpy()[0] == "101"
    assert fit.model.fit(1, progress=False).summary().equals(fit.summary())


def test_mixture_priors_give_each_mode_its_weight():
    """The references are 24,000 draws under Beta(1, 20) and Normal(0, 10), reweighted."""
    model = mp.edna.joint_model(
        *mp.edna.simulate(MU, phi=1.5, traditional=20, edna=20, seed=3),
        p10="0.8*Beta(100, 19900) + 0.2*Beta(100, 3900)",
        phi="Gamma(1, 0.2)",
        alpha="0.8*Normal(0, 0.02) + 0.2*Normal(1, 0.2)",
    )
    summary = model.fit(1, progress=False).summary()[["mean", "sd"]]
    # The modes of p10, at 0.005 and 0.025, have about equal weights.
    assert summary.loc["p10"].tolist() == pytest.approx([0.0166, 0.0100], abs=0.001)
    assert summary.loc["alpha[Intercept]"].tolist() == pytest.approx([1.126, 0.113], abs=0.015)


def test_green_crab_matches_ednajoint(outside_data):
    """Keller et al. (2022); the means and SDs that eDNAjoint publishes."""
    names = ("count", "pcr_k", "pcr_n", "count_type")
    files = [outside_data / "edna" / f"green_crab_data_{name}.csv" for name in names]
    tables = mp.edna.from_matrices(*files)
    model = mp.edna.joint_model(**tables, p10="LogNormal(-3.368, 0.804)", mu="Flat")
    summary = model.fit(1, progress=False).summary()
    mean, sd = np.array([[0.018, 0.914, 1.273, 0.780], [0.010, 0.129, 0.252, 0.101]])
    assert (abs(summary["mean"] - mean) < 0.1 * sd).all()
    assert summary["sd"].tolist() == pytest.approx(sd, rel=0.1)
