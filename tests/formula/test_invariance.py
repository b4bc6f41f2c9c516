"""A default result depends on the model and the studies, and on nothing else."""

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from metaprior.formula.syntax import FUNCTIONS

Q = [0.025, 0.5, 0.975]
LEFT_SIDES = ["y", "log(y)", "est(y, se)", "log(est(y, se))", "logit(est(y, se))", "est(y, n=n)"]
COUNTS = ["p(e, n)", "rate(e, n)"]


def quantiles(formula, table, at=None, **options):
    at = {key: value for key, value in (at or {}).items() if key in formula}
    return mp.Model(formula, table, **options).fit("quadrature").predict_prior(at).ppf(Q)


def assert_near(found, expected, share):
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * (expected[2] - expected[0]))


def studies(seed, count=12):
    rng = np.random.default_rng(seed)
    year, arm = rng.integers(1995, 2020, count), np.resize(["a", "b", "c"], count)
    p = 1 / (1 + np.exp(1 - 0.05 * (year - 2008) - 0.5 * (arm == "b") + rng.normal(0, 0.3, count)))
    n = rng.integers(40, 300, count)
    table = pd.DataFrame({"year": year, "arm": arm, "n": n, "e": rng.binomial(n, p)})
    return table.assign(y=rng.normal(p, 0.01), se=0.4 / np.sqrt(n), weeks=(year - 1066) * 52.0)


def test_a_raw_year_gives_what_the_centred_one_does():
    year, arm = np.tile(np.arange(2000, 2019, 2), 2), np.repeat(["a", "b"], 10)
    logit = -1 + np.where(arm == "a", -0.1, 0.1) * (year - 2009)
    table = {"year": year, "arm": arm, "n": 500, "e": np.round(500 / (1 + np.exp(-logit)))}
    found = quantiles("p(e, n) ~ year * arm", table, {"year": 2018, "arm": "b"})
    np.testing.assert_allclose(found, [0.444, 0.476, 0.508], atol=1e-3)


@pytest.mark.parametrize(("seed", "left"), list(enumerate(LEFT_SIDES + COUNTS)))
def test_formulas_that_span_one_model_give_one_prior(seed, left):
    table, at = studies(seed), {"year": 2015, "weeks": (2015 - 1066) * 52, "arm": "b"}
    for first, *others in [
        ("year + arm", "0 + arm + weeks", "S(arm) + scale(year)"),
        ("year + I(year**2)", "poly(weeks, 2)"),
    ]:
        expected = quantiles(f"{left} ~ {first}", table, at)
        for other in others:
            assert_near(quantiles(f"{left} ~ {other}", table, at), expected, 1e-5)


def test_coding_does_not_matter_where_one_arm_has_no_events():
    table = {"e": [0, 0, 0, 12, 30, 9], "n": [50, 80, 40, 60, 90, 70], "arm": list("aaabbb")}
    expected = np.log(quantiles("p(e, n) ~ arm", table, {"arm": "a"}))
    for right in ("0 + arm", "B(arm)", "T(arm, 'b')"):
        assert_near(np.log(quantiles(f"p(e, n) ~ {right}", table, {"arm": "a"})), expected, 1e-5)


def test_an_offset_is_the_same_as_putting_it_on_the_left():
    table = studies(1, 5).assign(e=[0, 0, 1, 0, 0], known=[0.0, 9, -4, 2, 30])
    expected = quantiles("rate(e, n) ~ 1", table)
    assert_near(quantiles("rate(e, 1) ~ offset(log(n))", table, {"n": 1}), expected, 1e-6)
    shifted = table.assign(y=table.y + table.known)
    found = quantiles("est(y, se) ~ offset(known)", shifted, {"known": 0})
    assert_near(found, quantiles("est(y, se) ~ 1", table), 1e-6)


def test_varying_slopes_turn_about_the_mean_unless_a_prior_is_about_zero():
    table = studies(2).rename(columns={"arm": "lab"})
    raw, moved = (mp.Model(f"est(y, se) ~ {x} + ({x}|lab)", table).spec for x in ("year", "weeks"))
    np.testing.assert_allclose(raw.groups[1].loading, table.year - table.year.mean())
    np.testing.assert_allclose(moved.groups[1].loading, 52 * raw.groups[1].loading)
    assert "centred tau_lab" in raw.priors
    mp.Model("est(y, se) ~ year + (year|lab)", table, {"centred tau_lab": "HalfNormal(1)"})
    with pytest.raises(mp.MetapriorError, match="Centre the moderator"):
        mp.Model("est(y, se) ~ year + (year|lab)", table, {"tau_lab": "HalfNormal(1)"})
    with pytest.raises(mp.MetapriorError, match="Centre the moderator"):
        mp.Model("est(y, se) ~ year + (0 + year|lab)", table)


def test_binary_keeps_its_levels():
    table = {"y": [10, 10.5, 9.5, 20, 20.5, 19.5], "sex": list("fffmmm")}
    assert quantiles("y ~ B(sex)", table, {"sex": "m"})[1] == pytest.approx(20)
    with pytest.raises(mp.MetapriorError, match="No study has x"):
        quantiles("y ~ B(x)", table | {"x": [1.5] * 3 + [2.5] * 3}, {"x": 0.5})


CALLS = {
    "B": ["B(arm)", "B(arm, 'b')", "B(x > 1.2)", "B(dose)", "B(arm):x"],
    "binary": ["binary(arm)"],
    "C": ["C(dose)", "C(arm, Sum)", "C(x > 1.2)"],
    "S": ["S(arm)"],
    "T": ["T(arm, 'c')"],
    "Sum": ["C(arm, Sum('a'))"],
    "Treatment": ["C(arm, Treatment('b'))"],
    "bs": ["bs(x, df=4)"],
    "poly": ["poly(x, 2)", "poly(scale(x), 2)"],
    "offset": ["offset(x)", "offset(center(x))", "x + offset(2)"],
}


@pytest.mark.parametrize("function", sorted(FUNCTIONS))
def test_a_row_is_predicted_alone_as_in_any_batch(function):
    table = studies(3).assign(x=np.linspace(0.5, 2, 12), dose=np.resize([0.5, 2.5], 12))
    for term in CALLS.get(function, [f"{function}(x)"]):
        design = mp.Model(f"est(y, se) ~ {term}", table).spec.design
        for rows in ([1], [11], [2, 5], [10, 0, 4]):
            matrix, offset = design.at(table.iloc[rows])
            np.testing.assert_allclose(matrix, design.matrix[rows], atol=1e-12, err_msg=term)
            np.testing.assert_allclose(offset, design.offset[rows], atol=1e-12, err_msg=term)


@pytest.mark.parametrize("left", ["log(y)", "logit(y)", "est(y, 0.05)", "log(est(y, n=n))"])
@pytest.mark.parametrize("noisy", [0.1 + 0.2, 2000.3 - 2000])
def test_float_noise_is_a_tie(left, noisy):
    exact, table = ({"y": [first, 0.3, 0.3, 0.3], "n": [9, 20, 14, 30]} for first in (0.3, noisy))
    assert_near(quantiles(f"{left} ~ 1", table), quantiles(f"{left} ~ 1", exact), 1e-6)


def test_four_ties_keep_their_width():
    found = quantiles("log(y) ~ 1", {"y": [0.1 + 0.2, 0.3, 0.3, 0.3]})
    np.testing.assert_allclose(found, [0.227, 0.3, 0.397], atol=6e-4)


def test_float_noise_makes_no_slope_level_or_group():
    table = {"y": [1.0, 2, 4, 3], "x": [0.1 + 0.2, 0.3, 0.3, 0.3], "g": [0.1 + 0.2, 0.3, 0.7, 0.7]}
    with pytest.raises(mp.MetapriorError, match="same in every study"):
        mp.Model("y ~ x", table)
    assert mp.Model("y ~ 1 + (1|g)", table).spec.groups[0].count == 2
    for g in (0.3, 0.1 + 0.2):
        assert quantiles("y ~ C(g)", table, {"g": g})[1] == pytest.approx(1.5)


def test_a_small_trial_barely_moves_three_large_ones():
    treated, control = np.array([800, 820, 790, 2.5]), np.array([1000, 1000, 1010, 0.5])
    variance = 1 / treated + 1 / control - 2 / np.array([1e4, 1e4, 1e4, 11])
    table = pd.DataFrame({"y": np.log(treated / control), "v": variance})
    for rows in (table[:3], table):
        ratios = np.exp(quantiles("est(y, var=v) ~ 1", rows))
        np.testing.assert_allclose(ratios[[0, 2]], [0.72, 0.89], atol=0.006)


@pytest.mark.parametrize("count", [1, 2, 3, 6])
@pytest.mark.parametrize("heterogeneity", ["normal", "student_t"])
def test_a_study_that_says_nothing_changes_nothing(count, heterogeneity):
    table, rng = studies(count, count), np.random.default_rng(count)
    idle = pd.DataFrame({"y": rng.normal(0.3, 500, 2), "se": 500.0, "e": 0, "n": 1e-6})
    for left in ["est(y, se)"] + (["rate(e, n)"] if heterogeneity == "normal" else []):
        alone, more = (
            quantiles(f"{left} ~ 1", rows, heterogeneity=heterogeneity)
            for rows in (table, pd.concat([table, idle]))
        )
        assert_near(more, alone, 0.01)


def test_vague_studies_barely_move_a_lone_precise_one():
    alone = quantiles("est(y, se) ~ 1", {"y": [1.0], "se": [0.1]})
    assert_near(quantiles("est(y, se) ~ 1", {"y": [1, 5, -4], "se": [0.1, 3, 3]}), alone, 0.1)


def test_a_study_that_says_nothing_does_not_set_the_missing_errors():
    table = {"y": [1.0, 1.4, 0.7, 2.0, 1.2], "se": [0.2, 0.3, 0.25, np.nan, 500]}
    alone = quantiles("est(y, se) ~ 1", pd.DataFrame(table)[:4])
    assert_near(quantiles("est(y, se) ~ 1", table), alone, 0.01)
