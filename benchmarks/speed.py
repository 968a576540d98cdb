"""Shortlist against cv.glmnet, scikit-learn and adelie: 10-fold CV and the full path, on glmnet's λ grid.

Every implementation gets two cores. For survival, the scikit-learn column is scikit-survival.

Each implementation runs in its own process, on a case directory that has metadata.csv and raw float64 files (x, y,
folds, lambdas; for sparse x, also indices and indptr). It loads them, warms up, prints "ready", and writes the file
`result`: its best time, followed by its CV curve. This process samples its memory.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy import sparse
from workloads import WORKLOADS, Workload

PEERS_DIRECTORY = Path(__file__).resolve().parent / "peers"
FOLD_COUNT = 10
# A peer is killed once it has taken this many times as long as the fastest peer, but not before the minimum.
TIMEOUT_FACTOR = 1.5
MIN_TIMEOUT_SECONDS = 10
# Added to each timeout, since a runner repeats a short job.
TIMEOUT_GRACE_SECONDS = 3
MEMORY_SAMPLE_SECONDS = 0.05


@dataclass
class Measurement:
    """The result of one runner process.

    Attributes:
        seconds: Its best time or, if it timed out, the timeout, which is a lower bound.
        megabytes: Its peak memory above that at "ready".
        output: The array that it computed, usually the CV curve; None if it timed out.
    """

    seconds: float
    megabytes: float
    output: np.ndarray | None


def write_case(case_directory: Path, workload: Workload, seed: int) -> float:
    """Write the data of `workload` for `seed` to `case_directory`, in column-major order. Return its size in MB."""
    x, y = workload.generate_data(seed)
    arrays = {"y": y.T, "folds": np.random.default_rng(seed).permutation(len(y)) % FOLD_COUNT}
    if sparse.issparse(x):
        arrays |= {"x": x.data, "indices": x.indices, "indptr": x.indptr}
    else:
        arrays["x"] = x.T
    for name, values in arrays.items():
        np.ascontiguousarray(values, np.float64).tofile(case_directory / name)
    metadata = {
        "rows": x.shape[0],
        "columns": x.shape[1],
        "sparse": int(sparse.issparse(x)),
        "family": workload.family,
        "l1_ratio": workload.l1_ratio,
    }
    pd.DataFrame([metadata]).to_csv(case_directory / "metadata.csv")
    return arrays["x"].nbytes / 1e6


def get_memory_bytes(process: psutil.Process) -> int:
    """Return the resident set size of `process` plus the unique set size of each child; 0 if it has exited."""
    total = 0
    with suppress(psutil.Error):
        total = process.memory_info().rss
        total += sum(child.memory_full_info().uss for child in process.children())
    return total


def measure_command(command: list[str], case_directory: Path, timeout: float = np.inf) -> Measurement:
    """Run the runner `command` on `case_directory`. Kill it and its children if it exceeds `timeout` seconds."""
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        if process.stdout.readline() != "ready\n":
            raise SystemExit(f"{command} failed before it was ready")
        start = time.perf_counter()
        baseline_bytes = process.memory_info().rss
        peak_bytes = baseline_bytes
        while process.poll() is None:
            peak_bytes = max(peak_bytes, get_memory_bytes(process))
            if time.perf_counter() - start > timeout + TIMEOUT_GRACE_SECONDS:
                for running_process in (*process.children(), process):
                    with suppress(psutil.Error):
                        running_process.kill()
                return Measurement(timeout, (peak_bytes - baseline_bytes) / 1e6, None)
            time.sleep(MEMORY_SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"{command} exited with status {process.returncode}")
    result = np.fromfile(case_directory / "result")
    return Measurement(result[0], (peak_bytes - baseline_bytes) / 1e6, result[1:])


def build_python_command(case_directory: Path, task: str, python: str = sys.executable) -> list[str]:
    """Return the command that runs `task`, a key of `TASKS` in python_runner.py, with the interpreter `python`."""
    return [python, str(PEERS_DIRECTORY / "python_runner.py"), str(case_directory), task]


def build_glmnet_command(case_directory: Path, task: str, options: argparse.Namespace) -> list[str]:
    """Return the command that runs `task` ("grid", "time" or "stability") in glmnet.R."""
    return [options.rscript, str(PEERS_DIRECTORY / "glmnet.R"), str(case_directory), task]


@contextmanager
def create_case(workload: Workload, seed: int, options: argparse.Namespace) -> Iterator[tuple[Path, float]]:
    """Yield a temporary case directory with the data of `workload` and glmnet's λ grid, and the data's size in MB."""
    with tempfile.TemporaryDirectory() as directory_name:
        case_directory = Path(directory_name)
        megabytes = write_case(case_directory, workload, seed)
        subprocess.run(build_glmnet_command(case_directory, "grid", options), check=True)
        yield case_directory, megabytes


def build_commands(workload: Workload, case_directory: Path, options: argparse.Namespace) -> dict[str, list[str]]:
    """Return, by table column and in running order, the command of each implementation that supports `workload`."""
    commands = {
        "Shortlist": build_python_command(case_directory, "shortlist"),
        "glmnet": build_glmnet_command(case_directory, "time", options),
    }
    if options.adelie and workload.l1_ratio > 0 and workload.family not in ("gamma", "tweedie"):
        commands["adelie"] = build_python_command(case_directory, "adelie", options.adelie)
    if workload.family == "gaussian":
        commands["scikit-learn"] = build_python_command(case_directory, "sklearn")
    if options.adelie and workload.family == "cox":
        commands["scikit-learn"] = build_python_command(case_directory, "sksurv", options.adelie)
        commands["glmnet"] = commands.pop("glmnet")  # runs last, so that a faster peer gives it a timeout
    return commands


def run_case(workload: Workload, seed: int, options: argparse.Namespace) -> dict[str, float]:
    """Return each implementation's time, memory and CV curve error on `workload` for `seed`, and the speedups.

    The error is the largest relative difference from Shortlist's curve at a tight convergence tolerance.
    """
    with create_case(workload, seed, options) as (case_directory, megabytes):
        record = {"table MB": megabytes}
        reference_curve = measure_command(build_python_command(case_directory, "converged"), case_directory).output
        fastest_peer_seconds = np.inf
        for name, command in build_commands(workload, case_directory, options).items():
            timeout = max(TIMEOUT_FACTOR * fastest_peer_seconds, MIN_TIMEOUT_SECONDS)
            measurement = measure_command(command, case_directory, timeout)
            if name != "Shortlist":
                fastest_peer_seconds = min(fastest_peer_seconds, measurement.seconds)
            curve = measurement.output
            error = np.nan if curve is None else np.max(np.abs(curve / reference_curve[: len(curve)] - 1))
            record |= {
                f"{name} s": measurement.seconds,
                f"{name} MB": measurement.megabytes,
                f"{name} error": error,
                f"{name} timed out": curve is None,
            }
    record["speedup"] = fastest_peer_seconds / record["Shortlist s"]
    record["glmnet speedup"] = record["glmnet s"] / record["Shortlist s"]
    return record


def format_measurement(runs: pd.DataFrame, name: str) -> str:
    """Format the time and memory of the implementation `name` on the first seed in `runs`, and its largest error."""
    if f"{name} s" not in runs:
        return ""
    first_run = runs.iloc[0]
    if first_run[f"{name} timed out"]:
        return f"over {first_run[f'{name} s']:.0f} s"
    text = f"{first_run[f'{name} s']:.3g} s, {first_run[f'{name} MB']:,.0f} MB"
    max_error = runs[f"{name} error"].max()
    if not np.isnan(max_error):
        text += f", {100 * max_error:.1g}%"
    return text


def format_range(speedups: pd.Series) -> str:
    """Format the minimum and maximum of `speedups`, as a single value if they round alike."""
    minimum = f"{speedups.min():.1f}"
    maximum = f"{speedups.max():.1f}"
    return minimum if minimum == maximum else f"{minimum} to {maximum}"


def format_table_row(workload: Workload, runs: pd.DataFrame) -> str:
    """Return the Markdown table row of `workload`, from `runs`, which has a `run_case` record for each seed."""
    cells = [
        workload.label,
        f"{runs['table MB'].iloc[0]:,.0f}",
        *(format_measurement(runs, name) for name in ("Shortlist", "glmnet", "adelie", "scikit-learn")),
        format_range(runs["glmnet speedup"]),
        format_range(runs["speedup"]),
        str(workload.target_speedup or ""),
    ]
    return f"| {' | '.join(cells)} |"


def compare_stability(options: argparse.Namespace) -> str:
    """Time stability selection against R's stabs, with equally many variables per half-sample. Return a summary."""
    with create_case(WORKLOADS["wide"], 0, options) as (case_directory, _):
        shortlist_run = measure_command(build_python_command(case_directory, "stability"), case_directory)
        variable_count = max(2, round(shortlist_run.output[0]))
        metadata_path = case_directory / "metadata.csv"
        pd.read_csv(metadata_path).assign(q=variable_count).to_csv(metadata_path)
        stabs_run = measure_command(build_glmnet_command(case_directory, "stability", options), case_directory)
    return (
        f"Stability at 120 x 12,000, 100 half-samples of {variable_count} variables: "
        f"Shortlist {shortlist_run.seconds:.3g} s, stabs {stabs_run.seconds:.3g} s, "
        f"ratio {stabs_run.seconds / shortlist_run.seconds:.0f}"
    )


def compare_leave_one_out(options: argparse.Namespace) -> str:
    """Time 10-fold Ridge against scikit-learn's closed-form leave-one-out `RidgeCV`. Return a summary."""
    with create_case(WORKLOADS["ridge-wide"], 0, options) as (case_directory, _):
        shortlist_run = measure_command(build_python_command(case_directory, "shortlist"), case_directory)
        sklearn_run = measure_command(build_python_command(case_directory, "leave_one_out"), case_directory)
    return (
        f"Ridge at 100 x 10,000: Shortlist {shortlist_run.seconds:.3g} s, leave-one-out RidgeCV "
        f"{sklearn_run.seconds:.3g} s, ratio {sklearn_run.seconds / shortlist_run.seconds:.1f}"
    )


EXTRA_COMPARISONS = {"stability": compare_stability, "leave-one-out": compare_leave_one_out}


def main() -> None:
    """Print a Markdown table row for each requested workload, and a summary line for each extra comparison."""
    all_names = [*WORKLOADS, *EXTRA_COMPARISONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join(all_names)} (default: all)")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds for each workload")
    parser.add_argument(
        "--rscript", default="Rscript", help="an Rscript that has glmnet, doParallel, statmod and stabs"
    )
    parser.add_argument("--adelie", help="the Python of an environment that has adelie and scikit-survival")
    options = parser.parse_args()
    print("| Workload | MB | Shortlist | glmnet | adelie | scikit-learn | Times glmnet | Times the fastest | Target |")
    print("|---" * 9 + "|", flush=True)
    for name in options.workloads or all_names:
        if name in EXTRA_COMPARISONS:
            print("\n" + EXTRA_COMPARISONS[name](options))
        else:
            runs = pd.DataFrame([run_case(WORKLOADS[name], seed, options) for seed in range(options.seeds)])
            print(format_table_row(WORKLOADS[name], runs), flush=True)


if __name__ == "__main__":
    main()
