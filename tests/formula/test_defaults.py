"""Defaults on awkward tables: rare events, wild studies, and formulas that mean something else."""

import numpy as np
import pytest
from scipy import stats

import metaprior as mp

Q = [0.025, 0.5, 0.975]


def prior_of(formula, table, at=None, **options):
    return mp.Model(formula, table, **options).fit("quadrature").predict_prior(at)


def exact_limit(trials):
    return stats.beta.ppf(0.975, 1, trials)


def test_no_events_in_310_patients():
    prior = prior_of("p(e, n) ~ 1", {"e": [0] * 4, "n": [50, 80, 120, 60]})
    assert 0.0118 < prior.ppf(0.975) < 0.03
    assert 0 < prior.effective_sample_size() <= 310


@pytest.mark.parametrize("seed", range(12))
def test_no_events_give_a_limit_no_lower_than_the_exact_one(seed):
    rng = np.random.default_rng(seed)
    n = np.ceil(10 ** rng.uniform(1, 4) * rng.uniform(0.3, 1, rng.choice([1, 2, 4, 9, 40])))
    priors = [{}, {}, {"tau": 0}, {"tau": "HalfNormal(0.25)"}][seed % 4]
    link = ["logit", "probit", "cloglog"][seed % 3]
    none, limit = {"e": 0 * n, "n": n}, exact_limit(n.sum())
    assert limit < prior_of("p(e, n) ~ 1", none, priors=priors, link=link).ppf(0.975) < 5 * limit
    assert prior_of("p(n, n) ~ 1", none, priors=priors).ppf(0.025) < 1 - limit
    rate = prior_of("rate(e, n) ~ 1", none, priors=priors).ppf(0.975)
    assert rate > stats.gamma.ppf(0.975, 1) / n.sum()


def test_the_limit_rises_with_the_first_events():
    tables = ({"e": [1] * e + [0] * (12 - e), "n": [40] * 12} for e in range(6))
    limits = [prior_of("p(e, n) ~ 1", table).ppf(0.975) for table in tables]
    assert limits == sorted(limits)
    assert all(limits > stats.beta.ppf(0.975, np.arange(6) + 1, 480 - np.arange(6)))


@pytest.mark.parametrize("others", [[0, 0, 0], [30, 30, 30], [5, 20, 60]])
def test_an_arm_with_no_events_has_a_cautious_limit(others):
    table = {"e": [0, 0, 0, *others], "n": [50, 80, 120, 200, 200, 200], "arm": list("aaabbb")}
    limit = prior_of("p(e, n) ~ arm", table, {"arm": "a"}).ppf(0.975)
    assert exact_limit(250) < limit < 10 * exact_limit(250)


@pytest.mark.parametrize(
    ("events", "arms", "priors"),
    [
        ([0, 5, 8, 6], "abbb", {}),
        ([0, 5, 8, 6], "abbb", {"tau": "HalfCauchy(0.5)"}),
        ([0, 0, 8, 6], "aabb", {}),
        ([0, 5, 8, 6, 7, 9, 10, 4, 5], "abbccddee", {}),
        ([0, *[5, 8, 6, 7] * 2], "a" + "b" * 8, {}),
    ],
)
def test_caution_about_an_arm_with_no_events_never_puts_it_above_the_others(events, arms, priors):
    table = {"e": events, "n": 100, "arm": list(arms)}
    fit = mp.Model("p(e, n) ~ arm", table, priors).fit("quadrature")
    none, some = fit.predict_priors({"arm": ["a", "b"]}).ppf(Q)
    assert none[1] < 0.01
    assert exact_limit(100 * arms.count("a")) < none[2] < some[2] < 0.6


@pytest.mark.parametrize("tau", ["HalfCauchy(0.1)", "HalfCauchy(1)"])
def test_no_events_under_a_heavy_tailed_tau_still_bound_the_rate(tau):
    prior = prior_of("p(e, n) ~ 1", {"e": 0, "n": [50, 80, 120, 60]}, priors={"tau": tau})
    assert exact_limit(310) < prior.ppf(0.975) < 0.1


def test_the_default_for_counts_covers_a_large_spread():
    # Four studies that a tau of 2 would typically give.
    p = 1 / (1 + np.exp(1 - 2 * np.array([-1.03, -0.3, 0.3, 1.03]) / 0.876))
    prior = prior_of("p(e, n) ~ 1", {"e": np.round(100 * p), "n": [100] * 4})
    low, high = prior.ppf([0.025, 0.975])
    assert np.diff(stats.norm.cdf(np.log([low / (1 - low), high / (1 - high)]), -1, 2)) > 0.95


@pytest.mark.parametrize("left", ["est(y, 0.1)", "y"])
def test_a_wild_study_sets_neither_the_spread_nor_its_prior(left):
    near, far = (
        prior_of(f"{left} ~ 1", {"y": [1, 2, 1.5, 1.2, wild]}, heterogeneity="student_t").ppf(Q)
        for wild in (1000, 1e9)
    )
    assert near[0] > -1 and near[2] < 4
    np.testing.assert_allclose(far, near, atol=0.01 * (near[2] - near[0]))


@pytest.mark.parametrize(
    ("formula", "y", "wild"),
    [
        ("log(y) ~ 1", [1, 2, 1.5, 1.2], [1000]),
        ("est(y, 0.1) ~ 1", [1, 2, 1.5, 1.2, 1.7], [1000, -400]),
        ("rate(y, 10) ~ 1", [100, 120, 90, 110], [100_000]),
    ],
)
def test_wild_studies_less_than_double_the_width(formula, y, wild):
    def width(values):
        ends = prior_of(formula, {"y": values}, heterogeneity="student_t").ppf([0.025, 0.975])
        return np.ptp(ends if formula.startswith("est") else np.log(ends))

    assert 1 < width(y + wild) / width(y) < 2


def test_a_study_is_wild_by_what_the_moderators_leave():
    table = {"y": [1, 2, 1.5, 1.2, 1.7, 1000, 1001], "arm": list("aaaaabb")}
    model = mp.Model("est(y, 0.1) ~ arm", table, heterogeneity="student_t")
    assert "wild" not in model.spec.sds["tau"].reason
    table = {"y": [0.3, 99.6, 200.1, 350, 400.5, 499.9], "x": range(6)}
    tau = mp.Model("est(y, 0.1) ~ x", table, heterogeneity="student_t").spec.sds["tau"]
    assert "wild" in tau.reason and tau.median < 0.5


@pytest.mark.parametrize("left", ["est(y, se)", "y", "p(e, n)"])
def test_tau_of_zero_leaves_a_term_with_one_row_a_group(left):
    table = {"y": [1, 2, 3, 5], "se": 0.3, "e": [1, 5, 9, 20], "n": 30, "study": list("abcd")}
    fit = mp.Model(f"{left} ~ 1 + (1|study)", table, {"tau": 0}).fit("quadrature")
    expected = prior_of(f"{left} ~ 1", table).ppf(Q)
    np.testing.assert_allclose(fit.predict_prior().ppf(Q), expected, rtol=1e-4)
    assert left != "est(y, se)" or fit.summary().loc["tau_study", "50%"] > 1


TABLE = {"y": [1.0, 2.5, 2.7, 4.4, 5], "s": 0.3, "x": [1, 2, 3, 4, 5], "e": 3, "n": 9}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("est(y, s) ~ y", "on both sides"),
        ("log(est(y, s)) ~ x + log(Y)", "on both sides"),
        ("p(e, n) ~ 1 + (1|e)", "on both sides"),
        ("y ~ factor(x)", r"use C\(x\)"),
        ("y ~ as.factor(x)", r"use C\(x\)"),
        ("ln(y) ~ 1", r"use log\(y\)"),
    ],
)
def test_a_formula_that_means_something_else_is_refused(formula, message):
    with pytest.raises(mp.MetapriorError, match=message):
        mp.Model(formula, TABLE)


@pytest.mark.parametrize("groups", ["aa", "ab"])
def test_two_values_on_a_line_say_nothing_of_the_spread(groups):
    table, formula = {"y": [1.0, 2], "x": [0, 1], "g": list(groups)}, "y ~ x + (1|g)"
    with pytest.raises(mp.MetapriorError, match="can fit every value"):
        mp.Model(formula, table)
    priors = {"tau": "HalfNormal(1)", "tau_g": "HalfNormal(1)"}
    assert prior_of(formula, table, {"x": 2}, priors=priors).ppf(0.5) == pytest.approx(3)


def test_a_prediction_far_from_the_studies_says_so():
    fit = mp.Model("log(y) ~ x", TABLE).fit()
    assert "x is 2020, and the studies have 1 to 5" in fit.predict_prior({"X": "2020"}).notes[-1]
    near, far = fit.predict_priors({"x": [5.5, -3]})
    assert near.notes == fit.notes and "extrapolation" in far.notes[-1]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [("vi", "var=vi"), ("y_variance", "var=y_variance"), ("var=sei", "y, sei"), ("SD", "sd=SD")],
)
def test_an_error_that_is_named_as_another_kind_gets_a_note(arguments, advice):
    table = TABLE | dict.fromkeys(["vi", "y_variance", "sei", "SD"], 0.1)
    assert advice in mp.Model(f"est(y, {arguments}) ~ 1", table).fit().notes[0]
    assert not mp.Model("est(y, var=vi) ~ 1", table).fit().notes


def test_a_predicted_prior_goes_to_the_centred_intercept_and_not_to_year_zero():
    herring = mp.Registry().model("herring-lm", {"sea": "Baltic"}).fit().predict_prior()
    year = np.arange(2000, 2020)
    table = {"year": year, "lm": 18 * np.exp(-0.01 * (year - 2010) + 0.01 * (-1) ** year)}
    with pytest.raises(mp.MetapriorError, match="Centre"):
        mp.Model("log(lm) ~ year", table, {"Intercept": herring})
    fit = mp.Model("log(lm) ~ year", table, {"centred Intercept": herring}).fit()
    assert fit.summary().loc["year", "50%"] == pytest.approx(-0.01, abs=5e-4)


def test_ties_in_single_precision_are_rounded_as_they_were_typed():
    single, double = (prior_of("log(y) ~ 1", {"y": np.full(4, 0.3, t)}) for t in ("f4", "f8"))
    assert single.ppf(Q) == pytest.approx(double.ppf(Q), rel=1e-6)


def test_a_very_long_mixture_is_merged_and_keeps_its_quantiles():
    table = {"e": [0, 1, 2, 1, 3, 2, 1, 2], "n": 100, "arm": list("abbbbbbb")}
    priors = mp.Model("p(e, n) ~ arm", table).fit("quadrature").predict_priors({"arm": ["a"]})
    assert priors[0].distribution.size < 10_000 < 100_000 < len(priors.mixtures.weights)
    levels = [1e-4, *Q, 1 - 1e-4]
    assert priors[0].ppf(levels) == pytest.approx(priors.ppf(levels)[0], rel=1e-5)


def test_the_keys_that_a_model_prints_state_it_again():
    table = TABLE | {"e": [0, 0, 1, 0, 2], "arm": list("aabbb")}
    model = mp.Model("p(e, n) ~ x + arm", table)
    priors = {key: prior.text(exact=True) for key, prior in model.spec.priors.items()}
    assert list(priors) == ["centred Intercept", "standardised x", "standardised arm[b]", "tau"]
    again = mp.Model("p(e, n) ~ x + arm", table, priors)
    np.testing.assert_array_equal(again.spec.prior_rows, model.spec.prior_rows)
    assert again.provenance.sources.priors == model.provenance.sources.priors
    with pytest.raises(mp.MetapriorError, match="no place"):
        mp.Model("p(e, n) ~ x", table, {"x": "Normal(0, 1)", "standardised x": "Normal(0, 1)"})
