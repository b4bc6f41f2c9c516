import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import metaprior as mp

Q = [0.1, 0.5, 0.9]
TRUTH = stats.lognorm(0.6, scale=0.3)


def simulated(groups, size, seed=0):
    """`theta` has each row's true value, and `y` its estimate."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    theta = rng.normal(rng.normal(0, 0.7, groups)[group], TRUTH.rvs(groups, rng)[group])
    se = rng.uniform(0.05, 0.3, len(group))
    return pd.DataFrame({"group": group, "theta": theta, "y": rng.normal(theta, se), "se": se})


def test_against_integration_by_brute_force():
    table = simulated(8, 4)
    squares = 3 * table.groupby("group")["theta"].var().to_numpy()
    m, s = np.meshgrid(np.linspace(-4, 2, 121), np.linspace(0.11, 2.99, 145))
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    tau = np.exp(m[..., None] + s[..., None] * z)
    density = stats.halfcauchy.pdf(np.exp(m), scale=np.sqrt(squares.mean() / 3)) * np.exp(m)
    density *= stats.halfnorm.pdf(s)
    for total in squares:
        density *= (tau**-3 * np.exp(-total / (2 * tau**2))) @ weights
    learned = mp.learn_tau("theta ~ 1", table, "group")
    for q in (0.025, *Q, 0.975):
        below = np.average(stats.norm.cdf(np.log(learned.ppf(q)), m, s), weights=density)
        assert below == pytest.approx(q, abs=0.015)


@pytest.fixture(scope="module")
def learned():
    return mp.learn_tau("theta ~ 1", simulated(1500, 6), "group")


def test_the_true_distribution_is_recovered(learned):
    assert learned.ppf(Q) == pytest.approx(TRUTH.ppf(Q), rel=0.1)


@pytest.mark.parametrize("formula", ["est(y, se) ~ 1", "est(y, some) ~ 1", "p(events, n) ~ 1"])
def test_sampling_error_is_told_from_the_spread_of_true_values(formula):
    table = simulated(40, 12).assign(n=400)
    table["events"] = np.random.default_rng(1).binomial(400, 1 / (1 + np.exp(-table["theta"])))
    table["some"] = table["se"].where(table.index % 50 > 0)
    exact = mp.learn_tau("theta ~ 1", table, "group")
    assert mp.learn_tau(formula, table, "group").median() == pytest.approx(exact.median(), rel=0.1)


@pytest.mark.parametrize("studies", [1, 2])
def test_one_or_two_studies_give_a_calibrated_prior(studies, learned):
    new = simulated(300, studies + 1, seed=studies)
    last = new.groupby("group").tail(1)
    fits = mp.fit_each("theta ~ 1", new.drop(last.index), "group", priors={"tau": learned})
    places = [prior.cdf(value) for prior, value in zip(fits["prior"], last["theta"], strict=True)]
    assert stats.kstest(places, "uniform").pvalue > 0.01
    assert np.mean(np.abs(np.array(places) - 0.5) < 0.475) == pytest.approx(0.95, abs=0.03)


@settings(max_examples=4)
@given(factor=st.sampled_from([1e-9, 0.3, 1e9]), shift=st.floats(-100, 100))
def test_the_prior_follows_the_units(factor, shift):
    table = simulated(10, 4)
    moved = table.assign(y=(table["y"] + shift * table["group"]) * factor, se=table["se"] * factor)
    plain, scaled = (mp.learn_tau("est(y, se) ~ 1", t, "group").ppf(Q) for t in (table, moved))
    assert scaled == pytest.approx(plain * factor, rel=0.01)


def test_single_studies_and_moderators_that_are_constant_in_a_group_change_nothing():
    table = simulated(10, 4)
    plain = mp.learn_tau("theta ~ 1", table, "group")
    more = pd.concat([table, simulated(3, 1).assign(group=[20, 21, 22])])
    learned = mp.learn_tau("theta ~ depth", more.assign(depth=more["group"] * 10), "group")
    assert learned.ppf(Q) == pytest.approx(plain.ppf(Q), rel=1e-4)
    assert "40 rows in 10 groups" in learned.notes[0] and "3 other groups" in learned.notes[0]


def test_ties_and_no_heterogeneity_give_a_proper_prior(tmp_path):
    table = pd.DataFrame(
        {"group": np.repeat(range(6), 2), "y": np.repeat([26, 31, 14, 9, 52, 18], 2)}
    )
    for formula in ("y ~ 1", "est(y, 0.3) ~ 1"):
        learned = mp.learn_tau(formula, table, "group")
        assert 0.001 < learned.median() < 0.3
    learned.save(tmp_path / "tau.json")
    assert mp.Prior.load(tmp_path / "tau.json").interval() == learned.interval()


def test_refusals():
    table = simulated(6, 4).assign(paper=np.arange(24) // 2)
    with pytest.raises(mp.MetapriorError, match="Only 4 groups"):
        mp.learn_tau("y ~ 1", table[:17], "group")
    with pytest.raises(mp.MetapriorError, match="take the term for paper out"):
        mp.learn_tau("y ~ 1 + (1|paper)", table, "group")


@pytest.mark.parametrize("events", [0, 100])
def test_groups_with_no_events_or_nothing_else_teach_nothing(events):
    table = {"e": events, "n": 100, "species": np.repeat(range(6), 4)}
    with pytest.raises(mp.MetapriorError, match="Only 0 groups"):
        mp.learn_tau("p(e, n) ~ 1", table, by="species")
