"""A pilot's posterior as a prior: what is mapped, how, and what is refused."""

import json
from pathlib import Path

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from informed.pilots.exact import as_fit, exact_fit, least_squares, pilot_priors, trees
from scipy import stats

import metaprior as mp
from metaprior.common.arrays import log_sum_exp
from metaprior.informed.pilots.normal_mixture import fit_normal_mixture

PILOT = trees(36, 1)
MAIN = trees(90, 2, x=(14, 5))
FULL = "y ~ x + z + species"


def prior_draws(model, *names):
    model.build()
    variables = [model.backend.model[name] for name in names]
    return pm.draw(variables, 2000, random_seed=1, mode="FAST_COMPILE")


def exact(table):
    """Without noise, so that every estimate is what it estimates."""
    effects = table["species"].map({"a": 0, "b": 1, "c": -2, "d": 3})
    noise = 1e-7 * np.random.default_rng(0).normal(size=len(table))
    return table.assign(y=1 + 0.5 * table["x"] + 2 * table["z"] + effects + noise)


def assert_holds(model, count):
    """The prior is centred on what the main study estimates, in so many directions."""
    left = model.joint.equations.left
    assert len(left) == count
    expected = left @ least_squares(model)
    np.testing.assert_allclose(model.joint.informative.mean[:count], expected, atol=1e-4)


def test_correlated_coefficients_stay_correlated():
    model = bambi.Model("y ~ 0 + x + z", PILOT)
    noise = np.random.default_rng(0).standard_normal((4000, 2))
    noise = noise @ np.linalg.inv(np.linalg.cholesky(np.cov(noise.T))).T
    x, z = np.linalg.cholesky([[1, 0.9], [0.9, 1]]) @ noise.T
    priors = mp.from_pilot(model, as_fit({"x": x, "z": z}), sds=False)
    assert [1, -1] @ priors.covariance().to_numpy() @ [1, -1] == pytest.approx(0.2, rel=0.01)
    x, z = prior_draws(mp.informed_model("y ~ 0 + x + z", MAIN, priors), "x", "z")
    assert np.var(x - z) == pytest.approx(0.2, rel=0.1)


def test_each_study_standardises_on_its_own_values():
    model = mp.informed_model("y ~ scale(x)", MAIN, pilot_priors("y ~ scale(x)", PILOT))
    raw = pilot_priors("y ~ x", PILOT)
    change = np.array([[1, MAIN["x"].mean()], [0, MAIN["x"].std(ddof=0)]])
    covariance = change @ raw.covariance().to_numpy()[:2, :2] @ change.T
    draws = np.array(prior_draws(model, "Intercept", "scale(x)"))
    errors = np.sqrt(np.diag(covariance) / 2000)
    assert (abs(draws.mean(axis=1) - change @ raw.summary()["mean"][:2]) < 4 * errors).all()
    np.testing.assert_allclose(np.cov(draws), covariance, rtol=0.12)


FORMS = st.tuples(
    st.sampled_from(["x", "scale(x)", "center(x)", "poly(x, 2)", "I(1000 * x + 2000000)"]),
    st.sampled_from(["species", "0 + species", "S(species)", "T(species, 'c')", "species * z"]),
    st.sampled_from([" + z", " + scale(z)", ""]),
).filter(lambda form: not ("*" in form[1] and "scale" in form[2]))


@settings(max_examples=25)
@given(FORMS, FORMS)
def test_any_two_designs_agree_on_what_both_estimate(old, new):
    formulas = [f"y ~ {species} + {x}{z}" for x, species, z in (old, new)]
    # What neither model has must have no effect.
    keep = any("z" in formula for formula in formulas)
    pilot, main = (exact(table.assign(z=table["z"] * keep)) for table in (PILOT, MAIN))
    model = mp.informed_model(formulas[1], main, pilot_priors(formulas[0], pilot, 1000, sds=False))
    has_z = all("z" in formula for formula in formulas)
    slopes = 2 * all("* z" in formula for formula in formulas)
    assert_holds(model, 4 + has_z + slopes + all("poly" in formula for formula in formulas))


def test_levels_that_only_one_study_has():
    priors = pilot_priors(FULL, exact(trees(36, 1, species="bcd")), tau=0)
    model = mp.informed_model(FULL, exact(MAIN), priors)
    assert_holds(model, 4)
    assert "Only the main study has species 'a'" in repr(model.mapping)
    intercept, species = prior_draws(model, "Intercept", "species")
    np.testing.assert_allclose(intercept + species[:, 0], 2, atol=1e-4)
    assert intercept.std() > 10


def test_renamed_columns_levels_and_units():
    main = exact(MAIN).rename(columns={"y": "growth", "species": "taxon"})
    main = main.assign(mm=10 * main.pop("x"), taxon=main["taxon"].replace({"a": "b", "b": "Acer"}))
    priors = pilot_priors(
        FULL,
        exact(PILOT),
        rename={"y": "growth", "species": "taxon", "x": "mm"},
        levels={"species": {"a": "b", "b": "Acer"}},
        standardised={"x": {"pilot": (0, 10), "main": (0, 1)}},
    )
    model = mp.informed_model("growth ~ mm + z + taxon", main, priors)
    assert_holds(model, 5)
    assert model.mapping.parameters["mm"] == "0.1 × pilot's x"
    assert model.mapping.parameters["sigma"] == "pilot's sigma"


@pytest.mark.parametrize("scale", [lambda x: x.std(), lambda x: 2 * x.std(ddof=0), lambda x: 1])
def test_columns_standardised_by_hand(scale):
    used = {name: (t["x"].mean(), scale(t["x"])) for name, t in (("pilot", PILOT), ("main", MAIN))}
    pilot, main = (
        exact(table).assign(x=(table["x"] - mean) / sd)
        for table, (mean, sd) in zip((PILOT, MAIN), used.values(), strict=True)
    )
    with pytest.raises(mp.MetapriorError, match="on its own values"):
        mp.informed_model(FULL, main, pilot_priors(FULL, pilot))
    assert_holds(
        mp.informed_model(FULL, main, pilot_priors(FULL, pilot, standardised={"x": used})), 5
    )


def test_a_column_in_other_units_is_not_carried_unasked():
    with pytest.raises(mp.MetapriorError, match="units may differ"):
        mp.informed_model("y ~ x", PILOT.assign(x=10 * PILOT["x"]), pilot_priors("y ~ x", PILOT))


def test_a_treatment_that_the_pilot_did_not_record():
    main = exact(MAIN).assign(fence=np.resize(["no", "yes"], 90))
    main["y"] += 4 * (main["fence"] == "yes")
    unknown = mp.informed_model(FULL + " + fence", main, pilot_priors(FULL, exact(PILOT)))
    assert unknown.mapping.parameters["Intercept"] == "not carried"
    assert unknown.mapping.parameters["sigma"] == "not carried"
    assert "at={'fence': ...}" in repr(unknown.mapping)
    assert_holds(unknown, 4)
    told = pilot_priors(FULL, exact(PILOT), at={"fence": "no"})
    assert_holds(mp.informed_model(FULL + " + fence", main, told), 5)


def test_a_slope_is_not_carried_past_a_confounder_that_the_pilot_did_not_record():
    pilot = PILOT.drop(columns="z")
    with pytest.raises(mp.MetapriorError, match="Nothing in the pilot corresponds"):
        mp.informed_model("y ~ x + z", MAIN, pilot_priors("y ~ x", pilot))
    model = mp.informed_model("y ~ x + z", MAIN, pilot_priors("y ~ x", pilot, alike=["z"]))
    slope = np.polyfit(MAIN["x"], MAIN["z"], 1)[0]
    assert model.mapping.parameters["x"] == f"pilot's x - {slope:.4g} × z"


def test_each_study_has_a_column_that_the_other_lacks():
    pilot = pd.DataFrame({"x": np.repeat([0.0, 1, 3], 4), "w": np.resize([0.0, 2], 12)})
    main = pd.DataFrame({"x": np.repeat([0.0, 2, 5], 4), "z": np.resize([0.0, 6], 12)})
    noise = np.linspace(0, 1e-3, 12) ** 2
    pilot["y"] = 1 + 0.5 * pilot["x"] - pilot["w"] + 2 * 3 + noise
    main["y"] = 1 + 0.5 * main["x"] - 1 + 2 * main["z"]
    assert_holds(mp.informed_model("y ~ x + z", main, pilot_priors("y ~ x + w", pilot)), 1)
    alike = pilot_priors("y ~ x + w", pilot, alike=["w", "z"])
    assert_holds(mp.informed_model("y ~ x + z", main, alike), 2)


def test_other_intervals_and_units_of_time():
    pilot = exact(PILOT).assign(y=lambda t: t["y"] + np.log(0.5))
    main = exact(MAIN).assign(days=np.resize([300.0, 700], 90))
    main["y"] += np.log(main["days"] / 365.25)
    timed = FULL + " + offset(log(days))"
    assert_holds(mp.informed_model(timed, main, pilot_priors(FULL, pilot, at={"days": 182.625})), 5)
    in_years = FULL + " + offset(np.log(years))", pilot.assign(years=0.5)
    units = {"years": {"pilot": (0, 365.25), "main": (0, 1)}}
    priors = pilot_priors(*in_years, rename={"years": "days"}, standardised=units)
    assert_holds(mp.informed_model(timed, main, priors), 5)
    untimed = pilot_priors(*in_years, at={"years": 0.5})
    assert_holds(mp.informed_model(FULL, pilot[::-1].drop(index=0), untimed), 5)
    for priors in (pilot_priors(FULL, pilot), pilot_priors(*in_years)):
        with pytest.raises(mp.MetapriorError, match="offset needs 'days'"):
            mp.informed_model(timed, main, priors)


def test_group_terms():
    pilot, main = (t.assign(plot=np.arange(len(t)) // 6) for t in (PILOT, MAIN))
    grouped = FULL + " + (1|plot)"
    renamed = pilot_priors(grouped, pilot, rename={"plot": "site"})
    model = mp.informed_model(FULL + " + (1|site)", main.rename(columns={"plot": "site"}), renamed)
    assert prior_draws(model, "1|site_sigma")[0].mean() == pytest.approx(0.9, abs=0.04)

    def intercept(**options):
        priors = pilot_priors(FULL, pilot, **options)
        return mp.informed_model(grouped, main, priors).mapping.parameters["Intercept"]

    assert intercept() == intercept(tau=0) == "not carried"
    assert intercept(tau=0.5) == intercept(alike="plot") == "pilot's Intercept"


def test_a_prior_of_the_users_takes_precedence():
    priors = pilot_priors(FULL, PILOT) | {"x": "Normal(7, 0.01)", "sigma": 2}
    model = mp.informed_model(FULL, MAIN, priors)
    assert model.mapping.parameters["x"] == "its own prior"
    assert model.mapping.parameters["Intercept"] == "pilot's Intercept"
    assert prior_draws(model, "x")[0].mean() == pytest.approx(7, abs=0.01)


def test_discount_and_tau():
    plain = pilot_priors("y ~ x", PILOT, tau=0).covariance()
    discounted = pilot_priors("y ~ x", PILOT, discount=0.25, tau=0)
    np.testing.assert_allclose(discounted.covariance(), 4 * plain)

    def added(tau):
        return np.diag(pilot_priors("y ~ x", PILOT, tau=tau).covariance() - plain)

    np.testing.assert_allclose(added({"Intercept": 3, "x": 1}), [18, 2, 0], atol=1e-9)
    np.testing.assert_allclose(added("HalfNormal(3)"), [18, 0, 0], rtol=1e-3, atol=1e-9)
    fit = mp.Model(
        "est(y, se) ~ 1", mp.Registry().studies("eight-schools"), {"tau": "HalfNormal(5)"}
    ).fit()
    tau = fit.summary().loc["tau"]
    assert added(fit)[0] == pytest.approx(2 * (tau["mean"] ** 2 + tau["sd"] ** 2), rel=0.05)
    with pytest.raises(mp.MetapriorError, match="on the log scale"):
        added(mp.Registry().model("herring-lm", where={"sea": "Baltic"}).fit())


def test_the_robust_density_is_the_mixture():
    model = mp.informed_model("y ~ x", MAIN, pilot_priors("y ~ x", PILOT, robust=0.2))
    model.build()
    scores, z = model.joint.scores, np.array([0.3, -0.2, 0.1])
    parts = zip(scores.weights, scores.means, scores.covariances, strict=True)
    expected = np.log(sum(w * stats.multivariate_normal(m, c).pdf(z) for w, m, c in parts))
    density = pm.logp(model.backend.model["pilot_scores"], z).eval(mode="FAST_COMPILE")
    assert density == pytest.approx(expected)
    assert prior_draws(model, "pilot_weight")[0].mean() == pytest.approx(0.8, abs=0.04)


def test_the_mixture_follows_a_funnel():
    rng = np.random.default_rng(0)
    v = rng.normal(0, 0.5, 8000)
    draws = np.column_stack([v, np.exp(v) * rng.standard_normal(8000)])
    truth = stats.norm.logpdf(v, 0, 0.5) + stats.norm.logpdf(draws[:, 1], 0, np.exp(v))
    fitted = log_sum_exp(fit_normal_mixture(draws[:4000]).log_parts(draws))
    # One normal would lose 0.25.
    assert np.mean((truth - fitted)[4000:]) < 0.03


def test_saved_priors_give_the_same_model(tmp_path):
    pilot = PILOT.assign(dose=np.resize([2, 10], 36), note=[None] * 35 + ["sick"], w=np.nan)
    main = MAIN.assign(dose=np.resize([2, 20], 90))
    formula = "y ~ scale(x) + species + C(dose)"
    priors = pilot_priors(
        formula, pilot, robust=0.1, tau="HalfNormal(1)", levels={"dose": {10: 20}}
    )
    priors |= {"sigma": mp.Prior("Gamma(4, 1)")}
    priors.save(path := tmp_path / "pilot.json")
    old, new = (
        mp.informed_model(formula, main, p).joint for p in (priors, type(priors).load(path))
    )
    assert old.mapping == new.mapping
    assert new.mapping.parameters["C(dose)[20]"] == "pilot's C(dose)[10]"
    np.testing.assert_array_equal(old.scores.covariances, new.scores.covariances)
    document = json.loads(path.read_text())
    assert "y" not in document["table"]
    for change, message in [
        ({"study": document["study"] | {"right": "print(x)"}}, "not among the allowed"),
        ({"vague": document["informative"] | {"weights": [1]}}, "damaged"),
        ({"kind": "prior"}, "not a 'pilot'"),
    ]:
        path.write_text(json.dumps(document | change))
        with pytest.raises(mp.MetapriorError, match=message):
            mp.PilotPriors.load(path)


def test_a_file_of_format_1_still_opens_whole():
    priors = mp.PilotPriors.load(Path(__file__).with_name("saved-version-1.json"))
    model = mp.informed_model("y ~ x + species", MAIN.replace({"species": {"a": "acacia"}}), priors)
    assert model.joint.informative.mean == pytest.approx(
        [9.740345, 0.1339064, 2.970907, -0.0618312]
    )
    assert priors.summary().loc["Intercept", "sd"] == pytest.approx(1.5762256)
    assert (priors.robust, priors.others) == (0.2, {"sigma": "HalfNormal(2)"})
    assert "saved with no tau" in repr(priors)


@pytest.mark.parametrize(
    ("name", "sd", "words"),
    [("1-tau", 7.4351804, "the tau that was given"), ("2", 8.2867269, "by a tau near")],
)
def test_saved_files_keep_their_tau(name, sd, words, tmp_path):
    """Each SD is what the release that wrote the file showed."""
    mp.PilotPriors.load(Path(__file__).with_name(f"saved-version-{name}.json")).save(tmp_path / "a")
    priors = mp.PilotPriors.load(tmp_path / "a")
    assert priors.summary().loc["Intercept", "sd"] == pytest.approx(sd)
    assert words in repr(mp.informed_model("y ~ x", MAIN, priors).mapping)
    with pytest.raises(mp.MetapriorError, match="outcome 'y' is about"):
        mp.informed_model("y ~ x", MAIN.assign(y=10 * MAIN["y"]), priors)


def test_a_pilot_that_has_not_converged_is_refused():
    model = bambi.Model("y ~ x", PILOT)
    apart, few, diverging = exact_fit(model), exact_fit(model, 200), exact_fit(model)
    apart["posterior"]["x"][0] += 1
    diverging["sample_stats"] = as_fit({"diverging": np.arange(2000) < 30})["posterior"]
    reasons = {"R-hat is": apart, "draws are effective": few, "30 of 2000 transitions": diverging}
    for reason, fit in (reasons | {"one chain": apart.isel(chain=[0])}).items():
        with pytest.raises(mp.ConvergenceError, match=reason):
            mp.from_pilot(model, fit)
    with pytest.raises(mp.MetapriorError, match="not of this model's fit"):
        mp.from_pilot(bambi.Model("y ~ z", PILOT), exact_fit(model))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("log(y) ~ x", {}, "a mean of log values"),
        ("z ~ x", {}, "rename={'y': 'z'}"),
        ("y ~ other", {}, "Nothing in the pilot corresponds"),
        ("y ~ x + other", {"rename": {"species": "other"}}, "no level in common"),
        ("y ~ x", {"rename": {"xx": "x"}}, "Did you mean 'x'"),
        ("y ~ x", {"levels": {"species": {"q": "a"}}}, "no species 'q'"),
        ("y ~ x", {"levels": {"species": {"a": "e", "b": "e"}}}, "To merge levels"),
        ("y ~ x", {"at": {"x": 3}}, "just one of the two"),
        ("y ~ x", {"at": {"species": "q"}}, "no species 'q'"),
        ("y ~ x", {"standardised": {"x": (1, 2)}}, "Write standardised="),
        ("y ~ x", {"discount": 50}, "at most 1"),
        ("y ~ x", {"robust": 20}, "For 20%"),
        ("y ~ x", {"tau": -1}, "below 0"),
    ],
)
def test_refusals(formula, options, message):
    main = MAIN[["x", "z"]].assign(y=MAIN["y"] + 50, other=np.resize(["p", "q"], 90))
    with pytest.raises(mp.MetapriorError, match=message):
        mp.informed_model(
            formula,
            main.drop(columns=[] if "x" in formula else "x"),
            pilot_priors("y ~ x + species", PILOT, 1000, **options),
        )
