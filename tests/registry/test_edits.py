from hashlib import blake2b
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from metaprior.cli import app
from metaprior.common.errors import MetapriorError
from metaprior.model import Model
from metaprior.registry.contents import Metadata
from metaprior.tables.read import read_studies

SHEETS = Path(__file__).parents[1] / "tables" / "sheets"
NEW = {"id": "d", "lm": 47.0, "se": 1.5}


def test_reading_and_dry_runs_create_nothing(registry, cod, tmp_path):
    sizes = registry.collections().set_index("name")["studies"].to_dict()
    assert sizes == {"bcg": 13, "eight-schools": 8, "herring-lm": 54, "spondylitis-placebo": 8}
    assert len(registry.studies("Herring-LM", {"sea": "baltic"})) == 20
    assert registry.log("bcg")["revision"].tolist() == [1]
    assert len(registry.add("cod", cod, dry_run=True).preview.rows) == 3
    assert registry.retract("bcg", "t01", dry_run=True).retracted == ("t01",)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["bcg", "eight-schools", "herring-lm", "spondylitis-placebo"])
def test_bundled_collections_are_described_and_fit_their_formulas(registry, name):
    about = registry.head(name).metadata
    assert about.quantity and about.citation and about.licence
    assert about.formula in str(registry.model(name))


def test_a_bundled_collection_is_copied_in_by_its_first_change(registry):
    bundled = registry.studies("herring-lm")
    assert not registry.add("herring-lm", bundled)
    assert registry.retract("herring-lm", "H01").revision == 3
    copied = registry.studies("herring-lm", revision=2)
    pd.testing.assert_frame_equal(copied, bundled)
    assert copied.attrs == bundled.attrs
    assert len(registry.studies("herring-lm")) == 53


def test_history(stocked, cod):
    stocked.add("cod", [NEW | {"Sea": "Baltic"}], "Second")
    stocked.update("cod", {"ID": ["B"], "LM": ["45,5"]}, "Typo")
    stocked.retract("cod", ["a"], "Withdrawn")
    pd.testing.assert_frame_equal(stocked.studies("cod", revision=1), cod)
    assert stocked.studies("cod")["lm"].tolist() == [45.5, 52.25, 47]
    log = stocked.log("cod")
    assert log["message"].tolist() == ["First", "Second", "Typo", "Withdrawn"]
    assert log["studies"].tolist() == [3, 4, 4, 3] and log["author"][0] == "lab"
    assert stocked.diff("cod", 1).to_numpy().tolist() == [
        ["a", "retracted", None, {"lm": 40.5, "se": 1, "n": 30, "sex": "female"}, None],
        ["b", "changed", "lm", 44, 45.5],
        ["d", "added", None, None, {"lm": 47, "se": 1.5, "Sea": "Baltic"}],
    ]
    with pytest.raises(MetapriorError, match="from 1 to 4"):
        stocked.studies("cod", revision=5)


def test_an_old_file_undoes_nothing(stocked, cod):
    stocked.update("cod", {"id": ["b"], "lm": [45.5]})
    stocked.retract("cod", "a")
    change = stocked.add("cod", cod)
    assert not change and "a, b" in change.notes[-1]
    assert stocked.update("cod", {"id": ["a"]}).added == ("a",)
    assert stocked.studies("cod")["lm"].tolist() == [40.5, 45.5, 52.25]


def test_the_same_studies_saved_in_any_way_go_in_once(registry):
    revisions = {registry.add("x", path).revision for path in sorted(SHEETS.glob("same-*"))}
    assert revisions == {1}
    assert registry.studies("x")["id"][0] == "Ångön"


@pytest.mark.parametrize("formula", [None, "est(lm, se) ~ 1"])
@pytest.mark.parametrize("path", sorted(SHEETS.glob("error-*")), ids=lambda path: path.name)
def test_faulty_sheets_stay_out(registry, path, formula):
    with pytest.raises(MetapriorError, match=r"'lm' has|'se'"):
        registry.add("x", path, formula=formula)
    assert "x" not in registry


def test_made_ids_follow_the_content(registry):
    table = pd.DataFrame({"lm": [15, 15, 16], "sex": ["f", "f", "m"]})
    first = registry.add("x", table)
    assert len(first.added) == 3 and first.look_alikes == ((first.added[1], first.added[0]),)
    longer = pd.DataFrame({"Sex": ["M", "f", "f", "m"], "LM": [16.0, 15, 15, 17.5]})
    assert len(registry.add("x", longer).added) == 1


def test_double_entries(stocked, cod):
    change = stocked.add("cod", [NEW, NEW, {"id": "e", "lm": 40.5, "se": 1.0}])
    assert change.added == ("d", "e") and change.look_alikes == (("e", "a"),)
    sexes = [{"study": "Lee", "lm": lm, "se": 1, "sex": sex} for lm, sex in [(41, "f"), (42, "m")]]
    change = stocked.add("cod", sexes)
    assert change.added == ("Lee", "Lee-2") and not change.look_alikes
    with pytest.raises(MetapriorError, match="Several rows are of the study 'Lee'"):
        stocked.update("cod", sexes[1:])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([NEW], {"units": "mm"}, "in mm, but cod is in cm"),
        ([NEW | {"units": "mm"}], {}, "in mm, but cod is in cm"),
        ([NEW | {"lm": 470}], {}, "other units"),
        ([{"id": "d", "lm (mm)": 470, "se": 15}], {}, "no column 'lm'"),
        ([NEW | {"id": "A"}], {}, "use update"),
        ([NEW, NEW | {"lm": 48}], {}, "Two different rows have the id 'd'"),
        ([NEW | {"se": -1}], {}, "above 0"),
        ([NEW | {"lm": None}], {}, "blank"),
        ([NEW], {"formula": "lm ~ os.getcwd()"}, "not among the allowed"),
        ([NEW | {"sea": "x"}], {"formula": "lm ~ sea"}, "'sea' is blank in rows 1"),
        ([NEW], {"unit": "cm"}, "Did you mean 'units'"),
        ([NEW | {"notes": "x" * 100_001}], {}, "100,000 characters"),
        ([], {}, "no studies"),
    ],
)
def test_refused_rows_change_nothing(stocked, rows, options, message):
    before = stocked.path.read_bytes()
    with pytest.raises(MetapriorError, match=message):
        stocked.add("cod", rows, **options)
    assert stocked.path.read_bytes() == before


def test_units_change_for_all_rows_or_none(stocked, cod):
    millimetres = cod.assign(lm=cod["lm"] * 10, se=cod["se"] * 10)
    with pytest.raises(MetapriorError, match="in mm"):
        stocked.update("cod", millimetres[:2], units="mm")
    stocked.update("cod", millimetres, units="mm")
    assert [stocked.contents("cod", at).metadata.units for at in (1, 2)] == ["cm", "mm"]
    assert stocked.add("cod", [NEW], units="mm")
    with pytest.raises(MetapriorError, match="in cm"):
        stocked.add("cod", stocked.studies("cod", revision=1))


def test_an_unused_column_may_become_text(stocked, cod):
    assert "kept as text" in stocked.add("cod", [NEW | {"n": "20-30"}]).notes[0]
    assert stocked.studies("cod")["n"].tolist() == ["30", "41", "12", "20-30"]
    assert stocked.diff("cod")["id"].tolist() == ["d"]
    assert not stocked.add("cod", cod)


def test_unknown_names_get_suggestions(stocked):
    with pytest.raises(MetapriorError, match="Did you mean 'cod'"):
        stocked.retract("codd", "a")
    with pytest.raises(MetapriorError, match="no study with the id 'z'"):
        stocked.retract("cod", ["a", "z"])
    assert stocked.head("cod").number == 1


def test_own_row_joins_the_registrys_and_a_study_can_be_left_out(registry):
    row = {"id": "ours", "lm": 17.0, "sea": "baltic", "series": "ours"}
    together = pd.concat([registry.studies("herring-lm", {"sea": "Baltic"}), pd.DataFrame([row])])
    registry.add("herring-lm", [row])

    def quantiles(model):
        return model.fit().predict_prior().ppf([0.025, 0.5, 0.975])

    baltic = {"name": "herring-lm", "where": {"sea": "Baltic"}}
    both = quantiles(Model("log(lm) ~ 1 + (1|series)", together))
    assert quantiles(registry.model(**baltic)) == pytest.approx(both)
    before = quantiles(registry.model(**baltic, revision=1))
    assert quantiles(registry.model(**baltic, exclude="ours")) == pytest.approx(before)
    assert before != pytest.approx(both)


def test_an_import_keeps_the_users_work(registry):
    def release(version, **values):
        table = pd.DataFrame({"id": list(values), "lm": list(values.values())})
        about = Metadata(units="cm", formula="lm ~ 1", version=version)
        taxa = pd.DataFrame({"id": ["1"], "genus": ["Gadus"]})
        return {"taxa": (taxa, Metadata()), "fish": (table, about)}

    registry.import_release(release("1", a=10.0, b=11.0, c=12.0, d=13.0, e=14.0), "One")
    registry.add("fish", {"id": ["own"], "lm": [15]})
    registry.update("fish", {"id": ["a"], "lm": [9]}, formula="log(lm) ~ 1")
    registry.retract("fish", "b")
    second = release("2", a=10.5, b=11.0, c=12.5, e=14.0, f=16.0)
    taxa, fish = registry.import_release(second, "Two")
    assert not taxa and (fish.added, fish.changed, fish.retracted) == (("f",), ("c",), ("d",))
    now = registry.contents("fish")
    assert dict(now.rows) == {"a": 9, "c": 12.5, "e": 14, "own": 15, "f": 16}
    assert (now.metadata.formula, now.metadata.version) == ("log(lm) ~ 1", "2")
    assert not any(registry.import_release(second, "Again"))
    broken = {
        "new": second["taxa"],
        "fish": (pd.DataFrame({"id": ["a"] * 2, "lm": [1, 2]}), Metadata()),
    }
    with pytest.raises(MetapriorError, match="Two different rows"):
        registry.import_release(broken, "Three")
    assert "new" not in registry


def test_a_row_of_units_counts_as_stated(registry, tmp_path):
    (file := tmp_path / "new.csv").write_text("id,lm,series\n,mm,\nmine,52,mine\n")
    with pytest.raises(MetapriorError, match="in mm, but herring-lm is in cm"):
        registry.add("herring-lm", file)
    converted = read_studies(file).assign(lm=15.2)
    assert registry.add("herring-lm", converted).added == ("mine",)


def test_a_column_that_the_formula_needs_is_asked_for(registry):
    with pytest.raises(MetapriorError, match=r"no column 'series'.*formula.*needs"):
        registry.add("herring-lm", {"id": ["mine"], "lm": [17.2]})


@pytest.mark.parametrize("name", ["lab/cod", "cod.csv"])
def test_a_name_that_commands_would_take_for_a_file(registry, name):
    with pytest.raises(MetapriorError, match="for a file"):
        registry.add(name, {"y": [1.0]})


def test_made_ids_never_change(registry):
    """Users' registries hold them, and a file that is added again must find its rows."""
    change = registry.add("x", {"y": [1.5, None], "Sex": ["Female", "male"], "note": None})
    contents = [b"sex\0female\0y\0" + b"1.5\0", b"sex\0male\0"]
    assert change.added == tuple("s" + blake2b(c, digest_size=6).hexdigest() for c in contents)


@pytest.mark.parametrize("formula", [None, "y ~ 1"])
@pytest.mark.parametrize("column", ["y", "other"])
@pytest.mark.parametrize("beside", [1, 1.5, None, "text"])
def test_a_number_past_floats_is_named(registry, formula, column, beside):
    table = {"y": [1, 2]} | {column: [beside, -(10**400)]}
    with pytest.raises(MetapriorError, match=f"'{column}' has a number in row 2 that is too large"):
        registry.add("x", table, formula=formula)


def test_a_number_past_64_bits_can_be_read_and_added_to(registry):
    registry.add("x", {"id": ["a", "b"], "y": [1, 10**30]})
    registry.add("x", {"id": ["c"], "y": [10**31]})
    assert registry.studies("x")["y"].tolist() == [1, 1e30, 1e31]


def test_options_for_reading_a_file(registry, tmp_path):
    text = "Survey 2020|||\nid|lm|age|note\nÅ|1,355|-999|x\nb|2,500|4|y\n"
    (file := tmp_path / "odd.txt").write_text(text, encoding="mac_roman")
    how = {"header": 2, "sep": "|", "encoding": "mac_roman", "decimal": ",", "missing": -999}
    registry.add("x", file, columns=["id", "lm", "age"], column="lm", **how)
    assert registry.contents("x").rows == [("Å", 1.355, None), ("b", 2.5, 4)]
    flags = [f"--{key}={value}" for key, value in how.items()]
    command = ["registry", "update", "x", str(file), *flags, "--columns", "id,note"]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert registry.studies("x")["note"].tolist() == ["x", "y"]
    for source in ({"y": [1]}, registry.export("x", tmp_path / "package")):
        with pytest.raises(MetapriorError, match=r"reading a file \(sep\)"):
            registry.add("y", source, sep=";")
    with pytest.raises(MetapriorError, match="no file"):
        registry.update("x", sep=";", title="x")


def test_a_repeated_name_blocks_only_a_known_column(stocked, tmp_path):
    (file := tmp_path / "new.csv").write_text("id,lm,se,n,n\nd,47,1,20,30\n")
    with pytest.raises(MetapriorError, match="columns named 'n'"):
        stocked.add("cod", file)
    assert stocked.add("other", file).added == ("d",)
