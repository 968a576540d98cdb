"""CPU time and peak memory of out-of-core fitting, on a quarter, a half and all of the rows.

    python benchmarks/partitioned.py [--outcome yes-no] [--rows 20000000] [--columns 50] [--format parquet] [--files 8]

The files are written to a temporary directory (about 8 GB at the default size) and deleted. Linux and macOS only.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import shortlist
from shortlist.analysis.analysis import EVIDENCE, REFIT
from shortlist.examples import textbook

ROWS_PER_WRITE = 250_000
TRUE_VARIABLES = {"x0", "x1", "x2", "x3", "x4", "region"}


def simulate_table(row_count: int, column_count: int, seed: int, outcome_type: str) -> pd.DataFrame:
    """Simulate the textbook case plus a categorical predictor with an effect; binary if `outcome_type` is "yes-no".

    No value is missing, so the post-selection tests use all the rows and not the sample.
    """
    rng = np.random.default_rng([seed, 1])
    frame = textbook(row_count, column_count - 1, seed).round(5)
    region_codes = rng.integers(0, 5, row_count)
    frame["region"] = np.array(["north", "south", "east", "west", "centre"])[region_codes]
    frame["y"] += region_codes % 2
    if outcome_type == "yes-no":
        frame["y"] = (frame["y"] / 2 + rng.logistic(-2, 1, row_count) > 0).astype(int)
    return frame


def write_partition_file(path: Path, row_count: int, column_count: int, seed: int, outcome_type: str) -> None:
    """Write `row_count` simulated rows to `path`, as CSV or Parquet by its suffix, `ROWS_PER_WRITE` at a time."""
    schema = pa.Schema.from_pandas(simulate_table(10, column_count, 0, outcome_type)).remove_metadata()
    if path.suffix == ".csv":
        writer = pyarrow.csv.CSVWriter(path, schema)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["region"])
    with writer:
        for start in range(0, row_count, ROWS_PER_WRITE):
            frame = simulate_table(min(ROWS_PER_WRITE, row_count - start), column_count, seed + start, outcome_type)
            writer.write_table(pa.Table.from_pandas(frame, schema).replace_schema_metadata())


def measure_analysis(data_directory: str, outcome_type: str, include_inference: bool) -> str:
    """Analyse `data_directory` after a small warm-up, and return the times and peak memory as a Markdown table row."""
    with tempfile.TemporaryDirectory() as warm_up_directory:
        simulate_table(2000, 10, 0, outcome_type).to_parquet(Path(warm_up_directory, "warm-up.parquet"))
        shortlist.select(warm_up_directory, "y").analysis.run_check(EVIDENCE)

    start = time.process_time()
    result = shortlist.select(data_directory, "y")
    selection_seconds = time.process_time() - start
    detected_variables = result.selected
    inference_time = "not timed"
    if include_inference:
        start = time.process_time()
        result.analysis.run_check(REFIT)
        detected_variables = result.analysis.run_check(EVIDENCE).significant_variables
        inference_time = f"{time.process_time() - start:.0f} s"
    if missed_variables := TRUE_VARIABLES.difference(detected_variables):
        raise AssertionError(f"The true variables {sorted(missed_variables)} were not detected.")

    row_count = len(result.selection.design.row_indices)
    cells = [
        f"{row_count:,}",
        f"{selection_seconds:.0f} s",
        f"{selection_seconds / row_count * 1e6:.1f} s",
        inference_time,
        f"{get_peak_memory_bytes() / 1e9:.2f} GB",
    ]
    return f"| {' | '.join(cells)} |"


def get_peak_memory_bytes() -> int:
    """Return this process's peak resident set size. `ru_maxrss` is in bytes on macOS and in KiB on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    """Write the files one at a time, and print a Markdown table row after a quarter, a half and all of them."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--outcome", choices=["yes-no", "number"], default="yes-no")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--files", type=int, default=8)
    parser.add_argument("--checks-up-to", type=float, default=np.inf, help="above this many rows, time selection only")
    options = parser.parse_args()
    print("| Rows | Selection | Per million rows | Refit and tests | Peak memory |")
    print("|---|---|---|---|---|")
    rows_per_file = options.rows // options.files
    # Every task gets a new process, so that each peak memory belongs to one analysis.
    with tempfile.TemporaryDirectory() as data_directory, ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for file_count in range(1, options.files + 1):
            path = Path(data_directory, f"part-{file_count}.{options.format}")
            total_rows = file_count * rows_per_file
            seed = total_rows
            executor.submit(write_partition_file, path, rows_per_file, options.columns, seed, options.outcome).result()
            if file_count in (options.files // 4, options.files // 2, options.files):
                include_inference = total_rows <= options.checks_up_to
                future = executor.submit(measure_analysis, data_directory, options.outcome, include_inference)
                print(future.result(), flush=True)


if __name__ == "__main__":
    main()
