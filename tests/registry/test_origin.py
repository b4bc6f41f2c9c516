import pandas as pd
import pytest

from metaprior.model import Model
from metaprior.tables.origin import Origin, origin_of

USED = ["LM", "series"]


@pytest.fixture
def baltic(registry):
    return registry.studies("herring-lm", {"SEA": "baltic"})


def test_untouched_rows_claim_their_revision(baltic, tmp_path):
    baltic.assign(remark="x", sex="?").to_parquet(tmp_path / "copy")
    origin = origin_of(pd.read_parquet(tmp_path / "copy"), USED)
    assert (origin.collection, origin.revision, origin.units) == ("herring-lm", 2, "cm")
    assert origin.where == (("sea", ("Baltic",)),)


@pytest.mark.parametrize(
    "edit", [lambda t: t[t["sex"] == "male"], lambda t: t[::-1], lambda t: t.assign(series="one")]
)
def test_other_edits_keep_only_units_and_credit(baltic, edit):
    origin = origin_of(edit(baltic), USED)
    assert (origin.collection, origin.revision, origin.where) == (None, None, ())
    assert origin.units == "cm" and "FishBase" in origin.citations[0]


def test_changed_values_claim_nothing(baltic):
    assert origin_of(baltic.rename(columns={"lm": "x"}), ["x"]) == Origin()
    baltic["lm"] *= 10
    assert origin_of(baltic, USED) == Origin()
    prior = Model("log(lm) ~ 1 + (1|series)", baltic).fit().predict_prior()
    assert (prior.units, prior.sources.collection, prior.sources.revision) == (None, None, None)
