"""`metaprior predict`, as a user runs it."""

import json
import subprocess
import sys

import pytest

import metaprior as mp
from metaprior.cli import main

BALTIC = ("herring-lm", "--where", "sea=Baltic")
STUDIES = "y,se,district\n15,1,11\n16,1,11\n18,1,12\n21,1,12\n17,2,13\n"


@pytest.fixture
def predict(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "studies.csv").write_text(STUDIES)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["metaprior", "predict", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def quantiles(output):
    return [json.loads(output)["quantiles"][q] for q in ("0.025", "0.5", "0.975")]


def test_the_default_output_says_what_was_pooled_and_assumed(predict):
    code, out, err = predict(*BALTIC)
    assert code == 0
    for words in ("20 rows in 5 independent groups", "18.8 cm", "95% interval", "exchangeable"):
        assert words in out
    assert "sampling error" in err


def test_json_has_the_quantiles_that_python_gives(predict):
    _, out, _ = predict(*BALTIC, "--json")
    prior = mp.Registry().model("herring-lm", where={"sea": "Baltic"}).fit().predict_prior()
    assert json.loads(out)["studies"] == 20
    assert quantiles(out) == pytest.approx(prior.ppf([0.025, 0.5, 0.975]))


def test_a_number_after_at_names_the_known_group(predict):
    formula = "est(y, se) ~ 1 + (1|district)"
    _, out, _ = predict("studies.csv", "--formula", formula, "--at", "district=11", "--json")
    fit = mp.Model(formula, mp.read_studies("studies.csv")).fit()
    assert quantiles(out) == pytest.approx(
        fit.predict_prior({"district": 11}).ppf([0.025, 0.5, 0.975])
    )
    assert quantiles(out)[1] < fit.predict_prior().median() - 0.3


def test_priors_and_saving(predict):
    options = ["--formula", "est(y, se) ~ 1", "--where", "district=11", "--prior", "tau=2"]
    assert predict("studies.csv", *options, "--save", "prior.json")[0] == 0
    prior = mp.Prior.load("prior.json")
    assert (prior.mean(), prior.std()) == pytest.approx((15.5, (4 + 5 / 2) ** 0.5))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hering-lm"], "herring-lm"),
        (["herring-lm", "--where", "sea=Baltik"], "Baltic"),
        (["herring-lm", "--where", "sea"], "NAME=VALUE"),
        (["herring-lm", "--prior", "Intercpt=Flat"], "Intercept"),
        (["herring-lm", "--at", "series=nowhere"], "nowhere"),
        (["herring-lm", "--as", "fortran"], "stan"),
        (["herring-lm", "--save", "no/such/folder/prior.json"], "prior.json"),
        (["missing.csv", "--formula", "y ~ 1"], "missing.csv"),
        (["studies.csv"], "--formula"),
        (["studies.csv", "--formula", "est(y, sd) ~ 1"], "'sd'"),
        (["studies.csv", "--formula", "y ~ (1|"], "formula"),
        (["studies.csv", "--formula", "y ~ 1", "--save", "studies.csv"], "is not a saved prior"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(predict, arguments, cause):
    code, out, err = predict(*arguments)
    assert (code, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["predict", *BALTIC], {"bambi", "pymc", "matplotlib", "scipy.stats", "xarray"}),
        (["predict", "spondylitis-placebo", "--as", "rbest"], {"bambi", "pymc"}),
        (["--help"], {"numpy", "pandas"}),
    ],
)
def test_commands_import_only_what_they_need(arguments, unwanted):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    code += "from metaprior.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    imported = set(done.stdout.splitlines()[-1].split())
    assert "metaprior.cli" in imported
    assert not unwanted & imported
