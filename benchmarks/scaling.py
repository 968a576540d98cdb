"""Time every family with every penalty, and every feature, at a usual size and at ten times that size.

python benchmarks/scaling.py [--parts wide tall features] [--only TEXT] [--csv FILE]

A time is that of `shortlist.select` with the other settings at their defaults, or of one operation on its result. The
reference is the logistic Lasso on the same predictors.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from workloads import draw_outcome

import shortlist
from shortlist.analysis.analysis import CHECKS
from shortlist.export.files import EXPORT_FILES, build_file_renderers
from shortlist.families import FAMILIES
from shortlist.solvers.penalties import PENALTY_CHOICES

MAX_REFERENCE_RATIO = 10
# Ten times the input may take this many times as long, which allows for sorting and for the processor's cache.
MAX_GROWTH = 15
# A shorter time is measured again, and the better one counts.
REPEAT_BELOW_SECONDS = 0.3
SHAPES_BY_PART = {
    "wide": [(200, 400), (200, 4000)],
    "tall": [(2000, 50), (20_000, 50)],
    "features": [(2000, 50), (20_000, 50)],
}
WARM_UP_SHAPES = [(200, 300), (300, 10)]
ORDINAL_LEVELS = ["poor", "fair", "good", "excellent"]
ROWS_PER_UNIT = 4


class Case(NamedTuple):
    """An outcome's `family`, the `columns` that are added to its table, and the `settings` of `select`."""

    family: str
    settings: dict[str, Any]
    columns: tuple[str, ...] = ()


SETTINGS_BY_FAMILY: dict[str, dict[str, Any]] = {
    "cox": {"duration": "days"},
    "matched": {"strata": "set"},
    "ordinal": {"order": ORDINAL_LEVELS},
    "share": {"trials": "trials"},
}
FITTING_FEATURES = {
    "max_variables": Case("binomial", {"max_variables": 3}),
    "weights": Case("binomial", {"weights": "weight"}, ("weight",)),
    "group": Case("binomial", {"group": "unit"}, ("unit",)),
    "time": Case("binomial", {"time": "date"}, ("date",)),
    "date parts": Case("binomial", {}, ("date",)),
    "where": Case("binomial", {"where": "x0 > -1"}),
    "derive": Case("binomial", {"derive": {"ratio": "x0 / (x1 ** 2 + 1)"}}),
    "words": Case("binomial", {"words": "tags"}, ("tags",)),
    "split": Case("binomial", {"split": "tags"}, ("tags",)),
    "increasing": Case("binomial", {"increasing": ["x0", "x1", "x2"], "curved": ["x0"]}),
    "ordered": Case("binomial", {"ordered": {"grade": ORDINAL_LEVELS}}, ("grade",)),
    "variable_groups": Case("binomial", {"variable_groups": {"scale": ["x0", "x1", "x2"]}}),
    "fixed_effects, continuous": Case("gaussian", {"fixed_effects": "unit"}, ("unit",)),
    "fixed_effects, binary": Case("binomial", {"fixed_effects": "centre"}, ("centre",)),
    "entry": Case("cox", {"entry": "entry"}, ("entry",)),
    "strata": Case("cox", {"strata": "centre"}, ("centre",)),
    "competing": Case("cox", {"event": 1, "competing": [2]}),
}
# Each is timed on a binary outcome's result, after the checks that are listed before it.
RESULT_FEATURES: dict[str, Callable[[shortlist.Result, pd.DataFrame], object]] = {
    **{f"check: {name}": lambda result, table, name=name: result.part(name) for name in CHECKS},
    "predict": lambda result, table: result.predict(table),
    "explain": lambda result, table: result.explain(table),
    "evaluate": lambda result, table: result.evaluate(table),
    "evaluate by subgroup": lambda result, table: result.evaluate(table, by="centre"),
    "evaluate against a score": lambda result, table: result.evaluate(table, compare_with="x0"),
    **{
        f"export: {name}": lambda result, table, name=name: build_file_renderers(result.analysis)[name]()
        for name in EXPORT_FILES
    },
}


def simulate_outcome(x: np.ndarray, family: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return an outcome "y" of `family` that depends on five columns of `x`, with the other columns that it needs."""
    if family == "cox":
        times, statuses = draw_outcome(x, family, 5, rng).T
        return {"y": statuses.astype(int), "days": np.ceil(365 * times)}
    if family == "multinomial":
        return {"y": np.array(list("ABCD"))[draw_outcome(x, family, 5, rng).astype(int)]}
    if family not in SETTINGS_BY_FAMILY:
        return {"y": draw_outcome(x, family, 5, rng)}
    latent = draw_outcome(x, "gaussian", 5, rng)
    if family == "ordinal":
        return {"y": np.array(ORDINAL_LEVELS)[np.digitize(latent, [-1.5, 0, 1.5])]}
    if family == "share":
        return {"y": rng.binomial(10, 1 / (1 + np.exp(-latent / 2))), "trials": np.full(len(x), 10)}
    latent_by_set = latent.reshape(-1, ROWS_PER_UNIT)
    is_case = latent_by_set == latent_by_set.max(axis=1, keepdims=True)
    return {"y": is_case.ravel().astype(int), "set": np.arange(len(x)) // ROWS_PER_UNIT}


def simulate_table(shape: tuple[int, int], case: Case) -> pd.DataFrame:
    """Return normal predictors of `shape`, which are the same for every case, with the other columns of `case`."""
    row_count = shape[0]
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape) + 0.5 * rng.standard_normal((row_count, 1))
    table = pd.DataFrame(x).add_prefix("x").assign(**simulate_outcome(x, case.family, rng))
    if "competing" in case.settings:
        table["y"] *= rng.integers(1, 3, row_count)
    tags = np.char.add("tag", rng.integers(0, 20, (row_count, 2)).astype(str))
    build_column_by_name: dict[str, Callable[[], Any]] = {
        "weight": lambda: rng.uniform(0.5, 2, row_count),
        "unit": lambda: np.char.add("u", (np.arange(row_count) // ROWS_PER_UNIT).astype(str)),
        "centre": lambda: np.char.add("c", rng.integers(0, 20, row_count).astype(str)),
        "date": lambda: pd.date_range("1970-01-01", periods=row_count),
        "tags": lambda: list(map(";".join, tags)),
        "grade": lambda: rng.choice(ORDINAL_LEVELS, row_count),
        "entry": lambda: table["days"] * rng.uniform(0, 0.5, row_count),
    }
    return table.assign(**{name: build_column_by_name[name]() for name in case.columns})


def run_case(table: pd.DataFrame, case: Case) -> shortlist.Result:
    """Run `select` on `table` with the family and settings of `case`."""
    return shortlist.select(table, "y", family=case.family, **SETTINGS_BY_FAMILY.get(case.family, {}), **case.settings)


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the elapsed time of one call of `function`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_case(shape: tuple[int, int], case: Case) -> float:
    """Return the time to fit `case` on a table of `shape`, or NaN if `select` refuses it."""
    fit = partial(run_case, simulate_table(shape, case), case)
    try:
        seconds = measure_seconds(fit)
    except shortlist.InputError as error:
        print(f"Refused ({error.code}): {case} at {shape}")
        return np.nan
    return min(seconds, measure_seconds(fit)) if seconds < REPEAT_BELOW_SECONDS else seconds


def time_part(part: str, shape: tuple[int, int], only: str) -> Iterator[tuple[str, float]]:
    """Yield the label and the time at `shape` of each item of `part` whose label contains `only`."""
    cases = FITTING_FEATURES
    if part != "features":
        penalties = [name for name in PENALTY_CHOICES if part == "tall" or name != "ols"]
        cases = {f"{family} {name}": Case(family, {"penalty": name}) for family in FAMILIES for name in penalties}
    yield from ((label, time_case(shape, case)) for label, case in cases.items() if only in label)
    if part == "features" and any(only in label for label in RESULT_FEATURES):
        case = Case("binomial", {}, ("centre",))
        table = simulate_table(shape, case)
        result = run_case(table, case)
        for label, operation in RESULT_FEATURES.items():
            yield label, measure_seconds(partial(operation, result, table))


def measure_part(part: str, only: str) -> pd.DataFrame:
    """Return the times of the items of `part` at both sizes, their ratios to the reference's, and their growth."""
    reference = Case("binomial", {"penalty": "lasso"})
    columns = {}
    for size, shape in zip(["usual", "large"], SHAPES_BY_PART[part], strict=True):
        reference_seconds = np.median([time_case(shape, reference) for _ in range(3)])
        columns[f"{size}_seconds"] = pd.Series(dict(time_part(part, shape, only)))
        columns[f"{size}_ratio"] = columns[f"{size}_seconds"] / reference_seconds
    return pd.DataFrame(columns).assign(growth=columns["large_seconds"] / columns["usual_seconds"])


def print_part(part: str, times: pd.DataFrame) -> None:
    """Print the `times` of `part` from `measure_part`, and then the items that exceed a limit."""
    print(f"\n{part}: {SHAPES_BY_PART[part]}")
    if part == "features":
        print(times.round(2).to_string())
    else:
        by_pair = times["large_seconds"].rename(lambda label: tuple(label.split()))
        print(by_pair.set_axis(pd.MultiIndex.from_tuples(by_pair.index)).unstack(sort=False).round(2).to_string())
    is_slow = (times[["usual_ratio", "large_ratio"]].max(axis=1) > MAX_REFERENCE_RATIO) | (times["growth"] > MAX_GROWTH)
    print(f"Over {MAX_REFERENCE_RATIO} times the reference, or a growth of {MAX_GROWTH}: {is_slow.sum()}")
    if is_slow.any():
        print(times[is_slow].round(2).to_string(), flush=True)


def main() -> None:
    """Warm up each family, and then time and print each part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=SHAPES_BY_PART, default=list(SHAPES_BY_PART))
    parser.add_argument("--only", default="", help="time only the items whose label contains this text")
    parser.add_argument("--csv", help="a file for every time")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # unseen levels, and fits at the smallest λ that do not converge
    for family in FAMILIES:
        for shape in WARM_UP_SHAPES:
            case = Case(family, {"repeats": 1})
            run_case(simulate_table(shape, case), case)

    times_by_part = {}
    for part in options.parts:
        times_by_part[part] = measure_part(part, options.only)
        print_part(part, times_by_part[part])
    if options.csv:
        pd.concat(times_by_part).to_csv(options.csv)


if __name__ == "__main__":
    main()
