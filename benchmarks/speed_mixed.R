# Rscript speed_mixed.R FILE ROWS NAMES FORMULA: the median seconds that lme4 takes to fit a random intercept.
suppressMessages(library(lme4))
args <- commandArgs(TRUE)
names <- strsplit(args[3], ",")[[1]]
values <- readBin(args[1], "double", as.numeric(args[2]) * length(names))
d <- as.data.frame(matrix(values, ncol = length(names), dimnames = list(NULL, names)))
d$conv <- factor(as.integer(d$conv))
f <- as.formula(paste(args[4], "+ (1 | conv)"))

once <- function() { start <- Sys.time(); vcov(lmer(f, d)); as.numeric(Sys.time() - start, units = "secs") }
first <- once()
cat(if (first > 3) first else median(replicate(if (first < 1) 9 else 3, once())))
