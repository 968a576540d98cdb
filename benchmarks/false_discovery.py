"""The realized false discovery rate and the power of `q_value`, beside those of the `ipss` package.

python benchmarks/false_discovery.py [--only PATTERN] [--runs 100] [--methods shortlist ipss-l1 ipss-gb] prints the
table of docs/false-discovery.md. The peer needs `pip install ipss`, and takes only independent rows of numbers.

Each run is appended to the `--store` file as it finishes, so an interrupted benchmark resumes from there. Delete that
file when the code has changed.
"""

import argparse
import json
import re
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from calibration_scenarios import SCENARIOS, SimulatedTable
lazy from ipss.main import ipss

import shortlist
from shortlist.utils.threads import run_as_worker

DEFAULT_SCENARIOS = r"Five weak|^(Wide: )?AR\(1\)|Wide: twins"
NOMINAL_LEVELS = (0.05, 0.1)
MATCHED_RATE = 0.05
# Larger q-values are not stored, and are never discoveries.
MAX_STORED_Q_VALUE = 0.5


class RunRecord(NamedTuple):
    """One method's result on one simulated table, stored as a JSON list in this order.

    Attributes:
        seconds: The CPU time of the method, which for Shortlist includes the selection.
        true_count: The number of candidates that have an effect.
        true_q_values: The q-values of those candidates, if under `MAX_STORED_Q_VALUE`.
        null_q_values: The same, for the other candidates.
    """

    scenario: str
    method: str
    seed: int
    seconds: float
    true_count: int
    true_q_values: list[float]
    null_q_values: list[float]


def run_shortlist(table: SimulatedTable, seed: int) -> pd.Series:
    """Return the q-values of `table`. The settings are the defaults, except for fewer folds, which determine only λ."""
    result = shortlist.select(table.frame, table.target, repeats=1, folds=3, seed=seed, **table.settings)
    return result.part("false_discovery").table["q_value"]


def run_ipss(selector: str, table: SimulatedTable, seed: int) -> pd.Series:
    """Return the q-values of `table` by integrated path stability selection, with its defaults for `selector`."""
    np.random.seed(seed)  # noqa: NPY002 - the package draws from the global generator
    predictors = table.frame.drop(columns=table.target)
    q_values = ipss(predictors.to_numpy(), table.frame[table.target].to_numpy(), selector=selector)["q_values"]
    return pd.Series({predictors.columns[index]: q_value for index, q_value in q_values.items()})


METHODS = {"shortlist": run_shortlist, "ipss-l1": partial(run_ipss, "l1"), "ipss-gb": partial(run_ipss, "gb")}


def run_scenario(scenario: str, method: str, seed: int) -> RunRecord:
    """Run `method` on one thread, on the table that calibration.py simulates for `scenario` and `seed`."""
    table = SCENARIOS[scenario](np.random.default_rng([seed, *scenario.encode()]))
    start = time.process_time()
    q_values = run_as_worker(partial(METHODS[method], table), seed)
    seconds = time.process_time() - start
    true_count = int(q_values.index.isin(table.coefficients).sum())
    q_values = q_values[q_values < MAX_STORED_Q_VALUE]
    is_true = q_values.index.isin(table.coefficients)
    return RunRecord(scenario, method, seed, seconds, true_count, list(q_values[is_true]), list(q_values[~is_true]))


def compute_rates(records: list[RunRecord], levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false discovery proportion and the power of `records`, each as (records, `levels`)."""
    true_counts = np.array([np.searchsorted(sorted(record.true_q_values), levels, "right") for record in records])
    null_counts = np.array([np.searchsorted(sorted(record.null_q_values), levels, "right") for record in records])
    effect_counts = np.array([[record.true_count or np.nan] for record in records])
    return null_counts / np.maximum(true_counts + null_counts, 1), true_counts / effect_counts


def format_row(records: list[RunRecord]) -> str:
    """Return the Markdown row of `records`, which share a scenario and a method."""
    cells = [records[0].scenario, records[0].method, str(len(records))]
    proportions, powers = compute_rates(records, np.array(NOMINAL_LEVELS))
    for proportion, power in zip(proportions.T, powers.T, strict=True):
        cells += [
            f"{proportion.mean():.1%} ± {100 * proportion.std() / len(records) ** 0.5:.1f}",
            f"{power.mean():.0%}",
        ]
    # The power at the most generous threshold whose realized rate is at most `MATCHED_RATE`.
    proportions, powers = compute_rates(records, np.linspace(0, MAX_STORED_Q_VALUE, 1001))
    cells.append(f"{powers.mean(axis=0)[proportions.mean(axis=0) <= MATCHED_RATE].max():.0%}")
    cells.append(f"{np.mean([record.seconds for record in records]):.1f}")
    return f"| {' | '.join(cells)} |".replace("nan%", "")


def main() -> None:
    """Add runs to the stored ones until each scenario and method has `--runs`, and print their rows."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=DEFAULT_SCENARIOS, help="run the scenarios whose names match this pattern")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["shortlist", "ipss-l1"])
    parser.add_argument("--runs", type=int, default=100, help="the number of tables for each scenario")
    parser.add_argument("--store", type=Path, default=Path("build/false_discovery.jsonl"), help="the finished runs")
    options = parser.parse_args()

    rate_titles = "".join(f" FDR at q ≤ {level} | Power |" for level in NOMINAL_LEVELS)
    print(f"| Scenario | Method | Tables |{rate_titles} Power at a true {MATCHED_RATE:.0%} | CPU seconds |")
    print("|---|---|" + "--:|" * (3 + 2 * len(NOMINAL_LEVELS)))
    options.store.parent.mkdir(parents=True, exist_ok=True)
    with options.store.open("a+", encoding="utf-8", buffering=1) as store:
        store.seek(0)
        records = {record[:3]: record for record in (RunRecord(*json.loads(line)) for line in store)}
        for scenario in filter(re.compile(options.only).search, SCENARIOS):
            for method in options.methods:
                keys = [(scenario, method, seed) for seed in range(options.runs)]
                for key in keys:
                    if key not in records:
                        records[key] = run_scenario(*key)
                        store.write(json.dumps(records[key]) + "\n")
                print(format_row([records[key] for key in keys]), flush=True)


if __name__ == "__main__":
    main()
