"""Column screening, row filtering and encoding: every row and column is used, or excluded with a reason."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from assertions import raises_input_error
from shortlist import Settings
from shortlist.analysis.column_profile import profile_columns, tabulate_outcome_distribution
from shortlist.detection.resolve import prepare_design
from shortlist.io.loading import load_table
from simulate import simulate_mixed_table

ROW_COUNT = 300
RNG = np.random.default_rng(5)


def build_test_design(frame, **settings):
    """Return the design of `frame` for the target "y" and the other `settings`."""
    return prepare_design(load_table(frame), Settings(target="y", **settings))


def build_single_category_design(level_counts):
    """Return the design of a table whose only predictor, "group", has `level_counts`."""
    levels = np.repeat(list(level_counts), list(level_counts.values()))
    return build_test_design(pd.DataFrame({"group": levels, "y": np.random.default_rng(0).normal(size=len(levels))}))


@pytest.mark.parametrize(
    ("name", "values", "expected_reason"),
    [
        ("Id", np.arange(ROW_COUNT), "identifier"),
        ("n", RNG.permutation(ROW_COUNT) + 1001, "identifier"),
        ("line", np.sort(RNG.choice(2 * ROW_COUNT, ROW_COUNT, replace=False)), "identifier"),
        ("PatientID", RNG.choice(10**8, ROW_COUNT, replace=False), "identifier"),
        ("subject_id", np.maximum(np.arange(ROW_COUNT), 3), "repeat"),
        ("label", [f"C-{i}" for i in range(ROW_COUNT)], "identifier"),
        ("remark", [f"seen on visit {i} and doing well" for i in range(ROW_COUNT)], "free text"),
        ("flat", 7, "constant"),
        ("flat", np.where(np.arange(ROW_COUNT) % 2, 0.1 + 0.2, 0.3), "constant"),
        ("flat", "same", "constant"),
        ("gone", np.nan, "empty"),
        ("mostly", ["a"] * (ROW_COUNT - 1) + ["b"], "almost constant"),
        ("size_in_feet", simulate_mixed_table()["size"] * 10.76 + 3, "duplicate of 'size'"),
        ("age_again", simulate_mixed_table()["age"], "duplicate of 'age'"),
        ("region_code", simulate_mixed_table()["region"].str[0], "duplicate of 'region'"),
        ("not_member", (simulate_mixed_table()["member"] == "no") * 1, "duplicate of 'member'"),
    ],
)
def test_identifier_constant_and_duplicate_columns_are_excluded(name, values, expected_reason):
    design = build_test_design(simulate_mixed_table().assign(**{name: values}))
    assert list(design.excluded_columns) == [name]
    assert expected_reason in design.excluded_columns[name].text
    assert name not in design.variables


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", RNG.choice(200_000, ROW_COUNT, replace=False)),
        ("height", np.sort(RNG.normal(170, 9, ROW_COUNT))),
        ("year", np.arange(1700, 1700 + ROW_COUNT)),
        ("acid", RNG.integers(0, 90, ROW_COUNT)),
    ],
)
def test_measurement_columns_are_not_excluded_as_identifiers(name, values):
    assert build_test_design(simulate_mixed_table().assign(**{name: values})).excluded_columns == {}


def test_include_restores_excluded_columns():
    frame = simulate_mixed_table().assign(Id=np.arange(ROW_COUNT), size_copy=lambda table: table["size"])
    assert {"Id", "size_copy"} <= set(build_test_design(frame, include=["Id", "size_copy"]).variables)


def test_only_rows_with_missing_outcome_are_dropped_and_counted():
    frame = simulate_mixed_table()
    frame.loc[:6, "y"] = np.nan
    frame.loc[10:40, "colour"] = None
    design = build_test_design(frame)
    assert design.row_indices.tolist() == list(range(7, ROW_COUNT))
    assert "7 rows with no outcome left out." in map(str, design.notes)
    assert "colour=(blank)" in design.encoding.column_names


def test_na_label_in_text_outcome_is_missing():
    design = build_test_design(simulate_mixed_table().assign(y=["yes", "no", "NA"] * 100))
    assert len(design.row_indices) == 200
    assert design.outcome.event == "yes"


def test_singleton_levels_are_pooled_and_get_no_coefficient():
    frame = simulate_mixed_table()
    frame.loc[[3, 4], ["colour", "y"]] = [["gold", 90], ["lead", -90]]
    result = shortlist.select(frame, "y", repeats=1, rule="min")
    assert not result.coefficients.index.str.contains("gold|lead").any()
    assert "2 rare levels pooled, in 'colour'." in result.notes
    assert "colour=gold" in build_test_design(frame, pool_below=1).encoding.column_names


def test_date_is_encoded_as_linear_trend_in_days():
    days = RNG.integers(0, 900, ROW_COUNT)
    frame = simulate_mixed_table().assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), y=0.5 * days)
    assert shortlist.select(frame, "y", penalty="ols", repeats=1).coefficients["day"] == pytest.approx(0.5)


def test_integer_coded_category_predicts_like_its_text_labels():
    frame = simulate_mixed_table().assign(
        region=lambda table: table["region"].map({"north": 1, "south": 2, "east": 3, "west": 4})
    )
    actual = shortlist.select(frame, "y", categories=["region"], repeats=1).predict(frame.astype({"region": float}))
    expected = shortlist.select(simulate_mixed_table(), "y", repeats=1).predict(simulate_mixed_table())
    assert_allclose(actual, expected, atol=1e-6)


def test_scoring_handles_missing_values_label_variants_and_unseen_levels():
    result = shortlist.select(simulate_mixed_table(), "y", repeats=1)
    new_rows = pd.DataFrame({"region": ["south", " SOUTH", "south", "mars"], "age": [40, 40, None, 40], "size": 100})
    other_columns = {name: simulate_mixed_table()[name] for name in result.selected if name not in new_rows}
    scored = result.selection.model.score(new_rows.assign(**other_columns))
    assert scored.missing == {"age": 1}
    assert scored.unseen == {"region": 1}
    assert scored.predictions[1] == pytest.approx(scored.predictions[0])
    expected_imputation_effect = result.coefficients["age"] * (simulate_mixed_table()["age"].mean() - 40)
    assert scored.predictions[2] - scored.predictions[0] == pytest.approx(expected_imputation_effect)
    with raises_input_error("column_not_found", "size"):
        result.predict(new_rows.drop(columns="size"))


@pytest.mark.parametrize(
    ("level_counts", "expected_level"),
    [
        ({"a": 200, "b": 60, "c": 3, "d": 3}, "c"),  # c and d form the pooled level
        ({"a": 200, "b": 60, "c": 40, "d": 2}, "a"),  # d is merged into the most frequent level
        ({"a": 200, "b": 60}, "a"),
        ({"yes": 200, "no": 60}, "yes"),  # the reference level is not the most frequent one
    ],
)
def test_unseen_level_is_encoded_as_the_pooled_or_most_frequent_level(level_counts, expected_level):
    (term,) = build_single_category_design(level_counts).encoding.categorical_terms
    actual, expected = term.encode(pd.DataFrame({"group": ["unseen", expected_level]})).toarray()
    assert actual.tolist() == expected.tolist()


def test_unseen_level_sets_no_indicator_if_three_levels_are_unpooled():
    (term,) = build_single_category_design({"a": 200, "b": 60, "c": 40}).encoding.categorical_terms
    assert term.encode(pd.DataFrame({"group": ["unseen"]})).toarray().tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("values", "expected_event"),
    [
        ((0, 1), "1"),
        ((2, 1), "2"),
        (("No", "Yes"), "Yes"),
        ((False, True), "true"),
        (("control", "tumour"), "tumour"),
        (("rare", "usual"), "rare"),
    ],
)
def test_default_event_is_inferred_from_outcome_labels(values, expected_event):
    frame = simulate_mixed_table().assign(y=[values[i % 3 > 0] for i in range(ROW_COUNT)])
    design = build_test_design(frame)
    assert design.outcome.family.name == "binomial"
    assert design.outcome.event == expected_event


def test_event_setting_binarizes_multilevel_outcome():
    frame = simulate_mixed_table().assign(y=["low", "mid", "High"] * 100)
    assert build_test_design(frame, event="high").problem.y.tolist() == [0, 0, 1] * 100


def test_column_profile_lists_every_column_with_its_use():
    frame = simulate_mixed_table().assign(Id=np.arange(ROW_COUNT))
    design = build_test_design(frame, keep=["noise"], exclude=["colour"])
    profile = profile_columns(design)
    assert profile.index.tolist() == frame.columns.tolist()
    assert profile["use"][["size", "noise", "colour", "y"]].tolist() == [
        "candidate",
        "forced in",
        "left out by you",
        "outcome",
    ]
    assert profile.loc["age", ["missing", "mean"]].tolist() == pytest.approx([30, frame["age"].mean()])
    assert tabulate_outcome_distribution(design)["rows"].sum() == ROW_COUNT
