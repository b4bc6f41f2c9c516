"""A small FishBase release of invented fishes, with a planted record for each trap."""

import numpy as np
import pandas as pd

HERRING, COUSIN, LONER, UNSIZED, RAY = 1, 2, 3, 4, 5
MISRECORDED = 103
NAMED = [
    (HERRING, "Fictus marinus", "Story herring", 1, 40.0, "TL"),
    (COUSIN, "Fictus minor", "Silverling", 1, 25.0, "SL"),
    (LONER, "Solus unicus", "Silverling", 90, 60.0, "TL"),
    (UNSIZED, "Fictus obscurus", None, 1, None, None),
    (RAY, "Planus latus", "Fabled ray", 91, 80.0, "WD"),
]
# Number, species, reference, sex, locality, Lm, its type, and the ends of a range.
MATURITY = [
    (1, HERRING, 10, "female", "North Bay", 20.0, "TL", None, None),
    (2, HERRING, 10, "Male", "North Bay", 18.0, "FL", None, None),
    (3, HERRING, 11, "Female", "South Bay", 17.0, None, None, None),
    (4, HERRING, 12, "unsexed", "East Bay", 16.0, "SL", None, None),
    (5, HERRING, 10, "Female", "north bay.", 20.0, "TL", None, None),
    (6, HERRING, 10, "female", "West Bay", 20.0, "TL", None, None),
    (7, HERRING, 13, "female", "Far Bay", 45.0, "TL", None, None),
    (8, HERRING, 14, "female", "Far Bay", None, "TL", 18.0, 24.0),
    (9, HERRING, 15, "female", "Far Bay", None, "TL", 24.0, 18.0),
    (10, HERRING, 16, "female", "Far Bay", None, "TL", 15.0, None),
    (11, HERRING, 17, "female", "Far Bay", 19.0, "OT", None, None),
    (12, HERRING, 18, "female", "Far Bay", 0.0, "TL", None, None),
    (13, COUSIN, 19, "female", "Far Bay", 10.0, "SL", None, None),
    (14, UNSIZED, 20, "female", "Far Bay", 12.0, "TL", None, None),
    (15, RAY, 21, "female", "Far Bay", 45.0, "WD", None, None),
    (16, 9999, 22, "female", "Far Bay", 30.0, "TL", None, None),
]
GROWTH = [
    (1, HERRING, 10, 36.0, 0.3, 0.4, "TL", "open waters", "unchecked"),
    (2, HERRING, 30, 32.4, 0.4, None, "TL", "Open waters", "within ellipse"),
    (3, HERRING, 31, 30.0, 0.9, 0.5, "TL", "Captivity", "unchecked"),
    (4, HERRING, 32, 70.0, 0.1, 0.2, "TL", "open waters", "doubtful"),
]
MATURITY_COLUMNS = "autoctr Speccode MaturityRefNo Sex Locality Lm Type1 LengthMatMin LengthMatMin2"
GROWTH_COLUMNS = "AutoCtr SpecCode PopGrowthRef Loo K M Type GrowthEnviron Auxim"


def release():
    rng = np.random.default_rng(0)
    families = [(code, f"Family{code}", f"Order{code % 6}") for code in range(1, 19)]
    families += [(90, "Solidae", "Soliformes"), (91, "Planidae", "Planiformes")]
    species, maturity, growth = list(NAMED), list(MATURITY), list(GROWTH)
    by_order, by_family, by_genus = (rng.normal(0, 0.12, count) for count in (6, 19, 45))
    for code in range(100, 220):
        genus = code % 45
        family, lmax = genus % 18 + 1, round(rng.lognormal(3.7, 0.7), 1)
        species.append((code, f"Genus{genus} species{code}", None, family, lmax, "TL"))
        own = by_order[family % 6] + by_family[family] + by_genus[genus] + rng.normal(0, 0.12)
        for source in range(code % 4):
            mean, reference = own + rng.normal(0, 0.1), 10 * code + source
            for sex in ("female", "male")[: 1 + source % 2]:
                lm = round(0.45 * lmax * rng.lognormal(mean, 0.08), 1)
                maturity.append(
                    (len(maturity) + 1, code, reference, sex, "Sea", lm, "TL", None, None)
                )
                linf, k, m = (
                    np.array([0.9 * lmax, 12 / lmax, 15 / lmax]) * rng.lognormal(mean, 0.1, 3)
                ).round(3)
                growth.append(
                    (len(growth) + 1, code, reference, linf, k, m, "TL", "open waters", "unchecked")
                )
    species = pd.DataFrame(
        species, columns=["SpecCode", "name", "FBname", "FamCode", "Length", "LTypeMaxM"]
    )
    species[["Genus", "Species"]] = species.pop("name").str.split(expand=True)
    maturity = pd.DataFrame(maturity, columns=MATURITY_COLUMNS.split())
    ages = maturity["Lm"].where(maturity["autoctr"] > len(MATURITY)) ** 0.4
    equations = [(HERRING, "TL", "SL", 0.0, 1.25), (HERRING, "FL", "TL", 0.0, 0.9)]
    return {
        "families": pd.DataFrame(families, columns=["FamCode", "Family", "Order"]).assign(
            Class="Teleostei"
        ),
        "species": species,
        "popll": pd.DataFrame(equations, columns=["SpecCode", "Length1", "Length2", "a", "b"]),
        "maturity": maturity.assign(tm=(ages * rng.lognormal(0, 0.1, len(ages))).round(2)),
        "popgrowth": pd.DataFrame(growth, columns=GROWTH_COLUMNS.split()).assign(Sex="unsexed"),
    }


def release_with_newer_columns():
    """The same, with females' maxima, each trait's own reference, M's flag and a wrong maximum."""
    tables = release()
    species, maturity, growth = (tables[name] for name in ("species", "maturity", "popgrowth"))
    species.loc[species["SpecCode"] == LONER, ["LengthFemale", "LTypeMaxF"]] = 300.0, "TL"
    species.loc[species["SpecCode"] == MISRECORDED, "Length"] /= 10
    maturity.loc[maturity["autoctr"] == 3, "LengthMatRef"] = 10
    growth.loc[growth["AutoCtr"] == 1, "Mquality"] = "Yes"
    return tables


def written(tables, folder):
    folder.mkdir(parents=True)
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
    return folder
