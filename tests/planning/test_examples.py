import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("name", mp.planning.__all__)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(getattr(mp.planning, name))
