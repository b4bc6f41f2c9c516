"""A row for every species: its place in the taxonomy, its maximum length and its conversions."""

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.fishbase.lengths import (
    CONVERTIBLE,
    DISC_WIDTH,
    commonest,
    conversions,
    from_relatives,
    length_types,
    total_lengths,
)
from metaprior.fishbase.traits import TRAITS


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
    return pd.DataFrame(
        {"measure": np.where(ray, DISC_WIDTH, "TL"), "usual_type": usual.mask(ray, DISC_WIDTH)}
    )
