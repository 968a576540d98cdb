"""Concurrent sessions: redraw time during another session's long job, cancellation latency, and memory release.

python benchmarks/sessions.py
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil
from app_timing import BrowserClient, measure_redraw_milliseconds, run_app
from waits import LEVEL_COUNTS, simulate_table, write_csv

TABLE_GENERATORS = {
    "200,000 x 50, binary": partial(simulate_table, 200_000, 40, LEVEL_COUNTS, "yes/no"),
    "300 x 50,002": partial(simulate_table, 300, 50_000, LEVEL_COUNTS[:2]),
}
SESSION_TTL_SECONDS = 5
SLIDER_MOVE_COUNT = 10
CPU_SAMPLE_SECONDS = 0.2
MAX_IDLE_CPU_PERCENT = 30


def time_slider_moves(client: BrowserClient) -> str:
    """Move the λ slider of `client` `SLIDER_MOVE_COUNT` times; format the median and maximum redraw time in ms."""
    slider = client.page.get_by_role("slider")
    keys = islice(cycle(["ArrowLeft", "ArrowRight"]), SLIDER_MOVE_COUNT)
    times = [measure_redraw_milliseconds(client, partial(slider.press, key)) for key in keys]
    return f"{statistics.median(times):.0f}, maximum {max(times):.0f}"


def measure_seconds_until_idle(server: psutil.Process) -> float:
    """Return the time until the CPU use of `server` falls to `MAX_IDLE_CPU_PERCENT`, excluding the last sample."""
    start = time.perf_counter()
    while server.cpu_percent(CPU_SAMPLE_SECONDS) > MAX_IDLE_CPU_PERCENT:
        pass
    return time.perf_counter() - start - CPU_SAMPLE_SECONDS


def format_memory_use(server: psutil.Process) -> str:
    """Format the resident set size of `server` in megabytes."""
    return f"{server.memory_info().rss / 1e6:,.0f}"


def measure_contention(
    interactive_client: BrowserClient, job_client: BrowserClient, server: psutil.Process, path: Path
) -> dict[str, str]:
    """Time `interactive_client` while `job_client` analyses the file `path`, then cancel that job and close its tab."""
    measurements = {}
    measurements["Moving λ alone, ms"] = time_slider_moves(interactive_client)
    measurements["Server before the upload, MB"] = format_memory_use(server)

    job_client.upload_file(path)
    job_client.page.get_by_test_id("stTopNavLink").filter(has_text="Survivors").first.click()
    measurements["Moving λ during the job, ms"] = time_slider_moves(interactive_client)
    measurements["Server during the job, MB"] = format_memory_use(server)

    job_client.page.get_by_role("button", name="Stop").first.click(timeout=5000)
    measurements["From Stop to an idle server, s"] = f"{measure_seconds_until_idle(server):.1f}"

    job_client.context.close()
    time.sleep(SESSION_TTL_SECONDS + 3)
    measurements["Server after the session expires, MB"] = format_memory_use(server)
    return measurements


def main() -> None:
    """Print a Markdown table of the measurements, with a column for each of `TABLE_GENERATORS`."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    columns = []
    with (
        tempfile.TemporaryDirectory() as data_directory,
        run_app("--server.disconnectedSessionTTL", str(SESSION_TTL_SECONDS)) as (open_session, server),
    ):
        path = Path(data_directory, "table.csv")
        interactive_client = open_session()
        interactive_client.click_button("Textbook case")
        interactive_client.open_page("Tuning")
        for generate_table in TABLE_GENERATORS.values():
            write_csv(path, generate_table())
            columns.append(measure_contention(interactive_client, open_session(), server, path))
    print(f"| | {' | '.join(TABLE_GENERATORS)} |\n{'|---' * (len(TABLE_GENERATORS) + 1)}|")
    for label in columns[0]:
        print(f"| {label} | {' | '.join(column[label] for column in columns)} |")


if __name__ == "__main__":
    main()
