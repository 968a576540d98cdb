"""Error rates of the post-selection tests and their intervals, on tables whose true coefficients are known.

python benchmarks/calibration.py [--only PATTERN] [--runs 100] prints the error-rate table of docs/benchmarks.md.

Each run is appended to the `--store` file as it finishes, so an interrupted benchmark, or one with more `--runs`,
resumes from there. Delete that file when the code has changed.
"""

import argparse
import json
import re
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from calibration_scenarios import CLEAN_SCENARIOS, PROXY_SCENARIOS, SCENARIOS, SimulatedTable

import shortlist
from shortlist.inference.coefficient_tests import ALPHA
from shortlist.inference.evidence import weigh_evidence
from shortlist.inference.multiple_testing import adjust_p_values_holm
from shortlist.utils.threads import run_as_worker

DEFAULT_RUN_COUNT = 100
# No test depends on the penalty or on λ, so tuning them would only take time.
UNTUNED_SETTINGS: dict[str, Any] = {"penalty": "lasso", "repeats": 1, "folds": 2}
# With fewer columns than this, every candidate is tested. With more, those that the tuned Lasso selects are.
MIN_TUNED_COLUMNS = 100
EMPTY_SELECTION_LAMBDA = 1e9


class RunRecord(NamedTuple):
    """The result of one simulated table, stored as a JSON list in this order.

    Attributes:
        seconds: The CPU time of the run.
        has_false_positive: Whether any variable, cluster or interaction without an effect was significant.
        power: The fraction of the true variables that were significant; NaN if they are unknown or there are none.
        is_covered: Whether the confidence interval of every linear term contained its true coefficient.
        reference_power: The power of Holm's method on statsmodels' full fit; NaN outside `CLEAN_SCENARIOS`.
    """

    scenario: str
    seed: int
    seconds: float
    has_false_positive: bool
    power: float
    is_covered: bool
    reference_power: float


def score_inference(table: SimulatedTable, seed: int) -> tuple[bool, float, bool]:
    """Analyse `table` with `seed`, and return the `has_false_positive`, `power` and `is_covered` of its `RunRecord`."""
    tests_everything = table.frame.shape[1] < MIN_TUNED_COLUMNS
    settings = UNTUNED_SETTINGS | table.settings
    if tests_everything:
        settings["lambdas"] = [EMPTY_SELECTION_LAMBDA]
    result = shortlist.select(table.frame, table.target, seed=seed, **settings)
    evidence = weigh_evidence(result, everything=tests_everything)
    true_variables = set(table.coefficients)
    terms = result.selection.design.encoding.term_by_variable
    parents_by_interaction = {name: term.parents for name, term in terms.items() if term.parents}

    # A significant variable or cluster is a false positive only if none of its members has an effect.
    groups_by_name = {
        name: {name, *group}
        for name, (variable_result, group) in evidence.variable_results.items()
        if variable_result.verdict.is_significant
    }
    significant_groups = [group for name, group in groups_by_name.items() if name not in parents_by_interaction]
    significant_clusters = evidence.clusters.loc[evidence.clusters["verdict"] == evidence.passing_verdict, "members"]
    has_false_group = any(map(true_variables.isdisjoint, [*significant_groups, *significant_clusters]))
    has_false_interaction = any(
        name in groups_by_name and not true_variables.issuperset(parents)
        for name, parents in parents_by_interaction.items()
    )

    power = np.nan
    if true_variables and table.is_support_known:
        power = len(true_variables & set().union(*significant_groups)) / len(true_variables)

    main_effects = evidence.table.drop(list(parents_by_interaction), errors="ignore")
    true_values = np.array([table.coefficients.get(name, 0.0) for name in main_effects.index])
    # A comparison with NaN is false, so a variable with no single coefficient or no interval counts as covered.
    is_covered = not ((true_values < main_effects["ci_low"]) | (true_values > main_effects["ci_high"])).any()
    return has_false_group or has_false_interaction, power, is_covered


def compute_reference_power(table: SimulatedTable) -> float:
    """Return the fraction of the true variables of `table` that Holm's method finds in statsmodels' full fit."""
    x = table.frame.filter(regex=r"^x\d+$")
    y = table.frame[table.target]
    if "duration" in table.settings:
        p_values = sm.PHReg(table.frame[table.settings["duration"]], x, y).fit().pvalues
    elif table.settings.get("family") == "poisson":
        p_values = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit().pvalues[1:]
    elif y.nunique() == 2:
        p_values = sm.GLM(y, sm.add_constant(x), sm.families.Binomial()).fit().pvalues[1:]
    else:
        p_values = sm.OLS(y, sm.add_constant(x)).fit().pvalues[1:]
    # statsmodels' `multipletests` runs the garbage collector, which takes longer than the whole analysis.
    is_rejected = adjust_p_values_holm(np.asarray(p_values), np.ones(len(p_values), bool), len(p_values)) < ALPHA
    return float(is_rejected[x.columns.isin(table.coefficients)].mean())


def run_scenario(scenario: str, seed: int) -> RunRecord:
    """Simulate and score one table of `scenario` on one thread. The table depends on `seed` and the scenario's name."""
    start = time.process_time()
    table = SCENARIOS[scenario](np.random.default_rng([seed, *scenario.encode()]))
    scores = run_as_worker(partial(score_inference, table), seed)
    reference_power = compute_reference_power(table) if scenario in CLEAN_SCENARIOS else np.nan
    return RunRecord(scenario, seed, time.process_time() - start, *scores, reference_power)


def format_error_rates(records_by_scenario: dict[str, list[RunRecord]]) -> str:
    """Return a Markdown table with a row for each of `records_by_scenario`, and a total without `PROXY_SCENARIOS`."""
    pooled_records = [
        record
        for scenario, records in records_by_scenario.items()
        if scenario not in PROXY_SCENARIOS
        for record in records
    ]
    lines = [
        "| Scenario | Tables | Family-wise error | Power | Power of statsmodels and Holm | Coverage |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for label, records in (records_by_scenario | {"**All but the proxy scenarios**": pooled_records}).items():
        if not records:
            continue
        means = pd.DataFrame(records).drop(columns="scenario").mean()
        false_positive_count = sum(record.has_false_positive for record in records)
        cells = [
            label,
            f"{len(records):,}",
            f"{false_positive_count} ({means['has_false_positive']:.1%})",
            "" if np.isnan(means["power"]) else f"{means['power']:.0%}",
            f"{means['reference_power']:.0%}" if label in CLEAN_SCENARIOS else "",
            f"{means['is_covered']:.0%}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    """Add runs to the stored ones until every scenario has `--runs`. Print the table, even if interrupted."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the scenarios whose names match this pattern")
    parser.add_argument("--runs", type=int, default=DEFAULT_RUN_COUNT, help="the number of tables for each scenario")
    parser.add_argument("--store", type=Path, default=Path("build/calibration.jsonl"), help="the file of finished runs")
    options = parser.parse_args()

    records_by_scenario: dict[str, list[RunRecord]] = {name: [] for name in SCENARIOS if re.search(options.only, name)}
    options.store.parent.mkdir(parents=True, exist_ok=True)
    with options.store.open("a+", encoding="utf-8", buffering=1) as store:
        store.seek(0)
        for line in store:
            record = RunRecord(*json.loads(line))
            if record.scenario in records_by_scenario and record.seed < options.runs:
                records_by_scenario[record.scenario].append(record)

        try:
            # Scenarios alternate, so that an interrupted benchmark has the same number of runs for each.
            for seed in range(options.runs):
                for scenario, records in records_by_scenario.items():
                    if len(records) == seed:
                        records.append(run_scenario(scenario, seed))
                        store.write(json.dumps(records[-1]) + "\n")
        finally:
            print(format_error_rates(records_by_scenario))
            seconds = sum(record.seconds for records in records_by_scenario.values() for record in records)
            print(f"\nThe runs took {seconds / 60:.1f} CPU minutes.")


if __name__ == "__main__":
    main()
