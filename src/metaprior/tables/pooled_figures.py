"""Whether a row's figures are those of other rows, summed, averaged or pooled."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.tables.intervals import MOST_DECIMALS
from metaprior.tables.roles import estimate_for, first_for, role_of
from metaprior.tables.sheets import SAMPLE

LARGEST_FIGURE = 1e15
"""Larger numbers are codes, and do not add up exactly."""
Z_95 = 1.959964
OFF_STEP = 1e-6
"""The share of a step by which floating point alone can put a figure off it."""
CLOSE = 0.07
"""The share of its error within which a pooled estimate must agree, however it was rounded."""
CLOSEST = 1000
"""To one part in so many of its error it always agrees, as programs differ in their last digits."""
SHARES_ODDS = 1000
"""Shares that add up to 100, beside a row that has 100, are so much less of a coincidence."""
STALE = 10
"""A total that was not brought up to date is within one part in so many of the sum."""
REML_STEPS = 50
"""Ample for the two or three digits that a table prints."""


class Figures:
    """A table's columns of numbers, with NaN for anything else."""

    def __init__(self, columns: Mapping[str, Floats], rows: int) -> None:
        values = np.array(list(columns.values())).reshape(len(columns), rows).T
        values = np.where(np.abs(values) < LARGEST_FIGURE, values, np.nan)
        self.names, self.values = list(columns), values
        # What each cell adds to a sum. A column with negative values adds nothing.
        self.addends = np.where((values < 0).any(axis=0) | np.isnan(values), 0.0, values)
        # To what each column is rounded: 1, 0.1, 0.01 and so on.
        units = 10.0 ** -np.arange(MOST_DECIMALS + 1)
        scaled = values[:SAMPLE, :, None] / units
        fits = ~(np.abs(scaled - np.round(scaled)) > OFF_STEP).any(axis=0)
        self._steps = np.where(fits.any(axis=1), units[fits.argmax(axis=1)], units[-1])
        # The spacing of each column's values: sizes such as 50, 100 and 150 add up easily.
        multiples = np.round(np.minimum(self.addends[:SAMPLE] / self._steps, 2.0**53))
        self._grains = np.maximum(np.gcd.reduce(multiples.astype(np.int64)), 1) * self._steps
        self._roles = np.array([role_of(name) or "" for name in columns], dtype=str)
        # The columns that a row of sums must get right.
        self._counts = np.isin(self._roles, ("n", "events")) & (self._steps == 1)
        # The columns that repeat an earlier one, as equal arms do, and so add no evidence.
        cells = [column.tobytes() for column in self.addends[:SAMPLE].T]
        self._twins = np.array([cells.index(c) != i for i, c in enumerate(cells)], dtype=bool)

    def chance_of_sums(
        self, rows: Integers, sums: Floats, largest: Floats, terms: Integers | int
    ) -> Floats:
        """Roughly the chance that a study's figures come as near to the sums as each row's do.

        `sums` are of `terms` rows, whose `largest` cells tell a sum from a copy. It is 1 for a row
        that matches in no column, or that has a count which does not match.
        """
        given = self.values[rows]
        # Counts add up exactly, while every rounded term may be off by half a step.
        slack = np.where(self._steps < 1, self._steps * (np.reshape(terms, (-1, 1)) + 1) / 2, 0.0)
        agrees = np.abs(given - sums) <= slack + 1e-9 * sums
        telling = agrees & (given > largest + slack) & ~self._twins
        if not telling.any():
            return np.ones(len(rows))
        chances = np.minimum(np.maximum(self._grains, 2 * slack) / np.maximum(sums, 1e-300), 1)
        all_weight = (self._roles == "weight") & (given == 100)
        chances = np.where(all_weight, chances / SHARES_ODDS, chances)
        chance = np.where(telling, chances, 1.0).prod(axis=1)
        # Each figure of the row had its chance to match.
        chance = np.minimum(chance * (1 + (~agrees & (np.abs(given) > 0)).sum(axis=1)), 1)
        contradicted = (self._counts & ~agrees & (given > 0)).any(axis=1)
        return np.where(contradicted, 1.0, chance)

    def chance_of_sum(self, row: int, others: Integers) -> float:
        block = self.addends[others]
        return self.chance_of_sums(np.array([row]), block.sum(0), block.max(0), len(others))[0]

    def shares_matched(self, row: int, others: Integers, only_sums: bool) -> float:
        """The share of the row's figures that are the others' sum, or another usual statistic."""
        given = ~np.isnan(self.values[row])
        block = self.values[others][:, given]
        with warnings.catch_warnings(action="ignore"):  # A column may be blank throughout.
            spread, count = np.nanstd(block, axis=0, ddof=1), (~np.isnan(block)).sum(axis=0)
            usual = [f(block, axis=0) for f in (np.nansum, np.nanmean, np.nanmedian)]
            usual += [np.nanmin(block, axis=0), np.nanmax(block, axis=0)]
            usual += [spread, spread / np.sqrt(count), count]
        exact = np.array(usual[:1] if only_sums else usual)
        rounded = np.vstack([exact, *(exact.round(digits) for digits in range(MOST_DECIMALS))])
        return float(np.isclose(self.values[row, given], rounded).any(axis=0).mean())

    def means_matched(self, row: int, others: Integers) -> int:
        """In how many varying columns the row has the others' mean; 0 unless it has so in all."""
        block = self.values[others]
        used = ~np.isnan(self.values[row] + block.sum(axis=0)) & (np.ptp(block, axis=0) > 0)
        off = np.abs(self.values[row] - block.mean(axis=0))
        near = off <= np.minimum(self._steps / 2, CLOSE * block.std(axis=0)) + 1e-12
        return int(used.sum()) if near[used].all() else 0

    def nearly_sums(self, row: int, others: Integers) -> bool:
        """Whether the row's counts are near the sums, as in a total gone stale."""
        given, block = self.addends[row, self._counts], self.addends[others][:, self._counts]
        near = np.abs(given - block.sum(axis=0)) <= block.sum(axis=0) / STALE
        return bool(len(given) and near.all() and (given > block.max(axis=0)).all())

    def outweighs(self, row: int, others: Integers) -> bool:
        """Whether the row is more precise than all the others, and lies among them."""
        for y, se, _ in self._estimates:
            known = others[np.isfinite(y[others] + se[others])]
            if len(known) > 1 and y[known].min() <= y[row] <= y[known].max():
                return bool(se[row] < se[known].min())
        return False

    def pools(self, row: int, others: Integers, *, strictly: bool = False) -> bool:
        """Whether the row has the others' inverse-variance mean, and that mean's error.

        `strictly` asks for what a study could hardly have: an error below that of every other.
        """
        for y, se, slack in self._estimates:
            known = others[np.isfinite(y[others]) & (se[others] > 0)]
            if len(known) < 2 or not se[row] > 0 or (strictly and se[row] >= se[known].min()):
                continue
            # The studies were rounded too, which about doubles the error of rounding.
            near = np.clip(2 * slack[row], se[row] / CLOSEST, CLOSE * se[row])
            for mean, error in _pooled_means(y[known], se[known] ** 2):
                if abs(y[row] - mean) <= near and abs(se[row] - error) <= near:
                    return True
        return False

    @cached_property
    def _estimates(self) -> list[tuple[Floats, Floats, Floats]]:
        """Estimates, their errors and their rounding, on each scale that they may be pooled on."""
        column = dict(zip(self.names, self.values.T, strict=True))
        error = first_for(self.names, "se", "var")
        lower, upper = first_for(self.names, "lower"), first_for(self.names, "upper")
        errors, found = [], []
        with np.errstate(all="ignore"):
            if error:
                se = np.sqrt(column[error]) if role_of(error) == "var" else column[error]
                errors.append((error, se, se))
            if lower and upper:
                widths = column[upper] - column[lower], np.log(column[upper] / column[lower])
                errors.append((lower, widths[0] / (2 * Z_95), widths[1] / (2 * Z_95)))
            for source, se, log_se in errors:
                if name := estimate_for(source, self.names):
                    y = column[name]
                    half = np.full_like(y, self._steps[self.names.index(name)] / 2)
                    found.append((y, se, half))
                    if not (y <= 0).any():
                        found.append((np.log(y), log_se, half / y))
        return found


def _pooled_means(y: Floats, variance: Floats) -> Iterator[tuple[float, float]]:
    """The mean and its error under a common effect, DerSimonian and Laird's tau, and REML's."""

    def pooled(tau2: float) -> tuple[float, float]:
        weights = 1 / (variance + tau2)
        return weights @ y / weights.sum(), weights.sum() ** -0.5

    yield pooled(0)
    w = 1 / variance
    excess = w @ (y - pooled(0)[0]) ** 2 - (len(y) - 1)
    scale = w.sum() - w @ w / w.sum()
    if excess <= 0 or scale <= 0:
        return
    tau2 = float(excess / scale)
    yield pooled(tau2)
    for _ in range(REML_STEPS):
        w = 1 / (variance + tau2)
        residuals = y - w @ y / w.sum()
        tau2 = max(float(w**2 @ (residuals**2 - variance) / (w @ w) + 1 / w.sum()), 0.0)
    yield pooled(tau2)
