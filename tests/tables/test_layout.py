"""Headers, side blocks, marks and codes, and the options that overrule each guess."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import metaprior as mp
from metaprior.common.errors import MetapriorError
from metaprior.tables.read import read_matrix

PLAIN = {"study": ["A", "B", "C"], "y": [1.5, 2.5, 2.1], "se": [0.5, 0.4, 0.3]}
ROWS = "A,1.5,0.5\nB,2.5,0.4\nC,2.1,0.3\n"


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Arm 1,,Arm 2,\nStudy,x,n,x,n", "Study|Arm 1 x|Arm 1 n|Arm 2 x|Arm 2 n"),
        ("Study,T,T,C,C\n,x,n,x,n", "Study|T x|T n|C x|C n"),
        ("Table 2\n\nStudy,Year,Length,,n\n,,Mean,SE,", "Study|Year|Length Mean|Length SE|n"),
        ("Study,Length,,Mass,\n,Mean,SE,Mean,SD", "Study|Length Mean|Length SE|Mass Mean|Mass SD"),
        (",Length,,Mass,\nstudy,l,l_se,m,m_se", "study|l|l_se|m|m_se"),
        ("Herring,,,,\nstudy,a,b,n,n", "study|a|b|n (column D)|n (column E)"),
        ("study,a,b,n,n\n,cm,cm,,", "study|a|b|n (column D)|n (column E)"),
    ],
)
def test_headers(read, header, names):
    table = read(f"{header}\nA,1,20,3,21\nB,4,35,2,28\nC,2,24,7,25\n")
    assert ("|".join(table), len(table)) == (names, 3)


def test_merged_headers(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Study", "Length", None, "n"],
        [None, "Mean", "SE"],
        ["A", 15, 1, 9],
        ["B", 16, 2, 8],
    ]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "D1:D2"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    assert list(mp.read_studies(tmp_path / "book.xlsx")) == [
        "Study",
        "Length Mean",
        "Length SE",
        "n",
    ]


@pytest.mark.parametrize(
    "content",
    [
        '"study" "y" "se"\n"2" "A" 1.5 0.5\n"5" "B" 2.5 0.4\n"9" "C" 2.1 0.3\n',
        '"y","se"\n"A",1.5,0.5\n"B",2.5,0.4\n"C",2.1,0.3\n',
        '"y" "se"\n"A" 1,5 0,5\n"B" 2,5 0,4\n"C" 2,1 0,3\n',
        "study\ty\tse\t\n1\tA\t1.5\t0.5\t\n2\tB\t2.5\t0.4\t\n3\tC\t2.1\t0.3\t\n",
        "Who,Values,,,,\nstudy,y,se,,y,se\nA,1.5,0.5,,1,2\nB,2.5,0.4,,3,4\nC,2.1,0.3,,,\n",
        "y\tse\nA\t1.5\t0.5\nB\t2.5\t0.4\nC\t2.1\t0.3\n",
        "  study   y  se\n1     A 1.5 0.5\n2     B 2.5 0.4\n3     C 2.1 0.3\n",
        "study  y    se \nA      1.5  0.5 \nB      2.5  0.4\nC      2.1  0.3\n",
        "study,y,se,,,y,se\nA,1.5,0.5,,a,1,2\nB,2.5,0.4,,b,3,4\nC,2.1,0.3,,c,5,6\n",
        "study,y,se,,y\nA,1.5,0.5,,1\nB,2.5,0.4,,3\nC,2.1,0.3,,5\n" + ",,,,7\n" * 6,
        "study,y,se,,,\nA,1.5,0.5,,mean,2.03\nB,2.5,0.4,,sd,0.5\nC,2.1,0.3,,,\n",
        "study,y,se,,Area,Radius\nA,1.5,0.5,,1,2\nB,2.5,0.4,,3,2\nC,2.1,0.3,,5,1\n"
        + ",,,,7,1\n" * 3,
    ],
)
def test_the_table_is_found(read, content):
    assert read(content)[list(PLAIN)].to_dict("list") == PLAIN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("study,y\nA,14,2\nB,15,1\n", "Row 2 has 3 cells.*--header.*--sep"),
        ("study,y\nA,0.2,0.1\nB,0.5,0.2\n", "Row 2 has 3 cells"),
        ("study y se\nAb 1999 0.2 0.1\nCd 2004 0.5 0.2\n", "Row 2 has 4 cells"),
        ("study y se n\nA 0.2 0.1 9\nB 0.5 20\n", "Row 3 has fewer cells"),
        ('study,y,gear\nA,1,x\nB,2,"5 inch\nC,3,y\nD,4,net 6"\nE,5,z\n', "rows 3 to 5"),
        ('study;gear;y\nA;"5 inch;1\nB;net 6";2\nC;x;3\n', "rows 2 to 3"),
        ('study,site,y\nA,Bay,1\nB,",2\nC,",3\n', "rows 3 to 4"),
        ("y;z\n1;0.512\n2;1.203.456\n", "taken for thousands"),
        ('y,z\n1,"0,5"\n2,"1,203,456"\n', "taken for thousands"),
        ({"a": [["y", "z"], [1, "0.512"], [2, 1203], [3, "0.734"]]}, "row 2.*taken for thousands"),
        ("y;ph\n0,5;7,70\n0,2;4.185\n0,1;6,5\n", "'4.185' in row 2.*ambiguous"),
        ('y,ph\n0.5,7\n0.2,"4,185"\n0.1,8\n', "'4,185' in row 2.*ambiguous"),
        ("y;n\n0,5;120\n0,2;1,355\n0,1;85\n", "'1,355' in row 2.*ambiguous"),
        (ROWS, "--header none"),
        (bytes(range(256)), "--encoding"),
    ],
)
def test_what_is_unclear_is_named(read, content, message):
    with pytest.raises(MetapriorError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["850.5", '"1,355"', "12.1"], [850.5, 1355, 12.1]),
        (["12", '"1,355"', "20"], [12, 1355, 20]),
        (["2.5", '"1,355"', '"12,400.5"'], [2.5, 1355, 12400.5]),
        (["0.1", "0.10", "0.25"], [0.1, 0.1, 0.25]),
        (["14.2", "14.20", "15.1"], [14.2, 14.2, 15.1]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["3.1", "3.1", "3.10", "3.10"], ["3.1", "3.1", "3.10", "3.10"]),
    ],
)
def test_numbers_and_codes(read, cells, values):
    assert read("y,g\n" + "".join(f"0.5,{cell}\n" for cell in cells))["g"].tolist() == values


def test_codes_stay_two_groups_in_a_model_and_in_the_registry(read):
    table = read("id,group,y\na,1.1,1\nb,1.1,2\nc,1.10,5\nd,1.10,7\n")
    mp.Registry().add("coded", table, formula="y ~ (1|group)")
    for model in (mp.Model("y ~ (1|group)", table), mp.Registry().model("coded")):
        assert model.spec.groups[0].count == 2


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b,c\nstudy,y,se\n" + ROWS, {"header": 2}),
        ("study,,\n\n,y,se\n" + ROWS, {"header": [1, 3], "columns": "A:C"}),
        (ROWS, {"header": False, "columns": ["study", "y", "se"]}),
        (("study,y,se\n" + ROWS).replace(",", ":"), {"sep": ":"}),
        (("study,y,se\n" + ROWS).replace(",", "\t"), {"sep": "tab"}),
        (("study,y,se\n" + ROWS).encode("utf-32"), {"encoding": "utf-32"}),
        ("x,study,y,se\n9,A,1.5,0.5\n8,B,2.5,0.4\n7,C,2.1,0.3\n6,,,\n", {"columns": "B:C,D"}),
        ('n,se,y,study\n"1,355",.5,1.5,A\n1.2,.4,2.5,B\n1,.3,2.1,C\n', {"columns": "study,y,se"}),
        ("study,y,se\nOurs,2,0.9\n" + ROWS, {"pooled": 2}),
    ],
)
def test_options_overrule_the_guesses(read, content, options):
    table = read(content, **options)
    assert [column.tolist() for _, column in table.items()] == list(PLAIN.values())


def test_options_for_cells(read):
    assert read("study,y\nŁódź,1\n".encode("cp1250"), encoding="cp1250")["study"][0] == "Łódź"
    ph = 'y,ph\n1,7.70\n2,"4,185"\n'
    assert read(ph, decimal=",")["ph"].tolist() == [7.7, 4.185]
    assert read(ph, decimal=".")["ph"].tolist() == [7.7, 4185]
    assert read("y,ids\n1,\n2,\n3,x\n".replace(",", ",,"), columns=["y", "ids"]).shape == (3, 2)
    assert list(read(ROWS, header=False)) == ["A", "B", "C"]
    assert read("y,area\n1,NR\n2,South\n", missing="")["area"].tolist() == ["NR", "South"]

    coded = "n;age;sex\n99;99;f\n20;-999,0;n.k.\n30;NA;m\n35;41;m\n"
    table = read(coded, missing={"Age": [99, -999], "sex": "N.K."})
    assert table["n"].tolist() == [99, 20, 30, 35]
    np.testing.assert_array_equal(table["age"], [np.nan, np.nan, np.nan, 41])
    assert table["sex"].isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("cells", "noted"),
    [
        ("30 -99 45", True),
        ("3 999 5", True),
        ("1 99 2", True),
        ("80 99 120", False),
        ("-5 -9 3", False),
    ],
)
def test_only_a_code_far_from_the_rest_gets_a_note(read, cells, noted):
    assert ("notes" in read("x\n" + cells.replace(" ", "\n")).attrs) == noted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "from 1"),
        ({"header": "one"}, "from 1"),
        ({"header": 9}, "Row 9.*is empty"),
        ({"sep": ";;"}, "one character"),
        ({"encoding": "zlib"}, "cp1250"),
        ({"decimal": ";"}, "decimal mark"),
        ({"missing": {"yy": 9}}, "no column 'yy'"),
        ({"missing": object()}, "takes codes"),
        ({"columns": ["study", "sd"]}, "no column 'sd'"),
        ({"columns": []}, "names or letters"),
        ({"columns": "X:Z"}, "no studies"),
        ({"header": False, "columns": "a,b"}, "3 cells"),
        ({"pooled": 9}, "row 9"),
        ({"pooled": [2, 3, 4]}, "every row"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(MetapriorError, match=message):
        read("study,y,se\n" + ROWS, **options)


def test_an_option_that_does_not_apply_is_refused(read):
    with pytest.raises(MetapriorError, match="workbook, to which sep="):
        read({"a": [["y"], [1]]}, sep=";")


def test_a_matrix_keeps_every_row_in_its_place(tmp_path):
    (path := tmp_path / "count.csv").write_text(
        "1,2,3\n,,\n1,2,3\nNA,NA,NA\n\n11,22,33\n12,24,36\n"
    )
    table = read_matrix(path)
    np.testing.assert_array_equal(table["2"], [np.nan, 2, np.nan, 22, 24])
    assert table.attrs["empty_rows"] == [0]


@pytest.mark.parametrize("sep", [" ", "\t", ","])
def test_r_s_unquoted_row_numbers_in_any_order(read, sep):
    content = "study y se\n4 A 1.5 0.5\n2 B 2.5 0.4\n7 C 2.1 0.3\n".replace(" ", sep)
    assert read(content)[["study", "y"]].to_numpy().tolist() == [["A", 1.5], ["B", 2.5], ["C", 2.1]]


@pytest.mark.parametrize(
    "content",
    [
        "y,note\n1,ages 2 to 5 or 6 only\n2,ages 3 to 4 or 7 only\n",
        "Herring\ny,note\n1,ages 2 to 5 or 6 only\n2,ages 3 and 4 only\n",
        "y,note\none,a;b\ntwo,c\n",
    ],
)
def test_what_stands_within_a_note_is_no_separator(read, content):
    assert list(read(content)) == ["y", "note"]


@pytest.mark.parametrize("name", ["effect size", "effect_size", "Mesh size"])
def test_not_every_size_is_a_count(read, name):
    assert read(f"{name},se\n1.355,0.1\n0,0.2\n1.125,0.3\n")[name].tolist() == [1.355, 0, 1.125]


@pytest.mark.parametrize("cell", ["<0.1", "13.6 ± 0.35"])
def test_a_first_study_with_no_plain_number_is_no_row_of_units(read, cell):
    assert read(f"y,se\n{cell},NR\n1,0.1\n2,0.1\n")["y"].tolist() == [cell, "1", "2"]


def test_a_number_too_large_for_a_float_is_named():
    table = {"id": ["a", "b", "c"], "y": [1, 2, 3]}
    with pytest.raises(MetapriorError, match=r"row 3 \(c\), which is infinite"):
        mp.Model("y ~ 1", pd.DataFrame(table | {"y": [1, 2, 10**400]}, dtype=object))
    with pytest.raises(MetapriorError, match="No row has lm=1000"):
        mp.Registry().studies("herring-lm", where={"lm": 10**400})


@pytest.mark.parametrize(
    ("written", "cell"),
    [(r'"Li \"B\" 2012"', 'Li "B" 2012'), (r'"net 6\""', 'net 6"'), (r'"C:\a\"', "C:\\a\\")],
)
def test_quotation_marks_as_r_s_write_table_writes_them(read, written, cell):
    assert read(f'"note" "y"\n{written} 1\n"b" 2\n')["note"].tolist() == [cell, "b"]
