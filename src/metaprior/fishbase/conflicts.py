"""Where a species' studies and its recorded maximum length conflict, its relatives decide.

Each length study implies a maximum: its value over the usual ratio of that trait to the maximum
among the species' relatives. The studies overrule the record only if both of these hold.

- Most of the species' sources are against the record: they imply a maximum that holds a study
  which the record does not, or one that is a small part of the record.
- Their maximum is nearer to the relatives' than the recorded one is, on the log scale.

Otherwise the record stands, and a study that is too long for it is left out. A short one stays,
since stunted stocks and dwarf males are real.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.fishbase.lengths import from_relatives
from metaprior.fishbase.records import TOO_LONG
from metaprior.fishbase.traits import ESTIMATED_LMAX, Trait

STRETCH = 2.0
"""An implied maximum is rough, so it grows by up to this factor to hold all of the species'
studies. That is well short of a slipped decimal point."""
SHORTFALL = 5.0
"""A record is in dispute if it is this many times what the studies imply. Fishing and stunting
often give two or three, and a slipped decimal point gives ten."""


def with_maxima_settled(
    species: pd.DataFrame, records: Mapping[Trait, pd.DataFrame]
) -> pd.DataFrame:
    """The species, with an estimate as `lmax` where the studies overrule the record."""
    by_code = species.set_index("id")
    lengths = [_length_studies(t, rows, by_code) for t, rows in records.items() if t.length_type]
    studies = pd.concat(lengths, ignore_index=True)
    disputed = _disputed(studies)
    # A maximum that is in dispute is no evidence about another.
    sound = by_code["lmax"].mask(by_code.index.isin(disputed))
    relatives = from_relatives(by_code, sound)[0]
    studies["implied"] = studies["length"] / _usual_ratios(studies, by_code, sound)
    estimates = {
        code: _estimate(own, relatives[code])
        for code, own in studies[studies["code"].isin(disputed)].groupby("code")
    }
    estimated = species["id"].map(estimates).astype(float)
    return species.assign(lmax=estimated.fillna(species["lmax"]), **{ESTIMATED_LMAX: estimated})


def with_too_long_marked(trait: Trait, rows: pd.DataFrame, species: pd.DataFrame) -> pd.DataFrame:
    lmax = rows["species_code"].map(species.set_index("id")["lmax"]).astype(float)
    too_long = rows["reason"].isna() & (rows[trait.name] / trait.most_lmax > lmax)
    return rows.assign(reason=rows["reason"].mask(too_long, TOO_LONG))


def _length_studies(trait: Trait, rows: pd.DataFrame, by_code: pd.DataFrame) -> pd.DataFrame:
    """The usable rows of a trait. `needed` is the least maximum that would make one possible."""
    usable = rows[rows["reason"].isna()]
    lengths = usable[trait.name].astype(float)
    return pd.DataFrame(
        {
            "trait": trait.name,
            "code": usable["species_code"],
            "source": usable["source"],
            "length": lengths,
            "needed": lengths / trait.most_lmax,
            "recorded": usable["species_code"].map(by_code["lmax"]).astype(float),
        }
    )


def _disputed(studies: pd.DataFrame) -> pd.Index:
    """The species with a study that is too long, or with studies that are far too short."""
    ratios = studies["length"] / studies["recorded"]
    relative = ratios / ratios.groupby(studies["trait"]).transform("median")
    short = relative.groupby(studies["code"]).median() < 1 / SHORTFALL
    long = (studies["needed"] > studies["recorded"]).groupby(studies["code"]).any()
    return long.index[long | short]


def _usual_ratios(studies: pd.DataFrame, by_code: pd.DataFrame, sound: pd.Series) -> np.ndarray:
    """For each study, its trait as a share of the maximum among the species' relatives."""
    usual = np.full(len(studies), np.nan)
    for positions in studies.groupby("trait").indices.values():
        own = studies.take(positions)
        ratios = own.groupby("code")["length"].median().reindex(by_code.index) / sound
        by_species = from_relatives(by_code, ratios)[0].fillna(ratios.median())
        usual[positions] = own["code"].map(by_species)
    return usual


def _estimate(own: pd.DataFrame, relatives: float) -> float:
    """The maximum that one species' studies imply, or NaN if its record stands."""
    recorded, needed = own["recorded"].iloc[0], own["needed"]
    by_source = own.groupby("source")["implied"].median()
    # With an even number of sources, these two medians give a tie to the record.
    lower, upper = (by_source.quantile(0.5, interpolation=side) for side in ("lower", "higher"))
    if lower >= needed[needed > recorded].min():
        held = own[needed <= STRETCH * lower]
        # A record that is only a little short is raised only a little: it ends no further
        # above the longest study than it was below it.
        longest = held["length"].max()
        estimate = max(min(lower, longest * longest / recorded), held["needed"].max())
    elif upper < recorded / SHORTFALL:
        estimate = max(upper, needed[needed <= STRETCH * upper].max())
    else:
        return np.nan
    if abs(np.log(estimate / relatives)) < abs(np.log(recorded / relatives)):
        # Rounded up to a millimetre, so that it still holds its studies.
        return np.ceil(10 * estimate) / 10
    return np.nan
