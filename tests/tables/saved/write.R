# Writes the files in this folder, with made-up studies. Run it here: Rscript write.R
studies <- data.frame(
  yi = c(0.2, 0.5, 0.1, 0.35),
  sei = c(0.1, NA, 0.15, 0.2),
  n = c(20L, 35L, NA, 50L),
  lab = factor(c("10", "2", NA, "2"), levels = c("2", "10", "unused")),
  dose = factor(c("low", "high", "mid", "low"), c("low", "mid", "high"), ordered = TRUE),
  blind = c(TRUE, FALSE, NA, TRUE),
  place = c("Ångön", NA, "Dünen", "Côte Nord"),
  begun = as.Date(c("2001-05-01", NA, "2003-01-31", "2004-12-24")),
  row.names = c("Ab 1999", "Cd 2004", "Ef 2010", "Gh 2012")
)
saveRDS(studies, "gzip.rds")
saveRDS(studies, "xz-version-2.rds", compress = "xz", version = 2)
saveRDS(studies, "ascii.rds", ascii = TRUE)
save(studies, file = "bzip2.rda", compress = "bzip2")

# A workspace, with code that would leave a file behind if it were ever run.
pilot <- studies[1:2, ]
helper <- function(x) file.create("ran")
later <- quote(file.create("ran"))
fit <- lm(yi ~ 1, studies)
save(studies, pilot, helper, later, fit, file = "workspace.RData")

trials <- data.frame(trial = 1:4, ai = c(4, 6, 3, 62), n1i = c(123, 306, 231, 1300),
                     ci = c(11, 29, 11, 248), n2i = c(139, 303, 220, 1280))
effects <- metafor::escalc("RR", ai = ai, n1i = n1i, ci = ci, n2i = n2i, data = trials)[c(1, 2, 4), ]
effects$centred <- scale(effects$ai)
effects$both <- cbind(effects$ai, effects$ci)
effects$sex <- structure(c(1, 2, 9), labels = c(female = 1, male = 2, refused = 9), na_values = 9,
                         class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
saveRDS(effects, "escalc.rds")

saveRDS(1:3, "vector.rds")
saveRDS(structure(list(y = 1:2e9), class = "data.frame", row.names = c(NA, -2e9L)), "endless.rds")
