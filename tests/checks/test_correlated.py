"""What follows a fit, where rows share errors or a tree."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metaprior as mp
from metaprior.checks.check import is_cheap
from metaprior.checks.tied_rows import joined

WITHIN = "est(y, se, within=lab, rho=0.6) ~ 1"
TREE = "(((a:1,b:1):1,c:2):1,(d:2,e:2):1);"
FIXED = {"Intercept": "Normal(0, 2)", "tau": 0.3}


def studies(labs=10, between=0.0):
    rng, lab = np.random.default_rng(1), np.repeat(np.arange(labs), 3)
    se = rng.uniform(0.1, 0.5, len(lab))
    cov = np.outer(se, se) * (0.6 * np.equal.outer(lab, lab) + 0.4 * np.eye(len(lab)))
    y = rng.multivariate_normal(rng.normal(0, between, labs)[lab], cov + 0.01 * np.eye(len(lab)))
    species = np.resize(list("abcde"), len(lab))
    return pd.DataFrame({"y": y, "se": se, "lab": lab, "species": species}), cov


def test_a_set_of_tied_rows_counts_once():
    check = mp.Model(WITHIN, studies(5)[0]).fit().check()
    assert "5 independent sets, not 15 rows" in check.notes[0]
    assert "The most influential set is the 3 rows tied to" in check.notes[1]
    assert check.caution == "With only 5 independent sets of rows, the checks can miss much."


def test_one_wild_row_in_a_set_is_named():
    table = studies()[0]
    table.loc[4, "y"] = 6
    (finding,) = (f for f in mp.Model(WITHIN, table).fit().check().findings if f.kind == "outlier")
    assert "1 study" in finding.message
    assert "allowing for 10 tried" in finding.message


def test_the_column_of_within_is_tried_as_a_level():
    check = mp.Model(WITHIN, studies(between=1.5)[0]).fit().check()
    assert check.findings[0].formula == f"{WITHIN} + (1|lab)"


def test_precision_from_a_covariance_suggests_only_a_formula_that_runs():
    table, cov = studies()
    table = pd.DataFrame({"y": table["y"] + 8 * table["se"], "vi": table["se"] ** 2})

    def suggested(data):
        findings = mp.Model("est(y) ~ 1", data, covariance=cov).fit().check().findings
        return next(f.formula for f in findings if f.kind == "precision")

    assert suggested(table[["y"]]) is None
    summary = mp.Model(suggested(table), table, covariance=cov).fit().summary()
    assert summary.loc["sqrt(vi)", "50%"] == pytest.approx(8, abs=1)


def test_compare_leaves_tied_rows_out_of_every_model():
    table = studies()[0]
    cov, y, expected = 4 + np.diag(table["se"] ** 2 + 0.09), table["y"].to_numpy(), 0
    for lab in range(10):
        out = (table["lab"] == lab).to_numpy()
        gain = np.linalg.solve(cov[~out][:, ~out], cov[~out][:, out]).T
        sd = np.sqrt(np.diag(cov[out][:, out] - gain @ cov[~out][:, out]))
        expected += stats.norm(gain @ y[~out], sd).logpdf(y[out]).sum()
    models = {"tied": mp.Model(WITHIN, table), "plain": mp.Model("est(y, se) ~ 1", table, FIXED)}
    assert mp.compare(models).loc["plain", "log_score"] == pytest.approx(expected, abs=1e-3)


def test_divisions_are_joined():
    assert joined([np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("formula", "tree", "words"),
    [
        (f"{WITHIN} + (1|species)", None, "all have correlated errors, in 10 sets"),
        ("est(y, se) ~ (1|phylo(species))", TREE, "a tree relates the groups by species"),
    ],
)
def test_correlated_rows_are_never_called_independent(formula, tree, words):
    text = repr(mp.Model(formula, studies()[0], tree=tree))
    assert words in text
    assert "independent" not in text


def test_counts_in_levels_are_not_checked_unasked():
    table = {"events": [3, 9, 12, 7, 14, 15], "n": [40] * 6, "lab": list("aabbcc")}
    assert not is_cheap(mp.Model("p(events, n) ~ (1|lab)", table).fit())
