import os
import stat

import pytest

import metaprior as mp
from metaprior.common import files

SAVED = '{\n  "format": "metaprior",\n  "version": 1\n}\n'


@pytest.mark.parametrize(
    "held",
    [b"id,y\na,1\n", b"SQLite format 3\0", b'{"metaprior": {"format": 1}}', b"<!doctype html><p>"],
)
@pytest.mark.parametrize("kind", [files.SAVED_PRIOR, files.REPORT])
def test_a_file_of_another_kind_is_never_replaced(tmp_path, held, kind):
    path = tmp_path / "prior.json"
    path.write_bytes(held)
    with pytest.raises(mp.MetapriorError, match=f"is not {kind.name}"):
        files.write(path, SAVED, kind)
    assert path.read_bytes() == held


def test_what_the_writers_write_is_known_as_their_own(tmp_path):
    fit = mp.Registry(tmp_path / "r.sqlite").model("eight-schools").fit()
    fit.predict_prior().save(tmp_path / "prior.json")
    fit.report(tmp_path / "report.html")
    files.write(tmp_path / "prior.json", "é", files.SAVED_PRIOR)
    files.write(tmp_path / "report.html", b"new", files.REPORT)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        "prior.json": "é".encode(),
        "report.html": b"new",
    }


def test_a_link_and_the_permissions_stay(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    assert files.write(link, SAVED, files.SAVED_PRIOR) == link
    assert link.is_symlink()
    assert real.read_text() == SAVED
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


@pytest.mark.parametrize("stop", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_write_that_stops_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, stop):
    def fail(_):
        raise stop

    path = files.write(tmp_path / "prior.json", SAVED, files.SAVED_PRIOR)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((mp.MetapriorError, KeyboardInterrupt)):
        files.write(path, "new", files.SAVED_PRIOR)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == SAVED


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/a.json", "no folder"), (".", "a folder"), ("a\0", "null"), ("a" * 300, "too long")],
)
def test_a_path_that_cannot_be_written_gets_a_message(tmp_path, name, cause):
    with pytest.raises(mp.MetapriorError, match=cause):
        files.write(tmp_path / name, SAVED, files.SAVED_PRIOR)
