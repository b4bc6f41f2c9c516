"""Five-fold cross-validation of the FishBase priors, and of a learned prior for tau.

    python -m benchmarks.accuracy_fishbase [lm tm linf k m choices tau]

Scores are the mean log density of a held-out row's log value. The log-log equation and lme4 are
refitted on the same folds; lme4 gets the same terms, and plugs in its variances.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

import metaprior as mp
from benchmarks.harness import in_r, outside_data, print_table
from metaprior.fishbase.placement import SHARKS, taxa_of
from metaprior.fishbase.records import MIDPOINT
from metaprior.fishbase.release import collections
from metaprior.fishbase.snapshot import read_snapshot
from metaprior.fishbase.trait_models import TraitModels
from metaprior.fishbase.traits import ESTIMATED_LMAX, RANKS, SPECIES, TRAITS, trait_named

FOLDS = 5
LEVELS = (0.5, 0.8, 0.95)
SCORES = ["Log score", "Gain", "50%", "80%", "95%"]

# A rank that the training rows lack adds its whole variance; a known one, its conditional variance.
LME4 = """
lapply(data, function(job) {
  train <- as.data.frame(job$train); test <- as.data.frame(job$test)
  ranks <- c("order", "family", "genus", "species", "source")
  fit <- suppressMessages(suppressWarnings(lme4::lmer(
    reformulate(c(job$terms, sprintf("(1|%s)", ranks)), "y"), train)))
  x <- model.matrix(reformulate(job$terms), test)
  mean <- drop(x %*% lme4::fixef(fit)); variance <- sigma(fit)^2
  effects <- lme4::ranef(fit, condVar = TRUE)
  for (rank in ranks) {
    at <- match(test[[rank]], rownames(effects[[rank]]))
    mean <- mean + ifelse(is.na(at), 0, effects[[rank]][at, 1])
    variance <- variance + ifelse(is.na(at), lme4::VarCorr(fit)[[rank]][1],
                                  attr(effects[[rank]], "postVar")[1, 1, at])
  }
  list(mean = I(unname(mean)), sd = I(sqrt(variance)))
})
"""


def load():
    snapshot = read_snapshot(outside_data("fishbase"), None, 30, progress=False)
    tables = {name: table for name, (table, _) in collections(snapshot).items()}
    return tables, taxa_of(tables[SPECIES])


def for_lme4(rows, trait):
    """With each label as its whole path, which nests the ranks."""
    columns = {"y": np.log(rows[trait.name])} | dict(rows.filter(["lmax", "size"]))
    path = ""
    for rank in (*RANKS, "source"):
        columns[rank] = path = path + "/" + rows[rank]
    return {name: column.tolist() for name, column in columns.items()}


def scored(y, means, sds, weights=(1.0,)):
    """Each row's log density and its place in the predicted distribution."""
    predicted = stats.norm(np.reshape(means, (len(y), -1)), np.reshape(sds, (len(y), -1)))
    values = y.to_numpy()[:, None]
    score, place = np.log(predicted.pdf(values) @ weights), predicted.cdf(values) @ weights
    return pd.DataFrame({"score": score, "place": place}, y.index)


def cross_validated(trait, rows, taxa, by, *, usable=None, peer=False, hide_lmax=False, seed=0):
    """Scores by method for the rows that have a maximum length. `usable` marks training rows."""
    # A maximum that was estimated from a species' studies would give those studies away.
    recorded = ~rows["species"].isin(taxa["species"][taxa[ESTIMATED_LMAX].notna()])
    codes, labels = pd.factorize(rows[by])
    folds = np.random.default_rng(seed).permutation(len(labels))[codes] % FOLDS
    y, found, jobs = np.log(rows[trait.name]), {"Log-log equation": [], "metaprior": []}, {}
    for fold in range(FOLDS):
        train = rows[(folds != fold) & (True if usable is None else usable)]
        test = rows[(folds == fold) & recorded].dropna(subset="lmax")
        sized = train.dropna(subset="lmax")
        line = np.polynomial.Polynomial.fit(np.log(sized["lmax"]), y[sized.index], 1)
        spread = np.std(y[sized.index] - line(np.log(sized["lmax"])), ddof=2)
        means = line(np.log(test["lmax"].to_numpy()))
        found["Log-log equation"].append(scored(y[test.index], means, np.full(len(test), spread)))
        asked = test.assign(lmax=np.nan) if hide_lmax else test
        for serving, served in TraitModels(trait, train, taxa).serving(asked):
            some = asked.take(served)
            mixtures = serving.predict(some).mixtures
            found["metaprior"].append(
                scored(y[some.index], mixtures.means, mixtures.sds, mixtures.weights)
            )
            jobs[len(jobs)] = (serving.model, some)
    if peer:
        sent = {
            key: {
                "train": for_lme4(model.data, trait),
                "test": for_lme4(some, trait),
                "terms": model.spec.design.columns[1:],
            }
            for key, (model, some) in jobs.items()
        }
        answers = in_r(LME4, sent)
        found["lme4"] = [
            scored(y[some.index], answers[str(key)]["mean"], answers[str(key)]["sd"])
            for key, (_, some) in jobs.items()
        ]
    return {method: pd.concat(parts).sort_index() for method, parts in found.items()}


def coverage(places):
    return [f"{100 * np.mean(np.abs(places - 0.5) < level / 2):.1f}" for level in LEVELS]


def cells(results, method, keep=slice(None)):
    own, equation = results[method].loc[keep], results["Log-log equation"].loc[keep]
    gain = own["score"].mean() - equation["score"].mean()
    return [f"{len(own):,}", f"{own['score'].mean():.3f}", f"{gain:.3f}", *coverage(own["place"])]


def trait_table(trait, tables, taxa):
    lines, rows = [], tables[trait.collection]
    for by in ("species", "source"):
        results = cross_validated(trait, rows, taxa, by, peer=True)
        methods = ("Log-log equation", "lme4", "metaprior")
        lines += [[trait.name, by, method, *cells(results, method)] for method in methods]
    results = cross_validated(trait, rows, taxa, "species", hide_lmax=True)
    lines.append([trait.name, "species", "metaprior, no Lmax", *cells(results, "metaprior")])
    print_table(["Trait", "Held out", "Method", "Rows", *SCORES], lines)


def choices_table(tables, taxa):
    """What each choice of rows and terms is worth, in unseen species."""
    lines = []

    def line(trait, label, results, keep=None):
        index = results["metaprior"].index
        keep = index if keep is None else index[keep[index]]
        lines.append([trait.name, label, *cells(results, "metaprior", keep)])

    for trait in map(trait_named, ("tm", "lm")):
        rows = tables[trait.collection]
        points = ~rows["note"].str.startswith(MIDPOINT, na=False)
        full = cross_validated(trait, rows, taxa, "species")
        line(trait, "Stated values, fitted with midpoints", full, points)
        without = cross_validated(trait, rows, taxa, "species", usable=points)
        line(trait, "Stated values, fitted without", without, points)
    typed = rows["reported_type"].notna()
    line(trait, "Typed lengths, fitted with untyped ones", full, typed)
    without = cross_validated(trait, rows, taxa, "species", usable=typed)
    line(trait, "Typed lengths, fitted without", without, typed)
    line(trait, "Stated total lengths", full, points & (rows["reported_type"] == "TL"))
    line(trait, "Species with no other source's Linf", full, rows["size"] == rows["lmax"])
    line(trait, "One row a species", full, ~rows["species"].duplicated())
    line(trait, "Sharks and rays", full, rows["clade"] == SHARKS)
    line(trait, "Other fishes", full, rows["clade"] != SHARKS)
    together = cross_validated(replace(trait, sharks_apart=False), rows, taxa, "species")
    line(trait, "Sharks and rays, in one model with the rest", together, rows["clade"] == SHARKS)
    plain = cross_validated(replace(trait, uses_size=False), rows, taxa, "species")
    line(trait, "All rows, without `size`", plain)
    for seed in (1, 2):
        again = cross_validated(trait, rows, taxa, "species", seed=seed)
        line(trait, f"All rows, other folds (seed {seed})", again)
    print_table(["Trait", "Rows scored", "Rows", *SCORES], lines)


def tau_table(tables):
    """One row from each source. A species' first k studies predict its next."""
    lines = []
    for trait in TRAITS:
        rows = tables[trait.collection].sample(frac=1, random_state=0)
        rows = rows.drop_duplicates(["species", "source"])[["species", trait.name]]
        formula, folds = f"log({trait.name}) ~ 1", pd.factorize(rows["species"])[0] % FOLDS
        learned = [mp.learn_tau(formula, rows[folds != fold], "species") for fold in range(FOLDS)]
        for k in (1, 2):
            for label in ("default", "learned"):
                places, scores = [], []
                for (fold, _), own in rows.groupby([folds, "species"]):
                    if len(own) > k:
                        priors = {"tau": learned[fold]} if label == "learned" else None
                        prior = mp.Model(formula, own[:k], priors).fit().predict_prior()
                        value = own[trait.name].iloc[k]
                        places.append(prior.cdf(value))
                        scores.append(prior.logpdf(value) + np.log(value))
                figures = [len(scores), f"{np.mean(scores):.3f}", *coverage(np.array(places))]
                lines.append([trait.name, k, label, *figures])
    print_table(["Trait", "Studies", "Prior for tau", "Species", "Log score", *SCORES[2:]], lines)


def main():
    tables, taxa = load()
    for part in sys.argv[1:] or [*(trait.name for trait in TRAITS), "choices", "tau"]:
        if part == "choices":
            choices_table(tables, taxa)
        elif part == "tau":
            tau_table(tables)
        else:
            trait_table(trait_named(part), tables, taxa)


if __name__ == "__main__":
    main()
