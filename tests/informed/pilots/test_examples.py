"""The examples in the docstrings."""

import pytest

import metaprior as mp
from examples import run_examples
from metaprior.informed.pilots.matching.pair import Mapped
from metaprior.informed.pilots.worth.verdict import PriorValue


@pytest.mark.sampling
@pytest.mark.parametrize(
    "item", [mp.from_pilot, mp.PilotPriors, Mapped, mp.prior_value, PriorValue, mp.annual_mortality]
)
def test_examples(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(item)
