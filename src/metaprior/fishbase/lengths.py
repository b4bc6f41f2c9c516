"""Every species' maximum length, and its standard and fork lengths as TL = a + b * length."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.fishbase.traits import RANKS, TRAITS

CONVERTIBLE = ("SL", "FL")
DISC_WIDTH = "WD"
LARGEST_RATIO = 2.0
"""A tail is never as long as the rest of the fish, so a larger TL / SL is a slip."""
GROWN = 2 / 3
"""A grown fish, as a share of the maximum length: where an equation is turned into a ratio."""
WHOSE = {"species": "its own"} | {rank: f"its {rank}'s" for rank in RANKS[:-1]}


def length_types(column: pd.Series) -> pd.Series:
    """In capitals, and blank where FishBase has "not given"."""
    types = column.astype("str").str.strip().str.upper()
    return types.mask(types.isin(["NG", ""]))


def _median(values: pd.Series, groups: pd.Series) -> pd.Series:
    return values.groupby(groups).median()


def from_relatives(
    species: pd.DataFrame, values: pd.Series, pool: Callable[..., pd.Series] = _median
) -> tuple[pd.Series, pd.Series]:
    """For each species, `values` pooled at the lowest rank that has any; and that rank."""
    known = values.dropna()
    found, rank = values, pd.Series("species", species.index).where(values.notna())
    for name in ("genus", "family", "order"):
        pooled = species[name].map(pool(known, species[name][known.index]))
        found = found.fillna(pooled.astype(values.dtype))
        rank = rank.mask(rank.isna() & found.notna(), name)
    return found, rank


def commonest(values: pd.Series, groups: pd.Series) -> pd.Series:
    """Each group's most frequent length type. A tie goes to the later letter, so to TL over SL."""
    counts = pd.DataFrame({"group": groups, "type": values}).groupby(["group", "type"]).size()
    best = counts.sort_values(kind="stable").reset_index().drop_duplicates("group", keep="last")
    return best.set_index("group")["type"]


def conversions(species: pd.DataFrame, popll: pd.DataFrame) -> pd.DataFrame:
    """For each species and type: a, b, and the rank whose equations gave them."""
    columns = {}
    for kind in CONVERTIBLE:
        own = _own_equations(species, popll, kind).reindex(species.index)
        # An intercept in cm suits only fish of one size, so relatives lend a ratio alone.
        ratio, rank = from_relatives(species, own["ratio"])
        prefix = kind.lower()
        columns[f"{prefix}_a"] = own["a"].fillna(0.0).round(4)
        columns[f"{prefix}_b"] = own["b"].fillna(ratio).fillna(own["ratio"].median()).round(4)
        columns[f"{prefix}_from"] = rank.fillna("all")
    return pd.DataFrame(columns)


def _own_equations(species: pd.DataFrame, popll: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Each species' middle equation, by its ratio in a grown fish."""
    rows = popll[popll["SpecCode"].isin(species.index)]
    rows = rows[~rows["Sex"].str.lower().isin(["larvae", "juvenile"])]
    # FishBase writes Length1 = a + b * Length2, so an equation that starts from TL is inverted.
    left, right = length_types(rows["Length1"]), length_types(rows["Length2"])
    forward, inverse = (left == "TL") & (right == kind), (left == kind) & (right == "TL")
    a, b = rows["a"].fillna(0.0), rows["b"]
    table = pd.DataFrame({"a": a.mask(inverse, -a / b), "b": b.mask(inverse, 1 / b)})
    table["code"] = rows["SpecCode"]
    grown = GROWN * table["code"].map(species["reported_lmax"])
    table["ratio"] = table["b"] + (table["a"] / grown).mask(table["a"] == 0, 0.0)
    table = table[(forward | inverse) & table["ratio"].between(1, LARGEST_RATIO)]
    ratios = table.groupby("code")["ratio"]
    middle = (ratios.rank(method="first") - (ratios.transform("size") + 1) / 2).abs() <= 0.5
    return table[middle].groupby("code").mean()


def total_lengths(
    lengths: Floats, types: pd.Series, fish: pd.DataFrame
) -> tuple[Floats, np.ndarray]:
    """Each length in its species' measure, or NaN if it has no conversion; and what was done.

    `fish` has the species of each length. A length of no type is read as the species' usual one.
    """
    stated, measure = types.notna().to_numpy(), fish["measure"].to_numpy(object)
    kinds = np.where(stated, types.to_numpy(object), fish["usual_type"].to_numpy(object))
    result = np.where(kinds == measure, lengths, np.nan)
    notes = np.where(stated, "", "no length type, so read as " + kinds + ", the usual one")
    for kind in CONVERTIBLE:
        rows = (kinds == kind) & (measure == "TL")
        a, b, rank = (fish[f"{kind.lower()}_{name}"][rows] for name in ("a", "b", "from"))
        ratio = b.to_numpy(float) + a.to_numpy(float) / lengths[rows]
        result[rows] = np.round(lengths[rows] * np.clip(ratio, 1, LARGEST_RATIO), 3)
        whose = rank.map(WHOSE).fillna("all fishes'").to_numpy(object)
        joint = np.where(stated[rows], "", notes[rows] + "; ")
        notes[rows] = joint + f"{kind} converted to TL with " + whose + " conversion"
    return result, notes


def species_table(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Indexed by FishBase's species code."""
    raw = tables["species"].dropna(subset=["SpecCode", "Genus", "Species"])
    raw = raw.drop_duplicates("SpecCode").set_index("SpecCode").sort_index()
    if raw.empty:
        raise MetapriorError("species.parquet has no species. Use a whole FishBase release.")
    families = tables["families"].drop_duplicates("FamCode").set_index("FamCode")
    above = families.reindex(raw["FamCode"]).set_axis(raw.index)
    species = pd.DataFrame(
        {
            "id": raw.index.astype(int).astype("str"),
            "species": raw["Genus"] + " " + raw["Species"],
            "common_name": raw["FBname"],
            "class": above["Class"],
            "order": above["Order"],
            "family": above["Family"],
            "genus": raw["Genus"],
        }
    )
    # FishBase's Length is of males or unsexed fish alone. A female's type is often left to follow.
    male_types = length_types(raw["LTypeMaxM"])
    males = _maxima(raw["Length"], male_types)
    females = _maxima(raw["LengthFemale"], length_types(raw["LTypeMaxF"]).fillna(male_types))
    rough = species.assign(reported_lmax=np.fmax(males["reported_lmax"], females["reported_lmax"]))
    types = males["reported_type"].fillna(females["reported_type"])
    scales = _measures(species, types, tables).join(conversions(rough, tables["popll"]))
    males, females = (_converted(sex, scales) for sex in (males, females))
    return species.join(_larger(males, females, scales["measure"])).join(scales)


def _maxima(lengths: pd.Series, types: pd.Series) -> pd.DataFrame:
    given = lengths.between(0, np.inf, "neither")
    return pd.DataFrame(
        {"reported_lmax": lengths.where(given), "reported_type": types.where(given)}
    )


def _converted(maxima: pd.DataFrame, scales: pd.DataFrame) -> pd.DataFrame:
    reported = maxima["reported_lmax"].to_numpy()
    lmax = total_lengths(reported, maxima["reported_type"], scales)[0]
    # A maximum length of an odd type still says roughly how large the fish is.
    lmax = np.where(np.isnan(lmax), reported, lmax)
    return pd.DataFrame({"lmax": lmax}, maxima.index).join(maxima)


def _larger(males: pd.DataFrame, females: pd.DataFrame, measure: pd.Series) -> pd.DataFrame:
    """The maximum of the larger sex. A ray's length, tail and all, never displaces its width."""
    length_of_ray = (measure == DISC_WIDTH) & females["reported_type"].isin(["TL", *CONVERTIBLE])
    larger = (females["lmax"] > males["lmax"]) & ~length_of_ray
    return males.mask(larger | males["lmax"].isna(), females, axis=0)


def _measures(
    species: pd.DataFrame, types: pd.Series, tables: dict[str, pd.DataFrame]
) -> pd.DataFrame:
    """What a species' lengths are given in, and the type that its studies usually report.

    `types` has the length type of each species' maximum.
    """
    ray = from_relatives(species, types, commonest)[0] == DISC_WIDTH
    studied = pd.concat(
        length_types(tables[t.table][t.length_type]).set_axis(tables[t.table]["SpecCode"])
        for t in TRAITS
        if t.length_type
    )
    studied = studied[studied.isin(["TL", *CONVERTIBLE])]
    own = commonest(studied.reset_index(drop=True), pd.Series(studied.index))
    usual = from_relatives(species, own.reindex(species.index), commonest)[0].fillna("TL")
    measure = np.where(ray, DISC_WIDTH, "TL")
    return pd.DataFrame({"measure": measure, "usual_type": usual.mask(ray, DISC_WIDTH)})
