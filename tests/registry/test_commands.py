import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from metaprior.cli import app
from metaprior.common.errors import MetapriorError
from metaprior.model import Model
from metaprior.priors.prior import Prior
from metaprior.tables.read import read_studies

CLEAN = Path(__file__).parents[1] / "tables" / "sheets" / "same-clean.csv"
FROZEN = Path(__file__).parent / "frozen"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def result(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_a_collections_life(registry, tmp_path):
    add = ("registry", "add", "lab", CLEAN, "--formula", "est(lm, se) ~ 1", "--units", "cm")
    assert "would be at revision 1" in run(*add, "--dry-run").stdout
    assert not registry.path.exists()
    first = result(*add, "-m", "First")
    assert len(first["added"]) == 6 and first["prior"]["before"] is None
    assert "Nothing changed" in run(*add).stdout

    (tmp_path / "fix.csv").write_text("study;lm\nDünen;19,5\n", encoding="utf-8")
    planned = result("registry", "update", "lab", tmp_path / "fix.csv", "--dry-run")
    done = result("registry", "update", "lab", tmp_path / "fix.csv")
    assert done["prior"] == planned["prior"] and done["prior"]["before"] == first["prior"]["after"]
    quantiles = registry.model("lab").fit().predict_prior().ppf([0.025, 0.5, 0.975])
    assert list(done["prior"]["after"].values()) == quantiles.tolist()
    assert "Dünen  lm: 16.4 -> 19.5" in run("registry", "diff", "lab").stdout

    assert "Prior after:  median" in run("registry", "retract", "lab", "Dünen").stdout
    assert [line["studies"] for line in result("registry", "log", "lab")] == [6, 6, 5]
    assert result("registry", "diff", "lab", 1, 3)[0]["change"] == "retracted"
    assert (
        result("registry", "show", "lab", "--revision", 1, "--where", "sex!=Male")["studies"] == 3
    )
    run("registry", "export", "lab", tmp_path / "out", "--dry-run")
    assert not (tmp_path / "out").exists()
    run("registry", "export", "lab", tmp_path / "out")
    elsewhere = ("--registry", tmp_path / "other.sqlite")
    run("registry", "add", "copy", tmp_path / "out", *elsewhere)
    sizes = {line["name"]: line["studies"] for line in result("registry", "list", *elsewhere)}
    assert sizes["copy"] == 5 and "lab" not in sizes


def test_text_is_printed_as_text(registry):
    text = "[red]x[/oops] \x1b[2J"
    registry.add("x", {"id": [text], "y": [1]}, text, quantity=text)
    for command in (["list"], ["show", "x"], ["log", "x"], ["diff", "x"]):
        assert "[red]x[/oops] \\x1b[2J" in run("registry", *command).stdout


def test_a_change_stands_when_no_prior_can_be_shown(registry):
    registry.update("bcg", formula="est(log_rr, se) ~ latitude")
    done = run("registry", "retract", "bcg", "t01")
    assert done.exit_code == 0 and "prior is not shown" in done.stderr
    assert registry.head("bcg").size == 12


def test_an_error_exits_with_2_and_no_traceback():
    command = [sys.executable, "-c", "from metaprior.cli import main; main()"]
    done = subprocess.run(
        [*command, "registry", "show", "hering-lm"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: There is no collection 'hering-lm'. Did you mean 'herring-lm'?\n"


@pytest.fixture
def saved(registry, tmp_path):
    model = registry.model(
        "herring-lm", {"sea": "Baltic"}, exclude="h14", priors={"tau": "HalfNormal(0.3)"}
    )
    model.fit().predict_prior().update(estimate=16, se=1).save(tmp_path / "prior.json")
    return tmp_path / "prior.json"


def test_verify_finds_what_is_new_in_the_selection(registry, saved):
    assert "agrees with its 19 studies" in run("verify", saved).stdout
    registry.retract("herring-lm", ["h14", "h30"])
    assert "No newer studies" in run("verify", saved).stdout
    registry.add("herring-lm", [{"id": "new", "lm": 17, "sea": "BALTIC", "series": "new"}])
    registry.update("herring-lm", {"id": ["h02"], "lm": [15.5]})
    verdict = result("verify", saved)
    assert verdict["agrees"] and verdict["latest_revision"] == 5
    assert (verdict["added"], verdict["changed"], verdict["retracted"]) == (["new"], ["h02"], [])


def test_verify_notices_an_edited_prior(registry, saved):
    prior = Prior.load(saved)
    prior.replace(distribution=Prior("LogNormal(2.8, 0.01)").distribution).save(saved)
    assert run("verify", saved).exit_code == 1
    prior.replace(sources=replace(prior.sources, where=(("sea", ("Baltic",)),))).save(saved)
    assert "not the studies" in run("verify", saved).stdout
    prior.replace(sources=replace(prior.sources, formula="lm ~ os.getcwd()")).save(saved)
    with pytest.raises(MetapriorError, match="not among the allowed"):
        run("verify", saved)


def test_verify_against_a_file(tmp_path):
    fit = Model("est(lm, se) ~ sex", read_studies(CLEAN)).fit()
    fit.predict_prior({"sex": "male"}).save(tmp_path / "prior.json")
    assert result("verify", tmp_path / "prior.json", "--data", CLEAN)["agrees"]
    with pytest.raises(MetapriorError, match="--data"):
        run("verify", tmp_path / "prior.json")


def test_a_prior_from_the_first_release_still_verifies(registry):
    registry.path.write_bytes((FROZEN / "registry-1.sqlite").read_bytes())
    verdict = result("verify", FROZEN / "prior-1.json")
    assert verdict["agrees"] and verdict["retracted"] == ["a"]
