"""What is taken from a fit, on draws for which the answers are known."""

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import metaprior as mp
from metaprior.edna.model import reweighting


@pytest.fixture
def known(catches, pcr, covariates, fit_with):
    def make(family, p10=(0.02,) * 4, alpha=((1, 0.1),)):
        model = mp.edna.joint_model(catches, pcr, covariates, "salinity", family=family)
        return fit_with(model, p10=p10, phi=[0.5], alpha=alpha, q=[[1, 2]], mu=[[2, 0.1, 8, 1]])

    return make


def test_at_the_critical_rate_true_and_false_positives_are_as_likely(known):
    fit = known("poisson")
    net, trap = fit.critical_catch_rate({"salinity": 10})["50%"]
    assert net / (net + np.exp(2)) == pytest.approx(0.02)
    assert trap == pytest.approx(2 * net)
    assert fit.critical_catch_rate().equals(fit.critical_catch_rate({"salinity": 18.125}))
    with pytest.raises(mp.MetapriorError, match="salinity"):
        fit.critical_catch_rate({"salinty": 10})


@pytest.mark.parametrize(
    ("family", "miss"),
    [
        ("poisson", lambda mean: np.exp(-mean)),
        ("negativebinomial", lambda mean: (1 + mean / 0.5) ** -0.5),
        ("gamma", lambda mean: stats.chi2.cdf(1 / mean, 1)),
    ],
)
def test_samples_needed_match_the_closed_form(known, family, miss):
    mu = np.array([0.1, 0.5, 30])
    misses = np.column_stack([miss(mu), miss(2 * mu), (np.e / (mu + np.e)) ** 4])
    table = known(family).samples_needed(mu, 0.95, replicates=4, at={"salinity": 0})
    assert list(table) == ["net", "trap", "eDNA"]
    assert table.to_numpy().tolist() == np.ceil(np.log(0.05) / np.log(misses)).tolist()


def test_a_sample_has_its_gears_usual_effort(catches, pcr, fit_with):
    hours = catches["gear"].map({"net": 2, "trap": 24})
    model = mp.edna.joint_model(catches.assign(effort=hours), pcr, family="poisson")
    fit = fit_with(model, p10=[0.02] * 4, alpha=[[0]], q=[[1, 0.5]], mu=[[2, 0.1, 8, 1]])
    # Catching nothing has the chance exp(-mu * q * effort), and log(10) is 2.303.
    assert fit.samples_needed(0.01).iloc[0, :2].tolist() == [116, 20]
    assert fit.samples_needed(0.01, effort=1).iloc[0, :2].tolist() == [231, 461]
    first = fit.log_likelihood(model.survey.catches)[0, 0]
    assert first == pytest.approx(stats.poisson.logpmf(3, 2 * 0.5 * 24))


def test_samples_needed_allow_for_an_uncertain_sensitivity(known):
    fit = known("poisson", alpha=[[0, 0], [np.log(99), 0]])
    # Half the draws miss with 0.99 a replicate, and 0.99^161 is the first power below 0.2.
    assert fit.samples_needed(1, replicates=1)["eDNA"].item() == 161


@pytest.fixture
def conjugate(catches, pcr, fit_with):
    """Draws as from 6 positives in 300 controls, so that any Beta prior has an exact posterior."""

    def make(a, b):
        model = mp.edna.joint_model(catches, pcr, family="poisson", p10=f"Beta({a}, {b})")
        p10 = np.random.default_rng(0).beta(a + 6, b + 294, 8000)
        return fit_with(model, p10=p10, alpha=[[0]], q=[[1, 2]])

    return make


def test_reweighting_gives_the_conjugate_posterior(conjugate):
    result = conjugate(1, 20).sensitivity(p10=["Beta(1, 10)", "Beta(1, 20)", "Beta(2, 150)"])
    table = result.table.xs("p10", level="parameter")
    assert table["method"].tolist() == ["fitted", "reweighted", "reweighted"]
    for a, b in [(1, 10), (1, 20), (2, 150)]:
        exact, row = stats.beta(a + 6, b + 294), table.loc[f"p10 ~ Beta({a}, {b})"]
        expected = [exact.mean(), exact.std(), *exact.ppf([0.025, 0.5, 0.975])]
        assert row.iloc[:5].tolist() == pytest.approx(expected, rel=0.03)
    titles = [axes.get_title() for axes in result.plot().axes]
    assert titles == ["p10", "alpha[Intercept]", "q[trap]", "critical catch rate"]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("fitted", "new", "trusted"),
    [
        ((1, 20), "Uniform(0, 0.03)", True),
        ((1, 20), "Beta(100, 900)", False),
        ((1, 20), "Uniform(0.5, 1)", False),
        ((20, 2000), "Beta(1, 20)", False),
        # Every draw has the same weight, yet the data would favour the second component.
        ((100, 100_000), "0.8*Beta(100, 100000) + 0.2*Beta(200, 10000)", False),
    ],
)
def test_reweighting_is_trusted_only_where_the_draws_reach(conjugate, fitted, new, trusted):
    assert (reweighting(conjugate(*fitted), "p10", mp.Prior(new)) is not None) == trusted


def test_questions_without_an_answer_are_refused(known, catches, pcr, fit_with):
    poisson = known("poisson")
    fewer = fit_with(mp.edna.joint_model(catches[1:], pcr), p10=[0.1] * 4)
    for ask, message in [
        (lambda: poisson.sensitivity(phi="Gamma(1, 1)"), "no phi"),
        (lambda: poisson.samples_needed(0), "above 0"),
        (lambda: poisson.samples_needed(1, 90), "between 0 and 1"),
        (lambda: mp.edna.compare(poisson), "two or more"),
        (lambda: mp.edna.compare([poisson, known("gamma")]), "densities"),
        (lambda: mp.edna.compare([poisson, fewer]), "same samples"),
    ]:
        with pytest.raises(mp.MetapriorError, match=message):
            ask()


def test_plots_draw_the_distributions_that_they_name():
    for line, b in zip(mp.edna.plot_priors().axes[0].lines, (10, 20, 40), strict=True):
        assert line.get_ydata() == pytest.approx(b * (1 - line.get_xdata()) ** (b - 1))
    panels = mp.edna.plot_overdispersion().axes
    for axes, (mean, phi) in zip(panels, [(1, 0.1), (1, 10), (10, 0.1), (10, 10)], strict=True):
        assert axes.patches[0].get_height() == pytest.approx((1 + mean / phi) ** -phi)
        assert axes.lines[0].get_ydata()[0] == pytest.approx(np.exp(-mean))
    pyplot.close("all")
