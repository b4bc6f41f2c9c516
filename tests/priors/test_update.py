import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from metaprior import MetapriorError, Prior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import LINKS, LOGIT

LEVELS = [0.025, 0.5, 0.975]


def assert_posterior(after, link, density):
    """Hold quantiles against SciPy's integral of a density on the link scale."""
    cuts = after.distribution.ppf(
        [1e-13, 1e-9, 1e-6, 1e-3, *LEVELS, 0.999, 1 - 1e-6, 1 - 1e-12], link
    )
    masses = np.cumsum(integrate.tanhsinh(density, cuts[:-1], cuts[1:], rtol=1e-9).integral)
    assert masses[3:6] / masses[-1] == pytest.approx(LEVELS, abs=2e-7)


@pytest.mark.parametrize(
    ("link", "events", "n"),
    [("logit", 9, 20), ("logit", 0, 20), ("cloglog", 20, 20), ("probit", 200_000, 10**6)],
)
def test_binomial_data_on_a_heavy_tailed_prior(long_t, link, events, n):
    def density(z):
        return stats.t.pdf(z, 3, -1, 0.3) * stats.binom.pmf(events, n, LINKS[link].inverse(z))

    after = long_t(link).update(events=events, n=n)
    assert after.link == link
    assert_posterior(after, LINKS[link], density)


@pytest.mark.parametrize("events", [0, 3000])
def test_counts_give_a_heavy_tailed_rate_its_moments(long_t, events):
    def density(z):
        return stats.t.pdf(z, 3, -1, 0.3) * stats.poisson.pmf(events, 3 * np.exp(z))

    after = long_t("log").update(events=events, exposure=3)
    assert_posterior(after, LINKS["log"], density)
    z = np.linspace(-150, 8, 100_001)
    mean, square = (np.average(np.exp(r * z), weights=density(z)) for r in (1, 2))
    assert [after.mean(), after.var()] == pytest.approx([mean, square - mean**2], rel=1e-5)


@pytest.mark.parametrize(
    ("written", "link", "density", "estimate", "se"),
    [
        ("Cauchy(0, 1)", "identity", stats.cauchy.pdf, 30, 5),
        ("Uniform(-2, 5)", "identity", stats.uniform(-2, 7).pdf, 4.5, 1),
        ("Gamma(3, 1)", "identity", stats.gamma(3).pdf, 0.5, 1),
        ("LogNormal(0, 1)", "identity", stats.lognorm(1).pdf, 2, 0.5),
    ],
)
def test_an_estimate_on_a_prior_that_is_not_normal(written, link, density, estimate, se):
    after = Prior(written, link=link).update(estimate=estimate, se=se)
    assert_posterior(after, LINKS[link], lambda x: density(x) * stats.norm.pdf(x, estimate, se))
    assert after.support() == pytest.approx(Prior(written).support())


def test_a_sharp_robust_prior_keeps_both_modes():
    after = Prior("0.8*Normal(0, 0.02) + 0.2*Normal(0, 2)").update(estimate=0.9, se=0.3)
    assert after.mean() == pytest.approx(0.660, abs=5e-4)
    after = Prior("0.8*LogitNormal(0, 0.02) + 0.2*LogitNormal(0, 2)").update(events=65, n=100)
    z = np.linspace(-3, 3, 60_001)
    density = 0.8 * stats.norm.pdf(z, 0, 0.02) + 0.2 * stats.norm.pdf(z, 0, 2)
    density *= stats.binom.pmf(65, 100, special.expit(z))
    assert after.mean() == pytest.approx(np.average(special.expit(z), weights=density), rel=1e-7)


def test_a_prior_of_posterior_draws():
    rng = np.random.default_rng(0)
    means, sds = rng.normal(-1, 0.2, 1000), np.abs(rng.normal(0, 0.4, 1000))
    prior = Prior(Distribution.normals(np.full(1000, 1e-3), means, sds, LOGIT))
    z, weights = special.roots_hermitenorm(80)
    values = special.expit(means[:, None] + sds[:, None] * z)
    mean = np.average(values, weights=weights * stats.binom.pmf(9, 20, values))
    assert prior.update(events=9, n=20).mean() == pytest.approx(mean, rel=1e-6)


def test_an_error_on_the_log_scale():
    after = Prior("LogNormal(3, 0.2)").update(estimate=np.exp(3.4), log_se=0.2)
    assert after.ppf(LEVELS) == pytest.approx(
        stats.lognorm(0.02**0.5, scale=np.exp(3.2)).ppf(LEVELS)
    )


@given(st.integers(0, 15), st.integers(0, 15), st.floats(-4, 2))
def test_two_updates_equal_one(long_t, first, second, centre):
    prior = long_t("logit", centre)
    twice = prior.update(events=first, n=15).update(events=second, n=15)
    once = prior.update(events=first + second, n=30)
    assert once.cdf(twice.ppf(LEVELS[1])) == pytest.approx(0.5, abs=1e-6)


def test_many_updates_stay_small(long_t):
    prior = long_t("logit")
    for _ in range(15):
        prior = prior.update(events=3, n=10)
    assert prior.distribution.size < 300
    assert prior.ppf(LEVELS) == pytest.approx(long_t("logit").update(events=45, n=150).ppf(LEVELS))


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-9), (0, 1e9), (1e9, 1)])
def test_units_do_not_matter(shift, unit):
    plain = Prior("StudentT(3, 0, 1)").update(estimate=3, se=1)
    moved = Prior(f"StudentT(3, {shift}, {unit})").update(estimate=shift + 3 * unit, se=unit)
    assert (moved.ppf(LEVELS) - shift) / unit == pytest.approx(plain.ppf(LEVELS), abs=1e-5)


def test_tails_follow_the_data(long_t):
    assert long_t(nu=2).robustify(sigma=5).std() == np.inf
    assert Prior("Normal(0, 1)").robustify(vague=long_t(nu=2)).std() == np.inf
    assert np.isfinite(long_t(nu=2).update(estimate=0, se=1).std())
    assert long_t("logit").update(events=3, n=10).effective_sample_size() > 10
    with pytest.raises(MetapriorError, match="diverges"):
        long_t("logit").update(events=0, n=10).effective_sample_size("elir")


def test_the_default_vague_part(long_t):
    def vague(prior, **options):
        part = prior.robustify(0.2, **options).distribution.parts[-1]
        assert part.weight == pytest.approx(0.2)
        return Prior(Distribution((part.weighing(1),)))

    assert vague(long_t("logit")).ppf(LEVELS) == pytest.approx(LEVELS)
    length = vague(long_t("log", np.log(20), 0.05), sigma=4)
    assert length.ppf(LEVELS) == pytest.approx(stats.lognorm(0.2, scale=20).ppf(LEVELS))
    # One unit of exposure would be narrower than this prior.
    rate = Prior("Gamma(20, 0.004)")
    assert vague(rate).median() == pytest.approx(rate.median())
    assert vague(rate).std() > 5 * rate.std()


@pytest.mark.parametrize(
    ("written", "call", "message"),
    [
        ("Beta(1, 1)", lambda p: p.update(events=21, n=20), "more events"),
        ("Beta(1, 1)", lambda p: p.update(events=1.5, n=20), "whole number"),
        ("Beta(1, 1)", lambda p: p.update(events=-1, n=20), "whole number"),
        ("Beta(1, 1)", lambda p: p.update(events=1), "Got events"),
        ("Beta(1, 1)", lambda p: p.update(events=1, n=2, se=1), "Got events, n, se"),
        ("Beta(1, 1)", lambda p: p.conflict(estimate=45, se=1), "between 0 and 1"),
        ("LogNormal(3, 1)", lambda p: p.update(events=1, n=2), "prior for a probability"),
        ("Normal(3, 1)", lambda p: p.predictive(exposure=2), "prior for a rate"),
        ("Normal(3, 1)", lambda p: p.update(estimate=1, se=0), "se must be above 0"),
        ("Normal(3, 1)", lambda p: p.update(estimate=np.nan, se=1), "finite"),
        ("Normal(3, 1)", lambda p: p.predictive(), "one of n="),
        ("Normal(3, 1)", lambda p: p.robustify(), "pass sigma"),
        ("Beta(1, 1)", lambda p: p.robustify(20), "write 0.2"),
        ("Beta(1, 1)", lambda p: p.robustify(0.2, "Normal(0, 2)"), "cannot be carried"),
    ],
)
def test_impossible_requests(written, call, message):
    with pytest.raises(MetapriorError, match=message):
        call(Prior(written))
