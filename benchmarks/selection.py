"""Support recovery of the penalties, and false positive rates of the checks, on simulated tables.

python benchmarks/selection.py [--draws 100]
"""

import argparse

import numpy as np

import shortlist
from shortlist.examples import textbook
from shortlist.solvers.penalties import PENALTIES

FIRST_SEED = 1000
TRUE_VARIABLES = [f"x{j}" for j in range(5)]
SETTINGS_BY_MODEL = {
    "The default": {},
    "Textbook Lasso": {"penalty": "lasso", "rule": "1se", "shapes": False},
    **{PENALTIES[penalty].label: {"penalty": penalty} for penalty in ("adaptive_lasso", "mcp", "scad")},
}


def print_support_recovery(seeds: range) -> None:
    """Print each model's mean number of false selections over `seeds`, and how often it selects every true variable."""
    print("| Model | Noise variables selected | All five true variables selected |\n|---|--:|--:|")
    for label, settings in SETTINGS_BY_MODEL.items():
        selections = [set(shortlist.select(textbook(seed=seed), "y", **settings).selected) for seed in seeds]
        mean_false_count = np.mean([len(selected.difference(TRUE_VARIABLES)) for selected in selections])
        recovery_rate = np.mean([selected.issuperset(TRUE_VARIABLES) for selected in selections])
        print(f"| {label} | {mean_false_count:.2f} | {recovery_rate:.0%} |", flush=True)


def print_null_rates(seeds: range) -> None:
    """Print how often, over `seeds`, linear data gets a nonlinear term, and pure noise gets an empty selection."""
    for row_count, noise_count in ((100, 50), (1000, 20), (100, 1000)):
        tables = [textbook(row_count, noise_count + len(TRUE_VARIABLES), seed) for seed in seeds]
        designs = [shortlist.select(table, "y", repeats=1).selection.design for table in tables]
        nonlinear_rate = np.mean([set(design.encoding.variable_kinds) != {"number"} for design in designs])
        noise_tables = [table.drop(columns=TRUE_VARIABLES) for table in tables]
        empty_rate = np.mean([not shortlist.select(table, "y").selected for table in noise_tables])
        print(
            f"{row_count} x {noise_count}: {nonlinear_rate:.0%} of linear tables get a spline or an interaction; "
            f"{empty_rate:.0%} of noise tables get an empty selection",
            flush=True,
        )


def print_stability_rates(seeds: range) -> None:
    """Print the power of stability selection over `seeds`, and its mean number of false solid variables."""
    solid_masks = [shortlist.select(textbook(120, 300, seed), "y").stability["verdict"] == "solid" for seed in seeds]
    power = np.mean([is_solid[TRUE_VARIABLES].mean() for is_solid in solid_masks])
    mean_false_count = np.mean([is_solid.drop(TRUE_VARIABLES).sum() for is_solid in solid_masks])
    print(
        f"\n120 x 300: {power:.1%} of true variables are solid, with {mean_false_count:.2f} false ones per table",
        flush=True,
    )


def print_null_performance(seeds: range) -> None:
    """Print the mean nested CV R² on pure noise over `seeds`, with its standard error. It should not exceed zero."""
    noise_tables = (textbook(50, 505, seed).drop(columns=TRUE_VARIABLES) for seed in seeds)
    r2_values = [shortlist.select(table, "y").performance["r2"] for table in noise_tables]
    standard_error = np.std(r2_values) / len(seeds) ** 0.5
    print(f"Pure noise, 50 x 500: the nested CV R² averages {np.mean(r2_values):.3f} ± {standard_error:.3f}")


def main() -> None:
    """Run the four experiments."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100, help="the number of simulated tables for each result")
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().draws)
    print_support_recovery(seeds)
    print_null_rates(seeds)
    print_stability_rates(seeds)
    print_null_performance(seeds)


if __name__ == "__main__":
    main()
