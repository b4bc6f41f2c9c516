"""Correlated studies, from metadat's table to the prior's quantiles, beside metafor and lme4."""

import subprocess
import sys

import pandas as pd

import metaprior as mp
from benchmarks.harness import duration, in_r, print_table, r_has, seconds

PHYLO = "est(yi, var=vi) ~ 1 + (1|article) + (1|species) + (1|phylo(species))"
PHYLO_PEER = """rma.mv(yi, vi, random = list(~ 1|article, ~ 1|species, ~ 1|tip, ~ 1|row),
  R = list(tip = ape::vcv(tree, corr = TRUE)), data = transform(d, tip = species))"""
LIM = """d <- escalc("ZCOR", ri = ri, ni = ni, data = dat.lim2014${0})
tree <- ape::compute.brlen(dat.lim2014${0}_tree)"""
MOURA = """d <- escalc("ZCOR", ri = ri, ni = ni, data = dat.moura2021$dat)
d$article <- d$study.id; d$species <- d$species.id
tree <- ape::compute.brlen(dat.moura2021$tree)"""
# The R that makes the table d, our formula, and the peer's call.
JOBS = {
    "assink2016": (
        "d <- dat.assink2016",
        "est(yi, var=vi, within=study, rho=0.6) ~ 1 + (1|study)",
        "rma.mv(yi, vcalc(vi, cluster = study, obs = esid, data = d, rho = 0.6), "
        "random = ~ 1|study/row, data = d)",
    ),
    "knapp2017": (
        "d <- dat.knapp2017",
        "est(yi, var=vi) ~ 1 + (1|study) + (1|task)",
        "rma.mv(yi, vi, random = list(~ 1|study, ~ 1|task, ~ 1|row), data = d)",
    ),
    "lim2014, o_o_unadj": (LIM.format("o_o_unadj"), PHYLO, PHYLO_PEER),
    "lim2014, m_o_fecundity": (LIM.format("m_o_fecundity"), PHYLO, PHYLO_PEER),
    "mccurdy2020": (
        "d <- dat.mccurdy2020",
        "est(yi, var=vi) ~ condition + (1|article/experiment/sample) + (1|pairing)",
        "rma.mv(yi, vi, mods = ~ condition, sparse = TRUE, data = d, "
        "random = list(~ 1|article/experiment/sample/row, ~ 1|pairing))",
    ),
    "moura2021": (MOURA, PHYLO, PHYLO_PEER),
    "hasselblad1998": (
        "d <- dat.hasselblad1998",
        "p(xi, ni) ~ 1 + (1|study)",
        "lme4::glmer(cbind(xi, ni - xi) ~ 1 + (1|study) + (1|row), d, binomial)",
    ),
}
LARGE = """
import resource, time, numpy as np, metaprior as mp
rng = np.random.default_rng(0)
paper, species, se = rng.integers(2000, size=20000), rng.integers(500, size=20000), 0.25
y = rng.normal(0, 0.3, 2000)[paper] + rng.normal(0, 0.2, 500)[species] + rng.normal(0, 0.3, 20000)
table, start = {"y": y, "se": se, "paper": paper, "species": species}, time.perf_counter()
fit = mp.Model("est(y, se) ~ 1 + (1|paper) + (1|species)", table).fit("quadrature")
fit.predict_prior().ppf(0.5)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def compared(name):
    setup, formula, peer = JOBS[name]
    setup = (
        f"suppressMessages(library(metafor)); tree <- NULL\n{setup}\nd$row <- seq_len(nrow(d))\n"
    )
    sent = in_r(
        setup + "list(d = data.frame(d), tree = if (length(tree)) ape::write.tree(tree) else '')"
    )
    table, at = pd.DataFrame(sent["d"]), {"condition": "read"} if "condition" in formula else {}

    def job():
        fit = mp.Model(formula, table, tree=sent["tree"] or None).fit("quadrature")
        return fit.predict_prior(at).ppf([0.025, 0.5, 0.975])

    own, other = seconds(job), in_r(f"{setup}seconds({peer})")
    call = "`glmer`" if "glmer" in peer else "`rma.mv`"
    return [name, f"{len(table):,}", duration(own), call, duration(other), f"{other / own:.1f}"]


def main():
    if all(map(r_has, ("metadat", "metafor", "lme4", "ape"))):
        print_table(
            ["Data", "Rows", "metaprior", "Peer", "Its time", "Times faster"], map(compared, JOBS)
        )
    time, memory = map(float, subprocess.check_output([sys.executable, "-c", LARGE]).split())
    print(f"20,000 rows over 2,000 papers and 500 species: {duration(time)}, {memory:.0f} MB.\n")


if __name__ == "__main__":
    main()
