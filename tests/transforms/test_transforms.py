"""Each column transform against a direct computation, and the rules that detect them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from assertions import raises_input_error
from shortlist.detection.column_transforms import transform_table
from shortlist.io.loading import load_table
from shortlist.settings import Settings
from shortlist.transforms import (
    TRANSFORM_TYPES,
    CountNormalization,
    NumberPairSplit,
    OneHotMerge,
    OptionListSplit,
    TransformSequence,
    parse_transforms,
)
from shortlist.transforms.column_ranges import expand_column_ranges
from shortlist.transforms.count_normalization import find_count_columns
from shortlist.transforms.one_hot import NO_INDICATOR_LEVEL
from shortlist.transforms.suggestions import suggest_transforms
from transforms.tables import make_counts, make_option_lists

STORED_TRANSFORMS = [
    {"kind": "one_hot", "name": "a", "indicators": ["a_x", "a_y"], "levels": ["x", "y"]},
    {"kind": "number_pair", "source": "b", "outputs": ["b (first)", "b (second)"]},
    {"kind": "option_list", "source": "c", "separator": ";", "options": ["x", "y"], "other_options": ["z"]},
    {
        "kind": "count_normalization",
        "columns": ["d"],
        "method": "total count",
        "reference_columns": ["d", "e"],
        "reference_means": [1.0, 2.0],
    },
    {
        "kind": "derived_column",
        "name": "f",
        "expression": "g + 1",
        "source_types": {"g": "number"},
        "missing_codes": {"g": [-999.0]},
    },
    {"kind": "row_filter", "expression": "h = 'x'", "source_types": {"h": "category"}, "missing_codes": {}},
    {"kind": "date_parts", "source": "i", "parts": ["weekday", "hour"]},
]
REGIONS = pd.Series(np.tile(["north", "east", "south"], 10), name="region")


def transform_frame(source, **settings):
    return transform_table(load_table(source), Settings(target="y").replace(**settings)).frame


def test_every_transform_round_trips_with_literal_keys():
    assert [step["kind"] for step in STORED_TRANSFORMS] == list(TRANSFORM_TYPES)
    assert json.dumps(parse_transforms(STORED_TRANSFORMS).to_json()) == json.dumps(STORED_TRANSFORMS)


def test_sequence_traces_outputs_through_earlier_steps():
    split = OptionListSplit("modes", ";", ("bus", "car", "tram"))
    merge = OneHotMerge("mode", ("modes: bus", "modes: car"), ("bus", "car"))
    sequence = TransformSequence((NumberPairSplit("size", ("width", "height")), split, merge))
    assert sequence.get_source_types({"mode": "category", "age": "number"}) == {"age": "number", "modes": "category"}
    frame = sequence.select_outputs(["mode"]).apply(pd.DataFrame({"modes": ["car;tram", "bus"]}))
    assert frame.columns.tolist() == ["modes", "modes: bus", "modes: car", "mode"]
    assert frame["mode"].tolist() == ["car", "bus"]


@pytest.mark.parametrize("dtype", [int, bool])
@pytest.mark.parametrize("is_csv", [False, True])
def test_one_hot_set_becomes_its_category(dtype, is_csv):
    frame = pd.get_dummies(REGIONS.to_frame(), dtype=dtype).assign(y=1.5)
    frame.insert(0, "smoker", np.arange(30) % 2)
    actual = transform_frame(frame.to_csv(index=False).encode() if is_csv else frame)
    assert actual.columns.tolist() == ["smoker", "region", "y"]
    assert actual["region"].tolist() == REGIONS.tolist()


def test_adjacent_one_hot_sets_without_a_prefix_are_named_by_their_ranges():
    sizes = pd.Series(np.repeat(["big", "mid", "small"], 10))
    actual = transform_frame(pd.concat([pd.get_dummies(REGIONS), pd.get_dummies(sizes)], axis=1))
    assert actual.to_dict("list") == {"east..south": REGIONS.tolist(), "big..small": sizes.tolist()}


@pytest.mark.parametrize(
    "settings",
    [{"target": "region_east"}, {"keep": ["region_east"]}, {"undo": "one_hot:region"}, {"undo": "all"}],
    ids=str,
)
def test_indicators_stay_separate_if_named_or_undone(settings):
    assert "region" not in transform_frame(pd.get_dummies(REGIONS.to_frame()), **settings)


def test_incomplete_or_overlapping_indicators_stay_separate():
    indicators = pd.get_dummies(REGIONS, dtype=int)
    for first_row in ([0, 0, 0], [1, 1, 0]):
        indicators.iloc[0] = first_row
        assert transform_frame(indicators).shape[1] == 3


def test_new_one_hot_rows_are_missing_unseen_or_rejected():
    merge = OneHotMerge("c", ("a", "b"), ("a", "b"))
    category = merge.compute_outputs(pd.DataFrame({"a": [np.nan, 0, np.nan], "b": [1, 0, 0]}))["c"]
    assert category.tolist() == ["b", NO_INDICATOR_LEVEL, np.nan]
    with raises_input_error("invalid_one_hot_row", "row 2"):
        merge.compute_outputs(pd.DataFrame({"a": [0, 1], "b": [1, 1]}))


def test_number_pair_is_split():
    frame = pd.DataFrame({"bp": ["120/80", "135 / 90 mmHg", "１１０／７０", None, "NA"], "size": ["2x3,5"] * 5})
    actual = transform_frame(frame, split=["bp", "size"])
    assert actual.columns.tolist() == ["bp (systolic)", "bp (diastolic)", "size (first)", "size (second)"]
    assert_allclose(actual.iloc[:, :2], [[120, 80], [135, 90], [110, 70], [np.nan] * 2, [np.nan] * 2])
    assert_allclose(actual.iloc[0, 2:], [2, 3.5])


def test_option_list_is_split_into_indicators():
    frame = pd.DataFrame({"m": ["Bus, Car (own, shared)", "bus", None, "Bus，Tram"]})
    expected = {"m: Bus": [1, 1, np.nan, 1], "m: Car (own, shared)": [1, 0, np.nan, 0], "m: Tram": [0, 0, np.nan, 1]}
    pd.testing.assert_frame_equal(transform_frame(frame, split="m"), pd.DataFrame(expected), check_like=True)


@pytest.mark.parametrize(
    ("columns", "settings", "code", "fragment"),
    [
        ({"a": ["120/80", "130/85", "high"]}, {"split": "a"}, "invalid_number_pair", "'high'"),
        ({"a": [1, 2]}, {"split": "a"}, "column_not_splittable", "'a'"),
        ({"a": ["x;y"], "a: x": [1]}, {"split": "a"}, "duplicate_output_column", "'a: x'"),
        ({"a": [1, 2]}, {"split": "b"}, "column_not_found", "'b'"),
        ({"a": [1, 2], "b": [1, -2]}, {"normalize": "a..b"}, "invalid_count", "'b'"),
        ({"a": [1, 2]}, {"normalize": "a"}, "too_few_count_columns", "`normalize`"),
    ],
)
def test_invalid_request_is_rejected(columns, settings, code, fragment):
    with raises_input_error(code, fragment):
        transform_frame(pd.DataFrame(columns), **settings)


def test_only_pairs_and_freely_combined_options_are_suggested():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "modes": make_option_lists(rng, 100),
            "bp": [f"{high}/{high - 40}" for high in rng.integers(100, 160, 100)],
            "location": [f"City{city}, State{state}" for city, state in rng.integers(0, 5, (100, 2))],
            "day": [f"{month}/{2 * month}" for month in rng.integers(1, 13, 100)],
            "vision": rng.choice(["20/20", "20/40"], 100),
        }
    )
    hints = suggest_transforms(load_table(frame), Settings(target="y"))
    assert [hint.change for hint in hints] == [{"split": ("modes",)}, {"split": ("bp",)}]


def test_range_may_have_the_separator_in_a_name():
    columns = pd.Index(["id", "a..1", "b", "c.", "d"])
    assert expand_column_ranges(["d", "a..1..b"], columns) == ["a..1", "b", "d"]


def test_size_factors_are_medians_of_ratios_to_the_geometric_means():
    counts = make_counts(np.random.default_rng(0), np.linspace(0.5, 2, 12))
    positive = counts.loc[:, (counts > 0).all()].iloc[:, :41]  # an odd count, so that no median is interpolated
    size_factors = (positive / stats.gmean(positive)).median(axis=1)
    normalization = CountNormalization.from_frame(positive, positive.columns.tolist())
    assert_allclose(normalization.compute_outputs(positive), np.log2(1 + positive.div(size_factors, axis=0)))


def test_sparse_counts_are_scaled_by_their_observed_total():
    counts = pd.DataFrame({"a": [0, 4], "b": [2, 0], "c": [2, 8]})
    normalization = CountNormalization.from_frame(counts, ["a", "b", "c"])
    new_rows = pd.DataFrame({"a": [0, 4, 0], "b": [2, 2, 0], "c": [2, np.nan, 0]})
    assert_allclose(normalization.compute_size_factors(new_rows), [4 / 8, 6 / 3, np.nan])


def test_count_columns_exclude_adjacent_covariates():
    rng = np.random.default_rng(0)
    counts = make_counts(rng, rng.uniform(0.5, 2, 60))
    frame = pd.concat([pd.DataFrame({"age": rng.integers(20, 80, 60)}), counts], axis=1).assign(stage=[1, 2, 3] * 20)
    assert find_count_columns(frame, ["gene30"]) == counts.columns.tolist()


def test_ratings_pixels_and_equal_depths_are_not_raw_counts():
    rng = np.random.default_rng(0)
    counts = make_counts(rng, rng.uniform(0.5, 2, 60))
    for frame in (counts // 50 % 5, counts.clip(upper=255), make_counts(rng, np.ones(60)), counts + 0.5):
        assert find_count_columns(frame, []) == []
