"""Each error names the row, column or part of the formula, and the fix."""

import numpy as np
import pandas as pd
import pytest

import metaprior as mp

GOOD = {"y": [15.0, 16, 18], "se": [1.0, 1, 1], "x": [1.0, 2, 4], "e": [1, 2, 3], "g": list("aab")}


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("est(y, see) ~ 1", {}, "no column 'see'.*'se'"),
        ("y ~ lat", {}, "no column 'lat'"),
        ("y ~ 1", {"y": [15, "about 16", 18]}, "about 16"),
        ("y ~ x", {"x": ["1", "2 m", "4"]}, "2 m"),
        ("y ~ 1", {"y": [15, np.nan, 18]}, "'y' is blank in row 2"),
        ("y ~ x", {"x": [1, None, 3]}, "'x' is blank in row 2"),
        ("y ~ (1|g)", {"g": ["a", "a", " "]}, "'g' is blank in row 3"),
        ("y ~ 1", {"y": [15, np.inf, 18]}, "row 2"),
        ("est(y, se) ~ 1", {"se": [1, 0, 1]}, "'se' is 0 in row 2"),
        ("est(y, se) ~ 1", {"se": [1, -1, 1], "study": list("ABC")}, r"-1 in row 2 \(B\)"),
        ("est(y, 0) ~ 1", {}, "must be above 0"),
        ("log(y) ~ 1", {"y": [15, 0, 18]}, "row 2.*log scale"),
        ("logit(y) ~ 1", {}, "between 0 and 1"),
        ("est(y, se, var=se) ~ 1", {}, "se with var"),
        ("est(y, sd=se) ~ 1", {}, "sd=s, n=n"),
        ("est(y, lower=x, upper=e) ~ 1", {}, "must be below"),
        ("est(y, lower=0, upper=17) ~ 1", {}, "row 3.*within its interval"),
        ("est(y, lower=0, upper=20, level=95) ~ 1", {}, "0.95"),
        ("est(log(y), se) ~ 1", {}, r"log\(est"),
        ("log10(y) ~ 1", {}, "left side"),
        ("p(y, e) ~ 1", {}, "more events than trials"),
        ("p(e / 2, 10) ~ 1", {}, "whole number"),
        ("rate(e, x) ~ 1", {"x": [1, 0, 1]}, "row 2.*exposure"),
        ("y ~ x + z", {"z": [2.0, 4, 8]}, "'x', 'z' are collinear"),
        ("p(e, 10) ~ x + z", {"z": [2.0, 4, 8]}, "collinear"),
        ("y ~ se", {}, "'se' is the same in every study"),
        ("y ~ h", {"h": "one"}, "'h' is the same in every study"),
        ("y ~ x + e + g", {}, "3 studies cannot tell 4"),
        ("y | se(se) ~ 1", {}, r"est\(y, se\)"),
        ("y ~ (1|g", {}, "brackets"),
        ("y ~ x e", {}, "'e' is out of place"),
        ("y ~ 1 +", {}, "ends too early"),
        ("y ~ `x", {}, "quote"),
        ("y ~ x^2", {}, r"I\(x\*\*2\)"),
        ("y ~ 2", {}, "right side|moderators"),
        ("y", {}, "'~'"),
        ("", {}, "formula"),
        ("y ~ log(g)", {}, "columns of numbers"),
        ("y ~ np.load('x')", {}, "not among the allowed"),
        ("y ~ pd.io.common.os.getcwd()", {}, "not among the allowed"),
        ("est(y, open('x')) ~ 1", {}, "not among the allowed"),
        ("y ~ I(x + 9**9**9)", {}, "need a column"),
        ("y ~ I('a' * 9999999999)", {}, "need a column"),
        ("y ~ poly(x, 99999999)", {}, "at most 50"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwx"), {}, "more than 200 terms"),
        ("y ~ " + "(" * 50 + "x" + ")" * 50, {}, "20 levels"),
        ("y ~ " + "x + " * 1000 + "x", {}, "2,000 characters"),
    ],
)
def test_bad_tables_and_formulas(formula, changes, message, capsys):
    with pytest.raises(mp.MetapriorError, match=message):
        mp.Model(formula, pd.DataFrame(GOOD | changes))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"priors": {"Intercpt": "Flat"}}, "keys are Intercept, x, tau"),
        ("y ~ 1", {"priors": {"tau": "Normal(0, 1)"}}, "below 0"),
        ("y ~ 1", {"priors": {"tau": -1}}, "below 0"),
        ("y ~ 1", {"priors": {"tau": [1]}}, "Cannot use"),
        ("y ~ 1", {"priors": {"tau": "HalfNorml(1)"}}, "HalfNormal"),
        ("y ~ 1", {"priors": {"tau": 0}}, "nothing accounts"),
        ("est(y, se) ~ x", {"priors": {"tau": "HalfFlat"}}, "improper"),
        ("est(y, se) ~ 1", {"priors": {"tau": "LogFlat"}}, "improper"),
        ("p(0, 30) ~ 1", {"priors": {"Intercept": "Flat"}}, "without a bound"),
        ("log(y) ~ 1", {"priors": {"Intercept": mp.Prior("Normal(16, 1)")}}, "cannot be carried"),
        ("log(y) ~ 1", {"link": "logit"}, "Drop one"),
        ("rate(e, x) ~ 1", {"link": "logit"}, "takes the links log"),
        ("y ~ 1", {"heterogeneity": "t"}, "student_t"),
    ],
)
def test_bad_options(formula, options, message):
    with pytest.raises(mp.MetapriorError, match=message):
        mp.Model(formula, pd.DataFrame(GOOD), **options)


def test_an_empty_selection():
    with pytest.raises(mp.MetapriorError, match="no studies"):
        mp.Model("y ~ 1", pd.DataFrame(GOOD).query("y > 99"))


def test_quadrature_says_why_it_does_not_apply():
    model = mp.Model("p(e, 10) ~ (1|g)", pd.DataFrame(GOOD), heterogeneity="student_t")
    with pytest.raises(mp.MetapriorError, match="Student-t heterogeneity and group levels"):
        model.fit("quadrature")
