"""Other units are refused, and another sample or another range is not."""

import numpy as np
import pandas as pd
import pytest
from informed.pilots.exact import as_fit, pilot_priors
from informed.pilots.scenes import (
    count_priors,
    heights,
    intervals,
    outcomes,
    plants,
    refusal,
    visits,
)

import metaprior as mp
from metaprior.informed.pilots.matching.units import MANY, size_gap

SAME = {"pilot": (0, 1), "main": (0, 1)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("scene", "options"),
    [
        (heights, {"factor": 10, "skew": 1.0}),
        (heights, {"factor": 0.1, "term": "center(ht)"}),
        (heights, {"factor": 10, "term": "log(ht)"}),
        (heights, {"factor": 0.01, "term": "poly(ht, 2)", "median": 30}),
        (heights, {"factor": 1 / 2.54, "sizes": (200, 400)}),
        (intervals, {"factor": 12}),
        (intervals, {"factor": 1 / 365.25, "years": 2}),
        (outcomes, {"factor": 10}),
        (outcomes, {"factor": 2.54}),
        (outcomes, {"factor": 0.1, "left": "log(y)"}),
        (outcomes, {"factor": 1000, "left": "np.log10(y)"}),
    ],
)
def test_other_units_are_refused(scene, options, seed):
    assert "units may differ" in scene(np.random.default_rng(seed), **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("scene", "options"),
    [
        (heights, {"skew": 1.5, "sizes": (10, 40)}),
        (heights, {"median": 60}),
        (heights, {"median": 200, "sizes": (60, 100)}),
        (heights, {"median": 7, "term": "log(ht)"}),
        (intervals, {"years": 3}),
        (intervals, {"years": 50}),
        (outcomes, {"sizes": (6, 100)}),
        (outcomes, {"left": "log(y)", "sizes": (100, 5)}),
    ],
)
def test_the_same_units_are_not(scene, options, seed):
    assert scene(np.random.default_rng(seed), **options) is None


def test_samples_of_one_population_seldom_look_rescaled():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(2000):
        skew, repeats = rng.uniform(0, 2), rng.choice([1, 20])
        one, other = (np.exp(rng.normal(0, skew, rng.integers(4, 60))) for _ in range(2))
        other[0] *= rng.choice([0, 1, 1000])
        alarms += abs(size_gap(np.repeat(one, repeats), other)) > MANY
    assert alarms <= 20


def study(x, seed=0, slope=0.0):
    x = np.resize(np.asarray(x, dtype=float), 48)
    return pd.DataFrame({"x": x, "y": slope * x + np.random.default_rng(seed).normal(size=48)})


SPREAD = np.random.default_rng(2).normal(20, 5, 48)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([0, 1, 10], [0, 10, 100], "units may differ"),
        (range(95, 99), range(1990, 2020), "units may differ"),
        (range(10), range(2010, 2020), "units may differ"),
        (SPREAD, SPREAD + 273.15, "units may differ"),
        (np.log(SPREAD), SPREAD, "units may differ"),
        (SPREAD - SPREAD.mean(), SPREAD, "on its own values"),
        ([0, 1], [1, 2], "is coded 0 and 1"),
    ],
)
def test_another_meaning_is_refused_until_it_is_explained(old, new, message):
    assert message in refusal("y ~ x", study(new, 1), pilot_priors("y ~ x", study(old), 1000))
    told = pilot_priors("y ~ x", study(old), 1000, standardised={"x": SAME})
    assert refusal("y ~ x", study(new, 1), told) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([0, 1, 2], [0, 1, 2, 10, 50, 100]),
        ([1995, 1996], [2020, 2021]),
        (SPREAD - 19, SPREAD),
        (SPREAD - SPREAD.mean(), SPREAD[:20] - 17),
        ([0, 1], [0, 1, 2]),
    ],
)
def test_another_range_is_carried(old, new):
    assert refusal("y ~ x", study(new, 1), pilot_priors("y ~ x", study(old), 1000)) is None


def test_a_moderator_may_account_for_a_larger_outcome():
    pilot, main = study([0, 1, 2], slope=3), study([0, 1, 2, 10, 50, 100], 1, slope=3)
    assert refusal("y ~ x", main, pilot_priors("y ~ x", pilot, 1000)) is None


def test_one_wild_outcome_is_not_other_units():
    clean = plants(np.random.default_rng(0), 30)
    wild = clean.assign(y=[9999, *clean["y"][1:]])
    for pilot, main in ((clean, wild), (wild, clean)):
        assert refusal("y ~ 1", main, pilot_priors("y ~ 1", pilot, 1000)) is None


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [((2, 1), (0.2, 0.1), False), ((0.3, 0.1), (2.5, 3), False), ((20, 1), (200, 10), True)],
)
def test_estimates_are_held_against_their_errors(old, new, refused):
    pilot, main = (pd.DataFrame([row], columns=["y", "se"]) for row in (old, new))
    draws = as_fit({"Intercept": np.random.default_rng(0).normal(*old, 1000)})
    priors = mp.from_pilot(mp.informed_model("est(y, se) ~ 1", pilot), draws)
    assert (refusal("est(y, se) ~ 1", main, priors) is not None) == refused


def test_an_outcome_from_another_origin():
    pilot, main = (plants(np.random.default_rng(seed), 40) for seed in (0, 1))
    main["y"] += 273.15
    assert "outcome 'y'" in refusal("y ~ ht", main, pilot_priors("y ~ ht", pilot, 1000))
    told = pilot_priors("y ~ ht", pilot, 1000, standardised={"y": SAME})
    assert refusal("y ~ ht", main, told) is None


@pytest.mark.parametrize("formula", ["rate(y, time) ~ 1", "y ~ 1 + offset(logged)"])
def test_exposures_and_offsets_logged_by_hand(formula):
    rng = np.random.default_rng(0)
    pilot, main = visits(rng, 30).eval("logged = log(time)"), visits(rng, 60)
    priors = count_priors(pilot, formula)
    assert refusal(formula, main.eval("logged = log(time)"), priors, "poisson") is None
    months = main.eval("time = 12 * time\nlogged = log(time)")
    assert "units may differ" in refusal(formula, months, priors, "poisson")


def test_a_count_is_never_taken_for_other_units():
    rng = np.random.default_rng(0)
    priors = count_priors(visits(rng, 30, rate=30))
    assert refusal("y ~ 1 + offset(log(time))", visits(rng, 60), priors, "poisson") is None
