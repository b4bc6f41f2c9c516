"""`predict` and `verify` with a tree or a covariance."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from metaprior.cli import main
from metaprior.formula.tips import read_tips

# The studies' species all lie on one side of the root.
TREE = "((((Aus_a:1,'O''Neil b':1):1,(Cus_c:0.5,Dus_d:0.7):1.5):1,Eus_e:3):2,(Fus_f:1,Gus_g:1):4);"
PHYLO = "est(y, se) ~ 1 + (1|phylo(species))"
STUDIES = pd.DataFrame(
    {
        "id": ["11", "12", "15", "2", "3", "40"],
        "y": [0.1, 0.3, 0.2, 1.4, 1.1, 0.7],
        "se": [0.2, 0.3, 0.2, 0.1, 0.3, 0.2],
        "species": ["Aus a", "Aus a", "O'Neil b", "Cus c", "Cus c", "Eus e"],
        "paper": list("ppqqrr"),
    }
)
SAME_PAPER = np.equal.outer(*[STUDIES["paper"].to_numpy()] * 2)
V = np.outer(STUDIES["se"], STUDIES["se"]) * (0.6 * SAME_PAPER + 0.4 * np.eye(6))
LABELLED = pd.DataFrame(V, STUDIES["id"].tolist(), STUDIES["id"].tolist())
WITHIN = "est(y, se, within=paper, rho=0.6) ~ 1"
FILE = ("studies.csv", "--formula")


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    STUDIES.to_csv("studies.csv", index=False)
    LABELLED.to_csv("v.csv")
    Path("tree.txt").write_text(TREE)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["metaprior", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, " ".join("".join(capsys.readouterr()).split())

    return command


def result(run, *arguments):
    code, said = run(*arguments, "--json")
    assert code == 0, said
    return json.JSONDecoder().raw_decode(said)[0]


def upper(formula, table=STUDIES, at=None, **options):
    return pytest.approx(mp.Model(formula, table, **options).fit().predict_prior(at).ppf(0.975))


def correlations(tree, names):
    tips = read_tips(tree)
    members = np.array([tips.names.index(name) for name in names])
    return pd.DataFrame(tips.related.times(members, np.eye(len(names))), names, names)


@pytest.mark.parametrize(
    "write",
    [
        lambda: LABELLED.iloc[::-1, ::-1].to_csv("v.csv"),
        lambda: LABELLED.to_csv("v.csv", sep=";", decimal=",", index_label="id"),
        lambda: np.savetxt("v.csv", V),
        lambda: pd.DataFrame(V).to_csv("v.csv"),
        lambda: pd.DataFrame(V, range(1, 7), [f"V{i}" for i in range(1, 7)]).to_csv("v.csv"),
    ],
)
def test_a_covariance_as_programs_save_it_follows_the_selection(run, write):
    write()
    options = ("--covariance", "v.csv", "--where", "id!=11")
    found = result(run, "predict", *FILE, "est(y) ~ 1", *options)
    assert found["quantiles"]["0.975"] == upper(WITHIN, STUDIES[1:])
    assert (found["given"], found["independent_errors"]) == (["covariance"], 3)


def test_a_covariance_is_asked_for_and_compared(run):
    chosen, covariance = ("--where", "paper!=p"), ("--covariance", "v.csv")
    result(run, "predict", *FILE, "est(y) ~ 1", *chosen, *covariance, "--save", "p.json")
    assert "with a given covariance" in mp.Prior.load("p.json").sources.summary()
    verify = ("verify", "p.json", "--data", "studies.csv", *chosen)
    assert result(run, *verify, *covariance)["distance"] == 0
    code, said = run(*verify)
    assert code == 2 and "Give the same one with --covariance" in said
    assert "made with no tree" in run(*verify, *covariance, "--tree", "tree.txt")[1]
    STUDIES.assign(y=STUDIES["y"] * 2).to_csv("studies.csv", index=False)
    assert "not the studies" in run(*verify, *covariance)[1]
    STUDIES.to_csv("studies.csv", index=False)
    (LABELLED * np.where(np.eye(6), 1, 0.9)).to_csv("v.csv")
    code, said = run(*verify, *covariance)
    assert code == 1 and "not the covariance" in said


def test_a_diagonal_covariance_is_recorded_but_within_is_not():
    given = mp.Model("est(y) ~ 1", STUDIES, covariance=np.diag(np.diag(V))).provenance.sources.given
    assert list(dict(given)) == ["covariance"]
    assert mp.Model(WITHIN, STUDIES).provenance.sources.given == ()


@pytest.mark.parametrize("exclude", [None, ["12", "2"]])
@pytest.mark.parametrize("covariance", [V, LABELLED, pd.DataFrame(V)])
def test_a_collection_takes_its_selection_of_the_covariance(run, covariance, exclude):
    registry = mp.Registry()
    registry.add("eggs", STUDIES, formula="est(y) ~ 1")
    prior = registry.model("eggs", exclude=exclude, covariance=covariance).fit().predict_prior()
    assert prior.ppf(0.975) == upper(WITHIN, registry.studies("eggs", exclude=exclude))
    prior.save("p.json")
    assert result(run, "verify", "p.json", "--covariance", "v.csv")["agrees"]


def test_after_a_retraction_only_labels_can_place_the_rows():
    registry = mp.Registry()
    registry.add("eggs", STUDIES, formula="est(y) ~ 1")
    registry.retract("eggs", "11")
    prior = registry.model("eggs", covariance=LABELLED).fit().predict_prior()
    assert prior.ppf(0.975) == upper(WITHIN, STUDIES[1:])
    for unlabelled in (V, pd.DataFrame(V)):
        for exclude in (None, "12"):
            with pytest.raises(mp.MetapriorError, match="has 6 rows, but the table has 5"):
                registry.model("eggs", exclude=exclude, covariance=unlabelled)


def test_the_saved_tree_is_pruned_and_keeps_its_root():
    provenance = mp.Model(PHYLO, STUDIES, tree=TREE).provenance
    saved = provenance.sources_at((("Species", "dus d"),)).tree
    names = ["Aus_a", "O'Neil b", "Cus_c", "Dus_d", "Eus_e"]
    assert read_tips(saved).names == names
    assert np.allclose(correlations(saved, names), correlations(TREE, names), rtol=1e-12)
    assert correlations(saved, names).loc["Aus_a", "Eus_e"] == pytest.approx(2 / 5)
    assert "Dus_d" not in provenance.sources.tree


@pytest.mark.parametrize(
    ("at", "basis"),
    [
        ((), "the new study is unrelated"),
        (("--at", "species=Cus_c"), "2 rows of Cus_c"),
        (("--at", "species=Dus d"), "No study is of Dus d"),
    ],
)
def test_a_prior_from_a_tree_verifies_with_nothing_more(run, at, basis):
    assert "needs a tree" in run("registry", "add", "eggs", *FILE, PHYLO)[1]
    code, said = run("predict", "eggs", "--tree", "tree.txt", *at, "--save", "p.json")
    assert code == 0 and basis in said and "SD along the tree of species" in said
    new_study = dict([at[1].split("=")]) if at else None
    assert mp.Prior.load("p.json").ppf(0.975) == upper(PHYLO, at=new_study, tree=TREE)
    assert result(run, "verify", "p.json")["distance"] < 1e-9
    Path("tree.txt").write_text(TREE.replace("Eus_e:3", "Eus_e:9"))
    code, said = run("verify", "p.json", "--tree", "tree.txt")
    assert code == 1 and "not the tree" in said


def test_a_saved_tree_is_never_a_files_name_and_has_no_further_species(run):
    result(run, "predict", *FILE, PHYLO, "--tree", "tree.txt", "--save", "p.json")
    verify, prior = ("verify", "p.json", "--data", "studies.csv"), mp.Prior.load("p.json")
    STUDIES.replace("Eus e", "Fus f").to_csv("studies.csv", index=False)
    assert "has only the species that it was made from" in run(*verify)[1]
    prior.replace(sources=replace(prior.sources, tree="tree.txt")).save("p.json")
    assert "its tree is not Newick" in run(*verify)[1]


def test_a_tree_as_a_table_of_correlations_is_given_again(run):
    correlations(TREE, read_tips(TREE).names).to_csv("tree.csv")
    tree, at = ("--tree", "tree.csv"), {"species": "Dus d"}
    found = result(run, "predict", *FILE, PHYLO, *tree, "--at", "species=Dus d", "--save", "p.json")
    exact = mp.Model(PHYLO, STUDIES, tree=TREE).fit().predict_prior(at)
    assert found["quantiles"]["0.975"] == pytest.approx(exact.ppf(0.975), rel=1e-5)
    verify = ("verify", "p.json", "--data", "studies.csv")
    assert "Give the same one with --tree" in run(*verify)[1]
    assert result(run, *verify, *tree)["agrees"]


def test_a_varying_slope_is_described_as_one(run):
    said = run("predict", *FILE, "est(y, 0.2) ~ se + (0 + se|paper)", "--at", "se=0.2")[1]
    assert "SD of the slope of se between groups by paper" in said
