"""Time `explain` and scored files with reasons: python benchmarks/explain.py [ROW_COUNT ...]"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import shortlist
from shortlist.export.predictions import render_predictions_csv
from shortlist.model.model import Model

NUMBER_COUNT = 10
TRAINING_ROWS = 2000


def simulate_table(row_count: int) -> pd.DataFrame:
    """Return `row_count` rows of an identifier, `NUMBER_COUNT` numbers, a category and an outcome `y`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, NUMBER_COUNT)).round(3)).add_prefix("x")
    region_codes = rng.integers(5, size=row_count)
    y = table.sum(axis=1) + 2 * table["x0"] ** 2 + region_codes + rng.normal(size=row_count)
    identifiers = pd.Series(np.arange(row_count)).astype("str").str.zfill(9)
    return table.assign(id=identifiers, region=pd.Categorical.from_codes(region_codes, list("abcde")), y=y)


def print_timings(model: Model, row_count: int) -> None:
    """Print the processor seconds that each way of scoring takes for `row_count` rows with `model`."""
    table = simulate_table(row_count)
    scored = model.score(table)
    tasks: dict[str, Callable[[], object]] = {
        "predict": lambda: model.predict(table),
        "explain": lambda: model.explain(table),
        "CSV with the identifier": lambda: render_predictions_csv(scored),
        "CSV with 3 reasons too": lambda: render_predictions_csv(scored, reason_count=3),
    }
    for name, run_task in tasks.items():
        start = time.process_time()
        run_task()
        print(f"{row_count:>9,} rows  {name:<24}{time.process_time() - start:6.2f} s")


if __name__ == "__main__":
    result = shortlist.select(simulate_table(TRAINING_ROWS), "y", penalty="lasso", folds=3, repeats=1)
    for argument in sys.argv[1:] or ["100000", "1000000"]:
        print_timings(result.selection.model, int(argument))
