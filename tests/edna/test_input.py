import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metaprior as mp
from metaprior.edna import from_matrices, joint_model


def changed(table, row, column, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("value", "cause"),
    [(-1, "negative"), (1.5, "gamma"), (None, "blank"), ("many", "number"), (np.inf, "at most")],
)
def test_a_bad_count_names_its_site(catches, pcr, value, cause):
    with pytest.raises(mp.MetapriorError, match=rf"Site 'Creek' \(row 4\).*{cause}"):
        joint_model(changed(catches, 3, "count", value), pcr)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("positives", 7, "more positives than replicates"),
        ("positives", -1, "negative"),
        ("positives", 0.5, "whole"),
        ("replicates", 0, "0 replicates"),
        ("replicates", None, "blank"),
    ],
)
def test_a_bad_pcr_result_names_its_site(catches, pcr, column, value, cause):
    with pytest.raises(mp.MetapriorError, match=f"Site 'Dock'.*{cause}"):
        joint_model(catches, changed(pcr, 3, column, value))


def test_sites_that_do_not_match_are_named(catches, pcr, covariates):
    with pytest.raises(mp.MetapriorError, match=r"Site 'Creek' has catches.*mean 'Creak'"):
        joint_model(catches, changed(pcr, 2, "site", "Creak"))
    for table, message in [
        (covariates[1:], "Site 'Eddy' is not in `covariates`"),
        (covariates.iloc[[0, 1, 1, 2, 3]], "Site 'Dock' has several rows"),
        (changed(covariates, 1, "salinity", None), "site Dock"),
    ]:
        with pytest.raises(mp.MetapriorError, match=message):
            joint_model(catches, pcr, table, "salinity")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poison"}, "'poisson'"),
        ({"p10": "Normal(-4, 1)"}, "natural units"),
        ({"p10": 0.01}, "as text"),
        ({"alpha": "HalfNormal(1)"}, "any value"),
        ({"p10": "Flat"}, "Only mu can be flat"),
        ({"mu": "0.5*LogNormal(-4, 0.1) + 0.5*LogNormal(2, 0.1)"}, "several modes"),
        ({"p10": "0.8*Uniform(0, 0.01) + 0.2*Uniform(0.1, 0.2)"}, "different ranges"),
        ({"formula": "salinity"}, "needs `covariates`"),
        ({"formula": "(1|site)"}, "no group terms"),
        ({"reference_gear": "trawl"}, "no gear 'trawl'"),
    ],
)
def test_bad_options_are_refused(catches, pcr, options, message):
    with pytest.raises(mp.MetapriorError, match=message):
        joint_model(catches, pcr, **options)


def test_catches_that_cannot_be_scaled_are_refused(catches, pcr):
    for table, message in [
        (catches.assign(count=0), "Every catch is 0"),
        (changed(catches, 3, "gear", "pot"), "Gear 'pot' caught nothing"),
        (catches.rename(columns={"gear": "Gear type"}), "Name it 'gear'"),
    ]:
        with pytest.raises(mp.MetapriorError, match=message):
            joint_model(table, pcr)


def test_covariates_that_the_sites_cannot_tell_apart_need_a_prior(catches, pcr, covariates):
    table = covariates.assign(ppt=covariates["salinity"] * 0.1 + 3)
    with pytest.raises(mp.MetapriorError, match="'ppt' never varies, or follows from"):
        joint_model(catches, pcr, table, "salinity + ppt")
    assert joint_model(catches, pcr, table, "salinity + ppt", alpha="Normal(0, 1)").design.columns


def test_a_flat_mu_brings_ednajoints_alpha(catches, pcr, covariates):
    table = covariates.assign(year=[2019, 2020, 2020, 2022])
    default, flat = (repr(joint_model(catches, pcr, table, "year", mu=mu)) for mu in (None, "Flat"))
    assert "log(mu) ~ Normal(m, s)" in default
    assert "Centre it" not in default
    assert "alpha ~ Normal(0, 10)" in flat
    assert "where year is 0" in flat


def test_the_first_gear_does_not_depend_on_the_order_of_rows(catches, pcr):
    def gears(table, **options):
        survey = joint_model(table, pcr, **options).survey
        assert [survey.gears[i] for i in survey.catches["gear"]] == list(map(str, table["gear"]))
        return survey.gears

    assert gears(catches) == gears(catches[1:]) == ("net", "trap")
    assert gears(catches, reference_gear="Trap") == ("trap", "net")
    assert gears(catches.astype({"gear": pd.CategoricalDtype(["trap", "net"])})) == ("trap", "net")
    assert gears(catches.assign(gear=[10, 2, 2, 10, 2, 10, 10])) == ("2", "10")


@pytest.mark.parametrize("formula", ["salinity", "~ salinity", "beta ~ 1 + Salinity"])
def test_files_are_matched_by_site_as_people_type_it(catches, pcr, covariates, formula, tmp_path):
    catches.assign(site=catches["site"].str.upper() + " ").to_csv(tmp_path / "c.csv", sep=";")
    model = joint_model(tmp_path / "c.csv", pcr, covariates.set_index("site"), formula)
    assert model.survey.totals(model.survey.catches, "count").tolist() == [5, 0, 17, 0]
    assert model.design.matrix[:, 1].tolist() == [25.5, 12, 31, 4]
    assert "eDNA samples only at 1 site: Eddy" in repr(model)


COUNT = [[3, 0, np.nan], [np.nan] * 3, [1, 2, 3]]
K, N = [[1, 0], [2, np.nan], [3, 3]], [[3, 3], [3, np.nan], [3, 3]]


@pytest.mark.parametrize(
    ("text", "sites"),
    [
        ('"1","2","3"\n3,0,NA\nNA,NA,NA\n1,2,3\n', [1, 3]),
        ('"","V1","V2","V3"\n"1",3,0,NA\n"2",NA,NA,NA\n"3",1,2,3\n', [1, 3]),
        ("0,1,2\n3.0,0.0,\n,,\n1.0,2.0,3.0\n", [1, 3]),
        ("Crabs;;;\n\nSite;1;2;3\nBay;3;0;\n;;;\nCreek;;;\nDock;1;2;3\n;;;\n", ["Bay", "Dock"]),
        ("site,s1,s2,s3,Remarks\nBay,3,0,,torn\nCreek,,,,dry\nDock,1,2,3,\n", ["Bay", "Dock"]),
        ("plot,s1,s2,s3\n7,3,0,NA\n8,NA,NA,NA\n9,1,2,3\n", [7, 9]),
        ("1,2,3\n3,0,NA\n,,\nNA,NA,NA\n1,2,3\n,,\n", [1, 3]),
        ("V1\tV2\tV3\nBay\t3\t0\tNA\nCreek\tNA\tNA\tNA\nDock\t1\t2\t3\n", ["Bay", "Dock"]),
    ],
)
def test_matrix_files_keep_a_site_without_catches_in_its_place(text, sites, tmp_path):
    (tmp_path / "count.csv").write_text(text)
    tables = from_matrices(tmp_path / "count.csv", K, N, site_cov={"depth": [5, 6, 7]})
    assert tables["catches"]["site"].tolist() == [sites[0]] * 2 + [sites[1]] * 3
    assert tables["catches"]["count"].tolist() == [3, 0, 1, 2, 3]
    model = joint_model(**tables, formula="depth")
    assert model.survey.paired.tolist() == [True, False, True]
    assert model.design.matrix[:, 1].tolist() == [5, 6, 7]


def test_matrices_that_do_not_match_are_refused(tmp_path):
    (bare := tmp_path / "bare.csv").write_text("3,0,NA\nNA,NA,NA\n1,2,3\n")
    named = pd.DataFrame(N, ["Bay", "Creek", "Dock"])
    for matrices, message in [
        ((COUNT[:2], K, N), "site 3"),
        ((COUNT, K, [[3, 3], [3, 3], [3, 3]]), "Sample 2 of site '2'"),
        ((COUNT, K, N, [[1, 1, 1], [1, 1, 1], [2, 2, None]]), "Sample 3 of site '3'"),
        ((pd.DataFrame(COUNT, ["Bay", "Dock", "Creek"]), K, named), "site 'Creek'"),
        ((pd.DataFrame(COUNT, columns=["a", "b", "Total"]), K, N), "'Total'"),
        ((pd.DataFrame(COUNT, columns=["s1", "s2", "depth"]), K, N), "'depth'"),
        ((pd.DataFrame(COUNT, columns=["trap1", "trap2", "seine1"]), K, N), "'seine1'"),
        ((pd.DataFrame(COUNT, columns=[2019, 2020, 2021]), K, N), "2020"),
        ((COUNT, pd.DataFrame(K, columns=["A", "Field blank"]), N), "'Field blank'"),
        ((pd.DataFrame(COUNT, ["Bay", None, "Dock"]), K, N), "site 2 has no name"),
        ((bare, K, N), "column names"),
    ]:
        with pytest.raises(mp.MetapriorError, match=message):
            from_matrices(*matrices)


@given(st.lists(st.lists(st.none() | st.integers(0, 99), min_size=3, max_size=3), min_size=1))
def test_matrices_lose_no_sample(count):
    ones = np.ones((len(count), 1))
    catches = from_matrices(count, ones, ones)["catches"]
    cells = [[site, x] for site, row in enumerate(count, 1) for x in row if x is not None]
    assert catches.to_numpy().tolist() == cells
