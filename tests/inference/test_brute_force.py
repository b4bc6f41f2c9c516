"""The engines' shortcuts against the slow, plain way."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import optimize, special, stats

import metaprior as mp
from benchmarks import made_up
from metaprior.formula.observations.count_integral import fit_counts
from metaprior.formula.observations.proportions import Proportions
from metaprior.formula.observations.rates import Rates
from metaprior.inference.engines.choice import engine_for
from metaprior.inference.integration import importance
from metaprior.inference.integration.peak import find_peak
from metaprior.inference.locations import typical_row
from metaprior.inference.true_value import predict
from metaprior.priors.distributions.links import LINKS

Q = [0.025, 0.5, 0.975]
SDS = {"tau_a": 0.7, "tau_b": 0.5, "tau_c": 0.4, "tau": 0.3}


def taxonomy(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(0, [[5], [3], [2]], (3, rows))
    x = rng.normal(size=rows)
    y = rng.normal(size=5)[a] + rng.normal(size=15)[3 * a + b] / 2 + x + rng.normal(size=rows) / 2
    return pd.DataFrame({"y": y, "se": rng.uniform(0.1, 0.5, rows), "x": x, "a": a, "b": b, "c": c})


def test_nested_levels_match_the_dense_gaussian_process():
    data = taxonomy()
    fit = mp.Model(
        "est(y, se) ~ x + (1|a/b/c)", data, SDS | dict.fromkeys(["Intercept", "x"], "Normal(0, 2)")
    ).fit()
    old, fresh = data.iloc[0], mp.new("fresh")
    rows = (
        [[old.a, old.b, old.c]] * 2
        + [[old.a, old.b, fresh]] * 2
        + [[old.a, fresh, None], [fresh, None, None]]
    )
    new = pd.DataFrame(rows, columns=list("abc")).assign(x=np.linspace(-2, 2, 6))
    both = pd.concat([data, new.fillna(-1).replace({fresh: 99})], ignore_index=True)
    cov, same = 4 * (1 + np.outer(both.x, both.x)) + 0.09 * np.eye(len(both)), True
    for name in "abc":
        labels = both[name].to_numpy(dtype=float)
        same = same & np.equal.outer(labels, labels)
        cov += SDS[f"tau_{name}"] ** 2 * same
    gain = np.linalg.solve(cov[:60, :60] + np.diag(data.se**2), cov[:60]).T
    mean, cov = gain @ data.y, cov - gain @ cov[:60]

    priors = fit.predict_priors(new)
    assert [p.mean() for p in priors] == pytest.approx(mean[60:])
    assert [p.var() for p in priors] == pytest.approx(np.diag(cov)[60:])
    assert fit.shrinkage()["mean"].to_numpy() == pytest.approx(mean[:60])
    assert fit.shrinkage()["sd"].to_numpy() == pytest.approx(np.diag(cov)[:60] ** 0.5)
    draws = priors.rvs(200_000, random_state=1)
    np.testing.assert_allclose(np.cov(draws.T), cov[60:, 60:], atol=0.012)
    np.testing.assert_allclose(draws.mean(axis=0), mean[60:], atol=0.01)


def test_importance_sampling_matches_the_grid_within_its_stated_error():
    model = mp.Model("est(y, se) ~ x + (1|a/b)", taxonomy())
    spec, on_grid = model.spec, model.fit().posterior
    sampled = importance.by_importance(find_peak(spec, engine_for(spec)))
    assert "pareto_k" in sampled.diagnostics and not on_grid.diagnostics
    exact, found = (predict(p, typical_row(spec)).quantiles(Q)[0] for p in (on_grid, sampled))
    assert np.abs(found - exact).max() / np.ptp(exact) < 2 * sampled.error < 2e-3


@pytest.mark.parametrize("k", [0.1, 0.9])
def test_pareto_shape_is_arvizs(k):
    weights = stats.genpareto(k).rvs(4000, random_state=0)
    expected = array_stats.psislw(-np.log(weights))[1]
    assert importance.pareto_shape(weights) == pytest.approx(expected, abs=0.03)


def count_pmf(kind, events, size, x):
    return (
        stats.poisson.pmf(events, size * x)
        if kind == "poisson"
        else stats.binom.pmf(events, size, x)
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
@pytest.mark.parametrize("tau", [0.01, 0.3, 0.6, 1, 2, 10, 100])
def test_a_counts_marginal_likelihood(link, tau):
    kind = "poisson" if link == "log" else "binomial"
    events, size = np.array(
        [[0, 0, 0, 1, 1, 12, 29, 30, 1], [1, 30, 5000, 1, 30, 30, 30, 30, 5000.0]]
    )
    counts = (Rates if kind == "poisson" else Proportions)(LINKS[link], None, events, size)
    for offset in (-1.5, 0, 1.5):
        eta = counts.y + offset * np.sqrt(tau**2 + counts.variance) * min(1, 3 / tau)
        fit = fit_counts(counts, eta, np.array(tau), moments=True)
        theta = eta + np.sinh(np.linspace(-1, 1, 40001) * np.arcsinh(12 * tau))[:, None]
        mass = count_pmf(kind, events, size, np.clip(counts.link.inverse(theta), 1e-100, 1e100))
        mass *= stats.norm.pdf(theta, eta, tau) * np.gradient(theta, axis=0)
        total = mass.sum(axis=0)
        np.testing.assert_allclose(fit.log_marginal + counts.log_constant, np.log(total), atol=1e-4)
        mean = (mass * (theta - eta)).sum(axis=0) / total
        np.testing.assert_allclose(fit.mean, mean, atol=1e-3 * tau)


def quantiles_of(weights, cdf):
    weights = weights / weights.sum()
    return [optimize.brentq(lambda z, q=q: (weights * cdf(z)).sum() - q, -80, 80) for q in Q]


@pytest.mark.parametrize("link", ["logit", "cloglog", "log"])
def test_count_regression_with_an_offset(link):
    data = pd.DataFrame(
        {"e": [0, 3, 2, 9, 14], "n": 30, "x": [-2, -1, 0, 1, 2], "t": [1, 2, 1, 1, 2]}
    )
    left, kind = ("rate", "poisson") if link == "log" else ("p", "binomial")
    priors = {"Intercept": "Normal(0, 2)", "x": "Normal(0, 1)", "tau": "LogNormal(-0.7, 0.4)"}
    fit = mp.Model(f"{left}(e, n) ~ x + offset(log(t))", data, priors, link).fit("quadrature")

    a, b, tau = np.meshgrid(
        np.linspace(-5, 1, 61), np.linspace(-1.3, 2.7, 41), np.exp(np.linspace(-2.7, 1.3, 17))
    )
    weights = stats.norm.pdf(a, 0, 2) * stats.norm.pdf(b) * stats.norm.pdf(np.log(tau), -0.7, 0.4)
    z = np.linspace(-6, 6, 49)
    for row in data.itertuples():
        x = LINKS[link].inverse((a + b * row.x + np.log(row.t))[..., None] + tau[..., None] * z)
        weights = weights * (count_pmf(kind, row.e, row.n, x) @ stats.norm.pdf(z))
    expected = quantiles_of(weights, lambda z: special.ndtr((z - a - 1.5 * b) / tau))
    found = LINKS[link].forward(fit.predict_prior({"x": 1.5, "t": 1}).ppf(Q))
    assert found == pytest.approx(expected, abs=1e-4 * np.ptp(expected))


def test_all_zero_table():
    priors = {"Intercept": "Normal(-3, 5)", "tau": "LogNormal(0, 0.5)"}
    fit = mp.Model("p(e, n) ~ 1", pd.DataFrame({"e": 0, "n": [30] * 3}), priors).fit("quadrature")
    mu, tau = np.meshgrid(np.linspace(-35, 8, 431), np.exp(np.linspace(-2.5, 2.5, 26)))
    z = np.linspace(-7, 7, 281)
    row = special.expit(-mu[..., None] - tau[..., None] * z) ** 30 @ stats.norm.pdf(z)
    weights = row**3 * stats.norm.pdf(mu, -3, 5) * stats.norm.pdf(np.log(tau), 0, 0.5)
    expected = quantiles_of(weights, lambda z: special.ndtr((z - mu) / tau))
    assert special.logit(fit.predict_prior().ppf(Q)) == pytest.approx(
        expected, abs=1e-4 * np.ptp(expected)
    )


def test_student_t_heterogeneity():
    y, priors = np.array([0.1, -0.3, 0.4, 0, 3.0]), {"tau": "LogNormal(-1, 0.5)"}
    fit = mp.Model(
        "est(y, 0.3) ~ 1", pd.DataFrame({"y": y}), priors, heterogeneity="student_t"
    ).fit()
    mu, tau = np.meshgrid(np.linspace(-4, 5, 301), np.exp(np.linspace(-3.5, 1.5, 26)))
    z, weights = np.linspace(-9, 9, 401), stats.norm.pdf(np.log(tau), -1, 0.5)
    for value in y:
        density = (1 + ((value + 0.3 * z - mu[..., None]) / tau[..., None]) ** 2 / 4) ** -2.5
        weights = weights * (density @ stats.norm.pdf(z)) / tau
    expected = quantiles_of(weights, lambda z: special.stdtr(4, (z - mu) / tau))
    assert fit.predict_prior().ppf(Q) == pytest.approx(expected, abs=1e-4 * np.ptp(expected))


@pytest.mark.parametrize("seed", range(3))
def test_two_sds_that_share_one_variance_need_no_nuts(seed):
    """With one repeat in 186 rows, the posterior of tau and tau_source is an L-shaped ridge."""
    table = made_up.taxonomy(186, seed).assign(source=[0, *range(185)])
    formula = "log(y) ~ x + (1|family/genus/species/source)"
    table.loc[1, ["family", "genus", "species"]] = table.iloc[0]
    fit = mp.Model(formula, table).fit("quadrature")
    assert fit.posterior.diagnostics["effective_points"] > 500


def test_twin_sds_by_importance_sampling_match_the_grid(monkeypatch):
    table = made_up.studies(60).assign(twin=[0, *range(59)])
    model = mp.Model("est(y, se) ~ 1 + (1|lab/twin)", table)
    exact = model.fit().predict_prior().ppf(Q)
    monkeypatch.setattr("metaprior.inference.engines.linear.MOST_ROWS_ON_3D_GRID", 0)
    sampled = model.fit()
    assert "pareto_k" in sampled.posterior.diagnostics
    assert sampled.predict_prior().ppf(Q) == pytest.approx(exact, abs=2e-3 * np.ptp(exact))
