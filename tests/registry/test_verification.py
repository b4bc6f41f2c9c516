"""`verify` on priors that commit 782f5b8 saved, and on priors whose records were edited."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import metaprior as mp
from metaprior.cli import app
from metaprior.inference.integration import importance

FROZEN = Path(__file__).parent / "frozen"
OLD = FROZEN / "priors-1"


def verified(*arguments):
    result = CliRunner().invoke(app, ["verify", *map(str, arguments), "--json"])
    verdict = json.loads(result.stdout or repr(result.exception))
    assert result.exit_code == (0 if verdict["agrees"] else 1)
    return verdict


def old(name):
    return verified(OLD / f"{name}.json", "--data", OLD / "studies.csv")


def test_an_old_prior_agrees_although_the_default_for_tau_has_moved():
    for verdict in (old("unequal-errors"), verified(OLD / "spondylitis.json")):
        assert verdict["agrees"] and verdict["distance"] < 1e-5
        assert "defaults have moved since, to tau ~" in verdict["remarks"][0]


def test_an_old_intercept_for_counts_applies_at_the_means():
    verdict = old("raw-year")
    assert verdict["agrees"]
    assert "standardised year" in verdict["remarks"][0]
    assert "Today's defaults give" in verdict["remarks"][1]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("binary", "B() gave"), ("no-tau", "all heterogeneity"), ("noise", "float noise")],
)
def test_a_mended_fault_is_named(name, cause):
    verdict = old(name)
    assert not verdict["agrees"] and verdict["same_data"]
    assert cause in verdict["cause"]


def test_an_old_herring_prior_agrees_with_the_first_revision_and_hears_of_the_second():
    verdict = verified(OLD / "herring.json")
    assert verdict["agrees"] and (verdict["revision"], verdict["latest_revision"]) == (1, 2)
    assert "h33" in verdict["changed"]


def test_an_edited_copy_and_the_bundled_collection_are_told_apart_by_their_data(tmp_path):
    edited, ours, theirs = (tmp_path / name for name in ("r.sqlite", "ours.json", "theirs.json"))
    edited.write_bytes((FROZEN / "varied-1.sqlite").read_bytes())
    mp.Registry().model("herring-lm").fit().predict_prior().save(ours)
    mp.Registry(edited).model("herring-lm", revision=2).fit().predict_prior().save(theirs)
    verdicts = [verified(path, "--registry", edited) for path in (ours, theirs)]
    assert [(v["agrees"], v["revision"], v["retracted"]) for v in verdicts] == [
        (True, 2, []),
        (True, 2, ["h14"]),
    ]
    assert not verified(theirs)["same_data"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda s: {"studies": s.studies[:-1]}, "lists 7 studies"),
        (lambda s: {"studies": ("made up", *s.studies[1:])}, "made up"),
        (lambda s: {"citations": ("Another paper",)}, "citations"),
        (lambda s: {"held": 5000.0}, "5000 patients"),
    ],
)
def test_an_edited_record_disagrees(tmp_path, edit, cause):
    prior = mp.Registry().model("spondylitis-placebo").fit().predict_prior()
    prior.replace(sources=replace(prior.sources, **edit(prior.sources))).save(tmp_path / "p.json")
    verdict = verified(tmp_path / "p.json")
    assert not verdict["agrees"] and cause in verdict["cause"]


def test_an_edited_unit_of_observation_disagrees(tmp_path):
    prior = mp.Registry().model("spondylitis-placebo").fit().predict_prior()
    prior.replace(observation_unit="exposure").save(tmp_path / "p.json")
    verdict = verified(tmp_path / "p.json")
    assert not verdict["agrees"] and "counted exposure" in verdict["cause"]


def test_todays_defaults_for_rare_counts_with_moderators_verify(tmp_path):
    (tmp_path / "s.csv").write_text("e,n,arm\n0,50,a\n1,80,a\n9,60,b\n30,70,b\n")
    fit = mp.Model("p(e, n) ~ 0 + arm", mp.read_studies(tmp_path / "s.csv")).fit()
    fit.predict_prior({"arm": "a"}).save(tmp_path / "p.json")
    verdict = verified(tmp_path / "p.json", "--data", tmp_path / "s.csv")
    assert verdict["agrees"] and verdict["distance"] < 1e-9 and not verdict["remarks"]


def test_a_prior_from_other_importance_points_agrees(tmp_path, monkeypatch):
    rng, row = np.random.default_rng(3), np.arange(48)
    table = pd.DataFrame({"a": row // 12, "b": row // 6, "c": row // 3, "y": rng.normal(size=48)})
    table.to_csv(tmp_path / "t.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(importance, "LATTICE_AXES", 0)
        prior = mp.Model("est(y, 0.3) ~ 1 + (1|a/b/c)", table).fit().predict_prior()
    prior.save(tmp_path / "p.json")
    verdict = verified(tmp_path / "p.json", "--data", tmp_path / "t.csv")
    assert verdict["agrees"] and 1e-5 < verdict["distance"] < verdict["tolerance"] < 0.01
