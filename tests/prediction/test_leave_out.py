"""Leaving out by reweighting equals refitting, and equals the closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import metaprior as mp
from benchmarks.accuracy_checks import studies

TABLE = studies(np.random.default_rng(4), 12, labs=0.5).assign(
    lab=list("aaabbbcccdde"), region=list("xxxxxxyyyyyy"), hours=np.arange(12) * 9 + 50.0
)
PRIORS = {"Intercept": "Normal(0, 2)", "tau": "HalfNormal(0.7)"}
GROUPED = PRIORS | {"tau_lab": "HalfNormal(0.7)"}
MODELS = {
    "estimates": ("est(y, se) ~ 1", PRIORS, "normal"),
    "values alone": ("log(value) ~ 1", PRIORS, "normal"),
    "moderators": ("est(y, se) ~ sex + depth", PRIORS, "normal"),
    "a mixture prior": (
        "est(y, se) ~ 1 + (1|lab)",
        GROUPED | {"Intercept": "0.7*Normal(-1, 0.3) + 0.3*Normal(0, 2)"},
        "normal",
    ),
    "groups": ("est(y, se) ~ depth + (1|lab)", GROUPED, "normal"),
    "nested": ("est(y, se) ~ depth + (1|region/lab)", GROUPED | {"tau_region": 0.4}, "normal"),
    "Student's t": ("est(y, se) ~ 1", PRIORS, "student_t"),
    "binomial": ("p(events, n) ~ 1", PRIORS, "normal"),
    "Poisson": ("rate(events, hours) ~ 1", PRIORS, "normal"),
}


def predicted_by_refit(formula, priors, heterogeneity, out):
    """Through the public names alone: each row's log score and CDF, and a new study's prior."""
    fit = mp.Model(formula, TABLE[~out], priors, heterogeneity=heterogeneity).fit()
    scores = []
    for row in TABLE[out].to_dict("records"):
        at = {k: row[k] for k in ("sex", "depth") if k in formula}
        known = [k for k in ("region", "lab") if k in formula and row[k] in set(TABLE[~out][k])]
        prior = fit.predict_prior(at | {k: row[k] for k in known})
        if "events" in formula:
            size = {"n": row["n"]} if formula[0] == "p" else {"exposure": row["hours"]}
            below, at_most = prior.predictive(**size).cdf([row["events"] - 1, row["events"]])
            scores.append((np.log(at_most - below), at_most))
        else:
            future = prior.predictive(se=row["se"]) if "est" in formula else prior
            value = row["y" if "est" in formula else "value"]
            scores.append((future.logpdf(value), future.cdf(value)))
    return np.array(scores).T, fit


@pytest.mark.parametrize("name", MODELS)
def test_equals_refitting_with_the_same_priors(name):
    formula, priors, heterogeneity = MODELS[name]
    check = mp.Model(formula, TABLE, priors, heterogeneity=heterogeneity).fit().check()
    for level, held in check.held_out.items():
        table = check.studies if level == "study" else check.groups[level]
        assert ("refitted" if "mixture" in name else "reweighted") in set(table["method"])
        for unit in {0, len(table) // 2, len(table) - 1}:
            out = held.codes == unit
            (scores, cdf), fit = predicted_by_refit(formula, priors, heterogeneity, out)
            assert table["log_score"].iloc[unit] == pytest.approx(scores.sum(), abs=1e-3)
            assert held.at_most[out] == pytest.approx(cdf, abs=5e-4)
            if "sex" not in formula:
                at = {"depth": TABLE["depth"].mean()} if "depth" in formula else None
                exact = fit.model.spec.link.forward(fit.predict_prior(at).ppf([0.025, 0.5, 0.975]))
                assert held.prior[unit] == pytest.approx(exact, abs=0.01 * np.ptp(exact))


def test_known_tau_gives_the_normal_closed_form():
    table = {"y": [15, 16, 18], "se": 1}
    check = mp.Model("est(y, se) ~ 1", table, {"tau": 2}).fit().check()
    others = stats.norm([17, 16.5, 15.5], np.sqrt(7.5))
    assert check.studies["predicted"].tolist() == pytest.approx(others.mean())
    assert check.log_score == pytest.approx(others.logpdf(table["y"]).sum())
    assert check.studies["tail"].iloc[2] == pytest.approx(2 * others.sf(18)[2])
    assert check.studies["width"].tolist() == pytest.approx([np.sqrt(6.5 / (4 + 5 / 3))] * 3)


@given(st.integers(0, 10_000), st.integers(3, 30), st.sampled_from([0, 30, 1e4]))
def test_values_alone_give_students_t_even_beside_an_outlier(seed, count, wild):
    y = np.random.default_rng(seed).normal(size=count) + wild * (np.arange(count) == 0)
    check = mp.Model("y ~ 1", {"y": y}).fit().check()
    rest = np.array([np.delete(y, row) for row in range(count)])
    scale = rest.std(axis=1, ddof=1) * np.sqrt(count / (count - 1))
    exact = stats.t(count - 2, rest.mean(axis=1), scale)
    assert check.held_out["study"].at_most == pytest.approx(exact.cdf(y), abs=1e-3)
    assert check.studies["log_score"].iloc[1:].tolist() == pytest.approx(
        exact.logpdf(y)[1:], abs=2e-3
    )


def test_missing_errors_equal_refitting():
    table = TABLE.assign(se=TABLE["se"].where(TABLE.index % 3 > 0))
    priors = PRIORS | {"sigma": "LogNormal(-1, 0.5)"}
    check = mp.Model("est(y, se) ~ 1", table, priors).fit().check()
    prior = mp.Model("est(y, se) ~ 1", table.drop(1), priors).fit().predict_prior()
    expected = prior.predictive(se=table["se"][1]).logpdf(table["y"][1])
    assert check.studies["log_score"].iloc[1] == pytest.approx(expected, abs=1e-3)


def test_rows_with_no_events_or_only_events():
    table = pd.DataFrame({"events": [0, 3, 10, 7, 1], "n": [10, 10, 10, 20, 30]})
    held = mp.Model("p(events, n) ~ 1", table, PRIORS).fit().check().held_out["study"]
    for row, (events, n) in table.iterrows():
        prior = mp.Model("p(events, n) ~ 1", table.drop(row), PRIORS).fit().predict_prior()
        exact = prior.predictive(n=int(n)).cdf([events - 1, events])
        assert [held.below[row], held.at_most[row]] == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e9), (0, 1e-9)])
def test_units_do_not_matter(shift, factor):
    table = TABLE[["y", "se", "lab", "year", "sex"]]
    moved = table.assign(y=table["y"] * factor + shift, se=table["se"] * factor)
    one, other = (mp.Model("est(y, se) ~ (1|lab)", t).fit().check() for t in (table, moved))
    assert other.studies["tail"].tolist() == pytest.approx(one.studies["tail"].tolist(), abs=1e-4)
    assert other.columns["p"].to_dict() == pytest.approx(one.columns["p"].to_dict(), abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "table", "unpredictable"),
    [
        ("est(y, 1) ~ 1", {"y": [3]}, ["1"]),
        ("y ~ 1", {"y": [3, 4]}, ["1", "2"]),
        ("y ~ 1", {"y": [15, 15, 15, 18]}, ["4"]),
        ("est(y, 1) ~ k", {"y": [3, 4, 5, 4], "k": list("aaab")}, ["4"]),
    ],
)
def test_what_the_others_cannot_predict_is_named_and_not_scored(formula, table, unpredictable):
    check = mp.Model(formula, table).fit().check()
    assert check.studies.index[check.studies["log_score"].isna()].tolist() == unpredictable
    assert f"no figure counts them: study {', '.join(map(repr, unpredictable))}." in " ".join(
        check.notes
    )
    assert not check.findings


def test_a_group_that_alone_sets_a_coefficient_is_not_scored():
    table = TABLE.assign(own=TABLE["lab"] == "b")
    groups = mp.Model("est(y, se) ~ own + (1|lab)", table).fit().check().groups["lab"]
    assert groups.index[groups["log_score"].isna()].tolist() == ["b"]


@pytest.mark.parametrize("seed", range(6))
def test_one_study_that_rules_out_a_mixtures_other_peak(seed):
    """Without the precise study, the posterior leaps to where the fit had no weight at all."""
    rng = np.random.default_rng(seed)
    far, tau = rng.uniform(1, 3), rng.choice([0, 0.02])
    table = pd.DataFrame({"y": [0, *rng.normal(far, 0.2, 6)], "se": [0.005, *[0.3] * 6]})
    priors = {"tau": tau, "Intercept": f"0.8*Normal(0, 0.02) + 0.2*Normal({far}, 0.02)"}
    held = mp.Model("est(y, se) ~ 1", table, priors).fit().check().held_out["study"]
    exact = mp.Model("est(y, se) ~ 1", table[1:], priors).fit().predict_prior()
    assert held.prior[0] == pytest.approx(exact.ppf([0.025, 0.5, 0.975]), abs=1e-3)
    assert held.prior[0, 1] == pytest.approx(far, abs=0.05)
