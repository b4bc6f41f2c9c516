"""How well priors predict values that they have not seen."""

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.harness import print_table

LEVELS = (0.8, 0.95)
SIZES = (1, 2, 3, 5, 10)
DRAWS = 30


def scores(weights, means, sds, y, se=0.0):
    """The rank and log density of each `y`, with error `se`, under a mixture of normals."""
    sds = np.hypot(np.atleast_1d(sds), np.reshape(se, (-1, 1)))
    z = (np.asarray(y)[:, None] - means) / sds
    log_density = special.logsumexp(stats.norm.logpdf(z) + np.log(weights) - np.log(sds), axis=1)
    rank = special.ndtr(z) @ np.atleast_1d(weights)
    held = {level: np.mean(np.abs(rank - 0.5) < level / 2) for level in LEVELS}
    return held | {"log score": log_density.mean()}


def prior_scores(fit, y, se=0.0):
    """`scores` for a fit's new-study prior, on its link scale."""
    (mixture,) = fit.predict_prior().distribution.parts
    return scores(mixture.weights, *mixture.parameters, y, se)


def averaged(records, by):
    """Every collection counts the same, however many studies it has."""
    return pd.DataFrame(records).groupby([*by, "collection"]).mean().groupby(by).mean()


def drawn(collections):
    """For each collection and size, seeded draws of the past studies and the rest."""
    print(f"{len(collections)} meta-analyses, {DRAWS} draws of each size\n")
    rng, splits = np.random.default_rng(0), []
    for name, table in collections.items():
        for k in np.repeat(SIZES, DRAWS):
            shuffled = table.sample(frac=1, random_state=rng)
            splits.append(({"collection": name, "k": k}, shuffled[:k], shuffled[k:]))
    return splits


def against_reml(records):
    table, rows = averaged(records, ["k", "method"]), []
    for k in SIZES:
        ours, reml = table.loc[k, "ours"], table.loc[k, "reml"]
        held = [f"{method[level]:.1%}" for method in (ours, reml) for level in LEVELS]
        rows.append([k, *held, f"{ours['log score'] - reml['log score']:+.2f}"])
    header = ["Studies", "80% held", "95% held", "REML 80%", "REML 95%", "Log score over REML"]
    print_table(header, rows)
