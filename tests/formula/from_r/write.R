# Writes this folder's files, with ape and metafor. Run it here: Rscript write.R
library(ape)
library(metafor)

set.seed(1)
tree <- rtree(6, tip.label = c("Parus_major", "Parus_minor", "Sitta_europaea", "Pica_pica",
                               "Corvus_corax", "Turdus_merula"))
tree$edge.length <- round(tree$edge.length, 3)
tree$node.label <- c("", "100", "0.87", "95/100", "Aves")
write.tree(tree, "ape.nwk")
write.nexus(tree, file = "ape.nex")
R <- vcv(tree, corr = TRUE)
write.csv(R, "correlations.csv")

d <- data.frame(id = paste0("e", 1:12), paper = rep(1:5, c(3, 1, 4, 2, 2)),
                species = sample(rep(tree$tip.label, 2)), yi = round(rnorm(12, 0.3, 0.5), 2),
                vi = round(runif(12, 0.003, 0.1), 5))
write.csv(d, "studies.csv", row.names = FALSE)
V <- vcalc(vi, cluster = paper, obs = id, rho = 0.6, data = d)
write.csv(V, "vcalc.csv")
write.csv(round(V, 4), "vcalc-rounded.csv", row.names = FALSE)

d$phylo <- d$species
fits <- list(
  within = rma.mv(yi, V, random = list(~ 1 | paper, ~ 1 | id), sigma2 = c(0.3, 0.2)^2, data = d),
  phylo = rma.mv(yi, vi, random = list(~ 1 | paper, ~ 1 | id, ~ 1 | phylo), R = list(phylo = R),
                 sigma2 = c(0.3, 0.2, 0.4)^2, data = d),
  both = rma.mv(yi, V, random = list(~ 1 | paper, ~ 1 | id, ~ 1 | phylo), R = list(phylo = R),
                sigma2 = c(0.3, 0.2, 0.4)^2, data = d))
write.csv(t(sapply(fits, function(fit) with(predict(fit), c(lower = pi.lb, upper = pi.ub)))),
          "rma-mv.csv")
