"""The example in the docstring of `informed_model`."""

import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.sampling
def test_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(mp.informed_model)
