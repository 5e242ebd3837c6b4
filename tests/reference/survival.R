# Writes patients.csv and expected.csv, which the tests of the survival statistics read. Run it in this folder.
# The data have ties, a group without events (d) and a median that is not reached (c).
library(survival)
set.seed(1)
group <- rep(c("a", "b", "c", "d"), c(24, 20, 18, 10))
age <- round(rnorm(72, 60, 9))
death <- ceiling(rexp(72, c(a = 0.12, b = 0.06, c = 0.015, d = 1e-9)[group] * exp((age - 60) / 30)))
seen <- sample(6:30, 72, TRUE)
d <- data.frame(group, age, time = pmin(death, seen), event = as.integer(death <= seen), score = round(-log(death) + rnorm(72)))
write.csv(d, "patients.csv", row.names = FALSE)

d$batch <- (seq_len(72) - 1) %% 3
km <- survfit(Surv(time, event) ~ group, d, conf.type = "log-log")
at <- summary(km, times = 7)
table <- summary(km, rmean = 15)$table
cox <- coxph(Surv(time, event) ~ group + age, droplevels(subset(d, group != "d")))
pair <- function(two) pchisq(survdiff(Surv(time, event) ~ group, subset(d, group %in% two))$chisq, 1, lower.tail = FALSE)
pairs <- as.vector(combn(c("a", "b", "c", "d"), 2, pair))
on_score <- coxph(Surv(time, event) ~ score, d, init = 0.3, iter.max = 0)
expected <- list(
  survival = at$surv, survival_low = at$lower, survival_high = at$upper,
  median = table[, "median"], median_low = table[, "0.95LCL"], median_high = table[, "0.95UCL"],
  rmean = table[, "rmean"], rmean_error = table[, "se(rmean)"],
  logrank = survdiff(Surv(time, event) ~ group, d)$chisq, pairs = pairs, holm = p.adjust(pairs, "holm"),
  ratio = exp(coef(cox)), ratio_low = exp(confint(cox))[, 1], ratio_p = summary(cox)$coefficients[, 5],
  proportional = cox.zph(cox, terms = FALSE, global = FALSE)$table[, "p"],
  logrank_within = survdiff(Surv(time, event) ~ group + strata(batch), d)$chisq,
  classes_within = mantelhaen.test(table(d$group, d$event, d$batch))$statistic,
  ranks = kruskal.test(age ~ group, d)$statistic,
  ratio_within = exp(coef(coxph(Surv(time, event) ~ age + factor(batch), d)))[1],
  efron = on_score$loglik[1], efron_gradient = residuals(on_score, "martingale"),
  harrell = concordance(Surv(time, event) ~ score, d, reverse = TRUE)$concordance,
  uno = concordance(Surv(time, event) ~ score, d, reverse = TRUE, timewt = "n/G2", ymax = quantile(d$time, 0.9) - 0.01)$concordance
)
write.csv(stack(lapply(expected, unname)), "expected.csv", row.names = FALSE)
