"""Refuse a moderator, an offset or an outcome that seems to mean something else in each study.

Values alone cannot tell other units from another range. So a column that is many times as large is
refused unless the main study's outcomes bear the pilot out, and one that is a few times as large
only if they contradict it in just the way that other units would.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import bambi
import numpy as np
import pandas as pd
from scipy import special

from metaprior.bridge.families import Reported
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.informed.data import link_of
from metaprior.informed.pilots import columns
from metaprior.informed.pilots.correspondence import Correspondence, correspond
from metaprior.informed.pilots.normals import Normals
from metaprior.informed.pilots.rough import Rough
from metaprior.informed.pilots.scale import (
    POWERS,
    are_logs,
    has_units,
    log_unit,
    observed,
    offset_of,
    spread_of,
    typical,
)
from metaprior.informed.pilots.study import Study
from metaprior.informed.pilots.translation import Translation, example
from metaprior.tables.labels import folded

MANY = np.log(5)
"""Below 7 for weeks, 10 for metric units and 12 for months, by enough for a change in range."""
FEW = np.log(1.8)
"""Below 2.2 for pounds and 2.54 for inches, in the same way."""
_BORNE_OUT = -5.0
_CONTRADICTED = 7.0
"""Log Bayes factors for other units: odds of 150 against them, and of 1,000 for them."""
_RATE_MOVED = np.log(3.5)
"""Between years or sites, a rate seldom changes by more; between weeks and months, by 4.35."""
_CHANCE = 0.001
_ERRORS = 3.0
_QUARTILE = 0.674
"""The median size of normal values around 0, in SDs."""


@dataclass(frozen=True, eq=False)
class Pair:
    """A pilot, and the main study that it is about to inform."""

    pilot: Study
    coefficients: Normals
    """The pilot's."""
    typical: float | None
    """Of the pilot's outcomes. A file of format 1 lacks it."""
    spread: float
    """The pilot's `spread_of`."""
    main: Study
    model: bambi.Model
    rough: Rough | None
    translation: Translation
    given: Collection[str]
    has_tau: bool

    def equations(self, translation: Translation) -> Correspondence:
        return correspond(self.pilot, self.main, translation, self.given, has_tau=self.has_tau)

    def expected(self, equations: Correspondence) -> Normals:
        """The equations' left sides, by the pilot."""
        return self.coefficients.mapped(equations.right, equations.shift)

    @property
    def theirs(self) -> pd.DataFrame:
        """The main study's rows in the pilot's words."""
        return self.translation.as_pilot(self.main.table, self.pilot.table.columns)

    @property
    def fitted(self) -> Floats:
        """The pilot's linear predictor in its own rows."""
        return self.pilot.design.matrix @ self.coefficients.mean + self.pilot.offset.offset

    @property
    def old_size(self) -> float:
        """The pilot's typical outcome, or else what its fitted values suggest."""
        if self.typical is not None:
            return self.typical
        if link_of(self.model) == "log":
            return typical(self.model, np.exp(self.fitted))
        size = typical(self.model, self.fitted) ** (1 / POWERS.get(link_of(self.model), 1))
        return max(size, _QUARTILE * self.spread) if has_units(self.model) else size


def require_common_columns(pair: Pair) -> None:
    """Each column of numbers that a term of either formula reads."""
    pilot, translation, theirs = pair.pilot, pair.translation, pair.theirs
    # Under any other link an offset is a log, which `require_common_level` compares.
    old, new = (study.moderators(offsets=has_units(pair.model)) for study in (pilot, pair.main))
    factors = set(map(folded, pair.main.factors))
    for name in theirs:
        there = folded(translation.main_name(name))
        used = name in old or there in set(map(folded, new))
        if (
            used
            and name not in {*pilot.factors, *translation.standardised}
            and there not in factors
        ):
            _require_common_column(pair, name, pilot.table[name], theirs[name])


def require_common_level(pair: Pair, equations: Correspondence) -> None:
    """The offset and the outcome, whose units show in the level."""
    if not has_units(pair.model):
        _require_common_offset(pair, equations)
    name = pair.pilot.outcome.column
    if not pair.pilot.outcome.is_measured or name in pair.translation.standardised:
        return
    if (gap := _outcome_gap(pair, equations)) is not None:
        raise MetapriorError(
            f"The outcome {name!r} is {_times(gap)} as in the pilot, so its units may differ. Give "
            "it in the same units in both studies. If they are the same, give from_pilot "
            f"standardised={{{name!r}: {{'pilot': (0, 1), 'main': (0, 1)}}}}."
        )


def _require_common_column(pair: Pair, name: str, old: pd.Series, new: pd.Series) -> None:
    if {old.dtype.kind, new.dtype.kind} - set("biuf") or not (old.count() and new.count()):
        return
    one, other = (column.dropna().to_numpy(float) for column in (old, new))
    if columns.centred_apart(one, other):
        raise MetapriorError(
            f"A study seems to have centred or standardised {name!r} on its own values, so one "
            "number means different things in the two. Write scale(...) of the raw column in both "
            f"formulas, or give from_pilot {example(name)}."
        )
    if columns.coded_apart(one, other):
        raise MetapriorError(
            f"{name!r} is coded {one.min():g} and {one.max():g} in the pilot, but {other.min():g} "
            f"and {other.max():g} here. Code it alike. If one number does mean the same in both, "
            f"give from_pilot standardised={{{name!r}: {{'pilot': (0, 1), 'main': (0, 1)}}}}."
        )
    if _is_rescaled(pair, name, one, other):
        raise MetapriorError(
            f"{name!r} averages {one.mean():.3g} in the pilot and {other.mean():.3g} here, so its "
            f"units may differ. {_how_to_say(name)}"
        )


def _is_rescaled(pair: Pair, name: str, one: Floats, other: Floats) -> bool:
    size, spread = columns.size_gap(one, other), columns.spread_gap(one, other)
    if abs(size) < FEW:
        return False
    if abs(size) > MANY and columns.far_apart(one, other, float(max(one.std(), other.std()))):
        return True
    spread = size if spread is None else spread
    gaps = [size, spread] if spread * size > 0 else [size]
    evidence = max(_evidence(pair, name, gap) for gap in gaps)
    # Other units would change the spread as much as the size; a third of that allows for noise.
    many = abs(size) > MANY and spread / size > 1 / 3
    return evidence > (_BORNE_OUT if many else _CONTRADICTED)


def _evidence(pair: Pair, name: str, gap: float) -> float:
    """The log Bayes factor for units `exp(gap)` times as small here, with the level left free."""
    if pair.rough is None:
        return 0.0
    units = {name: {"pilot": (0.0, float(np.exp(gap))), "main": (0.0, 1.0)}}
    converted = replace(pair.translation, standardised={**pair.translation.standardised, **units})
    try:
        plain, other = pair.equations(pair.translation), pair.equations(converted)
    except MetapriorError:
        return 0.0
    if not plain.solved or plain.solved != other.solved:
        return 0.0
    logs = []
    for equations in (plain, other):
        likelihood, level = pair.rough.of(equations)
        logs.append(likelihood.ignoring(level).log_evidence(pair.expected(equations)))
    return logs[1] - logs[0]


def _require_common_offset(pair: Pair, equations: Correspondence) -> None:
    names, gap = _offset_gap(pair)
    if abs(gap) < FEW:
        return
    change, error = _level_change(pair, equations)
    # Other units move the rate against the offset by as much. A longer interval leaves it alone.
    against = -change * np.sign(gap)
    borne_out = against + error < abs(gap) / 2
    if (abs(gap) > MANY and not borne_out) or against - 2 * error > _RATE_MOVED:
        raise MetapriorError(
            f"The offset's {listed([repr(name) for name in names])} is {_times(gap)} as in the "
            f"pilot, and the outcomes do not show it, so its units may differ. "
            f"{_how_to_say(names[0])}"
        )


def _offset_gap(pair: Pair) -> tuple[list[str], float]:
    """The pilot's columns in an offset, and how much larger that offset is in the main study."""
    pilot, main, translation = pair.pilot, pair.main, pair.translation
    olds = {folded(translation.main_name(name)): name for name in pair.theirs}
    for study, rows, sign in (
        (pilot, pair.theirs, 1),
        (main, translation.as_main(pilot.table), -1),
    ):
        used = study.offset.variables
        names = list(used) if study is pilot else [olds.get(folded(name), "") for name in used]
        if not names or not set(names) <= set(olds.values()) - set(translation.standardised):
            continue
        if pilot.table[names].notna().all(axis=None) and pair.theirs[names].notna().all(axis=None):
            gap = study.offset.at(rows)[1].mean() - study.offset.offset.mean()
            return names, sign * float(gap)
    return [], 0.0


def _level_change(pair: Pair, equations: Correspondence) -> tuple[float, float]:
    """How far the main study lies above what the pilot predicts for its rows, and the error."""
    if pair.rough is None:
        return 0.0, np.inf
    likelihood, level = pair.rough.of(equations)
    information = level @ level
    if information < 1e-12 * (pair.rough.level @ pair.rough.level):
        # The level is not carried, so nothing is predicted of it.
        return 0.0, 0.0
    residuals = likelihood.response - likelihood.design @ pair.expected(equations).mean
    return float(level @ residuals / information), float(information**-0.5)


def _outcome_gap(pair: Pair, equations: Correspondence) -> float | None:
    """The log of the factor between the outcomes, if it looks like one between units."""
    model, unit = pair.model, log_unit(pair.model)
    old, new = pair.old_size, typical(model, observed(model))
    if unit and are_logs(model):
        gap = unit * (new - old)
    elif old and new:
        gap = float(np.log(new / old))
    else:
        return None
    if has_units(model):
        return gap if _are_other_units(pair, equations, gap) else None
    if unit is None and link_of(model) not in POWERS:
        return None
    if abs(gap) < MANY:
        return None
    if unit is None or pair.rough is None:
        return float(gap)
    change, error = _level_change(pair, equations)
    # Moderators may account for the gap, and a few rows may show one by chance.
    noise = unit * np.hypot(error, pair.spread / np.sqrt(pair.pilot.subjects))
    unexplained = unit * change * np.sign(gap) > max(MANY, FEW + 2 * noise)
    return float(gap) if unexplained else None


def _are_other_units(pair: Pair, equations: Correspondence, size: float) -> bool:
    """Other units change the size and the SD together, and no moderator accounts for either."""
    if abs(size) < FEW:
        return False
    fitted, values, sd = pair.fitted, observed(pair.model), spread_of(pair.model)
    carried, free = equations.split(pair.main.design.matrix)
    predicted = carried @ pair.expected(equations).mean + offset_of(pair.model)
    predicted += free @ np.linalg.lstsq(free, values - predicted)[0]
    expected_sd = np.sqrt(predicted.var() + max(pair.spread**2 - float(fitted.var()), 0))
    many = abs(size) > MANY
    if many and columns.far_apart(values, predicted, max(sd, expected_sd)):
        return True
    # Near 0, as for a difference, the size is only the SD again.
    off_zero = abs(values.mean()) > sd and abs(fitted.mean()) > pair.spread
    if isinstance(pair.model.family, Reported) or not min(sd, expected_sd) > 0:
        # One row has no SD, and an estimate's error goes with its study's size.
        apart = abs(values.mean() - predicted.mean()) > _ERRORS * np.hypot(sd, expected_sd)
        return bool(many and off_zero and apart)
    spread = np.log(sd / expected_sd)
    if spread * np.sign(size) < FEW:
        return False
    freedom = (max(len(rows) - 1, 1) for rows in (values, fitted))
    below = special.fdtr(*freedom, np.exp(2 * spread))
    signs = min(below, 1 - below) < _CHANCE, off_zero
    return any(signs) if many else all(signs)


def _times(gap: float) -> str:
    return f"about {np.exp(abs(gap)):.3g} times as {'large' if gap > 0 else 'small'} here"


def _how_to_say(name: str) -> str:
    return (
        f"Give from_pilot {example(name)}: (0, 10) and (0, 1) for cm and then mm, (0, 12) and "
        "(0, 1) for years and then months, or (0, 1) twice if the units are the same."
    )
