import json
import subprocess
import sys

import numpy as np
import pytest

from metaprior import MetapriorError, Prior
from metaprior.priors.replay import replay
from metaprior.priors.sources import Sources
from metaprior.priors.storage import prior_to_dict

LEVELS = [1e-6, 0.025, 0.5, 0.975]
SOURCES = Sources(
    formula="log(lm) ~ 1 + (1|series)",
    priors=(("tau", "HalfNormal(0.5)"),),
    at=(("depth", 1.5), ("district", 11), ("sea", "Östersjön"), ("wild", True)),
    studies=("a", "b"),
    data_hash="00ff",
    where=(("sea", ("Baltic", None)),),
    citations=("Froese and Pauly, editors",),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prior.json"


def test_everything_comes_back(long_t, path):
    narrow = long_t("log", 3, 4e-5, units="µm", quantity="lm", sources=SOURCES, notes=("A note.",))
    for prior in (narrow, narrow.approximate("LogNormal"), narrow.update(events=0, exposure=1)):
        prior.save(path)
        again = Prior.load(path)
        assert again.ppf(LEVELS).tolist() == prior.ppf(LEVELS).tolist()
        assert again.distribution.tails == prior.distribution.tails
        assert vars(again) | {"distribution": 0} == vars(prior) | {"distribution": 0}


def test_loading_and_exporting_need_no_heavy_library(long_t, path):
    long_t("logit", -3).save(path)
    script = (
        "import sys, metaprior as mp; prior = mp.Prior.load(sys.argv[1]).update(events=1, n=5); "
        "prior.export('stan'), prior.export('ednajoint'), prior.effective_sample_size(); "
        "print({'pymc', 'bambi', 'pandas', 'scipy.stats', 'scipy.optimize'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"


def test_steps_can_be_done_again(long_t, path):
    prior = long_t("logit")
    changed = prior.robustify(0.1, long_t("logit", 0, 2)).approximate("Beta").robustify()
    changed.update(events=np.int64(3), n=10.0).predictive(se=0.1).save(path)
    saved = Prior.load(path)
    assert prior_to_dict(replay(prior, saved.sources.steps)) == prior_to_dict(saved)


@pytest.mark.parametrize("step", ["save(path='x')", "update(n=len('a'))", "(", "predictive(n=2)"])
def test_other_steps_are_refused(step):
    with pytest.raises(MetapriorError, match="Cannot repeat"):
        replay(Prior("Beta(1, 1)"), [step])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 4', "upgrade metaprior"),
        ('"kind": "prior"', '"kind": "pilot"', "holds a 'pilot'"),
        ('"format": "metaprior"', '"format": "other"', "neither"),
        ("[0.8, 0.2]", "[0.8, 0.3]", "sum to 1.1"),
        ("[0.8, 0.2]", "[1.0]", "damaged"),
        ("[19.0, 1.0]", "[-19.0, 1.0]", "values of alpha"),
        ("[19.0, 1.0]", "[NaN, 1.0]", "values of alpha"),
        ("[19.0, 1.0]", '["19", 1.0]', "lists of numbers"),
        ('"Beta"', '"Betta"', "unknown family"),
        ('"units"', '"unit"', "'units' is missing"),
        ('"studies": []', '"studies": "ab"', "unexpected 'ab'"),
        ("}\n}", "", "damaged"),
    ],
)
def test_a_damaged_or_newer_file(path, old, new, message):
    Prior("0.8*Beta(19, 58) + 0.2*Beta(1, 1)").save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(MetapriorError, match=f"prior.json.*{message}"):
        Prior.load(path)


def test_saving_replaces_only_a_saved_prior(path):
    path.write_text("study,y\na,1\n")
    with pytest.raises(MetapriorError, match="not a saved prior"):
        Prior("Beta(1, 1)").save(path)
    assert path.read_text() == "study,y\na,1\n"


def test_files_that_cannot_be_reached(path):
    with pytest.raises(MetapriorError, match="No such file"):
        Prior.load(path)
    with pytest.raises(MetapriorError, match="Cannot write"):
        Prior("Beta(1, 1)").save(path.parent)
    assert not list(path.parent.parent.glob(".*.tmp"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again(path, encoding):
    Prior("Beta(1, 20)", units="µ").save(path)
    content = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
    path.write_text(content, encoding=encoding, newline="\r\n")
    assert Prior.load(path).units == "µ"


def write_rbest(path, kind, comp, **meta):
    """The layout of RBesT 1.9-0's write_mix_json."""
    meta = {"dim": [3, len(comp[0])], "class": [kind, "mix"], "link": ["identity"]} | meta
    path.write_text(json.dumps({"meta": meta, "comp": comp}))
    return path


def test_rbest_mixtures(path):
    write_rbest(path, "betaMix", [[0.48, 0.32, 0.2], [19, 3.5, 1], [58, 9.5, 1]])
    assert Prior.load(path).effective_sample_size("elir") == pytest.approx(24.9537553616372)
    write_rbest(path, "gammaMix", [[0.3333, 0.3333, 0.3333], [20, 5, 5], [4, 1, 1]])
    assert Prior.load(path).mean() == pytest.approx(5)
    write_rbest(path, "normMix", [[0.7, 0.3], [-0.7, -0.6], [0.4, 1]], sigma=[2])
    Prior.load(path).save(path.with_name("ours.json"))
    assert Prior.load(path.with_name("ours.json")).effective_sample_size() == pytest.approx(
        13.9817137672187
    )
    assert "sigma = 2" in Prior.load(path).export("rbest")
    with pytest.raises(MetapriorError, match="identity link"):
        Prior.load(write_rbest(path, "normMix", [[1], [0], [1]], link=["logit"]))
