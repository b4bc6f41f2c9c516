"""`metaprior predict` prints the check's findings, wherever the check is cheap."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import metaprior as mp
from benchmarks.accuracy_checks import model, studies
from metaprior.checks.check import is_cheap
from metaprior.cli import app

BCG = ["predict", "bcg", "--formula", "est(log_rr, se) ~ 1"]


def printed(*arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0
    return result.stdout


def test_findings_are_printed_with_the_formula_to_try():
    text = printed(*BCG)
    assert "Checks   The checks found that the results depend on latitude." in text
    assert "Try est(log_rr, se) ~ 1 + latitude\n" in text
    check = json.loads(printed(*BCG, "--json"))["check"]
    assert check["ran"]
    assert [(each["kind"], each["subject"]) for each in check["findings"]] == [
        ("column", "latitude")
    ]


def test_a_check_that_fails_does_not_cost_the_prior(monkeypatch):
    expected = json.loads(printed(*BCG, "--json"))

    def failing(self):
        raise np.linalg.LinAlgError("no convergence")

    monkeypatch.setattr(mp.Fit, "check", failing)
    result = json.loads(printed(*BCG, "--json"))
    assert result["quantiles"] == expected["quantiles"]
    assert not result["check"]["ran"]
    assert "The checks failed, which does not affect the prior: no convergence" in printed(*BCG)


@pytest.mark.parametrize(
    ("formula", "count", "cheap"),
    [
        ("est(y, se) ~ 1", 5000, True),
        ("p(events, n) ~ 1", 100, True),
        ("est(y, se) ~ year + (1|lab)", 100, True),
        ("est(y, se) ~ (1|lab)", 3000, False),
    ],
)
def test_cheapness_follows_from_the_model(formula, count, cheap):
    assert is_cheap(model(formula, studies(np.random.default_rng(0), count)).fit()) == cheap


def test_the_sections_have_their_headings():
    lines = printed(*BCG).split("\n\n")[-1].splitlines()
    headings = [line.split()[0] for line in lines if not line.startswith(" ")]
    assert headings == ["Pooled", "Spread", "Assumes", "Checks", "Method", "Cite"]
