"""Under a mixture from a pilot, draws have the right mode or are refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from informed.pilots.exact import pilot_priors
from scipy import special

import metaprior as mp
from metaprior.informed.pilots.normal_mixture import NormalMixture
from metaprior.priors.distributions.pieces import WHOLE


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
    logs = NormalMixture(prior.weights, prior.means @ x.T, marginals).log_parts(y[None])[0]
    return NormalMixture(special.softmax(logs), means, covariances)


@pytest.mark.parametrize("seed", range(2))
def test_the_pieces_add_up_to_the_prior(seed):
    rng = np.random.default_rng(seed)
    pilot, main = study(300, seed), study(30, seed, slope=rng.uniform(0, 1.3))
    model = informed(main, pilot, robust=rng.uniform(0.05, 0.5), tau=[0, None][seed % 2])
    scores, z = model.joint.scores, rng.normal(size=2)
    model.build()
    variable = model.backend.model["pilot_scores"]
    density, choice = pm.logp(variable, z), variable.tag.choice
    parts = scores.log_parts(z[None])[0]
    assert choice.count == 2
    for piece, kept in ((WHOLE, parts), (0, parts[:-1]), (1, parts[-1:])):
        choice.index.set_value(np.array(piece))
        assert density.eval(mode="FAST_COMPILE") == pytest.approx(special.logsumexp(kept))


def test_chains_start_where_the_main_study_alone_would_be():
    model = informed(study(30, 1, slope=3, origin=2000), study(3000, 0, origin=2000), robust=0.2)
    mean, factor = model.joint.frame
    assert mean[1] == pytest.approx(3, abs=np.linalg.norm(factor[1]))
    assert np.linalg.norm(factor[1]) == pytest.approx(30**-0.5, rel=0.15)


GAP = "0.95*HalfNormal(0.01) + 0.05*Gamma(20, 10)"


def test_a_tau_with_a_gap_is_in_pieces_and_the_default_is_not():
    pilot, main = study(3000, 0), study(30, 1, level=0.7)
    assert informed(main, pilot, tau=GAP).joint.pieces.any()
    assert not informed(main, pilot).joint.pieces.any()


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("conflict", "options"), [({"slope": 0.65}, {"robust": 0.1}), ({"level": 0.7}, {"tau": GAP})]
)
def test_nuts_weighs_both_modes_with_raw_years(conflict, options):
    pilot, main = study(20_000, 0, origin=2000), study(30, 1, origin=2000, **conflict)
    model = informed(main, pilot, **options)
    posterior, (mean, factor) = conjugate(model), model.joint.frame
    weight = posterior.weights[model.joint.pieces == 0].sum()
    assert 0.1 < weight < 0.9
    draws = model.fit(random_seed=1, progressbar=False).posterior
    row = np.array([1, 2001])
    sd = np.sqrt(row @ factor @ posterior.covariance @ factor.T @ row)
    sampled = draws["Intercept"] + 2001 * draws["x"]
    assert sampled.mean() == pytest.approx(row @ (mean + factor @ posterior.mean), abs=0.1 * sd)
    assert sampled.std() == pytest.approx(sd, rel=0.06)
    if "robust" in options:
        assert draws["pilot_weight"].mean() == pytest.approx(weight, abs=0.03)
