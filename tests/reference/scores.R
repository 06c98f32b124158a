# Writes scores.json from data.csv. Needs clubSandwich, survey, pROC and jsonlite.
suppressMessages({library(clubSandwich); library(survey); library(pROC); library(jsonlite)})
d <- read.csv("data.csv")
d$equal <- 1 / ave(d$turn, d$conv, FUN = length)
d$one <- 1
d$phase <- ifelse(d$turn %% 3 == 0, "late", "early")
d$judge <- as.integer(d$metric > 0.3)

mean_of <- function(weights) {
  d$w <- d[[weights]]
  test <- coef_test(lm(metric ~ 1, d, weights = w), "CR2", cluster = d$conv)
  gap <- coef_test(lm(metric ~ phase, d, weights = w), "CR2", cluster = d$conv)[2, ]
  survey <- svymean(~metric, svydesign(~conv, weights = ~w, data = d))
  list(estimate = test$beta, se = test$SE, df = test$df_Satt, survey = unname(coef(survey)),
       difference = gap$beta, difference_se = gap$SE, difference_df = gap$df_Satt)
}

# With equal sizes CR2 is survey's error, and its df are G - 1.
balanced <- d[d$turn <= 4 & ave(d$turn, d$conv, FUN = length) >= 4, ]
design <- svydesign(~conv, weights = ~one, data = balanced)
median <- svyquantile(~metric, design, 0.5, qrule = "hf7", interval.type = "mean")$metric

cohen <- function(w, data) {
  a <- weighted.mean(data$label, w)
  b <- weighted.mean(data$judge, w)
  1 - weighted.mean(data$label != data$judge, w) / (a * (1 - b) + b * (1 - a))
}
jackknife <- as.svrepdesign(svydesign(~conv, weights = ~one, data = d), type = "JK1", mse = TRUE)
kappa <- withReplicates(jackknife, cohen)
precision <- svyratio(~I(label * judge), ~judge, jackknife)

# With one turn a group, the clustered error is DeLong's.
first <- roc(d$label, d$metric, direction = "<", levels = 0:1)
second <- roc(d$label, d$count, direction = "<", levels = 0:1)

write_json(list(
  means = sapply(c("one", "weight", "equal"), mean_of, simplify = FALSE),
  balanced = list(se = SE(svymean(~metric, design))[1], median = median[1], low = median[2], high = median[3],
                  median_se = median[4]),
  kappa = list(estimate = unname(coef(kappa)), se = unname(SE(kappa))),
  precision = list(estimate = unname(coef(precision)), se = unname(SE(precision))),
  auc = list(estimate = c(auc(first), auc(second)), variance = c(var(first), var(second)),
             z = unname(roc.test(first, second, method = "delong")$statistic))
), "scores.json", auto_unbox = TRUE, digits = 12, pretty = TRUE)
