"""Sample sizes against closed forms and enumeration."""

import numpy as np
import pytest
from scipy import stats

from metaprior import MetapriorError, Prior
from metaprior.planning import sample_size


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (0, 1e-9), (1e6, 1)])
def test_a_normal_prior_saves_its_own_worth(shift, unit):
    prior = Prior("Normal", mu=shift, sigma=0.5 * unit)
    sizes = sample_size(prior, width=0.7 * unit, sigma=2 * unit, level=0.9)
    expected = np.ceil((2 * stats.norm.ppf(0.95) * 2 / 0.7) ** 2)
    assert (sizes.with_prior, sizes.without_prior, sizes.saved) == (expected - 16, expected, 16)


def test_a_posterior_sd_and_the_sentence():
    sizes = sample_size(Prior("Normal(16, 1)", units="cm"), sd=0.3, sigma=2, truth=17)
    assert str(sizes) == (
        "For a posterior SD of 0.3 cm on average: 41 observations with the prior, and 45 without. "
        "The prior saves 4."
    )


@pytest.mark.parametrize("assurance", [None, 0.8])
@pytest.mark.parametrize("truth", [None, 0.6, 0])
def test_binomial_sizes_by_enumeration(assurance, truth):
    def enough(n, a, b):
        y = np.arange(n + 1)
        widths = np.ptp(stats.beta.interval(0.95, a + y, b + n - y), axis=0)
        chances = (stats.betabinom(n, 4, 16) if truth is None else stats.binom(n, truth)).pmf(y)
        return widths @ chances <= 0.25 if assurance is None else chances @ (widths <= 0.25) >= 0.8

    sizes = sample_size("Beta(4, 16)", width=0.25, truth=truth, assurance=assurance)
    expected = [next(n for n in range(99) if enough(n, *prior)) for prior in [(4, 16), (1, 1)]]
    assert [sizes.with_prior, sizes.without_prior] == expected


@pytest.mark.parametrize("unit", [1, 1e-6])
@pytest.mark.parametrize("width", [1, 0.1])
def test_poisson_sizes_by_enumeration(unit, width):
    def average(exposure, shape, rate):
        y = np.arange(20 * exposure + 100)
        ends = stats.gamma.interval(0.95, shape + y, scale=1 / (rate + exposure))
        return np.ptp(ends, axis=0) @ stats.nbinom.pmf(y, 20, 4 / (4 + exposure))

    sizes = sample_size(Prior("Gamma", alpha=20, beta=4 / unit), width=width * unit)
    for size, prior in [(sizes.with_prior * unit, (20, 4)), (sizes.without_prior * unit, (1, 0))]:
        step = 10 ** np.floor(np.log10(size) - 2)
        assert average(size, *prior) <= width < average(size - step, *prior)


def test_a_prior_that_is_precise_enough_needs_no_study():
    assert sample_size("Beta(400, 1600)", width=0.25).with_prior == 0


def test_a_prior_that_misleads_costs_patients():
    sizes = sample_size("Beta(20, 20)", width=0.1, truth=0.01)
    assert sizes.saved < 0 and "costs" in str(sizes)


def test_a_heavy_tailed_rate_needs_an_assurance():
    heavy = {"prior": "LogStudentT(3, 0, 0.3)", "width": 0.5, "outcome": "poisson"}
    with pytest.raises(MetapriorError, match="Pass assurance"):
        sample_size(**heavy)
    # The width rises with the rate, so the rate's own 80% quantile nearly sets the size.
    at_quantile = sample_size(**heavy, truth=float(Prior(heavy["prior"]).ppf(0.8)))
    assured = sample_size(**heavy, assurance=0.8)
    assert assured.without_prior == pytest.approx(at_quantile.without_prior, rel=0.04)


@pytest.mark.parametrize(
    ("prior", "options", "message"),
    [
        ("Beta(1, 1)", {}, "one of width= and sd="),
        ("Beta(1, 1)", {"width": -1}, "above 0"),
        ("Beta(1, 1)", {"width": 10}, "percentage"),
        ("Beta(1, 1)", {"width": 0.1, "truth": 25}, "percentage"),
        ("Beta(1, 1)", {"width": 1e-7}, "No size up to"),
        ("Gamma(1, 1)", {"width": 1e-9}, "No size up to"),
        ("Normal(0, 1)", {"width": 1}, "pass sigma"),
        ("Beta(1, 1)", {"width": 0.1, "outcome": "binomial", "sigma": 1}, "leave it out"),
    ],
)
def test_impossible_goals(prior, options, message):
    with pytest.raises(MetapriorError, match=message):
        sample_size(prior, **options)
