import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metaprior import MetapriorError
from metaprior.priors.elicit import elicit

FAMILIES = ["Normal", "StudentT", "LogNormal", "Gamma", "Beta"]


def parameters(prior):
    return np.ravel(prior.distribution.parts[0].parameters)


def test_negative_controls_and_the_stronger_statement():
    assert parameters(elicit("Beta", events=0, n=5)).tolist() == [1, 6]
    sure = elicit("Beta", below=0.2, probability=0.99)
    assert parameters(sure) == pytest.approx([1, np.log(0.01) / np.log(0.8)])
    assert elicit("Beta", above=0.2, probability=0.99).sf(0.2) == pytest.approx(0.99)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mean_with_an_sd_or_a_cv(family):
    for prior in (elicit(family, mean=0.2, sd=0.05), elicit(family, mean=0.2, cv=0.25)):
        assert [prior.mean(), prior.std()] == pytest.approx([0.2, 0.05])


def test_a_median_with_a_spread():
    assert parameters(elicit("LogNormal", median=0.2, cv=0.5329)) == pytest.approx(
        [np.log(0.2), 0.5], rel=1e-4
    )
    prior = elicit("LogNormal", median=0.2, sd=0.3)
    assert [prior.median(), prior.std()] == pytest.approx([0.2, 0.3])


@given(st.sampled_from(FAMILIES), st.floats(1e-6, 0.5), st.floats(1e-3, 0.49), st.floats(0.5, 0.99))
def test_an_interval_is_met(family, low, width, level):
    prior = elicit(family, interval=(low, low + width), probability=level)
    assert prior.interval(level) == pytest.approx((low, low + width), rel=1e-6)


@pytest.mark.parametrize("ends", [(1e9 - 2, 1e9 + 2), (1e-9, 2e-9), (-3e9, 5e9)])
def test_units_do_not_matter(ends):
    got = elicit("Normal", interval=ends).interval()
    assert got == pytest.approx(ends, rel=0, abs=1e-6 * np.ptp(ends))


def test_a_mean_with_a_tail():
    gamma = elicit("Gamma", mean=1, below=10, probability=0.9907863)
    assert parameters(gamma) == pytest.approx([0.25, 0.25], rel=1e-4)
    beta = elicit("Beta", mean=1 / 21, below=0.2, probability=0.9884708)
    assert parameters(beta) == pytest.approx([1, 20], rel=1e-4)


@pytest.mark.parametrize("family", ["HalfNormal", "HalfCauchy", "Exponential", "Gamma"])
def test_a_tail_alone_sets_a_scale(family):
    assert elicit(family, below=2, probability=0.9).cdf(2) == pytest.approx(0.9)


def test_more_quantiles_than_parameters_give_the_nearest_fit_and_say_so():
    assert not elicit("Normal", quantiles={0.25: 9, 0.5: 10, 0.75: 11}).notes
    prior = elicit("LogNormal", quantiles={0.25: 10, 0.5: 14, 0.75: 21}, units="cm")
    assert prior.cdf([10, 14, 21]) == pytest.approx([0.25, 0.5, 0.75], abs=0.02)
    assert "nearest fit" in prior.notes[0] and prior.units == "cm"


@pytest.mark.parametrize(
    ("family", "known", "message"),
    [
        ("Normal", {"quantiles": {0.1: 5, 0.9: 3}}, "contradict"),
        ("Normal", {"interval": (5, 3)}, "contradict"),
        ("Normal", {"quantiles": {0.5: 5}, "median": 4}, "contradict"),
        ("Normal", {"mean": 5, "below": 3}, "contradict"),
        ("Normal", {"mean": 5, "median": 5}, "spread open"),
        ("Normal", {"quantiles": {0.1: 0, 0.5: 0.01, 0.9: 10}}, "contradict"),
        ("Normal", {"quantiles": {10: 1, 90: 2}}, "write 0.2"),
        ("Normal", {"below": 3}, "needs two"),
        ("Normal", {"mean": 1, "sd": 1, "cv": 1}, "one of sd and cv"),
        ("Normal", {"mean": -1, "cv": 1}, "positive mean"),
        ("Beta", {"mean": 16, "sd": 2}, "16 is impossible"),
        ("Beta", {"mean": 0.5, "sd": 0.6}, "SD below 0.5"),
        ("Beta", {"events": 6, "n": 5}, "more events"),
        ("Gamma", {"events": 0, "n": 5}, "Controls give a Beta"),
    ],
)
def test_impossible_statements(family, known, message):
    with pytest.raises(MetapriorError, match=message):
        elicit(family, **known)
