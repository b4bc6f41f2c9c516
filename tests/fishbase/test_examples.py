import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("name", mp.fishbase.__all__)
def test_examples(name, folder, registry, tmp_path, monkeypatch):
    """On the made-up release: as the default registry, and as a folder to import."""
    monkeypatch.setenv("METAPRIOR_REGISTRY", str(registry.path))
    monkeypatch.chdir(folder.parent)
    run_examples(getattr(mp.fishbase, name))
