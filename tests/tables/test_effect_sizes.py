import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metaprior.common.errors import MetapriorError
from metaprior.model import Model
from metaprior.tables.effect_sizes import MEASURES, effect_sizes
from metaprior.user_registry import Registry

# From escalc in metafor 3.8-1. Each entry names the source of its inputs.
ESCALC = json.loads((Path(__file__).parent / "escalc.json").read_text())
COUNTS = pd.DataFrame(
    {"study": ["a", "b"], "events1": [0, 5], "n1": 20, "events2": [3, 9], "n2": 25}
)


@pytest.mark.parametrize("measure", MEASURES, ids=lambda measure: measure.name)
def test_agrees_with_metafor(measure):
    case = ESCALC[measure.abbreviation]
    table = pd.DataFrame(case["inputs"])
    result = effect_sizes(measure.abbreviation, table)
    np.testing.assert_allclose(result["y"], case["yi"], rtol=1e-10)
    np.testing.assert_allclose(result["se"] ** 2, case["vi"], rtol=1e-10)
    readable = table.set_axis(measure.inputs, axis=1)
    assert effect_sizes(measure.name, readable)[["y", "se"]].equals(result[["y", "se"]])
    assert list(result) == [*table, "y", "se"] and "y" not in table


def test_every_reference_measure_is_there():
    assert {measure.abbreviation for measure in MEASURES} == set(ESCALC)


def test_the_bundled_risk_ratios_follow_from_their_counts():
    bcg = Registry().studies("bcg")
    result = effect_sizes(
        "Log risk ratio",
        bcg.drop(columns="se"),
        events1="events_vaccinated",
        n1="n_vaccinated",
        ci="events_control",
        n2i="N_control",
    )
    np.testing.assert_allclose(result[["y", "se"]], bcg[["log_rr", "se"]], rtol=1e-12)
    prior = Model("est(y, se) ~ 1", result).fit().predict_prior()
    assert prior.median() == pytest.approx(Registry().model("bcg").fit().predict_prior().median())


def test_non_events_and_constants_stand_in_for_sizes():
    cells = COUNTS.drop(columns=["n1", "n2"]).assign(rest=[20, 15])
    result = effect_sizes("OR", cells, bi="rest", n2=25)
    assert result["y"].equals(effect_sizes("OR", COUNTS)["y"])
    assert "row 1 (a)" in result.attrs["notes"][0]


def test_a_missing_sd_keeps_the_row_with_no_error():
    result = effect_sizes("mean", pd.DataFrame({"mean": [3, 4], "sd": ["NR", "2"], "n": 4}))
    np.testing.assert_array_equal(result[["y", "se"]], [[3, np.nan], [4, 1]])


@pytest.mark.parametrize(
    ("measure", "table", "inputs", "message"),
    [
        ("log_risk_rato", COUNTS, {}, "Did you mean 'log_risk_ratio'"),
        ("RR", COUNTS, {"n1": 4}, r"events1 is 5 in row 2 \(b\).*no more than"),
        ("RR", COUNTS, {"events1": 0.25}, "whole number"),
        ("RR", COUNTS, {"sd1": "n1"}, "not 'sd1'"),
        ("RR", COUNTS, {"n1": "n1", "bi": "n1"}, "once"),
        ("RR", COUNTS.assign(SE=1), {}, "already has a column 'se'"),
        ("IRR", COUNTS, {}, "which column is exposure1"),
        ("MNLN", COUNTS, {"mean": "events1", "sd": 1, "n": 9}, "above 0"),
        ("ZCOR", COUNTS, {"r": 1, "n": 9}, "between -1 and 1"),
        ("ZCOR", COUNTS, {"r": 0.5, "n": 3}, "at least 4"),
    ],
)
def test_bad_input_is_named(measure, table, inputs, message):
    with pytest.raises(MetapriorError, match=message):
        effect_sizes(measure, table, **inputs)
