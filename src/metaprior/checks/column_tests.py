"""Whether a column that the formula leaves out predicts the results.

Given the SDs, the rows' covariance V is known, and adding a column to the moderators gives an F
test in generalised least squares. Its p-value is averaged over the SDs' posterior.

But a column that matters has inflated `tau`, which hides it. So for a trend among independent
rows, `tau` is estimated anew with the column in the model, by restricted maximum likelihood. That
is the test of Knapp and Hartung (2003), in the form that never scales the errors down.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.checks.candidates import PRECISION, Candidate
from metaprior.checks.normal_scores import normal_data
from metaprior.common.arrays import Floats, Integers, evenly_chosen
from metaprior.formula.specification import Specification
from metaprior.formula.standardised import less_group_means, orthonormal, standardised
from metaprior.inference.covariance.least_squares import scatter_of
from metaprior.inference.engines.normal_approximation import NormalData
from metaprior.inference.posterior import Posterior

NODES = 8  # Values of the SDs that a p-value is averaged over.
TAU_FACTORS = 2.0 ** np.arange(-5, 1.5, 0.5)
"""Multiples of its posterior median, among which `tau` is sought with a column in the model."""
UNINFORMATIVE = 1e4
"""A row with this many times the median variance says nothing, and adds no degree of freedom."""
SPANNED = 1e-6  # If no more is left of a standardised column, the formula's terms span it.
FLOOR = 1e-12  # Keeps a variance or a curvature, of about 1, from 0.
FLOAT_NOISE = 1e-14  # The share of a column that rounding leaves after an exact fit.

type Result = tuple[Candidate, float, bool]  # With its p-value, and whether results rise with it.


@dataclass(frozen=True)
class ColumnTest:
    candidate: Candidate
    p: float
    adjusted: float
    """Allowing for the number of columns. Precision is a test of its own, and needs none."""
    rising: bool
    """For a trend, whether results grow with the column."""


@np.errstate(all="ignore")
def column_tests(posterior: Posterior, candidates: Sequence[Candidate]) -> list[ColumnTest]:
    """The strongest first. A column that the formula's own terms already span is left out."""
    data = _Regression.of(posterior) if candidates else None
    if data is None:
        return []
    results = [*_of_trends(data, candidates), *_of_labels(data, candidates)]
    results = [(candidate, p, rising) for candidate, p, rising in results if np.isfinite(p)]
    forms = Counter(candidate.column for candidate, *_ in results if candidate.kind != PRECISION)
    tests = []
    for candidate, p, rising in results:
        # Every column has an equal share of the level, and divides it among its forms.
        adjusted = p if candidate.kind == PRECISION else p * len(forms) * forms[candidate.column]
        tests.append(ColumnTest(candidate, p, min(adjusted, 1), rising))
    return sorted(tests, key=lambda test: (test.adjusted, test.p))


@dataclass(frozen=True, eq=False)
class _Regression:
    """The informative rows as normal data, in units in which the residuals are near 1."""

    spec: Specification
    rows: np.ndarray
    x: Floats
    """Orthogonal columns of mean square 1 that span the formula's own."""
    y: Floats
    """What `x` leaves of the results."""
    scale: float
    freedom: float
    """The share of a degree of freedom that a row is worth: under 1 for rare events."""
    normal: NormalData
    posterior: Posterior

    @classmethod
    def of(cls, posterior: Posterior) -> "_Regression | None":
        """None if the formula leaves nothing to explain."""
        normal, freedom = normal_data(posterior)
        variance = normal.variance(_typical_sds(posterior, 1))[0]
        rows = variance <= UNINFORMATIVE * np.quantile(variance, 0.5, method="lower")
        spec = posterior.spec if rows.all() else posterior.spec.take(rows)
        x = orthonormal(standardised(spec.design.matrix)[0]) * np.sqrt(spec.rows)
        y = _residual(normal.values[rows] - spec.design.offset, x)
        scale = float(np.sqrt(np.mean(y**2)))
        if not scale:
            return None
        return cls(spec, rows, x, y / scale, scale, float(freedom[rows].mean()), normal, posterior)

    def own_variance(self, sds: Floats) -> Floats:
        return np.maximum(self.normal.variance(sds, self.rows) / self.scale**2, FLOOR)

    def scatter(self, sds: Floats, columns: list[Floats], labels: Integers | None = None) -> Floats:
        variances, stacked = (self.spec.term_sds(sds) / self.scale) ** 2, np.column_stack(columns)
        return scatter_of(self.spec, variances, self.own_variance(sds), stacked, labels)


def _of_trends(data: _Regression, candidates: Sequence[Candidate]) -> Iterator[Result]:
    spec, x = data.spec, data.x
    trends = [(c, c.values[data.rows]) for c in candidates if c.values is not None]
    if not trends:
        return
    values = np.hstack([values - values[0] for _, values in trends])
    added = _residual(standardised(np.column_stack([np.ones(spec.rows), values]))[0][:, 1:], x)

    # Where the values stand alone, tau is the F test's own scale.
    anew = not spec.terms and spec.sds["tau"].fixed is None and spec.response.variance.any()
    sds = _typical_sds(data.posterior, 1 if anew else NODES)
    if anew:
        sds = np.repeat(sds, len(TAU_FACTORS), axis=0)
        spec.tau(sds)[:] *= TAU_FACTORS
    scatter = data.scatter(sds, [x, added, data.y])
    left = _after_fitting(scatter, x.shape[1])
    misfit, slopes = left[:, -1, -1:], left[:, :-1, -1]
    information = np.diagonal(left, axis1=1, axis2=2)[:, :-1]
    gains = slopes**2 / information
    free = spec.rows - x.shape[1] - 1
    # Results that agree better than their errors allow, as zero counts do, prove nothing more.
    least_misfit = free if anew or spec.response.discrete else 0
    p = _f_test(gains, np.maximum(misfit - gains, least_misfit), 1, free)
    if anew:
        log_det = np.linalg.slogdet(scatter[:, : x.shape[1], : x.shape[1]])[1]
        log_det = log_det + np.log(data.own_variance(sds)).sum(axis=1)
        shares = _at_peak(-(log_det[:, None] + np.log(information) + misfit - gains) / 2)
        p, slopes = np.exp((shares * np.log(p + 1e-300)).sum(axis=0)), shares * slopes
    else:
        p = p.mean(axis=0)
    p[np.abs(added).max(axis=0) < SPANNED] = np.nan

    ends = np.cumsum([values.shape[1] for _, values in trends])[:-1]
    each = zip(trends, np.split(p, ends), np.split(slopes.sum(axis=0) > 0, ends), strict=True)
    for (candidate, _), forms, rising in each:
        weakest = float(forms.max()) if len(set(rising)) == 1 or np.isnan(forms).any() else 1.0
        yield candidate, weakest, bool(rising[0])


def _at_peak(heights: Floats) -> Floats:
    """For each column, the shares of the evenly spaced nodes that interpolate at its peak."""
    middle = np.nan_to_num(heights, nan=-np.inf).argmax(axis=0).clip(1, len(heights) - 2)
    down, top, up = np.take_along_axis(heights, middle + np.array([[-1], [0], [1]]), axis=0)
    step = (up - down) / (2 * np.maximum(2 * top - up - down, FLOOR))
    peak = middle + np.nan_to_num(step).clip(-1, 1)
    return np.maximum(1 - np.abs(np.arange(len(heights))[:, None] - peak), 0)


def _of_labels(data: _Regression, candidates: Sequence[Candidate]) -> Iterator[Result]:
    spec, x, y = data.spec, data.x, data.y
    labels = [(c, c.codes[data.rows]) for c in candidates if c.codes is not None]
    if not labels:
        return
    sds = _typical_sds(data.posterior, NODES)
    # The last node has no spread between studies, only their sampling errors.
    sds = np.vstack([sds, np.zeros_like(sds[0])])
    misfit = _after_fitting(data.scatter(sds, [x, y]), x.shape[1])[:, 0, 0]
    for candidate, codes in labels:
        codes = np.unique(codes, return_inverse=True)[1]
        varying = orthonormal(less_group_means(x, codes)) * np.sqrt(spec.rows)
        used = codes.max() + 1 + varying.shape[1]
        if not x.shape[1] < used < len(y):
            continue
        scatter = data.scatter(sds, [varying, y], codes)
        gains, added = (
            misfit - _after_fitting(scatter, varying.shape[1])[:, 0, 0],
            used - x.shape[1],
        )
        p = float(_f_test(gains, misfit - gains, added, data.freedom * (len(y) - used))[:-1].mean())
        if spec.response.discrete:
            # Zero counts agree far better than their errors allow, which is no evidence.
            p = max(p, float(special.chdtrc(added, max(gains[-1], 0))))
        yield candidate, p, False


def _f_test(gain: Floats, misfit: Floats, added: int, free: float) -> Floats:
    """The p-value of a gain in fit from `added` coefficients, with the misfit that is left."""
    if free <= 0:
        return np.full_like(gain, np.nan)
    return special.betainc(free / 2, added / 2, np.clip(misfit / (misfit + gain), 0, 1))


def _after_fitting(scatter: Floats, count: int) -> Floats:
    """What is left of a scatter matrix once its first `count` columns are fitted."""
    cross = scatter[:, :count, count:]
    fitted = np.linalg.pinv(scatter[:, :count, :count], hermitian=True) @ cross
    return scatter[:, count:, count:] - cross.mT @ fitted


def _residual(values: Floats, x: Floats) -> Floats:
    """With nothing but rounding left, exactly 0."""
    left = values - x @ (x.T @ values) / len(x)
    real = np.abs(left).max(axis=0, initial=0) > FLOAT_NOISE * np.abs(values).max(axis=0)
    return np.where(real, left, 0.0)


def _typical_sds(posterior: Posterior, count: int) -> Floats:
    """A few nodes that stand for them all, in order of the groups' share of the variance."""
    spec, sds = posterior.spec, posterior.sds
    groups = (spec.group_sds(sds) ** 2).sum(axis=1)
    order = np.argsort(groups / spec.tau(sds) ** 2 if spec.groups else spec.tau(sds))
    return sds[order[evenly_chosen(posterior.node_weights[order], count)]]
