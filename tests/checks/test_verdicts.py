"""Textbook cases are found, rare events raise nothing, and a column's coding does not matter."""

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from benchmarks.accuracy_checks import model, rare_odds_ratios, studies
from metaprior.report import wording

# Magnesium after myocardial infarction (Egger and others 2001), as metadat's dat.egger2001.
EGGER = pd.DataFrame(
    {
        "id": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16],
        "study": [
            "Morton",
            "Rasmussen",
            "Smith",
            "Abraham",
            "Feldstedt",
            "Shechter",
            "Ceremuzynski",
            "Bertschat",
            "Singh",
            "Pereira",
            "Shechter",
            "Golf",
            "Thogersen",
            "LIMIT-2",
            "Shechter",
            "ISIS-4",
        ],
        "year": [
            1984,
            1986,
            1986,
            1987,
            1988,
            1989,
            1989,
            1989,
            1990,
            1990,
            1991,
            1991,
            1991,
            1992,
            1995,
            1995,
        ],
        "ai": [1, 9, 2, 1, 10, 1, 1, 0, 6, 1, 2, 5, 4, 90, 4, 2216],
        "n1i": [40, 135, 200, 48, 150, 59, 25, 22, 76, 27, 89, 23, 130, 1159, 107, 29011],
        "ci": [2, 23, 7, 1, 8, 9, 3, 1, 11, 7, 12, 13, 8, 118, 17, 2103],
        "n2i": [36, 135, 200, 46, 148, 56, 23, 21, 75, 27, 80, 33, 122, 1157, 108, 29039],
    }
)


def subjects(check):
    return {finding.subject for finding in check.findings}


def egger():
    cells = np.array([EGGER.ai, EGGER.n1i - EGGER.ai, EGGER.ci, EGGER.n2i - EGGER.ci], float)
    a, b, c, d = cells = cells + 0.5 * (cells == 0).any(axis=0)
    return EGGER.assign(yi=np.log(a * d / b / c), vi=(1 / cells).sum(axis=0))


def test_latitude_is_found_as_by_knapp_and_hartung():
    check = mp.Registry().model("bcg", formula="est(log_rr, se) ~ 1").fit().check()
    assert subjects(check) == {"latitude"}
    # metafor 3.8: rma(yi, vi, mods = ~ablat, test = "knha")
    assert check.columns["p"]["latitude"] == pytest.approx(0.004566, rel=0.1)


def test_precision_is_a_test_of_its_own():
    idle = {f"idle {j}": np.random.default_rng(j).normal(size=16) for j in range(30)}
    checks = [
        mp.Model("est(yi, var=vi) ~ 1", table).fit().check()
        for table in (egger(), egger().assign(**idle))
    ]
    assert subjects(checks[0]) == {"precision"}
    few, many = (next(f.p for f in check.findings if f.kind == "precision") for check in checks)
    assert few < 0.001
    assert many == pytest.approx(few)


def test_no_text_denies_a_small_p():
    rng, hinted = np.random.default_rng(0), 0
    for _ in range(25):
        check = model("est(y, se) ~ 1", studies(rng, 15, slope=0.2)).fit().check()
        tests = check.columns
        for column in tests.index[tests["p"] < 0.05]:
            assert column in check.verdict and "nothing amiss" not in check.verdict
            sentences = list(wording.exchangeability(check))
            assert any(column in sentence for sentence in sentences)
            assert not any(column in s and "each had p" in s for s in sentences)
        hinted += bool(check.hints)
    assert hinted > 3


@pytest.mark.parametrize("left", ["p(events, n)", "rate(events, n)"])
def test_no_events_give_no_finding(left):
    rng = np.random.default_rng(0)
    sizes = [[50, 80, 120, 60], range(30, 90, 10)]
    sizes += [np.ceil(rng.lognormal(5, 1.5, count)) for count in rng.integers(3, 30, 3)]
    for n in map(np.array, sizes):
        table = {"events": 0, "n": n, "planned": 1.1 * n, "large": (n > np.median(n))}
        table["class"] = pd.Series(n).rank().floordiv(len(n) / 3).astype(str) + " class"
        check = mp.Model(f"{left} ~ 1", table).fit().check()
        assert not check.findings and not check.hints


def test_only_events_give_no_finding():
    n = np.arange(30, 90, 10)
    assert not mp.Model("p(events, n) ~ 1", {"events": n, "n": n}).fit().check().findings


def test_one_event_gives_no_finding_wherever_it_falls():
    n, dose = np.arange(30, 130, 10), 2.0 ** np.arange(10)
    for row in range(10):
        table = {"events": np.arange(10) == row, "n": n, "dose": dose, "site": list("abbbbccccc")}
        table["events"] = table["events"].astype(int)
        assert not mp.Model("p(events, n) ~ 1", table).fit().check().findings


def test_an_error_that_depends_on_its_estimate_is_not_taken_for_bias():
    rng = np.random.default_rng(1)
    tables = [rare_odds_ratios(rng, 40)[["y", "se", "n1", "n2"]] for _ in range(40)]
    checks = [mp.Model("est(y, se) ~ 1", table).fit().check() for table in tables]
    assert sum("precision" in subjects(check) for check in checks) <= 1


@pytest.mark.parametrize("formula", ["est(y, se) ~ 1", "p(events, n) ~ 1", "log(value) ~ (1|lab)"])
@pytest.mark.parametrize("seed", range(3))
def test_a_columns_origin_units_coding_and_noise_do_not_matter(formula, seed):
    rng = np.random.default_rng(seed)
    table = studies(rng, 20, slope=0.5).assign(score=rng.integers(1, 5, 20), fixed=0.3)
    table.loc[0, "sex"] = None
    noise = 1 + 2e-16 * rng.integers(-3, 4, 20)
    recoded = table.assign(
        year=(2000 - table["year"]) / 7,
        depth=table["depth"] * 1e6 + 1e9,
        sex=table["sex"].map({"female": 7.5, "male": 2}) * noise,
        place=table["place"].map(dict(zip("ABCDE", "zyxwv", strict=True))),
        score=(table["score"] * 0.1 + 0.05) * noise,
        fixed=0.3 * noise,
    )
    one, other = (model(formula, each).fit().check() for each in (table, recoded))
    assert subjects(one) == subjects(other)
    least = [check.columns.groupby("column")["adjusted_p"].min() for check in (one, other)]
    assert least[0].to_dict() == pytest.approx(least[1].to_dict(), rel=1e-6)


def test_a_study_that_says_nothing_changes_no_test():
    table = mp.Registry().studies("bcg")[["log_rr", "se", "latitude"]]
    more = pd.concat([table, table.assign(se=1e4, log_rr=0.0)], ignore_index=True)
    one, other = (mp.Model("est(log_rr, se) ~ 1", t).fit().check().columns for t in (table, more))
    trend = other[other["as"] != "labels"]
    assert trend["p"].to_dict() == pytest.approx(one["p"].to_dict(), rel=0.1)


def test_the_other_side_of_a_count_is_no_predictor():
    dead = np.array([2, 9, 20, 31, 14, 25])
    table = {"dead": dead, "alive": 40 - dead, "n": 40}
    assert list(mp.Model("p(dead, n) ~ 1", table).fit().check().skipped) == ["alive"]


def test_one_far_value_does_not_hide_a_trend():
    table = studies(np.random.default_rng(1), 30, slope=1)[["y", "se", "year"]]
    table.loc[table["year"].sub(1995).abs().idxmin(), "year"] = 19950
    assert "year" in subjects(mp.Model("est(y, se) ~ 1", table).fit().check())


def test_the_results_on_another_scale_are_no_predictor():
    table = studies(np.random.default_rng(1), 30)[["y", "se"]]
    ratio = np.exp(table["y"]).round(3)
    table = table.assign(r=np.tanh(table["y"]), hr=ratio, hr_lb=ratio / np.exp(2 * table["se"]))
    assert set(mp.Model("est(y, se) ~ 1", table).fit().check().skipped) == {"r", "hr", "hr_lb"}
