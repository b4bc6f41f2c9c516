"""Random histories, against a plain account of what the registry should hold."""

import itertools
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from metaprior.common.errors import MetapriorError
from metaprior.user_registry import Registry

IDS = st.sampled_from("abcdef")
ROWS = st.dictionaries(IDS, st.sampled_from([1, 2.5, None]), min_size=1, max_size=3)


class History(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.folder = tempfile.TemporaryDirectory()
        self.registry = Registry(Path(self.folder.name) / "registry")
        self.registry.add("x", {"id": ["a"], "y": [1]})
        self.revisions = [{"a": 1}]

    def teardown(self):
        self.folder.cleanup()

    def ever(self, name):
        return [revision[name] for revision in self.revisions if name in revision]

    def expect(self, action, argument, allowed, after, dry_run):
        if isinstance(argument, dict):
            argument = {"id": list(argument), "y": list(argument.values())}
        if not allowed:
            with pytest.raises(MetapriorError):
                action("x", argument, dry_run=dry_run)
            return
        change = action("x", argument, dry_run=dry_run)
        before = self.revisions[-1]
        assert set(change.added) == after.keys() - before.keys()
        assert set(change.retracted) == before.keys() - after.keys()
        assert set(change.changed) == {k for k in before.keys() & after if before[k] != after[k]}
        assert change.revision == len(self.revisions) + (after != before)
        if after != before and not dry_run:
            self.revisions.append(after)

    @rule(rows=ROWS, dry_run=st.booleans())
    def add(self, rows, dry_run):
        new = {name: y for name, y in rows.items() if not self.ever(name)}
        allowed = all(name in new or y in self.ever(name) for name, y in rows.items())
        self.expect(self.registry.add, rows, allowed, self.revisions[-1] | new, dry_run)

    @rule(rows=ROWS, dry_run=st.booleans())
    def update(self, rows, dry_run):
        after = self.revisions[-1] | rows
        self.expect(self.registry.update, rows, all(map(self.ever, rows)), after, dry_run)

    @rule(ids=st.lists(IDS, min_size=1, max_size=2), dry_run=st.booleans())
    def retract(self, ids, dry_run):
        after = {name: y for name, y in self.revisions[-1].items() if name not in ids}
        self.expect(self.registry.retract, ids, all(map(self.ever, ids)), after, dry_run)

    @invariant()
    def every_revision_is_as_it_was(self):
        assert self.registry.log("x")["studies"].tolist() == list(map(len, self.revisions))
        for number, rows in enumerate(self.revisions, 1):
            assert dict(self.registry.contents("x", number).rows) == rows
        assert self.registry.studies("x")["id"].size == len(self.revisions[-1])


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=25, stateful_step_count=25)


@dataclass(eq=False)
class Study:
    """It keeps its identity whatever its sheet says of it."""

    name: str
    cells: dict
    alike: bool = False
    """Whether another study has its counts."""
    id: str | None = None
    stored: list = field(default_factory=list)
    """Each version of its cells that the registry has taken."""
    retracted: bool = False


@dataclass(eq=False)
class Sheet:
    studies: list
    naming: str | None
    wide: bool = False
    together: int = 0
    """How many of its studies went in the first time."""

    def table(self):
        names = [{self.naming: study.name} if self.naming else {} for study in self.studies]
        return [name | study.cells for name, study in zip(names, self.studies, strict=True)]

    @property
    def unchanged(self):
        return all(study.stored and study.cells == study.stored[0] for study in self.studies)


PICK = st.integers(0, 20)


class Sheets(RuleBasedStateMachine):
    """People keep sheets, with or without ids, edit them, and add them again and again.

    A refusal is right wherever there is doubt. What is taken must be exactly the new studies. Two
    things that no program could see are not drawn: a new sheet that shares all its figures with an
    old one, and a sheet that has changed beyond recognition in its ids and its cells at once.
    """

    @initialize(size=st.integers(1, 4), naming=st.sampled_from([None, None, "study", "id"]))
    def start(self, size, naming):
        self.folder = tempfile.TemporaryDirectory()
        self.registry = Registry(Path(self.folder.name) / "registry")
        self.numbers, self.sheets = itertools.count(1), []
        self.write_sheet(size, naming)
        self.add(0)

    def teardown(self):
        self.folder.cleanup()

    def sheet(self, pick):
        return self.sheets[pick % len(self.sheets)]

    def studies(self):
        return [study for sheet in self.sheets for study in sheet.studies]

    def stored(self, pick):
        studies = [study for study in self.studies() if study.stored]
        return studies[pick % len(studies)]

    def new_study(self):
        number = next(self.numbers)
        return Study(f"Trial {number}", {"events": number, "n": 1000 + number})

    @rule(size=st.integers(1, 4), naming=st.sampled_from([None, None, "study", "id"]))
    def write_sheet(self, size, naming):
        self.sheets.append(Sheet([self.new_study() for _ in range(size)], naming))

    @rule(pick=PICK, then_add=st.booleans())
    def type_a_row(self, pick, then_add):
        self.sheet(pick).studies.append(self.new_study())
        if then_add:
            self.add(pick)

    @precondition(lambda self: not any(study.alike for study in self.studies()))
    @rule(pick=PICK, other=PICK, naming=st.sampled_from([None, "study", "id", "old sheet"]))
    def find_a_study_with_the_counts_of_an_old_one(self, pick, other, naming):
        old, new = self.stored(other), self.new_study()
        (home,) = (sheet for sheet in self.sheets if old in sheet.studies)
        if old.cells != old.stored[-1] or home.together < 2:
            return
        new.cells = {key: old.cells[key] for key in ("events", "n")}
        new.alike = old.alike = True
        if naming != "old sheet":
            self.sheets.append(Sheet([], naming))
            pick = len(self.sheets) - 1
        self.sheet(pick).studies.append(new)
        self.add(pick)

    @rule(pick=PICK, row=PICK, then_add=st.booleans())
    def correct_a_cell(self, pick, row, then_add):
        studies = self.sheet(pick).studies
        study = studies[row % len(studies)]
        if not study.alike:
            study.cells = study.cells | {"n": 2000 + next(self.numbers)}
        if then_add:
            self.add(pick)

    @rule(pick=PICK, then_add=st.booleans())
    def add_a_column(self, pick, then_add):
        if not self.sheet(pick).wide:
            self.sheet(pick).wide = True
            for study in self.sheet(pick).studies:
                study.cells = study.cells | {f"site {pick}": f"Site {next(self.numbers)}"}
        if then_add:
            self.add(pick)

    @rule(pick=PICK)
    def sort(self, pick):
        studies = self.sheet(pick).studies
        if not any(study.alike for study in studies):  # The account could not follow the two.
            studies.reverse()

    @rule(pick=PICK, naming=st.sampled_from([None, "study", "id"]))
    def try_with_other_ids(self, pick, naming):
        sheet = self.sheet(pick)
        if sheet.together > 1 and sheet.unchanged:
            other = Sheet(sheet.studies, naming)
            with suppress(MetapriorError):
                assert not self.registry.add("x", other.table())

    @rule(pick=PICK)
    def add(self, pick):
        sheet = self.sheet(pick)
        new = [study for study in sheet.studies if not study.stored]
        try:
            change = self.registry.add("x", sheet.table())
        except MetapriorError as error:
            assert " id" in str(error)
            plain = not any(study.alike for study in self.studies())
            assert not (plain and new == sheet.studies), "A sheet of new studies was refused."
            assert not (plain and sheet.unchanged and len(sheet.studies) > 1), "So was an old one."
            return
        assert len(change.added) == len(new), "A study counts twice, is back, or is dropped."
        for study, id in zip(new, change.added, strict=True):
            study.id, study.stored = id, [study.cells]
        assert all(study.cells in study.stored for study in sheet.studies), "An edit is dropped."
        sheet.together = sheet.together or len(new)

    @rule(pick=PICK)
    def update(self, pick):
        study = self.stored(pick)
        if not study.retracted:
            self.registry.update("x", [{"id": study.id} | study.cells])
            study.stored.append(study.cells)

    @rule(pick=PICK)
    def retract(self, pick):
        study = self.stored(pick)
        self.registry.retract("x", study.id)
        study.retracted = True

    @invariant()
    def each_study_counts_once(self):
        contents = self.registry.contents("x")
        rows = [dict(zip(contents.columns, row, strict=True)) for row in contents.rows]
        assert {row["id"]: (row["events"], row["n"]) for row in rows} == {
            study.id: (study.stored[-1]["events"], study.stored[-1]["n"])
            for study in self.studies()
            if study.stored and not study.retracted
        }


TestSheets = Sheets.TestCase
TestSheets.settings = settings(max_examples=25, stateful_step_count=20)
