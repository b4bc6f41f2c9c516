import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from typer.testing import CliRunner

import metaprior as mp
from metaprior.cli import app
from metaprior.report import wording

LABELS = ["<script>alert(1)</script>", "$x_$", "Åland", "{{ 7 * 7 }}", "東京", "</svg><b>"]
TABLE = {
    "id": LABELS,
    "y": [1, 2, 3, 2.5, 1.2, 30],
    "se": [0.3, 0.4, 0.3, 0.5, 0.2, 0.3],
    "citation": [f'Paper "{row}" <i>& co' for row in range(6)],
}


@pytest.fixture(scope="module")
def fit():
    return mp.Model("est(y, se) ~ 1", TABLE, units="<u>").fit()


@pytest.fixture(scope="module")
def report(fit, tmp_path_factory):
    return fit.report(tmp_path_factory.mktemp("report") / "report.html")


def text_of(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


def test_sections_in_order(fit, report):
    html = report.read_text(encoding="utf-8")
    sections = re.findall(r'<section id="(\w+)"', html)
    assert sections == ["prior", "plots", "checks", "studies", "code", "methods"]
    assert html.count("<svg") == 6
    for expected in (
        str(fit.check().findings[0]),
        fit.sensitivity().verdict,
        fit.predict_prior().export("stan"),
        fit.predict_prior().export("jags"),
        *TABLE["citation"],
    ):
        assert expected in text_of(html)


def test_labels_appear_as_typed_and_nothing_is_fetched(report):
    html = report.read_text(encoding="utf-8")
    forest, table = re.findall(r"<svg.*?</svg>", html, re.S)[1], html.split('id="studies"')[1]
    assert all(label in text_of(part) for label in LABELS for part in (forest, table))
    assert not re.search(r"<(script|u|i)\b", html)
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="(.*?)"', html)
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("width", [1280, 360])
def test_chromium_shows_it_with_no_error_and_no_request(report, tmp_path, width):
    # A frame, since Chromium's window cannot be as narrow as a phone.
    frame, log = tmp_path / "frame.html", tmp_path / "net.json"
    frame.write_text(
        f'<iframe src="{report.as_uri()}" width="{width}" onload="const page = this.contentDocument'
        ".documentElement; console.log('overflow', page.scrollWidth - page.clientWidth, 'plots', "
        "page.querySelectorAll('figure > svg').length)\"></iframe>"
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files "
        "--enable-logging=stderr --dump-dom"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/p", f"--log-net-log={log}"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run([*command, frame.as_uri()], capture_output=True, text=True, timeout=90)
    assert re.findall(r'CONSOLE.*?\] "(.*?)"', done.stderr) == ["overflow 0 plots 6"]
    # The browser's own requests have no origin; a file's have the origin "null".
    events = [event.get("params", {}) for event in json.loads(log.read_text())["events"]]
    assert {event["initiator"] for event in events if "initiator" in event} <= {"not an origin"}


@pytest.mark.parametrize("name", ["herring-lm", "spondylitis-placebo"])
def test_the_bambi_code_holds_the_prior(name):
    fit = mp.Registry().model(name).fit()
    prior, names = fit.predict_prior(), {"new_data": fit.model.data}
    exec(wording.code(fit.model.spec, prior)["Bambi"].removesuffix("idata = model.fit()"), names)
    assert names["prior"].interval() == pytest.approx(prior.interval(), rel=0.01)
    assert type(names["model"]).__module__.startswith(("bambi", "metaprior.informed"))


def test_worth_of_a_normal_prior():
    priors = {"tau": 2}
    fit = mp.Model("est(y, 1) ~ 1", {"y": [15, 16, 18]}, priors, units="cm").fit()
    said = fit.model.spec.response.worth(fit.predict_prior())
    assert "standard error of 2.38 cm, or 0.176 times a typical study" in said


def test_one_study(tmp_path):
    path = mp.Model("log(y) ~ 1", {"y": [20]}).fit().report(tmp_path / "one.html")
    text = text_of(path.read_text(encoding="utf-8"))
    assert "Nothing could be checked" in text
    assert not re.search(r"\bnan\b", text)


def test_from_the_command_line(tmp_path):
    path, formula = tmp_path / "bcg.html", "est(log_rr, se) ~ latitude"
    arguments = ["predict", "bcg", "--formula", formula, "--at", "latitude=30", "--report", path]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    text = text_of(path.read_text(encoding="utf-8"))
    assert "in a new study at latitude = 30" in text
    assert "The studies against latitude" in text


@pytest.mark.parametrize(("name", "message"), [("a.csv", ".html"), ("no/a.html", "no folder")])
def test_bad_paths(fit, tmp_path, name, message):
    with pytest.raises(mp.MetapriorError, match=message):
        fit.report(tmp_path / name)


def test_notebook_displays_escape_labels():
    fit = mp.Model("est(y, se) ~ `<u>`", TABLE | {"<u>": [1, 2, 4, 3, 3, 2]}).fit()
    for shown in (fit.model, fit, fit.check(), fit.sensitivity()):
        html = shown._repr_html_()
        assert "&lt;u&gt;" in html
        assert not re.search("<(u|script)>", html)


@pytest.mark.parametrize(
    ("left", "covariance", "expected"),
    [
        ("est(y, se, within=lab, rho=0.5)", None, "est(y, se)"),
        ("log(est(y, se, control=lab, control_se=0.1))", None, "log(est(y, se))"),
        ("est(y)", 0.1 * np.eye(6) + 0.01, "est(y, se)"),
        ("log(y)", 0.1 * np.eye(6) + 0.01, "log(est(y, se))"),
    ],
)
def test_the_code_gives_the_new_study_an_error_of_its_own(left, covariance, expected):
    model = mp.Model(f"{left} ~ 1", TABLE | {"lab": list("aabbcc")}, covariance=covariance)
    code = wording.code(model.spec, model.fit().predict_prior())["Bambi"]
    assert f"'{expected} ~ 1'" in code
    names = {"new_data": mp.Model("y ~ 1", {"y": [2.0, 3], "se": [0.3, 0.2]}).data[:1]}
    exec(code.removesuffix("idata = model.fit()"), names)
    assert "model" in names
