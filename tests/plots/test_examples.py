import pytest
from matplotlib import pyplot

import metaprior as mp
from examples import run_examples


@pytest.mark.parametrize("name", mp.plots.__all__)
def test_examples(name):
    run_examples(getattr(mp.plots, name))
    pyplot.close("all")
