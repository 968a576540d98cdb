"""The cases on which `increasing` and `decreasing` must agree with glmnet's `lower.limits` and `upper.limits`.

To regenerate bounded_reference.json, with an Rscript that has glmnet 5:

    PYTHONPATH=tests python tests/glmnet/bounded_cases.py RSCRIPT
"""

import sys
from pathlib import Path

import numpy as np

from glmnet.reference import run_r_script, write_reference
from simulate import build_frame, simulate_arrays

REFERENCE_PATH = Path(__file__).with_name("bounded_reference.json")
SHAPES = {"tall": {"rows": 203, "columns": 24, "rho": 0.6}, "wide": {"rows": 90, "columns": 140, "rho": 0.3}}
CASES = [
    f"{family}-{shape}-{l1_ratio}"
    for family in ("gaussian", "binomial", "poisson", "cox")
    for shape, l1_ratio in (("tall", 1.0), ("tall", 0.5), ("tall", 0.0), ("wide", 1.0), ("wide", 0.0))
]
# The true slopes of x0 to x4 are 3, -2, 1.5, 1 and -1, so the constraints on x1 and x2 oppose them.
INCREASING = ["x0", "x1", *(f"x{j}" for j in range(5, 12))]
DECREASING = ["x2", "x4", *(f"x{j}" for j in range(12, 20))]
COMPARED_COLUMN_COUNT = 24

R_SCRIPT = f"""
suppressMessages({{library(glmnet); library(survival)}})
a <- commandArgs(trailingOnly = TRUE); d <- read.csv(a[1]); x <- as.matrix(d[grep("^x", names(d))])
glmnet.control(epsnr = 1e-10, mxitnr = 200, fdev = 0, devmax = 1)
lower <- ifelse(colnames(x) %in% c{tuple(INCREASING)}, 0, -Inf)
upper <- ifelse(colnames(x) %in% c{tuple(DECREASING)}, 0, Inf)
model <- if (a[2] == "cox") list(y = Surv(d$years, d$y), cox.ties = "efron") else list(y = d$y)
fit <- function(f, ...) do.call(f, c(list(x = x, family = a[2], alpha = as.numeric(a[3]), ...), model))
top <- fit(glmnet, nlambda = 3, lambda.min.ratio = 0.9)$lambda[1]
grid <- top * 10^seq(0.01, (if (a[3] == "0.0") -4.5 else -2.2) * (if (ncol(x) > nrow(x)) 0.6 else 1), length.out = 12)
cv <- fit(cv.glmnet, lambda = grid, foldid = d$fold + 1, lower.limits = lower, upper.limits = upper,
  control = list(thresh = 1e-16, maxit = 1e8))
slopes <- tail(as.vector(coef(cv, s = grid[12])), ncol(x))
for (v in list(cv$lambda, cv$cvm, cv$lambda.1se, head(slopes, {COMPARED_COLUMN_COUNT})))
  cat(format(v, digits = 8), "\\n")
"""


def build_table(case):
    """Return the table of `case`, with the columns y, fold and, for survival, years."""
    family, shape, _ = case.split("-")
    x, y = simulate_arrays(family=family, **SHAPES[shape])
    if family == "cox":
        return build_frame(x, y[:, 1], folds=5).assign(years=np.round(y[:, 0], 6) + 0.001)
    return build_frame(x, y, folds=5)


def run_glmnet(case, rscript_path):
    """Return glmnet's grid, CV curve and 1-SE λ for `case`, and the first columns' slopes at the last λ."""
    lambdas, mean, (lambda_1se,), slopes = run_r_script(rscript_path, R_SCRIPT, build_table(case), case)
    return {"lambdas": lambdas, "mean": mean, "1se": lambda_1se, "slopes": slopes}


if __name__ == "__main__":
    write_reference(REFERENCE_PATH, {case: run_glmnet(case, sys.argv[1]) for case in CASES})
