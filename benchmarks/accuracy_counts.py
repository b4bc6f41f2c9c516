"""Default priors on real counts: draw k studies, and predict the counts of the rest."""

import numpy as np
import pandas as pd
from scipy import special, stats

import metaprior as mp
from benchmarks.coverage import LEVELS, against_reml, drawn
from benchmarks.harness import in_r

# Every data set of 12 or more rows with a proportion or a control arm, networks apart.
COLLECTIONS = """
found <- list()
add <- function(names, events, n) for (name in names) {
  d <- getExportedValue("metadat", paste0("dat.", name))
  arms <- na.omit(data.frame(events = eval(events, d), n = eval(n, d)))
  found[[name]] <<- arms[arms$n > 0, ]
}
add(c("anand1999", "egger2001", "graves2010", "hahn2001", "laopaiboon2015", "lau1992", "lee2004",
      "li2007", "linde2005", "nielweise2007", "yusuf1985"), quote(ci), quote(n2i))
add(c("debruin2009", "hannum2020", "pritz1997"), quote(xi), quote(ni))
add("axfors2021", quote(control_arm_event), quote(control_arm_total))
add("bcg", quote(cpos), quote(cpos + cneg))
add("bornmann2007", quote(maward), quote(mtotal))
add("collins1985a", quote(b.xci), quote(nci))
add("damico2009", quote(xc), quote(nc))
add("dorn2007", quote(x.p), quote(n.p))
add("fine1993", quote(c1i), quote(nci))
add("hartmannboyce2018", quote(x.ctrl), quote(n.ctrl))
add("kearon1998", quote(tp), quote(np))
add("landenberger2005", quote(n.ctrl.rec), quote(n.ctrl.rec + n.ctrl.non))
add("vanhowe1999", quote(non.pos), quote(non.pos + non.neg))
add("viechtbauer2021", quote(xCi), quote(nCi))
found
"""

REML = """
lapply(seq_along(data$events), function(i) {
  fit <- suppressWarnings(metafor::rma(measure = "PLO", xi = data$events[[i]], ni = data$n[[i]],
    control = list(stepadj = 0.5, maxiter = 10000)))
  c(fit$beta[1], sqrt(fit$tau2 + fit$se^2))
})
"""

LOGITS = np.linspace(-16, 16, 1601)
"""The edges of cells, fine enough for the error of the largest study."""


def count_scores(below, rest):
    """`below` is the prior's probability below each edge.

    A count that straddles an interval's end is held in part, so a true model holds just its level.
    """
    mass = np.diff(np.concatenate([[0], below[1:-1], [1]]))
    used = mass > 1e-12
    mass, p = mass[used], special.expit((LOGITS[1:] + LOGITS[:-1]) / 2)[used]
    events, n = rest.events.to_numpy()[:, None], rest.n.to_numpy()[:, None]
    lower = special.bdtr(np.maximum(events - 1, 0), n, p) @ mass * (events[:, 0] > 0)
    own = np.maximum(np.exp(stats.binom.logpmf(events, n, p)) @ mass, 1e-12)

    def held(level):
        ends = np.clip((np.array([[1 - level], [1 + level]]) / 2 - lower) / own, 0, 1)
        return np.mean(ends[1] - ends[0])

    return {level: held(level) for level in LEVELS} | {"log score": np.log(own).mean()}


def true_spread(tau=2.0, studies=4, runs=2000):
    """How often the 95% interval holds a new true value, where studies differ far more."""
    rng, held = np.random.default_rng(0), 0
    for _ in range(runs):
        p = special.expit(rng.normal(-1, tau, studies + 1))
        past = {"events": rng.binomial(100, p[1:]), "n": [100] * studies}
        prior = mp.Model("p(events, n) ~ 1", past).fit().predict_prior()
        held += abs(prior.cdf(p[0]) - 0.5) < 0.475
    print(f"With a true tau of {tau:g}, 95% intervals from {studies} studies of 100 ", end="")
    print(f"held {held / runs:.1%} of {runs:,}.")


def main():
    collections = {name: pd.DataFrame(columns) for name, columns in in_r(COLLECTIONS).items()}
    splits, records = drawn(collections), []
    seen = {name: [part[name].tolist() for _, part, _ in splits] for name in ("events", "n")}
    for (labels, past, rest), plug_in in zip(splits, in_r(REML, seen), strict=True):
        prior = mp.Model("p(events, n) ~ 1", past).fit().predict_prior()
        ours = np.interp(LOGITS, LOGITS[::4], prior.cdf(special.expit(LOGITS[::4])))
        records.append(labels | {"method": "ours"} | count_scores(ours, rest))
        reml = stats.norm.cdf(LOGITS, *plug_in)
        records.append(labels | {"method": "reml"} | count_scores(reml, rest))
    against_reml(records)
    true_spread()


if __name__ == "__main__":
    main()
