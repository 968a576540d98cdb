"""Seeded cases for the paired comparisons and the horizons, with their figures from R's pROC, survival and cmprsk.

Regenerate paired_reference.json from the `tests` directory with: python -m validation.paired_cases /path/to/Rscript
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from glmnet.reference import run_r_script, write_reference

REFERENCE_PATH = Path(__file__).with_name("paired_reference.json")
HORIZONS = (5, 12)
# The line of R's output for each case.
CASES = ("auc", "right_censored", "weighted_clusters", "entry_strata", "kaplan_meier", "cumulative_incidence")
R_SOURCE = f"""
suppressMessages({{library(pROC); library(survival); library(cmprsk)}})
d <- read.csv(commandArgs(TRUE)[1])
show <- function(...) cat(sprintf("%.12g", c(...)), "\\n")
test <- roc.test(roc(d$binary, d$new, direction = "<", quiet = TRUE),
                 roc(d$binary, d$old, direction = "<", quiet = TRUE), method = "delong")
show(test$estimate, -diff(test$estimate) / test$statistic, test$conf.int)
compare <- function(fit) show(fit$concordance, sqrt(c(1, -1) %*% fit$var %*% c(1, -1)))
compare(concordance(Surv(time, event) ~ new + old, d, reverse = TRUE))
compare(concordance(Surv(time, event) ~ new + old, d, weights = weight, cluster = cluster, reverse = TRUE))
fits <- lapply(d[c("new", "old")], function(score)
  concordance(Surv(entry, time, event) ~ score + strata(stratum), d, reverse = TRUE, influence = 1))
show(fits$new$concordance, fits$old$concordance, sqrt(sum((fits$new$dfbeta - fits$old$dfbeta)^2)))
horizons <- c{HORIZONS}
show(1 - summary(survfit(Surv(time, event) ~ 1, d), times = horizons)$surv)
show(timepoints(cuminc(d$time, d$event + 2 * d$competing), horizons)$est[1, ])
"""


def simulate_paired_frame():
    """Return binary and survival outcomes with tied times, and two correlated scores, of which `old` has ties."""
    rng = np.random.default_rng(0)
    row_count = 400
    eta, new_noise, old_noise = rng.normal(size=(3, row_count))
    event_times = 10 * rng.exponential(np.exp(-eta))
    other_times = rng.exponential(25, row_count)
    time = np.ceil(np.minimum(event_times, other_times))
    event = event_times < other_times
    columns = {
        "new": eta + 0.6 * new_noise,
        "old": np.round(eta + old_noise),
        "binary": eta + rng.logistic(size=row_count) > 0.5,
        "time": time,
        "event": event,
        "competing": ~event & (rng.random(row_count) < 0.5),
        "entry": np.floor(time * rng.uniform(0, 0.7, row_count)),
        "stratum": rng.integers(3, size=row_count),
        "cluster": np.arange(row_count) // 4,
        "weight": rng.uniform(0.5, 2, row_count),
    }
    return pd.DataFrame(columns).astype(float)


def read_reference():
    """Return R's figures by case."""
    return json.loads(REFERENCE_PATH.read_text())


if __name__ == "__main__":
    lines = run_r_script(sys.argv[1], R_SOURCE, simulate_paired_frame(), "paired-all-none")
    write_reference(REFERENCE_PATH, dict(zip(CASES, lines, strict=True)))
