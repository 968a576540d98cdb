"""Held-out coverage of the 90% prediction intervals, on the real tables with a continuous outcome.

python benchmarks/intervals.py [--tables fresh] [--only ames,Auto] [--seeds 0 1]
"""

import argparse

import pandas as pd
from real_tables import add_split_arguments, generate_splits

import shortlist


def main() -> None:
    """Print the coverage on each table, and over all test rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_split_arguments(parser)
    options = parser.parse_args()

    records = []
    for split in generate_splits(options.tables, options.seeds, options.only):
        if split.train[split.outcome].nunique() > 2:
            evaluation = shortlist.select(split.train, split.outcome).evaluate(split.test)
            metrics = {name: evaluation[name] for name in ("rows", "coverage", "coverage_se")}
            records.append({"table": split.name, **metrics})
    runs = pd.DataFrame(records)
    total_rows = runs["rows"].sum()
    print(runs.groupby("table", sort=False).mean().round(3).to_string())
    print(f"\nOf all {total_rows:,.0f} rows: {runs['coverage'] @ runs['rows'] / total_rows:.1%}")


if __name__ == "__main__":
    main()
