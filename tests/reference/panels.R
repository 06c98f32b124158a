# Writes panels.json from data.csv: weighted fits and fixed effects, each with its dummies written out.
# Needs clubSandwich, sandwich, estimatr and jsonlite.
suppressMessages({library(clubSandwich); library(sandwich); library(estimatr); library(jsonlite)})
d <- read.csv("data.csv")
d$equal <- 1 / ave(d$turn, d$conv, FUN = length)
d$position <- pmin(d$turn, 12)
d$speaker <- d$turn %% 2
terms <- c("label", "x")

formula_with <- function(response, effects) reformulate(c(terms, sprintf("factor(%s)", effects)), response)

cr2 <- function(fit, cluster) {
  V <- vcovCR(fit, cluster, "CR2")
  at <- match(terms, colnames(V))
  joint <- Wald_test(fit, constrain_zero(at), V, test = "HTZ")
  list(coef = unname(coef(fit)[terms]), CR2 = unname(sqrt(diag(V))[at]), df = coef_test(fit, V)$df_Satt[at],
       joint = c(joint$Fstat, joint$df_denom, joint$p_val),
       CR0 = unname(sqrt(diag(vcovCR(fit, cluster, "CR0")))[at]))
}

linear <- function(groups, absorb = character(), weights = NULL) {
  d$w <- if (is.null(weights)) NULL else d[[weights]]
  f <- formula_with("metric", absorb)
  fit <- if (is.null(weights)) lm(f, d) else lm(f, d, weights = w)
  out <- c(cr2(fit, d[[groups]]), list(df_resid = fit$df.residual, rsquared = summary(fit)$r.squared,
                                       naive = unname(sqrt(diag(vcov(fit)))[terms])))
  if (!is.null(weights) && !length(absorb)) {
    d$g <- d[[groups]]
    other <- lm_robust(f, d, weights = w, clusters = g)
    stopifnot(all.equal(unname(other$std.error[terms]), out$CR2), all.equal(unname(other$df[terms]), out$df))
  }
  list(model = if (is.null(weights)) "ols" else "wls", groups = groups, absorb = I(absorb), weights = weights, values = out)
}

# CR2 of a likelihood is that of the whitened regression: rows times the root of the working weights.
counts <- function(groups, absorb = character()) {
  for (effect in absorb) d <- d[ave(d$count, d[[effect]]) > 0, ]
  fit <- glm(formula_with("count", absorb), poisson, d, offset = log(exposure), control = glm.control(1e-15, 200))
  X <- model.matrix(fit)[, !is.na(coef(fit))]
  root <- sqrt(fitted(fit))
  z <- (drop(X %*% na.omit(coef(fit))) + fit$residuals) * root
  whitened <- lm(z ~ 0 + ., data.frame(X * root))
  out <- c(cr2(whitened, d[[groups]]), list(df_resid = fit$df.residual, llf = as.numeric(logLik(fit)),
           naive = unname(sqrt(diag(vcov(fit)))[terms]),
           CR1 = unname(sqrt(diag(vcovCL(fit, d[[groups]], type = "HC0")))[terms])))
  list(model = "poisson", groups = groups, absorb = I(absorb), weights = NULL, values = out)
}

reference <- list(
  weighted = linear("conv", weights = "weight"),
  equal_groups = linear("conv", weights = "equal"),
  weighted_nested = linear("conv", "conv", "weight"),
  weighted_several_levels = linear("user", "conv", "weight"),
  weighted_crossed = linear("conv", "position", "weight"),
  weighted_both = linear("conv", c("conv", "position"), "weight"),
  equal_groups_both = linear("conv", c("conv", "position"), "equal"),
  crossed = linear("conv", "problem"),
  both = linear("conv", c("conv", "position")),
  lone_levels = linear("conv", c("conv", "turn")),
  people_across_clusters = linear("position", "conv"),
  three = linear("user", c("conv", "position", "speaker")),
  none_nested = linear("user", c("problem", "position")),
  poisson = counts("conv"),
  poisson_nested = counts("conv", "conv"),
  poisson_both = counts("conv", c("conv", "position")),
  poisson_crossed = counts("user", c("problem", "position"))
)
write_json(reference, "panels.json", digits = I(11), auto_unbox = TRUE, null = "null", pretty = TRUE)
