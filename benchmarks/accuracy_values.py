"""Default priors on values with no errors: from k sources of a species, predict the rest.

python -m benchmarks.accuracy_values [Lm tm Linf K M]
"""

import sys

import numpy as np
import pandas as pd

import metaprior as mp
from benchmarks.coverage import averaged, prior_scores, scores
from benchmarks.harness import outside_data, print_table
from metaprior.fishbase.traits import trait_named

SIZES = (1, 2, 3, 5, 10)
FITS = 1000
LEAST_SPECIES = 5
TRAITS = ("Lm", "tm", "Linf", "K", "M")


def species_values(name):
    """For each species, one value from each of its sources. Of lengths, only total lengths."""
    trait = trait_named(name)
    table = pd.read_parquet(outside_data("fishbase") / f"{trait.table}.parquet")
    table = table.rename(columns={"Speccode": "SpecCode"})
    table["source"] = table[list(trait.references)].bfill(axis=1).iloc[:, 0]
    table = table[table[trait.value] > 0]
    if trait.length_type:
        table = table[table[trait.length_type] == "TL"]
    table = table.sample(frac=1, random_state=0).drop_duplicates(["SpecCode", "source"])
    return [values.to_numpy(float) for _, values in table.groupby("SpecCode")[trait.value]]


def held_out(species, k, formula):
    rng, records = np.random.default_rng(k), []
    enough = [values for values in species if len(values) > k]
    for draw in range(FITS):
        values = rng.permutation(enough[draw % len(enough)])
        y = np.log(values) if formula.startswith("log") else values
        labels = {"collection": draw % len(enough)}
        if formula == "y ~ 1" and not np.ptp(y[:k]):
            continue  # refused: nothing gives a scale
        fit = mp.Model(formula, {"y": values[:k]}).fit()
        records.append(labels | {"method": "ours"} | prior_scores(fit, y[k:]))
        # Where the values tie, REML has no density; leaving those draws out flatters it.
        if np.ptp(y[:k]):
            plug_in = y[:k].mean(), y[:k].std(ddof=1) * np.sqrt(1 + 1 / k)
            records.append(labels | {"method": "reml"} | scores(1.0, *plug_in, y[k:]))
    return min(len(enough), FITS), averaged(records, ["method"])


def main():
    rows = []
    for trait, formula in [("Lm", "y ~ 1"), *((trait, "log(y) ~ 1") for trait in TRAITS)]:
        if trait not in (sys.argv[1:] or TRAITS):
            continue
        species = species_values(trait)
        for k in SIZES[formula == "y ~ 1" :]:
            if sum(len(values) > k for values in species) < LEAST_SPECIES:
                continue
            count, table = held_out(species, k, formula)
            ours, plug_in = table.loc["ours"], ["", ""]
            if k > 1:
                reml = table.loc["reml"]
                plug_in = [f"{reml[0.95]:.1%}", f"{ours['log score'] - reml['log score']:+.2f}"]
            name = f"`{formula.replace('y', trait)}`"
            rows.append([name, k, count, f"{ours[0.8]:.1%}", f"{ours[0.95]:.1%}", *plug_in])
    header = ["Formula", "Sources", "Species", "80% held", "95% held", "REML 95%"]
    print_table([*header, "Log score over REML"], rows)


if __name__ == "__main__":
    main()
