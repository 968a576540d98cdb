"""The cases on which stability selection must agree with R's stabs package.

To regenerate stabs_reference.json, with an Rscript that has stabs 0.7 and glmnet:

    PYTHONPATH=tests python tests/glmnet/stabs_cases.py RSCRIPT
"""

import sys
from pathlib import Path

import pandas as pd

import shortlist
from glmnet.reference import run_r_script, write_reference
from shortlist.sensitivity.stability import draw_complementary_halves
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

REFERENCE_PATH = Path(__file__).with_name("stabs_reference.json")
FREQUENCY_CASES = ["gaussian-frequencies-1.0", "binomial-frequencies-1.0"]
BOUND_CASE = "gaussian-bounds-1.0"
LAMBDA = 0.06
# The mean size of a half-sample's list, the number of candidates, and the number of pairs of half-samples.
BOUND_ARGUMENTS = [(8, 300, 50), (5, 20, 50), (40, 10_000, 20), (11, 20, 50), (12, 20, 50)]

# stabs adds the complement of each half-sample.
FREQUENCY_SCRIPT = f"""
suppressMessages({{library(glmnet); library(stabs)}})
a <- commandArgs(trailingOnly = TRUE); d <- read.csv(a[1]); x <- as.matrix(d[grep("^x", names(d))])
fit_lasso <- function(x, y, q) {{
  selected <- glmnet(x, y, family = a[2], lambda = {LAMBDA}, control = list(thresh = 1e-12))$beta[, 1] != 0
  list(selected = selected, path = cbind(selected))
}}
halves <- as.matrix(d[grep("^half", names(d))])
cat(stabsel(x, d$y, fitfun = fit_lasso, folds = halves, q = 5, cutoff = 0.75, papply = lapply)$max, "\\n")
"""
# stabs raises an error where the bound does not apply.
BOUND_SCRIPT = """
suppressMessages(library(stabs))
d <- read.csv(commandArgs(trailingOnly = TRUE)[1])
bound <- function(q, p, B) stabsel_parameters(p = p, q = q, B = B, cutoff = 0.75, assumption = "unimodal")$PFER
cat(mapply(function(...) tryCatch(bound(...), error = function(e) Inf), d$q, d$p, d$B), "\\n")
"""


def run_selection(case):
    """Return the Lasso's result at `LAMBDA` on the table of `case`."""
    frame = build_frame(*simulate_arrays(240, 30, family=case.split("-")[0], rho=0.5))
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS, repeats=1, lambdas=[LAMBDA])


def run_stabsel(case, rscript_path):
    """Return the selection frequencies of stabs for `case`, on Shortlist's half-samples."""
    design = run_selection(case).selection.design
    fold_id, fold_masks = draw_complementary_halves(design.structure, seed=0)
    halves = pd.DataFrame(fold_masks[::2, fold_id].T.astype(int)).add_prefix("half")
    return run_r_script(rscript_path, FREQUENCY_SCRIPT, design.frame.join(halves), case)[0]


if __name__ == "__main__":
    (bounds,) = run_r_script(sys.argv[1], BOUND_SCRIPT, pd.DataFrame(BOUND_ARGUMENTS, columns=list("qpB")), BOUND_CASE)
    results = {case: run_stabsel(case, sys.argv[1]) for case in FREQUENCY_CASES}
    write_reference(REFERENCE_PATH, results | {BOUND_CASE: list(map(str, bounds))})
