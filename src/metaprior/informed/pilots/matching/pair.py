"""A pilot beside the main study that it is about to inform."""

from collections.abc import Collection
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
from metaprior.informed.pilots.parameter_draws import spreads_of
from metaprior.informed.pilots.pilot_summary import PilotSummary
from metaprior.informed.pilots.study_design import Study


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
        return self.pilot.coefficients.mapped(self.equations.right, self.equations.shift)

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
