"""Each column means what FishBase says it means."""

import numpy as np
import pandas as pd
import pytest
from fishbase import made_up

import metaprior as mp
from metaprior.fishbase.release import collections
from metaprior.fishbase.snapshot import read_snapshot

SEEDS = range(4)
TOO_LONG = "impossible: too long for the species"


@pytest.fixture
def read(tmp_path):
    """The collections that some tables give, by their short names, each indexed by id."""

    def collections_of(tables):
        folder = made_up.written(tables, tmp_path / str(len(list(tmp_path.iterdir()))))
        found = collections(read_snapshot(folder, None, 30, progress=False))
        return {
            name.removeprefix("fishbase-"): table.set_index("id")
            for name, (table, _) in found.items()
        }

    return collections_of


@pytest.mark.parametrize("seed", SEEDS)
def test_the_maximum_is_the_larger_sexs_each_in_its_own_length_type(seed, read):
    rng, tables = np.random.default_rng(seed), made_up.release()
    tables |= {name: tables[name][:0] for name in ("maturity", "popgrowth")}
    species = tables["species"] = tables["species"][len(made_up.NAMED) :].copy()
    tables["popll"]["SpecCode"] = 100
    to_total, totals = {"TL": 1, "SL": 1.25, "FL": 1 / 0.9}, []
    for length, kind in (("Length", "LTypeMaxM"), ("LengthFemale", "LTypeMaxF")):
        species[length] = rng.uniform(20, 30, len(species))
        species[length] = species[length].mask(rng.random(len(species)) < 0.3)
        species[kind] = rng.choice(list(to_total), len(species))
        totals.append(species[length] * species[kind].map(to_total))
    lmax = read(tables)["species"]["lmax"].to_numpy()
    assert lmax == pytest.approx(np.fmax(*totals).to_numpy(), abs=2e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("male", "female", "expected"),
    [
        ((32, "SL"), (40, None), [50, "TL"]),
        ((80, "WD"), (200, "TL"), [80, "WD"]),
        ((80, "WD"), (90, "WD"), [90, "WD"]),
        ((None, None), (90, "WD"), [90, "WD"]),
        ((40, "TL"), (0, "TL"), [40, "TL"]),
    ],
)
def test_a_females_maximum_with_no_type_or_an_odd_one(male, female, expected, read):
    tables = made_up.release()
    columns = ["Length", "LTypeMaxM", "LengthFemale", "LTypeMaxF"]
    tables["species"] = tables["species"].assign(LengthFemale=np.nan, LTypeMaxF=None)
    tables["species"].loc[0, columns] = [*male, *female]
    assert read(tables)["species"].loc["1", ["lmax", "measure"]].tolist() == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_each_trait_has_its_own_flag_and_its_own_source(seed, read):
    rng, tables = np.random.default_rng(seed), made_up.release()
    growth = tables["popgrowth"] = tables["popgrowth"][len(made_up.GROWTH) :].copy()
    maturity = tables["maturity"] = tables["maturity"][len(made_up.MATURITY) :].copy()
    growth["Auxim"] = rng.choice(["doubtful", "Doubtful", "unchecked", None], len(growth))
    growth["Mquality"] = rng.choice(["Yes", "yes", "No", None], len(growth))
    sources = {
        "lm": (maturity, "LengthMatRef", "MaturityRefNo"),
        "tm": (maturity, "AgeMatRef", "MaturityRefNo"),
        "m": (growth, "MRef", "PopGrowthRef"),
    }
    for table, own, _ in sources.values():
        table[own] = rng.choice([np.nan, 0, 9001, 9002, 9003], len(table))
    found = read(tables)

    ids = "popgrowth-" + growth["AutoCtr"].astype(str)
    sound_growth = set(ids[~growth["Auxim"].isin(["doubtful", "Doubtful"])])
    assert set(found["linf"].index) == set(found["k"].index) == sound_growth
    assert set(found["m"].index) == set(ids[~growth["Mquality"].isin(["Yes", "yes"])])
    for trait, (table, own, main) in sources.items():
        expected = table[own].where(table[own] > 0, table[main]).set_axis(table.iloc[:, 0])
        numbers = found[trait].index.str.split("-").str[1].astype(int)
        names = [f"FishBase ref. {reference:.0f}" for reference in expected[numbers]]
        assert len(names) > 100 and found[trait]["source"].tolist() == names


def test_a_flag_that_is_stored_as_a_truth_value(read):
    tables = made_up.release()
    tables["popgrowth"]["Mquality"] = tables["popgrowth"]["AutoCtr"] == 1
    found = read(tables)
    assert "popgrowth-1" not in found["m"].index and "popgrowth-4" in found["m"].index


def with_relatives_of_one_size(rng):
    """The made-up release, with the lengths of each genus scaled to about one size."""
    tables = made_up.release()
    species = tables["species"].set_index("SpecCode")
    size = species.groupby("Genus")["Length"].transform("first")
    factor = (size / species["Length"] * rng.lognormal(0, 0.2, len(size))).loc[100:]
    for name, code, length in [
        ("species", "SpecCode", "Length"),
        ("maturity", "Speccode", "Lm"),
        ("popgrowth", "SpecCode", "Loo"),
    ]:
        tables[name][length] *= tables[name][code].map(factor).fillna(1)
    return tables


@pytest.mark.parametrize("seed", SEEDS)
def test_the_relatives_show_which_of_a_study_and_a_maximum_has_slipped(seed, read):
    rng = np.random.default_rng(seed)
    tables = with_relatives_of_one_size(rng)
    species, maturity, growth = (tables[name] for name in ("species", "maturity", "popgrowth"))
    true = species.set_index("SpecCode")["Length"].copy()
    # Studied species, each of another genus.
    codes = rng.permutation([code for code in range(100, 145) if code % 4])
    small, large, all_rows, one_row = np.split(codes[:12], 4)
    species.loc[species["SpecCode"].isin(small), "Length"] /= 10
    species.loc[species["SpecCode"].isin(large), "Length"] *= 10
    slipped = maturity["Speccode"].isin(all_rows)
    slipped |= maturity["Speccode"].isin(one_row) & ~maturity["Speccode"].duplicated()
    maturity.loc[slipped, "Lm"] *= 10
    growth.loc[growth["SpecCode"].isin(all_rows), "Loo"] *= 10
    found = read(tables)

    estimates = found["species"]["estimated_lmax"].dropna().rename(int)
    assert set(estimates.index) == {*small, *large}
    assert (estimates / true[estimates.index]).between(0.5, 2).all()
    out = found["left-out"].query("trait == 'lm' and reason == @TOO_LONG").index
    assert set(out) == {f"lm-maturity-{n}" for n in [7, *maturity["autoctr"][slipped]]}
    assert (found["lm"]["lm"] <= found["lm"]["lmax"].fillna(np.inf)).all()


def test_a_dwarfs_own_sound_studies_outvote_one_that_suits_its_relatives(read):
    tables = with_relatives_of_one_size(np.random.default_rng(0))
    species, maturity, growth = (tables[name] for name in ("species", "maturity", "popgrowth"))
    own = maturity.index[maturity["Speccode"] == 103]
    species.loc[species["SpecCode"] == 103, "Length"] /= 10
    growth.loc[growth["SpecCode"] == 103, "Loo"] /= 10
    maturity.loc[own[1:], "Lm"] /= 10
    found = read(tables)
    assert found["species"]["estimated_lmax"].isna().all()
    assert found["left-out"].loc[f"lm-maturity-{own[0] + 1}", "reason"] == TOO_LONG


def test_a_species_with_no_relatives_keeps_its_maximum(read):
    tables = made_up.release()
    tables["maturity"].loc[0, ["Speccode", "Lm"]] = made_up.LONER, 300
    assert read(tables)["left-out"].loc["lm-maturity-1", "reason"] == TOO_LONG


def test_a_prior_names_the_rows_of_its_species_that_were_left_out(registry):
    def note():
        notes = mp.fishbase.prior("Fictus marinus", "lm", registry).notes
        return next(note for note in notes if "fishbase-left-out" in note)

    assert "left out 6 rows" in note() and f"lm-maturity-7 (45 cm): {TOO_LONG}." in note()
    assert all(f"lm-maturity-{number} " in note() for number in (5, 9, 10, 11, 12))
    table = mp.fishbase.table(["Fictus marinus", "Fictus minor"], "lm", registry)
    assert table["left_out_rows"].tolist() == [6, 0]
    restored = {"id": "maturity-10", "species": "Fictus marinus", "source": "Us", "lm": 19}
    registry.add("fishbase-lm", [restored])
    assert "left out 5 rows" in note() and "maturity-10" not in note()


def test_the_real_release(outside_data):
    registry = mp.Registry()
    mp.fishbase.import_release(outside_data / "fishbase")
    raw = pd.read_parquet(outside_data / "fishbase" / "popgrowth.parquet")
    raw = raw.set_index("popgrowth-" + raw["AutoCtr"].astype(str))
    used = raw.loc[registry.studies("fishbase-m")["id"]]
    assert not (used["Mquality"] == "Yes").any() and (used["Auxim"] == "doubtful").sum() == 81

    raw = pd.read_parquet(outside_data / "fishbase" / "maturity.parquet")
    raw = raw.set_index("maturity-" + raw["autoctr"].astype(str))
    for trait, column in (("lm", "LengthMatRef"), ("tm", "AgeMatRef")):
        sources = registry.studies(f"fishbase-{trait}").set_index("id")["source"]
        expected = raw[column].fillna(raw["MaturityRefNo"])[sources.index]
        assert sources.str.split().str[-1].astype(float).tolist() == expected.tolist()

    angler = mp.fishbase.prior("Ceratias holboelli", "linf")
    assert dict(angler.sources.at)["lmax"] == 120 and 80 < angler.median() < 130
    skate, mojarra = mp.fishbase.priors(["Bathyraja albomaculata", "Gerres nigri"], "lm").values()
    assert skate.median() == pytest.approx(64, rel=0.05) and "2 rows" in skate.notes[0]
    assert "14.4 cm, fits neither" in skate.notes[1]
    assert mojarra.interval()[1] < 20 and "lm-maturity-2817 (100 cm)" in " ".join(mojarra.notes)


def test_the_bundled_herrings_series_are_fishbases_references(outside_data):
    raw = pd.read_parquet(outside_data / "fishbase" / "maturity.parquet").query("Speccode == 24")
    herring = mp.Registry().studies("herring-lm")
    keys = {"left_on": ["lm", "sex", "locality"], "right_on": ["Lm", "Sex", "Locality"]}
    both = herring.merge(raw, **keys)
    pairs = both[["series", "MaturityRefNo"]].drop_duplicates()
    assert len(both) == 54 and pairs["series"].is_unique and pairs["MaturityRefNo"].is_unique
