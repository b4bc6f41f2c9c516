"""The correspondence between a pilot and the main study, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metaprior.informed.pilots.matching.pair import Pair
from metaprior.informed.pilots.parameter_draws import spread_name, spreads_of


@dataclass(frozen=True, repr=False)
class Mapped:
    """What each parameter of the main study takes from the pilot. Print it.

    Examples:
        >>> pilot = mp.informed_model("est(y, se) ~ 1", pd.DataFrame({"y": [2.0], "se": [1.0]}))
        >>> priors = mp.from_pilot(pilot, pilot.fit(random_seed=1, progressbar=False))
        >>> mp.informed_model("est(y, se) ~ 1", pilot.data, priors).mapping.parameters
        {'Intercept': "pilot's Intercept"}
    """

    parameters: Mapping[str, str]
    """Each parameter in terms of the pilot's; or else 'not carried', or 'its own prior'."""
    notes: tuple[str, ...]
    """Why something was not carried, and how it could be."""

    def __repr__(self) -> str:
        width = max(map(len, self.parameters))
        lines = [f"{name:<{width}}  {text}" for name, text in self.parameters.items()]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def mapping_of(pair: Pair) -> Mapped:
    pilot, main, equations, given = pair.pilot, pair.main, pair.equations, pair.given
    columns, keys = main.design.columns, spreads_of(pair.model)
    owners = dict(zip(columns, main.design.terms, strict=True)) | {spread_name(k): k for k in keys}
    rows = {row: "its own prior" if key in given else "not carried" for row, key in owners.items()}
    names = [*(f"pilot's {old}" for old in pilot.study.design.columns), *columns, ""]
    for row, column in enumerate(equations.solved):
        others = np.where(np.arange(len(columns)) == column, 0, -equations.left[row])
        factors = [*equations.right[row], *others, equations.shift[row]]
        rows[columns[column]] = written_sum(factors, names)
    rows |= {spread_name(new): f"pilot's {spread_name(old)}" for old, new in pair.spreads.items()}
    notes = [*equations.notes, pilot.variation]
    if not equations.same_terms and set(keys) - {*pair.spreads.values(), *given}:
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
        sign, size = "-" if factor < 0 else "+", f"{abs(factor):.4g}"
        term = f"{size} × {name}".removeprefix("1 × ") if name else size
        if factor:
            parts.append(f"{sign} {term}")
    return " ".join(parts).removeprefix("+ ")
