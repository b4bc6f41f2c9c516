"""Under any mixture prior, a sampled result agrees with quadrature or is refused."""

import bambi
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import metaprior as mp
from metaprior.bridge.evidence import Run, log_ratio
from metaprior.bridge.modes import choices_in, sample_pieces
from metaprior.bridge.sampling import ATTEMPTS, until_converged
from metaprior.priors.distributions.links import IDENTITY, LINKS
from metaprior.priors.distributions.pieces import piece, pieces_of
from metaprior.priors.exports.pymc_variables import Variable

Q = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
# Three standard errors of a rank, at the least effective sample size that is accepted.
RANK_ERROR = 3 * np.sqrt(Q * (1 - Q) / 400)
APART = "0.8*Normal(0, 0.02) + 0.2*Normal(1, 0.1)"
NEAR_ONE = pd.DataFrame({"y": [1.1, 0.8, 1.3, 0.9, 1.0, 1.2, 0.7, 1.1], "se": 0.3})


@pytest.mark.parametrize(
    ("text", "link", "count"),
    [
        (APART, "identity", 2),
        ("0.8*Normal(0, 1) + 0.2*Normal(0, 3)", "identity", 1),
        ("0.8*Normal(0, 1) + 0.2*Normal(0, 20)", "identity", 2),
        ("0.999999*Normal(0, 1) + 0.000001*Normal(50, 1)", "identity", 2),
        ("0.3*Normal(-5, 0.1) + 0.3*Normal(0, 0.1) + 0.4*Normal(5, 0.1)", "identity", 3),
        ("0.5*Uniform(0, 1) + 0.5*Uniform(3, 4)", "identity", 2),
        ("0.5*Beta(19, 58) + 0.3*Beta(5, 15) + 0.2*Beta(40, 110)", "logit", 1),
        ("0.8*Beta(190, 580) + 0.2*Beta(1, 1)", "logit", 2),
    ],
)
def test_a_mixture_is_cut_only_at_a_cliff_or_a_gap(text, link, count):
    assert len(pieces_of(mp.Prior(text).distribution, LINKS[link])) == count


def test_no_normal_likelihood_leaves_a_deep_valley_in_any_piece():
    rng = np.random.default_rng(1)
    for _ in range(25):
        size = rng.integers(2, 6)
        parts = zip(
            rng.dirichlet(np.ones(size)),
            rng.normal(0, 2, size),
            np.exp(rng.normal(-1, 1.5, size)),
            strict=True,
        )
        whole = mp.Prior(" + ".join(f"{w}*Normal({m}, {s})" for w, m, s in parts)).distribution
        masks = pieces_of(whole, IDENTITY)
        assert (np.sum(masks, axis=0) == 1).all()
        for own in (piece(whole, mask) for mask in masks):
            x = own.ppf(np.linspace(0.001, 0.999, 500))
            value, se = rng.normal(0, 4, (50, 1)), np.exp(rng.normal(0, 1, (50, 1)))
            logs = own.logpdf(x) + stats.norm.logpdf(x, value, se)
            left = np.maximum.accumulate(logs, axis=1)
            right = np.maximum.accumulate(logs[:, ::-1], axis=1)[:, ::-1]
            assert (np.minimum(left, right) - logs).max() < 2.1


def student_run(rng, size, log_evidence):
    """A t posterior with its own place, scales and correlations, and a known evidence."""
    factor = np.diag(np.exp(rng.normal(0, 2, size)))
    factor[1:, 0] = np.diag(factor)[1:] * rng.normal(size=size - 1)
    shape = stats.multivariate_t(np.zeros(size), df=12)
    mean, inverse = rng.normal(0, 100, size), np.linalg.inv(factor)
    draws = mean + shape.rvs(4000, rng).reshape(4, 1000, size) @ factor.T
    constant = log_evidence - np.log(np.diag(factor)).sum()
    return Run(draws, lambda x: shape.logpdf((x - mean) @ inverse.T) + constant, 1)


@pytest.mark.parametrize("size", [1, 5, 100])
def test_the_ratio_of_evidence_is_right_within_its_stated_error(size):
    rng = np.random.default_rng(size)
    for truth in (-30, -1, 0.5):
        found = log_ratio(student_run(rng, size, truth), student_run(rng, size, 0))
        assert found.value == pytest.approx(truth, abs=4 * found.error)
        assert found.error < 0.05
        assert found.most > truth


@pytest.mark.sampling
def test_every_mode_has_its_weight_wherever_the_data_lie():
    """A mixture for the mean and another for the SD. One compiled model serves all the data."""
    mean = mp.Prior("0.6*Normal(0, 0.02) + 0.3*Normal(1, 0.1) + 0.1*Normal(-3, 0.5)")
    sd = mp.Prior("0.7*LogNormal(-3, 0.3) + 0.3*LogNormal(0, 0.3)")
    with pm.Model() as model:
        mu = Variable(mean.distribution, IDENTITY, ours=True)("mu")
        tau = Variable(sd.distribution, IDENTITY, ours=True)("tau")
        sigma = pm.math.sqrt(tau**2 + pm.Data("se", 1.0) ** 2)
        pm.Normal("seen", mu, sigma, observed=pm.Data("y", np.zeros(3)))
    compiled, rng = nutpie.compile_pymc_model(model), np.random.default_rng(1)
    levels = (np.arange(1500) + 0.5) / 1500
    mus, taus = mean.ppf(levels), sd.ppf(levels[2::5])
    for seed in range(10):
        se = np.exp(rng.uniform(-2, 0))
        y = rng.uniform(-3, 2) + se * rng.normal(size=3)
        sigma = np.hypot(taus, se)[:, None]
        weights = special.softmax(stats.norm.logpdf(y, mus[:, None, None], sigma).sum(axis=2))
        own = compiled.with_data(y=y, se=se)
        posterior = until_converged(
            lambda attempt: sample_pieces(model, own, attempt, seed, progress=False),  # noqa: B023
            ATTEMPTS,
        )["posterior"]
        for name, grid, exact in (("mu", mus, weights.sum(1)), ("tau", taus, weights.sum(0))):
            ranks = np.interp(np.quantile(posterior[name], Q), grid, exact.cumsum() - exact / 2)
            assert (np.abs(ranks - Q) < RANK_ERROR).all()


@pytest.mark.sampling
def test_data_near_the_lesser_mode_are_followed():
    priors = {"Intercept": APART, "tau": 0.1}
    model = mp.Model("est(y, se) ~ 1", NEAR_ONE, priors)
    assert model.fit().summary().loc["Intercept", "mean"] == pytest.approx(1.01, abs=0.005)
    sampled = model.fit("nuts", seed=1, progress=False).summary()
    assert sampled.loc["Intercept", "mean"] == pytest.approx(1.01, abs=0.015)
    for other in (model.to_bambi(), mp.informed_model("est(y, se) ~ 1", NEAR_ONE, priors)):
        idata = other.fit(draws=1200, chains=2, random_seed=1, progressbar=False)
        assert idata["posterior"].sizes["draw"] == 1200
        assert float(idata["posterior"]["Intercept"].mean()) == pytest.approx(1.01, abs=0.015)


@pytest.mark.sampling
def test_a_plain_bambi_model_is_helped_across_and_its_user_warned(caplog):
    priors = {"Intercept": mp.Prior(APART).to_bambi(), "sigma": 0.1**0.5}
    model = bambi.Model("y ~ 1", NEAR_ONE, priors=priors)
    idata = model.fit(chains=4, inference_method="nutpie", random_seed=1, progressbar=False)
    assert float(idata["posterior"]["Intercept"].mean()) == pytest.approx(1.01, abs=0.015)
    assert "mp.informed_model samples every mode" in caplog.text


@pytest.mark.sampling
def test_mixtures_for_each_level_of_a_factor_beside_raw_years_and_groups():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"year": np.arange(1990, 2020), "arm": list("abc") * 10, "se": 0.3})
    table["lab"] = np.repeat(list("pqrstu"), 5)
    effects = table["arm"].map({"a": 0, "b": 0.4, "c": -0.3}) + np.repeat(rng.normal(0, 0.3, 6), 5)
    table["y"] = effects + 0.02 * table["year"] + rng.normal(0, 0.3, 30)
    priors = {"arm": "0.9*Normal(0, 0.01) + 0.1*Normal(0, 1)"}
    model = mp.Model("est(y, se) ~ year + arm + (1|lab)", table, priors)
    exact, sampled = model.fit("quadrature"), model.fit("nuts", seed=1, progress=False)
    for arm in "abc":
        at = {"year": 2018, "arm": arm, "lab": "u"}
        ranks = exact.predict_prior(at).cdf(sampled.predict_prior(at).ppf(Q))
        assert (np.abs(ranks - Q) < RANK_ERROR).all()
    slopes = [fit.summary().loc[["arm[b]", "arm[c]"], "mean"] for fit in (exact, sampled)]
    np.testing.assert_allclose(*slopes, atol=0.02)


def test_too_many_modes_are_refused_before_any_sampling():
    table = pd.DataFrame({"y": np.arange(16.0), "arm": list("abcdefgh") * 2})
    with pytest.raises(mp.MetapriorError, match="128 separate modes"):
        mp.informed_model("y ~ arm", table, {"arm": APART}).fit()


def test_a_mixture_in_any_of_bambis_own_forms_is_taken_in_pieces_or_refused():
    table = NEAR_ONE.assign(lab=list("aabbccdd"))
    sd = mp.Prior("0.5*HalfNormal(0.01) + 0.5*LogNormal(0, 0.1)").to_bambi("log")
    priors = {"1|lab": bambi.Prior("Normal", mu=0, sigma=sd)}
    model = mp.informed_model("y ~ (1|lab)", table, priors)
    apart = bambi.Prior("NormalMixture", w=[0.5, 0.5], mu=[0, 9], sigma=[1, 1])
    model.set_priors({"Intercept": apart})
    model.build()
    assert [choice.count for choice in choices_in(model.backend.model)] == [2, 2]
    assert pm.draw(model.backend.model["1|lab_sigma"], 50, mode="FAST_COMPILE").min() > 0
    opaque = bambi.Prior("Mixture", w=[0.5, 0.5], comp_dists=pm.Normal.dist([0, 9]))
    with pytest.raises(mp.MetapriorError, match="Write it as text"):
        mp.informed_model("y ~ 1", table, {"Intercept": opaque})


@pytest.mark.sampling
def test_a_mode_far_out_in_a_heavy_tail_is_not_missed_in_silence():
    """The posterior is near 220, but chains that start in the narrow core stay there."""
    prior = mp.Prior("0.9*StudentT(3, 0, 0.02) + 0.1*Normal(-50, 1)")
    with pm.Model() as model:
        mu = Variable(prior.distribution, IDENTITY, ours=True)("mu")
        pm.Normal("seen", mu, 30, observed=240)
    with pytest.raises(mp.ConvergenceError, match="far out"):
        sample_pieces(model, nutpie.compile_pymc_model(model), ATTEMPTS[0], 1, progress=False)
