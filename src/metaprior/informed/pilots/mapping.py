"""The correspondence between a pilot and the main study, in words."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metaprior.common.errors import MetapriorError
from metaprior.informed.pilots.correspondence import Correspondence
from metaprior.informed.pilots.study import Outcome, Study
from metaprior.informed.pilots.translation import Translation
from metaprior.tables.labels import folded


@dataclass(frozen=True, repr=False)
class Mapped:
    """What each parameter of the main study takes from the pilot. Print it."""

    parameters: Mapping[str, str]
    """Each parameter in terms of the pilot's; or else 'not carried', or 'its own prior'."""
    notes: tuple[str, ...]
    """Why something was not carried, and how it could be."""

    def __repr__(self) -> str:
        width = max(map(len, self.parameters))
        lines = [f"{name:<{width}}  {text}" for name, text in self.parameters.items()]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def require_same_outcome(pilot: Outcome, main: Outcome, translation: Translation) -> None:
    if pilot.meaning != main.meaning:
        raise MetapriorError(
            f"The pilot's coefficients are for {pilot.meaning}, and this model's for "
            f"{main.meaning}. Fit both with the same link and the same transformation."
        )
    if folded(translation.main_name(pilot.column)) != folded(main.column):
        raise MetapriorError(
            f"The pilot's outcome is {pilot.column!r}, and this model's is {main.column!r}. If "
            "they are the same thing in the same units, give from_pilot "
            f"rename={{{pilot.column!r}: {main.column!r}}}."
        )
    levels = {folded(old): new for old, new in translation.levels.get(pilot.column, {}).items()}
    old, new = (1 if event is None else event for event in (pilot.event, main.event))
    if folded(levels.get(folded(old), old)) != folded(new):
        raise MetapriorError(
            f"The pilot counts {old!r} as the event, and this model {new!r}. If those are "
            f"opposites, name the event on the left side, as in {main.column}['dead']. Only if "
            f"they are alike, give from_pilot levels={{{pilot.column!r}: {{{old!r}: {new!r}}}}}."
        )


def mapped(
    pilot: Study,
    main: Study,
    equations: Correspondence,
    spreads: Mapping[str, str],
    keys: Sequence[str],
    given: Collection[str],
    variation: str,
) -> Mapped:
    """`spreads` pairs the names of those that are carried; `keys` has all of the main study's."""
    columns, rows = main.design.columns, {}
    for column, (name, term) in enumerate(zip(columns, main.design.terms, strict=True)):
        if column in equations.solved:
            row = equations.solved.index(column)
            names = [*(f"pilot's {old}" for old in pilot.design.columns), *columns, ""]
            others = np.where(np.arange(len(columns)) == column, 0, -equations.left[row])
            rows[name] = written_sum([*equations.right[row], *others, equations.shift[row]], names)
        else:
            rows[name] = "its own prior" if term in given else "not carried"
    olds = {new: old for old, new in spreads.items()}
    for key in keys:
        suffix = "_sigma" * ("|" in key)
        lone = "its own prior" if key in given else "not carried"
        rows[key + suffix] = f"pilot's {olds[key]}{suffix}" if key in olds else lone
    notes = [*equations.notes, variation]
    if not equations.same_terms and set(keys) - {*olds, *given}:
        notes.append(
            "The two models have other terms, so their SDs may mean other things. To carry those "
            "that both have all the same, pass sds=True."
        )
    if main.groups:
        notes.append(
            "This study's groups count as new ones. If it returns to the pilot's own plots or "
            "subjects, fit both tables together instead."
        )
    return Mapped(rows, tuple(notes))


def written_sum(factors: Sequence[float], names: Sequence[str]) -> str:
    """'a + 0.5 × b - 2'."""
    parts = []
    for factor, name in zip(factors, names, strict=True):
        size = f"{abs(factor):.4g}"
        if factor:
            term = name if size == "1" and name else f"{size} × {name}" if name else size
            parts.append(f"{'-' if factor < 0 else '+'} {term}")
    return " ".join(parts).removeprefix("+ ")
