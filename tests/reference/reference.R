# Writes reference.json from data.csv. Needs clubSandwich, sandwich and jsonlite.
suppressMessages({library(clubSandwich); library(sandwich); library(jsonlite)})
d <- read.csv("data.csv")
d$equal <- 1 / ave(d$turn, d$conv, FUN = length)
tight <- glm.control(epsilon = 1e-14, maxit = 200)

# Errors, df and the joint test. Those of a glm are the whitened regression's: rows times the root of the working weights.
describe <- function(fit, shown = c("label", "x", "modelb", "modelc")) {
  X <- model.matrix(fit)
  root <- if (is.null(fit$weights)) 1 else sqrt(fit$weights)
  z <- drop(X %*% coef(fit) + fit$residuals) * root
  whitened <- if (inherits(fit, "glm")) lm(z ~ 0 + I(X * root)) else fit
  at <- match(intersect(shown, colnames(X)), colnames(X))
  G <- length(unique(d$conv))
  V <- vcovCR(whitened, d$conv, "CR2")
  se <- function(type) sqrt(diag(vcovCR(whitened, d$conv, type)))[at]
  difference <- matrix(0, 1, ncol(X)); difference[at[1:2]] <- c(1, -1)
  contrast <- list(SE = sqrt(drop(difference %*% V %*% t(difference))), df = Wald_test(whitened, difference, V)$df_denom)
  joint <- Wald_test(whitened, constrain_zero(at), V, test = "HTZ")
  out <- list(coef = coef(fit)[at], naive = sqrt(diag(vcov(fit)))[at], CR0 = se("CR0"), CR1 = se("CR1S"),
              CR2 = se("CR2"), df = coef_test(whitened, V)$df_Satt[at], contrast = c(contrast$SE, contrast$df),
              joint = c(joint$Fstat, joint$df_denom, joint$p_val))
  if (ncol(X) < G) out$CR3 <- se("CR3") * sqrt((G - 1) / G)
  lapply(out, unname)
}

two_way <- unname(sqrt(diag(vcovCL(lm(metric ~ label + x, d), ~ user + problem, type = "HC1", multi0 = FALSE))))
reference <- list(
  ols = describe(lm(metric ~ label + x + model, d)),
  wls = describe(lm(metric ~ label + x + model, d, weights = weight)),
  equal_groups = describe(lm(metric ~ label + x + model, d, weights = equal)),
  absorb = describe(lm(metric ~ label + x + factor(conv), d)),
  absorb_wls = describe(lm(metric ~ label + x + factor(conv), d, weights = weight)),
  logit = describe(glm(label ~ metric + x + model, binomial, d, control = tight), c("metric", "x", "modelb", "modelc")),
  probit = describe(glm(label ~ metric + x + model, binomial("probit"), d, control = tight), c("metric", "x", "modelb", "modelc")),
  poisson = describe(glm(count ~ label + x + model + offset(log(exposure)), poisson, d, control = tight)),
  gamma_log = describe(glm(seconds ~ label + x + model, Gamma("log"), d, weights = weight, control = tight)),
  gamma_inverse = describe(glm(seconds ~ label + x + model, Gamma, d, control = tight)),
  trials = describe(glm(cbind(wins, losses) ~ label + x + model, binomial, d, control = tight)),
  two_way_CR1 = two_way,
  versions = list(R = as.character(getRversion()), clubSandwich = as.character(packageVersion("clubSandwich")),
                  sandwich = as.character(packageVersion("sandwich")))
)
write_json(reference, "reference.json", digits = 12, pretty = TRUE, auto_unbox = TRUE)
