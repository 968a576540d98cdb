"""The Gamma, Tweedie, Cox and multinomial cases on which Shortlist must agree with glmnet.

To regenerate extended_reference.json, with an Rscript that has glmnet 5:

    PYTHONPATH=tests python tests/glmnet/extended_cases.py RSCRIPT
"""

import sys
from pathlib import Path

import numpy as np

from glmnet.reference import run_r_script, write_reference
from simulate import build_frame, simulate_arrays

REFERENCE_PATH = Path(__file__).with_name("extended_reference.json")
SHAPES = {
    "tall": {"rows": 203, "columns": 30, "rho": 0.3},
    "wide": {"rows": 90, "columns": 140, "rho": 0.3},
    "collinear": {"rows": 160, "columns": 20, "rho": 0.99},
    "weighted": {"rows": 150, "columns": 20},
}
L1_RATIOS_BY_SHAPE = {"tall": (1.0, 0.0), "wide": (1.0, 0.0), "collinear": (1.0,), "weighted": (0.5,)}
CASES = [
    f"{family}-{shape}-{l1_ratio}"
    for family in ("gamma", "tweedie", "cox", "multinomial")
    for shape, l1_ratios in L1_RATIOS_BY_SHAPE.items()
    for l1_ratio in l1_ratios
]

R_SCRIPT = """
suppressMessages({library(glmnet); library(survival)})
a <- commandArgs(trailingOnly = TRUE); d <- read.csv(a[1]); x <- as.matrix(d[grep("^x", names(d))])
glmnet.control(epsnr = 1e-10, mxitnr = 200, fdev = 0, devmax = 1)
model <- switch(a[2],
  gamma = list(y = d$y, family = Gamma("log"), offset = log(d$years)),
  tweedie = list(y = d$y, family = statmod::tweedie(1.5, 0), offset = log(d$years)),
  cox = list(y = Surv(d$years, d$y), family = "cox", cox.ties = "efron"),
  multinomial = list(y = factor(d$y), family = "multinomial", type.multinomial = "grouped"))
fit <- function(f, ...) do.call(f, c(list(x = x, alpha = as.numeric(a[3]), weights = d$weight, ...), model))
top <- fit(glmnet, nlambda = 3, lambda.min.ratio = 0.9)$lambda[1]
grid <- top * 10^seq(0.01, (if (a[3] == "0.0") -3.5 else -1.3) * (if (ncol(x) > nrow(x)) 0.7 else 1), length.out = 14)
cv <- fit(cv.glmnet, lambda = grid, foldid = d$fold + 1, control = list(thresh = 1e-13, maxit = 1e8))
last <- coef(cv, s = grid[10])
slopes <- if (is.list(last)) sapply(last, function(b) b[-1]) else tail(as.vector(last), ncol(x))
for (v in list(cv$lambda, cv$cvm, cv$cvsd, cv$lambda.1se, head(as.matrix(slopes), 40)))
  cat(format(as.vector(v), digits = 8), "\\n")
"""


def build_table(case):
    """Return the table of `case`, with the columns y, fold, weight and years (the exposure or the follow-up time).

    Except in the tall table, survival times are rounded up to a few values, so that most events are tied.
    """
    family, shape, _ = case.split("-")
    x, y = simulate_arrays(family=family, **SHAPES[shape])
    weight = years = 1.0
    if shape == "weighted":
        weight, years = np.random.default_rng(1).uniform(0.5, 3, (2, len(y)))
    if family == "cox":
        time, y = y.T
        years = time if shape == "tall" else np.ceil(3 * time)
    return build_frame(x, y, folds=5).assign(weight=weight, years=years)


def run_glmnet(case, rscript_path):
    """Return glmnet's grid, CV curve and 1-SE λ for `case`, and the first 40 columns' slopes at the tenth λ."""
    lambdas, mean, se, (lambda_1se,), slopes = run_r_script(rscript_path, R_SCRIPT, build_table(case), case)
    return {"lambdas": lambdas, "mean": mean, "se": se, "1se": lambda_1se, "slopes at the tenth lambda": slopes}


if __name__ == "__main__":
    write_reference(REFERENCE_PATH, {case: run_glmnet(case, sys.argv[1]) for case in CASES})
