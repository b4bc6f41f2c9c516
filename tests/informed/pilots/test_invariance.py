"""What the main study gets does not depend on a moderator's origin, units or coding."""

import numpy as np
import pandas as pd
import pytest
from informed.pilots.exact import pilot_priors, trees

import metaprior as mp


def fitted_prior(model):
    """The mean and covariance of the rows' linear predictors, where every term is the pilot's."""
    joint, free = model.joint, model.joint.free
    x = np.column_stack([term.data for term in model.parameters["mu"].terms.values()])
    carried, rest = joint.equations.split(x)
    noise = np.zeros((len(x), 0))
    base = np.zeros(len(x))
    if free:
        carried, base, noise = carried + rest @ free.slopes, rest @ free.base, rest @ free.factor
    return base + carried @ joint.informative.mean, (
        carried @ joint.informative.covariance @ carried.T + noise @ noise.T
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_new_species_gets_the_same_prior_however_the_model_is_written(seed):
    rng = np.random.default_rng(seed)
    origin, unit = rng.choice([1990, -500]), rng.choice([1, 30, 0.01])
    pilot, main = (
        table.assign(t=unit * (origin + table["x"]))
        for table in (trees(36, seed, species="bcd"), trees(40, seed + 9, species="abcd"))
    )
    priors = pilot_priors("y ~ species * t", pilot, 1000, sds=False)
    forms = ["species * scale(t)", "species * t", "0 + species + species:t", "S(species) * t"]
    first, *others = (fitted_prior(mp.informed_model(f"y ~ {f}", main, priors)) for f in forms)
    for mean, covariance in others:
        np.testing.assert_allclose(mean, first[0], atol=1e-5)
        np.testing.assert_allclose(covariance, first[1], atol=1e-4)


def test_with_a_given_slope_on_years_the_level_is_carried_at_the_pilots_years():
    pilot, main = (trees(36, seed).eval("year = 2000 + x") for seed in (1, 2))
    priors = pilot_priors("y ~ year", pilot, tau=0, sds=False) | {"year": "Normal(0, 5)"}
    joint = mp.informed_model("y ~ year", main, priors).joint
    np.testing.assert_allclose(joint.equations.left, [[1, pilot["year"].mean()]])
    assert joint.informative.mean[0] == pytest.approx(pilot["y"].mean())


@pytest.mark.sampling
def test_nuts_finds_a_new_arms_trend_in_raw_years():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"year": np.repeat(np.arange(2000.0, 2020), 9), "arm": [*"abc"] * 60})
    slopes = table["arm"].map({"a": 0.3, "b": -0.1, "c": 0.0})
    pilot, main = (
        table.assign(y=5 + slopes * (table["year"] - 2010) + rng.normal(size=180)) for _ in range(2)
    )
    priors = pilot_priors("y ~ arm * year", pilot.query("arm != 'a'"))
    draws = mp.informed_model("y ~ arm * year", main, priors).fit(random_seed=1, progressbar=False)
    alone = main.query("arm == 'a'")
    expected = np.polyfit(alone["year"], alone["y"], 1)[0]
    assert draws.posterior["year"].mean() == pytest.approx(expected, abs=0.005)
    assert draws.sample_stats["n_steps"].mean() < 32
