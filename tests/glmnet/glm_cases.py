"""The Gaussian, binomial and Poisson cases on which Shortlist must agree with glmnet.

To regenerate glm_reference.json, with an Rscript that has glmnet 5:

    PYTHONPATH=tests python tests/glmnet/glm_cases.py RSCRIPT
"""

import sys
from pathlib import Path

import numpy as np

from glmnet.reference import run_r_script, write_reference
from simulate import build_frame, simulate_arrays

REFERENCE_PATH = Path(__file__).with_name("glm_reference.json")
SHAPES = {
    "tall": {"rows": 203, "columns": 30, "rho": 0.3},
    "wide": {"rows": 64, "columns": 300, "rho": 0.3},
    "collinear": {"rows": 120, "columns": 20, "rho": 0.995},
    "sparse": {"rows": 400, "columns": 1200, "density": 0.1},
    "weighted": {"rows": 150, "columns": 20},
}
CASES = [
    f"{family}-{shape}-{l1_ratio}"
    for family in ("gaussian", "binomial", "poisson")
    for shape in SHAPES
    for l1_ratio in (1.0, 0.5, 0.0)
    if l1_ratio > 0 or shape != "sparse"
]

R_SCRIPT = """
suppressMessages(library(glmnet))
a <- commandArgs(trailingOnly = TRUE); d <- read.csv(a[1]); x <- as.matrix(d[grep("^x", names(d))])
offset <- if (a[2] == "poisson") log(d$years)
fit <- function(f, ...) f(x, d$y, family = a[2], alpha = as.numeric(a[3]), weights = d$weight, offset = offset, ...)
grid <- fit(glmnet)$lambda[1] * 10^seq(0.01, if (a[3] == "0.0") -4.5 else -1.8, length.out = 24)
cv <- fit(cv.glmnet, lambda = grid, foldid = d$fold + 1, control = list(thresh = 1e-16, maxit = 1e8))
for (v in list(cv$lambda, cv$cvm, cv$cvsd, cv$lambda.1se, as.vector(coef(cv)))) cat(format(v, digits = 10), "\\n")
"""


def build_table(case):
    """Return the table of `case`, with the columns y, fold, weight and years (the exposure)."""
    family, shape, _ = case.split("-")
    x, y = simulate_arrays(family=family, **SHAPES[shape])
    weight = years = 1.0
    if shape == "weighted":
        weight, years = np.random.default_rng(1).uniform(0.5, 3, (2, len(y)))
    return build_frame(x, y, folds=5).assign(weight=weight, years=years)


def run_glmnet(case, rscript_path):
    """Return glmnet's grid and CV curve for `case`, and its 1-SE λ with the non-zero coefficients there."""
    lambdas, mean, se, (lambda_1se,), (intercept, *slopes) = run_r_script(
        rscript_path, R_SCRIPT, build_table(case), case
    )
    return {
        "lambdas": lambdas,
        "mean": mean,
        "se": se,
        "1se": lambda_1se,
        "intercept": intercept,
        "coefficients": {f"x{j}": slope for j, slope in enumerate(slopes) if slope},
    }


if __name__ == "__main__":
    write_reference(REFERENCE_PATH, {case: run_glmnet(case, sys.argv[1]) for case in CASES})
