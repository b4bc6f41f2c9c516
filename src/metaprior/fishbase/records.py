"""FishBase's records as comparable rows, each with what was done to it or why it is left out."""

import numpy as np
import pandas as pd

from metaprior.fishbase.lengths import length_types, total_lengths
from metaprior.fishbase.traits import Trait

TOO_LONG = "impossible: too long for the species"
MIDPOINT = "midpoint of a range"


def comparable_rows(
    trait: Trait, tables: dict[str, pd.DataFrame], species: pd.DataFrame
) -> pd.DataFrame:
    """Every record that says something of the trait. Those with a `reason` are to be left out.

    Lengths are not yet held against the species' maximum, which they may show to be wrong.
    """
    raw = tables[trait.table]
    raw = raw[raw[[trait.value, *(trait.bounds or ())]].notna().any(axis=1)]
    raw = raw.sort_values("autoctr", kind="stable", ignore_index=True)
    fish = species.reindex(raw["SpecCode"]).reset_index(drop=True)
    nothing = pd.Series(np.nan, raw.index)
    low, high = (raw[name] for name in trait.bounds) if trait.bounds else (nothing, nothing)
    given = raw[trait.value].notna()
    reported = raw[trait.value].fillna((low + high) / 2)
    ranged = ~given & (low < high)
    notes = pd.Series(MIDPOINT + " from " + _text(low) + " to " + _text(high)).where(ranged, "")
    value, types = reported, nothing.astype("str")
    if trait.length_type:
        types = length_types(raw[trait.length_type])
        lengths, conversion = total_lengths(reported.where(reported > 0).to_numpy(), types, fish)
        value = pd.Series(lengths)
        notes = (notes + "; " + pd.Series(conversion, dtype="str")).str.strip("; ")
    ids = _ids(trait.table, raw["autoctr"])
    references = raw[list(trait.references)]
    # References are numbered from 1, so a 0 is a blank.
    reference = references.where(references > 0).bfill(axis=1).iloc[:, 0]
    rows = pd.DataFrame(
        {
            "id": ids,
            "species": fish["species"],
            trait.name: value,
            # With no reference, nothing ties a record to any other.
            "source": ("FishBase ref. " + _text(reference)).where(reference.notna(), ids),
            "sex": raw["Sex"].str.lower(),
            "locality": raw["Locality"],
            "country": raw["C_Code"],
            **({"method": raw[trait.method].str.lower()} if trait.method else {}),
            "species_code": _text(raw["SpecCode"]),
            "reported": reported.fillna(low).fillna(high).replace([np.inf, -np.inf], np.nan),
            **({"reported_type": types, "measure": fish["measure"]} if trait.length_type else {}),
        }
    )
    # The first reason that applies is the one given.
    reasons = {
        "species not in the release": fish["species"].isna(),
        **{flag.reason: raw[flag.column].str.lower().isin(flag.values) for flag in trait.flags},
        "impossible: not above 0": (reported <= 0) | np.isinf(reported),
        "impossible: reversed range": ~given & (low > high),
        "only one end of a range": reported.isna(),
        "no conversion for its length type": value.isna(),
    }
    reason = pd.Series(np.select(list(reasons.values()), list(reasons), ""), dtype="str")
    figures = rows.filter(["species", "source", "sex", "reported", "reported_type"])
    figures = figures.join(raw[list(trait.companions)])
    place = rows["locality"].str.casefold().str.replace(r"\W", "", regex=True)
    repeats = _earlier(ids, figures.assign(place=place)[reason == ""])
    reason[repeats.index], notes[repeats.index] = "repeated", "repeats " + repeats
    # One paper often finds the same rounded value at several sites. Those rows are real.
    alike = _earlier(ids, figures[reason == ""])
    notes[alike.index] += "; same value as " + alike + ", but another locality"
    return rows.assign(note=notes.str.strip("; "), reason=reason).replace("", None)


def _earlier(ids: pd.Series, table: pd.DataFrame) -> pd.Series:
    """For each row that repeats an earlier one in every column, the id of the first."""
    own = ids[table.index]
    first = own.groupby([table[name] for name in table], dropna=False).transform("first")
    return first[first != own]


def _ids(table: str, numbers: pd.Series) -> pd.Series:
    """FishBase's own record numbers, by which a row is known again in the next release."""
    ids = f"{table}-" + _text(numbers).fillna("unnumbered")
    again = ids.groupby(ids).cumcount()
    return ids.where(again == 0, ids + "-" + (again + 1).astype("str"))


def _text(numbers: pd.Series) -> pd.Series:
    return numbers.map("{:.10g}".format, na_action="ignore").astype("str")
