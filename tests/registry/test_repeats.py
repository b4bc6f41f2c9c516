"""Sheets that come again: no study counts twice, comes back or is dropped."""

import numpy as np
import pandas as pd
import pytest

from metaprior.common.errors import MetapriorError
from metaprior.registry import repeats
from metaprior.registry.store import Store

SHEET = pd.DataFrame({"events": [3, 5, 7, 9], "n": [30, 40, 50, 60]})
NAMES = ["Ito", "Lee", "Roy", "Sun"]


def counts(*pairs):
    return pd.DataFrame(pairs, columns=["events", "n"])


def grown(table, *pairs):
    return pd.concat([table, counts(*pairs)], ignore_index=True)


@pytest.fixture(params=["as added", "after a retraction", "after a correction"])
def trials(registry, request):
    first = registry.add("x", SHEET, formula="p(events, n) ~ 1").added[0]
    if request.param == "after a retraction":
        registry.retract("x", first)
    if request.param == "after a correction":
        registry.update("x", {"id": [first], "n": [33]})
    return registry


DOUBTFUL = {
    "a cell corrected": SHEET.replace({30: 3}),
    "a row corrected in every cell": SHEET.replace({3: 4, 30: 44}),
    "every row corrected": SHEET.assign(n=SHEET["n"] + 1),
    "a correction and a new row": grown(SHEET.replace({30: 3}), (11, 70)),
    "one more column": SHEET.assign(site=list("abcd")),
    "one more column, filled in one row": SHEET.assign(site=["a", None, None, None]),
    "one more column, and a correction": SHEET.replace({30: 3}).assign(site=list("abcd")),
    "the counts of an old study": counts((3, 30)),
    "those among new studies": counts((11, 70), (5, 40), (12, 80)),
    "the counts of two": SHEET[1:3],
    "an id column added": SHEET.assign(id=NAMES),
    "a study column added": SHEET.assign(study=NAMES),
    "ids and a correction": SHEET.replace({30: 3}).assign(id=NAMES),
    "one row given an id": SHEET.assign(id=["Ito", None, None, None]),
}


@pytest.mark.parametrize("table", DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_sheet_that_leaves_doubt_is_refused(trials, table):
    before = trials.contents("x")
    with pytest.raises(MetapriorError, match=r"`registry export`"):
        trials.add("x", table)
    assert trials.contents("x") == before


CLEAR = {
    "the same": (SHEET, 0),
    "sorted, with other letter case": (SHEET[::-1].rename(columns=str.upper), 0),
    "with an empty column": (SHEET.assign(site=None), 0),
    "grown": (grown(SHEET, (11, 70)), 1),
    "grown by a study with old counts": (grown(SHEET, (5, 40)), 1),
    "grown by a study with an id": (grown(SHEET, (5, 40)).assign(id=[*[None] * 4, "new"]), 1),
    "other studies, which share single cells": (counts((3, 35), (6, 40), (8, 80)), 3),
    "old counts under an id": (counts((3, 30), (11, 70)).assign(id=["a", "b"]), 2),
    "old counts under a study's name": (counts((5, 40)).assign(study="Lee"), 1),
}


@pytest.mark.parametrize(("table", "new"), CLEAR.values(), ids=CLEAR)
def test_a_clear_sheet_adds_just_its_new_studies(trials, table, new):
    before = trials.contents("x").rows
    assert len(trials.add("x", table).added) == new
    assert not trials.add("x", table)
    assert [row[:3] for row in trials.contents("x").rows[: len(before)]] == before


def test_the_way_out_that_the_message_names(trials, tmp_path):
    exported = pd.read_csv(trials.export("x", tmp_path / "out") / "studies.csv")
    trials.update("x", exported.replace({40: 44}).assign(site="a"))
    trials.add("x", pd.concat([trials.studies("x"), SHEET.assign(id=NAMES)[1:]]))
    now = trials.studies("x")
    assert len(now) == len(exported) + 3 and 44 in now["n"].tolist()


def test_another_trial_with_the_same_counts_is_added_and_flagged(registry):
    first = registry.add("x", SHEET.assign(trial=NAMES)).added[0]
    change = registry.add("x", counts((3, 30)).assign(trial="Wu"))
    assert change.look_alikes == ((*change.added, first),)


def test_a_column_dropped_or_renamed(registry):
    registry.add("x", SHEET.assign(site=list("abcd")))
    assert not registry.add("x", SHEET)
    with pytest.raises(MetapriorError, match="no id"):
        registry.add("x", SHEET.assign(place=list("abcd")))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (counts((3, 30)), counts((3, 3))),
        (counts((3, 30)), counts((3, 30))),
        (SHEET.assign(dose=[1.5, 2, 3, 4]), counts((3, 3)).assign(dose=1.5)),
        (SHEET.assign(id=NAMES), SHEET),
        (SHEET.assign(study=NAMES), SHEET),
        (SHEET.assign(study=NAMES), SHEET.assign(study=NAMES, id=list("abcd"))[:1]),
        (SHEET.assign(study=NAMES, id=list("abcd")), SHEET.assign(study=NAMES)),
        (SHEET.assign(study=NAMES), SHEET.assign(study=["Itō", *NAMES[1:]])),
        (SHEET.assign(study=[None, *NAMES[1:]]), SHEET.assign(study=NAMES)),
        (
            SHEET.assign(study=[None, *NAMES[1:]]),
            SHEET.replace({30: 3}).assign(study=[None, *NAMES[1:]]),
        ),
    ],
)
def test_other_ways_to_enter_a_study_twice(registry, first, second):
    registry.add("x", first)
    with pytest.raises(MetapriorError, match=r"`registry export`"):
        registry.add("x", second)


def test_an_update_needs_to_know_its_study(registry):
    registry.add("x", SHEET.assign(study=["Lee", "Lee", "Roy", None]))
    registry.retract("x", "Lee-2")
    with pytest.raises(MetapriorError, match="Several rows are of the study 'Lee'"):
        registry.update("x", {"study": ["Lee"], "n": [44]})
    with pytest.raises(MetapriorError, match="has no id"):
        registry.update("x", {"study": ["Roy", None], "n": [55, 60]})


def test_one_corrected_row_is_known_by_its_author_and_a_figure(registry):
    registry.add("x", SHEET.assign(author=NAMES))
    with pytest.raises(MetapriorError, match="may be that study corrected"):
        registry.add("x", counts((3, 3)).assign(author="Ito"))
    assert registry.add("x", counts((4, 44)).assign(author="Ito")).added


def test_a_copy_knows_a_corrected_row_by_its_made_id(registry, tmp_path):
    first = registry.add("x", SHEET).added[0]
    registry.update("x", {"id": [first], "events": [4], "n": [44]})
    registry.add("copy", registry.export("x", tmp_path / "out"))
    with pytest.raises(MetapriorError, match="before its correction"):
        registry.add("copy", SHEET[:1])


def test_a_plainly_new_row_is_added_without_reading_every_study(registry, monkeypatch):
    registry.add("x", SHEET)
    monkeypatch.delattr(Store, "histories")
    assert registry.add("x", counts((4, 40), (11, 70))).added


@pytest.mark.parametrize("seed", range(6))
def test_the_screen_changes_no_verdict(registry, monkeypatch, seed):
    random = np.random.default_rng(seed)
    names = ["events", "n", "author", "year", "dose"][: 2 + seed % 4]

    def sheet():
        cells = random.integers(1, 8, (random.integers(1, 4), len(names)))
        table = pd.DataFrame(cells / 7, columns=names).mask(random.random(cells.shape) < 0.05)
        if "author" in table:
            table["author"] = random.choice(["Ito", "ITO", "Lee"], len(table))
        return table.drop(columns=names[-1]) if random.random() < 0.2 else table

    def verdict(table, **how):
        try:
            return registry.add("x", table, **how).added
        except MetapriorError as error:
            return str(error)

    for _ in range(20):
        table = sheet()
        with monkeypatch.context() as patch:
            patch.setattr(repeats, "_may_resemble", lambda *_: True)
            expected = verdict(table, dry_run=True)
        assert verdict(table) == expected
        if isinstance(expected, tuple) and expected and random.random() < 0.3:
            registry.update("x", {"id": expected[:1], "events": [random.integers(1, 8) / 7]})
