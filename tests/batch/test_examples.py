import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("item", [mp.fit_each, mp.learn_tau])
def test_examples(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(item)
