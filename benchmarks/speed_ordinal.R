# Rscript speed_ordinal.R FILE ROWS NAMES FORMULA LINK: the median seconds of clm with clustered errors from sandwich.
suppressMessages({library(ordinal); library(sandwich)})
args <- commandArgs(TRUE)
names <- strsplit(args[3], ",")[[1]]
values <- readBin(args[1], "double", as.numeric(args[2]) * length(names))
d <- as.data.frame(matrix(values, ncol = length(names), dimnames = list(NULL, names)))
d$conv <- as.integer(d$conv)
d$rating <- factor(d$rating, ordered = TRUE)
f <- as.formula(args[4])

once <- function() {
  start <- Sys.time()
  vcovCL(clm(f, data = d, link = args[5]), cluster = d$conv, type = "HC0")
  as.numeric(Sys.time() - start, units = "secs")
}
first <- once()
cat(if (first > 3) first else median(replicate(9, once())))
