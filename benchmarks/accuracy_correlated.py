"""Correlated studies and counts in levels: calibration by simulation, and the stated error."""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import metaprior as mp
from benchmarks.harness import print_table
from metaprior.priors.distributions.links import LINKS
from tests.inference.convolution import Q, exact

TREE = "(((t0:1,t1:1):1,(t2:1,t3:1):1):1,(t4:2,t5:2):1);"
CLADES = [([0, 1, 2, 3], 1), ([0, 1], 1), ([2, 3], 1), ([4, 5], 1)]
CLADES += [([tip], 1 if tip < 4 else 2) for tip in range(6)]
ROWS = 12
# The formula, and the mean of the intercept's prior.
KINDS = {
    "crossed": ("est(y, se) ~ 1 + (1|a) + (1|b)", 0),
    "varying slope": ("est(y, se) ~ 1 + (1|a) + (0 + x|a)", 0),
    "within, rho = 0.6": ("est(y, se, within=a, rho=0.6) ~ 1 + (1|a)", 0),
    "shared controls": ("est(y, se, control=a, control_se=s) ~ 1", 0),
    "covariance": ("est(y) ~ 1", 0),
    "phylogeny": ("est(y, se) ~ 1 + (1|a) + (1|phylo(tip))", 0),
    "binomial, nested": ("p(y, n) ~ 1 + (1|a)", -1),
    "binomial, nested, rare": ("p(y, n) ~ 1 + (1|a)", -5),
    "Poisson, crossed, moderator": ("rate(y, n) ~ x + (1|a) + (1|b)", -2),
}


def simulate(kind, rng):
    """A model drawn from its priors, and two further studies, each as `at` with its true value.

    The first is in new groups. The second is in old ones, and on a tip that has no study.
    """
    formula, level = KINDS[kind]
    rows = np.arange(ROWS)
    a, b, tip = (
        np.append(rows // 3, [4, 0]),
        np.append(rows % 3, [3, 1]),
        np.append(rows % 5, [6, 5]),
    )
    x, priors = (
        np.append(np.resize([-1.0, 0, 1, 0.5], ROWS), [1, 1]),
        {"Intercept": f"Normal({level}, 1)"},
    )

    def sd(key):
        priors[key] = "HalfNormal(0.5)"
        return abs(rng.normal(0, 0.5))

    theta, old = rng.normal(level) + sd("tau") * rng.normal(size=ROWS + 2), {}
    for name, codes in (("a", a), ("b", b)):
        if f"(1|{name})" in formula:
            theta, old[name] = theta + sd(f"tau_{name}") * rng.normal(size=5)[codes], int(codes[-1])
    if "x|a" in formula:
        theta += sd("tau_x|a") * rng.normal(size=5)[a] * x
    if "~ x" in formula:
        theta, priors["x"] = theta + rng.normal(0, 0.5) * x, "Normal(0, 0.5)"
    if "phylo" in formula:
        effects = np.append(np.zeros(6), rng.normal())
        for tips, length in CLADES:
            effects[tips] += rng.normal(0, np.sqrt(length / 3))
        theta, old["tip"] = theta + sd("tau_phylo") * effects[tip], "t5"

    n, se, same = (
        np.resize([30, 100, 200, 60], ROWS),
        np.resize([0.3, 0.4, 0.5], ROWS),
        a[:ROWS, None] == a[:ROWS],
    )
    errors = {
        "within, rho = 0.6": 0.6 * np.outer(se, se) * same,
        "shared controls": 0.25**2 * same,
        "covariance": np.outer(se, se) * 0.7 ** np.abs(rows[:, None] - rows),
    }.get(kind, np.zeros((ROWS, ROWS)))
    np.fill_diagonal(errors, se**2)
    if formula.startswith("est"):
        y = rng.multivariate_normal(theta[:ROWS], errors)
    elif formula.startswith("rate"):
        y = rng.poisson(n * np.exp(theta[:ROWS]))
    else:
        y = rng.binomial(n, LINKS["logit"].inverse(theta[:ROWS]))
    table = pd.DataFrame({"a": a, "b": b, "tip": [f"t{each}" for each in tip], "x": x})[:ROWS]
    model = mp.Model(
        formula,
        table.assign(y=y, n=n, se=se, s=0.25),
        priors,
        tree=TREE if "phylo" in formula else None,
        covariance=errors if kind == "covariance" else None,
    )
    new = {"x": 1} if "x" in formula else {}
    return model, [(new, theta[-2]), (new | old, theta[-1])]


def ranks(kind, runs):
    """(fits, 2). A fit that quadrature refuses gives none."""
    rng, found = np.random.default_rng(list(KINDS).index(kind)), []
    for _ in range(runs):
        model, studies = simulate(kind, rng)
        try:
            fit = model.fit("quadrature")
        except mp.MetapriorError:
            continue
        cdfs = (fit.predict_prior(at).distribution.cdf(z, model.spec.link) for at, z in studies)
        found.append(list(map(float, cdfs)))
    return np.array(found)


def calibration(runs=1000):
    def row(kind):
        found, cells = ranks(kind, int(runs)), []
        for each in found.T:
            cells += [f"{np.mean(np.abs(each - 0.5) < level / 2):.1%}" for level in (0.8, 0.95)]
            cells.append(f"{stats.kstest(each, 'uniform').pvalue:.2f}")
        return [kind, len(found), *cells]

    columns = [f"{which}: {what}" for which in ("New", "Known") for what in ("80%", "95%", "KS p")]
    print_table(["Kind", "Fits", *columns], map(row, KINDS))


def errors(runs=60):
    """Random binomial tables of 2 to 8 groups, against convolution on a lattice."""
    rng, found = np.random.default_rng(0), []
    priors = {"Intercept": "Normal(-3, 2)", "tau_g": "HalfNormal(1)", "tau": "HalfNormal(1)"}
    for _ in range(int(runs)):
        g = np.repeat(np.arange(groups := rng.integers(2, 9)), rng.integers(2, 5, groups))
        theta = rng.normal(-3, 2) + abs(rng.normal()) * rng.normal(size=groups)[g]
        theta += abs(rng.normal()) * rng.normal(size=len(g))
        n = rng.integers(10, 200, len(g))
        table = pd.DataFrame({"e": rng.binomial(n, LINKS["logit"].inverse(theta)), "n": n, "g": g})
        fit = mp.Model("p(e, n) ~ 1 + (1|g)", table, priors).fit("quadrature")
        wanted = exact(table, (-3, 2), (1, 1), "logit", [0], (-22, 12), 0.06, 26)[0]
        ours = [fit.predict_prior(at).distribution.ppf(Q, LINKS["logit"]) for at in ({}, {"g": 0})]
        new, known = np.abs(ours - wanted).max(axis=1) / np.ptp(wanted, axis=1)
        found.append((type(fit.posterior.engine).__name__, fit.error, new, known))
    table = pd.DataFrame(found, columns=["engine", "stated", "new", "known"])
    rows = (
        [
            name,
            len(part),
            *(f"{part[c].median():.4f} / {part[c].max():.4f}" for c in ("stated", "new", "known")),
            (part["new"] > part["stated"]).sum(),
        ]
        for name, part in table.groupby("engine")
    )
    print_table(
        ["Engine", "Tables", "Stated", "New group", "Known group", "New above stated"], rows
    )


if __name__ == "__main__":
    {"calibration": calibration, "errors": errors}[sys.argv[1]](*sys.argv[2:])
