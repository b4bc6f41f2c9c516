from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metaprior as mp
from benchmarks.accuracy_checks import findings, model, studies


def found(check):
    return {finding.subject: finding for finding in check.findings}


@pytest.mark.parametrize(("where", "column"), [({"sea": "Baltic"}, "series"), (None, "sea")])
def test_herring(where, column):
    table = mp.Registry().studies("herring-lm", where)
    finding = found(mp.Model("lm ~ 1", table).fit().check())[column]
    assert finding.formula == f"lm ~ 1 + (1|{column})"
    assert finding.formula in str(finding)
    assert column not in found(mp.Model(finding.formula, table).fit().check())


def test_exchangeable_studies_rarely_get_a_finding():
    assert findings("est(y, se) ~ 1", partial(studies, count=18), 300)["any"] <= 0.07


def test_without_errors_the_tests_are_anova_and_regression():
    table = studies(np.random.default_rng(0), 30)
    table["depth"] = np.log(table["depth"])
    tests = mp.Model("y ~ 1", table[["y", "place", "depth"]]).fit().check().columns
    anova = stats.f_oneway(*(part for _, part in table.groupby("place")["y"])).pvalue
    slope = stats.linregress(table["depth"], table["y"]).pvalue
    assert tests["p"].to_dict() == pytest.approx({"place": anova, "depth": slope})
    assert tests["adjusted_p"].tolist() == pytest.approx(np.minimum(2 * tests["p"], 1).tolist())


def test_with_groups_the_test_is_generalised_least_squares():
    table = studies(np.random.default_rng(0), 30, labs=0.5)
    check = model("est(y, se) ~ year + (1|lab)", table, priors={"tau": 0.4, "tau_lab": 0.6})
    lab = pd.get_dummies(table["lab"]).to_numpy(float)
    root = np.linalg.cholesky(np.diag(table["se"] ** 2 + 0.16) + 0.36 * lab @ lab.T)
    x = np.column_stack([np.ones(30), table["year"], pd.get_dummies(table["place"]).iloc[:, 1:]])
    x, y = np.linalg.solve(root, x.astype(float)), np.linalg.solve(root, table["y"])
    before, after = (np.linalg.lstsq(columns, y)[1][0] for columns in (x[:, :2], x))
    expected = stats.f(4, 24).sf((before - after) / 4 / (after / 24))
    assert check.fit().check().columns["p"]["place"] == pytest.approx(expected)


@pytest.mark.parametrize("formula", ["est(y, se) ~ 1", "p(events, n) ~ 1", "log(value) ~ 1"])
def test_a_trend_is_found_with_its_direction(formula):
    table = studies(np.random.default_rng(1), 25, slope=-1).rename(columns={"year": "Year (AD)"})
    finding = model(formula, table).fit().check().findings[0]
    assert "fall with 'Year (AD)'" in finding.message
    assert finding.formula == f"{formula} + `Year (AD)`"


@pytest.mark.parametrize(
    "left",
    [
        "est(y, se)",
        "est(y, var=v)",
        "est(y, sd=1, n=n)",
        "est(y, lower=a, upper=b)",
        "log(est(value, error))",
        "p(events, n)",
    ],
)
def test_small_study_effects_suggest_a_formula_that_runs(left):
    rng, n = np.random.default_rng(2), np.geomspace(10, 1000, 24).round()
    se = n**-0.5
    y = rng.normal(6 * se - 1, se)
    table = pd.DataFrame({"y": y, "se": se, "v": se**2, "n": n, "a": y - 2 * se, "b": y + 2 * se})
    table = table.assign(value=np.exp(y), error=np.exp(y) * se, events=(n / (1 + np.exp(-y))) // 1)
    finding = found(mp.Model(f"{left} ~ 1", table).fit().check())["precision"]
    assert "report higher results" in finding.message
    assert len(mp.Model(finding.formula, table).spec.coefficients) == 2


def test_the_delta_method_is_not_taken_for_publication_bias():
    table = studies(np.random.default_rng(3), 60)[["value"]]
    for error in (0.02 + table.index % 2 * 0.002, table["value"] * (0.1 + table.index % 2 * 0.01)):
        assert (
            not mp.Model("log(est(value, se)) ~ 1", table.assign(se=error)).fit().check().findings
        )


def test_a_wrong_unit_is_an_outlier_and_the_most_influential():
    table = mp.Registry().studies("eight-schools")
    check = mp.Model("est(y, se) ~ 1", table.assign(y=table["y"].replace(18, 180))).fit().check()
    others = check.studies["predicted"]["G"]
    assert f"'G' (180 where they predict {others:.2f})" in found(check)["study"].message
    assert check.studies["width"].idxmin() == "G"
    assert "most influential study is 'G'" in check.notes[0]


def test_a_wild_group_is_an_outlier():
    table = studies(np.random.default_rng(1), 60, labs=0.3)
    table["y"] += 6 * (table["lab"] == "lab 2")
    assert "'lab 2'" in found(model("est(y, se) ~ (1|lab)", table).fit().check())["lab"].message


def test_a_prior_that_is_too_narrow_is_found():
    table = studies(np.random.default_rng(1), 30, tau=1.0)
    check = model("est(y, se) ~ 1", table, priors={"tau": 0}).fit().check()
    assert "coverage" in [finding.kind for finding in check.findings]
    assert check.coverage < 0.7


def test_columns_as_users_keep_them():
    table = studies(np.random.default_rng(1), 30, slope=1.5)
    table = table[["y", "se"]].assign(
        date=pd.to_datetime(table["year"].astype(str)),
        typed=table["year"].astype(str).where(table.index > 1, "n.d."),
        y_mm=table["y"] * 10,
        ci_lower=table["y"] - 2 * table["se"],
        original=table["y"].where(table.index % 3 > 0, table["y"] * 2.54),
        empty=None,
        lists=[[row % 2] for row in range(30)],
        flag=pd.array([True, False, None] * 10),
    )
    fit = mp.Model("est(y, se) ~ 1", table).fit()
    check = fit.check()
    assert set(found(check)) == {"date", "typed"}
    assert "Fill in its 2 blanks" in found(check)["typed"].message
    assert set(check.skipped) == {"y_mm", "ci_lower", "original", "empty"}
    assert fit.check(["y_mm"]).columns.index.tolist() == ["y_mm"]
    with pytest.raises(mp.MetapriorError, match="Did you mean 'date'"):
        fit.check(["dates"])


def test_numeric_codes_are_tried_as_groups():
    district = np.arange(36) % 6
    y = np.random.default_rng(0).normal(np.array([0, 3, -3, -3, 3, 0])[district])
    check = mp.Model("y ~ 1", {"y": y, "district": district}).fit().check()
    assert check.findings[0].formula == "y ~ 1 + (1|district)"


def test_a_group_of_one_wild_row_is_named_once():
    table = studies(np.random.default_rng(1), 60, labs=0.3)
    table.loc[0, ["y", "lab"]] = 9.0, "alone"
    check = model("est(y, se) ~ (1|lab)", table).fit().check([])
    assert [finding.subject for finding in check.findings] == ["study"]
