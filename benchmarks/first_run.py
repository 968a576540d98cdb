"""Seconds from the start of a process with no compiled kernels to the first list on an example.

python benchmarks/first_run.py [EXAMPLE]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from app_timing import IDLE_MILLISECONDS, run_app

from shortlist.examples import EXAMPLES, Example
from shortlist.solvers import precompile


def time_command(*arguments: str | Path) -> float:
    """Return the seconds that a new Python process takes with the command-line `arguments`."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def time_api(example: Example, path: Path) -> float:
    """Return the seconds to import the package and select from the file `path` with the settings of `example`."""
    return time_command("-c", f"import shortlist; shortlist.select({str(path)!r}, **{example.choices!r})")


def time_cli(example: Example, path: Path) -> float:
    """Return the seconds that `shortlist select --quick` takes on the file `path` with the settings of `example`."""
    flags = [f"--{name}={value}" for name, value in example.choices.items()]
    return time_command("-m", "shortlist", "select", path, "--quick", *flags)


def time_app(example: Example, path: Path) -> float:
    """Return the seconds to start the server and Chromium, open `example` at once, and tune it. `path` is unused."""
    start = time.perf_counter()
    with run_app() as (open_session, server):
        client = open_session()
        client.click_button(example.label)
        client.open_page("Tuning")
        seconds = time.perf_counter() - start - IDLE_MILLISECONDS / 1000
        compilers = [child for child in server.children() if precompile.__name__ in child.cmdline()]
    psutil.wait_procs(compilers)  # they outlive the killed server, and would slow the next measurement
    return seconds


def main() -> None:
    """Print each interface's time with an empty cache directory, and then with the cache that this run has left."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", nargs="?", default="textbook", choices=EXAMPLES)
    example = EXAMPLES[parser.parse_args().example]
    print("| Seconds to the first list | First run | Second run |\n|---|--:|--:|")
    for label, time_interface in {"API": time_api, "CLI": time_cli, "App": time_app}.items():
        with tempfile.TemporaryDirectory() as directory:
            os.environ["NUMBA_CACHE_DIR"] = directory
            path = Path(directory, "table.csv")
            example.make().to_csv(path, index=False)
            first_seconds = time_interface(example, path)
            print(f"| {label} | {first_seconds:.1f} | {time_interface(example, path):.1f} |", flush=True)


if __name__ == "__main__":
    main()
