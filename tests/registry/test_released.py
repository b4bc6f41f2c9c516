"""What metaprior 0.1.0 stored. The files under frozen/ are never written again."""

import json
import shutil
from pathlib import Path

import pytest

from metaprior.common.errors import MetapriorError

FROZEN = Path(__file__).parent / "frozen"
HELD = json.loads((FROZEN / "varied-1.json").read_text(encoding="utf-8"))
"""Each revision's description, columns and rows, as that release read them."""


@pytest.fixture
def old(registry):
    registry.path.write_bytes((FROZEN / "varied-1.sqlite").read_bytes())
    return registry


def held(contents):
    return [vars(contents.metadata), contents.columns, list(map(list, contents.rows))]


@pytest.mark.parametrize("name", HELD)
def test_every_revision_opens_whole(old, name):
    assert [held(old.contents(name, at)) for at in old.log(name)["revision"]] == HELD[name]


@pytest.mark.parametrize("package", ["odd-package-1", "odd-package-2"])
def test_a_package_opens_whole_and_can_be_exported_over(old, tmp_path, package):
    """The second has apostrophes in its fields' names, and a dialect."""
    folder = shutil.copytree(FROZEN / package, tmp_path / "package")
    old.add("copy", folder)
    assert held(old.contents("copy")) == HELD["odd"][1]
    old.retract("odd", "e")
    old.add("again", old.export("odd", folder))
    assert old.head("again").size == 4


def test_its_sheets_with_no_ids_are_known_again(old):
    sheet = {"events": [3, 5, 5, 7], "n": [30, 40, 40, 50]}
    assert not old.add("no-ids", sheet)
    with pytest.raises(MetapriorError, match="no id"):
        old.add("no-ids", sheet | {"n": [3, 40, 40, 50]})
