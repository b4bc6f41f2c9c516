import pandas as pd
import pytest

from metaprior.user_registry import Registry


@pytest.fixture
def registry():
    return Registry()


@pytest.fixture
def cod():
    return pd.DataFrame(
        {
            "id": ["a", "b", "c"],
            "lm": [40.5, 44.0, 52.25],
            "se": [1.0, None, 2.0],
            "n": [30, 41, 12],
            "sex": ["female", "male", "female"],
        }
    )


@pytest.fixture
def stocked(registry, cod):
    registry.add("cod", cod, "First", author="lab", units="cm", formula="est(lm, se) ~ 1")
    return registry
