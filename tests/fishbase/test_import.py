import numpy as np
import pandas as pd
import pytest
from fishbase import made_up

import metaprior as mp
from metaprior.fishbase.lengths import conversions


def by_id(registry, name):
    return registry.studies(name).set_index("id")


def test_lengths_become_total_lengths_and_say_so(imported):
    rows = by_id(imported, "fishbase-lm")
    stated, fork, untyped, standard = (rows.loc[f"maturity-{n}"] for n in (1, 2, 3, 4))
    assert stated["lm"] == 20 and pd.isna(stated["note"])
    # The release has FL = 0.9 TL, to be inverted, and TL = 1.25 SL.
    assert fork["lm"] == pytest.approx(18 / 0.9, abs=1e-3) and "FL converted" in fork["note"]
    assert (standard["lm"], standard["reported"], standard["reported_type"]) == (20, 16, "SL")
    assert untyped["lm"] == 17 and "no length type, so read as TL" in untyped["note"]
    cousin = rows.loc["maturity-13"]
    assert (cousin["lm"], cousin["lmax"]) == (12.5, 31.25) and "its genus's" in cousin["note"]
    assert rows.loc["maturity-15", ["lm", "measure"]].tolist() == [45, "WD"]
    assert rows.loc["maturity-8", ["lm", "note"]].tolist() == [
        21,
        "midpoint of a range from 18 to 24",
    ]


def test_an_intercept_stays_with_its_own_species():
    ranks = dict.fromkeys(["genus", "family", "order"], "one")
    species = pd.DataFrame({"reported_lmax": [30.0, 3.0], **ranks}, [1, 2])
    popll = pd.DataFrame(
        {"SpecCode": [1], "Length1": "SL", "Length2": "TL", "a": -0.8, "b": 0.8, "Sex": "unsexed"}
    )
    found = conversions(species, popll)[["sl_a", "sl_b", "sl_from"]]
    assert found.to_numpy().tolist() == [[1, 1.25, "species"], [0, 1.3, "genus"]]


def test_every_record_is_kept_or_has_a_reason(imported):
    left_out = by_id(imported, "fishbase-left-out")
    growth = {"popgrowth-3": "captive", "popgrowth-4": "marked doubtful by FishBase"}
    assert left_out["reason"].to_dict() == {
        "lm-maturity-5": "repeated",
        "lm-maturity-7": "impossible: too long for the species",
        "lm-maturity-9": "impossible: reversed range",
        "lm-maturity-10": "only one end of a range",
        "lm-maturity-11": "no conversion for its length type",
        "lm-maturity-12": "impossible: not above 0",
        "lm-maturity-16": "species not in the release",
        **{f"{trait}-{key}": why for trait in ("linf", "k") for key, why in growth.items()},
        "m-popgrowth-3": "captive",
    }
    assert left_out.loc["lm-maturity-5", "note"] == "repeats maturity-1"
    assert imported.head("fishbase-lm").size + 7 == len(made_up.release()["maturity"])


def test_sexes_share_a_source_and_another_locality_is_flagged_not_dropped(imported):
    rows = by_id(imported, "fishbase-lm")
    assert set(rows["sex"]) == {"female", "male", "unsexed"}
    assert (
        rows.loc["maturity-1", "source"] == rows.loc["maturity-2", "source"] == "FishBase ref. 10"
    )
    assert "same value as maturity-1" in rows.loc["maturity-6", "note"]


def test_size_leaves_out_a_rows_own_source(imported):
    sizes = by_id(imported, "fishbase-lm")["size"]
    assert sizes["maturity-1"] == pytest.approx(np.sqrt(40 * 32.4), abs=1e-3)
    assert sizes["maturity-3"] == pytest.approx(np.cbrt(40 * 32.4 * 36), abs=1e-3)


def test_the_terms_are_shown_and_the_same_release_changes_nothing(folder, registry, capsys):
    assert not any(mp.fishbase.import_release(folder, registry=registry))
    assert "CC BY-NC" in capsys.readouterr().err
    about = registry.head("fishbase-k").metadata
    assert (about.version, about.licence) == ("01.01", "CC BY-NC") and "Froese" in about.citation


def test_a_newer_release_keeps_the_users_work(registry, tmp_path):
    before = mp.fishbase.prior("Fictus marinus", "lm", registry)
    own = {"id": ["mine"], "species": ["story herring"], "source": ["Our survey"], "lm": [23]}
    registry.add("fishbase-lm", own)
    registry.update("fishbase-lm", {"id": ["maturity-13"], "lm": [13]})
    registry.retract("fishbase-lm", "maturity-3")
    tables = made_up.release()
    tables["maturity"].loc[tables["maturity"]["autoctr"].isin([4, 13]), "Lm"] = 17.0
    tables["species"].loc[1, ["Genus", "Length"]] = "Novus", 28.0
    tables["species"].loc[0, "Length"] = 50.0
    mp.fishbase.import_release(made_up.written(tables, tmp_path / "v02.02"), registry=registry)

    rows = by_id(registry, "fishbase-lm")
    assert rows.loc[["mine", "maturity-13", "maturity-4"], "lm"].tolist() == [23, 13, 21.25]
    assert "maturity-3" not in rows.index and registry.head("fishbase-lm").number == 5
    # The corrected row still has the old name, and follows its species all the same.
    used = mp.fishbase.fit("Novus minor", "lm", registry).model.data.set_index("id")
    assert used.loc["maturity-13", ["species", "lmax", "lm"]].tolist() == ["Novus minor", 35, 13]
    assert used.loc["mine", ["species", "family", "lmax"]].tolist() == [
        "Fictus marinus",
        "Family1",
        50,
    ]
    again = mp.fishbase.prior("Fictus marinus", "lm", registry, revision=1)
    assert again.interval() == before.interval() and again.sources == before.sources


def retyped(table):
    numbers = table.select_dtypes("number").columns
    return table.astype(dict.fromkeys(numbers, "str"))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.rename(columns=str.lower),
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.astype(dict.fromkeys(table.select_dtypes("str"), "category")),
        lambda table: table.astype(dict.fromkeys(table.select_dtypes("float"), "float32")),
        retyped,
    ],
    ids=["lower-case", "shuffled", "categories", "float32", "numbers-as-text"],
)
def test_other_ways_of_saving_the_tables_give_the_same_rows(change, registry, tmp_path):
    tables = {name: change(table) for name, table in made_up.release().items()}
    folder = made_up.written(tables, tmp_path / "v01.01")
    assert not any(mp.fishbase.import_release(folder, registry=registry))


def test_a_broken_folder_is_named_and_changes_nothing(tmp_path):
    tables, registry = made_up.release(), mp.Registry(tmp_path / "new.sqlite")
    tables["maturity"] = tables["maturity"].drop(columns="Lm")
    folder = made_up.written(tables, tmp_path / "v01.01")

    def refused(message, *arguments):
        with pytest.raises(mp.MetapriorError, match=message):
            mp.fishbase.import_release(*arguments, registry=registry)

    refused("maturity.parquet has no column 'Lm'", folder)
    refused("is release 01.01, not 02.02", folder, "02.02")
    refused("a year and a month", folder, "last year")
    (folder / "species.parquet").write_text("SpecCode,Genus\n")
    refused("species.parquet is cut short", folder)
    (folder / "popll.parquet").unlink()
    refused("Cannot read .*popll.parquet", folder)
    assert not registry.path.exists()


def test_a_release_with_no_growth_studies_or_conversions(tmp_path):
    tables = made_up.release()
    tables |= {name: tables[name][:0] for name in ("popgrowth", "popll")}
    mp.fishbase.import_release(made_up.written(tables, tmp_path / "part"))
    reasons = by_id(mp.Registry(), "fishbase-left-out")["reason"]
    assert reasons["lm-maturity-4"] == "no conversion for its length type"
    assert "size" not in mp.fishbase.prior("Fictus marinus", "lm").sources.formula
    with pytest.raises(mp.MetapriorError, match="fishbase-m has no studies"):
        mp.fishbase.prior("Fictus marinus", "m")
