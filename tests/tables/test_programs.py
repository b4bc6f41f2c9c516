"""Files as RevMan, R, Stata, SPSS and Excel write them."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import metaprior as mp
from metaprior.common.errors import MetapriorError
from metaprior.tables import limits
from metaprior.tables.read import read_studies

PROGRAMS = Path(__file__).parent / "programs"
SAVED = Path(__file__).parent / "saved"
NAN = np.nan
FROM_R = {
    "study": ["Ab 1999", "Cd 2004", "Ef 2010"],
    "yi": [0.2, 0.5, 0.1],
    "sei": [0.1, 0.2, 0.15],
}
COUNTS = {"Study": list("ABCD"), "Events": [12, 30, 8, 41], "Total": [100, 210, 60, 400]}
TABLES = {
    "subtotals.csv": COUNTS,
    "model-row.csv": {"Study": list("ABC"), "y": [0.2, 0.5, 0.1], "se": [0.1, 0.2, 0.15]},
    "r-row-names.tsv": FROM_R,
    "r-write-table.txt": FROM_R,
    "studies.rds": FROM_R,
    "spaces.txt": FROM_R | {"study": list("ABC")},
    "studies.dta": {"study": list("AB"), "yi": [0.2, 0.5], "sei": [0.1, 0.2]},
    "side-block.csv": {
        "study": list("ABCDEFG"),
        "Lean": [45, 49, 42, 49, 21, 27, 29],
        "SE": [2.5, 4.2, 3, 4.3, 0.8, 0.5, 1.1],
    },
    "two-header-rows-short.csv": {
        "Study": list("ABC"),
        "Length Mean": [15, 16, 18],
        "Length SE": [1, 1, 1],
    },
    "two-header-rows.csv": {
        "Study": list("ABC"),
        "Treatment Mean": [5.1, 6, 5.5],
        "Treatment SD": [1.2, 1.5, 1],
        "Treatment n": [20, 30, 25],
        "Control Mean": [4.2, 5.1, 5],
        "Control SD": [1.1, 1.4, 1.3],
        "Control n": [21, 28, 25],
    },
}


def interval(model):
    return model.fit().predict_prior().ppf([0.025, 0.975])


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    assert read_studies(PROGRAMS / name).to_dict("list") == TABLES[name]


@pytest.mark.parametrize(
    ("name", "formula"),
    [("subtotals.csv", "p(Events, Total) ~ 1"), ("revman.csv", "p(`Events 1`, `Total 1`) ~ 1")],
)
def test_a_forest_plot_gives_the_prior_of_its_studies_alone(name, formula):
    expected = interval(mp.Model("p(Events, Total) ~ 1", COUNTS))
    assert interval(mp.Model(formula, read_studies(PROGRAMS / name))) == pytest.approx(expected)
    registry = mp.Registry()
    assert "Left out" in registry.add("trials", PROGRAMS / name, formula=formula).notes[0]
    assert interval(registry.model("trials")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mangled-decimal.csv", r"'z' has '1.203.456.789' in row 2 \(B\).*taken for thousands"),
        ("one-decimal-comma.csv", "'ph' has '4,185' in row 2.*--decimal"),
    ],
)
def test_a_mark_used_both_ways(name, message):
    with pytest.raises(MetapriorError, match=message):
        read_studies(PROGRAMS / name)


def test_a_repeated_name_blocks_only_a_formula_that_uses_it():
    table = read_studies(PROGRAMS / "repeated-name.csv")
    with pytest.raises(MetapriorError, match=r"two columns named 'n'.*`n \(column E\)`"):
        mp.Model("p(n, n1) ~ 1", table)
    assert mp.Model("p(`n (column E)`, n2) ~ 1", table).spec.response.events.tolist() == [
        20,
        33,
        15,
    ]
    mp.Registry().add("trials", table, formula="log(n1) ~ 1")
    assert mp.Registry().model("trials").spec.rows == 3
    with pytest.raises(MetapriorError, match="two columns named 'n'"):
        mp.Registry().model("trials", formula="p(n, n1) ~ 1")


def test_a_missing_code():
    path = PROGRAMS / "missing-code.csv"
    assert "'age' is -999 in row 3 (C)" in read_studies(path).attrs["notes"][0]
    table = read_studies(path, missing=-999)
    np.testing.assert_array_equal(table["age"], [30, 45, NAN, 22, 60])
    assert "notes" not in table.attrs
    for formula in ("age ~ 1", "I(2 * age) ~ 1", "est(y, se) ~ age"):
        with pytest.raises(MetapriorError, match=r"'age' is blank in row 3.*--where 'age!='"):
            mp.Model(formula, table)


@pytest.mark.parametrize("name", ["gzip.rds", "xz-version-2.rds", "ascii.rds", "bzip2.rda"])
def test_r_keeps_factors_blanks_and_row_names(name):
    table = read_studies(SAVED / name)
    expected = {
        "study": ["Ab 1999", "Cd 2004", "Ef 2010", "Gh 2012"],
        "yi": [0.2, 0.5, 0.1, 0.35],
        "sei": [0.1, NAN, 0.15, 0.2],
        "n": [20, 35, NAN, 50],
        "lab": pd.Categorical(["10", "2", None, "2"], ["2", "10"]),
        "dose": pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True),
        "blind": pd.array([True, False, None, True]),
        "place": ["Ångön", None, "Dünen", "Côte Nord"],
        "begun": pd.to_datetime(["2001-05-01", None, "2003-01-31", "2004-12-24"]),
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))
    assert mp.Registry().add("saved", SAVED / name, formula="est(yi, sei) ~ 1").added == tuple(
        expected["study"]
    )


def test_a_workspace_is_searched_and_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MetapriorError, match=r"several data frames: 'studies', 'pilot'.*--sheet"):
        read_studies(SAVED / "workspace.RData")
    assert len(read_studies(SAVED / "workspace.RData", sheet="pilot")) == 2
    assert not list(tmp_path.iterdir())


def test_the_classes_of_metafor_and_haven():
    table = read_studies(SAVED / "escalc.rds")
    assert list(table) == ["trial", "ai", "n1i", "ci", "n2i", "yi", "vi", "centred", "sex"]
    assert table["yi"][0] == pytest.approx(np.log(4 / 123 / (11 / 139)))
    assert table["sex"].tolist()[:2] == ["female", "male"]
    assert table["sex"].isna().tolist() == [False, False, True]
    assert "'both'" in table.attrs["notes"][0]


CODED = pd.DataFrame(
    {
        "study": ["Ångön", "B", "C"],
        "y": [0.2, 0.5, 14.1],
        "sex": [2.0, 1, 2],
        "age": [30.0, 999, 90],
    }
)
LABELS = {"sex": {1: "female", 2: "male"}, "age": {90: "90 or more", 999: "Not reported"}}
DECODED = CODED.assign(sex=pd.Categorical(["male", "female", "male"]), age=[30, NAN, 90])


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(read, version):
    file = io.BytesIO()
    coded = CODED.astype({"y": np.float32, "sex": np.int8, "age": np.int16})
    coded.to_stata(file, write_index=False, version=version, value_labels=LABELS)
    pd.testing.assert_frame_equal(read(file.getvalue()), DECODED, check_exact=True)


def test_stata_s_kinds_of_missing_value(read, tmp_path):
    coded = pd.DataFrame({"y": [1.5, "a", 2.5]})
    pyreadstat.write_dta(coded, tmp_path / "s.dta", missing_user_values={"y": ["a"]})
    np.testing.assert_array_equal(read_studies(tmp_path / "s.dta")["y"], [1.5, NAN, 2.5])
    np.testing.assert_array_equal(read("y,n\n1.5,.\n.a,3\n")["y"], [1.5, NAN])


@pytest.mark.parametrize("compress", [False, True])
def test_spss(tmp_path, compress):
    pyreadstat.write_sav(
        CODED,
        tmp_path / "s.sav",
        variable_value_labels={"sex": LABELS["sex"]},
        missing_ranges={"age": [999]},
        compress=compress,
    )
    pd.testing.assert_frame_equal(read_studies(tmp_path / "s.sav"), DECODED)


def test_limits_hold_for_packed_files(read, tmp_path, monkeypatch):
    with pytest.raises(MetapriorError, match="1,000,000 rows"):
        read_studies(SAVED / "endless.rds")
    pyreadstat.write_sav(CODED, tmp_path / "s.zsav", compress=True)
    CODED.to_stata(tmp_path / "s.dta")
    monkeypatch.setattr(limits, "ROWS", 2)
    for path in (tmp_path / "s.zsav", tmp_path / "s.dta", SAVED / "gzip.rds"):
        with pytest.raises(MetapriorError, match="more than 2 rows"):
            read_studies(path)
    monkeypatch.setattr(limits, "FILE_BYTES", 2_000_000)
    with pytest.raises(MetapriorError, match="Unpacked, it takes more than 2 MB"):
        read(gzip.compress(b"X\n\0\0\0\3" + bytes(3_000_000)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<?xml version="1.0" encoding="ISO-8859-1"?>\n<COCHRANE_REVIEW ID="1">', "XML.*rm5"),
        ("<studies>\n<study y='1'/>\n</studies>".encode("utf-16"), "XML"),
        ("<html><table><tr><td>1</td></tr></table>", "HTML"),
        ('[{"y": 1, "se": 2}]', "JSON"),
        (gzip.compress(b"y,se\n1,2\n"), "Unpack it"),
        (gzip.compress((SAVED / "gzip.rds").read_bytes()), "Unpack it"),
        ((SAVED / "vector.rds").read_bytes(), "no data frame"),
        ((SAVED / "gzip.rds").read_bytes()[:200], "cannot be read as a file of R"),
        ((PROGRAMS / "studies.dta").read_bytes()[:200], "cannot be read as a file of Stata"),
        (b"$FL2 cut short", "cannot be read as a file of SPSS"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_other_files_are_named(read, content, message):
    with pytest.raises(MetapriorError, match=message):
        read(content)


def test_hidden_rows_are_read_with_a_note(tmp_path):
    book = openpyxl.Workbook()
    book.active.row_dimensions[2].hidden = True
    sheet = book.create_sheet("Data")
    for row in [["study", "y"], ["A", 1.5], ["B", 2.5], ["C", 2.1]]:
        sheet.append(row)
    sheet.row_dimensions[3].hidden = True
    book.save(tmp_path / "book.xlsx")
    table = read_studies(tmp_path / "book.xlsx")
    assert len(table) == 3
    assert "hidden row 3." in table.attrs["notes"][0]


def test_rows_that_a_filter_hides_in_opendocument(read):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    shown = [("y", ""), ("1.5", ""), ("2.5", ' table:visibility="filter"')]
    rows = "".join(f"<table:table-row{how}>{cell.format(y)}</table:table-row>" for y, how in shown)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert "hidden row 3." in read(file.getvalue()).attrs["notes"][0]
