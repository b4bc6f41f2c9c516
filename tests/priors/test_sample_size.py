import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metaprior import MetapriorError, Model, Prior, Registry
from metaprior.priors.sources import Sources


def test_the_scale_matters_and_is_named():
    prior = Prior("Beta(1, 20)")
    natural, logit = prior.effective_sample_size("elir"), prior.effective_sample_size(scale="logit")
    assert [natural, logit] == pytest.approx([1, 21])
    assert str(natural) == "1.00 patients (ELIR, probability scale)"
    assert f"{logit}" == "21.0 patients (ELIR, logit scale)"
    assert (f"{logit:.1f}", json.dumps(logit), logit + 1) == ("21.0", "21.0", 22)
    assert pickle.loads(pickle.dumps(logit)).scale == "logit"


def test_a_component_with_no_weight_counts_for_nothing():
    prior = Prior("1*Normal(0.2, 0.1) + 0*Normal(0, 1.5)")
    assert prior.effective_sample_size(sigma=0.1) == pytest.approx(1)


@pytest.mark.parametrize(("mu", "sd"), [(-1, 0.5), (-11, 1), (0, 0.001), (2, 2)])
def test_long_mixtures_against_closed_forms(long_normal, mu, sd):
    inverse = np.exp(sd**2 / 2 - mu)
    expected = (2 + inverse + np.exp(sd**2 / 2 + mu)) / sd**2
    probability = long_normal("logit", mu, sd)
    assert probability.effective_sample_size() == pytest.approx(expected, rel=1e-6)
    rate = long_normal(
        "log", mu, sd, sources=Sources("rate(events, days) ~ 1"), observation_unit="exposure"
    )
    assert rate.effective_sample_size() == pytest.approx(inverse / sd**2, rel=1e-6)
    assert rate.effective_sample_size().unit == "units of exposure"
    for method in ("elir", "moment"):
        assert rate.effective_sample_size(method, 3 * sd * np.exp(mu)) == pytest.approx(9, rel=1e-6)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (0, 1e-9), (0, 1e9), (1e9, 1)])
def test_a_student_t_in_any_units(long_t, shift, unit):
    for prior in (long_t("identity", shift, unit), Prior(f"StudentT(3, {shift}, {unit})")):
        assert prior.effective_sample_size(sigma=2 * unit) == pytest.approx(4 * 4 / 6, rel=1e-6)


@given(st.floats(0.05, 0.95), st.floats(1.2, 50), st.floats(1.2, 50), st.floats(1.5, 5))
def test_the_mean_posterior_size_is_the_prior_size_plus_n(weight, a, b, c):
    prior = Prior(f"{weight}*Beta({a}, {b}) + {1 - weight}*Beta({c}, 2)")
    sizes = [prior.update(events=k, n=6).effective_sample_size() for k in range(7)]
    mean = prior.predictive(n=6).pmf(np.arange(7)) @ sizes
    assert mean == pytest.approx(prior.effective_sample_size() + 6, rel=1e-7)


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_the_same_holds_for_a_robust_long_mixture(long_normal, scale):
    prior = long_normal("logit", -1, 0.4).robustify(0.2, "Beta(2, 2)" if scale != "logit" else None)
    sizes = [prior.update(events=k, n=6).effective_sample_size(scale=scale) for k in range(7)]
    mean = prior.predictive(n=6).pmf(np.arange(7)) @ sizes
    assert mean == pytest.approx(prior.effective_sample_size(scale=scale) + 6, rel=1e-5)


def test_the_logit_scale_copes_with_a_density_that_is_infinite_at_zero():
    assert Prior("Beta(0.5, 0.5)").effective_sample_size(scale="logit") == pytest.approx(1)


@pytest.mark.parametrize(
    ("written", "options", "message"),
    [
        ("0.5*Beta(0.5, 3) + 0.5*Beta(0.9, 3)", {"scale": "logit"}, "diverges"),
        ("LogitStudentT(3, 0, 1)", {}, "diverges"),
        ("CloglogNormal(-1, 0.3)", {}, "diverges"),
        ("0.5*Exponential(1) + 0.5*Exponential(9)", {}, "negative"),
        ("Uniform(2, 5)", {"sigma": 1}, "diverges"),
        ("Cauchy(0, 1)", {"sigma": 1, "method": "moment"}, "infinite"),
        ("Normal(0, 1)", {}, "pass sigma"),
        ("Normal(0, 1)", {"unit": "patients"}, "prior for a probability"),
        ("Beta(2, 2)", {"method": "morita"}, "'elir', 'moment'"),
    ],
)
def test_sizes_that_do_not_exist(written, options, message):
    with pytest.raises(MetapriorError, match=message):
        Prior(written).effective_sample_size(**{"method": "elir"} | options)


def test_a_heavy_tail_diverges_and_says_what_to_do(long_t):
    with pytest.raises(MetapriorError, match=r"diverges.*Leave out method"):
        long_t("logit").effective_sample_size("elir")


@pytest.mark.parametrize(
    ("prior", "size"),
    [
        (Prior("Beta(1, 1)").update(events=0, n=500), 502),
        (Prior("Beta(1, 1)").update(events=500, n=500), 502),
        (Prior("Beta(0.5, 0.5)"), 1),
        (Prior("Gamma(1, 10)"), 10),
        (Prior("Exponential(10)"), 10),
        (Prior("Gamma(0.001, 0.001)"), 0.001),
    ],
)
def test_the_default_for_a_density_that_does_not_vanish_at_a_bound(prior, size):
    assert prior.effective_sample_size() == pytest.approx(size)
    assert "(moment, " in str(prior.effective_sample_size())


def test_the_default_for_a_robust_mixture_is_rbests_plus_the_density_at_the_bounds():
    size = Prior("0.48*Beta(19, 58) + 0.32*Beta(3.5, 9.5) + 0.2*Beta(1, 1)").effective_sample_size()
    assert (size, size.basis) == (pytest.approx(24.9537553616372 + 0.4), "ELIR, logit scale")


@pytest.mark.parametrize(
    ("written", "size"),
    [("Beta(0.3, 40)", 40.3), ("Beta(9e5, 2)", 900_002), ("Gamma(7, 1e-3)", 1e-3)],
)
def test_matching_the_interval_finds_a_conjugate_priors_size(written, size):
    halves = Prior(f"0.5*{written} + 0.5*{written}")
    assert halves.effective_sample_size("interval") == pytest.approx(size, rel=1e-3)


def test_a_measurement_with_no_elir_is_sized_by_its_interval():
    size = Prior("Uniform(-1, 1)").effective_sample_size(sigma=3)
    assert (size, size.method) == (pytest.approx((3 / 0.682689) ** 2, rel=1e-5), "interval")
    with pytest.raises(MetapriorError, match="leave sigma out"):
        Prior("Gamma(0.001, 0.001)").effective_sample_size(sigma=1)


def test_a_wider_prior_for_tau_leaves_the_spondylitis_arms_worth_a_little_less():
    data = Registry().model("spondylitis-placebo").data
    usual, wide = (
        Model("p(events, n) ~ 1", data, {"tau": tau}).fit().predict_prior().effective_sample_size()
        for tau in ("HalfNormal(1)", "HalfNormal(1.5)")
    )
    assert (usual.method, wide.method) == ("elir", "interval")
    assert 0.8 * usual < wide < usual


def test_no_events_are_worth_no_more_than_their_patients():
    data = {"events": [0, 0, 0, 0], "n": [50, 80, 120, 60]}
    priors = {"Intercept": "Normal(-6.4, 3)", "tau": "HalfNormal(1)"}
    prior = Model("p(events, n) ~ 1", data, priors).fit().predict_prior()
    assert prior.effective_sample_size("elir") > 10_000
    assert str(prior.effective_sample_size()) == "310 patients (all that its studies held)"
    assert prior.update(events=0, n=90).effective_sample_size() == 400
    assert prior.update(estimate=0, se=1).effective_sample_size() == pytest.approx(310, abs=0.01)
    assert prior.predictive(logit_se=1).sources.held is None


@pytest.mark.parametrize("seed", range(8))
def test_a_prior_for_rare_events_is_worth_something_and_no_more_than_its_studies(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(20, 400, rng.integers(1, 7))
    events = rng.binomial(n, [0, 0, 1e-3, 1e-2][seed // 2])
    left, key = ("rate", "exposure") if seed % 2 else ("p", "n")
    prior = Model(f"{left}(events, n) ~ 1", {"events": events, "n": n}).fit().predict_prior()
    size = prior.effective_sample_size()
    for each in (prior, prior.robustify(), prior.approximate(components=2)):
        assert 0 < each.effective_sample_size() <= n.sum()
    assert prior.robustify().effective_sample_size() <= size + 2
    assert size < prior.update(events=0, **{key: 500}).effective_sample_size() <= n.sum() + 500


@pytest.mark.parametrize("tau", [0, "HalfNormal(0.1)", "HalfCauchy(1)"])
def test_measurements_are_worth_no_more_than_their_observations(tau):
    data = {"y": [1.0, 1.1, 0.9], "sd": 2.0, "n": [10, 40, 25]}
    prior = Model("est(y, sd=sd, n=n) ~ 1", data, {"tau": tau}).fit().predict_prior()
    assert 0 < prior.effective_sample_size(sigma=2) <= 75 * (1 + 1e-6)
