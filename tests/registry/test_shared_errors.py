"""Collections whose own formula has `within=` or `control=`."""

import pandas as pd
import pytest

import metaprior as mp

ROWS = pd.DataFrame(
    {"id": list("abcd"), "y": [4.0, 5, 7, 9], "se": 2.0, "paper": list("ppqr"), "r": 0.5, "s": 1.0}
)
WITHIN = "est(y, se, within=paper, rho=r) ~ 1"
CONTROL = "est(y, se, control=paper, control_se=s) ~ 1"


def test_labels_are_text_and_rho_is_a_number(registry):
    registry.add("gain", ROWS, formula=WITHIN)
    assert registry.model("gain").spec.independent_units.tolist() == [0, 0, 1, 2]
    with pytest.raises(mp.MetapriorError, match="high"):
        registry.add("gain", ROWS[:1].assign(id="e", r="high"))


def test_a_new_row_has_to_fit_with_the_rows_of_its_study(registry):
    registry.add("gain", ROWS, formula=WITHIN)
    with pytest.raises(mp.MetapriorError, match="differs from the rest of its paper"):
        registry.add("gain", ROWS[:1].assign(id="e", y=6.0, r=0.8))
    assert registry.head("gain").number == 1


def test_a_double_entry_is_seen_under_another_label(registry):
    registry.add("gain", ROWS, formula=WITHIN)
    assert list(registry.add("gain", ROWS[:1].assign(id="e", paper="z")).look_alikes) == [
        ("e", "a")
    ]


@pytest.mark.parametrize("formula", [WITHIN, CONTROL])
def test_a_controls_error_is_converted_but_rho_is_not(registry, formula):
    registry.add("gain", ROWS, formula=formula, units="cm")
    before = registry.model("gain").fit().predict_prior()
    converted = ROWS.assign(y=ROWS["y"] * 10, se=20.0)
    if formula == CONTROL:
        with pytest.raises(mp.MetapriorError, match=r"control_se=s.*not changed in step"):
            registry.update("gain", converted, units="mm")
        converted["s"] = 10.0
    registry.update("gain", converted, units="mm")
    after = registry.model("gain").fit().predict_prior()
    assert after.ppf(0.975) == pytest.approx(10 * before.ppf(0.975), rel=1e-3)
