"""Late entry, strata, matched sets and competing events, with figures from R's survival 3.8 and glmnet 5.0.

To regenerate survival_reference.json:

    PYTHONPATH=tests python tests/glmnet/survival_cases.py RSCRIPT
"""

import sys
from pathlib import Path

import numpy as np

from glmnet.reference import run_r_script, write_reference
from simulate import build_frame

REFERENCE_PATH = Path(__file__).with_name("survival_reference.json")
ROW_COUNT = 240
PREDICTORS = ["x0", "x1", "x2"]
HORIZON = 9
PREDICTED_ROW_COUNT = 8
SETTINGS_BY_CASE = {
    "entry": {"duration": "stop", "entry": "start"},
    "strata": {"duration": "stop", "strata": "site"},
    "both": {"duration": "stop", "entry": "start", "strata": "site", "weights": "weight"},
    "competing": {"duration": "stop", "event": 1, "competing": [2]},
    "all": {"duration": "stop", "entry": "start", "strata": "site", "event": 1, "competing": [2]},
    "matched": {"strata": "set"},
}
R_SCRIPT = """
suppressMessages({library(glmnet); library(survival)})
a <- commandArgs(trailingOnly = TRUE); d <- read.csv(a[1]); case <- a[2]; horizon <- 9
show <- function(label, v) cat(format(as.vector(v), digits = 10), "\\n")
has_entry <- case %in% c("entry", "both", "all"); has_strata <- case %in% c("strata", "both", "all")
has_competing <- case %in% c("competing", "all")
if (case != "both") d$weight <- 1
surv <- function(status) if (has_entry) Surv(d$start, d$stop, status) else Surv(d$stop, status)
terms <- paste("x0 + x1 + x2", if (has_strata) "+ strata(site)")
d$outcome <- surv(d$y == 1)
fit <- if (case == "matched") clogit(y ~ x0 + x1 + x2 + strata(set), d) else
  coxph(as.formula(paste("outcome ~", terms)), d, weights = weight, robust = FALSE)
show("coefficients", coef(fit)); show("se", sqrt(diag(vcov(fit))))
eta <- as.matrix(d[c("x0", "x1", "x2")]) %*% coef(fit)
if (case == "matched") {
  show("c_index", concordance(y ~ eta + strata(set), d)$concordance); show("log_likelihood", fit$loglik[2]); quit()
}
show("c_index", concordance(fit)$concordance); show("log_likelihood", fit$loglik[2])
show("cluster_se", sqrt(diag(vcov(update(fit, cluster = set, robust = TRUE)))))
show("zph", cox.zph(fit)$table[, "chisq"])
d$id <- seq_len(nrow(d)); d$state <- surv(factor(d$y, 0:2))
if (has_competing) fit <- coxph(as.formula(paste("state ~", terms)), d, id = id, ties = "efron")
show("risks", sapply(1:8, function(i) {
  start <- if (has_entry) d$start[i] + 1e-6 else 0
  rows <- d[i, c("x0", "x1", "x2", if (!has_competing) "site")]
  curve <- if (has_competing) survfit(fit, rows, start.time = start, p0 = c(1, 0, 0)) else survfit(fit, rows)
  if (!has_competing) {
    s <- summary(curve, times = c(start, horizon), extend = TRUE)$surv
    return(1 - s[2] / s[1])
  }
  p <- summary(curve, times = horizon, extend = TRUE)$pstate
  p[if (has_strata) match(d$site[i], sort(unique(d$site))) else 1, 1, 2]
}))
d$stop <- ceiling(d$stop); d$state <- surv(factor(d$y, 0:2))
curve <- summary(survfit(state ~ 1, d, id = id), times = c(4, horizon))
show("incidence", curve$pstate[, 2]); show("incidence_se", curve$std.err[, 2])
x <- as.matrix(d[grep("^x", names(d))]); y <- if (has_strata) stratifySurv(d$outcome, d$site) else d$outcome
grid <- 0.3 * 0.6^(0:7)
cv <- cv.glmnet(x, y, family = "cox", cox.ties = "efron", weights = d$weight, lambda = grid, foldid = d$fold + 1,
  control = list(thresh = 1e-13, maxit = 1e8))
show("lambdas", grid); show("cv_mean", cv$cvm); show("path", as.matrix(cv$glmnet.fit$beta))
"""
_OUTPUT_NAMES = (
    "coefficients se c_index log_likelihood cluster_se zph risks incidence incidence_se lambdas cv_mean path"
)


def build_table(case):
    """Return the table of `case`. `y` is 1 for the event, and 2 for a competing event.

    Times are integers, so that events, censoring and entries tie. With competing events they are not, because R's
    multi-state curves do not use Efron's method.
    """
    rng = np.random.default_rng(5)
    x = rng.standard_normal((ROW_COUNT, 6))
    site = rng.integers(0, 3, ROW_COUNT)
    x[:, 0] += site
    start = rng.integers(0, 6, ROW_COUNT) * ("entry" in SETTINGS_BY_CASE[case])
    rates = [np.full(ROW_COUNT, 0.04), 0.06 * np.exp(0.7 * x[:, 0] - 0.5 * x[:, 1] - site), 0.04 * np.exp(x[:, 2])]
    waits = rng.exponential(1 / np.array(rates))
    status = waits.argmin(axis=0)
    wait = waits.min(axis=0)
    if "competing" not in SETTINGS_BY_CASE[case]:
        status %= 2
        wait = np.ceil(wait)
    weight = rng.uniform(0.5, 3, ROW_COUNT)
    return build_frame(x, status, folds=5).assign(
        start=start,
        stop=start + wait,
        site=np.array(["north", "east", "south"])[site],
        set=np.arange(ROW_COUNT) // 5,
        weight=weight / weight.mean(),
    )


def run_survival(case, rscript_path):
    """Return R's figures for `case` by name. Matched sets have only the first four."""
    lines = run_r_script(rscript_path, R_SCRIPT, build_table(case), f"{case}-survival-1.0")
    return dict(zip(_OUTPUT_NAMES.split(), lines, strict=False))


if __name__ == "__main__":
    write_reference(REFERENCE_PATH, {case: run_survival(case, sys.argv[1]) for case in SETTINGS_BY_CASE})
