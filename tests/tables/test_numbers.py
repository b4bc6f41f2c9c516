import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metaprior.common.errors import MetapriorError
from metaprior.tables.numbers import numbers_in
from metaprior.tables.select import select
from metaprior.tables.units import stated_units

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["−1.5", " 2 ", "1e−3", "+.5"], [-1.5, 2, 0.001, 0.5]),
        (["14,2", "1.355", "1 234,5"], [14.2, 1355, 1234.5]),
        (["14.2", "1,355", "1'234.5", "1,234,567"], [14.2, 1355, 1234.5, 1234567]),
        (["0,125", "1,355"], [0.125, 1.355]),
        (["1.355", "NR", "--", None], [1.355, NAN, NAN, NAN]),
        (["14.2", "15,1"], [14.2, 15.1]),
        ([1, "２.５", None], [1, 2.5, NAN]),
        (pd.array([1, None], dtype="Int64"), [1, NAN]),
        (pd.Categorical(["1.5", "2"]), [1.5, 2]),
    ],
)
def test_numbers_as_typed(cells, values):
    np.testing.assert_array_equal(numbers_in(pd.DataFrame({"Lm ": cells}), "lm"), values)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("13.6 ± 0.35", "two columns"),
        ("14–17", "range"),
        ("12%", "percentage"),
        ("<0.05", "bound"),
        ("14.2 cm", "units"),
        ("10²", "not a number"),
        ("1_000", "not a number"),
        ("#DIV/0!", "formula"),
        (pd.Timestamp("2020-05-01"), "date"),
        ("1,355", "ambiguous"),
        ("1e999", "infinite"),
        (np.inf, "infinite"),
    ],
)
def test_a_bad_cell_is_named(cell, cause):
    table = pd.DataFrame({"study": ["A", "B"], "lm": [12, cell]})
    with pytest.raises(MetapriorError, match=rf"'lm' has .* in row 2 \(B\).*{cause}"):
        numbers_in(table, "lm")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_written_floats_come_back_exactly(values, mark):
    cells = [repr(value).replace(".", mark).replace("-", "−") for value in [0.5, *values]]
    assert numbers_in(pd.DataFrame({"x": cells}), "x").tolist() == [0.5, *values]


TABLE = pd.DataFrame({"id": list("abcd"), "Sex": ["F", "f ", "m", None], "area": [11, 11, 12.5, 3]})


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({"sex": "F"}, "ab"),
        ({"sex": ["f", "M"], "area": "11.0"}, "ab"),
        ({"area": ["12,5", 3]}, "cd"),
        ({"id!": "B"}, "acd"),
        ({"sex": ""}, "d"),
        (None, "abcd"),
    ],
)
def test_select(where, ids):
    assert "".join(select(TABLE, where)["id"]) == ids


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"aera": 11}, "Did you mean 'area'"),
        ({"sex": ["f", "x"]}, "No row has Sex=x"),
        ({"id!": "z"}, "No row has id=z"),
        ({"sex": "m", "area": 11}, "No row has Sex=m and area=11"),
    ],
)
def test_an_empty_selection_is_an_error(where, message):
    with pytest.raises(MetapriorError, match=message):
        select(TABLE, where)


def test_units_in_a_column():
    assert stated_units(pd.DataFrame({"lm_unit": ["cm", "CM", None]}), "lm") == "cm"
    assert stated_units(pd.DataFrame({"unit": ["north", "south"]}), "lm") is None
    with pytest.raises(MetapriorError, match="'mm' in row 3"):
        stated_units(pd.DataFrame({"Unit": ["cm", "cm", "mm"]}), "lm")
