"""Whether a pilot's prior is right, and is worth what `prior_value` says.

    python -m benchmarks.accuracy_pilot [level] [units] [pooled] [worth] [bias] [real]

`level` counts how often a main study's interval holds its level under the default prior, by
quadrature. `units` counts refusals, with the same units and with others.
`pooled` holds pilot-then-main against one fit to both tables. `worth` and `bias` repeat simulated
studies, whose posteriors come from importance sampling, since NUTS would compile for each. `real`
uses James Camac's alpine seedlings. These four take both studies from one population: `tau=0`.
"""

import logging
import sys
from itertools import product

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import optimize, special, stats

import metaprior as mp
from benchmarks.harness import outside_data, print_table
from metaprior.informed.pilots.normal_mixture import fit_normal_mixture
from metaprior.informed.pilots.parameter_draws import draws_of
from metaprior.informed.pilots.worth.mortality import annual_mortality
from tests.informed.pilots import scenes
from tests.informed.pilots.exact import as_fit
from tests.informed.pilots.quadrature import LEVELS, coverage

DEATHS = {"family": "bernoulli", "link": "cloglog"}
FORMULA = "died ~ fenced + scale(height) + offset(log(years))"
HAZARD = 0.3
"""A year, for an unfenced seedling of 20 cm."""


def seedlings(rng, count, *, plot_sd=0.0, bias=0.0, name="M"):
    plot = np.arange(count) // 20
    table = pd.DataFrame({"plot": [f"{name}{p}" for p in plot], "fenced": np.arange(count) % 2})
    table = table.assign(height=rng.normal(20, 5, count), years=rng.choice([1, 1.5, 2], count))
    effects = rng.normal(bias, plot_sd, plot[-1] + 1)[plot] - 0.5 * table["fenced"]
    hazard = HAZARD * np.exp(effects - 0.06 * (table["height"] - 20))
    return table.assign(died=1 * (rng.random(count) < -np.expm1(-hazard * table["years"])))


def level(pilots=40, mains=50):
    sds, rows = (0, 0.25, 0.5, 0.71), []
    for seed, (family, sizes) in enumerate(product(LEVELS, [(400, 10), (60, 60), (30, 300)])):
        shares = 100 * coverage(family, sizes, sds, pilots=pilots, mains=mains, seed=seed)
        errors = shares.std(axis=0, ddof=1) / np.sqrt(pilots)
        rows.append([family, *sizes, *(f"{x:.1f}" for x in (*shares.mean(axis=0), errors.max()))])
    print_table(["Family", "Pilot", "Main", *(f"SD {sd}" for sd in sds), "Largest error"], rows)


def units(repeats=50):
    pairs = {
        "Heights, one population": (scenes.heights, {}),
        "The same, very skewed, with a pilot of 10": (
            scenes.heights,
            {"skew": 1.5, "sizes": (10, 100)},
        ),
        "Heights 3 times as great": (scenes.heights, {"median": 60}),
        "Heights 10 times as great": (scenes.heights, {"median": 200}),
        "Intervals 3 times as long": (scenes.intervals, {"years": 3}),
        "Intervals 12 times as long": (scenes.intervals, {"years": 12}),
        "Outcomes, with a pilot of 6": (scenes.outcomes, {"sizes": (6, 100)}),
        "Heights in mm, then cm": (scenes.heights, {"factor": 10}),
        "The same, very skewed": (scenes.heights, {"factor": 10, "skew": 1.5}),
        "Heights in inches, then cm": (scenes.heights, {"factor": 1 / 2.54}),
        "Intervals in years, then months": (scenes.intervals, {"factor": 12}),
        "Outcomes in cm, then mm": (scenes.outcomes, {"factor": 10}),
        "Outcomes in inches, then cm": (scenes.outcomes, {"factor": 2.54}),
    }
    rng, rows = np.random.default_rng(100), []
    for name, (scene, options) in pairs.items():
        refused = sum(scene(rng, **options) is not None for _ in range(repeats))
        rows.append([name, "other" if "factor" in options else "same", f"{refused} of {repeats}"])
    print_table(["Pair of studies", "Units", "Refused"], rows)


def pooled():
    rng = np.random.default_rng(1)
    pilot, main = (
        seedlings(rng, n, plot_sd=0.4, name=name) for n, name in ((120, "P"), (400, "M"))
    )
    formula = "died ~ fenced + I(height - 20) + offset(log(years)) + (1|plot)"
    wide = {"Intercept": "Normal(0, 3)", "fenced": "Normal(0, 2)", "tau_plot": "HalfNormal(1)"}
    wide["I(height - 20)"] = "Normal(0, 0.5)"

    def fitted(table, priors):
        model = mp.informed_model(formula, table, priors, **DEATHS)
        return model, model.converged(seed=1, progress=False, least_draws=2500)

    first = fitted(pilot, wide)
    carried = fitted(main, mp.from_pilot(*first, tau=0))[1]
    together = fitted(pd.concat([pilot, main]), wide)[1]
    names, rows = ("Intercept", "fenced", "I(height - 20)", "1|plot_sigma"), []
    shares = quarter_weights(first[1], carried, names)
    for name in names:
        draws = [fit["posterior"][name].to_numpy() for fit in (carried, together)]
        means = shares @ draws[0].ravel()
        quarters = {"mean": means, "sd": np.sqrt(shares @ draws[0].ravel() ** 2 - means**2)}
        rows.append([name.replace("|", "\\|")])
        for method, moment in (("mean", np.mean), ("sd", np.std)):
            errors = [array_stats.mcse(x, method=method) for x in draws]
            error = np.linalg.norm([*errors, quarters[method].std(ddof=1) / 2])
            rows[-1] += [f"{moment(x):.4f}" for x in draws] + [f"{error:.4f}"]
    header = [f"{m}, {how}" for m in ("Mean", "SD") for how in ("carried", "pooled", "MC error")]
    print_table(["Parameter", *header], rows)


def quarter_weights(pilot, carried, names):
    """Weights for the main study's draws, had the prior come from each of the pilot's chains.

    Their spread gives the part of the Monte Carlo error that the pilot's own draws bring.
    """
    old, new = (np.hstack([draws_of(fit, name) for name in names]) for fit in (pilot, carried))
    old[:, -1], new[:, -1] = np.log(old[:, -1]), np.log(new[:, -1])
    whole, *chains = (
        special.logsumexp(fit_normal_mixture(part).log_parts(new), axis=1)
        for part in (old, *np.split(old, 4))
    )
    return special.softmax(np.array(chains) - whole, axis=1)


def importance_fit(model, rng, draws=4000):
    """The posterior under the model's own priors, resampled from a t distribution at its mode."""
    part = model.parameters["p"]
    terms = [term for term in part.terms.values() if term.kind != "offset"]
    x, died = np.column_stack([term.data for term in terms]), model.response_term.data == 1
    offset = sum(term.data for term in part.offset_terms.values())

    def parts(beta):
        mean, factor = model.joint.frame
        return model.joint.scores.log_parts(np.linalg.solve(factor, (beta - mean).T).T)

    def log_density(beta):
        if model.joint:
            prior = special.logsumexp(parts(beta), axis=1)
        else:
            values = beta @ np.vstack([term.prior.dist.rows for term in terms]).T
            priors = [each for term in terms for each in term.prior.dist.priors]
            prior = sum(each.logpdf(v) for each, v in zip(priors, values.T, strict=True))
        hazards = np.exp(beta @ x.T + offset)
        return prior + np.log(-np.expm1(-hazards[:, died])).sum(1) - hazards[:, ~died].sum(1)

    mode = optimize.minimize(lambda beta: -log_density(beta[None])[0], [-1, 0, 0]).x
    hazards = np.exp(x @ mode + offset)
    proposal = stats.multivariate_t(
        mode, np.linalg.inv((x.T * hazards**2 / np.expm1(hazards)) @ x), 7
    )
    beta = proposal.rvs(2 * draws, random_state=rng)
    weights = special.softmax(log_density(beta) - proposal.logpdf(beta))
    picks = np.searchsorted(np.cumsum(weights), (rng.random() + np.arange(draws)) / draws)
    beta = beta[rng.permutation(picks)]
    variables = {term.name: values for term, values in zip(terms, beta.T, strict=True)}
    if model.joint and model.joint.robust:
        variables["pilot_weight"] = 1 - special.softmax(parts(beta), axis=1)[:, -1]
    return as_fit(variables)


def one_study(seed, size, bias=0.0, weights=(0.0,)):
    """For each robust weight, the value of a pilot to a study of 400 seedlings."""
    rng = np.random.default_rng(seed)
    pilot = mp.informed_model(FORMULA, seedlings(rng, size, bias=bias), **DEATHS)
    main, draws = seedlings(rng, 400), importance_fit(pilot, rng)
    alone = importance_fit(mp.informed_model(FORMULA, main, **DEATHS), rng)
    for robust in weights:
        model = mp.informed_model(
            FORMULA, main, mp.from_pilot(pilot, draws, robust=robust, tau=0), **DEATHS
        )
        yield model, mp.prior_value(model, importance_fit(model, rng), baseline_idata=alone)


def worth(repeats=50):
    rows = []
    for size in (50, 200):
        values = [value for seed in range(repeats) for _, value in one_study(seed, size)]
        worths = pd.DataFrame([value.precision["worth"] for value in values])
        means = [f"{worths[name].mean():.0f} ± {worths[name].sem():.0f}" for name in worths]
        rows.append([size, *means, f"{sum(value.hurts for value in values)} of {repeats}"])
    print_table(["Pilot's size", *(f"Worth for {name}" for name in worths), "Said to hurt"], rows)


def bias(repeats=20):
    truth, rows = -np.expm1(-HAZARD), []
    for shift in (0.0, 0.75, 1.5):
        results = {"none": [], "plain": [], "robust": []}
        for seed in range(repeats):
            plain, robust = one_study(seed, 100, shift, (0.0, 0.2))
            fits = [plain[1].without_prior, plain[1].with_prior, robust[1].with_prior]
            for name, fit, hurts in zip(
                results, fits, (0, plain[1].hurts, robust[1].hurts), strict=True
            ):
                draws = annual_mortality(plain[0], fit, {"fenced": 0, "height": 20})
                low, high = np.quantile(draws, [0.025, 0.975])
                results[name].append((float(draws.mean()) - truth, low < truth < high, hurts))
        for name, each in results.items():
            errors, held, hurts = np.array(each).T
            figures = [f"{errors.mean():+.3f}", f"{np.sqrt(np.mean(errors**2)):.3f}"]
            flagged = "" if name == "none" else f"{hurts.mean():.0%}"
            rows.append([f"{np.exp(shift):.1f}x", name, *figures, f"{held.mean():.0%}", flagged])
    print_table(
        ["Pilot's hazard", "Prior", "Bias", "RMSE", "95% interval holds", "Said to hurt"], rows
    )


def intervals():
    """A row for each seedling and each interval that it began alive, in the main experiment."""
    table = pd.read_csv(outside_data("seedlings") / "camac_seedling_growth.csv")
    table = table[table["SITE"] == "ITEXJ"].sort_values(["REP", "SAMP"])
    table["date"] = pd.to_datetime(table["DATE"], dayfirst=True)
    before = table.groupby("REP")[["date", "Mortality"]].shift()
    table["days"] = (table["date"] - before["date"]).dt.days
    alive = table[before["Mortality"] == 0]
    print(f"{alive['Mortality'].isna().sum()} intervals with no recorded fate are left out.\n")
    return alive.dropna(subset="Mortality")


def real():
    rows = intervals()
    counts = rows.groupby(["PLOT", "TRT", "SPP", "days"], as_index=False)["Mortality"]
    counts = counts.agg(deaths="sum", n="size").astype({"deaths": int})
    ranges = (1, 6), (7, 22), (23, 32)
    pilot, main, validation = (counts[counts["PLOT"].between(*ends)] for ends in ranges)
    sizes = [rows.loc[rows["PLOT"].between(*ends), "REP"].nunique() for ends in ranges]
    print("Seedlings in the pilot, main study and validation: {}, {} and {}.\n".format(*sizes))
    formula = "p(deaths, n) ~ TRT + SPP + offset(log(days)) + (1|PLOT)"
    first = mp.informed_model(formula, pilot, link="cloglog")
    priors = mp.from_pilot(first, first.converged(seed=1, progress=False, least_draws=2000), tau=0)
    model = mp.informed_model(formula, main, priors, link="cloglog")
    annual = {"annual mortality": lambda fit: annual_mortality(model, fit)}
    value = mp.prior_value(
        model, validation=validation, derived=annual, subjects=sizes[1], seed=1, progress=False
    )
    print(value.verdict, end="\n\n")
    for table in (value.precision, value.conflict, value.scores):
        table = table.reset_index().map(
            lambda cell: f"{cell:.3g}" if isinstance(cell, float) else str(cell).replace("|", "\\|")
        )
        print_table(table.columns, table.replace("nan", "").to_numpy())


def main():
    logging.getLogger("bambi").setLevel(logging.WARNING)
    parts = {part.__name__: part for part in (level, units, pooled, worth, bias, real)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
