import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import metaprior as mp
from metaprior.cli import app
from metaprior.fishbase import from_registry
from metaprior.fishbase.taxonomic_model import TaxonomicModel
from metaprior.registry.verification import verify

Q = [0.025, 0.25, 0.5, 0.75, 0.975]
HERRING = "Fictus marinus"


def distance(one, other):
    """The largest move of a quantile, as a share of the 95% interval on the log scale."""
    one, other = np.log(one), np.log(other)
    return np.max(np.abs(one - other) / (other[..., -1:] - other[..., :1]))


def test_every_prior_is_that_of_an_ordinary_model(imported):
    rows = imported.studies("fishbase-lm").dropna(subset="lmax")
    formula = "log(lm) ~ log(lmax) + log(size) + (1|order/family/genus/species/source)"
    fit = mp.Model(formula, rows).fit()
    names = [HERRING, "Solus unicus", *(f"Genus{n % 45} species{n}" for n in range(100, 112))]
    for prior in mp.fishbase.priors(names, "lm", imported).values():
        assert distance(prior.ppf(Q), fit.predict_prior(dict(prior.sources.at)).ppf(Q)) < 1e-3
    prior = mp.fishbase.prior(HERRING, "lm", imported)
    assert dict(prior.sources.at) == {
        "lmax": 40,
        "size": pytest.approx(36),
        "order": "Order1",
        "family": "Family1",
        "genus": "Fictus",
        "species": HERRING,
    }
    assert (prior.units, prior.sources.collection, prior.sources.revision) == (
        "cm",
        "fishbase-lm",
        1,
    )
    assert verify(prior, imported).agrees


def test_the_own_share_is_how_far_the_prior_follows_the_species_own_studies(imported):
    fit, prior = (call(HERRING, "lm", imported) for call in (mp.fishbase.fit, mp.fishbase.prior))
    rows, fixed = fit.model.data, fit.summary()["50%"].filter(like="tau").to_dict()
    doubled = rows.assign(lm=rows["lm"] * np.where(rows["species"] == HERRING, 2, 1))
    models = [mp.Model(prior.sources.formula, table, fixed) for table in (rows, doubled)]
    before, after = (model.fit().predict_priors([dict(prior.sources.at)]) for model in models)
    followed = np.log2(after[0].median() / before[0].median())
    assert TaxonomicModel(models[0]).own_shares(before) == pytest.approx([followed], abs=1e-6)
    line = mp.fishbase.table([HERRING], "lm", imported).iloc[0]
    assert prior.notes[0] == (
        f"{line['own_share']:.0%} of this prior's centre comes from the species' own studies "
        f"(6 rows from 4 sources) and {1 - line['own_share']:.0%} from relatives "
        "(nearest: 1 row in its genus)."
    )


def test_a_species_without_relatives_or_without_a_length_is_told_so(imported):
    table = mp.fishbase.table(None, "lm", imported)
    assert len(table) == 125 and table["own_share"].between(0, 1).all()
    assert ((table["own_share"] == 0) == (table["own_rows"] == 0)).all()
    width = table["97.5%"] / table["2.5%"]
    assert width[HERRING] < width["Solus unicus"] and width[HERRING] < width["Fictus obscurus"]
    found = mp.fishbase.priors(table.index, "lm", imported)
    assert found[HERRING].median() == pytest.approx(table.loc[HERRING, "50%"], rel=1e-6)
    assert "none in its order" in found["Solus unicus"].notes[0]
    unsized = found["Fictus obscurus"]
    assert "no maximum length" in unsized.notes[1] and "lmax" not in unsized.sources.formula
    assert "maturity-14" in unsized.sources.studies
    assert found["Planus latus"].quantity == "length at maturity (disc width) of Planus latus"


def test_another_trait_recovers_the_made_up_rule(imported):
    prior = mp.fishbase.prior("Solus unicus", "K", imported)
    assert prior.units == "1/year" and prior.median() == pytest.approx(12 / 60, rel=0.15)


@given(
    name=st.sampled_from([HERRING, "Story herring"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    gap=st.sampled_from([" ", "  ", "_", "\xa0"]),
    end=st.sampled_from(["", " ", "\n"]),
)
def test_case_and_spaces_in_a_name_do_not_matter(imported, name, case, gap, end):
    typed = case(name).replace(" ", gap) + end
    assert mp.fishbase.priors([typed], "lm", imported)[typed].quantity.endswith(HERRING)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Fictus marinus balticus", "Did you mean 'Fictus marinus'.*whole species"),
        ("Fictus marinis", "Did you mean 'Fictus marinus'"),
        ("F. marinus", "Did you mean 'Fictus marinus'"),
        ("herring", r"Did you mean 'Fictus marinus' \(Story herring\)"),
        ("Fictus", "Did you mean .*'Fictus minor'"),
        ("silverling", "name of 2 species: Fictus minor, Solus unicus"),
        ("", "no species ''"),
        pytest.param("x" * 10**6, "current scientific name", id="long"),
        ([HERRING], "mp.fishbase.priors"),
    ],
)
def test_a_near_miss_is_suggested_and_never_picked(name, message, imported):
    with pytest.raises(mp.MetapriorError, match=message):
        mp.fishbase.prior(name, "lm", imported)


def test_errors_name_the_fix(imported):
    with pytest.raises(mp.MetapriorError, match="metaprior registry fishbase"):
        mp.fishbase.prior(HERRING, "lm")
    with pytest.raises(mp.MetapriorError, match="Did you mean 'linf'"):
        mp.fishbase.prior(HERRING, "linfty", imported)
    with pytest.raises(mp.MetapriorError, match=r"2 more names cannot be used: 'd', 'e'"):
        mp.fishbase.priors([HERRING, *"abcde"], "lm", imported)


def test_one_fit_serves_a_revision_across_runs(registry, monkeypatch):
    fits, fit = [], mp.Model.fit
    monkeypatch.setattr(mp.Model, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    first = mp.fishbase.prior(HERRING, "lm", registry)
    mp.fishbase.prior("Solus unicus", "lm", registry)
    assert not fits
    (registry.path.parent / "registry.sqlite.fits" / "lm-all.npz").write_bytes(b"PK\x03\x04 cut")
    from_registry._read_models.cache_clear()
    assert mp.fishbase.prior(HERRING, "lm", registry).interval() == first.interval()
    registry.retract("fishbase-lm", "maturity-3")
    later = mp.fishbase.priors([HERRING, "Solus unicus"], "lm", registry)[HERRING]
    assert len(fits) == 2 and later.sources.revision == 2 and later.median() > first.median()


def test_a_stock_of_the_users_own_borrows_from_its_genus(registry):
    name = "Fictus marinus balticus"
    row = {"id": ["mine"], "species": [name], "source": ["Us"], "lm": [11]}
    with pytest.raises(mp.MetapriorError, match="Row mine of fishbase-lm cannot be placed"):
        registry.add("fishbase-lm", row)
    assert registry.head("fishbase-lm").number == 1
    registry.add("fishbase-species", {"species": [name], "lmax": [25], "family": ["family1"]})
    registry.add("fishbase-lm", row)
    prior = mp.fishbase.prior(name, "lm", registry)
    assert dict(prior.sources.at)["family"] == "Family1" and "1 row from 1 source" in prior.notes[0]
    assert prior.sources.revision == 2 and "Froese" in prior.sources.citations[0]
    registry.add("fishbase-species", {"species": [HERRING], "lmax": [30]})
    with pytest.raises(mp.MetapriorError, match="more than once"):
        mp.fishbase.prior(HERRING, "lm", registry)


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"lm": 18, "reported_type": "fl"}, "another length type"), ({"lm": 45}, "too long")],
)
def test_a_users_length_that_is_not_comparable_is_refused(cells, message, registry):
    with pytest.raises(mp.MetapriorError, match=f"row mine is.* {message}"):
        registry.add("fishbase-lm", [{"id": "mine", "species": HERRING, "source": "Us"} | cells])


def run(registry, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--registry", str(registry.path)])


def test_verify_sees_a_users_own_rows(registry, tmp_path):
    before, after = tmp_path / "before.json", tmp_path / "after.json"
    mp.fishbase.prior(HERRING, "lm", registry).save(before)
    registry.add("fishbase-lm", [{"id": "mine", "species": HERRING, "source": "Us", "lm": 18}])
    mp.fishbase.prior(HERRING, "lm", registry).save(after)
    old, new = (json.loads(run(registry, "verify", p, "--json").stdout) for p in (before, after))
    assert (old["agrees"], old["added"]) == (True, ["mine"])
    assert (new["agrees"], new["revision"], new["newer_studies"]) == (True, 2, False)


def test_a_species_report_has_the_species_own_labels(registry, tmp_path):
    page = tmp_path / "report.html"
    run(registry, "predict", "fishbase-lm", "--species", HERRING, "--report", page)
    assert f"(total length) of {HERRING} in a new study</" in page.read_text(encoding="utf-8")


def test_commands(folder, imported, tmp_path):
    fresh = mp.Registry()
    assert (
        "would be at revision 1"
        in run(fresh, "registry", "fishbase", "--from", folder, "--dry-run").stdout
    )
    done = run(fresh, "registry", "fishbase", "--from", folder, "--json")
    assert json.loads(done.stdout)["collections"][0]["added"] == 125 and "CC BY-NC" in done.stderr

    prior = mp.fishbase.prior(HERRING, "lm", imported)
    predict = ("predict", "fishbase-lm", "--species", "story herring")
    result = json.loads(run(imported, *predict, "--json").stdout)
    assert result["quantiles"]["0.5"] == pytest.approx(prior.median())
    assert (result["species"], result["own_rows"], result["own_sources"]) == (HERRING, 6, 4)
    assert "own studies" in run(imported, *predict, "--save", tmp_path / "prior.json").stdout
    assert mp.Prior.load(tmp_path / "prior.json").interval() == prior.interval()
    assert "dlnorm(" in run(imported, *predict, "--as", "jags").stdout
    females = json.loads(run(imported, *predict, "--where", "sex=female", "--json").stdout)
    assert females["own_rows"] == 4
    assert "takes no --formula" in str(run(imported, *predict, "--formula", "lm ~ 1").exception)
    assert "Name the fish" in str(run(imported, *predict[:2]).exception)
    assert "goes with" in str(run(imported, "predict", "bcg", *predict[2:]).exception)


def test_help_stays_light():
    code = "import sys, metaprior.cli; print({'numpy', 'pandas', 'requests'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_real_release(outside_data):
    registry = mp.Registry()
    mp.fishbase.import_release(outside_data / "fishbase")
    species = registry.studies("fishbase-species")
    assert (len(species), species["lmax"].isna().sum()) == (33_282, 3_903)
    assert species["sl_b"][species["sl_from"] == "species"].median() == pytest.approx(1.2, abs=0.02)
    left_out = registry.studies("fishbase-left-out", where={"trait": "k"})["reason"]
    assert (left_out == "captive").sum() == 257
    assert len(left_out) + registry.head("fishbase-k").size == 10_278
    with pytest.raises(mp.MetapriorError, match="whole species"):
        mp.fishbase.prior("Clupea harengus membras", "lm")
    herring, shark = mp.fishbase.priors(["Atlantic herring", "Prionace glauca"], "lm").values()
    published = registry.studies("herring-lm")["lm"]
    assert published.between(*herring.interval()).mean() > 0.85
    assert ("clade", ("sharks and rays",)) in shark.sources.where
    assert ("growth", ("studied",)) in herring.sources.where and "size" in herring.sources.formula
    assert verify(shark, registry).agrees
