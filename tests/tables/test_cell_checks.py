import numpy as np
import pandas as pd
import pytest

from metaprior import MetapriorError
from metaprior.tables.cell_checks import Cells, filled_levels, refuse_rows
from metaprior.tables.roles import other_kind_of_error

TABLE = pd.DataFrame({"study": ["A", "B", "C"], "x": [2, None, -0.5], "site": ["n", "N ", None]})


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda x: x.filled(), r"'x' is blank in row 2 \(B\)\. Fill it in"),
        (lambda x: x.positive("an SD"), r"'x' is -0.5 in row 3 \(C\), but an SD must be above 0"),
        (lambda x: x.whole("a count"), r"row 3 \(C\), but a count must be a whole number"),
        (lambda x: x.between(-1, 2, "no"), r"'x' is 2 in row 1 \(A\), but no\.$"),
    ],
)
def test_a_check_names_the_row(check, message):
    with pytest.raises(MetapriorError, match=message):
        check(Cells.of(TABLE, "x"))


def test_blanks_pass_and_computed_counts_are_rounded():
    cells = Cells(TABLE, "share * n", np.array([0.1 * 30 + 1e-12, np.nan, 0]))
    np.testing.assert_array_equal(cells.finite().whole("a count"), [3, np.nan, 0])


def test_labels_must_be_filled():
    assert filled_levels(TABLE[:2], "site")[1] == ["n"]
    with pytest.raises(MetapriorError, match="'site' is blank in row 3"):
        filled_levels(TABLE, "site")


def test_any_fault_is_placed():
    with pytest.raises(MetapriorError, match=r"^x is odd in row 1 \(A\)\.$"):
        refuse_rows(TABLE, np.array([True, False, False]), "x is odd")


def test_a_name_may_suggest_another_kind_of_error():
    found = [other_kind_of_error(name, "se") for name in ("sd1", "y_var", "se", "sd_error", "u")]
    assert found == ["sd", "var", None, None, None]
