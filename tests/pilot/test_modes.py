"""Under a mixture from a pilot, draws have the right mode or are refused."""

import numpy as np
import pandas as pd
import pytest
from pilot.exact import as_fit, pilot_priors
from scipy import special

import metaprior as mp
from metaprior.pilot.normals import Normals


def study(n, seed, *, level=0.0, slope=0.0, origin=0.0):
    rng = np.random.default_rng(seed)
    x, noise = np.linspace(-1.7, 1.7, n), rng.standard_normal(n)
    noise -= np.polyval(np.polyfit(x, noise, 1), x)
    return pd.DataFrame({"x": origin + x, "y": level + slope * x + noise / noise.std()})


def informed(main, pilot, **options):
    priors = pilot_priors("y ~ x", pilot, sds=False, **options) | {"sigma": 1}
    return mp.informed_model("y ~ x", main, priors)


def conjugate(model):
    """The exact posterior of `pilot_scores`, since the errors' SD is fixed at 1."""
    prior, (mean, factor) = model.joint.scores, model.joint.frame
    x = np.column_stack([np.ones(len(model.data)), model.data["x"]])
    y, x = model.data["y"].to_numpy() - x @ mean, x @ factor
    covariances = np.linalg.inv(np.linalg.inv(prior.covariances) + x.T @ x)
    gaps = y - prior.means @ x.T
    means = prior.means + np.einsum("kij,kj->ki", covariances, gaps @ x)
    marginals = np.eye(len(y)) + x @ prior.covariances @ x.T
    logs = Normals(prior.weights, prior.means @ x.T, marginals).log_parts(y[None])[0]
    return Normals(special.softmax(logs), means, covariances)


def draws_from(posterior, kept, rng):
    weights = posterior.weights[kept] + 1e-300
    part = Normals(weights / weights.sum(), posterior.means[kept], posterior.covariances[kept])
    return as_fit({"pilot_scores": part.draw((4000,), rng)})


@pytest.mark.parametrize("seed", range(12))
def test_draws_that_lack_a_mode_are_found_out(seed):
    rng = np.random.default_rng(seed)
    origin, slope = rng.choice([0, 2000]), rng.uniform(0.4, 1.3)
    pilot, main = study(3000, seed, origin=origin), study(30, seed, slope=slope, origin=origin)
    model = informed(main, pilot, robust=rng.uniform(0.05, 0.5), tau=[0, None][seed % 2])
    posterior, vague = conjugate(model), model.joint.scores.weights.size - 1
    assert not model.joint.missed_modes(draws_from(posterior, slice(None), rng))
    weight = posterior.weights[vague]
    for kept, lost in ((slice(vague), weight), (slice(vague, None), 1 - weight)):
        if lost > 0.05:
            assert model.joint.missed_modes(draws_from(posterior, kept, rng))


def test_chains_start_where_the_main_study_alone_would_be():
    model = informed(study(30, 1, slope=3, origin=2000), study(3000, 0, origin=2000), robust=0.2)
    mean, factor = model.joint.frame
    assert mean[1] == pytest.approx(3, abs=np.linalg.norm(factor[1]))
    assert np.linalg.norm(factor[1]) == pytest.approx(30**-0.5, rel=0.15)


def test_a_tau_with_a_gap_is_sharp_in_a_conflict_and_the_default_is_not():
    pilot, main = study(3000, 0), study(30, 1, level=0.7)
    assert informed(main, pilot, tau="0.95*HalfNormal(0.01) + 0.05*Gamma(20, 10)").sharp
    assert not informed(main, pilot).sharp


@pytest.mark.sampling
def test_nuts_weighs_both_modes_of_a_slope_in_raw_years():
    pilot, main = study(300, 0, origin=2000), study(30, 1, slope=0.6, origin=2000)
    model = informed(main, pilot, robust=0.2)
    posterior, (mean, factor) = conjugate(model), model.joint.frame
    assert 0.2 < posterior.weights[-1] < 0.8
    draws = model.fit(random_seed=1, progressbar=False).posterior
    assert draws["pilot_weight"].mean() == pytest.approx(1 - posterior.weights[-1], abs=0.07)
    assert draws["x"].mean() == pytest.approx(mean[1] + factor[1] @ posterior.mean, abs=0.04)
