"""A pooled row never counts as a study, and a study is never taken for a pooled row."""

import re

import numpy as np
import pandas as pd
import pytest

from metaprior.common.errors import MetapriorError

HEAD, A, B, C, D = "Study,Events,Total", "A,12,100", "B,30,210", "C,8,60", "D,41,400"
EFFECTS = ["study,yi,sei", "A,0.21,0.10", "B,0.62,0.20", "C,0.05,0.15", "D,0.44,0.12"]
RATIOS = [
    "study,or,lower,upper",
    *("A,0.545,0.251,1.186", "B,0.843,0.493,1.444", "C,0.482,0.187,1.240", "D,0.666,0.436,1.018"),
]
REVMAN = (
    "Comparison Number,Outcome Number,Subgroup Number,Name,Data Type,Events 1,Total 1,"
    "Effect Estimate,SE,Weight,Z"
)


def text(*lines):
    return "\n".join(lines) + "\n"


def names(table):
    return "".join(table[next(n for n in table if table[n].dtype == "str")])


LABELS = [
    *("Total (95% CI)", "Subtotal (95% CI)", "Total (Wald 95% CI)", "Grand Total", "Sub-total"),
    *("RE Model", "FE Model", "EE Model", "RE Model for All Studies (Q = 7.1; I^2 = 58%)"),
    *("Random effects model", "Common effect model", "Fixed-effect model", "Prediction interval"),
    *("Random-Effects Model (REML)", "Overall  (I-squared = 57.9%; p = 0.068)", "D+L pooled ES"),
    *("I-V Overall", "M-H pooled OR", '"Overall, DL"', "theta", "exp(theta)", "Pooled estimate"),
    *("Summary effect size", "Subgroup Overall", "**Total (95% CI)**"),
]


@pytest.mark.parametrize("label", LABELS)
def test_the_rows_of_programs_are_left_out_wherever_they_stand(read, label):
    for place in (1, 3, 5):
        table = read(text(*EFFECTS[:place], f"{label},0.33,0.31", *EFFECTS[place:]))
        assert names(table) == "ABCD"
        assert table.attrs["notes"][0].startswith(f"Left out row {place + 1} (")


LEFT_OUT = {
    "total first": [HEAD, "Total,91,770", A, B, C, D],
    "total in the middle": [HEAD, A, B, "Total:,91,770", C, D],
    "total in capitals": [HEAD, A, B, C, D, "TOTAL,91,770"],
    "unlabelled sums": [HEAD, A, B, C, D, ",91,770"],
    "unlabelled sums first": [HEAD, ",91,770", A, B, C, D],
    "unlabelled sums after a gap": [HEAD, A, B, C, D, "", ",91,770"],
    "one unlabelled sum": [HEAD, A, B, C, D, ",,770"],
    "R's sums": [HEAD, A, B, C, D, "NA,91,770"],
    "round sums": [HEAD, "A,10,100", "B,20,200", "C,10,100", "D,30,300", ",70,700"],
    "autosum of everything": [*EFFECTS, ",1.32,0.57"],
    "unlabelled means": [*EFFECTS, ",0.33,0.1425"],
    "totals by group": [HEAD, A, B, "Total,42,310", C, D, "Total,49,460", "Total,91,770"],
    "Excel's subtotals": [
        *("Study,Region,Events,Total", "A,N,12,100", "B,N,30,210", ",N Total,42,310"),
        *("C,S,8,60", "D,S,41,400", ",S Total,49,460", ",Grand Total,91,770"),
    ],
    "Excel's statistics": [*EFFECTS, "Mean,0.33,0.14", "SD,0.25,0.04", "Max,0.62,0.2", "n,4,4"],
    "a column of kinds": [
        "name,kind,y",
        *("A,study,1", "B,study,5", "Adults,pooled,2", "C,study,2", "D,study,9"),
    ],
    "statistics of spread": [*EFFECTS, "RE Model,0.3,0.1", "tau^2,0.03,"],
    "in German": [HEAD, A, B, C, D, "Insgesamt,91,770"],
    "with its size": [HEAD, A, B, C, D, "Overall (k = 4),91,770"],
    "all studies": [HEAD, A, B, C, D, "All studies,91,770"],
    # metafor 3.8-1: rma(yi, sei = sei, method = "FE") and rma(yi, sei = sei)
    "a common effect": [*EFFECTS, "Overall,0.2900,0.0647"],
    "a random effect": [*EFFECTS, "Pooled,0.3085,0.1101"],
    "an unlabelled estimate": [*EFFECTS, ",0.29,0.065"],
    "a pooled ratio": [*RATIOS, "Combined,0.673,0.503,0.900"],
    "CMA": [
        *("Model,Study name,yi,sei", *(f",{row}" for row in EFFECTS[1:])),
        *("Fixed,,0.290,0.065", "Random,,0.308,0.108"),
    ],
    "broom": [
        *("term,type,estimate,std.error", "overall,summary,0.3085,0.1101"),
        *(row.replace(",", ",study,", 1) for row in EFFECTS[1:]),
    ],
    "any name, with weights": [
        *("study,events,n,weight", "Mortality,91,770,100"),
        *(f"{A},14.0", f"{B},29.3", f"{C},9.5", f"{D},47.2"),
    ],
    "a forest plot of RevMan": [
        *(
            ",Experimental,,Control,,,Odds Ratio",
            "Study or Subgroup,Events,Total,Events,Total,Weight,OR",
        ),
        *("1.1.1 Adults,,,,,,", f"{A},20,100,14.0%,0.55", f"{B},33,200,29.3%,0.84"),
        *("Subtotal (95% CI),,310,,300,43.3%,0.73", "Total events,42,,53,,,"),
        *(
            '"Heterogeneity: Chi² = 0.82, df = 1",,,,,,',
            "Test for overall effect: Z = 1.39,,,,,,",
            "",
        ),
        *("1.1.2 Children,,,,,,", f"{C},15,62,9.5%,0.48", f"{D},60,410,47.2%,0.67"),
        *("Subtotal (95% CI),,460,,472,56.7%,0.63", "Total (95% CI),,770,,772,100.0%,0.67"),
        "Test for subgroup differences: Chi² = 0.25,,,,,,",
    ],
    "Stata's groups": [
        *(EFFECTS[0], "Group: 1,,", *EFFECTS[1:3], "theta,0.37,0.2", "Group: 2,,", *EFFECTS[3:]),
        *("theta,0.25,0.19", "Overall,,", "theta,0.31,0.11"),
    ],
    "RevMan's subgroups": [
        *(REVMAN, "1,0,0,Drug versus placebo,,,,,,,", "1,1,0,Death,DIC,91,770,0.67,,100,2.6"),
        *("1,1,1,Adults,,50,370,0.7,,52.8,1.9", f"1,1,1,A,,{A[2:]},0.5,0.4,14,"),
        *(f"1,1,1,B,,{B[2:]},0.8,0.3,29.3,", f"1,1,1,C,,{C[2:]},0.5,0.5,9.5,"),
        *("1,1,2,Children,,41,400,0.67,,47.2,", f"1,1,2,D,,{D[2:]},0.67,0.2,47.2,"),
        "1,1,3,Infants,,0,0,0,,0,",
    ],
    "RevMan's generic outcome": [
        *(REVMAN, "1,1,1,Adults,,0,0,0.3,,43.3,", "1,1,1,A,,0,0,0.2,0.1,14,"),
        *("1,1,1,B,,0,0,0.6,0.2,29.3,", "1,1,2,Children,,0,0,0.2,,56.7,"),
        *("1,1,2,C,,0,0,0.1,0.2,9.5,", "1,1,2,D,,0,0,0.4,0.1,47.2,"),
    ],
}


@pytest.mark.parametrize("lines", LEFT_OUT.values(), ids=LEFT_OUT)
def test_pooled_rows_are_left_out_with_a_note(read, lines):
    table = read(text(*lines))
    assert names(table) == "ABCD"
    assert "--pooled" in table.attrs["notes"][0]


def test_numbered_studies_are_numbers_once_their_total_is_gone(read):
    rows = [f"{i}{row[1:]}" for i, row in enumerate((A, B, C, D), 1)]
    for last in ("Total,91,770", ",91,770"):
        assert read(text(HEAD, *rows, last))["Study"].tolist() == [1, 2, 3, 4]


def test_each_study_s_own_total_is_left_out(read):
    rows = ["A,f,12,101", "A,m,31,210", "A,both,43,311", "B,f,8,63", "B,m,41,400", "B,both,49,463"]
    assert read(text("study,sex,events,n", *rows))["sex"].tolist() == list("fmfm")
    # Here one study gives nothing else, so no row can go.
    table = read(text("study,sex,events,n", *rows, "C,both,7,55"))
    assert len(table) == 7
    assert "rows 4 (A), 7 (B)" in table.attrs["notes"][0]


DOUBTS = {
    "a stale total": [HEAD, A, B, C, D, "Total,83,710"],
    "a stale total in capitals": [HEAD, A, B, C, D, "TOTAL,88,750"],
    "stale unlabelled sums": [HEAD, A, B, C, D, ",88,750"],
    "an unknown method": [*EFFECTS[:3], "Overall,0.35,0.15", *EFFECTS[3:]],
    "an unlabelled estimate": [*EFFECTS, ",0.35,0.05"],
    "a method's name": [*EFFECTS, "DerSimonian-Laird,0.35,0.15"],
    "only words of statistics": [*EFFECTS, "Bayesian pooled mean,0.35,0.15"],
    "a span of years": [*EFFECTS, "Overall 2004-2010,0.35,0.15"],
    "sums under any name": [HEAD, "Mortality,91,770", A, B, C, D],
    "an estimate under any name": [*EFFECTS, "Our result,0.290,0.065"],
    "subtotals under any name": [HEAD, "Adults,42,310", A, B, "Children,49,460", C, D],
    "all three levels": [HEAD, "Death,91,770", A, B, "Adults,42,310", C, D, "Children,49,460"],
    "unlabelled subtotals": [HEAD, A, B, ",42,310", C, D, ",49,460", ",91,770"],
}


@pytest.mark.parametrize("lines", DOUBTS.values(), ids=DOUBTS)
def test_a_doubt_is_an_error_whose_advice_works(read, lines):
    with pytest.raises(MetapriorError, match=r"Row \d .*may pool other rows") as error:
        read(text(*lines))
    rows = re.search(r"--pooled ([\d,]+)", str(error.value))[1].split(",")
    assert names(read(text(*lines), pooled=list(map(int, rows)))) == "ABCD"
    assert len(read(text(*lines), pooled=False)) == len(lines) - 1


def test_sums_with_no_column_of_names(read):
    with pytest.raises(MetapriorError, match="Row 6 has no name"):
        read("events,n\n12,100\n30,210\n8,60\n41,400\n91,770\n")


KEPT = {
    "the TOTAL trial": [HEAD, "TAPAS,19,535", "TASTE,103,3621", "TOTAL,157,5033"],
    "the TOTAL trial first": [HEAD, "TOTAL,25,180", A, B, C],
    "TOTAL among estimates": [*EFFECTS, "TOTAL,0.35,0.05"],
    "TOTAL with typical figures": ["study,y,se", "A,.2,.1", "TOTAL,.3,.1", "B,.4,.1", "C,.3,.1"],
    "names that hold such words": [
        *(HEAD, "Total Hip Trial,12,100", "Sum et al. 2010,30,210", "Mean 2004,8,60"),
        *(
            "Allen,41,400",
            "Pooled Cohort Study,9,88",
            "Summers,7,61",
            "TOTAL 2015,17,130",
            "TOTAL-AMI,3,44",
            "Peto 1988,5,71",
        ),
    ],
    "round numbers that add up": [HEAD, "A,10,100", "B,20,200", "C,30,300"],
    "a trial as large as two": ["study,m,sd,n1,n2", "A,5,1,20,21", "B,6,2,30,29", "C,4,1,50,50"],
    "zeros": ["site,count", ",0", "a,0", "b,0", "c,3", "d,3"],
    "a counter": ["y", "1", "2", "3", "6"],
    "labels left blank below the first": ["study,y,n", "A,1.5,20", ",2.5,30", "B,2,25", ",1,45"],
    "a study with no name": [HEAD, A, B, C, ",9,75"],
    "levels": ["sex,lm", "combined,14", "f,15", "m,17", "all,19"],
    "a column of methods": [
        "study,model,y",
        "A,Random effects,1",
        "B,Fixed effect,2",
        "C,RE model,4",
    ],
    "kinds of length": ["type,lm", "fork length,14", "total length,15", "standard length,16"],
    "kinds of average": ["statistic,lm", "mean,14", "median,15", "mean,16"],
    "remarks": ["lm,remark", "14,", "15,pooled", "16,", "17,Overall a good sample"],
    "states": ["state,y", "SD,1", "ND,5", "MN,2", "NE,9"],
    "RevMan with its results deleted": [
        *(REVMAN, f"1,1,1,A,,{A[2:]},0.5,0.4,14,", f"1,1,1,B,,{B[2:]},0.8,0.3,29.3,"),
        f"1,1,2,D,,{D[2:]},0.67,0.2,47.2,",
    ],
}


@pytest.mark.parametrize("lines", KEPT.values(), ids=KEPT)
def test_studies_stay(read, lines):
    assert len(read(text(*lines))) == len(lines) - 1


def test_several_outcomes_of_revman_get_a_note(read):
    rows = [f"1,{outcome},0,{row[0]},,{row[2:]},1,1,50," for outcome in (1, 2) for row in (A, B)]
    assert "2 outcomes" in read(text(REVMAN, *rows)).attrs["notes"][0]


def test_a_choice_of_columns_does_not_hide_the_labels(read):
    assert len(read(text(*EFFECTS, "RE Model,0.3,0.2"), columns="yi,sei")) == 4


def test_a_table_of_nothing_but_results_is_refused(read):
    with pytest.raises(MetapriorError, match="--pooled none"):
        read("study,y,se\nRE Model,0.2,0.1\nFE Model,0.2,0.05\n")


def test_pooled_rows_in_a_typed_file(read):
    table = pd.DataFrame({"study": ["A", "B", "RE Model"], "y": [1.0, 3, 2]})
    kept = read(table.astype({"study": "category"}).to_parquet())["study"]
    assert kept.tolist() == kept.cat.categories.tolist() == ["A", "B"]


def trials(rng):
    size = np.round(rng.lognormal(4.5, 0.9, rng.integers(3, 12))).astype(int) + 10
    names = [f"Trial {i}" for i in range(len(size))]
    return pd.DataFrame({"study": names, "events": rng.binomial(size, 0.2) + 1, "n": size})


def test_no_study_is_lost_and_no_total_is_kept(read):
    rng = np.random.default_rng(0)
    for _ in range(40):
        table = trials(rng)
        pd.testing.assert_frame_equal(read(table.to_csv(index=False)), table)
        lines = table.to_csv(index=False).splitlines()
        label = rng.choice(["", "Total", "TOTAL", "Overall", "Subtotal (95% CI)"])
        total = f"{label},{table['events'].sum()},{table['n'].sum()}"
        lines.insert(rng.integers(1, len(lines) + 1), total)
        pd.testing.assert_frame_equal(read(text(*lines)), table)


def test_names_are_found_in_a_column_of_any_name(read):
    rows = [f"north,{row}" for row in (*EFFECTS[1:3], "Subtotal (95% CI),0.4,0.2", *EFFECTS[3:])]
    assert read(text("region,wer,y,se", *rows))["wer"].tolist() == list("ABCD")


# metafor 3.8-1 gives 0.3085 (0.1101) for EFFECTS under REML, which is less precise than study A.
@pytest.mark.parametrize("label", ["All 4 studies", "RE (k = 4)", "This meta-analysis"])
def test_a_random_effect_under_a_telling_name_is_left_out(read, label):
    assert names(read(text(*EFFECTS, f"{label},0.3085,0.1101"))) == "ABCD"


@pytest.mark.parametrize("label", ["Adults (pooled)", "Adults overall", "Global", "REM"])
def test_a_hint_with_a_pooled_estimate_is_named(read, label):
    with pytest.raises(MetapriorError, match=r"Row 6 .* weighted mean.*--pooled 6"):
        read(text(*EFFECTS, f"{label},0.3085,0.1101"))
    assert not read(text(*EFFECTS, f"{label},0.5,0.1101")).attrs


@pytest.mark.parametrize("label", ["Mortality", "Summa et al. 2011"])
def test_a_random_effect_under_a_study_s_name_gets_a_note(read, label):
    table = read(text(*EFFECTS, f"{label},0.3085,0.1101"))
    assert len(table) == 5
    assert table.attrs["notes"][0].startswith(f"Kept row 6 ({label}) as a study, though")
