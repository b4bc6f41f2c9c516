"""Further columns and controls, as field sheets and laboratories' sheets have them."""

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from metaprior.edna import from_matrices, joint_model


def same_survey(first, second):
    a, b = first.survey, second.survey
    return a.sites == b.sites and a.catches.equals(b.catches) and a.pcr.equals(b.pcr)


def with_row(table, **cells):
    return pd.concat([pd.DataFrame([cells]), table], ignore_index=True)


@pytest.mark.parametrize("which", ["catches", "pcr"])
@pytest.mark.parametrize(
    ("name", "first", "others", "advice"),
    [
        ("species", "Cancer", "Carcinus", "one species"),
        ("ScientificName", "Cancer", "Carcinus", "one species"),
        ("Year", 2020, 2021, "one occasion"),
        ("season", "spring", "autumn", "one occasion"),
        ("sample_date", "2020-06-01", "2021-06-01", "one occasion"),
        ("day", 100, 250, "one occasion"),
        ("soak_hours", 12, 24, "'effort'|covariates"),
        ("n_traps", 1, 3, "'effort'|covariates"),
        ("Volume (L)", 0.5, 2, "'effort'|covariates"),
        ("trap", "Fukui", "minnow", "'gear'|covariates"),
        ("is_blank", True, False, "control"),
        ("tow", 12.5, 30, "pools"),
        ("Jahr", 2020, 2021, "pools"),
        ("flag", "x", None, "pools"),
    ],
)
def test_a_column_that_splits_a_site_is_refused(catches, pcr, which, name, first, others, advice):
    tables = {"catches": catches, "pcr": pcr}
    tables[which] = tables[which].assign(**{name: [first] + [others] * (len(tables[which]) - 1)})
    with pytest.raises(mp.MetapriorError, match=f"`{which}`.*({advice}).*ignore="):
        joint_model(**tables)
    assert same_survey(joint_model(**tables, ignore=name), joint_model(catches, pcr))


def test_a_column_that_differs_only_between_sites_is_refused_by_its_name(catches, pcr, covariates):
    def by_site(table, name):
        return table.assign(**{name: table["site"].str.len()})

    for tables in [
        (by_site(catches, "taxon"), pcr),
        (by_site(catches, "trap nights"), pcr),
        (by_site(catches, "n"), pcr),
        (catches, by_site(pcr, "volume")),
        (catches, by_site(pcr, "effort")),
        (catches, pcr, by_site(covariates, "effort"), "salinity"),
        (by_site(catches, "species").set_index(["site", "species"]), pcr),
    ]:
        with pytest.raises(mp.MetapriorError, match="ignore="):
            joint_model(*tables)
    used = joint_model(catches, by_site(pcr, "volume"), by_site(covariates, "volume"), "volume")
    assert used.design.columns == ("Intercept", "volume")


@pytest.mark.parametrize(
    ("name", "values"),
    [("species", ("crab", "goby")), ("year", (2020, 2021)), ("date", ("1/6/2020", "1/6/2021"))],
)
def test_catches_and_water_must_be_of_one_species_and_occasion(catches, pcr, name, values):
    with pytest.raises(mp.MetapriorError, match=f"differ in '{name}'"):
        joint_model(catches.assign(**{name: values[0]}), pcr.assign(**{name: values[1]}))


def test_columns_that_change_nothing_are_accepted(catches, pcr):
    def dressed(table):
        row = np.arange(len(table))
        return table.assign(
            species="Carcinus maenas",
            year=2016 + table["site"].str.len(),
            date=[f"0{day + 1}/06/2021" for day in row],
            time=[f"1{hour}:30" for hour in row],
            sample_id=[f"S{number}" for number in row],
            replicate=row % 2 + 1,
            latitude=48 + row / 100,
            Observer=np.where(row % 2, "AB", "NC"),
            notes=["field blank was clean", *[None] * (len(table) - 1)],
            region=table["site"].str[0],
        )

    model = joint_model(dressed(catches), dressed(pcr))
    assert same_survey(model, joint_model(catches, pcr))
    assert "Columns of catches that are not used: year, date" in repr(model)


def test_effort_is_used(catches, pcr):
    model = joint_model(catches.assign(Effort=[1, 2, 2, 0.5, 1, 3, 1]), pcr)
    assert model.survey.totals(model.survey.catches, "effort").tolist() == [5, 1.5, 4, 0]
    assert "per unit of effort" in repr(model)
    for value, cause in [(0, "effort of 0"), (None, "blank"), (-1, "negative")]:
        with pytest.raises(mp.MetapriorError, match=f"row 2.*{cause}"):
            joint_model(catches.assign(effort=[1, value, 1, 1, 1, 1, 1]), pcr)


CONTROLS = (
    "Field blank|NTC|ntc_2|Extraction Blank 3|ExtractionBlank|negative control|Positive Control"
    "|Bay field blank|BLANK|Blank B|Neg|NEG-CTRL|no-template control|PCR neg|cooler blank|DI water"
)


@pytest.mark.parametrize("label", CONTROLS.split("|"))
def test_a_control_is_never_a_site(catches, pcr, covariates, label):
    clean = joint_model(catches, pcr, covariates, "salinity")
    pcr = with_row(pcr, site=label, positives=1, replicates=12)
    for table in (catches, with_row(catches, site=label, count=0), with_row(catches, site=label)):
        model = joint_model(table, pcr, covariates, "salinity")
        assert same_survey(model, clean)
        assert f"{label} (1 of 12 positive)" in repr(model)
    with pytest.raises(mp.MetapriorError, match="has a catch in row 1"):
        joint_model(with_row(catches, site=label, gear="net", count=2), pcr)


@pytest.mark.parametrize("site", ["Bay", "Elsewhere", None])
@pytest.mark.parametrize("column", ["sample type", "sample", "notes"])
def test_a_control_may_be_marked_in_another_column(catches, pcr, site, column):
    sheet = with_row(pcr, site=site, positives=0, replicates=3, **{column: "Field blank"})
    assert same_survey(joint_model(catches, sheet), joint_model(catches, pcr))


def test_a_control_may_be_a_row_of_the_matrices():
    sites = ["Bay", "NTC", "Dock"]
    count, k = pd.DataFrame([[3], [None], [1]], sites), pd.DataFrame([[1], [0], [2]], sites)
    assert joint_model(**from_matrices(count, k, [[3]] * 3)).survey.sites == ("Bay", "Dock")


@pytest.mark.parametrize("label", ["Control", "FB1", "Bay-blank", "Control Creek", "NC"])
def test_a_name_that_may_be_a_control_must_be_settled(catches, pcr, label):
    sheet = with_row(pcr, site=label, positives=0, replicates=3)
    with pytest.raises(mp.MetapriorError, match="may be a control"):
        joint_model(catches, sheet)
    assert same_survey(joint_model(catches, sheet, controls=label), joint_model(catches, pcr))
    assert label in joint_model(catches, sheet, controls=[]).survey.sites
    fished = with_row(catches, site=label, gear="net", count=2)
    assert label in joint_model(fished, sheet).survey.sites


@pytest.mark.parametrize("label", ["Blankenese", "Negril", "Possession Point", "Water Lane"])
def test_a_place_is_no_control(catches, pcr, label):
    sheet = with_row(pcr, site=label, positives=0, replicates=3)
    assert label in joint_model(catches, sheet).survey.sites


def test_rows_keep_their_numbers_when_controls_are_left_out(catches, pcr):
    sheet = with_row(pcr.assign(positives=[1, 9, 0, 6, 1]), site="NTC", positives=0, replicates=3)
    with pytest.raises(mp.MetapriorError, match=r"'Bay' \(row 3\)"):
        joint_model(catches, sheet)
