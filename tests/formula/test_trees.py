"""`tree=` and `phylo(...)`, as people have them. from_r/write.R wrote the files."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metaprior as mp
from metaprior.formula.tips import read_tips, tip_key

FROM_R = Path(__file__).parent / "from_r"
STUDIES = pd.read_csv(FROM_R / "studies.csv")
APE = pd.read_csv(FROM_R / "correlations.csv", index_col=0)
NEWICK, NEXUS = ((FROM_R / name).read_text() for name in ("ape.nwk", "ape.nex"))
METAFOR = pd.read_csv(FROM_R / "rma-mv.csv", index_col=0)
SDS = {"tau": 0.2, "tau_paper": 0.3, "tau_phylo": 0.4}
RIGHT = "1 + (1|paper) + (1|phylo(species))"


def correlations(tree, names=APE.index):
    tips = read_tips(tree)
    members = np.array([tips.index[tip_key(name)] for name in names])
    return tips.related.times(members, np.eye(len(members)))


def fitted(right, table=STUDIES):
    """With every SD fixed at 0.3."""
    formula = f"est(yi, var=vi) ~ {right}"
    sds = dict.fromkeys(mp.Model(formula, table, tree=NEWICK).spec.priors, 0.3)
    sds = {key: sd for key, sd in sds.items() if "tau" in key}
    return mp.Model(formula, table, sds, tree=NEWICK).fit()


def ladder(levels):
    return "(" * levels + "t:1" + "".join(f",t{level}:1):1" for level in range(levels)) + ";"


@pytest.mark.parametrize(
    "tree",
    [
        NEWICK,
        NEXUS,
        FROM_R / "ape.nex",
        str(FROM_R / "ape.nwk"),
        NEWICK.strip().removesuffix(";"),
        "\ufeff" + NEWICK,
        NEWICK.replace(");", "):5;"),
        NEWICK.replace("Pica_pica", "'Pica pica'").replace(",", ",\n  "),
        "[it's rooted] " + NEWICK.replace(":", "[&rate=1,range={0.1,(2}]:"),
        NEXUS.replace("UNTITLED", "STATE_0 [&lnP=-12.5]").replace(":0", "[&h={1,2}]:0"),
        APE,
        APE.iloc[::-1],
        pd.read_csv(FROM_R / "correlations.csv"),
        APE.reset_index(drop=True) * 65,
    ],
    ids=range(14),
)
def test_every_form_of_a_tree_gives_apes_correlations(tree):
    assert correlations(tree) == pytest.approx(APE.to_numpy(), abs=2e-7)


@pytest.mark.parametrize("text", [NEWICK, NEXUS], ids=["newick", "nexus"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it(text, encoding, tmp_path):
    path = tmp_path / "(draft) tree.txt"
    path.write_text(text.replace("Pica_pica", "Isoëtes"), encoding, newline="\r\n")
    names = APE.index.str.replace("Pica_pica", "Isoëtes")
    assert correlations(str(path), names) == pytest.approx(APE.to_numpy())


@pytest.mark.parametrize(
    ("tree", "shared"),
    [
        ("(1:1,2:1,3:1);", 0),
        ("((1:1,2:1):0,3:1);", 0),
        ("((1:1,2:1):-1e-17,3:1);", 0),
        ("((1:0,2:0):1,3:1);", 1),
        ("(((1:1):2,2:0):1e0,3:1);", 0.5),
    ],
)
def test_polytomies_zero_lengths_and_numbers_as_names(tree, shared):
    expected = np.array([[1, shared, 0], [shared, 1, 0], [0, 0, 1]])
    assert correlations(tree, [1, 2.0, "3"]) == pytest.approx(expected)
    table = pd.DataFrame({"y": [0.0, 1.0, 3.0], "species": [1, 2, 3]})
    sds = {"tau": 0, "tau_phylo": 1}
    fit = mp.Model("est(y, 1) ~ 1 + (1|phylo(species))", table, sds, tree=tree).fit()
    weights = np.linalg.inv(expected + np.eye(3)).sum(axis=0)
    assert fit.predict_prior().median() == pytest.approx(weights @ table["y"] / weights.sum())


def test_a_deep_ladder():
    assert correlations(ladder(600), ["t", "t0"])[0, 1] == pytest.approx(599 / 600)


def test_commas_in_comments_are_not_tips():
    assert len(read_tips(f"[{',' * 300_000}]{NEWICK}").names) == 6


@pytest.mark.parametrize("tree", [NEWICK, APE], ids=["newick", "matrix"])
@pytest.mark.parametrize(("case", "more"), [("phylo", ""), ("both", ", within=paper, rho=0.6")])
def test_metafors_prediction_interval(case, more, tree):
    fit = mp.Model(f"est(yi, var=vi{more}) ~ {RIGHT}", STUDIES, SDS, tree=tree).fit()
    expected = METAFOR.loc[case].to_numpy()
    assert fit.predict_prior().interval(0.95) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ("((a,b),c);", "has no branch lengths"),
        ("((a:1,b:1),c:2);", "no length for 1 branch"),
        ("((a:1,b:1):-1,c:2);", "branch of length -1"),
        ("((a:1,b:1):1,c:0);", "from the root to c"),
        ("((a:1,b:1):1,c:2", "brackets do not match: 2 open and 1 close"),
        ("((a b:1,b:1):1,c:2);", "goes in single quotes"),
        ("((a:1,b:1):1,c:x);", "Invalid edge length"),
        ("((a_b:1,b:1):1,'A b':2);", "more than one tip named a_b"),
        ("#NEXUS\nbegin trees; tree t = (a:1,a:1); end;", "two tips of one name"),
        ("(a:1,:1);", "a name for each"),
        ("(a:1,b:1);\n(a:1,b:2);", "several trees"),
        ("", "no tree in Newick or NEXUS"),
        (FROM_R / "correlations.csv", "give a DataFrame"),
        ("absent.nwk", "Cannot read absent.nwk"),
        (np.eye(2), "not a ndarray"),
        (1 - APE, "its diagonal is 0 for Parus_minor"),
        (APE * 3 - 2 * np.eye(6), "not positive definite among"),
        (APE.where(np.tri(6) > 0, 0), "not symmetric"),
        ("(" + "a:1," * 200_000 + "b:1);", "at most 200,000 tips"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_bad_tree_is_named(tree, cause):
    with pytest.raises(mp.MetapriorError, match=cause):
        read_tips(tree)


def test_a_tree_deeper_than_python_recurses_is_named():
    # Importing PyTensor raises the limit, and such a tree is then read.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    try:
        with pytest.raises(mp.MetapriorError, match="nest too deeply"):
            read_tips(ladder(2000))
    finally:
        sys.setrecursionlimit(limit)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "all.tre").open("wb") as file:
        file.truncate(60_000_000)
    with pytest.raises(mp.MetapriorError, match=r"the limit is 50 MB\. Give one tree"):
        read_tips(tmp_path / "all.tre")


@pytest.mark.parametrize(
    ("right", "tree", "cause"),
    [
        ("(1|phylo(species))", None, "needs the tree"),
        ("(1|species)", NEWICK, "does not use the tree"),
        ("phylo(species)", NEWICK, r"Write it as \(1\|phylo"),
        ("(1|phylo(species):paper)", NEWICK, "by itself"),
        ("(1|phylo(species)) + (1|phylo(id))", NEWICK, "only one column"),
        (RIGHT, NEWICK.replace("Pica_pica", "Pica_pika"), "not in the tree. Did.*'Pica pika'"),
    ],
)
def test_a_formula_at_odds_with_the_tree(right, tree, cause):
    with pytest.raises(mp.MetapriorError, match=cause):
        mp.Model(f"est(yi, var=vi) ~ {right}", STUDIES, tree=tree)


@pytest.mark.parametrize("column", ["species", "Species"])
def test_both_spellings_are_one_species(column):
    species = STUDIES["species"]
    mixed = STUDIES.assign(
        species=species.where(species.duplicated(), species.str.replace("_", " "))
    )
    found = fitted(f"(1|{column}) + (1|phylo(species))", mixed)
    expected = fitted("(1|species) + (1|phylo(species))")
    at = {"species": "pica pica"}
    assert found.predict_prior(at=at).interval(0.9) == pytest.approx(
        expected.predict_prior(at=at).interval(0.9)
    )


@pytest.mark.parametrize("species", ["Pica_pica", "Parus_major"])
@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("(1|paper) + (1|species)", ["paper", "species"]),
        ("(1|lab) + (1|species)", ["lab", "species"]),
        ("(1|genus/species)", ["genus", "species"]),
        ("(0 + x|phylo(species))", []),
    ],
)
def test_the_prior_at_a_tip_with_or_without_studies(terms, columns, species):
    """Each species lies in one lab, and yet the next study's lab is a new one."""
    new = {"species": species, "paper": 0, "x": 1.5}
    table = pd.concat([STUDIES[STUDIES["species"] != "Pica_pica"], pd.DataFrame([new])])
    table["genus"] = table["species"].str.split("_").str[0]
    table["lab"] = [*table["genus"].str.len()[:-1], 0]
    table["x"] = x = np.append(np.linspace(-1, 1, 10), 1.5)
    related = APE.loc[table["species"], table["species"]].to_numpy()
    total = related * (1 if columns else 1 + np.outer(x, x)) + np.eye(11)
    total += sum(np.equal.outer(*[table[name].to_numpy()] * 2) for name in columns)
    total = 0.3**2 * total + 1e6  # A flat intercept, to within the tolerance.
    weights = np.linalg.solve(total[:10, :10] + np.diag(table["vi"][:10]), total[10, :10])
    sd = np.sqrt(total[10, 10] - weights @ total[10, :10])

    # A prior for tau_phylo keeps the lines turning about 0.
    right = f"{terms} + (1|phylo(species))"
    keys = ["tau", "tau_phylo", *([f"tau_{name}" for name in columns] or ["tau_x|phylo"])]
    model = mp.Model(
        f"est(yi, var=vi) ~ {right}", table[:10], dict.fromkeys(keys, 0.3), tree=NEWICK
    )
    prior = model.fit().predict_prior(at={"species": species} | ({} if columns else {"x": 1.5}))
    expected = stats.norm.interval(0.95, weights @ table["yi"][:10], sd)
    assert prior.interval(0.95) == pytest.approx(expected, abs=1e-5)


def test_a_name_that_is_no_tip_needs_new():
    fit = fitted(RIGHT)
    with pytest.raises(mp.MetapriorError, match=r"not in the tree\. Did you mean 'Pica pica'"):
        fit.predict_prior(at={"species": "Pica pcia"})
    unrelated = fit.predict_prior(at={"species": mp.new("Pica pcia")})
    assert unrelated.interval(0.9) == pytest.approx(fit.predict_prior().interval(0.9))


@pytest.mark.parametrize("left", ["est(yi, var=vi)", "yi"])
@pytest.mark.parametrize("species", [2, 6])
def test_default_priors_hold_the_studies_with_one_row_a_species(left, species):
    table = STUDIES.drop_duplicates("species")[:species]
    model = mp.Model(f"{left} ~ 1 + (1|species) + (1|phylo(species))", table, tree=NEWICK)
    lower, upper = model.fit(method="quadrature").predict_prior().interval(0.95)
    assert lower < table["yi"].min() < table["yi"].max() < upper < lower + 20 * np.ptp(table["yi"])
