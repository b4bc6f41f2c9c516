"""A change of units reaches the errors too, or is refused."""

import pandas as pd
import pytest

from metaprior.common.errors import MetapriorError

CM = pd.DataFrame({"id": list("abc"), "lm": [40.5, 44.0, 52.25], "n": [9, 16, 25]})
SE = pd.Series([1.0, 1.4, 2.0])
ERRORS = [
    ("est(lm, e) ~ 1", {"e": SE}, 10),
    ("log(est(lm, e)) ~ 1", {"e": SE}, 10),
    ("est(lm, var=v) ~ 1", {"v": SE**2}, 100),
    ("est(lm, sd=s, n=n) ~ 1", {"s": SE}, 10),
    ("est(lm, lower=a, upper=b) ~ 1", {"a": CM["lm"] - SE, "b": CM["lm"] + SE}, 10),
    ("log(lm) ~ 1", {"SE": SE}, 10),
    (None, {"lm_se": SE}, 10),
    (None, {"vi": SE**2}, 100),
    (None, {"ci_lower": CM["lm"] - SE}, 10),
]


@pytest.mark.parametrize(("formula", "errors", "factor"), ERRORS)
def test_errors_change_with_the_values(registry, formula, errors, factor):
    registry.add("x", CM.assign(**errors), units="cm", formula=formula, column="lm")
    values = CM.assign(lm=CM["lm"] * 10)
    whole = values.assign(**{name: cells * factor for name, cells in errors.items()})
    all_but_one = pd.concat([whole[:2], values.assign(**errors)[2:]])
    for table in (values, values.assign(**errors), all_but_one):
        with pytest.raises(MetapriorError, match=r"not changed|within its interval"):
            registry.update("x", table, units="mm")
    assert registry.update("x", whole, units="mm").revision == 2


def test_a_variance_takes_the_factor_squared(registry):
    registry.add("x", CM.assign(v=SE), units="cm", formula="est(lm, var=v) ~ 1")
    with pytest.raises(MetapriorError, match="10 times as large"):
        registry.update("x", CM.assign(lm=CM["lm"] * 10, v=SE * 10), units="mm")


def test_a_value_that_was_missed(stocked, cod):
    with pytest.raises(MetapriorError, match=r"'lm' has not changed in row 2 \(b\)"):
        stocked.update("cod", cod.assign(lm=[405, 44, 522.5], se=cod["se"] * 10), units="mm")


def test_an_error_in_the_formula_changes_too(registry):
    registry.add("x", CM, units="cm", formula="est(lm, 1) ~ 1")
    values = CM.assign(lm=CM["lm"] * 10)
    with pytest.raises(MetapriorError, match="in the formula"):
        registry.update("x", values, units="mm")
    assert registry.update("x", values, units="mm", formula="est(lm, 10) ~ 1")


@pytest.mark.parametrize(
    ("formula", "lm", "e"),
    [
        ("est(lm, e * lm / 100) ~ 1", CM["lm"] * 10, SE),
        ("est(lm, e) ~ 1", CM["lm"] + 273.15, SE),
        ("est(lm, e) ~ 1", CM["lm"] * 1.8 + 32, SE * 1.8),
        ("est(lm, e) ~ 1", (CM["lm"] / 2.54).round(1), (SE / 2.54).round(1)),
        ("est(lm, e) ~ 1", CM["lm"], SE),
    ],
    ids=["a relative error", "a shift", "a shift and a factor", "rounded", "only the label"],
)
def test_conversions_that_are_right(registry, formula, lm, e):
    registry.add("x", CM.assign(e=SE), units="old", formula=formula)
    assert registry.update("x", CM.assign(lm=lm, e=e), units="new")


def test_a_retracted_study_does_not_return_in_the_old_units(stocked, cod):
    millimetres = cod.assign(lm=cod["lm"] * 10, se=cod["se"] * 10)
    stocked.retract("cod", "a")
    stocked.update("cod", millimetres[1:], units="mm")
    with pytest.raises(MetapriorError, match="while it was in cm"):
        stocked.update("cod", {"id": ["a"]}, units="mm")
    with pytest.raises(MetapriorError, match="'se'"):
        stocked.update("cod", {"id": ["a"], "lm": [405]})
    assert stocked.update("cod", millimetres[:1]).added == ("a",)
