"""`Fit.check`: how well the studies predict each other, and whether they look exchangeable."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from metaprior.checks import findings as wording
from metaprior.checks.candidates import candidates
from metaprior.checks.column_tests import ColumnTest, column_tests
from metaprior.checks.findings import STUDY, Finding
from metaprior.checks.tied_rows import by_set, how_left_out
from metaprior.common.arguments import whole
from metaprior.common.arrays import Floats, Integers, read_only
from metaprior.common.display import Displayed, Part
from metaprior.common.errors import listed
from metaprior.common.number_formats import percent
from metaprior.formula.specification import Specification
from metaprior.inference.locations import typical_row
from metaprior.inference.reweighting.other_priors import mixtures
from metaprior.inference.true_value import REPORTED, predict
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.leave_out import (
    NUTS_REFITS,
    ROUGH,
    UNPREDICTABLE,
    HeldOut,
    leave_out,
    leave_out_rows,
    natural_scores,
    quickest,
)

FEW = 8  # With fewer independent units than this, the checks can miss much.
CHEAP_WORK = 1_500_000  # Rows times points times levels: about a second on one core.
CHEAP_SDS = 3  # With more SDs than this, a refit is slow, and many may be needed.
CHEAP_TANGLED_ROWS, TANGLED_COST = 150, 10
"""Where terms are not plainly nested, the work grows faster than the rows. These err on the side
of not running."""
FITS_PER_CHECK = 5  # A fit is about a fifth of the work of a check.
COLUMN_POINTS, READING_WORK = 20, 1000  # A column costs so many points, and so much to read.


@dataclass(frozen=True, repr=False, eq=False)
class Check(Displayed):
    """What `Fit.check` found. Print it for the findings and a summary.

    Examples:
        >>> mp.Registry().model("eight-schools").fit().check().verdict
        'The checks found nothing amiss: the studies look exchangeable.'
    """

    spec: Specification
    findings: tuple[Finding, ...]
    """The reasons to doubt the prior; empty if there are none."""
    skipped: Mapping[str, str]
    """The columns that were not tested, and why."""
    held_out: Mapping[str, HeldOut]
    names: Mapping[str, Sequence[str]]
    tests: Sequence[ColumnTest]
    prior: Floats
    """A typical new study's quantiles on the link scale, given all the rows."""

    @property
    def coverage(self) -> float:
        """The share of left-out studies that their 95% interval held."""
        return float(self.held_out[STUDY].coverage())

    @property
    def log_score(self) -> float:
        """The sum of the left-out studies' log densities in natural units. Higher is better."""
        return self._log_score(self.held_out[STUDY])

    @cached_property
    def units(self) -> dict[str, HeldOut]:
        """`held_out`, with rows whose errors are tied as one unit."""
        return {**self.held_out, STUDY: by_set(self.spec, self.held_out[STUDY])}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for the studies and for each level of groups: coverage and log score."""
        rows = [
            (held.count, *held.coverage([0.5, 0.95]), self._log_score(held))
            for held in self.held_out.values()
        ]
        index = pd.Index(list(self.held_out), name="left out")
        return pd.DataFrame(rows, index, ["predicted", "in 50%", "in 95%", "log_score"])

    @cached_property
    def studies(self) -> pd.DataFrame:
        """A row for each study: how the others predict it, and how it moves the prior."""
        return self._table(STUDY).drop(columns="rows")

    @cached_property
    def groups(self) -> dict[str, pd.DataFrame]:
        """The same for each group, by the name of its level."""
        return {level: self._table(level) for level in self.held_out if level != STUDY}

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Each test of a column that the formula leaves out, the strongest first."""
        rows = [(t.candidate.column, t.candidate.kind, t.p, t.adjusted) for t in self.tests]
        return pd.DataFrame(rows, columns=["column", "as", "p", "adjusted_p"]).set_index("column")

    @property
    def hints(self) -> dict[str, float]:
        """The columns that are no finding although their own p is under 0.05, with that p."""
        found = wording.columns_found(self.findings)
        least: dict[str, float] = {}
        for test in sorted(self.tests, key=lambda test: test.p):
            if test.p < wording.HINT_LEVEL and test.candidate.column not in found:
                least.setdefault(test.candidate.column, test.p)
        return least

    @property
    def verdict(self) -> str:
        """A sentence on what was found, and any on what limits it."""
        caveats = [wording.about_hints(self.hints)] if self.hints else []
        if any((held.method == ROUGH).any() for held in self.held_out.values()):
            caveats.append("Some studies could not be checked against the others.")
        if self.findings:
            return " ".join([f"The checks found {wording.in_brief(self.findings)}.", *caveats])
        if caveats:
            return " ".join(["The checks found no clear fault.", *caveats])
        if not self.held_out[STUDY].count:
            return "Nothing could be checked: no study can be predicted from the others."
        return "The checks found nothing amiss: the studies look exchangeable."

    @property
    def caution(self) -> str | None:
        """A sentence, if the studies or their groups are too few for the checks to show much."""
        counts = {level: len(held.method) for level, held in self.units.items()}
        level = min(counts, key=counts.__getitem__)
        count = counts[level]
        if not 1 < count < FEW:
            return None
        units = "studies" if level == STUDY else f"groups by {level}"
        if level == STUDY and count < self.spec.rows:
            units = "independent sets of rows"
        return f"With only {count} {units}, the checks can miss much."

    @property
    def tried(self) -> list[str]:
        """The columns that were tested, the strongest first."""
        return list(dict.fromkeys(test.candidate.column for test in self.tests))

    @property
    def notes(self) -> tuple[str, ...]:
        """The largest influence, what was tried, and what the checks could not do."""
        return tuple(self._notes())

    def _notes(self) -> Iterator[str]:
        said: list[list[int]] = []
        if tied := how_left_out(self.spec):
            yield tied
        for level, held in self.units.items():
            names, (shift, width) = self.names[level], self._influence(held)
            top = int(np.argmax(np.nan_to_num(np.abs(shift) + np.abs(width - 1) / 2, nan=-1)))
            rows = np.flatnonzero(held.codes == top).tolist()
            if held.count and rows not in said:
                said.append(rows)
                who = f"{level} is '{names[rows[0] if level == STUDY else top]}'"
                if level == STUDY and len(rows) > 1:
                    who = f"set is the {len(rows):,} rows tied to '{names[rows[0]]}'"
                yield (
                    f"The most influential {who}: without it, the prior's 95% "
                    f"interval is {percent(width[top] - 1)} "
                    f"{'wider' if width[top] > 1 else 'narrower'}, and its median moves by "
                    f"{percent(shift[top])} of that interval's width."
                )
            for method, remark in (
                (UNPREDICTABLE, "The others cannot predict these, so no figure counts them"),
                (ROUGH, "These needed a refit that was not made, so no figure counts them"),
            ):
                units = np.flatnonzero(self.held_out[level].method == method)
                if which := [f"'{names[int(unit)]}'" for unit in units]:
                    yield f"{remark}: {level} {listed(which)}."
        if self.tried:
            yield f"Tried as predictors: {listed(self.tried, 20)}."
        else:
            yield "No column could be tried as a predictor."
        if sum(finding.kind == "column" for finding in self.findings) > 1:
            yield "Columns can stand in for each other. Add the likeliest cause, and check again."
        if self.caution:
            yield self.caution

    def _influence(self, held: HeldOut) -> tuple[Floats, Floats]:
        width = self.prior[2] - self.prior[0]
        return (held.prior[:, 1] - self.prior[1]) / width, np.ptp(held.prior, axis=1) / width

    def _log_score(self, held: HeldOut) -> float:
        return float(np.nansum(natural_scores(self.spec, held))) if held.count else np.nan

    def _table(self, level: str) -> pd.DataFrame:
        spec, held = self.spec, self.held_out[level]
        shift, width = self._influence(held)
        columns = {
            "rows": np.bincount(held.codes),
            "reported": held.averaged(spec.response.values),
            "predicted": held.averaged(spec.link.inverse(held.median)),
            "tail": held.unit_tail,
            "log_score": np.bincount(held.codes, natural_scores(spec, held)),
            "shift": shift,
            "width": width,
            "method": held.method,
        }
        return pd.DataFrame(columns, pd.Index(self.names[level], name=level))

    def _parts(self) -> list[Part]:
        found = [f"{n}. {f}".replace(" Try ", "\n   Try ") for n, f in enumerate(self.findings, 1)]
        title = f"Check of {self.spec.formula.text}"
        return [title, self.verdict, *found, self.summary, "\n".join(self.notes)]


def is_cheap(fit: BaseFit) -> bool:
    """Whether the check is quick enough to run unasked. It follows from the model alone."""
    posterior = quickest(fit.posterior)
    spec = posterior.spec
    if posterior.by_nuts or len(spec.sds) > CHEAP_SDS:
        return False
    if spec.groups and not spec.response.normal:
        return False  # Each point needs its own sites or draws, and refits are many.
    work = spec.rows * posterior.weights.size * (len(spec.terms) + 1)
    if not spec.nested:
        if spec.rows > CHEAP_TANGLED_ROWS:
            return False
        work *= TANGLED_COST
    if mixtures(spec):
        work *= 1 + spec.rows // FITS_PER_CHECK  # Every study is then refitted.
    work += len(fit.model.data.columns) * (COLUMN_POINTS * spec.rows + READING_WORK)
    return work <= CHEAP_WORK


def run_checks(
    fit: BaseFit, columns: str | Sequence[str] | None = None, nuts_refits: int = NUTS_REFITS
) -> Check:
    spec, nuts_refits = fit.model.spec, whole("nuts_refits", nuts_refits)
    chosen = [columns] if isinstance(columns, str) else columns
    found, skipped = candidates(spec, fit.model.data, chosen)
    posterior = quickest(fit.posterior)
    codes: dict[str, Integers] = {}
    names = {STUDY: list(fit.model.provenance.sources.studies)}
    for group in spec.groups:
        if group.count == spec.rows:
            continue  # As with one row a species: these groups are the studies.
        level = f"{group.level} group" if group.level == STUDY else group.level
        codes[level], names[level] = group.codes, group.labels()
    held = {STUDY: leave_out_rows(posterior, nuts_refits)}
    held |= {level: leave_out(posterior, each, nuts_refits) for level, each in codes.items()}

    tests = column_tests(posterior, found)
    units = held | {STUDY: by_set(spec, held[STUDY])}
    tried = sum(int(wording.outlier_units(level, each).sum()) for level, each in units.items())
    for name in sorted({c.column for c in found} - {test.candidate.column for test in tests}):
        skipped[name] = "the studies cannot tell it from the formula's own terms"
    findings = list(wording.about_columns(spec, tests))
    for level, each in held.items():
        findings += wording.about_outliers(spec, level, each, names[level], tried)
        findings += wording.about_coverage(level, units[level], len(held))
    prior = read_only(predict(posterior, typical_row(spec)).quantiles(REPORTED)[0])
    return Check(spec, tuple(findings), skipped, held, names, tests, prior)
