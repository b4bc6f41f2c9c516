"""New rows: their moderators, their groups, and what they share."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest

import metaprior as mp

Q = [0.025, 0.5, 0.975]
RNG = np.random.default_rng(3)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=24) + np.repeat([0, 2, -2, 1], 6),
        "sex": ["female", "Male", "Female ", "male"] * 6,
        "temp": RNG.normal(12, 3, 24),
        "district": np.repeat([11, 12, 18, 27], 6),
        "school": np.tile([1, 1, 2, 2, 3, 3], 4),
        "name": np.repeat(list("abcdefghijkl"), 2),
    }
)


def fitted(right, priors=None):
    return mp.Model(f"est(y, 0.3) ~ {right}", DATA, priors).fit("quadrature")


def test_a_row_has_one_prior_alone_in_a_batch_and_reordered():
    fit = fitted("sex + scale(temp)")
    assert list(fit.summary().index) == ["Intercept", "sex[female]", "scale(temp)", "tau"]
    alone = fit.predict_prior({"sex": "male", "temp": 15}).ppf(Q)
    batch = fit.predict_priors(
        pd.DataFrame({"Temp": [3, 15], "other": 0, "sex": ["female", "MALE"]})
    )
    assert batch[1].ppf(Q) == pytest.approx(alone)
    assert batch.ppf(Q)[1] == pytest.approx(alone)
    assert batch.summary().iloc[1].to_numpy() == pytest.approx(alone)
    assert fit.predict_prior({"temp": "15", "sex": "male"}).ppf(Q) == pytest.approx(alone)
    assert dict(batch[-1].sources.at) == {"sex": "MALE", "temp": 15}


@pytest.mark.parametrize(
    ("right", "at", "message"),
    [
        ("sex", {"sex": "mael"}, "No study has sex 'mael'.*'Male'"),
        ("temp", {}, "give the new study's value"),
        ("temp", {"temp": "warm"}, "warm"),
        ("temp", {"temp": 3, "tmep": 1}, "does not use 'tmep'.*'temp'"),
        ("log(temp)", {"temp": 0}, "not a finite number"),
        ("(1|district)", {"district": 111}, r"No study has district 111.*'11'.*mp\.new"),
        ("(1|district/school)", {"school": 1}, "4 groups with school 1. Give district"),
        ("(1|district/name)", {"district": 12, "name": "a"}, "in that district"),
        ("(1|district) + (1|name)", {"district": 12, "name": "a"}, "lies in one district"),
    ],
)
def test_a_row_that_cannot_be_placed(right, at, message):
    with pytest.raises(mp.MetapriorError, match=message):
        fitted(right).predict_prior(at)


def test_labels_take_the_columns_type():
    fit = fitted("(1|district)")
    known = fit.predict_prior({"district": 11}).ppf(Q)
    for label in ("11", 11.0, " 11.0", np.int64(11)):
        assert fit.predict_prior({"district": label}).ppf(Q) == pytest.approx(known)
    fresh = fit.predict_prior({"district": mp.new(11)}).ppf(Q)
    assert fresh == pytest.approx(fit.predict_prior().ppf(Q))
    assert np.ptp(fresh) > 1.5 * np.ptp(known)


@pytest.mark.parametrize("right", ["(1|district/name)", "(1|name) + (1|district)"])
def test_a_known_group_brings_its_parents(right):
    expected = fitted("(1|district/school)").predict_prior({"district": 12, "school": 1}).ppf(Q)
    assert fitted(right).predict_prior({"name": "d"}).ppf(Q) == pytest.approx(expected, rel=1e-4)


def test_rows_share_a_new_group_only_under_one_label():
    fixed = {"Intercept": 0, "tau_district": 3, "tau_name": 2, "tau": 1}
    rows = [(mp.new("A"), None), (mp.new("a"), None), (mp.new("B"), None), (None, None)]
    rows += [(None, None), (None, mp.new("z")), (None, mp.new("z"))]
    priors = fitted("(1|district/name)", fixed).predict_priors(
        pd.DataFrame(rows, columns=["district", "name"])
    )
    expected = 14.0 * np.eye(7)
    expected[[0, 1, 5, 6], [1, 0, 6, 5]] = 9, 9, 13, 13
    np.testing.assert_allclose(np.cov(priors.rvs(100_000, 0).T), expected, atol=0.25)


def test_a_fit_survives_pickling():
    fit, at = fitted("sex + log(temp) + (1|district)"), {"sex": "male", "temp": 9, "district": 11}
    assert (
        pickle.loads(pickle.dumps(fit)).predict_prior(at).median() == fit.predict_prior(at).median()
    )


def test_editing_the_table_afterwards_changes_nothing():
    data = DATA.copy()
    model = mp.Model("y ~ temp", data)
    before = model.fit().summary()
    data.loc[0, ["y", "temp"]] = 1e3
    pd.testing.assert_frame_equal(model.fit().summary(), before)


@pytest.mark.parametrize("name", ["eight-schools", "spondylitis-placebo"])
def test_arviz_reads_the_fit(name):
    fit = mp.Registry().model(name).fit()
    tree = fit.to_arviz()
    assert {"posterior", "log_likelihood", "log_prior", "observed_data"} <= set(tree.children)
    found, exact = (
        az.summary(tree, round_to="none"),
        pd.concat([fit.summary(), fit.shrinkage("link")]),
    )
    assert np.abs((found["mean"].to_numpy() - exact["mean"]) / exact["sd"]).max() < 0.07
    assert found["sd"].to_numpy() == pytest.approx(exact["sd"].to_numpy(), rel=0.08)
    assert np.isfinite(az.loo(tree).elpd)
    assert len(np.unique(tree["posterior"]["tau"])) > 300
