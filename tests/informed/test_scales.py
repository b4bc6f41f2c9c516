"""A prior never reaches a model on a scale, or at a place, that its user did not mean."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special

import metaprior as mp

FISH = pd.DataFrame({"year": np.arange(2000, 2020), "sex": list("fm") * 10, "died": [0, 1] * 10})
FISH["lm"] = 17.7 * np.exp(-0.01 * (FISH["year"] - 2009.5) + 0.02 * np.sin(FISH["year"]))
FISH = FISH.assign(depth=np.linspace(100, 200, 20), logged=np.log(FISH["lm"]), n=3)
HAZARD_RATIO = mp.Prior("LogNormal(-0.51, 0.21)")


@pytest.fixture(scope="module")
def herring():
    return mp.Registry().model("herring-lm", where={"sea": "Baltic"}).fit().predict_prior()


def informed(formula, priors, key, **options):
    return mp.informed_model(formula, FISH, priors, **options).given[key][0]


def pooled(formula, priors, key, **options):
    spec = mp.Model(formula, FISH, priors, **options).spec
    return spec.coefficients[spec.design.terms.index(key)]


both = pytest.mark.parametrize("read", [informed, pooled])


@both
def test_an_intercept_means_the_same_through_every_link(read):
    rng = np.random.default_rng(1)
    for _ in range(12):
        text = f"Beta({rng.uniform(2, 20)}, {rng.uniform(2, 20)})"
        prior = mp.Prior(text, link=rng.choice([None, "logit", "log", "cloglog"]))
        given = prior.to_bambi(rng.choice([None, "identity", "log", "logit", "probit"]))
        link = str(rng.choice(["logit", "probit", "cloglog"]))
        found = read("p(died, n) ~ 1", {"Intercept": given}, "Intercept", link=link)
        assert found.on.name == link
        assert found.on.inverse(np.array(found.median)) == pytest.approx(prior.median())


@both
@pytest.mark.parametrize("scale", [None, "log", "identity"])
def test_a_length_is_a_length_whatever_scale_it_came_on(read, scale, herring):
    for prior in (herring, mp.Prior("Uniform(10, 25)")):
        priors = {"Intercept": prior.to_bambi(scale)}
        assert read("lm ~ 1", priors, "Intercept").median == pytest.approx(prior.median())
        logs = read("log(lm) ~ 1", priors, "Intercept")
        assert logs.median == pytest.approx(np.log(prior.median()))


@both
def test_a_column_of_logs_keeps_a_prior_on_the_log_scale(read, herring):
    found = read("logged ~ 1", {"Intercept": herring.to_bambi()}, "Intercept")
    assert found.median == pytest.approx(np.log(herring.median()))


def test_a_prior_that_was_given_no_link_reaches_plain_bambi_in_natural_units():
    model = bambi.Model(
        "lm ~ 1", FISH, priors={"Intercept": mp.Prior("Uniform(10, 25)").to_bambi()}
    )
    model.build()
    draws = pm.draw(model.backend.model["Intercept"], 500, random_seed=1, mode="FAST_COMPILE")
    assert draws.mean() == pytest.approx(17.5, abs=0.6)


@both
def test_a_prior_with_no_place_on_the_link_needs_its_scale_named(read):
    prior = mp.Prior("Normal(-1, 1)")
    with pytest.raises(mp.MetapriorError, match=r"to_bambi\('identity'\)"):
        read("p(died, n) ~ 1", {"Intercept": prior.to_bambi()}, "Intercept")
    found = read("p(died, n) ~ 1", {"Intercept": prior.to_bambi("identity")}, "Intercept")
    assert special.expit(found.median) == pytest.approx(0.269, abs=1e-3)


@both
def test_an_sd_is_never_taken_on_the_log_scale(read):
    given = mp.Prior("Gamma(4, 8)", link="log").to_bambi()
    if read is informed:
        found = informed("lm ~ 1", {"sigma": given}, "sigma")
    else:
        found = mp.Model("lm ~ 1", FISH, {"tau": given}).spec.sds["tau"]
    assert found.median == pytest.approx(0.459, abs=1e-3)


@both
@pytest.mark.parametrize("link", ["cloglog", "logit"])
def test_a_ratio_is_a_slope_only_by_way_of_its_log(read, link, herring):
    formula, normal = "p(died, n) ~ sex", mp.Prior("Normal(0.65, 0.1)", quantity="hazard ratio")
    for ratio in (HAZARD_RATIO, mp.Prior("Gamma(20, 30)"), mp.Prior("Beta(6, 4)"), normal, herring):
        with pytest.raises(mp.MetapriorError, match=r"to_bambi\('log'\)"):
            read(formula, {"sex": ratio}, "sex", link=link)
    with pytest.raises(mp.MetapriorError, match=r"to_bambi\('log'\)"):
        read(formula, {"sex": HAZARD_RATIO.to_bambi()}, "sex", link=link)
    for given in (HAZARD_RATIO.to_bambi("log"), HAZARD_RATIO.replace(link="log").to_bambi("log")):
        assert read(formula, {"sex": given}, "sex", link=link).median == pytest.approx(-0.51)
    for given in (mp.Prior("Normal(0.67, 1)"), mp.Prior("HalfNormal(1)")):
        assert read(formula, {"sex": given}, "sex", link=link).median == pytest.approx(0.67, 0.01)


def test_the_log_of_a_ratio_is_integrated_as_a_normal_slope_and_can_be_stated_again():
    def fitted(prior):
        model = mp.Model("log(lm) ~ sex", FISH, {"sex": prior})
        return model.fit("quadrature").predict_prior({"sex": "m"})

    normal = fitted("Normal(-0.51, 0.21)")
    assert fitted(HAZARD_RATIO.to_bambi("log")).interval() == pytest.approx(normal.interval())
    gamma = fitted(mp.Prior("Gamma(20, 30)").to_bambi("log"))
    assert fitted(dict(gamma.sources.priors)["sex[m]"]).interval() == pytest.approx(
        gamma.interval()
    )


@both
@pytest.mark.parametrize("right", ["year", "depth", "sex + sex:year", "log(year)"])
def test_a_prior_for_a_study_like_these_is_not_put_at_a_distant_zero(read, right, herring):
    for prior in (herring, herring.to_bambi(), mp.Prior("Gamma(50, 3)")):
        with pytest.raises(mp.MetapriorError, match="Centre the moderator"):
            read(f"log(lm) ~ {right}", {"Intercept": prior}, "Intercept")


@both
def test_it_is_taken_once_the_moderator_is_centred_but_not_for_cell_means_at_zero(read, herring):
    assert (
        read("log(lm) ~ center(year) * sex", {"Intercept": herring}, "Intercept").on.name == "log"
    )
    assert read("log(lm) ~ year", {"Intercept": "Normal(23, 5)"}, "Intercept").median == 23
    with pytest.raises(mp.MetapriorError, match="Centre the moderator"):
        read("lm ~ 0 + sex + year", {"sex": herring}, "sex")
