"""Counts in groups need NUTS. Its reweighted draws are held against dense integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import metaprior as mp

pytestmark = pytest.mark.sampling

LAB = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7])
EVENTS = np.array([9, 12, 7, 15, 18, 13, 4, 6, 3, 10, 11, 8, 5, 14, 19, 9, 12, 16])
N, TAU = 40, 0.3
MU, SD = np.linspace(-3, 1.5, 61)[:, None, None], np.linspace(0.02, 2.5, 63)[:, None]
Z = np.linspace(-5, 5, 81)
WEIGHTS = stats.norm.pdf(Z) / stats.norm.pdf(Z).sum()


@pytest.fixture(autouse=True)
def _keep_the_draws(monkeypatch):
    """Quadrature can fit this model too, and would otherwise stand in for the draws."""
    for module in ("check", "sensitivity"):
        monkeypatch.setattr(f"metaprior.checks.{module}.quickest", lambda posterior: posterior)


@pytest.fixture(scope="module")
def fit():
    table = pd.DataFrame({"events": EVENTS, "n": N, "lab": LAB})
    priors = {"Intercept": "Normal(-1, 1)", "tau": TAU, "tau_lab": "HalfNormal(0.7)"}
    return mp.Model("p(events, n) ~ (1|lab)", table, priors).fit("nuts", seed=1, progress=False)


@pytest.fixture(scope="module")
def likelihoods():
    """(rows, mu, tau_lab, the lab's effect)"""
    eta = np.linspace(-16, 16, 1601)
    p = special.expit(eta[:, None] + TAU * Z)
    return np.array(
        [np.interp(MU + SD * Z, eta, stats.binom.pmf(y, N, p) @ WEIGHTS) for y in EVENTS]
    )


def joint(likelihoods, kept, scale=0.7):
    labs = [likelihoods[kept & (lab == LAB)].prod(axis=0) @ WEIGHTS for lab in range(8)]
    return np.prod(labs, axis=0) * (stats.norm.pdf(MU, -1) * stats.norm.pdf(SD, 0, scale))[..., 0]


def test_rows_and_groups_left_out(fit, likelihoods):
    check, rows = fit.check(nuts_refits=1), np.arange(len(LAB))
    assert fit.method == "nuts"
    for held in check.held_out.values():
        exact = []
        for row in rows:
            rest = held.codes != held.codes[row]
            odds = joint(likelihoods, rest | (rows == row)).sum() / joint(likelihoods, rest).sum()
            exact.append(np.log(odds))
        assert held.log_density == pytest.approx(exact, abs=0.1)
    assert not check.findings


def test_what_needs_a_refit_that_is_not_allowed_is_withheld(fit):
    check = fit.check(nuts_refits=0)
    labs = check.groups["lab"]
    assert labs.index[labs["method"] == "rough"].tolist() == ["2"]
    assert labs.index[labs["log_score"].isna()].tolist() == ["2"]
    assert "could not be checked" in check.verdict


def test_sensitivity_reweights_the_draws(fit, likelihoods):
    prior = fit.sensitivity({"it": {"tau_lab": "HalfNormal(0.35)"}}).priors["it"]
    weights = joint(likelihoods, LAB >= 0, scale=0.35)
    below = stats.norm.cdf(special.logit(prior.ppf(0.9)), MU, np.hypot(SD, TAU))[..., 0]
    assert np.average(below, weights=weights) == pytest.approx(0.9, abs=0.007)


def test_plots_of_draws(fit):
    from matplotlib.figure import Figure

    x, density = mp.plots.tau(fit, "tau_lab", ax=Figure().subplots()).lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.03)
    assert len(mp.plots.forest(fit, ax=Figure().subplots()).get_yticks()) == len(LAB) + 2
