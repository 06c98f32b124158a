# Writes mixed.json from data.csv. Needs nlme, clubSandwich and jsonlite.
suppressMessages({library(nlme); library(clubSandwich); library(jsonlite)})
d <- read.csv("data.csv")
d$cumulative <- ave(d$seconds, d$conv, FUN = cumsum)
d$alternating <- d$metric * (-1)^d$turn + d$conv %% 4
gaps <- d[d$turn %% 5 != 0 & d$turn %% 7 != 0 & d$turn %% 11 != 0, ]
tight <- lmeControl(tolerance = 1e-12, msTol = 1e-14, niterEM = 200, msMaxIter = 500, returnObject = TRUE)

describe <- function(formula, data = d, ar1 = TRUE, cluster = data$conv) {
  errors <- if (ar1) corAR1(form = ~ turn | conv)
  fit <- do.call(lme, list(formula, data, ~ 1 | conv, correlation = errors, control = tight))
  rho <- if (ar1) coef(fit$modelStruct$corStruct, unconstrained = FALSE)[[1]] else 0
  level <- getVarCov(fit)[1, 1]
  on_lme <- coef_test(fit, vcovCR(fit, cluster, "CR2"))

  # The same tests on the regression that nlme's covariance whitens.
  V <- outer(data$conv, data$conv, "==") * (level + fit$sigma^2 * rho^abs(outer(data$turn, data$turn, "-")))
  whiten <- function(values) forwardsolve(t(chol(V)), values)
  whitened <- lm(whiten(getResponse(fit)) ~ 0 + whiten(model.matrix(formula, data)))
  CR2 <- vcovCR(whitened, cluster, "CR2")
  joint <- Wald_test(whitened, constrain_zero(2:5), CR2, test = "HTZ")
  lapply(list(
    rho = rho, level = level, scale = fit$sigma^2, llf = c(logLik(fit)), coef = fixef(fit),
    nonrobust = sqrt(diag(vcov(fit))), random_effects = ranef(fit)[, 1], fitted = head(c(fitted(fit)), 12),
    lme_CR2 = on_lme$SE, lme_df = on_lme$df_Satt, CR0 = sqrt(diag(vcovCR(fit, cluster, "CR0"))),
    CR2 = sqrt(diag(CR2)), df = coef_test(whitened, CR2)$df_Satt, joint = c(joint$Fstat, joint$df_denom, joint$p_val)
  ), unname)
}

reference <- list(
  ar1 = describe(metric ~ label + x + model),
  none = describe(metric ~ label + x + model, ar1 = FALSE),
  gaps = describe(metric ~ label + x + model, gaps),
  negative = describe(alternating ~ label + x + model),
  cumulative = describe(cumulative ~ label + x + model),
  users = describe(metric ~ label + x + model, cluster = d$user),
  versions = lapply(c(nlme = "nlme", clubSandwich = "clubSandwich"), function(name) as.character(packageVersion(name)))
)
write_json(reference, "mixed.json", digits = 10, pretty = TRUE, auto_unbox = TRUE)
