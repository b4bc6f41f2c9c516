"""Default priors on real meta-analyses: draw k studies, and predict the estimates of the rest."""

import pandas as pd

import metaprior as mp
from benchmarks.coverage import against_reml, drawn, prior_scores, scores
from benchmarks.harness import in_r

# Every data set of 15 or more rows whose columns are those of a usual measure.
COLLECTIONS = """
suppressMessages(library(metafor))
forms <- list(
  OR = c(ai = "ai", n1i = "n1i", ci = "ci", n2i = "n2i"),
  OR = c(ai = "ai", bi = "bi", ci = "ci", di = "di"),
  SMD = c(m1i = "m1i", sd1i = "sd1i", n1i = "n1i", m2i = "m2i", sd2i = "sd2i", n2i = "n2i"),
  IRR = c(x1i = "x1i", t1i = "t1i", x2i = "x2i", t2i = "t2i"),
  ZCOR = c(ri = "ri", ni = "ni"), PLO = c(xi = "xi", ni = "ni"))
effects <- function(d) {
  if (all(c("yi", "vi") %in% names(d))) return(d)
  if (all(c("yi", "sei") %in% names(d))) return(list(yi = d$yi, vi = d$sei^2))
  for (i in seq_along(forms)) if (all(forms[[i]] %in% names(d)))
    return(do.call(escalc, c(list(names(forms)[i]), lapply(forms[[i]], function(n) d[[n]]))))
}
found <- list()
for (name in utils::data(package = "metadat")$results[, "Item"]) {
  d <- getExportedValue("metadat", name)
  e <- suppressWarnings(effects(if (is.data.frame(d)) d else d$data))
  kept <- is.finite(e$yi) & is.finite(e$vi) & e$vi > 0
  if (sum(kept) >= 15) found[[name]] <- list(y = c(e$yi)[kept], se = sqrt(e$vi[kept]))
}
found
"""

REML = """
lapply(seq_along(data$y), function(i) {
  fit <- suppressWarnings(metafor::rma(
    data$y[[i]], sei = data$se[[i]], control = list(stepadj = 0.5, maxiter = 10000)))
  c(fit$beta[1], sqrt(fit$tau2 + fit$se^2))
})
"""


def main():
    collections = {name: pd.DataFrame(columns) for name, columns in in_r(COLLECTIONS).items()}
    splits = drawn(collections)
    seen = {column: [part[column].tolist() for _, part, _ in splits] for column in ("y", "se")}
    records = []
    for (labels, past, rest), plug_in in zip(splits, in_r(REML, seen), strict=True):
        fit = mp.Model("est(y, se) ~ 1", past).fit()
        records.append(labels | {"method": "ours"} | prior_scores(fit, rest.y, rest.se))
        records.append(labels | {"method": "reml"} | scores(1.0, *plug_in, rest.y, rest.se))
    against_reml(records)


if __name__ == "__main__":
    main()
