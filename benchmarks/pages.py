"""The time that each page takes to redraw in Chromium, for tables of 100 x 50 and 100 x 10,000.

    python benchmarks/pages.py [ROUNDS]

Each time is from the click or key press to the page's last visible change, with the analysis already cached.
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from app_timing import BrowserClient, measure_redraw_milliseconds, run_app

EXAMPLE_BY_SHAPE = {"100 x 50": "Textbook case", "100 x 10,000": "Genomics"}
PAGES = ("Penalty", "Tuning", "Survivors", "Refit", "Export", "Data")


def measure_redraws(client: BrowserClient, example: str, round_count: int) -> dict[str, float]:
    """Open `example` in `client`, and return each action's median redraw time in ms over `round_count` rounds."""
    times_by_action = defaultdict(list)

    def time_action(label: str, action: Callable[[], object]) -> None:
        times_by_action[label].append(measure_redraw_milliseconds(client, action))

    # An extra first round fills the caches, and is discarded.
    rounds = range(round_count + 1)
    client.click_button(example)
    for _ in rounds:
        for page in PAGES:
            time_action(f"Open {page}", partial(client.open_page, page))
    client.open_page("Tuning")
    for _ in rounds:
        time_action("Move λ by the slider", partial(client.page.get_by_role("slider").press, "ArrowLeft"))
    for round_index in rounds:
        time_action("Move λ by a click", partial(client.click_curve, 0.55 + 0.05 * (round_index % 6)))
    return {label: statistics.median(times[1:]) for label, times in times_by_action.items()}


def main() -> None:
    """Print a Markdown table of each action's redraw time on both examples."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", nargs="?", type=int, default=5, help="how many times to repeat each action")
    round_count = parser.parse_args().rounds

    medians = []
    with run_app() as (open_session, _):
        for example in EXAMPLE_BY_SHAPE.values():
            client = open_session()
            medians.append(measure_redraws(client, example, round_count))
            client.context.close()
    small, wide = medians
    print(f"| Median of {round_count}, in ms | {' | '.join(EXAMPLE_BY_SHAPE)} | Ratio |\n|---|---|---|---|")
    for label in small:
        print(f"| {label} | {small[label]:.0f} | {wide[label]:.0f} | {wide[label] / small[label]:.2f} |")


if __name__ == "__main__":
    main()
