import numpy as np
import pytest
from scipy import integrate, special, stats

from metaprior import Prior

LEVELS = np.array([0.001, 0.025, 0.5, 0.975, 0.999])


@pytest.mark.parametrize(
    ("written", "size", "twin"),
    [
        ("Beta(0.3, 4)", {"n": 30}, stats.betabinom(30, 0.3, 4)),
        ("Beta(400, 900)", {"n": 5000}, stats.betabinom(5000, 400, 900)),
        ("Uniform(0, 1)", {"n": 20}, stats.randint(0, 21)),
        ("Gamma(20, 4)", {"exposure": 10}, stats.nbinom(20, 4 / 14)),
        ("Gamma(0.25, 1e9)", {"exposure": 1e13}, stats.nbinom(0.25, 1 / 10_001)),
    ],
)
def test_conjugate_counts(written, size, twin):
    counts = Prior(written).predictive(**size)
    k = np.array([-1, 0, 2.5, *twin.ppf(LEVELS), 5000])
    assert counts.ppf(LEVELS).tolist() == twin.ppf(LEVELS).tolist()
    for method in ("pmf", "cdf", "sf"):
        assert getattr(counts, method)(k) == pytest.approx(getattr(twin, method)(k), abs=1e-10)
    assert [counts.mean(), counts.std()] == pytest.approx([twin.mean(), twin.std()])
    assert counts.rvs(4000, 1).mean() == pytest.approx(twin.mean(), abs=twin.std() / 15)


def test_counts_from_a_long_mixture(long_t):
    counts, k = long_t("logit").predictive(n=200), np.arange(201)

    def chance(z):
        return stats.t.pdf(z, 3, -1, 0.3) * stats.binom.pmf(70, 200, special.expit(z))

    assert counts.pmf(70) == pytest.approx(integrate.quad(chance, -3, 2)[0], rel=1e-8)
    assert counts.cdf(k) == pytest.approx(np.cumsum(counts.pmf(k)), abs=1e-10)
    assert counts.mean() == pytest.approx(k @ counts.pmf(k))
    assert counts.interval(1) == (0, 200)


def test_a_rate_with_no_mean_still_has_quantiles_and_draws(long_t):
    counts = long_t("log", nu=1).predictive(exposure=10)
    assert counts.mean() == np.inf
    high = counts.ppf(0.975)
    assert counts.cdf(high - 1) < 0.975 <= counts.cdf(high)
    assert counts.ppf(0.999) == pytest.approx(10 * counts.prior.ppf(0.999))
    assert np.mean(counts.rvs(4000, 1) <= high) == pytest.approx(0.975, abs=0.01)


def test_future_estimates():
    assert Prior("Normal(16, 3)").predictive(se=4).ppf(LEVELS) == pytest.approx(
        stats.norm(16, 5).ppf(LEVELS)
    )
    assert Prior("LogNormal", mu=np.log(20), sigma=0.3).predictive(log_se=0.4).ppf(LEVELS) == (
        pytest.approx(stats.lognorm(0.5, scale=20).ppf(LEVELS))
    )
    x = np.array([-3, 0.2, 2.5, 40])
    voigt = Prior("Cauchy(0, 1)").predictive(se=2)
    assert voigt.pdf(x) == pytest.approx(special.voigt_profile(x, 2, 1), rel=1e-6)
    assert voigt.std() == np.inf
    blurred = Prior("Exponential(1)").predictive(se=1)
    assert blurred.cdf(x) == pytest.approx(stats.exponnorm(1).cdf(x), abs=1e-5)


def test_a_tenfold_fall_in_weight_is_a_conflict():
    found = Prior("0.1*Beta(1.05, 1.95) + 0.9*Beta(44, 7.764706)").conflict(events=12, n=30)
    assert found.weights[1] == pytest.approx(0.00285, abs=5e-6)
    assert found.tail_probability == pytest.approx(0.063, abs=5e-4)
    assert found and found.conflict
    assert "falls from 0.9 to 0.00285" in str(found)


@pytest.mark.parametrize(("estimate", "expected"), [(6.3, True), (-3.7, False), (1, False)])
def test_a_small_tail_is_a_conflict(estimate, expected):
    found = Prior("Normal(1, 2)").conflict(estimate=estimate, se=1.5)
    assert found.tail_probability == pytest.approx(stats.norm.sf(abs(estimate - 1) / 2.5))
    assert (found.conflict, found.weights) == (expected, (1.0,))


def test_a_long_mixture_is_one_component(long_t):
    prior = long_t("logit", nu=30)
    found = prior.robustify(0.2).conflict(events=18, n=20)
    odds = 0.8 * prior.predictive(n=20).pmf(18) / (0.2 / 21)
    assert found.weights == pytest.approx([odds / (1 + odds), 1 / (1 + odds)])
    assert found.conflict
    assert not prior.robustify(0.2).conflict(events=5, n=20)
