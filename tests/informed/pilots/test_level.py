"""By default the level may differ between a pilot and the main study, and the slopes do not."""

import bambi
import numpy as np
import pandas as pd
import pytest
from informed.pilots.exact import as_fit, exact_fit, pilot_priors, trees
from informed.pilots.quadrature import (
    carried,
    coverage,
    fitted_pilot,
    level_intervals,
    moderator,
    simulated,
)
from scipy import special, stats

import metaprior as mp
from metaprior.common.arrays import log_sum_exp

PILOT, MAIN = trees(36, 1), trees(90, 2)
ADDED = 2 * 0.5**2 * np.exp(2 * 0.7**2)
"""The variance of the difference in level, where tau is lognormal around 0.5."""


def added(formula, table, **options):
    """The covariance that tau adds between the rows' linear predictors."""
    priors, same = (pilot_priors(formula, table, 1000, **each) for each in (options, {"tau": 0}))
    x = priors.study.design.matrix
    return x @ (priors.covariance() - same.covariance()).to_numpy()[:-1, :-1] @ x.T


@pytest.mark.parametrize(("family", "sizes"), [("poisson", (200, 8)), ("bernoulli", (100, 100))])
def test_the_interval_holds_a_level_that_differs(family, sizes):
    held = coverage(family, sizes, [0, 0.25, 0.5], pilots=6, mains=300).mean(axis=0)
    assert (held >= 0.93).all()
    assert coverage(family, sizes, [0.5], pilots=2, mains=300, tau=0).mean() < 0.8


def test_a_year_with_a_tenth_of_the_ticks_keeps_its_own_level():
    rng, family = np.random.default_rng(1), "negativebinomial"
    pilot = fitted_pilot(family, 155, rng)
    y = simulated(family, 0.7 - np.log(10), 131, rng)
    default, same = (
        level_intervals(family, carried(family, mp.from_pilot(*pilot, tau=tau), y[0]), y)[0]
        for tau in (None, 0)
    )
    alone = np.log(y.sum() / np.exp(0.4 * moderator(131)).sum())
    assert default.mean() == pytest.approx(alone, abs=0.1)
    assert same[0] > default[1]


@pytest.mark.parametrize("seed", range(3))
def test_every_coding_shifts_the_same_level_in_the_outcomes_units(seed):
    rng = np.random.default_rng(seed)
    unit, origin = 10 ** rng.uniform(-4, 4), rng.choice([1990, -300, 10**5])
    table = trees(120, seed).eval(f"y = {unit} * y\nyear = x + {origin}")
    for right in (
        "species + year",
        "0 + species + year",
        "0 + year + species",
        "S(species) * scale(x)",
    ):
        expected = ADDED * table["y"].var(ddof=0)
        np.testing.assert_allclose(added(f"y ~ {right}", table), expected, rtol=2e-3)


def test_a_log_has_no_units_and_a_line_through_the_origin_no_level():
    np.testing.assert_allclose(added("log(y) ~ x", PILOT), ADDED, rtol=2e-3)
    np.testing.assert_allclose(added("np.log10(y) ~ x", PILOT), ADDED / np.log(10) ** 2, rtol=2e-3)
    assert not added("y ~ 0 + x", PILOT).any()


def test_an_inverse_link_follows_the_outcomes_units():
    def sd(unit):
        table = PILOT.assign(y=unit * PILOT["y"])
        draws = np.random.default_rng(0).normal(1, 0.01, 1000) / table["y"].mean()
        model = bambi.Model("y ~ 1", table, family="gamma", auto_scale=False)
        return mp.from_pilot(model, as_fit({"Intercept": draws}), sds=False).summary()["sd"].item()

    assert sd(1) == pytest.approx(1000 * sd(1000))
    assert sd(1) == pytest.approx(np.sqrt(ADDED) / PILOT["y"].mean(), rel=0.01)


def test_slopes_are_carried_whole_and_a_dict_keeps_the_default():
    plain, default, both = (
        pilot_priors("y ~ x", PILOT, tau=tau).covariance() for tau in (0, None, {"x": 1})
    )
    np.testing.assert_allclose(default.iloc[1:], plain.iloc[1:])
    np.testing.assert_allclose(np.diag(both - default), [0, 2, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("tau", "values"),
    [
        ("HalfNormal(2)", lambda u: stats.halfnorm.ppf(u, 0, 2)),
        ("HalfCauchy(1)", stats.halfcauchy.ppf),
        (
            "0.9*HalfNormal(0.01) + 0.1*HalfNormal(5)",
            lambda u: stats.halfnorm.ppf(
                np.where(u < 0.9, u / 0.9, 10 * u - 9), 0, np.where(u < 0.9, 0.01, 5)
            ),
        ),
    ],
)
def test_an_uncertain_tau_gives_the_density_of_the_full_integral(tau, values):
    model = bambi.Model("y ~ 1", PILOT)
    draws = special.ndtri((np.random.default_rng(0).permutation(2000) + 0.5) / 2000) / 5
    prior = mp.from_pilot(model, as_fit({"Intercept": draws}), tau=tau, sds=False).informative
    gaps = np.array([0, 0.3, 1, 3, 8])[:, None]
    sds = np.sqrt(0.04 + 2 * values((np.arange(20_000) + 0.5) / 20_000) ** 2)
    expected = stats.norm.pdf(gaps, 0, sds).mean(axis=1)
    np.testing.assert_allclose(np.exp(log_sum_exp(prior.log_parts(gaps))), expected, rtol=0.15)


@pytest.mark.parametrize("right", ["0 + species + year", "species + year + I(year**2)"])
def test_the_samplers_axes_are_uncorrelated_with_raw_years(right):
    pilot, main = (table.assign(year=2000 + table["x"]) for table in (PILOT, MAIN))
    model = mp.informed_model(f"y ~ {right}", main, pilot_priors(f"y ~ {right}", pilot, sds=False))
    joint = model.joint
    rows = joint.likelihood.standardised(*joint.frame).design
    precision = np.linalg.inv(joint.scores.covariance) + rows.T @ rows
    np.testing.assert_allclose(precision, np.eye(len(precision)), atol=0.05)


def test_powers_of_a_raw_year_that_cannot_be_carried_are_refused():
    model = bambi.Model("y ~ year + I(year**2) + I(year**3)", PILOT.eval("year = 2000 + x"))
    with pytest.raises(mp.MetapriorError, match="go together too closely"):
        mp.from_pilot(model, exact_fit(model))


@pytest.mark.sampling
def test_nuts_agrees_with_quadrature_under_the_default():
    rng, family = np.random.default_rng(2), "poisson"
    priors = mp.from_pilot(*fitted_pilot(family, 400, rng))
    y = simulated(family, -0.3, 10, rng)
    expected = level_intervals(family, carried(family, priors, y[0]), y)[0]
    table = pd.DataFrame({"x": moderator(10), "y": y[0]})
    model = mp.informed_model("y ~ x", table, priors, family=family)
    draws = model.fit(random_seed=1, progressbar=False).posterior["Intercept"]
    np.testing.assert_allclose(
        draws.quantile([0.025, 0.975]), expected, atol=0.06 * np.ptp(expected)
    )
