"""A pilot beside the main study that it is about to inform, and their correspondence in words."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from metaprior.informed.fit import InformedModel
from metaprior.informed.pilots.matching.equations import Correspondence, correspond
from metaprior.informed.pilots.matching.working_regression import WorkingRegression
from metaprior.informed.pilots.normal_mixture import NormalMixture
from metaprior.informed.pilots.outcome_scale import OutcomeScale
from metaprior.informed.pilots.parameter_draws import spread_name, spreads_of
from metaprior.informed.pilots.pilot_summary import PilotSummary
from metaprior.informed.pilots.study_design import Study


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


@dataclass(frozen=True, eq=False)
class Pair:
    pilot: PilotSummary
    main: Study
    model: InformedModel
    """The main study's."""
    scale: OutcomeScale
    regression: WorkingRegression
    """Its likelihood, roughly."""
    given: Collection[str]
    """Its terms that have priors of their own."""

    @cached_property
    def equations(self) -> Correspondence:
        return correspond(self.pilot, self.main, self.given)

    @property
    def expected(self) -> NormalMixture:
        """The equations' left sides, by the pilot."""
        right = np.pad(self.equations.right, ((0, 0), (0, len(self.pilot.spreads))))
        return self.pilot.informative.mapped(right, self.equations.shift)

    @property
    def likelihood(self) -> WorkingRegression:
        """Of the equations' left sides, by the main study, with the other coefficients free."""
        carried, free = self.equations.split(self.regression.design)
        return replace(self.regression, design=carried).allowing(free)

    @cached_property
    def translated(self) -> pd.DataFrame:
        """The main study's rows in the pilot's words."""
        return self.pilot.translation.as_pilot(self.main.table, self.pilot.study.table.columns)

    @cached_property
    def spreads(self) -> dict[str, str]:
        """The main study's key for each of the pilot's spreads that means the same there."""
        study, translation = self.pilot.study, self.pilot.translation
        if self.pilot.sds is None and not self.equations.same_terms:
            return {}
        # A slope's standardisation changes its SD, and that of the intercepts beside it.
        unlike = {
            name.partition("|")[2]
            for name, design in study.groups.items()
            if design.variables
            and (
                design.columns != (*design.variables,)
                or set(design.variables) & set(translation.standardised)
            )
        }
        groups = [name for name in study.groups if name.partition("|")[2] not in unlike]
        keys = {name: translation.main_group(name) for name in groups}
        if self.main.outcome.family == study.outcome.family:
            keys |= {name: name for name in self.model.marginal_parameters}
        free = set(spreads_of(self.model)) - set(self.given)
        return {old: keys[old] for old in self.pilot.spreads if keys.get(old) in free}

    def carried(self, mixture: NormalMixture) -> NormalMixture:
        """From the pilot's parameters to the equations' left sides, and then the spreads."""
        equations, keys = self.equations, self.pilot.spreads
        chosen = np.eye(len(keys))[[keys.index(key) for key in self.spreads]]
        shift = np.pad(equations.shift, (0, len(chosen)))
        return mixture.mapped(linalg.block_diag(equations.right, chosen), shift)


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
