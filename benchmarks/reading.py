"""The speed of `load_table`: on clean numeric CSV files against `pandas.read_csv`, and on clean DataFrames.

Run `python benchmarks/reading.py` on an idle machine. It prints Markdown tables of median times.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from shortlist.io.loading import load_table

FILE_SHAPES = ((200_000, 100), (500, 20_000))
FRAME_SHAPES = ((100, 10_000), (200_000, 200))
FRAME_REPEAT_COUNT = 21


def generate_numeric_frame(row_count: int, column_count: int) -> pd.DataFrame:
    """Return a frame of standard normal values, with the columns x0, x1 and so on."""
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    return pd.DataFrame(values, columns=[f"x{index}" for index in range(column_count)])


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock time of one call of `function`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_csv_readers(path: Path, frame: pd.DataFrame, repeat_count: int) -> tuple[float, float]:
    """Write `frame` to `path`, and return the median read time in seconds of `load_table` and of `pandas.read_csv`."""
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, pyarrow.csv.WriteOptions(quoting_header="none"))
    np.testing.assert_array_equal(load_table(path).frame, frame)
    shortlist_times = []
    pandas_times = []
    for _ in range(repeat_count):  # alternating, so that both readers run under the same system load
        shortlist_times.append(measure_seconds(partial(load_table, path)))
        pandas_times.append(measure_seconds(partial(pd.read_csv, path)))
    return statistics.median(shortlist_times), statistics.median(pandas_times)


def main() -> None:
    """Print the times for `FILE_SHAPES` and for `FRAME_SHAPES`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="how many times to read each file")
    parser.add_argument("--decimals", type=int, default=5, help="the decimal places of the numbers in the files")
    options = parser.parse_args()

    print("| CSV file | MB | Shortlist (s) | pandas.read_csv (s) | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as data_directory:
        path = Path(data_directory, "table.csv")
        for row_count, column_count in FILE_SHAPES:
            frame = generate_numeric_frame(row_count, column_count).round(options.decimals)
            shortlist_seconds, pandas_seconds = time_csv_readers(path, frame, options.repeats)
            print(
                f"| {row_count:,} x {column_count:,} | {path.stat().st_size / 1e6:.0f} | {shortlist_seconds:.2f} "
                f"| {pandas_seconds:.2f} | {shortlist_seconds / pandas_seconds:.2f} |"
            )

    print("\n| DataFrame | Shortlist (ms) |\n|---|---|")
    for row_count, column_count in FRAME_SHAPES:
        load_frame = partial(load_table, generate_numeric_frame(row_count, column_count))
        median_seconds = statistics.median(measure_seconds(load_frame) for _ in range(FRAME_REPEAT_COUNT))
        print(f"| {row_count:,} x {column_count:,} | {1000 * median_seconds:.2f} |")


if __name__ == "__main__":
    main()
