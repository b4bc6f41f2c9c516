"""The Bambi form of a model: it fits, predicts and cross-validates, and agrees with quadrature."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import metaprior as mp
from metaprior.bridge.sampling import Attempt, until_converged

Q = np.array([0.025, 0.5, 0.975])
STUDIES = pd.DataFrame(
    {
        "y": [1.2, 0.4, 2.1, 1.6, 0.9, 3.0, 1.1, 1.9],
        "se": [0.3, 0.5, 0.4, 0.6, 0.3, 0.5, 0.4, 0.3],
        "some": [0.3, None, 0.4, 0.6, None, 0.5, 0.4, 0.3],
        "events": [3, 0, 12, 7, 4, 15, 5, 9],
        "n": [30, 20, 40, 35, 50, 45, 25, 30],
        "x": [-1.0, -1.5, 0.5, 0.2, -0.5, 1.5, 0.0, 0.8],
        "lab": list("aabbccdd"),
        "year": [1, 2, 3, 1, 2, 3, 1, 2],
    }
)
PRIORS = {"Intercept": "Normal(0, 2)", "tau": "HalfNormal(1)"}


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ 1 + (1|lab)", {}),
        ("logit(est(events / 50 + 0.1, 0.05)) ~ 1", {}),
        ("est(y, some) ~ 0 + x", {}),
        ("est(y, se) ~ 1", {"heterogeneity": "student_t"}),
        ("est(y, se) ~ x", {"priors": {"x": 0.5, "tau": 0.3}}),
        ("p(events, n) ~ x", {}),
        ("p(events, n) ~ 1 + offset(x)", {"link": "cloglog"}),
        ("p(events, n) ~ 1", {"link": "probit", "heterogeneity": "student_t"}),
        ("rate(events, n) ~ 1", {}),
    ],
)
def test_nuts_agrees_with_quadrature(formula, options):
    model, at = mp.Model(formula, STUDIES, **options), {"x": 0.3} if "x" in formula else None
    exact = model.fit("quadrature").predict_prior(at)
    sampled = model.fit("nuts", seed=1, progress=False).predict_prior(at)
    # Two standard errors of a rank, at the least effective sample size that is accepted.
    assert (np.abs(exact.cdf(sampled.ppf(Q)) - Q) < 2 * np.sqrt(Q * (1 - Q) / 400)).all()


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("est(y, se) ~ 1 + (1|lab) + (1|year)", "crossed"),
        ("est(y, se) ~ 1 + (0 + x|lab)", "slopes"),
    ],
)
def test_nuts_matches_the_closed_form_at_fixed_sds(formula, reason):
    """The last row is the new study, in the known lab 'a'."""
    table = pd.concat([STUDIES, pd.DataFrame({"lab": ["a"], "year": [9], "x": [2.0]})])
    same = {c: np.equal.outer(*[table[c].to_numpy()] * 2) for c in ("lab", "year")}
    if reason == "crossed":
        sds, at = {"tau_lab": 0.5, "tau_year": 0.4}, {"lab": "a"}
        cov = 0.25 * same["lab"] + 0.16 * same["year"]
    else:
        sds, at = {"tau_x|lab": 0.5}, {"lab": "a", "x": 2.0}
        cov = 0.25 * same["lab"] * np.outer(table["x"], table["x"])
    cov = cov + 4 + np.diag(np.append(STUDIES["se"] ** 2, 0) + 0.09)
    gain = np.linalg.solve(cov[:-1, :-1], cov[:-1, -1])
    exact = stats.norm(gain @ STUDIES["y"], np.sqrt(cov[-1, -1] - gain @ cov[:-1, -1]))

    fit = mp.Model(formula, STUDIES, PRIORS | sds | {"tau": 0.3}).fit("nuts", 1, progress=False)
    assert fit.method == "nuts"
    assert fit.predict_prior(at).ppf(Q) == pytest.approx(exact.ppf(Q), abs=0.12 * exact.std())


@pytest.mark.sampling
def test_nuts_finds_both_modes_of_a_sharp_mixture_in_conflict():
    priors = {"Intercept": "0.8*Normal(0, 0.02) + 0.2*Normal(0, 2)", "tau": 0}
    model = mp.Model("est(y, se) ~ 1", {"y": [0.9], "se": [0.3]}, priors)
    assert model.fit().summary().loc["Intercept", "mean"] == pytest.approx(0.660, abs=5e-4)
    sampled = model.fit("nuts", seed=1, progress=False).summary()
    assert sampled.loc["Intercept", "mean"] == pytest.approx(0.660, abs=0.04)


def test_the_cloglog_likelihood_keeps_its_slope_where_the_probability_rounds_to_one():
    priors = {"Intercept": "Flat", "tau": 0}
    model = mp.Model("p(events, n) ~ 1", {"events": [1], "n": [3]}, priors, "cloglog").to_bambi()
    model.build()
    logp = model.backend.model.compile_logp()
    assert logp({"Intercept": 5.0}) == pytest.approx(np.log(3) - 2 * np.exp(5))


@pytest.mark.sampling
def test_counts_in_groups_of_negligible_spread_match_counts_alone():
    grouped = mp.Model("p(events, n) ~ 1 + (1|lab)", STUDIES, PRIORS | {"tau_lab": 0.001})
    fit = grouped.fit("nuts", seed=1, progress=False)
    alone = mp.Model("p(events, n) ~ 1", STUDIES, PRIORS).fit()
    assert alone.predict_prior().cdf(fit.predict_prior().ppf(Q)) == pytest.approx(Q, abs=0.02)
    assert fit.shrinkage()["50%"].to_numpy() == pytest.approx(alone.shrinkage()["50%"], abs=0.01)


@pytest.mark.sampling
@pytest.mark.parametrize("rows", [8, 1])
def test_users_fit_predict_and_cross_validate_the_bambi_model(rows):
    table = STUDIES[:rows]
    model = mp.Model("est(y, se) ~ 1", table, PRIORS).to_bambi()
    idata = model.fit(draws=500, tune=500, chains=2, random_seed=1, progressbar=False)
    mu, tau = (idata["posterior"][name].to_numpy()[..., None] for name in ("Intercept", "tau"))

    model.compute_log_likelihood(idata)
    expected = stats.norm(mu, np.hypot(tau, table["se"].to_numpy())).logpdf(table["y"])
    np.testing.assert_allclose(idata["log_likelihood"]["reported"], expected)
    if rows > 1:
        assert az.loo(idata).elpd < expected.mean(axis=(0, 1)).sum()

    model.predict(idata, kind="response", data=pd.DataFrame({"se": [30.0]}), random_seed=1)
    assert idata["posterior_predictive"]["reported"].std() == pytest.approx(30, rel=0.1)


def test_a_fit_that_has_not_converged_is_tried_again_and_then_refused():
    def run(attempt):
        draws = np.random.default_rng(1).normal(size=(4, attempt.draws))
        return xr.DataTree.from_dict({"posterior": xr.Dataset({"x": (("chain", "draw"), draws)})})

    short = Attempt(0.8, tune=50, draws=20)
    idata = until_converged(run, (short, Attempt(0.8, 300, 1000)))
    assert idata["posterior"].sizes["draw"] == 1000
    with pytest.raises(mp.ConvergenceError, match="draws are effective"):
        until_converged(run, (short,))


def test_quadrature_refuses_what_it_does_not_cover():
    with pytest.raises(mp.MetapriorError, match="Student-t"):
        mp.Model("y ~ (1|lab) + (1|year)", STUDIES, heterogeneity="student_t").fit("quadrature")
