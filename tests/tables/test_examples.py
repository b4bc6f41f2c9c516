import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("item", [mp.read_studies, mp.effect_sizes])
def test_examples(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(item)
