"""Our priors in a Bambi model of a new study. Most checks need no sampling."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import metaprior as mp
from metaprior.bridge.sampling import convergence

FISH = pd.DataFrame({"lm": [17.0, 18.5, 16.2, 19.1], "sex": ["f", "m", "f", "m"]})
NORMAL = mp.Prior("Normal(16, 1)")
SPIKE = mp.Prior("0.8*Normal(0, 0.02) + 0.2*Normal(0, 2)")


@pytest.fixture(scope="module")
def herring():
    return mp.Registry().model("herring-lm", where={"sea": "Baltic"}).fit().predict_prior()


def log_density(model, values):
    """Of the prior and the data, at each value of the one free parameter."""
    model.build()
    plain = pm.model.transform.conditioning.remove_value_transforms(model.backend.model)
    density = plain.compile_logp(mode="FAST_COMPILE")
    return np.array([density({"Intercept": value}) for value in values])


def prior_draws(model, name):
    model.build()
    return pm.draw(model.backend.model[name], 2000, random_seed=1, mode="FAST_COMPILE")


def test_the_herring_prior_is_carried_to_either_scale(herring):
    lm = np.array([9.0, 17.0, 30.0])
    logs = mp.informed_model("log(lm) ~ 1", FISH, {"Intercept": herring, "sigma": 0.1})
    data = stats.norm.logpdf(np.log(FISH[["lm"]]), np.log(lm), 0.1).sum(axis=0)
    np.testing.assert_allclose(
        log_density(logs, np.log(lm)), herring.logpdf(lm) + np.log(lm) + data
    )
    plain = mp.informed_model("lm ~ 1", FISH, {"Intercept": herring, "sigma": 2})
    data = stats.norm.logpdf(FISH[["lm"]], lm, 2).sum(axis=0)
    np.testing.assert_allclose(log_density(plain, lm), herring.logpdf(lm) + data)


def test_the_lognormal_family_has_its_intercept_on_the_log_scale():
    priors = {"Intercept": mp.Prior("LogNormal(3, 0.2)")}
    draws = prior_draws(mp.informed_model("lm ~ 1", FISH, priors, "lognormal"), "Intercept")
    assert draws.mean() == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "family", "prior", "exact"),
    [
        ("est(y, se) ~ 1", None, "Normal(1, 2)", lambda z: stats.norm.logpdf(z, 2.6, 0.8**0.5)),
        ("p(y, n) ~ 1", None, "Beta(2, 5)", lambda z: 5 * z - 27 * np.log1p(np.exp(z))),
        ("rate(y, n) ~ 1", None, "Gamma(2, 5)", lambda z: 5 * z - 25 * np.exp(z)),
        ("y ~ offset(log(n))", "poisson", "Gamma(2, 5)", lambda z: 5 * z - 25 * np.exp(z)),
        ("y ~ 1", "poisson", "Gamma(2, 5)", lambda z: 5 * z - 6 * np.exp(z)),
    ],
)
def test_one_row_gives_the_conjugate_posterior(formula, family, prior, exact):
    row = pd.DataFrame({"y": [3], "se": [1.0], "n": [20]})
    model = mp.informed_model(formula, row, {"Intercept": mp.Prior(prior)}, family)
    z = np.array([-2.0, -0.5, 1.0])
    np.testing.assert_allclose(np.diff(log_density(model, z)), np.diff(exact(z)))


@pytest.mark.parametrize(("left", "family"), [("y", "bernoulli"), ("p(y, 1)", "binomial")])
def test_the_cloglog_likelihood_does_not_level_off(left, family):
    data, z = pd.DataFrame({"y": [0, 1]}), np.array([-30.0, 0, 3, 4, 6])
    model = mp.informed_model(f"{left} ~ 1", data, {"Intercept": "Flat"}, family, "cloglog")
    model.build()
    density = model.backend.model.compile_logp(mode=pytensor.Mode("py", "fast_run"))
    found = [density({"Intercept": value}) for value in z]
    np.testing.assert_allclose(found, np.log(-np.expm1(-np.exp(z))) - np.exp(z))


def test_one_row_gets_a_default_sd_as_wide_as_the_prior():
    model = mp.informed_model("lm ~ 1", FISH[:1], {"Intercept": NORMAL})
    assert np.median(prior_draws(model, "sigma")) > 1
    with pytest.raises(mp.MetapriorError, match="Nothing gives the scale"):
        mp.informed_model("lm ~ 1", FISH[:1])


def test_the_intercept_is_not_centred():
    data = pd.DataFrame({"x": [99.0, 100, 101], "y": [66.0, 66.2, 67]})
    model = mp.informed_model("y ~ x", data, {"Intercept": NORMAL})
    model.build()
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        idata = model.prior_predictive(2000, random_seed=1)
    idata["posterior"] = idata["prior"].to_dataset().drop_vars(["mu", "__obs__"], errors="ignore")
    model.predict(idata, data=pd.DataFrame({"x": [0.0]}))
    assert float(idata["posterior"]["mu"].mean()) == pytest.approx(16, abs=0.07)
    assert float(idata["posterior"]["mu"].std()) == pytest.approx(1, abs=0.05)


def test_priors_for_a_group_a_factor_and_a_formula_for_sigma():
    data = FISH.assign(tank=[1, 1, 2, 2])
    priors = {"tau_tank": 0.5, "sex": "Normal(3, 0.1)"}
    priors["sigma"] = {"Intercept": bambi.Prior("Normal", mu=-4, sigma=0.01)}
    model = mp.informed_model(bambi.Formula("lm ~ sex + (1|tank)", "sigma ~ 1"), data, priors)
    assert prior_draws(model, "1|tank").std() == pytest.approx(0.5, rel=0.05)
    assert prior_draws(model, "sex").mean() == pytest.approx(3, abs=0.01)
    assert prior_draws(model, "sigma_Intercept").mean() == pytest.approx(-4, abs=0.01)


def test_a_moderator_of_true_and_false():
    model = mp.informed_model("lm ~ male", FISH.assign(male=FISH["sex"] == "m"))
    per_sd = 2.5 * FISH["lm"].std(ddof=0)
    assert prior_draws(model, "male").std() == pytest.approx(per_sd / 0.5, rel=0.1)


def test_cells_are_read_as_they_were_meant():
    typed = pd.DataFrame({"Lm": ["17", "18,5", "16,2", "19,1"], "sex": ["f", "m", "F ", "M"]})
    model = mp.informed_model("lm ~ sex", typed, {"Intercept": NORMAL})
    np.testing.assert_array_equal(model.response_term.data, FISH["lm"])
    np.testing.assert_array_equal(model.parameters["mu"].terms["sex"].data, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("log(lm) ~ 1", {}, {"priors": {"Intercept": NORMAL}}, "cannot be carried to the log"),
        ("np.sqrt(lm) ~ 1", {}, {"priors": {"Intercept": NORMAL}}, "cannot be carried"),
        ("lm ~ 1", {}, {"priors": {"Intercept": NORMAL}, "family": "gamma"}, "inverse link"),
        ("lm ~ sex", {}, {"priors": {"Intercpt": NORMAL}}, "keys are Intercept, sex, sigma"),
        ("lm ~ 1", {}, {"priors": {"sigma": NORMAL}}, "below 0"),
        ("lm ~ 1", {}, {"priors": NORMAL}, "is a dict"),
        ("lm ~ sex", {"sex": ["f", None, "f", "m"]}, {}, "'sex' is blank in row 2"),
        ("lm ~ (1|sex)", {"sex": ["f", "m", " ", "m"]}, {}, "'sex' is blank in row 3"),
        ("lm ~ 1", {"lm": [17, 18, np.nan, 19]}, {}, "'lm' is blank in row 3"),
        ("lm ~ 1", {"lm": [17, 18, np.nan, 19]}, {"dropna": True}, "lose rows"),
        ("lm ~ 1", {}, {"center_predictors": True}, "moderators' means"),
        ("lm ~ x", {"x": ["1", "2", "3 m", "4"]}, {}, "'3 m' in row 3"),
        ("log(lm) ~ 1", {"lm": [17, 0, 16, 19]}, {}, "finite number in row 2"),
        ("lm ~ offset(log(x))", {"x": [1, 0, 1, 2]}, {}, "finite number in row 2"),
        ("lm ~ 1", {}, {"family": "poisson"}, "whole number from 0 up in rows 2, 3, 4"),
        ("lm ~ sex", {"sex": "f"}, {}, "sex is the same in every row"),
        ("lm ~ link", {}, {}, "no column 'link'"),
        ("lm ~ wiggle(lm)", {}, {}, "extra_namespace"),
        ("lm", {}, {}, "A formula is text like"),
        ("lm ~ 1", {}, {"family": "gausian"}, "not a valid built-in family"),
    ],
)
def test_refusals(formula, changes, options, message):
    with pytest.raises(mp.MetapriorError, match=message):
        mp.informed_model(formula, FISH.assign(**changes), **options)


def mean_and_error(idata, function=lambda x: x):
    draws = function(idata["posterior"]["Intercept"].to_numpy())
    return draws.mean(), draws.std() / np.sqrt(convergence(idata).ess)


@pytest.mark.sampling
def test_the_herring_prior_and_one_new_study(herring):
    row = pd.DataFrame({"lm": [17.0], "se": [1.0]})
    model = mp.informed_model("log(est(lm, se)) ~ 1", row, {"Intercept": herring})
    mean, error = mean_and_error(model.fit(random_seed=1, progressbar=False), np.exp)
    assert mean == pytest.approx(herring.update(estimate=17, log_se=1 / 17).mean(), abs=4 * error)


@pytest.mark.sampling
def test_one_binomial_row_fits_and_predicts():
    prior, row = mp.Prior("0.8*Beta(190, 580) + 0.2*Beta(1, 1)"), {"events": 10, "n": 20}
    model = mp.informed_model("p(events, n) ~ 1", pd.DataFrame([row]), {"Intercept": prior})
    idata = model.fit(random_seed=1, progressbar=False)
    mean, error = mean_and_error(idata, special.expit)
    assert mean == pytest.approx(prior.update(**row).mean(), abs=4 * error)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        model.predict(idata, kind="response")
    future = idata["posterior_predictive"]["p(events, n)"]
    assert float(future.mean()) == pytest.approx(20 * mean, abs=0.1)


@pytest.mark.sampling
def test_a_sharp_mixture_in_conflict_gives_the_exact_answer():
    row = pd.DataFrame({"y": [0.9], "se": [0.3]})
    model = mp.informed_model("est(y, se) ~ 1", row, {"Intercept": SPIKE})
    # These settings are too weak, which must not show in the result.
    idata = model.fit(100, chains=2, inference_method="nutpie", random_seed=1, progressbar=False)
    mean, error = mean_and_error(idata)
    assert error < 0.01
    assert mean == pytest.approx(0.6595, abs=3 * error)
    with pytest.raises(mp.MetapriorError, match="Use NUTS"):
        model.fit(inference_method="laplace")


@pytest.mark.parametrize(
    ("left", "labels"),
    [("died", ["No", "yes ", "no"]), ("died['dead']", ["alive", "dead", "alive"])],
)
def test_the_event_is_not_the_first_label_in_the_alphabet(left, labels):
    model = mp.informed_model(f"{left} ~ 1", {"died": labels}, family="bernoulli")
    assert np.ravel(model.response_term.data).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("died", "options", "message"),
    [
        (["dead", "alive"], {"family": "bernoulli"}, r"died\['dead'\] or"),
        ([0, 1], {"family": "binomial"}, "bernoulli"),
        ([0, 1], {"robust": 0.2}, "from_pilot"),
    ],
)
def test_slips_with_a_binary_outcome(died, options, message):
    with pytest.raises(mp.MetapriorError, match=message):
        mp.informed_model("died ~ 1", {"died": died}, **options)


def test_bambis_laplace_approximation_works_with_moderators():
    data = pd.DataFrame({"year": np.arange(2000, 2020), "y": np.sin(np.arange(20))})
    model, line = (
        mp.informed_model("y ~ year", data, {"sigma": 1}),
        stats.linregress(data.year, data.y),
    )
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        idata = model.fit(inference_method="laplace", random_seed=1, progressbar=False)
    slopes = idata["posterior"]["year"].to_numpy()
    assert slopes.mean() == pytest.approx(line.slope, abs=0.005)
    assert slopes.std() == pytest.approx(1 / np.sqrt(20 * data["year"].var(ddof=0)), rel=0.1)


def test_no_deaths_in_a_few_plots_lean_less_than_in_many():
    def level(plots):
        table = {"died": [0] * 300, "plot": [f"p{i % plots}" for i in range(300)]}
        model = mp.informed_model("died ~ 1 + (1|plot)", table, family="bernoulli")
        return float(model.parameters["p"].terms["Intercept"].prior.args["mu"])

    # Under a large SD between three plots, their zeros would not hold the level down.
    assert level(3) == pytest.approx(np.log(0.5 / 300.5) + 2.2 * 3)
    assert level(100) > level(3)
