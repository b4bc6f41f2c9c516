"""Many groups whose rows share errors, or are related by a tree."""

import numpy as np
import pandas as pd
import pytest

import metaprior as mp

# A group's rows are not next to each other.
ROWS = pd.DataFrame({"stock": list("abcdef") * 4, "species": np.repeat(list("ABCD"), 6), "se": 0.3})
ROWS["paper"] = ROWS["stock"] + np.repeat(["1", "2"], 12)
ROWS["y"] = np.random.default_rng(1).normal(size=24) * 0.4
V = 0.09 * (0.6 * np.equal.outer(*[ROWS["paper"].to_numpy()] * 2) + 0.4 * np.eye(24))
WITHIN = "est(y, se, within=paper, rho=0.6) ~ 1"


def test_each_group_takes_its_own_part_of_the_covariance():
    stated = mp.fit_each(WITHIN, ROWS, "stock")
    alone = mp.Model(WITHIN, ROWS[ROWS["stock"] == "c"]).fit().predict_prior()
    assert stated.loc["c", "97.5%"] == pytest.approx(alone.ppf(0.975))
    given = mp.fit_each("est(y) ~ 1", ROWS, "stock", covariance=V)
    assert np.allclose(given["97.5%"], stated["97.5%"])
    with pytest.raises(mp.MetapriorError, match="has 4 rows, but the table has 24"):
        mp.fit_each("est(y) ~ 1", ROWS, "stock", covariance=np.eye(4))


def test_one_tree_serves_every_group():
    formula, at = "est(y, se) ~ 1 + (1|phylo(species))", {"species": "E"}
    tree, rows = "(((A:1,E:1):1,B:2):1,(C:1,D:1):2);", ROWS[ROWS["stock"] < "c"]
    found = mp.fit_each(formula, rows, "stock", tree=tree, at=at)
    alone = mp.Model(formula, rows[rows["stock"] == "b"], tree=tree).fit().predict_prior(at)
    assert found.loc["b", "97.5%"] == pytest.approx(alone.ppf(0.975))
    with pytest.raises(mp.MetapriorError, match="no branch lengths"):
        mp.fit_each(formula, rows, "stock", tree="((A,B),(C,D));")


def test_an_error_that_a_whole_group_shares_says_nothing_of_tau():
    # It goes into the group's mean, which leaves each row the variance (1 - rho) se^2.
    shared = mp.learn_tau("est(y, se, within=stock, rho=0.75) ~ 1", ROWS, "stock")
    own = mp.learn_tau("est(y, se / 2) ~ 1", ROWS, "stock")
    # The two differ only in the scale of the hyperprior.
    assert shared.median() == pytest.approx(own.median(), rel=0.03)
    assert shared.median() > 1.2 * mp.learn_tau("est(y, se) ~ 1", ROWS, "stock").median()


def test_tau_is_learned_alike_from_a_covariance():
    given = mp.learn_tau("est(y) ~ 1", ROWS, "stock", covariance=V)
    assert given.median() == pytest.approx(mp.learn_tau(WITHIN, ROWS, "stock").median(), rel=1e-4)


def test_tau_is_not_learned_from_groups_that_share_errors():
    with pytest.raises(mp.MetapriorError, match="shared between groups"):
        mp.learn_tau("est(y, se, within=species, rho=0.5) ~ 1", ROWS, "stock")
