"""`within`, `control` and `covariance=`, as people have them. from_r/write.R wrote the files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import metaprior as mp

FROM_R = Path(__file__).parent / "from_r"
STUDIES = pd.read_csv(FROM_R / "studies.csv").assign(
    se=lambda t: t["vi"] ** 0.5, s=lambda t: t["se"] * np.linspace(0.3, 0.7, 12), n=20, r=0.6
)
FROM_CSV = pd.read_csv(FROM_R / "vcalc.csv", index_col=0)
V = FROM_CSV.to_numpy()
BY_ID = pd.DataFrame(V, STUDIES["id"], STUDIES["id"])
BY_NUMBER = pd.DataFrame(V, range(1, 13), range(1, 13))
METAFOR = pd.read_csv(FROM_R / "rma-mv.csv", index_col=0)
SDS = {"tau": 0.2, "tau_paper": 0.3}
SAME_PAPER = np.equal.outer(*[STUDIES["paper"].to_numpy()] * 2)
SOME, SHUFFLED = [5, 4, 1, 2, 9, 10], [3, 7, 0, 11, 5, 1, 9, 2, 10, 4, 8, 6]


def interval(left, table=STUDIES, **options):
    fit = mp.Model(f"{left} ~ 1 + (1|paper)", table, SDS, **options).fit()
    return np.array(fit.predict_prior().interval(0.95))


def by_hand(y, errors, same_paper=SAME_PAPER):
    weights = np.linalg.inv(errors + 0.2**2 * np.eye(len(y)) + 0.3**2 * same_paper).sum(axis=0)
    sd = np.sqrt(1 / weights.sum() + 0.2**2 + 0.3**2)
    return np.array(stats.norm.interval(0.95, weights @ y / weights.sum(), sd))


def changed(matrix, value, *places):
    matrix = matrix.copy()
    for place in places:
        matrix[place] = value
    return matrix


@pytest.mark.parametrize(
    "left",
    [
        "est(yi, se, within=paper, rho=0.6)",
        "est(yi, var=vi, within=`The paper`, rho=r)",
        "est(yi, sd=se * sqrt(n), n=n, rho=0.6, within=PAPER)",
        "est(yi, lower=yi - 1.959964 * se, upper=yi + 1.959964 * se, within=paper, rho=0.6)",
    ],
)
def test_every_form_of_est_gives_metafors_interval(left):
    table = STUDIES.assign(**{"The paper": STUDIES["paper"].map("Paper {}".format)})
    assert interval(left, table) == pytest.approx(METAFOR.loc["within"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    "matrix",
    [
        V,
        V.tolist(),
        sparse.coo_matrix(V),
        FROM_CSV,
        pd.read_csv(FROM_R / "vcalc.csv"),
        pd.DataFrame(V),
        BY_NUMBER,
        BY_ID.iloc[SHUFFLED, ::-1],
        BY_ID.reset_index(names="label"),
        BY_ID.reset_index(drop=True),
    ],
)
@pytest.mark.parametrize("left", ["est(yi)", "est(yi, var=vi)"])
def test_every_form_of_a_matrix_gives_metafors_interval(left, matrix):
    expected = METAFOR.loc["within"].to_numpy()
    assert interval(left, covariance=matrix) == pytest.approx(expected, abs=1e-6)


def test_a_matrix_may_be_rounded():
    rounded = pd.read_csv(FROM_R / "vcalc-rounded.csv")
    expected = METAFOR.loc["within"].to_numpy()
    assert interval("est(yi, se)", covariance=rounded) == pytest.approx(expected, abs=1e-4)
    small = STUDIES.assign(vi=STUDIES["vi"] / 50)
    found = interval("est(yi, var=vi)", small, covariance=(V / 50).round(4))
    assert found == pytest.approx(by_hand(small["yi"], (V / 50).round(4)), abs=1e-6)


@pytest.mark.parametrize("rows", [SOME, SHUFFLED])
@pytest.mark.parametrize(
    ("left", "matrix", "ids"),
    [
        ("est(yi)", BY_ID, STUDIES["id"]),
        ("est(yi)", BY_NUMBER, range(1, 13)),
        ("est(yi, se)", FROM_CSV, range(1, 13)),
        ("est(yi, se)", FROM_CSV, "none"),
        ("est(yi, se)", BY_NUMBER, "none"),
        ("est(yi, se)", pd.DataFrame(V), "none"),
    ],
)
def test_labels_follow_a_table_that_is_cut_or_sorted(left, matrix, ids, rows):
    table, places = STUDIES.assign(id=ids).iloc[rows], np.ix_(rows, rows)
    expected = by_hand(table["yi"], V[places], SAME_PAPER[places])
    assert interval(left, table, covariance=matrix) == pytest.approx(expected, abs=1e-6)


def test_numbers_that_could_be_read_two_ways_are_not_guessed_at():
    table = STUDIES.drop(columns="id")
    with pytest.raises(mp.MetapriorError, match="unclear which row is which"):
        interval("est(yi)", table.iloc[SHUFFLED], covariance=FROM_CSV)
    with pytest.raises(mp.MetapriorError, match="unclear which row is which"):
        interval("est(yi)", table.iloc[SOME], covariance=BY_NUMBER)
    with pytest.raises(mp.MetapriorError, match="12 rows, but the table has 6"):
        interval("est(yi)", table.iloc[SOME].reset_index(drop=True), covariance=FROM_CSV)
    with pytest.raises(mp.MetapriorError, match="12 rows, but the table has 6"):
        interval("est(yi)", table.iloc[SOME].reset_index(drop=True), covariance=BY_NUMBER)


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("est(yi, se, within=paper, rho=0)", {}),
        ("est(yi, se, within=id, rho=0.6)", {}),
        ("est(yi, se, control=paper, control_se=0)", {}),
        ("est(yi)", {"covariance": STUDIES["vi"].tolist()}),
        ("est(yi)", {"covariance": STUDIES.set_index("id")["vi"][::-1]}),
    ],
)
def test_errors_that_share_nothing_are_independent(left, options):
    assert interval(left, **options) == pytest.approx(interval("est(yi, se)"), abs=1e-6)


def test_a_row_that_shares_nothing_may_have_no_error():
    table = STUDIES.assign(se=STUDIES["se"].mask(STUDIES.index == 0))
    found = interval("est(yi, se, within=paper, rho=0)", table)
    assert found == pytest.approx(interval("est(yi, se)", table), abs=1e-6)
    with pytest.raises(mp.MetapriorError, match="no standard error in row 1"):
        interval("est(yi, se, within=paper, rho=0.5)", table)


def test_a_control_may_be_blank_or_differ_between_its_rows():
    own = STUDIES.index.isin([0, 4])
    table = STUDIES.assign(control=STUDIES["paper"].mask(own), s=STUDIES["s"].mask(own))
    errors = np.outer(*[table["s"].fillna(0)] * 2) * SAME_PAPER
    np.fill_diagonal(errors, table["vi"])
    found = interval("est(yi, se, control=control, control_se=s)", table)
    assert found == pytest.approx(by_hand(table["yi"], errors), abs=1e-6)


def test_under_a_log_every_error_goes_by_the_delta_method():
    table = STUDIES.assign(y=STUDIES["yi"] + 1)
    control = np.outer(table["s"], table["s"]) * SAME_PAPER
    np.fill_diagonal(control, table["vi"])
    for left, natural, given in [
        ("est(y, se, within=paper, rho=0.6)", V, None),
        ("est(y, se, control=paper, control_se=s)", control, None),
        ("est(y, se)", V, V),
        ("y", V, V),
    ]:
        expected = np.exp(by_hand(np.log(table["y"]), natural / np.outer(table["y"], table["y"])))
        assert interval(f"log({left})", table, covariance=given) == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("within=paper, rho=60", "rho is 60, but a correlation lies between"),
        ("within=paper, rho=1", "rho is 1, but"),
        ("within=paper, rho=n", "'n' is 20 in rows 1"),
        ("within=paper, rho=-0.4", r"only above -1 / \(m - 1\)"),
        ("within=paper, rho=se", "'se' differs from the rest of its paper"),
        ("within=paper, rho=gaps", "'gaps' is blank in row 2"),
        ("within=gaps, rho=0.5", "'gaps' is blank in row 2"),
        ("within=papr, rho=0.5", "Did you mean 'paper'"),
        ("within='paper', rho=0.5", "with no quotes"),
        ("within=paper", "within= and rho= go together"),
        ("cluster=paper, rho=0.5", "within=study, rho=0.6"),
        ("control_se=s", "control= and control_se= go together"),
        ("control=paper, control_se=2 * se", "control's error cannot be above its row's"),
        ("control=paper, control_se=se", "'se' is the whole of the error in rows 1"),
        ("control=paper, control_se=-s", "cannot be below 0"),
        ("control=paper, control_se=gaps", "'gaps' is blank in row 2"),
        ("within=paper, rho=0.9, control=species, control_se=s", "Check rho and control_se"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    table = STUDIES.assign(gaps=np.where(STUDIES.index == 1, np.nan, 0.01))
    with pytest.raises(mp.MetapriorError, match=cause):
        interval(f"est(yi, se, {arguments})", table)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (changed(V, 0.01, (0, 1)), "not symmetric: its two entries for row e1 and row e2"),
        (np.tril(V), "Fill in both halves"),
        (changed(V, 1, (0, 1), (1, 0)), "not positive definite among row e1, row e2, row e3"),
        (changed(V, 0, (3, 3)), "its diagonal is 0 for row e4"),
        (changed(V, np.nan, (0, 5)), "blank or infinite for row e1 and row e6"),
        (V[:5, :5], "5 rows, but the table has 12"),
        (V[:5], "shape is 5 by 12"),
        (BY_ID.iloc[:, :5], "it is 12 by 5"),
        (BY_ID.iloc[1:, 1:], "no row labelled e1"),
        (BY_ID.rename(columns={"e1": "x"}), "once as a row and once as a column. See e1, x"),
        (np.sqrt(V), "diagonal is not the square of the formula's error"),
        (np.eye(12), "diagonal is not the square of the formula's error"),
        ([V[:3, :3], V[3:, 3:]], "block_diag"),
        ("vcalc.csv", "read_csv"),
    ],
)
def test_a_bad_matrix_is_named(matrix, cause):
    with pytest.raises(mp.MetapriorError, match=cause):
        interval("est(yi, se)", covariance=matrix)


def test_a_matrix_goes_with_neither_counts_nor_within():
    with pytest.raises(mp.MetapriorError, match="is for estimates"):
        interval("p(3, n)", covariance=V)
    with pytest.raises(mp.MetapriorError, match="not both"):
        interval("est(yi, se, within=paper, rho=0.6)", covariance=V)


def test_the_limits():
    table = pd.DataFrame({"yi": np.arange(4000.0), "paper": 1})
    chain = sparse.diags_array([0.1, 1.0, 0.1], offsets=[-1, 0, 1], shape=(4000, 4000))
    with pytest.raises(mp.MetapriorError, match="4,000 rows together, and the limit is 2,000"):
        interval("est(yi)", table, covariance=chain)
    with pytest.raises(mp.MetapriorError, match="the limit is 10,000,000"):
        interval("est(yi, 1, within=paper, rho=-0.0001)", table)
