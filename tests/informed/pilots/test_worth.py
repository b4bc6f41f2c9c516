"""The main study with the pilot and without it."""

import re

import bambi
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from informed.pilots.exact import as_fit, exact_fit, pilot_priors, trees
from scipy import stats

import metaprior as mp
from metaprior.informed.pilots.worth.linear_predictors import linear_predictors
from metaprior.informed.pilots.worth.mortality import annual_mortality
from metaprior.informed.pilots.worth.predictive_scores import auc, scores_of

FORMULA = "y ~ x + z + species"
PILOT, MAIN, VALIDATION = trees(24, 1), trees(60, 2), trees(300, 3)


def exact_value(pilot, **options):
    """The pooled posterior is the exact one for the main study with the pilot's prior."""
    model = mp.informed_model(FORMULA, MAIN, pilot_priors(FORMULA, pilot, tau=0))
    pooled = exact_fit(bambi.Model(FORMULA, pd.concat([pilot, MAIN])), 8000)
    return mp.prior_value(model, pooled, baseline_idata=exact_fit(model, 8000, 1), **options)


def assert_alike(fit, other, names):
    for name in names:
        a, b = (
            f["posterior"][name].transpose(..., "chain", "draw").to_numpy() for f in (fit, other)
        )
        for method, moment in (("mean", np.mean), ("sd", np.std)):
            error = np.hypot(*(array_stats.mcse(x, method=method) for x in (a, b)))
            assert (abs(moment(a, (-1, -2)) - moment(b, (-1, -2))) < 4 * error).all(), (
                name,
                method,
            )


@pytest.mark.sampling
def test_pilot_then_main_is_the_pooled_fit():
    model = mp.informed_model(FORMULA, MAIN, pilot_priors(FORMULA, PILOT, 8000, tau=0))
    fit = model.fit(random_seed=1, progressbar=False)
    pooled = exact_fit(bambi.Model(FORMULA, pd.concat([PILOT, MAIN])), 8000)
    assert_alike(fit, pooled, ["Intercept", "x", "z", "species", "sigma"])


@pytest.mark.sampling
def test_a_robust_prior_sets_a_biased_pilot_aside():
    priors = pilot_priors(FORMULA, trees(24, 1, shift=4), robust=0.2, tau=0)
    model = mp.informed_model(FORMULA, MAIN, priors)
    level = {
        "level": lambda fit: sum(
            fit.posterior[n] * x for n, x in (("Intercept", 1), ("x", 10), ("z", 3))
        )
    }
    value = mp.prior_value(
        model, baseline_idata=exact_fit(model), derived=level, seed=1, progress=False
    )
    row = value.precision.loc["level"]
    assert row["mean with"] == pytest.approx(row["mean without"], abs=row["sd without"] / 2)
    assert value.pilot_weight < 0.001
    assert not value.hurts
    assert "set it aside" in value.verdict


def test_worth_in_subjects_and_money():
    twice = {"twice": lambda fit: 2 * fit.posterior["x"]}
    value = exact_value(MAIN, derived=twice, subject_cost=10, fixed_cost=400)
    # The same rows again halve the variance, and add to sigma's degrees of freedom.
    worth = 60 * (113 / 53 - 1)
    for name in ("Intercept", "species[1]", "twice"):
        row = value.precision.loc[name]
        assert row["worth"] == pytest.approx(worth, abs=4 * row["error"])
        assert row["error"] < 4
        assert (row["money"], row["share"]) == pytest.approx(
            (10 * row["worth"], row["worth"] / 100)
        )
    assert repr(value).startswith("The prior helps.")


def judged(**gains):
    """A prior that gives the slope a gain of 2, and each derived quantity its own."""
    rng = np.random.default_rng(0)
    model = mp.informed_model("y ~ 0 + x", MAIN, {"x": "Normal(0, 9)", "sigma": 1})
    noise = {name: rng.standard_normal(8000) for name in ("x", *gains)}
    narrowed = {name: noise[name] / np.sqrt(gain) for name, gain in ({"x": 2} | gains).items()}
    derived = {name: lambda fit, name=name: fit.posterior[name] for name in gains}
    fits = [as_fit(each) for each in (narrowed, noise)]
    return mp.prior_value(model, fits[0], baseline_idata=fits[1], derived=derived)


@pytest.fixture
def unscored(monkeypatch):
    monkeypatch.setattr(
        "metaprior.informed.pilots.worth.predictive_scores.has_plain_likelihood",
        lambda model: False,
    )


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ({}, r"helps\. .* 60 subjects for x \(Monte Carlo error \d"),
        ({"mortality": 0.99}, "leaves the precision of mortality as it was"),
        ({"mortality": 1.04}, "leaves the precision of mortality as it was"),
        ({"mortality": 1.5}, r"helps\. .* worth 30 subjects for mortality \("),
        ({"mortality": 0.7}, r"hurts\. It leaves mortality less precise"),
        ({"mortality": 1.0, "growth": 1.5}, r"helps in part\. .*growth.* of mortality as it was"),
        ({"mortality": 0.7, "growth": 1.5}, "hurts"),
    ],
)
@pytest.mark.usefixtures("unscored")
def test_the_verdict_follows_the_quantities_asked_about(gains, verdict):
    value = judged(**gains)
    assert re.match(f"The prior {verdict}", value.verdict)
    assert re.search(r"worth +Monte Carlo error", repr(value))


def test_a_biased_pilot_is_said_to_hurt():
    value = exact_value(trees(24, 1, shift=4), validation=VALIDATION)
    assert value.verdict.startswith("The prior hurts.")
    assert value.conflict["conflict"]["all together"]
    assert "less precise" in value.harms[1]
    assert "validation data worse" in value.harms[2]
    assert not exact_value(PILOT, validation=VALIDATION).hurts


def test_the_log_score_is_that_of_students_t():
    model = mp.informed_model("y ~ 1", MAIN)
    y = MAIN["y"]
    expected = stats.t.logpdf(VALIDATION["y"], 59, y.mean(), y.std() * np.sqrt(1 + 1 / 60))
    score = scores_of(model, exact_fit(model), VALIDATION).measures["log score"]
    assert score == pytest.approx(expected.mean(), abs=0.003)


def test_an_ordinary_prior_has_a_conflict_too():
    data = pd.DataFrame({"y": [2.0], "se": [1.0]})
    model = mp.informed_model("est(y, se) ~ 1", data, {"Intercept": mp.Prior("Normal(0, 1)")})
    z = np.random.default_rng(0).standard_normal((2, 8000))
    fits = as_fit({"Intercept": 1 + z[0] / np.sqrt(2)}), as_fit({"Intercept": 2 + z[1]})
    value = mp.prior_value(model, fits[0], baseline_idata=fits[1], subjects=30, validation=data)
    assert value.conflict["p"]["Intercept"] == pytest.approx(2 * stats.norm.sf(2**0.5), abs=0.01)
    assert value.precision["worth"]["Intercept"] == pytest.approx(30, abs=4)
    expected = stats.norm.logpdf(2, 1, 1.5**0.5)
    assert value.scores["with"]["validation", "log score"] == pytest.approx(expected, abs=0.05)


def test_auc_is_the_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    p, y = rng.integers(1, 9, 200) / 10, rng.integers(0, 2, 200)
    u = stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic
    assert auc(p, y, 1 - y) == pytest.approx(u / y.sum() / (200 - y.sum()))


PLOTS = pd.DataFrame({"deaths": [2, 9], "n": [10, 30], "days": [200, 800], "plot": [10, 2]})


@pytest.fixture(scope="module")
def deaths():
    """A hazard of 0.2 a year; twice that in plot 10; an SD of 1 between plots."""
    formula = "p(deaths, n) ~ offset(log(days)) + (1|plot)"
    model, ones = mp.informed_model(formula, PLOTS, link="cloglog"), np.ones(2000)
    effects = np.outer(ones, [0, np.log(2)])
    fit = as_fit(
        {"Intercept": np.log(0.2 / 365.25) * ones, "1|plot": effects, "1|plot_sigma": ones}
    )
    fit["posterior"] = fit["posterior"].to_dataset().rename({"1|plot_dim": "plot__factor_dim"})
    return model, fit


def test_annual_mortality(deaths):
    low, high = 1 - np.exp([-0.2, -0.4])
    np.testing.assert_allclose(annual_mortality(*deaths, {}), low)
    np.testing.assert_allclose(annual_mortality(*deaths, PLOTS[["plot"]])[0, 0], [high, low])
    np.testing.assert_allclose(annual_mortality(*deaths), (10 * high + 30 * low) / 40)
    for at, message in (({"plot": 3}, "no group '3'"), ({"plto": 2}, "Did you mean 'plot'")):
        with pytest.raises(mp.MetapriorError, match=message):
            annual_mortality(*deaths, at)
    for offset, message in (("log(n)", "units of 'n'"), ("n", "log of the interval")):
        model = mp.informed_model(f"p(deaths, n) ~ offset({offset})", PLOTS, link="cloglog")
        with pytest.raises(mp.MetapriorError, match=message):
            annual_mortality(model, deaths[1])


def test_a_new_plot_gets_an_effect_from_the_plots_distribution(deaths):
    row = pd.DataFrame({"deaths": [3], "n": [10], "days": [365.25]})
    new = stats.norm.expect(lambda u: 1 - np.exp(-0.2 * np.exp(u)), lb=-9, ub=9)
    for plot, p, error in ((10, 1 - np.exp(-0.4), 1e-9), (77, new, 0.003)):
        measures = scores_of(*deaths, row.assign(plot=plot)).measures
        assert measures["Brier score"] == pytest.approx(0.3 * (1 - p) ** 2 + 0.7 * p**2, abs=error)


def test_a_new_groups_line_turns_about_the_mean_year():
    table = MAIN.eval("year = 2000 + x")
    model, ones = mp.informed_model("y ~ 1 + (year|species)", table), np.ones(2000)
    sds = {"1|species_sigma": 2 * ones, "year|species_sigma": 0.5 * ones}
    fit = as_fit({"Intercept": 0 * ones} | sds)
    effects = (("chain", "draw", "species__factor_dim"), np.zeros((4, 500, 3)))
    fit["posterior"] = (
        fit["posterior"].to_dataset().assign(dict.fromkeys(["1|species", "year|species"], effects))
    )
    rows = pd.DataFrame({"year": table["year"].mean() + np.array([0, 3]), "species": "new"})
    ((_, values),) = linear_predictors(model.parameters["mu"], fit, rows, np.random.default_rng(0))
    np.testing.assert_allclose(values.std(axis=0), [2, 2.5], rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": VALIDATION.assign(species="d")}, "not present in the original"),
        ({"validation": VALIDATION.assign(x=np.nan)}, "'x' is blank"),
        ({"validation": VALIDATION.drop(columns="y")}, "no column 'y'"),
        ({"fixed_cost": 100}, "needs a subject_cost"),
        ({"derived": {"mean": lambda fit: 1.0}}, "chain and draw"),
        ({"derived": {"none": lambda fit: 0 * fit.posterior["x"]}}, "same in every draw"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mp.MetapriorError, match=message):
        exact_value(PILOT, **options)
