"""`metaprior predict`, as a user runs it."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import metaprior as mp
from metaprior.cli import main

PROGRAMS = Path(__file__).parents[1] / "tables" / "programs"
READERS = {"frictionless", "pyreadstat", "rdata"}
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
        (["herring-lm", "--sep", ";"], "for a file"),
        (["herring-lm", "--save", "out", "--report", "out"], "both name"),
        (["studies.csv", "--header", "top"], "--header"),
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
        (["predict", "herring-lm"], READERS),
        (["predict", str(PROGRAMS / "spaces.txt"), "--formula", "yi ~ 1"], READERS),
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


def test_options_for_reading_reach_the_file(predict, tmp_path):
    text = "a:b:c\nstudy:y:se\nŁ:15,5:1\nB:16:-9\nOurs:16:3\nC:18:2\n"
    (tmp_path / "odd.txt").write_text(text, encoding="cp1250")
    options = "--header 2 --sep : --encoding cp1250 --decimal , --missing se=-9 --columns A:C"
    arguments = ["odd.txt", *options.split(), "--pooled", "5", "--formula", "est(y, se) ~ 1"]
    code, out, _ = predict(*arguments, "--json")
    table = {"y": [15.5, 16, 18], "se": [1, None, 2]}
    expected = mp.Model("est(y, se) ~ 1", table).fit().predict_prior().ppf([0.025, 0.5, 0.975])
    assert (code, quantiles(out)) == (0, pytest.approx(expected))


def test_what_was_left_out_is_said_once(predict):
    _, _, err = predict(str(PROGRAMS / "model-row.csv"), "--formula", "est(y, se) ~ 1")
    assert err.count("Left out row 5 (RE Model)") == 1


def test_the_way_out_of_a_blank_works(predict):
    arguments = [str(PROGRAMS / "missing-code.csv"), "--missing", "-999", "--formula", "age ~ 1"]
    assert "--where 'age!='" in predict(*arguments)[2]
    assert json.loads(predict(*arguments, "--where", "age!=", "--json")[1])["studies"] == 4


@pytest.mark.parametrize(
    ("content", "formula"),
    [
        ("studies.rds", "est(yi, sei) ~ 1"),
        ("subtotals.csv", "p(Events, Total) ~ 1"),
        ("ratio-intervals.csv", "log(est(rr, lower=lo, upper=hi)) ~ 1"),
        ("ratio-with-log-se.csv", "log(est(hr, se * hr)) ~ 1"),
        ("revman.csv", "log(est(`Effect Estimate`, lower=`CI Start`, upper=`CI End`)) ~ 1"),
        ("two-header-rows-short.csv", "est(`Length Mean`, `Length SE`) ~ 1"),
        ("study,yi,vi\nA,1,.1\nA,2,.2\nB,2,.1\nC,4,.3\n", "est(yi, var=vi) ~ 1 + (1|study)"),
        ("studlab,TE,seTE\nA,1,.1\nB,2,.2\n", "est(TE, seTE) ~ 1"),
        ("_ES,_seES\n1,.1\n2,.2\n", "est(`_ES`, `_seES`) ~ 1"),
        ("year,lm,sd,n\n2001,14,2,9\n2003,17,3,20\n", "est(lm, sd=sd, n=n) ~ 1"),
        ("deaths,person years\n3,100\n9,250\n", "rate(deaths, `person years`) ~ 1"),
        ("it's $(ls),SE\n1,.1\n2,.2\n", "est(`it's $(ls)`, SE) ~ 1"),
    ],
)
def test_with_no_formula_a_command_is_ready_to_paste(predict, tmp_path, content, formula):
    bytes_ = content.encode() if "\n" in content else (PROGRAMS / content).read_bytes()
    (tmp_path / "my file's.csv").write_bytes(bytes_)
    code, out, err = predict("my file's.csv", "--missing", "-999", "--json")
    assert (code, out) == (2, "")
    assert all(f"  {name}" in err for name in mp.read_studies("my file's.csv"))
    words = shlex.split(next(line for line in err.splitlines() if "metaprior predict" in line))
    assert "-999" in words
    code, out, _ = predict(*words[2:])
    assert (code, json.loads(out)["formula"]) == (0, formula)


def test_names_that_suggest_nothing(predict, tmp_path):
    (tmp_path / "odd.csv").write_text("a,b\n1,5\n2,7\n")
    assert "suggest no formula" in predict("odd.csv")[2]


@pytest.mark.parametrize("flag", ["--save", "--report"])
def test_no_output_replaces_a_registry_or_an_input(predict, tmp_path, flag):
    mp.Registry("r.sqlite").add("mine", "studies.csv", formula="est(y, se) ~ 1")
    (tmp_path / "link.json").symlink_to("r.sqlite")
    before = {name: (tmp_path / name).read_bytes() for name in ("r.sqlite", "studies.csv")}
    for target in (*before, "link.json"):
        code, out, err = predict("mine", "--registry", "r.sqlite", flag, target)
        assert (code, out) == (2, "")
        assert f"Cannot write {target}" in err
    assert before == {name: (tmp_path / name).read_bytes() for name in before}


@pytest.mark.parametrize("name", ["~$book.xlsx", "x" * 300])
def test_an_odd_file_name_gets_a_message(predict, name):
    code, _, err = predict(name, "--formula", "y ~ 1")
    assert code == 2 and err.startswith("Error: ")


@pytest.mark.parametrize("form", [(), ("--as", "stan")])
def test_a_note_on_the_file_is_printed_once(predict, form):
    _, out, err = predict(str(PROGRAMS / "model-row.csv"), "--formula", "est(y, se) ~ 1", *form)
    assert (out + err).count("RE Model") == 1
    assert len(set(err.splitlines())) == len(err.splitlines())
