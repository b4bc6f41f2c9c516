import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("item", [mp.Priors, mp.new])
def test_examples(item):
    run_examples(item)
