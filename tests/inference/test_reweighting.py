"""A reweighting that is trusted gives the exact posterior, whatever the two priors."""

import numpy as np
import pytest
from scipy import stats

import metaprior as mp
from metaprior.inference.reweighting.other_priors import PriorChange, weights_under
from metaprior.inference.reweighting.trust import doubt, likelihood_falls, trusted

GRID = np.linspace(-8, 8, 32_001)
Q = [0.025, 0.5, 0.975]


def exact_quantiles(prior, log_likelihood, q):
    logs = prior.logpdf(GRID) + log_likelihood
    mass = np.exp(logs - logs.max())
    below = (np.cumsum(mass) - mass / 2) / mass.sum()
    return np.interp(q, below[mass > 0], GRID[mass > 0])


def error_if_trusted(old, new, log_likelihood, rng, one_peak=True):
    """In units of the tolerance for each quantile; None if the reweighting is refused."""
    old, new = mp.Prior(old).distribution, mp.Prior(new).distribution
    draws = np.sort(exact_quantiles(old, log_likelihood, rng.random(4000)))
    weights = weights_under([PriorChange(draws, old, new)], one_peak=one_peak)
    if weights is None:
        return None
    # In probability, since a quantile between two modes is ill-defined.
    exact = exact_quantiles(new, log_likelihood, Q)
    return np.abs([weights[draws <= x].sum() for x in exact] - np.array(Q)) / [0.02, 0.06, 0.02]


def mixture(rng):
    weights = rng.dirichlet(np.ones(rng.integers(1, 4))) * 10.0 ** rng.integers(-4, 1)
    return [(w, rng.normal(0, 1), 10 ** rng.uniform(-1.7, 0)) for w in weights]


def written(parts):
    total = sum(w for w, *_ in parts)
    return " + ".join(f"{w / total:.12f}*Normal({m}, {s})" for w, m, s in parts)


def test_any_change_of_mixture_is_right_or_refused():
    rng, errors = np.random.default_rng(0), []
    for _ in range(150):
        old = mixture(rng)
        new = [(w * rng.uniform(0.5, 2), m, s) for w, m, s in old] + mixture(rng)[: rng.integers(3)]
        data = stats.t(3, rng.normal(0, 1), 10 ** rng.uniform(-1.3, 0)).logpdf(GRID) * 5
        errors.append(error_if_trusted(written(old), written(new), data, rng))
    kept = [error for error in errors if error is not None]
    assert 30 < len(kept) < 140
    assert np.max(kept) < 1


@pytest.mark.parametrize(
    ("old", "new", "mean", "se", "used"),
    [
        ("Normal(0, 0.02)", "0.8*Normal(0, 0.02) + 0.2*Normal(1, 0.1)", 1, 0.11, False),
        ("Normal(0, 0.02)", "0.999999*Normal(0, 0.02) + 0.000001*Normal(1, 0.1)", 1, 0.11, False),
        ("Normal(0, 0.02)", "StudentT(30, 0, 0.02)", 3, 0.11, False),
        ("Uniform(-1, 1)", "Uniform(-1, 1.5)", 1, 0.2, False),
        (
            "0.5*Normal(0, 0.02) + 0.5*Normal(2, 0.02)",
            "0.49999*Normal(0, 0.02) + 0.49999*Normal(2, 0.02) + 0.00002*Normal(1, 0.02)",
            1,
            0.15,
            False,
        ),
        ("Normal(0, 1)", "Normal(0, 3)", 0.5, 0.2, True),
        ("Normal(0, 1)", "Cauchy(0, 1)", 0.5, 0.2, True),
        ("HalfNormal(1)", "HalfNormal(0.5)", 0, 2, True),
        ("HalfNormal(1)", "HalfCauchy(1)", 0.2, 0.2, True),
        ("Normal(0, 3)", "0.8*Normal(0, 0.5) + 0.2*Normal(1, 1)", 0.5, 0.3, True),
    ],
)
def test_even_weights_are_not_enough(old, new, mean, se, used):
    data = stats.norm(mean, se).logpdf(GRID)
    error = error_if_trusted(old, new, data, np.random.default_rng(1))
    assert (error is not None) == used
    assert error is None or error.max() < 1


def test_a_second_peak_of_the_likelihood_is_not_missed():
    data = np.logaddexp(stats.norm(0, 0.05).logpdf(GRID), 10 + stats.norm(4, 0.05).logpdf(GRID))
    rng = np.random.default_rng(2)
    assert error_if_trusted("Normal(0, 0.5)", "Normal(0, 3)", data, rng, one_peak=False) is None


def test_the_side_on_which_the_likelihood_falls():
    draws, prior = np.random.default_rng(3).normal(size=4000), stats.norm
    assert likelihood_falls(draws, prior(0, 5).logpdf) == (True, True)
    assert likelihood_falls(draws, prior(0, 1).logpdf) == (False, False)
    assert likelihood_falls(draws, prior(-2, 1).logpdf) == (True, False)


def test_unsteady_weights_are_refused():
    tails = [stats.genpareto(k).rvs(4000, random_state=0) for k in (0.1, 0.9)]
    light, heavy = (weights / weights.sum() for weights in tails)
    assert trusted(light, unseen=0)
    assert not trusted(heavy, unseen=0)
    assert not trusted(light, unseen=0.05)
    assert not trusted(light, unseen=0, efficiency=0.01)
    assert doubt(np.full((1, 9), np.nan), unseen=np.nan, needed=0) == np.inf
