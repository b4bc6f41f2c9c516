from hashlib import sha256
from pathlib import Path

import pytest

from metaprior.common.errors import MetapriorError
from metaprior.registry import bundled

FROZEN = Path(__file__).parent / "frozen"


def test_a_released_revision_never_changes():
    table = (bundled.revisions("herring-lm")[0] / "studies.csv").read_text(encoding="utf-8")
    assert sha256(table.encode()).hexdigest().startswith("09b972cfe7a2105f")


def test_the_second_revision_of_herring_changes_only_series_outside_the_baltic(registry):
    changes = registry.diff("herring-lm")
    assert set(changes["column"]) == {"series", "description"}
    first, second = (registry.studies("herring-lm", {"sea": "Baltic"}, at) for at in (1, 2))
    assert first.equals(second)
    series = registry.studies("herring-lm").set_index("id")["series"]
    assert series["h33"] == series["h34"] == series["h35"] != series["h38"] == series["h39"]


@pytest.mark.parametrize("name", bundled.folders())
def test_the_first_change_copies_in_every_revision(registry, name):
    log = registry.log(name)
    before = [registry.contents(name, at) for at in log["revision"]]
    assert [each.revision for each in before] == log["revision"].tolist()
    assert registry.update(name, title="Mine").revision == len(log) + 1
    assert [registry.contents(name, at) for at in log["revision"]] == before
    assert registry.log(name)[:-1].drop(columns="time").equals(log.drop(columns="time"))


def test_a_copy_from_the_first_release_keeps_its_own_history(registry):
    (untouched,) = registry.candidates("herring-lm", 2)
    registry.path.write_bytes((FROZEN / "varied-1.sqlite").read_bytes())
    assert registry.log("herring-lm")["action"].tolist() == ["bundled", "update", "retract"]
    own, ours = registry.candidates("herring-lm", 2)
    assert ours == untouched and ours.bundled and ours.now.revision == 2
    assert own.then == registry.contents("herring-lm", 2) != ours.then
    assert own.now.revision == 3
    own, ours = registry.candidates("herring-lm", 1)
    assert own.then == ours.then
    assert [each.bundled for each in registry.candidates("herring-lm", 3)] == [False]
    with pytest.raises(MetapriorError, match="no revision 4"):
        registry.candidates("herring-lm", 4)
