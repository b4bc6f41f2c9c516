"""The saved-version files stand for those that users hold: never write them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from metaprior.priors.replay import replay
from metaprior.priors.storage import prior_from_dict, prior_to_dict

HERE = Path(__file__).parent
LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
STUDIES = pd.DataFrame(
    {
        "study": list("abcdef"),
        "events": [3, 9, 6, 14, 11, 20],
        "n": [40, 55, 30, 60, 45, 70],
        "year": [2001, 2004, 2007, 2010, 2013, 2016],
        "lm": [15.0, 16, 18, 24, 13, 19],
    }
)


def assert_follows(saved, data, priors=None, at=None):
    model = mp.Model(saved.sources.formula, data, priors=priors or dict(saved.sources.priors))
    again = replay(model.fit().predict_prior(at), saved.sources.steps)
    assert again.ppf(LEVELS) == pytest.approx(saved.ppf(LEVELS), rel=1e-4)
    assert again.link == saved.link
    return again


def as_format_1(prior, **sources):
    fields = prior_to_dict(prior)
    del fields["link_given"], fields["sources"]["held"], fields["sources"]["first_format"]
    fields["sources"] |= sources
    return prior_from_dict(fields, mp.Prior)


def test_a_file_of_format_1_opens_whole():
    saved = mp.Prior.load(HERE / "saved-version-1.json")
    data = pd.DataFrame({"study": list("abc"), "lm": [15.0, 16, 18], "se": 1.0})
    again = assert_follows(saved, data)
    assert saved.ppf(LEVELS) == pytest.approx(again.ppf(LEVELS), rel=1e-5)
    assert (saved.units, saved.link, saved.sources.studies) == ("cm", "log", ("a", "b", "c"))
    assert saved.sources.data_hash == again.sources.data_hash
    assert saved.std() == np.inf


def test_errors_on_the_link_scale_and_a_narrow_vague_part_are_repeated():
    assert_follows(mp.Prior.load(HERE / "saved-version-1-errors.json"), STUDIES)


def test_a_default_intercept_for_counts_was_at_the_moderators_means():
    saved = mp.Prior.load(HERE / "saved-version-1-counts.json")
    assert saved.sources.default_priors == ("centred Intercept", "year", "tau")
    priors, mean = dict(saved.sources.priors), STUDIES["year"].mean()
    priors["Intercept"] = priors.pop("centred Intercept")
    assert_follows(
        saved, STUDIES.assign(year=STUDIES["year"] - mean), priors, {"year": 2018 - mean}
    )


def test_a_file_of_format_2_opens_whole():
    saved = mp.Prior.load(HERE / "saved-version-2.json")
    again = assert_follows(saved, STUDIES)
    assert saved.sources.held == pytest.approx(again.sources.held, rel=1e-4)
    assert (saved.sources.first_format, saved.link_given) == (2, True)


def test_a_file_of_format_3_with_a_tree_follows_from_it():
    saved = mp.Prior.load(HERE / "saved-version-3-tree.json")
    studies = pd.DataFrame({"y": [0.1, 0.3, 1.4], "species": list("ABC")})
    model = mp.Model(
        saved.sources.formula, studies, dict(saved.sources.priors), tree=saved.sources.tree
    )
    again = model.fit().predict_prior(dict(saved.sources.at))
    assert (again.sources.given, again.sources.data_hash) == (
        saved.sources.given,
        saved.sources.data_hash,
    )
    assert again.interval() == pytest.approx(saved.interval())


def test_a_file_of_format_3_opens_whole():
    saved = mp.Prior.load(HERE / "saved-version-3.json")
    again = assert_follows(saved, STUDIES)
    assert saved.sources.held == again.sources.held == 310
    assert (saved.sources.first_format, saved.observation_unit) == (3, "exposure")


@pytest.mark.parametrize(
    ("name", "unit"),
    [("1", None), ("1-counts", "patients"), ("2", "patients"), ("2-rate", "exposure")],
)
def test_an_old_file_gets_its_unit_from_its_formula_and_keeps_it(name, unit, tmp_path):
    old = mp.Prior.load(HERE / f"saved-version-{name}.json")
    old.save(tmp_path / "again.json")
    again = mp.Prior.load(tmp_path / "again.json")
    assert old.observation_unit == again.observation_unit == unit
    assert again.sources == old.sources


def test_a_rate_of_format_2_is_worth_what_it_was():
    saved = mp.Prior.load(HERE / "saved-version-2-rate.json")
    assert_follows(saved, STUDIES)
    assert repr(saved.effective_sample_size()) == "60.6 units of exposure (ELIR, rate scale)"


def test_in_format_3_the_formula_does_not_decide_the_unit():
    fields = json.loads((HERE / "saved-version-3.json").read_text())
    assert prior_from_dict(fields | {"observation_unit": None}, mp.Prior).observation_unit is None
    with pytest.raises(mp.MetapriorError, match="not 'fish'"):
        prior_from_dict(fields | {"observation_unit": "fish"}, mp.Prior)


@pytest.mark.parametrize("file", sorted(HERE.glob("saved-version-1*.json")), ids=lambda f: f.name)
def test_migration_keeps_the_numbers_and_happens_once(file, tmp_path):
    migrated = mp.Prior.load(file)
    migrated.save(tmp_path / "again.json")
    old, new = (json.loads(path.read_text()) for path in (file, tmp_path / "again.json"))
    assert new["version"] == 3
    assert all(new[key] == old[key] for key in set(old) - {"version", "metaprior", "sources"})
    assert mp.Prior.load(tmp_path / "again.json").sources == migrated.sources
    assert migrated.robustify(sigma=0.1).sources.first_format == 1


@pytest.mark.parametrize(
    ("formula", "keys", "defaults", "centred"),
    [
        ("rate(e, t) ~ tau_x", ["Intercept", "tau_x", "tau"], ["Intercept"], True),
        ("prop(e, n) ~ sex", ["Intercept", "sex[m]", "tau"], ["Intercept"], True),
        ("p(e, n) ~ 1 + (1|lab)", ["Intercept", "tau_lab", "tau"], ["Intercept"], False),
        ("p(e, n) ~ x", ["Intercept", "x", "tau"], ["x", "tau"], False),
        ("est(p, se) ~ x", ["Intercept", "x", "tau"], ["Intercept"], False),
    ],
)
def test_only_a_default_intercept_of_counts_with_slopes_is_renamed(
    formula, keys, defaults, centred
):
    priors = [(key, "Normal(0, 1)") for key in keys]
    old = as_format_1(
        mp.Prior("Beta(2, 8)"), formula=formula, priors=priors, default_priors=defaults
    )
    assert old.sources.priors[0][0] == ("centred Intercept" if centred else "Intercept")


@pytest.mark.parametrize(
    ("written", "step", "median"),
    [
        ("Beta(2, 8)", "update(estimate=0.001, se=0.05)", 0.179),
        ("Uniform(0, 10)", "update(estimate=0.5, se=2)", 4.64),
        ("Normal(0, 1)", "update(estimate=3, se=1)", 1.5),
    ],
)
def test_an_inferred_link_carried_the_error_too(written, step, median):
    old = as_format_1(mp.Prior(written), steps=[step])
    assert replay(mp.Prior(written), old.sources.steps).median() == pytest.approx(median, rel=3e-3)
    assert not old.link_given
