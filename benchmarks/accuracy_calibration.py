"""Simulation-based calibration: under the priors, the next true value's rank is uniform."""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import metaprior as mp
from benchmarks.harness import print_table
from metaprior.priors.distributions.links import LINKS

PRIORS = {"Intercept": "Normal(-1, 1)", "tau": "HalfNormal(0.5)"}
# formula, link, heterogeneity
RESPONSES = {
    "value alone": ("y ~ 1", "identity", "normal"),
    "estimate": ("est(y, se) ~ 1", "identity", "normal"),
    "estimate, two levels": ("est(y, se) ~ 1 + (1|g)", "identity", "normal"),
    "sample size alone": ("est(y, n=n) ~ 1", "identity", "normal"),
    "estimate, Student-t": ("est(y, se) ~ 1", "identity", "student_t"),
    "binomial, logit": ("p(y, n) ~ 1", "logit", "normal"),
    "binomial, cloglog": ("p(y, n) ~ 1", "cloglog", "normal"),
    "binomial, probit": ("p(y, n) ~ 1", "probit", "normal"),
    "Poisson": ("rate(y, n) ~ 1", "log", "normal"),
}


def simulate(response, k, rng):
    """A model of k studies drawn from the priors, and the true value of one more."""
    formula, link, heterogeneity = RESPONSES[response]
    priors, n, g = dict(PRIORS), np.resize([8, 30, 100], k), np.append(np.arange(k) // 2, k)
    noise = rng.standard_t(4, k + 1) if heterogeneity == "student_t" else rng.normal(size=k + 1)
    theta = rng.normal(-1, 1) + abs(rng.normal(0, 0.5)) * noise
    if "|" in formula:
        priors["tau_g"] = "HalfNormal(0.5)"
        theta += abs(rng.normal(0, 0.5)) * rng.normal(size=k + 1)[g]
    se, truth = 1 / np.sqrt(n), LINKS[link].inverse(theta)
    if "n=n" in formula:
        priors["sigma"] = "LogNormal(0, 0.5)"
        se = se * rng.lognormal(0, 0.5)
    if link == "identity":
        y = truth[:k] + se * rng.normal(size=k) * formula.startswith("est")
    else:
        y = rng.poisson(n * truth[:k]) if link == "log" else rng.binomial(n, truth[:k])
    data = pd.DataFrame({"y": y, "se": se, "n": n, "g": g[:k]})
    return mp.Model(formula, data, priors, link, heterogeneity=heterogeneity), theta[k]


def ranks(response, k, method, runs):
    """A fit that is refused gives no rank."""
    rng, found = np.random.default_rng([k, list(RESPONSES).index(response)]), []
    for run in range(runs):
        model, theta = simulate(response, k, rng)
        try:
            prior = model.fit(method, seed=run, progress=False).predict_prior()
        except mp.ConvergenceError:
            continue
        found.append(float(prior.distribution.cdf(theta, model.spec.link)))
    return np.array(found)


def result(response, k, method, runs):
    found = ranks(response, k, method, runs)
    held = [f"{np.mean(np.abs(found - 0.5) < level / 2):.1%}" for level in (0.8, 0.95)]
    return [response, k, len(found), *held, f"{stats.kstest(found, 'uniform').pvalue:.2f}"]


def main(method="quadrature", runs=1000):
    rows = (result(response, k, method, int(runs)) for response in RESPONSES for k in (2, 10))
    print_table(["Response", "Studies", "Fits", "80% held", "95% held", "KS p"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
