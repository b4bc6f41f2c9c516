"""The eDNA joint model against published fits, over seeds, against refits and known values.

    python -m benchmarks.accuracy_edna [published | seeds | reweighting | recovery[:KEY=VALUE]... ]

The first three need the green crab (Keller et al. 2022) and tidewater goby (Schmelzle and Kinziger
2016) surveys that eDNAjoint 0.3.3 ships. `recovery:samples=4:mu=Flat` sets arguments of `recovery`.
"""

import sys

import numpy as np
import pandas as pd

import metaprior as mp
from benchmarks.harness import outside_data, print_table
from metaprior.bridge.sampling import convergence

# What eDNAjoint uses when it is given Beta(1, 20).
LOGNORMAL = "LogNormal(-3.368, 0.804)"
ALPHA = "alpha[Intercept]"


def tables(species, extra):
    folder = outside_data("edna")
    names = ("count", "pcr_k", "pcr_n", extra)
    return mp.edna.from_matrices(**{name: folder / f"{species}_data_{name}.csv" for name in names})


def crab(edna_only=0, **priors):
    given = tables("green_crab", "count_type")
    added = pd.DataFrame({"site": 100 + np.arange(edna_only), "positives": 3, "replicates": 9})
    return mp.edna.joint_model(given["catches"], pd.concat([given["pcr"], added]), **priors)


def goby(**priors):
    given = tables("goby", "site_cov")
    return mp.edna.joint_model(
        **given, formula="Filter_time + Salinity", family="poisson", **priors
    )


def published():
    """The references are for a flat `mu`, so the last column shows what the default changes."""
    crab_values = {
        "p10": "0.018 (0.010)",
        "q[2]": "0.780 (0.101)",
        ALPHA: "1.273 (0.252)",
        "phi": "0.914 (0.129)",
    }
    rows = []
    for case, settings, expected in [
        ("Crab, lognormal", {"p10": LOGNORMAL}, crab_values),
        ("Crab, Beta(1, 20)", {}, {"p10": "0.013", ALPHA: "1.23"}),
        ("The same, with ten eDNA-only sites", {"edna_only": 10}, {"p10": "0.014", ALPHA: "1.23"}),
    ]:
        found = [crab(**settings, mu=mu).fit(1, progress=False).summary() for mu in ("Flat", None)]
        for name, value in expected.items():
            ours = ["{:.4f} ({:.4f})".format(*summary.loc[name][:2]) for summary in found]
            rows.append([case, name, value, *ours])
    fits = [goby(p10=LOGNORMAL, mu=mu).fit(1, progress=False) for mu in ("Flat", None)]
    rates = [fit.critical_catch_rate({"Filter_time": 0, "Salinity": 0})["50%"] for fit in fits]
    ours = [f"{rate.item():.5f}" for rate in rates]
    rows.append(["Goby, lognormal", "critical catch rate, median", "0.0053", *ours])
    header = ["Survey and p10 prior", "Parameter", "Reference: mean (SD)"]
    print_table([*header, '`mu="Flat"`', "Default `mu`"], rows)


def seeds():
    rows = []
    for name, model in [("Crab", crab()), ("Goby", goby())]:
        runs = [convergence(model.fit(seed, progress=False).idata) for seed in range(1, 7)]
        divergences, draws = sum(run.divergences for run in runs), sum(run.draws for run in runs)
        r_hat, ess = max(run.r_hat for run in runs), min(run.ess for run in runs)
        rows.append([name, len(runs), f"{draws:,}", divergences, f"{r_hat:.3f}", f"{ess:,.0f}"])
    print_table(["Survey", "Seeds", "Draws", "Divergences", "Worst R-hat", "Least ESS"], rows)


def reweighting():
    fit, rows = crab().fit(1, progress=False), []
    for name, prior in [
        ("p10", "Beta(1, 20)"),
        ("p10", "Beta(1, 10)"),
        ("p10", "Beta(1, 40)"),
        ("p10", LOGNORMAL),
        ("p10", "Beta(1, 200)"),
        ("phi", "Gamma(20, 10)"),
        ("p10", "Beta(50, 450)"),
    ]:
        result = fit.sensitivity(**{name: prior}, seed=2, progress=False)
        found = result.table.loc[f"{name} ~ {prior}"]
        refit = crab(**{name: prior}).fit(3, progress=False).summary()
        gaps = (found[refit.columns] - refit).abs().div(refit["sd"], axis=0).max()
        means = [f"{table.loc[name, 'mean']:.4f}" for table in (found, refit)]
        worst = [f"{gap:.2f}" for gap in (gaps["mean"], gaps[["2.5%", "50%", "97.5%"]].max())]
        rows.append([f"{name} ~ {prior}", found["method"].iloc[0], *means, *worst])
    header = ["Prior", "Method", "Its mean", "A new fit's mean"]
    print_table([*header, "Worst mean, in SDs", "Worst quantile, in SDs"], rows)


def recovery(family="negativebinomial", samples=10, surveys=100, mu=None, sd=1.5):
    """Surveys of 20 sites, with `samples` by each of two gears and 5 water samples of 3 at each."""
    truth = pd.Series({"p10": 0.02, "phi": 2, ALPHA: 1, "alpha[x]": 0.5, "q[b]": 0.6})
    results = []
    for seed in range(surveys):
        rng = np.random.default_rng(seed)
        rates, x = rng.lognormal(0, sd, 20), rng.normal(size=20)
        known = {"beta": 1 + 0.5 * x, "p10": 0.02, "phi": 2, "q": {"a": 1, "b": 0.6}}
        survey = mp.edna.simulate(rates, **known, family=family, traditional=samples, seed=rng)
        covariates = pd.DataFrame({"site": range(1, 21), "x": x})
        model = mp.edna.joint_model(*survey, covariates, "x", family=family, mu=mu)
        try:
            results.append(model.fit(seed, progress=False).summary())
            print(seed, *results[-1]["50%"].round(3), file=sys.stderr)
        except mp.ConvergenceError:
            print(seed, "refused", file=sys.stderr)
    cells = {}
    for name, found in pd.concat(results).groupby(level=0, sort=False):
        held = ((found["2.5%"] <= truth[name]) & (truth[name] <= found["97.5%"])).sum()
        cells[f"{name} = {truth[name]:g}"] = f"{found['50%'].mean():.3g} ({held})"
    design = [family, mu or "default", sd, samples, f"{len(results)} of {surveys}"]
    header = ["Family", "mu", "SD of log mu", "Samples a gear", "Fitted", *cells]
    print_table(header, [[*design, *cells.values()]])


def main():
    studies = {study.__name__: study for study in (published, seeds, reweighting, recovery)}
    kinds = {"samples": int, "surveys": int, "sd": float}
    for request in sys.argv[1:] or [*studies]:
        name, *settings = request.split(":")
        options = dict(setting.split("=") for setting in settings)
        studies[name](**{key: kinds.get(key, str)(value) for key, value in options.items()})


if __name__ == "__main__":
    main()
