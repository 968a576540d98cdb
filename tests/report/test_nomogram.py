"""The displayed equation and nomogram tables reproduce `Result.predict`."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from shortlist.report.blocks import ReportTable
from shortlist.report.check_results import CheckResults
from shortlist.report.nomogram import build_equation_section, build_points_section
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays, simulate_mixed_table

# The outcome has a quadratic effect of size, a missing indicator for age, and a dose × member interaction.
FRAME = simulate_mixed_table(500).drop(columns=["noise", "colour"])
FRAME["y"] += 0.004 * (FRAME["size"] - 100) ** 2 + 3 * FRAME["age"].isna() + 30
FRAME["dose"] = np.random.default_rng(1).uniform(-5, 5, 500)
FRAME["y"] += FRAME["dose"] * np.where(FRAME["member"] == "yes", 1, 0.2)
CASES = {
    "continuous": (FRAME, {}),
    "log": (FRAME, {"log_outcome": True}),
    "binary": (FRAME.assign(y=FRAME["y"] + simulate_mixed_table(500, 3)["noise"] * 2 > 34), {}),
}


@pytest.fixture(scope="module", params=CASES)
def result(request):
    """A selection with a spline in size and exactly one interaction, for each of `CASES`."""
    frame, choices = CASES[request.param]
    interaction = ("dose", "member")
    other_interactions = set(combinations(sorted(frame.columns.drop("y")), 2)) - {interaction}
    terms = {"curved": ["size"], "pairs": [interaction], "no_pairs": other_interactions}
    return shortlist.select(frame, "y", folds=3, repeats=1, keep=["size", "age", "region"], **terms, **choices)


def translate_to_python(equation_text):
    """Convert the indicators and operators of `equation_text` to a Python expression."""
    source = re.sub(r"\[(\w+) = (\w+)\]", r"(\1 == '\2')", equation_text)
    source = re.sub(r"\[(\w+) is missing\]", r"is_missing['\1']", source)
    return source.translate(str.maketrans({"×": "*", "−": "-", "³": "**3"}))


def interpolate_points(points_by_label, values):
    """Return the points for each of `values`: by lookup for a categorical variable, or else by interpolation."""
    if values.dtype.kind != "f":
        return values.map(points_by_label).to_numpy(float)
    numeric_points = points_by_label.drop("missing", errors="ignore")
    return np.interp(values, numeric_points.index.astype(float), numeric_points.astype(float))


def fit_simulated_family(family):
    """Return a simulated table with an outcome of `family`, and its selection result."""
    x, y = simulate_arrays(200, 5, family)
    frame = build_frame(x, y[:, 1]).assign(time=y[:, 0]) if family == "cox" else build_frame(x, y)
    choices = {"duration": "time"} if family == "cox" else {}
    return frame, shortlist.select(frame, "y", family=family, folds=3, repeats=1, **choices, **TEXTBOOK_SETTINGS)


@pytest.mark.slow
def test_displayed_equation_reproduces_predictions(result):
    heading, table, notes = build_equation_section(CheckResults(result.analysis)).blocks
    imputed_age = float(re.search(r"age as ([\d.]+\d)", " ".join(notes.items))[1])
    factor_definitions = [translate_to_python(note) for note in notes.items if re.match("[A-Z] = ", note)]
    rows = FRAME.head(60)
    assert rows["age"].isna().any()

    def evaluate_equation(row):
        age = np.nan_to_num(row["age"], nan=imputed_age)
        namespace = row.to_dict() | {"age": age, "is_missing": row.isna(), "exp": np.exp}
        exec("\n".join(factor_definitions), namespace)
        namespace["score"] = eval(translate_to_python(" ".join(table.frame["score 0"])), namespace)
        return eval(translate_to_python(heading.text.rpartition(" = ")[2]), namespace)

    assert_allclose(rows.apply(evaluate_equation, axis=1), result.predict(rows), rtol=2e-3)


def test_sum_of_displayed_points_approximates_predictions(result):
    blocks = build_points_section(CheckResults(result.analysis)).blocks
    # The unpacking also asserts that there is exactly one interaction table.
    main_effect_table, interaction_table, totals_table = (block for block in blocks if isinstance(block, ReportTable))
    rows = FRAME.dropna().query("70 < size < 130 and 25 < age < 55 and -4.5 < dose < 4.5")

    total_points = 0
    for name, text in main_effect_table.frame.itertuples(index=False):
        points_by_label = pd.Series(dict(entry.split(" → ") for entry in text.split(";  ")))
        total_points += interpolate_points(points_by_label, rows[name])
    grid = interaction_table.frame.rename(columns=interaction_table.titles).set_index("dose")
    for level in ("yes", "no"):
        total_points += (rows["member"] == level) * interpolate_points(grid[f"member {level}"], rows["dose"])

    is_in_range = total_points.between(*totals_table.frame["total"].iloc[[0, -1]])
    assert is_in_range.mean() > 0.95
    expected = result.predict(rows)
    actual = np.interp(total_points, *totals_table.frame.to_numpy().T)
    assert_allclose(actual[is_in_range], expected[is_in_range], atol=0.04 * np.ptp(expected))


def test_points_are_exact_at_tick_values(result):
    nomogram = result.part("points")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(axis.values[name], 40) for axis in nomogram.axes for name in axis.values})
    total_points = sum(rows.merge(axis.values.assign(points=axis.points), "left")["points"] for axis in nomogram.axes)
    assert max(axis.points.max() for axis in nomogram.axes) == pytest.approx(100)
    actual = result.selection.model.to_outcome_scale(nomogram.compute_linear_predictor(total_points.to_numpy()))
    assert_allclose(actual, result.predict(rows))


@pytest.mark.slow
def test_multinomial_equation_has_one_score_per_class():
    frame, result = fit_simulated_family("multinomial")
    scores = build_equation_section(CheckResults(result.analysis)).blocks[1].frame.drop(columns="variable")
    odds = np.exp([frame.eval(translate_to_python(" ".join(scores[field]))) for field in scores])
    assert_allclose((odds / odds.sum(axis=0)).T, result.predict(frame), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["cox", "ordinal"])
def test_total_points_table_approximates_event_or_class_probabilities(family):
    frame, result = fit_simulated_family(family)
    totals_table = build_points_section(CheckResults(result.analysis)).blocks[-1]
    total_points = sum(
        np.interp(frame[axis.name], axis.values[axis.name], axis.points, left=np.nan, right=np.nan)
        for axis in result.part("points").axes
    )
    totals, *probability_columns = totals_table.frame.to_numpy().T
    actual = np.column_stack(
        [np.interp(total_points, totals, column, left=np.nan, right=np.nan) for column in probability_columns]
    )
    if family == "cox":
        horizons = [float(totals_table.titles[field].split()[-1]) for field in totals_table.frame.columns[1:]]
        expected = np.column_stack([result.predict(frame, horizon=horizon) for horizon in horizons])
    else:  # the table has the probability of each level or a higher one
        expected = 1 - result.predict(frame).to_numpy().cumsum(axis=1)[:, :-1]
    assert np.isfinite(actual).mean() > 0.8
    assert np.nanmax(np.abs(actual - expected)) < 0.03
