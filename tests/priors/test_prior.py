import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from metaprior import MetapriorError, Prior
from metaprior.priors.distributions import text
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, kernel_weights
from metaprior.priors.distributions.links import LINKS, LOG, LOGIT
from metaprior.priors.sources import Sources

TWINS = {
    "Normal(3, 2)": stats.norm(3, 2),
    "StudentT(5, 3, 2)": stats.t(5, 3, 2),
    "Cauchy(-1, 2)": stats.cauchy(-1, 2),
    "Beta(0.7, 20)": stats.beta(0.7, 20),
    "Gamma(0.25, 4)": stats.gamma(0.25, scale=0.25),
    "InverseGamma(3, 2)": stats.invgamma(3, scale=2),
    "Exponential(4)": stats.expon(scale=0.25),
    "Uniform(2, 5)": stats.uniform(2, 3),
    "HalfNormal(0.5)": stats.halfnorm(scale=0.5),
    "HalfCauchy(0.5)": stats.halfcauchy(scale=0.5),
    "LogNormal(1, 0.5)": stats.lognorm(0.5, scale=np.e),
}
LEVELS = np.array([1e-6, 0.025, 0.3, 0.5, 0.975, 1 - 1e-6])
components = st.lists(
    st.tuples(st.floats(1e-6, 1), st.floats(-5, 5), st.floats(1e-3, 3)), min_size=1, max_size=5
)


def mixture(name, rows):
    total = sum(row[0] for row in rows)
    return Prior(" + ".join(f"{w / total}*{name}({mu}, {sd})" for w, mu, sd in rows))


@pytest.mark.parametrize("written", TWINS)
def test_families_agree_with_scipy(written):
    prior, twin = Prior(written), TWINS[written]
    x = twin.ppf(LEVELS)
    assert prior.ppf(LEVELS) == pytest.approx(x, rel=1e-8, abs=0)
    for method in ("logpdf", "pdf", "cdf", "sf"):
        assert getattr(prior, method)(x) == pytest.approx(getattr(twin, method)(x), rel=1e-8)
    assert prior.mean() == pytest.approx(twin.mean(), nan_ok=True)
    assert prior.std() == pytest.approx(np.nan_to_num(twin.std(), nan=np.inf, posinf=np.inf))
    assert prior.support() == twin.support()
    assert stats.kstest(prior.rvs(2000, 1), twin.cdf).pvalue > 0.001


def test_published_figures():
    beta = Prior("Beta", alpha=1, beta=20)
    assert (round(beta.mean(), 4), round(beta.var(), 4)) == (0.0476, 0.0021)
    assert beta.cdf(0.2) == pytest.approx(0.9884708, abs=5e-8)
    assert Prior("Gamma(0.25, 0.25)").cdf(10) == pytest.approx(0.9907863, abs=5e-8)


@given(components, st.sampled_from(["Normal", "LogNormal", "LogitNormal"]))
def test_quantiles_invert_the_distribution_function(rows, name):
    prior = mixture(name, rows)
    assert prior.cdf(prior.ppf(LEVELS)) == pytest.approx(LEVELS, abs=1e-9)


@given(components)
def test_text_reads_back(rows):
    prior = mixture("LogNormal", rows)
    again = Prior(text.written(prior.distribution, None))
    assert again.ppf(LEVELS) == pytest.approx(prior.ppf(LEVELS), rel=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("sd", [0.2, 6])
def test_moments_of_a_probability(link, sd):
    prior = Prior(f"{link.title()}Normal(-1, {sd})")
    z = np.linspace(-1 - 9 * sd, -1 + 9 * sd, 20001)
    x, density = LINKS[link].inverse(z), stats.norm.pdf(z, -1, sd)
    mean, square = (integrate.trapezoid(x**r * density, z) for r in (1, 2))
    assert [prior.mean(), prior.var()] == pytest.approx([mean, square - mean**2], rel=1e-7)


def test_a_long_mixture_knows_which_moments_it_lacks(long_t):
    assert long_t(nu=3).ppf(LEVELS) == pytest.approx(stats.t(3, -1, 0.3).ppf(LEVELS), rel=1e-6)
    assert long_t(nu=3).std() == pytest.approx(0.3 * 3**0.5, rel=1e-4)
    assert long_t(nu=2).std() == long_t("log").mean() == np.inf


def test_link_scale_densities_hold_where_values_round_to_a_bound():
    beta, gamma = Prior("Beta(0.01, 0.01)").distribution, Prior("Gamma(0.001, 1)").distribution
    assert beta.logpdf(100.0, LOGIT) == pytest.approx(-1 - special.betaln(0.01, 0.01))
    assert gamma.logpdf(-1000.0, LOG) == pytest.approx(-1 - special.gammaln(0.001))


def test_a_prior_survives_pickling(long_t):
    short = long_t("logit").approximate("Beta")
    again = pickle.loads(pickle.dumps(short))
    assert (again.median(), again.loss) == (short.median(), short.loss)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("0.8*Beta(1, 2) + 0.3*Beta(1, 1)", "sum to 1.1"),
        ("Normal(0, -1)", "sigma must be above 0"),
        ("Normal(0)", r"Normal\(mu, sigma\)"),
        ("Nromal(0, 1)", "Did you mean 'Normal'"),
        ("Flat", "improper"),
        ("print(1).x", "Cannot read"),
        (3, "as text"),
    ],
)
def test_impossible_priors(written, message):
    with pytest.raises(MetapriorError, match=message):
        Prior(written)


def test_kernels_give_back_a_density_along_either_axis():
    grid, sds = np.arange(50.0), np.array([2.0, 3.0, 4.0])
    density = stats.norm.pdf(grid[:, None], 24.3, sds)
    weights = kernel_weights(density, axis=0)
    assert weights.min() >= 0
    assert weights.sum(axis=0) == pytest.approx(density.sum(axis=0))
    x = np.linspace(10, 40, 77)[:, None]
    got = stats.norm.cdf(x, grid, KERNEL_WIDTH) @ weights
    assert got == pytest.approx(stats.norm.cdf(x, 24.3, sds), abs=2e-5)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lognormal(log(0.2), sqrt(1/4))", f"LogNormal({np.log(0.2)}, 0.5)"),
        ("student_t(3, −1, +2)", "StudentT(3, -1, 2)"),
        ("1/4*Beta(1, 2) + Beta(3, 4)*(1 - 0.25)", "0.25*Beta(1, 2) + 0.75*Beta(3, 4)"),
        ("LogitNormal(mu=logit(0.5), sigma=exp(0))", "LogitNormal(0, 1)"),
    ],
)
def test_text_as_people_type_it(typed, meant):
    assert text.written(Prior(typed).distribution, None) == meant


@pytest.mark.parametrize("typed", ["Normal(1/0, 1)", "Normal(log(-1), 1)", "Normal(9**9, 1)"])
def test_arithmetic_that_gives_no_number(typed):
    with pytest.raises(MetapriorError, match="Cannot read"):
        Prior(typed)


@pytest.mark.parametrize("written", ["Beta(1, 20)", "Gamma(0.01, 1)", "LogNormal(0, 500)"])
def test_the_notebook_display_keeps_text_as_text(written):
    odd = '<script>"&</script>'
    sources = Sources(odd, collection=odd, at=((odd, odd),), citations=(odd,), steps=(odd,))
    prior = Prior(written, units=odd, quantity=odd, notes=(odd,), sources=sources)
    page = ElementTree.fromstring(prior._repr_html_())
    assert page.find(".//script") is None and "nan" not in prior._repr_html_()
    assert "".join(page.itertext()).count(odd) == 12


def test_the_notebook_display_shows_the_intervals():
    page = ElementTree.fromstring(Prior("Normal(16, 2)", units="cm")._repr_html_())
    rows = {row[0].text: row[1].text for row in page.iter("tr")}
    assert (rows["Median"], rows["95% interval"]) == ("16.0 cm", "12.1 to 19.9 cm")
    assert [label.text for label in page.iter("text")] == ["12.1", "16.0", "19.9"]


def test_a_prior_and_its_copy_cannot_be_changed(long_t):
    prior = long_t("logit").robustify()
    for each in (prior, pickle.loads(pickle.dumps(prior))):
        parts = each.distribution.parts
        assert not any(a.flags.writeable for p in parts for a in (p.weights, *p.parameters))
        with pytest.raises(AttributeError):
            each.units = "cm"
