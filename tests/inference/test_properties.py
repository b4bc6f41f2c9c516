"""What must not change the prior, and small runs of simulation-based calibration."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import metaprior as mp
from benchmarks.accuracy_calibration import RESPONSES, ranks
from benchmarks.accuracy_correlated import KINDS
from benchmarks.accuracy_correlated import ranks as correlated_ranks

Q = [0.025, 0.5, 0.975]
SEEDS = st.integers(0, 10_000)
NORMAL = [
    "est(y, se) ~ 1",
    "est(y, se) ~ x + (1|g)",
    "y ~ x",
    "y ~ (1|g)",
    "est(y, gap) ~ 1",
    "est(y, n=n) ~ 1",
]
ALL = [*NORMAL, "log(est(n, se)) ~ (1|g)", "p(e, n) ~ x", "rate(e, n) ~ 1"]


def studies(seed):
    rng = np.random.default_rng(seed)
    k = rng.integers(3, 12)
    se, n = np.exp(rng.normal(size=k)), rng.integers(5, 200, k)
    data = {
        "y": rng.normal(size=k) * np.exp(rng.normal()),
        "se": se,
        "x": rng.normal(size=k),
        "n": n,
    }
    data |= {"e": rng.binomial(n, rng.beta(0.5, 5, k)), "g": rng.integers(0, 4, k)}
    return pd.DataFrame(data | {"gap": np.where(np.arange(k) % 3, se, np.nan)})


def quantiles(formula, data, x=0.5):
    model = mp.Model(formula, data)
    prior = model.fit("quadrature").predict_prior({"x": x} if " x" in formula else None)
    return model.spec.link.forward(prior.ppf(Q))


def assert_same(found, expected):
    assert found == pytest.approx(expected, abs=1e-4 * np.ptp(expected))


@given(SEEDS, st.sampled_from(ALL))
def test_row_order_and_labels(seed, formula):
    data = studies(seed)
    other = data.sample(frac=1, random_state=seed).assign(
        g=lambda d: d.g.map("lab {}".format).str[::-1]
    )
    assert_same(quantiles(formula, other), quantiles(formula, data))


@given(SEEDS, st.sampled_from(NORMAL), st.integers(-9, 9), st.floats(-1e6, 1e6))
def test_units_and_shifts_of_the_quantity(seed, formula, power, shift):
    data, factor = studies(seed), 10.0**power
    other = data.assign(y=(data.y + shift) * factor, se=data.se * factor, gap=data.gap * factor)
    assert_same(quantiles(formula, other) / factor - shift, quantiles(formula, data))


@given(SEEDS, st.sampled_from([f for f in ALL if " x" in f]), st.integers(-6, 6))
def test_units_and_shifts_of_a_moderator(seed, formula, power):
    data, factor = studies(seed), 10.0**power
    other = data.assign(x=(data.x + 2000) * factor)
    assert_same(quantiles(formula, other, 2000.5 * factor), quantiles(formula, data))


@given(SEEDS, st.integers(-9, 9))
def test_units_of_exposure(seed, power):
    data = studies(seed)
    other = quantiles("rate(e, n) ~ 1", data.assign(n=data.n * 10.0**power))
    assert_same(other + power * np.log(10), quantiles("rate(e, n) ~ 1", data))


@given(SEEDS)
def test_counting_failures_mirrors_counting_successes(seed):
    data = studies(seed)
    assert_same(-quantiles("p(n - e, n) ~ 1", data)[::-1], quantiles("p(e, n) ~ 1", data))


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("k", [2, 10])
def test_the_next_true_value_has_a_uniform_rank(response, k):
    assert stats.kstest(ranks(response, k, "quadrature", runs=40), "uniform").pvalue > 0.002


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "est(" in KINDS[kind][0]])
def test_correlated_studies_are_calibrated(kind):
    for found in correlated_ranks(kind, 60).T:
        assert stats.kstest(found, "uniform").pvalue > 0.005
