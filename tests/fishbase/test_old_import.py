"""What the first release stored: the made-up FishBase with a row of the user's, a fit and a prior.

`frozen/registry-1.tar.xz` was written by commit 782f5b8 from `release_with_newer_columns`.
"""

import shutil
from pathlib import Path

import pytest
from fishbase import made_up
from typer.testing import CliRunner

import metaprior as mp
from metaprior.cli import app
from metaprior.fishbase import from_registry
from metaprior.fishbase.from_registry import import_remark, reader_for
from metaprior.registry.verification import verify

HERRING, MISRECORDED, LONER = "Fictus marinus", "Genus13 species103", "Solus unicus"
IMPORT_AGAIN = "Import FishBase again"


@pytest.fixture
def old(tmp_path):
    archive = Path(__file__).parent / "frozen" / "registry-1.tar.xz"
    shutil.unpack_archive(archive, tmp_path / "old", filter="data")
    return mp.Registry(tmp_path / "old" / "registry.sqlite")


@pytest.fixture
def saved(old):
    return mp.Prior.load(old.path.with_name("prior.json"))


@pytest.fixture
def same_release(tmp_path):
    return made_up.written(made_up.release_with_newer_columns(), tmp_path / "v01.01")


def test_it_opens_whole_and_every_result_asks_for_a_new_import(old, saved):
    sizes = {"species": 125, "lm": 246, "tm": 240, "linf": 238, "k": 242, "m": 241, "left-out": 21}
    assert {name: len(old.studies(f"fishbase-{name}")) for name in sizes} == sizes
    for call, name in ((mp.fishbase.table, [HERRING]), (mp.fishbase.fit, HERRING)):
        with pytest.warns(UserWarning, match=IMPORT_AGAIN):
            call(name, "lm", old)
    with pytest.warns(UserWarning, match=IMPORT_AGAIN):
        prior = mp.fishbase.prior(HERRING, "lm", old)
    assert prior.interval() == pytest.approx(saved.interval(), rel=1e-3)
    assert IMPORT_AGAIN in " ".join(prior.notes)
    command = ["predict", "fishbase-lm", "--species", HERRING, "--registry", str(old.path)]
    assert CliRunner().invoke(app, command).stderr.count(IMPORT_AGAIN) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_importing_the_same_release_again_mends_it_and_the_old_fit_is_not_served(old, same_release):
    mp.fishbase.import_release(same_release, registry=old)
    names = [HERRING, MISRECORDED, LONER]
    mended = mp.fishbase.table(names, "lm", old)
    # The first release gave 3.97 and 29.2 cm.
    assert mended.loc[MISRECORDED, "50%"] > 25 and mended.loc[LONER, "50%"] > 100
    assert "mine" in old.studies("fishbase-lm")["id"].tolist()
    shutil.rmtree(f"{old.path}.fits")
    from_registry._read_models.cache_clear()
    assert mp.fishbase.table(names, "lm", old).equals(mended)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_new_import_is_seen_even_if_no_species_changes(old, folder):
    mp.fishbase.import_release(folder, registry=old)
    assert IMPORT_AGAIN not in " ".join(mp.fishbase.prior(HERRING, "lm", old).notes)


def test_a_saved_prior_verifies_before_and_after_a_new_import(old, saved, same_release):
    assert verify(saved, old, None, reader_for(saved)).agrees
    mp.fishbase.import_release(same_release, registry=old)
    verdict = verify(saved, old, None, reader_for(saved))
    assert verdict.agrees and verdict.latest_revision == 3 and "maturity-3" in verdict.changed
    assert "Revision 2 of fishbase-lm" in import_remark(saved, old, same_data=True)
    with pytest.warns(UserWarning, match="Revision 2"):
        again = mp.fishbase.prior(HERRING, "lm", old, revision=2)
    assert again.sources.data_hash == saved.sources.data_hash
    assert import_remark(mp.fishbase.prior(HERRING, "lm", old), old, same_data=True) is None


def test_against_another_registrys_new_import_the_cause_is_named(saved, same_release):
    other = mp.Registry()
    mp.fishbase.import_release(same_release)
    other.add("fishbase-lm", [{"id": "mine", "species": HERRING, "source": "Us", "lm": 18}])
    assert not verify(saved, other, None, reader_for(saved)).same_data
    assert "those faults mended" in import_remark(saved, other, same_data=False)
