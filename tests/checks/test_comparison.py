import numpy as np
import pytest

import metaprior as mp


@pytest.fixture
def herring():
    return mp.Registry().studies("herring-lm")


def test_ranks_formulas_models_and_fits_alike(herring):
    grouped = mp.Model("log(lm) ~ (1|sea)", herring)
    table = mp.compare(["lm ~ 1", grouped, mp.Model("log(lm) ~ 1", herring).fit()], herring)
    assert table.index[0] == "log(lm) ~ (1|sea)"
    assert table["log_score"].iloc[0] == pytest.approx(grouped.fit().check().log_score)
    assert (table["difference"] < -2 * table["se"]).tolist() == [False, True, True]


@pytest.mark.parametrize("formula", ["log(lm) ~ 1", "log(lm) ~ (1|sea)"])
def test_groups_left_out_whole_equal_refits_in_natural_units(herring, formula):
    priors = {"tau": "HalfNormal(0.3)"} | ({"tau_sea": "HalfNormal(0.3)"} if "|" in formula else {})
    models = {"it": mp.Model(formula, herring, priors), "other": "lm ~ 1"}
    expected = sum(
        mp.Model(formula, herring.drop(out.index), priors).fit().predict_prior().logpdf(out).sum()
        for _, out in herring.groupby("sea")["lm"]
    )
    score = mp.compare(models, herring, by="sea")["log_score"]["it"]
    assert score == pytest.approx(expected, abs=0.02)


def test_only_rows_that_every_model_predicts_are_scored():
    table = {"y": [3, 4, 5, 4, 9], "k": list("aaaab")}
    result = mp.compare(["est(y, 1) ~ 1", "est(y, 1) ~ k"], table)
    scores = mp.Model("est(y, 1) ~ 1", table).fit().check().studies["log_score"]
    assert result["rows"].tolist() == [4, 4]
    assert result["log_score"]["est(y, 1) ~ 1"] == pytest.approx(np.sum(scores[:4]))


def test_refusals(herring):
    for models, message in [
        (["lm ~ 1"], "two or more"),
        (["lm ~ 1", mp.Model("lm ~ 1", herring[::-1])], "same results"),
        (["lm ~ 1", 3], "Cannot compare"),
    ]:
        with pytest.raises(mp.MetapriorError, match=message):
            mp.compare(models, herring)
    with pytest.raises(mp.MetapriorError, match="need their studies"):
        mp.compare(["lm ~ 1", "log(lm) ~ 1"])
