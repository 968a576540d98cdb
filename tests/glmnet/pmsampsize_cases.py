"""The grid on which the sample size criteria must equal R's pmsampsize.

To regenerate pmsampsize_reference.json, with an Rscript that has pmsampsize 1.1.3:

    PYTHONPATH=tests python tests/glmnet/pmsampsize_cases.py RSCRIPT
"""

import sys
from itertools import product
from pathlib import Path

import pandas as pd

from glmnet.reference import run_r_script, write_reference

REFERENCE_PATH = Path(__file__).with_name("pmsampsize_reference.json")
# The parameter count, the anticipated R², and the fraction with the event or the outcome's mean over its SD.
GRID = list(product([1, 2, 3, 9, 40, 300], [0.05, 0.15, 0.5, 0.85], [0.0123, 0.1, 59 / 189, 0.5, 0.93]))
C_STATISTIC_GRID = [(10, 0.65, 0.3), (10, 0.8, 0.05), (24, 0.89, 0.174), (10, 0.75, 0.8)]
CASES = {
    "gaussian-r2-1.0": (GRID, 'type = "c", rsquared = r2, intercept = 2 * value - 0.1, sd = 1'),
    "binomial-r2-1.0": (GRID, 'type = "b", nagrsquared = r2, prevalence = value'),
    "cox-r2-1.0": (GRID, 'type = "s", nagrsquared = r2, rate = value, meanfup = 1, timepoint = 1'),
    "binomial-c-1.0": (C_STATISTIC_GRID, 'type = "b", cstatistic = r2, prevalence = value'),
}
SCRIPT = """
library(pmsampsize)
d <- read.csv(commandArgs(trailingOnly = TRUE)[1])
count_rows <- function(p, r2, value) {{
  capture.output(result <- pmsampsize(parameters = p, {arguments}))
  result$sample_size
}}
cat(mapply(count_rows, d$p, d$r2, d$value), "\\n")
"""

if __name__ == "__main__":
    rows_by_case = {}
    for case, (grid, arguments) in CASES.items():
        frame = pd.DataFrame(grid, columns=["p", "r2", "value"])
        (rows_by_case[case],) = run_r_script(sys.argv[1], SCRIPT.format(arguments=arguments), frame, case)
    write_reference(REFERENCE_PATH, rows_by_case)
