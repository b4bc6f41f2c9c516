"""Units, and the scale that reported errors are on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metaprior as mp
from metaprior.common.errors import MetapriorError
from metaprior.tables.units import stated_units

PROGRAMS = Path(__file__).parent / "programs"


def notes(formula, table):
    return " ".join(mp.Model(formula, table).spec.response.notes)


def test_given_units_overrule_the_column():
    table = mp.read_studies(PROGRAMS / "effects-with-units.csv")
    with pytest.raises(MetapriorError, match=r"different units.*overrule the column with units="):
        mp.Model("est(yi, sei) ~ 1", table)
    for rows in (table, table.assign(units="Nm")):
        assert mp.Model("est(yi, sei) ~ 1", rows, units="log ratio").provenance.units == "log ratio"
    mp.Registry().add("effects", table, formula="est(yi, sei) ~ 1", units="log ratio")
    assert mp.Registry().model("effects").provenance.units == "log ratio"
    # A label converts nothing.
    with pytest.raises(MetapriorError, match="in cm, not mm"):
        mp.Model("est(yi, sei) ~ 1", table.assign(units="cm"), units="mm")


@pytest.mark.parametrize("name", ["SMD", "lnRR", "log_or", "Hedges' g", "Odds ratio", "hr"])
def test_a_ratio_or_a_standardised_difference_has_no_units(name):
    table = mp.read_studies(PROGRAMS / "effects-with-units.csv").rename(columns={"yi": name})
    assert stated_units(table, name) is None


def test_a_heart_rate_has_units():
    assert stated_units(pd.DataFrame({"hr": [60, 72], "units": "bpm"}), "hr") == "bpm"


@pytest.mark.parametrize("measure", ["ROM", "SMD", "CVR"])
def test_computed_effects_lose_the_units_of_their_means(measure, tmp_path):
    means = mp.read_studies(PROGRAMS / "means-with-units.csv")
    for table in (means, means.assign(units="Nm")):
        effects = mp.effect_sizes(measure, table)
        effects.to_csv(tmp_path / "effects.csv")
        for kept in (effects, effects[1:], mp.read_studies(tmp_path / "effects.csv")):
            assert mp.Model("est(y, se) ~ 1", kept).provenance.units is None
    mp.Registry().add("effects", mp.effect_sizes(measure, means), formula="est(y, se) ~ 1")
    assert mp.Registry().model("effects").provenance.units is None


def test_differences_and_logs_keep_their_units():
    means = mp.read_studies(PROGRAMS / "means-with-units.csv")
    with pytest.raises(MetapriorError, match="different units"):
        mp.Model("est(y, se) ~ 1", mp.effect_sizes("MD", means))
    arm = {"mean": "mean1", "sd": "sd1", "n": "n1"}
    with pytest.raises(MetapriorError, match="different units"):
        mp.Model("est(y, se) ~ 1", mp.effect_sizes("MNLN", means, **arm))
    logs = mp.effect_sizes("MNLN", means.assign(units="Nm"), **arm)
    assert stated_units(logs, "y") == "log(Nm)"


def test_intervals_that_are_symmetric_only_in_logs():
    table = mp.read_studies(PROGRAMS / "ratio-intervals.csv")
    with pytest.raises(MetapriorError, match=r"symmetric on the log scale.*log\(est"):
        mp.Model("est(rr, lower=lo, upper=hi) ~ 1", table)
    assert not notes("log(est(rr, lower=lo, upper=hi)) ~ 1", table)


def test_a_lopsided_interval_is_named():
    table = mp.read_studies(PROGRAMS / "lopsided-interval.csv")
    assert "in row 4 (D), and" in notes("log(est(hr, lower=lo, upper=hi)) ~ 1", table)
    assert "symmetric, except in row 4 (D)" in notes("est(hr, lower=lo, upper=hi) ~ 1", table)


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounding_is_not_taken_for_skew(decimals):
    rng = np.random.default_rng(decimals)
    for _ in range(10):
        centre, arm = rng.normal(0.7, 0.3, 5), rng.uniform(0.5, 1, 5)
        ends = pd.DataFrame({"y": centre, "a": centre - arm, "b": centre + arm})
        assert not notes("est(y, lower=a, upper=b) ~ 1", (ends + 2).round(decimals))
        ratios = np.exp(ends).round(decimals)
        assert not notes("log(est(y, lower=a, upper=b)) ~ 1", ratios)
        with pytest.raises(MetapriorError, match="symmetric on the log scale"):
            mp.Model("est(y, lower=a, upper=b) ~ 1", ratios)


def test_a_ratio_with_the_error_of_its_log():
    table = mp.read_studies(PROGRAMS / "ratio-with-log-se.csv")
    advised = "log(est(`hr`, `se` * `hr`))"
    assert advised in notes("est(hr, se) ~ 1", table)
    assert advised in notes("log(est(hr, se)) ~ 1", table)
    response = mp.Model(f"{advised} ~ 1", table).spec.response
    np.testing.assert_allclose(response.variance, table["se"] ** 2)
    assert not response.notes


@pytest.mark.parametrize("column", [["cm", "mm", "cm"], ["millimetres"] * 3])
def test_given_units_do_not_pass_mm_off_as_cm(column):
    table = pd.DataFrame({"id": list("abc"), "y": [15, 160, 18], "se": 1.0, "units": column})
    with pytest.raises(MetapriorError, match=r"[Cc]onvert"):
        mp.Model("est(y, se) ~ 1", table, units="cm")
    with pytest.raises(MetapriorError, match=r"[Cc]onvert"):
        mp.Registry().add("lengths", table, formula="est(y, se) ~ 1", units="cm")
    for units in ("%", "SMD"):
        assert mp.Model("est(y, se) ~ 1", table, units=units).provenance.units == units
