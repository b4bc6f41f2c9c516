"""The Bambi form of a correlated model takes new rows in the user's own columns."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metaprior as mp

TABLE = pd.DataFrame(
    {
        "y": [1.2, 0.4, 2.1, 1.6, 0.9, 3.0],
        "se": [0.3, 0.5, 0.4, 0.6, 0.3, 0.5],
        "lab": list("aabbcc"),
        "species": ["A a", "B b", "C c"] * 2,
    }
)


def test_new_rows_have_their_species_effect_and_their_whole_error():
    formula = "est(y, se, within=lab, rho=0.6) ~ (1|phylo(species))"
    priors = {"Intercept": "Normal(0, 2)", "tau": "HalfNormal(1)"}
    model = mp.Model(formula, TABLE, priors, tree="((A_a:1,B_b:1):1,C_c:2);").to_bambi()
    model = cloudpickle.loads(cloudpickle.dumps(model))
    model.build()
    idata = model.prior_predictive(draws=20, random_seed=1)
    idata["posterior"] = draws = idata["prior"].to_dataset()
    new = pd.DataFrame({"y": [1, 2], "se": [2, 3], "lab": ["z", "z"], "species": ["C_c", "A a"]})
    mean = (draws["Intercept"] + draws["1|phylo"]).to_numpy()[..., [2, 0]]
    sd = np.hypot(draws["tau"].to_numpy()[..., None], [2, 3])

    model.compute_log_likelihood(idata, new)
    expected = stats.norm(mean, sd).logpdf([1, 2])
    assert idata["log_likelihood"]["reported"].to_numpy() == pytest.approx(expected)
    model.predict(idata, "response", new.drop(columns="y"))
    assert idata["posterior"]["mu"].to_numpy() == pytest.approx(mean)


def test_new_rows_are_not_taken_as_exact_where_the_errors_came_as_a_covariance():
    model = mp.Model("est(y) ~ 1", TABLE, covariance=0.1 * np.eye(6) + 0.01).to_bambi()
    with pytest.raises(mp.MetapriorError, match="new rows have no errors"):
        model.family.with_response(TABLE)
