import numpy as np
import pytest

import metaprior as mp
from benchmarks.accuracy_checks import model, studies

QUANTILES = ["2.5%", "50%", "97.5%"]


def schools(rows=8, **priors):
    return mp.Model("est(y, se) ~ 1", mp.Registry().studies("eight-schools")[:rows], priors).fit()


def test_many_studies_drive_the_prior_and_two_do_not():
    many = model("est(y, se) ~ 1", studies(np.random.default_rng(0), 50)).fit().sensitivity()
    assert (many.driver, schools(2).sensitivity().driver) == ("data", "prior")
    assert many.verdict.startswith("The data drive")


@pytest.mark.parametrize("priors", [{"tau": 0}, {"Intercept": "Normal(-20, 1)"}])
def test_a_users_strong_prior_is_set_against_the_defaults(priors):
    result = schools(**priors).sensitivity()
    assert result.driver == "prior"
    expected = schools().predict_prior().ppf([0.025, 0.5, 0.975])
    assert result.table.loc["default priors", QUANTILES].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "given",
    [
        ["HalfNormal(5)"],
        "HalfNormal(5)",
        [{"tau": "HalfNormal(5)"}],
        {"tau": ["HalfNormal(5)"]},
        {"tau": "HalfNormal(5)"},
        {"mine": {"tau": mp.Prior("HalfNormal(5)")}},
    ],
)
def test_a_choice_equals_a_refit_that_keeps_the_users_other_priors(given):
    result = schools(Intercept="Normal(0, 4)").sensitivity(given)
    expected = schools(Intercept="Normal(0, 4)", tau="HalfNormal(5)").predict_prior()
    assert result.table[QUANTILES].iloc[1].tolist() == pytest.approx(
        expected.ppf([0.025, 0.5, 0.975])
    )
    assert list(result.priors.values())[1].sources == expected.sources


def test_tau_replaces_a_prior_given_under_its_other_name():
    table = mp.Registry().studies("eight-schools")
    fit = mp.Model("est(y, se) ~ (1|id)", table, {"tau_id": "HalfNormal(50)"}).fit()
    upper = fit.sensitivity([2]).table["97.5%"].iloc[1]
    assert upper == pytest.approx(schools(tau=2).predict_prior().ppf(0.975))


def test_moderators():
    fit = mp.Registry().model("bcg", formula="est(log_rr, se) ~ latitude").fit()
    at = {"latitude": 50}
    assert fit.sensitivity(at=at).table["50%"].iloc[0] == fit.predict_prior(at).median()
    average = fit.predict_prior({"latitude": fit.model.data["latitude"].mean()})
    assert fit.sensitivity().table["50%"].iloc[0] == pytest.approx(average.median())
    assert "at the studies' average latitude" in repr(fit.sensitivity())


def test_one_value_with_the_users_tau_has_no_default_to_try():
    result = mp.Model("y ~ 1", {"y": [3]}, {"tau": "HalfNormal(2)"}).fit().sensitivity()
    assert result.driver == "prior"
    assert "default priors" not in result.priors


@pytest.mark.parametrize(
    ("given", "message"), [([], "Give some"), ([{"tua": 1}], "no prior named")]
)
def test_bad_choices(given, message):
    with pytest.raises(mp.MetapriorError, match=message):
        schools().sensitivity(given)


@pytest.mark.parametrize("left", ["est(y, se)", "p(events, n)"])
def test_the_choices_do_not_depend_on_a_moderators_origin(left):
    table = studies(np.random.default_rng(0), 6, slope=0.5)
    one, other = (
        model(f"{left} ~ year", table.assign(year=table["year"] - origin)).fit().sensitivity().table
        for origin in (0, 1995)
    )
    assert "lower mean" in one.index
    assert one[QUANTILES].to_numpy() == pytest.approx(other[QUANTILES].to_numpy(), rel=2e-3)
