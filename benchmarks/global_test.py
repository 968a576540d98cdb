"""The size of the global test, and the fraction of empty default lists, on tables of pure noise."""

import argparse

import numpy as np
import pandas as pd

import shortlist

GROUP_SIZE = 5
# By name: the numbers of rows and columns, the outcome family, and the dependence between rows.
SCENARIOS = {
    "Continuous, 100 x 50": (100, 50, "gaussian", None),
    "Continuous, 100 x 1,000": (100, 1000, "gaussian", None),
    "Binary, 200 x 20": (200, 20, "binomial", None),
    "Survival, 150 x 500": (150, 500, "cox", None),
    "30 groups of 5, 200 columns": (150, 200, "gaussian", "group"),
    "Random walks, 200 x 20": (200, 20, "gaussian", "time"),
}


def run_scenario(name: str, seed: int) -> shortlist.Result:
    """Simulate the scenario `name` from `seed`, and run the default selection."""
    row_count, column_count, family, dependence = SCENARIOS[name]
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((row_count, column_count + 1))
    units = np.arange(row_count)
    if dependence == "group":
        units = units // GROUP_SIZE
        values += rng.standard_normal(values.shape)[units]
    elif dependence == "time":
        values = values.cumsum(axis=0)
    frame = pd.DataFrame(values[:, 1:]).add_prefix("x")
    y = values[:, 0]
    choices = {}
    if dependence:
        frame = frame.assign(unit=units)
        choices[dependence] = "unit"
    if family == "cox":
        frame = frame.assign(months=rng.exponential(size=row_count))
        choices["duration"] = "months"
    return shortlist.select(frame.assign(y=y if family == "gaussian" else y > 0), "y", repeats=1, **choices)


def main() -> None:
    """Print a Markdown table with a row for each scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="the number of tables for each scenario")
    run_count = parser.parse_args().runs
    print("| Scenario | p ≤ 0.05 | p ≤ 0.10 | Empty lists |\n|---|--:|--:|--:|")
    for name in SCENARIOS:
        results = (run_scenario(name, seed) for seed in range(run_count))
        flags = [(r.global_p_value <= 0.05, r.global_p_value <= 0.10, not r.selected) for r in results]
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in np.mean(flags, axis=0))} |", flush=True)


if __name__ == "__main__":
    main()
