import pytest

import metaprior as mp
from examples import run_examples
from metaprior.checks.check import Check
from metaprior.checks.findings import Finding
from metaprior.checks.sensitivity import Sensitivity


@pytest.mark.parametrize("item", [mp.compare, Check, Finding, Sensitivity])
def test_examples(item):
    run_examples(item)
