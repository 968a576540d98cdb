"""Run glmnet in R, and store its results as the reference for the agreement tests.

A case is named "family-shape-l1_ratio".
"""

import json
import subprocess
import tempfile
from pathlib import Path

PENALTY_BY_L1_RATIO = {"1.0": "lasso", "0.5": "elastic_net", "0.0": "ridge"}


def run_r_script(rscript_path, source, frame, case):
    """Run the R `source` on `frame` with the family and L1 ratio of `case`, and return each output line as floats."""
    family, _, l1_ratio = case.split("-")
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "data.csv")
        script_path = Path(directory, "run.R")
        frame.to_csv(data_path, index=False)
        script_path.write_text(source)
        output = subprocess.check_output([rscript_path, script_path, data_path, family, l1_ratio], text=True)
    return [[float(value) for value in line.split()] for line in output.splitlines()]


def write_reference(path, results_by_case):
    """Write `results_by_case` to `path` as a JSON object with one case per line."""
    entries = [f"{json.dumps(case)}: {json.dumps(results)}" for case, results in results_by_case.items()]
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")
