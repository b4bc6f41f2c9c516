"""Small inputs whose answers can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metaprior as mp

Q = [0.025, 0.5, 0.975]
THREE = pd.DataFrame({"y": [15.0, 16, 18], "se": 1.0})


def prior_of(formula, data, priors=None, at=None, **options):
    return (
        mp.Model(formula, pd.DataFrame(data), priors, **options).fit("quadrature").predict_prior(at)
    )


def test_pooled_mean_new_study_and_its_data_are_kept_apart():
    fit = mp.Model("est(y, se) ~ 1", THREE, {"tau": 2}).fit()
    assert fit.summary().loc["Intercept", ["mean", "sd"]].tolist() == pytest.approx(
        [49 / 3, (5 / 3) ** 0.5]
    )
    assert fit.predict_prior().std() == pytest.approx((17 / 3) ** 0.5)
    assert fit.predict_prior().predictive(se=1).std() == pytest.approx((20 / 3) ** 0.5)
    assert fit.shrinkage()["mean"].tolist() == pytest.approx(0.8 * THREE.y + 0.2 * 49 / 3)


@pytest.mark.parametrize(
    "left",
    [
        "est(`Lm (cm)`, se)",
        "est(Y, SE)",
        "est(y, 1)",
        "est(y, 1e0)",
        "est(y, se=se)",
        "est(y, var=1)",
        "est(y, sqrt(n) / 2)",
        "est(y, sd=2, n=n)",
        "est(y, lower=low, upper=high)",
        "est(y, lower=y - 1, upper=y + 1, level=0.682689492137)",
    ],
)
def test_every_spelling_of_one_error_gives_one_prior(left):
    z = stats.norm.ppf(0.975)
    data = THREE.assign(**{"Lm (cm)": THREE.y, "n": 4, "low": THREE.y - z, "high": THREE.y + z})
    expected = stats.norm(49 / 3, (17 / 3) ** 0.5).ppf(Q)
    assert prior_of(f"{left} ~ 1", data, {"tau": 2}).ppf(Q) == pytest.approx(expected)


def test_errors_go_to_the_log_scale():
    data = pd.DataFrame({"y": [2.0], "a": 0.5, "b": 8, "se": 0.5})
    bounds = mp.Model("log(est(y, lower=a, upper=b)) ~ 1", data).fit().shrinkage("link")
    assert bounds["se"].item() == pytest.approx(0.7073, abs=1e-4)
    assert mp.Model("log(est(y, se)) ~ 1", data).fit().shrinkage("link")["se"].item() == 0.25


@pytest.mark.parametrize("values", [[3.0, 5.0], [15.0, 16, 18, 12.5, 14]])
def test_values_alone_give_the_t_prediction_interval(values):
    k = len(values)
    expected = stats.t(k - 1, np.mean(values), np.std(values, ddof=1) * (1 + 1 / k) ** 0.5)
    assert prior_of("y ~ 1", {"y": values}).ppf(Q) == pytest.approx(expected.ppf(Q), rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("est(y, se) ~ 1", {"y": [15.0], "se": [1.0]}),
        ("est(y, se) ~ 1", {"y": [15.0] * 3, "se": 1.0}),
        ("log(y) ~ 1", {"y": [15.0]}),
        ("log(y) ~ 1", {"y": [15.0] * 3}),
    ],
)
def test_one_value_gives_a_proper_prior_and_says_what_drives_it(formula, data):
    prior = prior_of(formula, data)
    low, median, high = prior.ppf(Q)
    assert median == pytest.approx(15)
    assert 1 < high - low < 100
    assert any("drives the width" in note for note in prior.notes)


@pytest.mark.parametrize("values", [[15.0], [15.0] * 3])
def test_with_nothing_to_give_a_scale_the_error_says_what_to_pass(values):
    with pytest.raises(mp.MetapriorError, match=r"priors=\{'tau'"):
        prior_of("y ~ 1", {"y": values})
    assert np.ptp(prior_of("y ~ 1", {"y": values}, {"tau": "HalfNormal(2)"}).interval()) > 0.1


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_errors_nine_orders_apart(factor, shift):
    data = pd.DataFrame({"y": [1.0, 3.0], "se": [1e-6, 1e3]})
    base = prior_of("est(y, se) ~ 1", data).ppf(Q)
    assert base[1] == pytest.approx(1, abs=1e-4)
    moved = prior_of("est(y, se) ~ 1", {"y": data.y * factor + shift, "se": data.se * factor})
    assert (moved.ppf(Q) - shift) / factor == pytest.approx(base, abs=1e-5)


def test_each_new_level_adds_its_variance():
    data = pd.DataFrame({"y": [10.0, 12, 20, 23], "species": list("aabb")})
    fit = mp.Model("y ~ 1 + (1|species)", data, {"tau_species": 3, "tau": 4}).fit()
    pooled = fit.summary().loc["Intercept", "sd"] ** 2
    assert pooled == pytest.approx((9 + 8) / 2)
    assert fit.predict_prior().var() == pytest.approx(pooled + 25)
    shrink = 8 / 17
    assert fit.predict_prior({"species": "a"}).var() == pytest.approx(
        9 * shrink + shrink**2 * pooled + 16
    )


def test_two_studies_under_a_half_cauchy_have_an_infinite_sd():
    fit = mp.Model("est(y, se) ~ 1", THREE[:2], {"tau": "HalfCauchy(1)"}).fit()
    assert fit.predict_prior().std() == np.inf
    assert fit.predict_prior().mean() == pytest.approx(15.5)
    assert fit.summary()["sd"].tolist() == [np.inf, np.inf]
    assert np.isfinite(prior_of("est(y, se) ~ 1", THREE, {"tau": "HalfCauchy(1)"}).std())


def test_a_heavy_tail_on_the_log_scale_has_no_mean():
    assert prior_of("log(y) ~ 1", THREE).mean() == np.inf
    assert prior_of("log(y) ~ 1", THREE, {"tau": "HalfNormal(0.1)"}).mean() == pytest.approx(
        16.4, abs=0.1
    )


@pytest.mark.parametrize(
    "sea", ["Baltic", "North Sea", "Celtic Seas", "Nordic Seas", "Northwest Atlantic"]
)
def test_every_sea_has_a_proper_prior_under_the_same_keys(sea):
    data = mp.Registry().studies("herring-lm", where={"sea": sea}, revision=1)
    for priors in (
        {},
        {"tau_series": "HalfNormal(0.3)"},
        dict.fromkeys(["tau", "tau_series"], "HalfNormal(0.3)"),
    ):
        fit = mp.Model("log(lm) ~ 1 + (1|series)", data, priors).fit("quadrature")
        low, high = fit.predict_prior().interval()
        assert 8 < low < data.lm.median() < high < 50
        assert fit.error < 1e-3
        assert any("rounding error: 0.1 " in note for note in fit.notes) == (sea == "North Sea")


def test_a_group_for_each_row_is_tau():
    data = THREE.assign(study=list("abc"))
    plain = prior_of("est(y, se) ~ 1", data, {"tau": "HalfNormal(2)"}).ppf(Q)
    merged = "est(y, se) ~ 1 + (1|study)"
    assert prior_of(merged, data, {"tau_study": "HalfNormal(2)"}).ppf(Q) == pytest.approx(plain)
    both = prior_of(merged, data, {"tau_study": 3, "tau": 4})
    assert both.ppf(Q) == pytest.approx(prior_of("est(y, se) ~ 1", data, {"tau": 5}).ppf(Q))


def test_a_blank_error_is_modelled_and_the_row_is_kept():
    fit = mp.Model("est(y, se) ~ 1", THREE.assign(se=[1, np.nan, 1])).fit("quadrature")
    assert len(fit.shrinkage()) == 3
    assert 0.7 < fit.shrinkage()["se"].iloc[1] < 1.5
    assert any(note.startswith("1 of 3 rows gave no error") for note in fit.notes)
    known = prior_of("est(y, se) ~ 1", THREE.assign(se=[1, 3, 1]), {"tau": 2})
    fixed = prior_of("est(y, se) ~ 1", THREE.assign(se=[1, np.nan, 1]), {"tau": 2, "sigma": 3})
    assert fixed.ppf(Q) == pytest.approx(known.ppf(Q))


def test_sample_sizes_alone_set_the_ratio_of_the_variances():
    se = mp.Model("est(y, n=n) ~ 1", THREE.assign(n=[10, 1000, 50])).fit().shrinkage()["se"]
    assert (se.iloc[0] / se.iloc[1]) ** 2 == pytest.approx(100)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("logit(est(y, se)) ~ 1", {"y": [0.9, 0.95, 0.99], "se": 0.03}),
        ("p(events, n) ~ 1", {"events": [0, 0, 0], "n": 30}),
        ("p(events, n) ~ 1", {"events": [30], "n": 30}),
    ],
)
def test_a_proportion_has_no_mass_outside_its_range(formula, data):
    prior = prior_of(formula, data)
    assert prior.cdf([0, 1]) == pytest.approx([0, 1], abs=1e-12)
    assert 0 < prior.ppf(0.001) < prior.ppf(0.9) < 1


@pytest.mark.parametrize(
    ("formula", "data", "seen"),
    [
        (
            "est(y, se) ~ 1",
            {"y": [15.0, 16, 18, 21], "se": [1, 1, 1, 2.0]},
            {"estimate": 21, "se": 2},
        ),
        (
            "log(est(y, se)) ~ 1",
            {"y": [1.5, 1.6, 2.8], "se": 0.3},
            {"estimate": 2.8, "log_se": 0.3 / 2.8},
        ),
        ("p(e, n) ~ 1", {"e": [3, 9, 5, 0], "n": 30}, {"events": 0, "n": 30}),
        ("rate(e, t) ~ 1", {"e": [3, 9, 5, 14], "t": 4.0}, {"events": 14, "exposure": 4}),
    ],
)
def test_updating_the_prior_equals_shrinkage_in_a_joint_fit(formula, data, seen):
    data, priors = pd.DataFrame(data), {"Intercept": "Normal(0, 10)", "tau": "HalfNormal(1)"}
    updated = prior_of(formula, data[:-1], priors).update(**seen)
    joint = mp.Model(formula, data, priors).fit().shrinkage().iloc[-1]
    width = joint["97.5%"] - joint["2.5%"]
    assert updated.ppf(Q) == pytest.approx(
        joint[["2.5%", "50%", "97.5%"]].to_numpy(), abs=1e-3 * width
    )
    assert updated.mean() == pytest.approx(joint["mean"], abs=1e-4 * width)


def test_a_prior_from_old_studies_can_be_the_intercept_of_new_ones():
    """With tau at 0 the new rows measure the intercept itself, so the fit is a conjugate update."""
    for text, formula, data, seen in [
        ("Beta(4, 16)", "p(e, n) ~ 1", {"e": [4, 5], "n": 10}, {"events": 9, "n": 20}),
        ("Gamma(20, 4)", "rate(e, t) ~ 1", {"e": [72], "t": 10}, {"events": 72, "exposure": 10}),
        (
            "0.8*Normal(0, 0.02) + 0.2*Normal(0, 2)",
            "est(y, 0.3) ~ 1",
            {"y": [0.9]},
            {"estimate": 0.9, "se": 0.3},
        ),
    ]:
        found = prior_of(formula, data, {"Intercept": mp.Prior(text), "tau": 0})
        assert found.ppf(Q) == pytest.approx(mp.Prior(text).update(**seen).ppf(Q), rel=1e-4)


def test_one_wild_study_does_not_set_a_student_t_prior():
    data = {"y": [0.1, -0.1, 0.2, 0, -0.2, 0.05, 0.15, -0.05, 0.1, 0, 8.0], "se": 0.1}
    normal = prior_of("est(y, se) ~ 1", data)
    robust = prior_of("est(y, se) ~ 1", data, heterogeneity="student_t")
    assert abs(robust.median()) < 0.06 < 0.7 < normal.median()
    assert np.ptp(robust.interval()) < np.ptp(normal.interval()) / 5


def test_printing_shows_the_layers_and_every_prior():
    text = str(mp.Model("est(y, se) ~ 1 + x", THREE.assign(x=[1, 2, 4]), {"x": "Normal(0, 2)"}))
    for line in ("Data", "Parameters", "Hyperparameters", "Intercept ~ Flat", "x ~ Normal(0, 2)"):
        assert line in text
    assert "tau ~ HalfStudentT(3, 1.826)   (default" in text
