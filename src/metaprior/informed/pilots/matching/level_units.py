"""Refuse an offset or an outcome that seems to have other units, which show in the level.

The thresholds, and the reasons for consulting the outcomes, are those of `moderator_units`.
"""

import numpy as np
from scipy import special

from metaprior.common.errors import MetapriorError, listed
from metaprior.informed.pilots.family_traits import is_measured
from metaprior.informed.pilots.matching.moderator_units import FEW, MANY, far_apart, units_advice
from metaprior.informed.pilots.matching.pair import Pair
from metaprior.informed.pilots.outcome_scale import POWERS, OutcomeScale
from metaprior.informed.pilots.pilot_summary import PilotSummary
from metaprior.informed.pilots.translation import units_option
from metaprior.tables.labels import folded

_RATE_MOVED = np.log(3.5)  # A rate seldom moves more between years; from weeks to months, by 4.35.
_SDS_DIFFER_BELOW = 0.001  # The chance of so large a ratio of two SDs that are the same.
_ERRORS = 3.0  # A lone outcome that lies fewer errors from the pilot's may do so by chance.
_QUARTILE = 0.674  # The median size of normal values around 0, in SDs.
_NOT_CARRIED = 1e-12  # A smaller share of the information on the level is rounding error.


def require_common_level(pair: Pair) -> None:
    if not pair.scale.has_units:
        _require_common_offset(pair)
    outcome = pair.pilot.study.outcome
    if not is_measured(outcome.family) or outcome.column in pair.pilot.translation.standardised:
        return
    if (gap := _outcome_gap(pair)) is not None:
        raise MetapriorError(
            f"The outcome {outcome.column!r} is {_times(gap)} as in the pilot, so its units may "
            "differ. Give it in the same units in both studies. If they are the same, give "
            f"from_pilot {units_option(outcome.column, '(0, 1)')}."
        )


def _require_common_offset(pair: Pair) -> None:
    names, gap = _offset_gap(pair)
    if abs(gap) < FEW:
        return
    change, error = _level_change(pair)
    # Other units move the rate against the offset by as much. A longer interval leaves it alone.
    against = -change * np.sign(gap)
    borne_out = against + error < abs(gap) / 2
    if (abs(gap) > MANY and not borne_out) or against - 2 * error > _RATE_MOVED:
        raise MetapriorError(
            f"The offset's {listed([repr(name) for name in names])} is {_times(gap)} as in the "
            f"pilot, and the outcomes do not show it, so its units may differ. "
            + units_advice(names[0])
        )


def _offset_gap(pair: Pair) -> tuple[list[str], float]:
    """The pilot's columns in an offset, and how much larger that offset is in the main study."""
    pilot, main, translation = pair.pilot.study, pair.main, pair.pilot.translation
    theirs, ours = pair.translated, translation.as_main(pilot.table)
    olds = {folded(translation.main_name(name)): name for name in theirs}
    for study, rows, sign in ((pilot, theirs, 1), (main, ours, -1)):
        used = study.offset.variables
        names = list(used) if study is pilot else [olds.get(folded(name), "") for name in used]
        if not names or not set(names) <= set(olds.values()) - set(translation.standardised):
            continue
        if pilot.table[names].notna().all(axis=None) and theirs[names].notna().all(axis=None):
            gap = study.offset.at(rows)[1].mean() - study.offset.offset.mean()
            return names, sign * float(gap)
    return [], 0.0


def _level_change(pair: Pair) -> tuple[float, float]:
    """How far the main study lies above what the pilot predicts for its rows, and the error."""
    whole, likelihood = pair.regression.level, pair.likelihood
    if not whole.any():
        return 0.0, np.inf
    information = likelihood.level @ likelihood.level
    if information < _NOT_CARRIED * (whole @ whole):
        # The level is not carried, so nothing is predicted of it.
        return 0.0, 0.0
    residuals = likelihood.response - likelihood.design @ pair.expected.mean
    return float(likelihood.level @ residuals / information), float(information**-0.5)


def _outcome_gap(pair: Pair) -> float | None:
    """The log of the factor between the outcomes, if it looks like one between units."""
    scale, unit = pair.scale, pair.scale.log_unit
    old, new = _pilots_size(pair.pilot, scale), scale.typical(scale.observed)
    if unit and scale.link == "identity":
        gap = unit * (new - old)
    elif old and new:
        gap = float(np.log(new / old))
    else:
        return None
    if scale.has_units:
        return gap if _are_other_units(pair, gap) else None
    if abs(gap) < MANY or (unit is None and scale.link not in POWERS):
        return None
    if unit is None or not pair.regression.level.any():
        return gap
    change, error = _level_change(pair)
    # Moderators may account for the gap, and a few rows may show one by chance.
    noise = unit * np.hypot(error, pair.pilot.unit / np.sqrt(pair.pilot.study.subjects))
    unexplained = unit * change * np.sign(gap) > max(MANY, FEW + 2 * noise)
    return gap if unexplained else None


def _pilots_size(pilot: PilotSummary, scale: OutcomeScale) -> float:
    """The pilot's typical outcome, or else what its fitted values suggest."""
    if pilot.typical is not None:
        return pilot.typical
    if scale.link == "log":
        return scale.typical(np.exp(pilot.fitted))
    size = scale.typical(pilot.fitted) ** (1 / POWERS.get(scale.link, 1))
    return max(size, _QUARTILE * pilot.unit) if scale.has_units else size


def _are_other_units(pair: Pair, size: float) -> bool:
    """Other units change the size and the SD together, and no moderator accounts for either."""
    if abs(size) < FEW:
        return False
    fitted, values, sd = pair.pilot.fitted, pair.scale.observed, pair.scale.sizeable_change
    carried, free = pair.equations.split(pair.main.design.matrix)
    predicted = carried @ pair.expected.mean + pair.scale.offset
    predicted += free @ np.linalg.lstsq(free, values - predicted)[0]
    expected_sd = np.sqrt(predicted.var() + max(pair.pilot.unit**2 - float(fitted.var()), 0))
    many = abs(size) > MANY
    if many and far_apart(values, predicted, max(sd, expected_sd)):
        return True
    # Near 0, as for a difference, the size is only the SD again.
    off_zero = abs(values.mean()) > sd and abs(fitted.mean()) > pair.pilot.unit
    if pair.scale.variances is not None or not min(sd, expected_sd) > 0:
        # One row has no SD, and an estimate's error goes with its study's size.
        apart = abs(values.mean() - predicted.mean()) > _ERRORS * np.hypot(sd, expected_sd)
        return bool(many and off_zero and apart)
    spread = np.log(sd / expected_sd)
    if spread * np.sign(size) < FEW:
        return False
    freedom = (max(len(rows) - 1, 1) for rows in (values, fitted))
    below = special.fdtr(*freedom, np.exp(2 * spread))
    signs = min(below, 1 - below) < _SDS_DIFFER_BELOW, off_zero
    return any(signs) if many else all(signs)


def _times(gap: float) -> str:
    return f"about {np.exp(abs(gap)):.3g} times as {'large' if gap > 0 else 'small'} here"
