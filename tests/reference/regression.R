# Writes regression.csv, which the tests of the regression tables read. Run it in this folder, after survival.R.
library(survival)
d <- read.csv("patients.csv")
n <- seq_len(nrow(d)) - 1
d <- transform(d, site = n %% 3, stage = n %% 4 + 1, entry = pmin(n %% 5, time - 0.5), other = n %% 7 < 2, old = age > 60)
d <- droplevels(transform(subset(d, group != "d"), group = factor(group)))
d$cause <- factor(ifelse(d$other, 2, d$event), 0:2, c("none", "event", "other"))
d$own <- d$cause == "event"

ratios <- function(fit, kept = TRUE) {
  estimate <- coef(fit)[kept]
  error <- sqrt(diag(vcov(fit)))[kept]
  as.vector(rbind(exp(estimate), exp(estimate - qnorm(0.975) * error), 2 * pnorm(-abs(estimate / error))))
}
fine_gray <- function(formula, by) {
  spread <- finegray(by, transform(d, id = seq_len(nrow(d))), etype = "event")
  coxph(formula, spread, weights = fgwt, cluster = id, ties = "breslow")
}
incidence <- survfit(Surv(entry, time, cause) ~ 1, d, id = seq_len(nrow(d)))
expected <- list(
  alone = c(ratios(coxph(Surv(time, event) ~ relevel(group, "b"), d)), ratios(coxph(Surv(time, event) ~ scale(age), d)),
    ratios(coxph(Surv(time, event) ~ factor(stage), d))),
  together = ratios(coxph(Surv(time, event) ~ relevel(group, "b") + scale(age) + factor(stage), d)),
  strata = ratios(coxph(Surv(time, event) ~ group + age + strata(site), d)),
  entry = ratios(coxph(Surv(entry, time, event) ~ group + age + strata(site), d)),
  cause_specific = ratios(coxph(Surv(time, own) ~ group + age, d)),
  fine_gray = ratios(fine_gray(Surv(fgstart, fgstop, fgstatus) ~ group + age, Surv(time, cause) ~ group + age + id)),
  logistic = ratios(glm(event ~ group + age + factor(site), binomial, d, epsilon = 1e-14), 2:4),
  incidence = summary(incidence, times = c(3, 7, 15))$pstate[, 2]
)
write.csv(stack(lapply(expected, unname)), "regression.csv", row.names = FALSE)
