import pytest

import metaprior as mp
from examples import run_examples
from metaprior.prediction.fitted import with_priors


@pytest.mark.parametrize("item", [mp.Model, mp.Fit])
def test_examples(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(item)


def test_other_priors_leave_every_other_argument_as_it_was():
    table = {"e": [3, 9, 5], "n": [40, 50, 45]}
    options = {"link": "cloglog", "units": "a year", "heterogeneity": "student_t"}
    model = mp.Model("p(e, n) ~ 1", table, {"Intercept": "Normal(-2, 1)"}, **options)
    expected = mp.Model("p(e, n) ~ 1", table, {"tau": "HalfNormal(1)"}, **options)
    other = with_priors(model, expected.priors)
    assert (repr(other), other.provenance) == (repr(expected), expected.provenance)
