import csv
import json
import tempfile
from pathlib import Path

import frictionless
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from metaprior.common.errors import MetapriorError
from metaprior.registry import bundled
from metaprior.user_registry import Registry


def edit(folder, change):
    descriptor = json.loads((folder / "datapackage.json").read_text(encoding="utf-8"))
    change(descriptor)
    (folder / "datapackage.json").write_text(json.dumps(descriptor), encoding="utf-8")


@pytest.mark.parametrize("name", ["cod", "bcg", "herring-lm"])
def test_an_export_comes_back_whole(stocked, tmp_path, name):
    other = Registry(tmp_path / "other.sqlite")
    other.add("copy", stocked.export(name, tmp_path / "package"))
    old, new = stocked.contents(name), other.contents("copy")
    assert (new.rows, new.columns, new.metadata) == (old.rows, old.columns, old.metadata)
    assert not stocked.add(name, tmp_path / "package" / "datapackage.json")


@given(st.lists(st.text(min_size=1), min_size=1, max_size=5), st.floats(-1e300, 1e300))
@example(["=1+1", "'=1", "'", " @x", "-", "NA", "007", "1,5", "a\rb", "]\n[", "x'); DROP --"], -0.1)
def test_text_stays_text(texts, number):
    table = pd.DataFrame({"=text": texts, "y": number, "flag": True, "none": None})
    with tempfile.TemporaryDirectory() as folder:
        registry = Registry(Path(folder) / "registry")
        registry.add("it's; --", table, citation=texts[0], licence=texts[0])
        package = registry.export("it's; --", Path(folder) / "package")
        registry.add("back", package)
        old, new = registry.contents("it's; --"), registry.contents("back")
        assert [row[1:] for row in new.rows] == [(text, number, True, None) for text in texts]
        assert (new.rows, new.columns, new.metadata) == (old.rows, old.columns, old.metadata)
        with (package / "studies.csv").open(newline="", encoding="utf-8") as file:
            assert not any(row[1].lstrip().startswith(tuple("=+-@")) for row in csv.reader(file))
        assert_valid(package)


def assert_valid(folder):
    report = frictionless.validate(str(folder / "datapackage.json"))
    assert report.valid, report.flatten(["message"])


@given(st.text(min_size=1).filter(lambda name: name.strip().casefold() not in ("", "id")))
@example("-n")
@example("'-n")
@example("two\nlines; 'quoted'; x")
def test_a_column_of_any_name_is_valid_and_comes_back(name):
    with tempfile.TemporaryDirectory() as folder:
        registry = Registry(Path(folder) / "registry")
        registry.add("Å x", {"id": ["#1", "-2"], name: ["a;b;c", " ; ;"]})
        assert_valid(registry.export("Å x", Path(folder) / "package"))
        registry.add("back", Path(folder) / "package")
        assert registry.studies("back").equals(registry.studies("Å x"))
        header = (Path(folder) / "package" / "studies.csv").read_text(encoding="utf-8")
        assert not header.removeprefix("id,").lstrip('"').startswith(tuple("=+-@"))


def test_the_bundled_packages_are_valid():
    for name in bundled.folders():
        for folder in bundled.revisions(name):
            assert_valid(folder)


def test_a_declaration_added_to_our_own_package_is_honoured(registry, tmp_path):
    registry.add("x", {"id": ["-a", "b"], "-n": [-999, 3]})
    folder = registry.export("x", tmp_path / "package")
    edit(folder, lambda d: d["resources"][0]["schema"].update(missingValues=["-999"]))
    registry.add("y", folder)
    back = registry.contents("y")
    assert (list(back.columns), back.rows) == (["id", "-n"], [("-a", None), ("b", 3)])


@pytest.mark.parametrize(
    "path", ["../outside.csv", "{outside}", "link.csv", "C:\\x.csv", "file://x"]
)
def test_a_package_cannot_name_a_file_outside_it(stocked, tmp_path, path):
    folder, outside = stocked.export("cod", tmp_path / "package"), tmp_path / "outside.csv"
    outside.write_bytes((folder / "studies.csv").read_bytes())
    (folder / "link.csv").symlink_to(outside)
    edit(folder, lambda d: d["resources"][0].update(path=path.format(outside=outside)))
    with pytest.raises(MetapriorError, match="outside the package's folder"):
        stocked.add("other", folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["metaprior"].update(formula="lm ~ np.load('x')"), "not among the allowed"),
        (lambda d: d["metaprior"].update(formula="lm ~ 1" + " + n" * 999), "at most"),
        (lambda d: d["metaprior"].update(format=2), "newer metaprior"),
        (lambda d: d["metaprior"].update(units="mm"), "in mm, but cod is in cm"),
        (lambda d: d.pop("resources"), "lacks 'resources'"),
        (lambda d: d["resources"][0]["schema"]["fields"].pop(), "not those that"),
        (lambda d: d["resources"][0]["schema"]["fields"][-1].update(type="number"), "'female'"),
    ],
)
def test_faulty_packages_are_refused(stocked, tmp_path, change, message):
    edit(stocked.export("cod", tmp_path / "package"), change)
    with pytest.raises(MetapriorError, match=message):
        stocked.add("cod" if "mm" in message else "other", tmp_path / "package")


def test_an_export_replaces_only_its_own_files(stocked, tmp_path):
    folder = stocked.export("cod", tmp_path / "package")
    stocked.retract("cod", "a")
    assert len(pd.read_csv(stocked.export("cod", folder) / "studies.csv")) == 2
    with pytest.raises(MetapriorError, match="not an export of bcg"):
        stocked.export("bcg", folder)


def retype(folder, old, new):
    table = folder / "studies.csv"
    table.write_bytes(table.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    "hand_edit",
    [
        lambda folder: retype(folder, b"52.25", b"25.25"),
        lambda folder: retype(folder, b"sex", b"Gender"),
        lambda folder: retype(folder, b"12,female\r\n", b"12,female\r\nd,47,1,9,male\r\n"),
        lambda folder: edit(folder, lambda d: d.update(contributors=[{"title": "The lab"}])),
        lambda folder: edit(folder, lambda d: d["metaprior"].update(units="mm")),
        lambda folder: edit(folder, lambda d: d["metaprior"].update(revision=[])),
        lambda folder: (folder / "datapackage.json").unlink(),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_an_export_never_replaces_hand_edits(stocked, tmp_path, hand_edit, dry_run):
    folder = stocked.export("cod", tmp_path / "package")
    hand_edit(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    stocked.retract("cod", "a")
    with pytest.raises(MetapriorError, match="would be lost"):
        stocked.export("cod", folder, dry_run=dry_run)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_edits_that_were_taken_in_and_gits_line_ends_do_not_stop_an_export(stocked, tmp_path):
    folder = stocked.export("cod", tmp_path / "package")
    retype(folder, b"\r\n", b"\n")
    stocked.export("cod", folder)
    retype(folder, b"52.25", b"45.250")
    assert stocked.update("cod", folder).changed == ("c",)
    assert b"45.25," in (stocked.export("cod", folder) / "studies.csv").read_bytes()


def test_another_registrys_export_of_the_same_name_stays(stocked, tmp_path):
    other = Registry(tmp_path / "other.sqlite")
    other.add("cod", {"id": ["theirs"], "lm": [41.0]})
    with pytest.raises(MetapriorError, match="would be lost"):
        stocked.export("cod", other.export("cod", tmp_path / "package"))


def test_an_exports_table_can_be_given_another_column(registry, tmp_path):
    registry.add("x", {"id": ["-a", "b"], "-n": [1, 2], "note": ["=1", "x"]})
    table = registry.export("x", tmp_path / "package") / "studies.csv"
    pd.read_csv(table).assign(year=2020).to_csv(table, index=False)
    registry.update("x", table)
    assert registry.contents("x").rows == [("-a", 1, "=1", 2020), ("b", 2, "x", 2020)]
    registry.export("x", table.parent)
