"""Equivalent formulas give one default result, and a row is predicted as it was fitted."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import special

import metaprior as mp
from metaprior.bridge.sampling import convergence

Q = np.array([0.025, 0.5, 0.975])
YEARS = pd.DataFrame({"year": np.repeat(np.arange(2000, 2020, 2), 2), "arm": list("ab") * 10})
SIGN = np.where(YEARS["arm"] == "a", -1, 1)
YEARS["e"] = np.round(500 * special.expit(-1 + SIGN * 0.1 * (YEARS["year"] - 2009)))
YEARS = YEARS.assign(n=500, y=YEARS["e"] / 10, se=2.0, lab=np.repeat(list("pqrst"), 4))
YEARS["grade"] = pd.cut(YEARS["y"], 3, labels=["low", "mid", "high"])


@pytest.fixture
def no_compiling():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def prior_of_rows(model, count=3000):
    """Draws of the mean or the probability in each row."""
    model.build()
    variable = model.backend.model[model.family.likelihood.parent]
    return pm.draw(variable, count, random_seed=1)


def sampled_density(model, points):
    """The log density, at points in the coordinates that the sampler sees."""
    model.build()
    pymc = model.backend.model
    start, density = pymc.initial_point(), pymc.compile_logp()
    (name,) = start
    return np.array([density({name: start[name] + point}) for point in points])


def recoded(rng):
    """The same data and model, with another origin, unit and coding."""
    x = (YEARS["year"] - rng.choice([0, 2009, -1e4])) * rng.choice([1e-3, 1, 365])
    right = rng.choice(["x * arm", "0 + arm + arm:x", "S(arm) * x", "B(arm) * center(x)"])
    return str(right), YEARS.assign(x=x)


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("p(e, n)", {}),
        ("e", {"family": "poisson"}),
        ("y", {"priors": {"sigma": 2}}),
        ("log(est(y, se))", {}),
    ],
)
def test_the_default_prior_of_the_rows_is_the_same_for_every_coding(left, options, no_compiling):
    """It is normal on the link scale, so a mean and a covariance are all of it."""
    rng, found = np.random.default_rng(1), []
    for _ in range(6):
        right, table = recoded(rng)
        part = mp.informed_model(f"{left} ~ {right}", table, **options)
        part = part.parameters[part.family.likelihood.parent]
        terms = [term.prior.dist for term in part.terms.values()]
        normals = np.array(
            [np.ravel(p.distribution.parts[0].parameters) for t in terms for p in t.priors]
        )
        loadings = part.design.common.design_matrix @ np.linalg.inv(
            np.vstack([t.rows for t in terms])
        )
        cov = (loadings * normals[:, 1] ** 2) @ loadings.T
        found.append(np.vstack([loadings @ normals[:, 0], cov]))
    np.testing.assert_allclose(found, found[:1] * 6, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("priors", [{}, {"Intercept": "Normal(0, 1e4)", "year": "Normal(0, 5)"}])
def test_the_sampler_meets_a_round_posterior(priors, no_compiling):
    formula = "y ~ year" if priors else "y ~ arm * year + I(year**2)"
    model = mp.informed_model(formula, YEARS, priors | {"sigma": float(YEARS["y"].std())})
    size = model.parameters["mu"].design.common.design_matrix.shape[1]
    steps = np.random.default_rng(1).normal(size=(8, size))
    up, here, down = (sampled_density(model, sign * steps) for sign in (1, 0, -1))
    np.testing.assert_allclose(2 * here - up - down, (steps**2).sum(axis=1), rtol=0.1)


def test_the_bambi_form_has_the_priors_of_the_specification(no_compiling):
    priors = {"arm": "Normal(1, 0.5)", "centred Intercept": "StudentT(5, -1, 0.3)", "tau": 0}
    model = mp.Model("p(e, n) ~ year * arm", YEARS, priors)
    form, spec = model.to_bambi(), model.spec
    form.build()
    draws = form.prior_predictive(3000, random_seed=1)["prior"]
    beta = np.hstack([draws[term].to_numpy().reshape(3000, -1) for term in spec.design.terms])
    about = beta @ spec.prior_rows.T
    for prior, column in zip(spec.coefficients, about.T, strict=True):
        assert prior.distribution.cdf(np.quantile(column, Q)) == pytest.approx(Q, abs=0.03)
    assert np.abs(np.corrcoef(about.T) - np.eye(4)).max() < 0.07
    tree = xr.DataTree.from_dict({"posterior": draws.to_dataset()[list(spec.design.terms)]})
    form.compute_log_prior(tree)
    for term, prior, column in zip(spec.design.terms, spec.coefficients, about.T, strict=True):
        np.testing.assert_allclose(tree["log_prior"][term].to_numpy().ravel(), prior.logpdf(column))


def test_a_prior_set_later_through_bambi_is_used(no_compiling):
    model = mp.informed_model("y ~ year + arm", YEARS)
    model.set_priors({"year": bambi.Prior("Laplace", mu=3, b=0.01)})
    model.build()
    assert pm.draw(model.backend.model["year"], 100).mean() == pytest.approx(3, abs=0.01)


def test_a_cell_with_no_rows_is_no_obstacle(no_compiling):
    table = YEARS.query("lab != 'q' or arm == 'a'")
    draws = prior_of_rows(mp.informed_model("y ~ arm * lab", table))
    # The level, and the eight contrasts between the nine cells.
    expected = table["y"].std(ddof=0) * np.sqrt(10**2 + 8 * 2.5**2)
    assert draws.std() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("right", "family"), [("x + (x|lab)", "gaussian"), ("x", "cumulative"), ("x", "categorical")]
)
def test_lines_and_thresholds_do_not_mind_the_origin(right, family, no_compiling):
    formula = f"{'y' if family == 'gaussian' else 'grade'} ~ {right}"
    raw, centred = (
        mp.informed_model(formula, YEARS.assign(x=YEARS["year"] - origin), family=family)
        for origin in (0, 2009)
    )
    np.testing.assert_allclose(prior_of_rows(raw, 20), prior_of_rows(centred, 20), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "priors"), [("y ~ (0 + year|lab)", {}), ("y ~ (year|lab)", {"tau_lab": 1})]
)
def test_lines_that_must_fan_out_from_year_0_are_refused(formula, priors):
    with pytest.raises(mp.MetapriorError, match=r"center\(year\)"):
        mp.informed_model(formula, YEARS, priors)


@pytest.mark.parametrize(
    ("make", "right"),
    [
        (mp.informed_model, "B(arm) + I(year - np.mean(year)) + C(lab, levels=order)"),
        (mp.informed_model, "binary(arm, 'b'):scale(year) + (B(arm)|lab)"),
        (mp.informed_model, "poly(year, 2) + S(arm) + I((year - 2009) / 6):arm"),
        (mp.Model, "B(arm) + bs(year, df=4) + (scale(year)|lab)"),
        (mp.Model, "T(arm, 'b') + year + (year + B(arm)|lab)"),
    ],
)
def test_a_row_alone_is_predicted_as_it_was_fitted(make, right, no_compiling):
    if make is mp.Model:
        model = mp.Model(f"p(e, n) ~ {right}", YEARS, {"tau": 0}).to_bambi()
    else:
        model = make(f"p(e, n) ~ {right}", YEARS, extra_namespace={"order": list("tsrqp")})
    model.build()
    draws = model.prior_predictive(5, random_seed=1)["prior"].to_dataset()
    for row in (0, 7, 19):
        tree = xr.DataTree.from_dict({"posterior": draws.drop_dims("__obs__")})
        model.predict(tree, data=YEARS[row : row + 1])
        np.testing.assert_allclose(tree["posterior"]["p"][..., 0], draws["p"][..., row], atol=1e-9)


def test_no_events_leave_a_cautious_limit(no_compiling):
    table = pd.DataFrame({"e": 0, "n": [50, 80, 120, 60]})
    model = mp.informed_model("p(e, n) ~ 1", table)
    model.build()
    density, z = model.backend.model.compile_logp(), np.linspace(-15, -2, 200)
    below = special.softmax([density({"Intercept": value}) for value in z]).cumsum()
    assert 0.0118 < special.expit(np.interp(0.975, below, z)) < 0.02


@pytest.mark.sampling
def test_raw_years_by_nuts_give_what_centred_years_give():
    at = {"year": 2018, "arm": "b"}
    model = mp.Model("p(e, n) ~ year * arm", YEARS)
    sampled = model.fit("nuts", seed=1, progress=False).predict_prior(at)
    assert sampled.ppf(Q) == pytest.approx(model.fit().predict_prior(at).ppf(Q), abs=0.005)
    assert sampled.median() == pytest.approx(0.476, abs=0.005)


@pytest.mark.sampling
def test_a_known_lab_keeps_its_own_slope_in_raw_years():
    table = pd.DataFrame({"lab": np.repeat(list("abcde"), 10), "se": 0.1})
    table["year"] = np.tile(np.arange(2000, 2020, 2), 5)
    table["y"] = np.repeat(np.linspace(-0.2, 0.2, 5), 10) * (table["year"] - 2009)
    formula, at = "est(y, se) ~ year + (year|lab)", {"lab": "e", "year": 2017}
    prior = mp.Model(formula, table).fit(seed=1, progress=False).predict_prior(at)
    assert prior.median() == pytest.approx(1.6, abs=0.02)
    model = mp.informed_model(formula, table)
    idata = model.fit(random_seed=1, progressbar=False)
    model.predict(idata, data=pd.DataFrame([at]))
    assert float(idata["posterior"]["mu"].mean()) == pytest.approx(1.6, abs=0.02)


@pytest.mark.sampling
def test_raw_heights_fit_with_as_little_work_as_standardised_ones():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"ht": rng.normal(100, 30, 200)})
    table["died"] = rng.binomial(1, special.expit((100 - table["ht"]) / 40))
    found = []
    for right in ("ht", "I((ht - 100) / 30)"):
        model = mp.informed_model(f"died ~ {right}", table, family="bernoulli")
        idata = model.fit(random_seed=1, progressbar=False)
        assert len(idata["posterior"].data_vars) == 2
        assert convergence(idata).draws == 4000
        assert idata["sample_stats"]["n_steps"].mean() < 8
        model.predict(idata, data=pd.DataFrame({"ht": [40, 160]}))
        found.append(idata["posterior"]["p"].mean(["chain", "draw"]))
    np.testing.assert_allclose(*found, atol=0.005)


def test_a_key_may_be_written_as_in_the_formula(no_compiling):
    term = "I((year - 2009) / 6)"
    model = mp.informed_model(f"y ~ {term}", YEARS, {term: "Normal(7, 0.01)"})
    model.build()
    assert pm.draw(model.backend.model["I(year - 2009 ÷ 6)"]) == pytest.approx(7, abs=0.1)
