import pytest
from matplotlib import pyplot

import metaprior as mp
from examples import run_examples

SAMPLED = {"JointFit", "JointModel", "JointSensitivity", "compare"}
ITEMS = [
    pytest.param(name, marks=[pytest.mark.sampling] if name in SAMPLED else [])
    for name in sorted({getattr(mp.edna, name).__name__ for name in mp.edna.__all__})
]


@pytest.mark.parametrize("name", ITEMS)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(getattr(mp.edna, name))
    pyplot.close("all")


def test_the_sensitivity_has_both_names():
    assert mp.edna.Sensitivity is mp.edna.JointSensitivity
