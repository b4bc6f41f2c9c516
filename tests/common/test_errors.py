import pytest

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("item", [mp.MetapriorError, mp.ConvergenceError])
def test_examples(item):
    run_examples(item)
