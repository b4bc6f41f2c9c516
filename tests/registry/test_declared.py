"""Other programs' data packages."""

import json
import subprocess
import sys

import frictionless
import pandas as pd
import pytest

from metaprior.common.errors import MetapriorError
from metaprior.tables import limits

ROWS = [("Å", 1355.5, 4, "1.10"), ("b", 2.25, None, "007"), ("c", 3.0, 6, "NA")]
PLAIN = "id,y,n,code\nÅ,1355.5,4,1.10\nb,2.25,,007\nc,3,6,NA\n"
HEADER, FIRST, REST = PLAIN.split("\n", 2)


def schema(y=(), n=(), **more):
    types = {"id": "string", "y": "number", "n": "integer", "code": "string"}
    extra = {"y": dict(y), "n": dict(n)}
    return {"fields": [{"name": k, "type": t} | extra.get(k, {}) for k, t in types.items()]} | more


@pytest.fixture
def package(tmp_path):
    def write(text=PLAIN, others=(), **resource):
        folder = tmp_path / "package"
        folder.mkdir(exist_ok=True)
        for name, content in ({"data.csv": text} | dict(others)).items():
            (folder / name).write_text(content, encoding=resource.get("encoding", "utf-8"))
        resource = {"name": "data", "path": "data.csv", "schema": schema()} | resource
        resource = {key: value for key, value in resource.items() if value is not None}
        descriptor = {"licenses": [{"name": "CC0-1.0"}], "resources": [resource]}
        (folder / "datapackage.json").write_text(json.dumps(descriptor))
        return folder

    return write


DECLARED = {
    "string fields": {},
    "missingValues": {
        "text": PLAIN.replace(",,", ",-999,"),
        "schema": schema(missingValues=["-999"]),
    },
    "a field's missingValues": {
        "text": PLAIN.replace(",,", ",3,"),
        "schema": schema(n={"missingValues": ["3"]}),
    },
    "decimalChar and groupChar": {
        "text": "id;y;n;code\nÅ;1.355,5;4;1.10\nb;2,25;;007\nc;3;6;NA\n",
        "dialect": {"delimiter": ";"},
        "schema": schema(y={"decimalChar": ",", "groupChar": "."}),
    },
    "bareNumber": {
        "text": PLAIN.replace("2.25", "2.25 cm"),
        "schema": schema(y={"bareNumber": False}),
    },
    "commentChar": {"text": f"# By us\n{PLAIN}#d,9,9,x\n", "dialect": {"commentChar": "#"}},
    "quoteChar": {"text": PLAIN.replace("007", "'007'"), "dialect": {"quoteChar": "'"}},
    "encoding": {"encoding": "mac_roman"},
    "utf-16": {"encoding": "utf-16"},
    "no header": {"text": f"{FIRST}\n{REST}", "dialect": {"header": False}},
    "tsv": {"path": "data.tsv", "others": {"data.tsv": PLAIN.replace(",", "\t")}},
    "a list of one path": {"path": ["data.csv"]},
    "a list of paths": {
        "text": f"{HEADER}\n{FIRST}\n",
        "others": {"more.csv": f"{HEADER}\n{REST}"},
        "path": ["data.csv", "more.csv"],
    },
    "files of their own": {
        "text": PLAIN.replace(",", "|"),
        "others": {"s.json": json.dumps(schema()), "d.json": '{"delimiter": "|"}'},
        "schema": "s.json",
        "dialect": "d.json",
    },
    "inline": {"path": None, "data": [HEADER.split(","), *ROWS]},
}


@pytest.mark.parametrize("declared", DECLARED.values(), ids=DECLARED)
def test_a_package_is_read_as_frictionless_reads_it(registry, package, declared):
    folder = package(**declared)
    registry.add("x", folder)
    contents = registry.contents("x")
    assert contents.rows == ROWS
    assert list(contents.columns.values()) == ["string", "number", "integer", "string"]
    assert contents.metadata.licence == "CC0-1.0"
    (resource,) = frictionless.Package(str(folder / "datapackage.json")).resources
    assert [tuple(row.to_list()) for row in resource.read_rows()] == ROWS


def test_a_later_file_with_no_header_loses_no_row(registry, package):
    registry.add("x", package(f"{HEADER}\n{FIRST}\n", {"b.csv": REST}, path=["data.csv", "b.csv"]))
    assert registry.contents("x").rows == ROWS


def test_a_row_of_totals_is_no_study(registry, package):
    folder = package(f"{PLAIN}Total,1360.75,10,\n")
    assert "Left out row 4 (Total)" in registry.add("x", folder).notes[0]
    assert registry.contents("x").rows == ROWS
    assert len(registry.add("y", folder, pooled=False).added) == 4
    assert registry.add("z", folder, pooled=[1, 4]).added == ("b", "c")
    # Once it is a study, it stays one in an export; a row typed into the export does not.
    assert len(registry.add("again", registry.export("y", folder.with_name("y"))).added) == 4
    with (registry.export("x", folder.with_name("x")) / "studies.csv").open("a") as table:
        table.write("Total,1360.75,10,\n")
    assert len(registry.add("typed", folder.with_name("x")).added) == 3


def test_with_no_schema(registry, package):
    registry.add("x", package("study;lm\nA;14,2\n", schema=None))
    assert registry.contents("x").rows == [("A", "A", 14.2)]
    registry.add("y", package("id,lm\n%a,1\nb,2.5\n", schema=None, dialect={"commentChar": "%"}))
    assert registry.contents("y").rows == [("b", 2.5)]


def test_a_workbook_takes_the_missing_values(registry, package):
    folder = package(path="data.xlsx", schema={"fields": [], "missingValues": ["", "-9"]})
    pd.DataFrame({"id": ["a", "b"], "n": [-9, 4]}).to_excel(folder / "data.xlsx", index=False)
    registry.add("x", folder)
    assert registry.contents("x").rows == [("a", None), ("b", 4)]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"text": PLAIN.replace("2.25", "two")}, '"two" in row "3" and field "y"'),
        ({"text": PLAIN.replace("2.25", "2,25")}, "extra value"),
        ({"text": PLAIN.replace("y,n", "n,y")}, "does not match"),
        ({"text": PLAIN.replace("2.25", "1e400")}, "infinite"),
        ({"text": PLAIN.replace(",4,", f",{10**400},")}, "too large"),
        ({"schema": {"fields": 3}}, "cannot be read as a data package"),
        ({"dialect": {"delimiter": 3}}, "cannot be read as a data package"),
        ({"path": []}, "cannot be read as a data package"),
        ({"path": "absent.csv"}, "no such file"),
        ({"path": ["data.csv", "../outside.csv"]}, "outside the package's folder"),
        ({"schema": "../outside.csv"}, "outside the package's folder"),
        ({"dialect": "../outside.csv"}, "outside the package's folder"),
        ({"path": "https://example.invalid/data.csv"}, "outside the package's folder"),
        ({"schema": "https://example.invalid/schema.json"}, "outside the package's folder"),
    ],
)
def test_faulty_packages_are_refused(registry, package, tmp_path, requested, declared, message):
    (tmp_path / "outside.csv").write_text(PLAIN, encoding="utf-8")
    with pytest.raises(MetapriorError, match=message):
        registry.add("x", package(**declared))
    assert not requested


@pytest.fixture
def requested(monkeypatch):
    """What would have gone to the network, which nothing here can reach."""
    calls = []

    def refuse(*arguments, **options):
        calls.append(arguments)
        raise OSError("No test uses the network.")

    for name in ("requests.Session.send", "socket.getaddrinfo", "socket.socket.connect"):
        monkeypatch.setattr(name, refuse)
    return calls


def test_profiles_and_references_are_not_followed(registry, package, requested):
    remote = "https://example.invalid/profile.json"
    keys = [{"fields": "id", "reference": {"package": remote, "resource": "r", "fields": "id"}}]
    declared = schema(foreignKeys=keys) | {"$schema": remote}
    registry.add("x", package(schema=declared, dialect={"$schema": remote}, profile=remote))
    assert registry.contents("x").rows == ROWS and not requested


@pytest.mark.parametrize(
    ("limit", "most"), [("ROWS", 2), ("COLUMNS", 3), ("CELLS", 11), ("FILE_BYTES", 20)]
)
def test_the_limits_hold(registry, package, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(MetapriorError, match="limit"):
        registry.add("x", package())


def test_our_own_packages_do_without_the_library(tmp_path):
    script = (
        "import sys, metaprior as mp; registry = mp.Registry(); registry.studies('herring-lm');"
        "registry.add('x', registry.export('bcg', sys.argv[1]));"
        "assert 'frictionless' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "package"], check=True)


def test_a_header_that_a_later_part_spells_otherwise_is_no_study(registry, package):
    parts = {"more.csv": f"{HEADER.upper()}\n{REST}"}
    registry.add("x", package(f"{HEADER}\n{FIRST}\n", parts, path=["data.csv", "more.csv"]))
    assert registry.contents("x").rows == ROWS
