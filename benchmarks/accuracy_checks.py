"""How often `check()` raises a finding, with and without cause; and its error against refitting.

Give a number of data sets for each row, such as 200, for a quicker run.
"""

import shutil
import sys
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import metaprior as mp
from benchmarks.harness import in_r, print_table
from metaprior.prediction.leave_out import REWEIGHTED, refit

ESTIMATES, COUNTS, RATES = "est(y, se) ~ 1", "p(events, n) ~ 1", "rate(events, n) ~ 1"
SLOW_SHARE = 0.4
"""Of the sets, for models that take ten times as long; and for the table of power."""


def studies(rng, count, tau=0.5, labs=0.0, slope=0.0, level=-1.0, nu=None):
    """Exchangeable studies with five idle columns, unless `labs` or `slope` gives one a part."""
    lab, year = rng.integers(0, max(3, count // 4), count), rng.integers(1970, 2020, count)
    own = rng.standard_normal(count) if nu is None else rng.standard_t(nu, count)
    theta = level + tau * own + rng.normal(0, labs, count + 3)[lab] + slope * (year - 1995) / 14.4
    se, n = rng.uniform(0.1, 0.6, count), rng.integers(20, 200, count)
    table = {
        "y": rng.normal(theta, se),
        "se": se,
        "value": np.exp(theta),
        "events": rng.binomial(n, special.expit(theta)),
        "n": n,
        "lab": [f"lab {code}" for code in lab],
        "year": year,
        "sex": rng.choice(["female", "male"], count),
        "place": rng.choice(list("ABCDE"), count),
        "depth": rng.lognormal(3, 1, count),
    }
    return pd.DataFrame(table)


def crowded(rng, count):
    """With twelve more idle columns: normal, skewed, ordered, and in two to six labels."""
    more = {f"normal {j}": rng.normal(size=count) for j in range(3)}
    more |= {f"skewed {j}": rng.lognormal(0, 1.5, count) for j in range(2)}
    more |= {f"score {j}": rng.integers(1, 6, count) for j in range(2)}
    more |= {f"label {j}": rng.choice(list("abcdef"[:j]), count) for j in range(2, 7)}
    return studies(rng, count).assign(**more)


def uneven(rng, count, level=-1.0, tau=0.5):
    """Sizes and errors that span two orders of magnitude."""
    theta, n = rng.normal(level, tau, count), np.ceil(rng.lognormal(4.5, 1.3, count)) + 4
    se = 3 / np.sqrt(n)
    events = rng.binomial(n.astype(int), special.expit(theta))
    return studies(rng, count).assign(y=rng.normal(theta, se), se=se, events=events, n=n)


def rare_odds_ratios(rng, count):
    """Log odds ratios from about two and four events an arm, whose errors depend on them."""
    n = rng.integers(30, 300, count)
    risks = special.expit(np.array([rng.normal(-4.4, 0.3, count), np.full(count, -3.7)]))
    events = rng.binomial(n, risks) + 0.5
    rest = n + 1 - events
    y, se = np.subtract(*np.log(events / rest)), np.sqrt((1 / events + 1 / rest).sum(axis=0))
    return studies(rng, count).assign(y=y, se=se, n1=n, n2=n)


def model(formula, table, **options):
    """With only one form of the results in the table, as a user would have."""
    results = [name for name in ("y", "se", "value", "events", "n") if name not in _words(formula)]
    return mp.Model(formula, table.drop(columns=results), **options)


def _words(formula):
    return "".join(c if c.isalpha() else " " for c in formula).split()


def findings(formula, make, runs, **options):
    """The share of data sets with a finding of each kind and on each column, and with any."""
    rng, seen = np.random.default_rng(2027), Counter()
    for _ in range(runs):
        found = model(formula, make(rng), **options).fit().check().findings
        seen.update({name for each in found for name in (each.kind, each.subject, "any")})
    return {name: count / runs for name, count in seen.items()}


EIGHTEEN = partial(studies, count=18)
WITHOUT_CAUSE = [
    *((f"estimates, {k} studies", ESTIMATES, partial(studies, count=k)) for k in (3, 5, 18, 200)),
    ("estimates, tau = 0", ESTIMATES, partial(EIGHTEEN, tau=0)),
    ("estimates of uneven precision, 10", ESTIMATES, partial(uneven, count=10)),
    ("17 idle columns, 18", ESTIMATES, partial(crowded, count=18)),
    ("odds ratios of rare events, 18", ESTIMATES, partial(rare_odds_ratios, count=18)),
    ("values alone, 18", "log(value) ~ 1", EIGHTEEN),
    ("a moderator, 18", "est(y, se) ~ year", partial(EIGHTEEN, slope=0.5)),
    ("groups, 30", f"{ESTIMATES} + (1|lab)", partial(studies, count=30, labs=0.7)),
    ("counts, 18", COUNTS, EIGHTEEN),
    ("rare counts, 18", COUNTS, partial(EIGHTEEN, level=-5)),
    ("mostly zero counts, 8", COUNTS, partial(studies, count=8, level=-6.5)),
    ("rare rates of uneven exposure, 18", RATES, partial(uneven, count=18, level=-5)),
    ("Student's t, 18", ESTIMATES, partial(EIGHTEEN, nu=4)),
]
WITH_CAUSE = [
    ("year, 1 tau for each SD", "year", {"slope": 0.5}),
    ("lab, with an SD of 2 tau", "lab", {"labs": 1.0}),
]


def false_alarms(runs):
    kinds = ["any", "column", "precision", "outlier", "coverage"]

    def row(name, formula, make):
        heterogeneity = "student_t" if name.startswith("Student") else "normal"
        slow = heterogeneity != "normal" or "(1|" in formula or "events" in formula
        sets = int(SLOW_SHARE * runs) if slow else runs
        shares = findings(formula, make, sets, heterogeneity=heterogeneity)
        return [name, f"{sets:,}", *(f"{shares.get(kind, 0):.1%}" for kind in kinds)]

    print_table(["Exchangeable studies", "Sets", *kinds], (row(*case) for case in WITHOUT_CAUSE))


def power(runs):
    counts = (10, 18, 50)
    rows = []
    for name, column, truth in WITH_CAUSE:
        shares = [findings(ESTIMATES, partial(studies, count=k, **truth), runs) for k in counts]
        rows.append([name, *(f"{share.get(column, 0):.0%}" for share in shares)])
    print_table(["Column that matters", *(f"found in {k} studies" for k in counts)], rows)


CLASSICS = """
suppressMessages({library(metafor); library(metadat)})
odds <- function(d) escalc("OR", ai = ai, n1i = n1i, ci = ci, n2i = n2i, data = d)
lapply(list(
  bcg = escalc("RR", ai = tpos, bi = tneg, ci = cpos, di = cneg, data = dat.bcg),
  egger2001 = odds(dat.egger2001), li2007 = odds(dat.li2007),
  raudenbush1985 = dat.raudenbush1985, konstantopoulos2011 = dat.konstantopoulos2011,
  viechtbauer2021 = escalc("OR", ai = xTi, n1i = nTi, ci = xCi, n2i = nCi,
                           data = dat.viechtbauer2021),
  molloy2014 = escalc("ZCOR", ri = ri, ni = ni, data = dat.molloy2014),
  hackshaw1998 = dat.hackshaw1998, bangertdrowns2004 = dat.bangertdrowns2004
), function(d) lapply(d, as.vector))
"""


def classics():
    """Published data sets with all their columns. This needs R, with metafor and metadat."""
    rows = []
    for name, table in in_r(CLASSICS).items():
        check = mp.Model("est(yi, var=vi) ~ 1", table).fit().check()
        found = {finding.subject: finding.p for finding in check.findings}
        cells = (", ".join(f"{k} ({p:.2g})" for k, p in d.items()) for d in (found, check.hints))
        rows.append([f"dat.{name}", *cells])
    print_table(["Data", "Findings (adjusted p)", "Hints (p)"], rows)


def against_refits():
    table, rows = studies(np.random.default_rng(1), 18, labs=0.4), []
    for formula in (ESTIMATES, "est(y, se) ~ year + (1|lab)", "log(value) ~ 1", COUNTS):
        fit, errors = model(formula, table).fit(), []
        for held in fit.check().held_out.values():
            for unit in np.flatnonzero(held.method == REWEIGHTED):
                out = held.codes == unit
                (density, _, at_most, _), prior = refit(fit.posterior, out)
                errors.append(
                    [
                        np.abs(density - held.log_density[out]).max(),
                        np.abs(at_most - held.at_most[out]).max(),
                        np.abs(prior - held.prior[unit]).max() / np.ptp(prior),
                    ]
                )
        name = f"`{formula}`".replace("|", "\\|")
        rows.append([name, *(f"{error:.0e}" for error in np.max(errors, axis=0))])
    print_table(["Largest error against refitting", "Log score", "CDF", "Prior's quantiles"], rows)


def main(runs=1000):
    against_refits()
    false_alarms(int(runs))
    power(int(SLOW_SHARE * int(runs)))
    if shutil.which("Rscript"):
        classics()


if __name__ == "__main__":
    main(*sys.argv[1:])
