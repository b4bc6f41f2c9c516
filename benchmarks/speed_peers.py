"""From a table to the prior's quantiles, beside other programs on the same table."""

import logging
import warnings
from functools import partial

import bambi
import numpy as np

import metaprior as mp
from benchmarks import jags, made_up
from benchmarks.harness import duration, in_r, print_table, r_has, seconds
from benchmarks.jags import PRIORS

QUANTILES = (0.025, 0.5, 0.975)
NESTED = f"(1|{'/'.join(made_up.TAXONOMY)})"

REML = "seconds(predict(metafor::rma(data$y, sei = data$se)))"
THREE_LEVELS = """
d <- data.frame(data, row = seq_along(data$y))
seconds(predict(metafor::rma.mv(y, se^2, random = ~ 1 | lab/row, data = d)))
"""
LME4 = f"""
d <- data.frame(data)
seconds(lme4::lmer(log(y) ~ x + {" + ".join(f"(1|{level})" for level in made_up.TAXONOMY)}, d), 3)
"""
BAYESMETA = """
seconds(bayesmeta::bayesmeta(data$y, data$se, mu.prior.mean = 0, mu.prior.sd = 2,
  tau.prior = function(t) bayesmeta::dhalfnormal(t, scale = 1))$qposterior(
  theta.p = c(0.025, 0.5, 0.975), predict = TRUE))
"""
RBEST = """
d <- data.frame(data, study = seq_along(data$n))
seconds(RBesT::gMAP(cbind(events, n - events) ~ 1 | study, family = binomial, data = d,
  tau.dist = "HalfNormal", tau.prior = 1, beta.prior = 2))
"""


def ours(formula, table, priors=None, at=None, method="auto"):
    def job():
        fit = mp.Model(formula, table, priors).fit(method, seed=0, progress=False)
        return fit.predict_prior(at).ppf(QUANTILES)

    return seconds(job)


def bambi_by_hand(table, crossed=False):
    """Known errors by the usual device, an offset on `sigma`, with nutpie's defaults."""
    sd = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=1))
    groups = ["row", *["lab", "year"] * crossed]
    table = table.assign(row=range(len(table)), log_se=np.log(table["se"]))

    def job():
        model = bambi.Model(
            bambi.Formula(
                f"y ~ 1 + {' + '.join(f'(1|{g})' for g in groups)}", "sigma ~ 0 + offset(log_se)"
            ),
            table,
            priors={"Intercept": bambi.Prior("Normal", mu=0, sigma=2)}
            | {f"1|{group}": sd for group in groups},
        )
        draws = model.fit(inference_method="nutpie", chains=4, progressbar=False, random_seed=0)
        draws = draws["posterior"]
        spread = np.sqrt(sum(draws[f"1|{group}_sigma"] ** 2 for group in groups))
        return np.quantile(np.random.default_rng(0).normal(draws["Intercept"], spread), QUANTILES)

    return seconds(job)


def comparisons():
    """The job, our time, the peer, its time and the ratio aimed at."""

    def peer(code, table):
        return in_r(code, table.to_dict("list"))

    small, large, levels = made_up.studies(18), made_up.studies(1000), made_up.studies(60)
    own, job = ours("est(y, se) ~ 1", small, PRIORS), "18 normal studies"
    yield job, ours("est(y, se) ~ 1", small), "metafor, REML", peer(REML, small), 2
    for name, other in jags.times(jags.NORMAL, small[["y", "se"]]).items():
        yield job, own, name, other, 200
    yield job, own, "Bambi by hand", bambi_by_hand(small), 1000
    if r_has("bayesmeta"):
        yield job, own, "bayesmeta", peer(BAYESMETA, small), 100
    own = ours("est(y, se) ~ 1", large)
    yield "1,000 normal studies", own, "metafor, REML", peer(REML, large), 200
    own = ours("est(y, se) ~ 1 + (1|lab)", levels)
    yield "Three levels, 60 rows", own, "metafor, `rma.mv`", peer(THREE_LEVELS, levels), 2

    arms = mp.Registry().studies("spondylitis-placebo")[["events", "n"]]
    own, job = ours("p(events, n) ~ 1", arms, PRIORS), "8 binomial studies"
    model = partial(mp.Model, "p(events, n) ~ 1", arms, PRIORS)
    whole = seconds(
        lambda: model().fit().predict_prior().approximate("Beta").effective_sample_size()
    )
    sampled = jags.times(jags.BINOMIAL, arms)
    yield from ((job, own, name, other, 100) for name, other in sampled.items())
    job_with_tools = "... with a beta mixture and its sample size"
    yield from ((job_with_tools, whole, name, other, 30) for name, other in sampled.items())
    if r_has("RBesT"):
        yield job, own, "RBesT", peer(RBEST, arms), 100

    fish = made_up.taxonomy(3500)
    own = ours(f"log(y) ~ x + {NESTED}", fish, at={"x": 0})
    yield "Six SDs, 3,500 rows", own, "lme4, point estimate", peer(LME4, fish), 1 / 3

    crossed = levels.assign(year=np.arange(60) % 7)
    priors = PRIORS | {"tau_lab": "HalfNormal(1)", "tau_year": "HalfNormal(1)"}
    formula, other = "est(y, se) ~ 1 + (1|lab) + (1|year)", bambi_by_hand(crossed, True)
    yield "Crossed groups, 60 rows", ours(formula, crossed, priors), "Bambi by hand", other, 100
    yield "... by NUTS", ours(formula, crossed, priors, method="nuts"), "Bambi by hand", other, 1


def main():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", FutureWarning)
    rows = []
    for job, own, peer, other, target in comparisons():
        ratio = f"{other / own:,.{2 if other < 10 * own else 0}f}"
        rows.append([job, duration(own), peer, duration(other), ratio, f"{round(target, 2):,}"])
    print_table(["Job", "metaprior", "Peer", "Its time", "Times faster", "Target"], rows)


if __name__ == "__main__":
    main()
