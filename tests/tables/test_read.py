import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from metaprior.common.errors import MetapriorError
from metaprior.model import Model
from metaprior.tables import limits
from metaprior.tables.read import read_studies

SHEETS = Path(__file__).parent / "sheets"
CLEAN = pd.read_csv(SHEETS / "same-clean.csv")
TEXT = (SHEETS / "same-clean.csv").read_text(encoding="utf-8")
HEADER, BODY = TEXT.split("\n", 1)
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")
ROWS = [list(CLEAN), *CLEAN.to_numpy().tolist()]


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("path", sorted(SHEETS.glob("same-*")), ids=lambda path: path.name)
def test_same_sheets(path):
    pd.testing.assert_frame_equal(read_studies(path).rename(columns=str.lower), CLEAN)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("plus-minus", r"'lm' has '13.6 ± 0.35' in row 3 \(Côte Nord\).*two columns"),
        ("range", r"'lm' has '14-17' in row 4 \(Dünen\).*range"),
        ("two-se-columns", "two columns named 'se'"),
        ("zero-se", r"'se' is 0 in row 2 \(Bølgevik\)"),
    ],
)
def test_error_sheets(name, message):
    with pytest.raises(MetapriorError, match=message):
        Model("est(lm, se) ~ 1", read_studies(SHEETS / f"error-{name}.csv"))


def test_placeholders_are_blanks():
    table = read_studies(SHEETS / "missing-se-placeholders.csv")
    np.testing.assert_array_equal(table["se"], [0.4, np.nan, 0.35, np.nan, 0.5, 0.45])


VARIANTS = {
    "bom and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TEXT.replace("\n", "\r"),
    "unicode text": TEXT.replace(",", "\t").encode("utf-16"),
    "bars": TEXT.replace(",", " | "),
    "sep line": "sep=;\n" + EUROPEAN,
    "thousands points": EUROPEAN.replace("1355", "1.355"),
    "thousands spaces": EUROPEAN.replace("1355", "1\u202f355"),
    "titles": "Table 1, herring, Baltic\nYear:;2020\n\n" + EUROPEAN,
    "two header rows": ",Length,,,\n" + TEXT,
    "units row": f"{HEADER}\n,cm,cm,,\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,-,-,\n{BODY}",
    "a rule under the names": f"{HEADER}\n-----,--,--,-,---\n{BODY}",
    "a full stop after a level": TEXT.replace("female", "female.", 1),
    "full-width letters": TEXT.replace("female", "ｆｅｍａｌｅ", 1),
    "unseen characters": TEXT.replace("female", "female\u200b", 1).replace("Dünen", "Dünen\0"),
    "blank rows": TEXT.replace("Dünen", ",,,,\n \nDünen") + "\n\n",
    "header again": TEXT.replace("Dünen", f"{HEADER}\nDünen"),
    "totals": TEXT + "Total,,,1970,\nMean,14.97,0.52,,\n",
    "footnotes": TEXT + "\nLengths are total lengths.\nSecond line\n",
    "spacer": TEXT.replace(",", ",,"),
    "counter from pandas": CLEAN.to_csv(),
    "row names from R": TEXT.removeprefix("study"),
    "offset workbook": {"a": [[], ["Title"], [], *([None, *row] for row in ROWS)]},
    "numbers as text": {"a": [[str(cell).replace(".", ",") for cell in row] for row in ROWS]},
    "later sheet": {"Read me": [["Collected in"], ["spring", 2020]], "Data": ROWS},
    "parquet": CLEAN.to_parquet(),
    "parquet of text": CLEAN.astype(str).set_index("study").to_parquet(),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_variants_give_the_clean_table(read, content):
    pd.testing.assert_frame_equal(read(content), CLEAN)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("lm\n14,2\n15,1\n", {"lm": [14.2, 15.1]}),
        ("Herring\n\nlm\n14.2\n15.1\n", {"lm": [14.2, 15.1]}),
        ("y;se\n−14,2;0,5\n", {"y": [-14.2], "se": [0.5]}),
        (
            "id,code,y\n1.10,007,1\n1.1,12,2\n",
            {"id": ["1.10", "1.1"], "code": ["007", "12"], "y": [1, 2]},
        ),
        ("land,y\nNA,1\nNO,2\n", {"land": ["NA", "NO"], "y": [1, 2]}),
        ("sex,y\npooled,1\nf,2\npooled,3\n", {"sex": ["pooled", "f", "pooled"], "y": [1, 2, 3]}),
        ("y,year\n1,1987-89\n2,1990\n", {"y": [1, 2], "year": ["1987-89", "1990"]}),
        ('y,areas\n1.5,"22,24"\n2.5,25\n', {"y": [1.5, 2.5], "areas": ["22,24", "25"]}),
        ('y,notes\n1,"a;b;c\nd"\n2,5" mesh\n', {"y": [1, 2], "notes": ["a;b;c\nd", '5" mesh']}),
        ("species\ncod\nling\n", {"species": ["cod", "ling"]}),
        ({"a": [["y", "se"], [1.355, "0,5"], ["2,5", 1]]}, {"y": [1.355, 2.5], "se": [0.5, 1]}),
    ],
)
def test_small_tables(read, content, expected):
    assert read(content).to_dict("list") == expected


def test_a_row_of_units_labels_a_prior_until_the_values_change(read):
    table = read(f"{HEADER}\n,(cm),cm,,\n{BODY}")
    assert Model("est(lm, se) ~ 1", table).fit().predict_prior().units == "cm"
    table["lm"] *= 10
    assert Model("est(lm, se) ~ 1", table).fit().predict_prior().units is None


def test_a_study_with_no_values_is_kept(read):
    assert read(TEXT + "Pending,,,,\n")["study"].iloc[-1] == "Pending"
    table = read(f"{HEADER}\nPending,NR,NR,NR,\n{BODY}")
    assert table["study"].iloc[0] == "Pending"
    assert len(read("y,se\nNR,NR\n1,2\n")) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('study,n\nA,"1,355"\nB,20\n', r"'1,355' in row 1 \(A\), which is ambiguous"),
        ("study;n\nA;1.355\nB;20\n", "'1.355' in row 1 .*ambiguous"),
        (TEXT.replace("15.1", "15,1"), "Row 3 has 6 cells"),
        (TEXT.replace("Dünen", '"Dünen'), "Row 5 cannot be read"),
        (TEXT + "Pooled,14.5,0.2,,\n", "Row 8 is called 'pooled'"),
        (BODY, "not a row of column names"),
        (HEADER, "no studies"),
        ("", "no studies"),
        (bytes(range(256)), "not text"),
        (b"PK\x03\x04 cut short", "cannot be opened as a workbook"),
        (zipped("studies.csv", TEXT), "ZIP archive. Unpack it"),
        (CLEAN.to_parquet()[:-20], "cannot be read as Parquet"),
        ({"2019": ROWS, "2020": ROWS}, "Several sheets.*'2019', '2020'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_unclear_is_named(read, content, message):
    with pytest.raises(MetapriorError, match=message):
        read(content)


def test_merged_labels_and_failed_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in [["study", "lm", "se"], ["Lee", 14, 1], [None, 15, "#DIV/0!"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    table = read_studies(tmp_path / "book.xlsx")
    assert table.to_dict("list") == {"study": ["Lee"] * 2, "lm": [14, 15], "se": ["1", "#DIV/0!"]}


def test_options_settle_what_is_unclear(read):
    assert read("study;n\nA;1.355\n", decimal=",")["n"].tolist() == [1355]
    assert len(read({"2019": ROWS, "2020": ROWS[:3]}, sheet="2020")) == 2


def test_limits(read, tmp_path):
    with pytest.raises(MetapriorError, match="1,000,000 rows"):
        read("y\n" + "1\n" * (limits.ROWS + 1000))
    with pytest.raises(MetapriorError, match="1,000 columns"):
        read("a," * 2000 + "\n" + "1," * 2000)
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1_000_000)
    with pytest.raises(MetapriorError, match="limit is 200 MB"):
        read_studies(tmp_path / "large.csv")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "y", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(MetapriorError, match="reaches to cell XFD1048576"):
        read_studies(tmp_path / "far.xlsx")
    with pytest.raises(MetapriorError, match="Cannot read"):
        read_studies(tmp_path / "absent.csv")
