"""A small survival table, and quick fits of it, for the tests of one case and of the calculator."""

import numpy as np
import pandas as pd

from export.fixtures import select_quickly
from shortlist.persistence.model_file import serialize_model


def build_survival_table():
    """Return 200 rows in which `age` and `stage` determine the time in `days` until `died`. No times are tied."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(30, 86, 200), "stage": rng.choice(["I", "II", "III"], 200)})
    event_times = rng.exponential(1500 * np.exp((60 - table["age"]) / 25 - 0.7 * (table["stage"] == "III")))
    censoring_times = rng.uniform(200, 2500, 200)
    return table.assign(
        days=np.minimum(event_times, censoring_times).round(3), died=1 * (event_times < censoring_times)
    )


def fit_saved_model(table, target, **settings):
    """Return the model.json of a fit of `target` in `table`. Unless `settings` differ, `age` and `stage` are linear."""
    result = select_quickly(table, target, **{"keep": ["age", "stage"], "shapes": False, "penalty": "ridge"} | settings)
    return serialize_model(result.analysis)
