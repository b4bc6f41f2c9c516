"""An error is used in the units in which it was given, whatever the prior's link."""

import numpy as np
import pytest
from scipy import stats

from metaprior import MetapriorError, Prior

LEVELS = np.array([0.025, 0.5, 0.975])
# Equally likely true values, on which a posterior is a weighted sample.
GRID = (np.arange(40_000) + 0.5) / 40_000


def drawn(seed):
    """A prior, its twin in SciPy, and an estimate with an error from sharp to vague."""
    rng = np.random.default_rng(seed)
    a, b, unit = *rng.uniform(0.7, 9, 2), 10 ** rng.uniform(-4, 4)
    written, twin = [
        (f"Beta({a}, {b})", stats.beta(a, b)),
        (f"Gamma({a}, {1 / unit})", stats.gamma(a, scale=unit)),
        (f"LogNormal({np.log(unit)}, {a / 6})", stats.lognorm(a / 6, scale=unit)),
        (f"Uniform(0, {unit})", stats.uniform(0, unit)),
        (f"HalfCauchy({unit})", stats.halfcauchy(scale=unit)),
        (f"InverseGamma({a}, {unit})", stats.invgamma(a, scale=unit)),
    ][seed % 6]
    se = np.ptp(twin.interval(0.5)) * 10 ** rng.uniform(-1.5, 0.5)
    return Prior(written), twin, twin.ppf(rng.uniform(0.02, 0.98)), se


def weighted_levels(true, weights, at):
    return np.interp(at, true, (np.cumsum(weights) - weights / 2) / weights.sum())


@pytest.mark.parametrize("seed", range(18))
def test_every_tool_uses_an_error_on_the_scale_that_its_keyword_names(seed):
    prior, twin, estimate, se = drawn(seed)
    true = twin.ppf(GRID)
    for key, error, scale in (("se", se, np.asarray), ("log_se", se / twin.median(), np.log)):
        scores = (scale(estimate) - scale(true)) / error
        after = prior.update(estimate=estimate, **{key: error})
        levels = weighted_levels(true, stats.norm.pdf(scores), after.ppf(LEVELS))
        assert levels == pytest.approx(LEVELS, abs=1e-3)
        below = stats.norm.cdf(scores).mean()
        assert prior.predictive(**{key: error}).cdf(estimate) == pytest.approx(below, abs=1e-4)
        tail = prior.conflict(estimate=estimate, **{key: error}).tail_probability
        assert tail == pytest.approx(min(below, 1 - below), abs=1e-4)


@pytest.mark.parametrize(
    ("written", "estimate", "se", "median"),
    [("Beta(2, 8)", 0.001, 0.05, 0.052), ("Uniform(0, 10)", 0.5, 2, 1.55)],
)
def test_an_estimate_near_a_bound_is_not_ignored(written, estimate, se, median):
    after = Prior(written).update(estimate=estimate, se=se)
    assert after.median() == pytest.approx(median, rel=0.01)


@pytest.mark.parametrize("link", ["identity", "log", "logit", "probit", "cloglog"])
def test_the_link_does_not_change_what_an_se_means(link):
    plain, linked = Prior("Beta(2, 8)"), Prior("Beta(2, 8)", link=link)
    data = {"estimate": 0.5, "se": 0.1}
    assert linked.update(**data).ppf(LEVELS) == pytest.approx(plain.update(**data).ppf(LEVELS))
    assert linked.conflict(**data).tail_probability == plain.conflict(**data).tail_probability


@pytest.mark.parametrize("estimate", [0, -0.03])
def test_an_estimate_may_lie_at_a_bound_or_just_past_it(estimate):
    after = Prior("Beta(1, 1)").update(estimate=estimate, se=0.01)
    exact = stats.truncnorm(-estimate / 0.01, np.inf, estimate, 0.01)
    assert after.ppf(LEVELS) == pytest.approx(exact.ppf(LEVELS), rel=1e-4)


def test_a_future_estimate_has_the_priors_moments_and_its_own_error(long_t):
    for prior in (Prior("LogNormal(3, 0.4)"), Prior("Beta(2, 8)"), long_t("logit", nu=1)):
        future = prior.predictive(se=prior.std())
        assert (future.link, future.support()) == ("identity", (-np.inf, np.inf))
        assert future.mean() == pytest.approx(prior.mean(), rel=1e-4)
        assert future.var() == pytest.approx(2 * prior.var(), rel=1e-4)
    for prior in (long_t("log"), Prior("LogStudentT(3, 0, 0.3)")):
        assert prior.predictive(se=1).mean() == prior.predictive(se=1).std() == np.inf


def test_a_future_estimate_under_a_very_heavy_tail(long_t):
    prior = long_t("log", 3, nu=1)
    future, x = prior.predictive(se=0.01), prior.ppf([0.1, 0.5, 0.975, 0.99])
    assert future.ppf([0.1, 0.5, 0.975, 0.99]) == pytest.approx(x, rel=5e-3)
    assert future.pdf(x) == pytest.approx(prior.pdf(x), rel=5e-3)


def test_a_natural_error_leaves_a_heavy_tail_towards_zero(long_t):
    after = long_t("log", 3).update(estimate=20, se=8)
    assert after.distribution.tails.sides == (0, np.inf)
    assert after.std() < 8


@pytest.mark.parametrize(
    ("written", "data", "message"),
    [
        ("Beta(2, 8)", {"estimate": 12, "se": 5}, "percentage as a share"),
        ("LogNormal(0, 1)", {"estimate": -5, "se": 1}, "cannot be an estimate"),
        ("LogNormal(0, 1)", {"estimate": -0.2, "log_se": 1}, "estimate itself in natural units"),
        ("Normal(0, 1)", {"estimate": 1, "log_se": 1}, "Give se"),
        ("Gamma(2, 1)", {"estimate": 0.5, "logit_se": 1}, "Give se"),
        ("Gamma(2, 1)", {"estimate": 1, "se": 1, "log_se": 1}, "Got estimate, log_se, se"),
    ],
)
def test_an_estimate_on_the_wrong_scale(written, data, message):
    with pytest.raises(MetapriorError, match=message):
        Prior(written).update(**data)


def test_a_link_counts_as_given_only_if_it_was(tmp_path):
    for link in (None, "log"):
        prior = Prior("Gamma(3, 1)", link=link).update(estimate=2, se=1).approximate("LogNormal")
        prior.robustify(sigma=5).save(tmp_path / "prior.json")
        assert Prior.load(tmp_path / "prior.json").link_given == bool(link)
    assert Prior("Gamma(3, 1)").replace(link="log").link_given
