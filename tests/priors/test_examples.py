import pytest

import metaprior as mp
from examples import run_examples
from metaprior.priors.operations.predictive import PredictedCounts
from metaprior.priors.operations.sample_size import SampleSize
from metaprior.priors.operations.updating import Conflict
from metaprior.priors.sources import Loss


@pytest.mark.parametrize("item", [mp.Prior, mp.elicit, Conflict, Loss, PredictedCounts, SampleSize])
def test_the_examples_run(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(item)
