"""Correlated rows are refused where they would be taken as independent."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import metaprior as mp

ROWS = pd.DataFrame({"y": [1.0, 1.4, 2.0, 2.2], "se": 0.5, "study": list("aabb"), "s": 0.3})
WITHIN = "est(y, se, within=study, rho=0.6) ~ 1"
PHYLO, TREE = "est(y, se) ~ 1 + (1|phylo(study))", "((a:1,b:1):1,c:2);"


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        (WITHIN, {}, "too sure"),
        ("log(est(y, se, control=study, control_se=s)) ~ 1", {}, "too sure"),
        ("est(y) ~ 1", {"covariance": np.eye(4)}, "too sure"),
        (PHYLO, {}, "no phylogenetic term"),
        (PHYLO, {"tree": TREE}, "no phylogenetic term"),
    ],
)
def test_informed_model_refuses_them(formula, options, cause):
    with pytest.raises(mp.MetapriorError, match=cause):
        mp.informed_model(formula, ROWS, **options)


def test_the_model_that_it_advises_has_the_conjugate_posterior():
    priors = {"Intercept": mp.Prior("Normal(0, 1)"), "tau": 0}
    posterior = mp.Model(WITHIN, ROWS, priors).fit().predict_prior()
    # Each study's mean has the variance se^2 (1 + rho) / 2 = 0.2.
    assert posterior.std() == pytest.approx(11**-0.5)
    assert posterior.mean() == pytest.approx((1.2 + 2.1) / 0.2 / 11)


@pytest.mark.parametrize(("formula", "tree"), [(WITHIN, None), (PHYLO, TREE)])
def test_a_pilot_with_them_is_refused(formula, tree):
    pilot = mp.Model(formula, ROWS, tree=tree).to_bambi()
    with pytest.raises(mp.MetapriorError, match="cannot carry those terms"):
        mp.from_pilot(pilot, xr.DataTree.from_dict({"posterior": xr.Dataset()}))
