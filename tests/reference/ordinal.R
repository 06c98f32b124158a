# Write ordinal.json from data.csv: Rscript ordinal.R, in this folder. It needs ordinal, sandwich and jsonlite.
library(ordinal)
library(sandwich)

d <- read.csv("data.csv")
d$rating <- cut(d$metric, c(-Inf, -1.2, -0.3, 0.5, 1.6, Inf), labels = 1:5, ordered_result = TRUE)
new <- data.frame(label = c(0, 1), x = c(-1, 2), model = c("a", "c"))
control <- clm.control(gradTol = 1e-11)

reference <- function(link) {
  fit <- clm(rating ~ label + x + model, data = d, link = link, control = control)
  short <- clm(rating ~ x, data = d, link = link, control = control)
  shifted <- clm(rating ~ x + offset(log(exposure)), data = d, link = link, control = control)
  errors <- function(matrix) as.list(sqrt(diag(matrix)))
  predicted <- predict(fit, new, se.fit = TRUE, interval = TRUE)
  list(
    coef = as.list(coef(fit)),
    llf = as.numeric(logLik(fit)),
    aic = AIC(fit),
    nonrobust = errors(vcov(fit)),
    CR0 = errors(vcovCL(fit, cluster = d$conv, type = "HC0", cadjust = FALSE)),
    CR1 = errors(vcovCL(fit, cluster = d$conv, type = "HC0")),
    two_way = errors(vcovCL(short, cluster = d[c("conv", "turn")], type = "HC0", multi0 = FALSE)),
    predictions = lapply(predicted, function(each) as.vector(t(each))),
    offset = list(coef = as.list(coef(shifted)), nonrobust = errors(vcov(shifted)))
  )
}

versions <- sapply(c("ordinal", "sandwich"), function(name) as.character(packageVersion(name)), simplify = FALSE)
references <- list(versions = versions, logit = reference("logit"), probit = reference("probit"))
jsonlite::write_json(references, "ordinal.json", auto_unbox = TRUE, digits = 12, pretty = TRUE)
