import pytest

import metaprior as mp
from examples import run_examples
from metaprior.registry.contents import Contents
from metaprior.registry.draft import Change
from metaprior.registry.store import Revision


@pytest.mark.parametrize("item", [mp.Registry, Change, Contents, Revision])
def test_examples(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(item)
