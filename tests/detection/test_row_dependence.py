"""Subjects, duplicate rows and time series are detected by default, and ordinary columns give no false positives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shortlist
from shortlist import Settings
from shortlist.detection.resolve import prepare_design
from shortlist.io.loading import load_table
from simulate import TEXTBOOK_SETTINGS, simulate_mixed_table

# The subject index of each row.
CONTIGUOUS_SUBJECTS = np.arange(240) // 6
SHUFFLED_SUBJECTS = np.random.default_rng(1).permutation(CONTIGUOUS_SUBJECTS)
PARTLY_REPEATED_SUBJECTS = np.append(np.arange(320), np.random.default_rng(1).choice(320, 80, replace=False))


def build_test_design(frame, **settings):
    """Return the design of `frame` for the target "y" and the other `settings`."""
    return prepare_design(load_table(frame), Settings(target="y").replace(**settings))


def get_repair_kinds(design):
    return [repair.kind for repair in design.resolution.repairs]


def simulate_repeated_measures(subjects, covariate_count=2, seed=0):
    """Return a row for each index in `subjects`, with a random intercept and null subject-level covariates."""
    rng = np.random.default_rng(seed)
    subject_count = subjects.max() + 1
    frame = pd.DataFrame(rng.normal(size=(subject_count, covariate_count))[subjects]).add_prefix("trait")
    frame["dose"], frame["noise"] = rng.normal(size=(2, len(subjects)))
    random_intercepts = 2 * rng.normal(size=subject_count)
    return frame.assign(y=frame["dose"] + random_intercepts[subjects] + rng.normal(size=len(subjects)))


def simulate_random_walks(seed, row_count=120):
    """Return five independent random walks, of which the last is the target."""
    steps = np.random.default_rng(seed).normal(size=(row_count, 5))
    return pd.DataFrame(steps.cumsum(axis=0), columns=[*"abcdy"])


@pytest.mark.parametrize(
    ("name", "subjects", "format_label", "covariate_count"),
    [
        ("patid", CONTIGUOUS_SUBJECTS, lambda i: 1001 + i, 2),
        ("PTID", SHUFFLED_SUBJECTS, lambda i: f"{i * 37 % 101:03}_S_{i}", 0),
        ("Pig", CONTIGUOUS_SUBJECTS, lambda i: 4601 + i, 0),
        ("V1", SHUFFLED_SUBJECTS, lambda i: i, 2),
        ("hash", SHUFFLED_SUBJECTS, lambda i: f"{i * 2654435761 % 2**32:x}", 3),
        ("who", PARTLY_REPEATED_SUBJECTS, lambda i: f"K{i}", 0),
        ("n", PARTLY_REPEATED_SUBJECTS, lambda i: 500 + i, 0),
        ("V1", np.random.default_rng(2).permutation(60_000) // 3, lambda i: i, 2),
    ],
)
def test_subject_identifier_is_detected_as_group_column(name, subjects, format_label, covariate_count):
    frame = simulate_repeated_measures(subjects, covariate_count)
    design = build_test_design(frame.assign(**{name: [format_label(i) for i in subjects]}))
    assert design.settings.group == name
    assert get_repair_kinds(design) == ["subjects"]
    assert_array_equal(design.structure.groups, pd.factorize(subjects)[0])
    assert name not in design.variables


@pytest.mark.parametrize("settings", [{}, {"group": "patient"}])
def test_row_with_missing_identifier_is_singleton_group(settings):
    identifiers = np.where(np.arange(240) % 100 == 3, np.nan, CONTIGUOUS_SUBJECTS)
    frame = simulate_repeated_measures(CONTIGUOUS_SUBJECTS).assign(patient=identifiers)
    group_sizes = np.bincount(build_test_design(frame, **settings).structure.groups)
    assert len(group_sizes) == 43
    assert (group_sizes == 1).sum() == 3


def test_excluded_identifier_is_still_detected_as_group_column():
    frame = simulate_repeated_measures(CONTIGUOUS_SUBJECTS).assign(patid=CONTIGUOUS_SUBJECTS)
    assert build_test_design(frame, exclude="patid").settings.group == "patid"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("name", ["neighbourhood", "region_id", "quartier", "rooms", "school"])
def test_category_or_measurement_is_not_detected_as_group_column(name, is_sorted, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 30, 600)
    if is_sorted:
        codes = np.sort(codes)
    is_measurement = name in ("rooms", "school")
    frame = simulate_mixed_table(600, seed)
    frame["y"] += np.sqrt(codes) * 4 if is_measurement else 4 * rng.normal(size=30)[codes]
    if is_measurement or name == "region_id":
        frame[name] = codes
    else:
        frame[name] = [chr(65 + code % 26) * (2 + code // 26) + "ton" for code in codes]

    design = build_test_design(frame)

    assert design.structure.groups is None
    assert design.structure.times is None
    expected_kind = "number" if is_measurement else "category"
    assert design.encoding.variable_kinds[design.variables.index(name)] == expected_kind


def test_growth_curves_are_grouped_although_time_explains_most_of_the_outcome():
    rng = np.random.default_rng(0)
    animals, weeks = np.divmod(np.arange(480), 12)
    y = 3 * weeks + rng.normal(size=40)[animals] + rng.normal(size=480)
    assert build_test_design(pd.DataFrame({"v1": animals, "v2": weeks, "y": y})).settings.group == "v1"


def test_few_large_districts_with_coordinates_remain_a_category():
    rng = np.random.default_rng(0)
    districts = rng.integers(0, 20, 1000)
    frame = simulate_repeated_measures(districts).assign(v1=[chr(65 + district) for district in districts])
    design = build_test_design(frame)
    assert "v1" in design.variables
    assert [hint.change for hint in design.resolution.hints] == [{"group": "v1"}]


def test_duplicate_rows_are_grouped_despite_distinct_row_numbers():
    source_rows = np.append(np.arange(300), np.tile(np.arange(20), 3))
    design = build_test_design(simulate_mixed_table().iloc[source_rows].assign(id=np.arange(360)))
    assert get_repair_kinds(design) == ["copies"]
    assert_array_equal(design.structure.groups, source_rows)


@pytest.mark.parametrize(("column_count", "common_factor_std"), [(3, 0), (12, 0), (9, 3)])
def test_chance_matches_are_not_detected_as_duplicates(column_count, common_factor_std):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(2000, column_count)) + common_factor_std * rng.normal(size=(2000, 1))).round().clip(0, 4)
    frame = pd.DataFrame(x).assign(y=x[:, 0] + rng.normal(size=2000) > 1)
    assert frame.duplicated().mean() > 0.02
    assert get_repair_kinds(build_test_design(frame)) == []


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_random_walks_are_ordered_by_time_column(seed):
    frame = simulate_random_walks(seed).assign(year=1900 + np.arange(120)).sample(frac=1, random_state=0)
    design = build_test_design(frame)
    assert design.settings.time == "year"
    assert get_repair_kinds(design) == ["series"]


@pytest.mark.parametrize("seed", range(5))
def test_random_walks_without_time_column_use_row_order(seed):
    assert_array_equal(build_test_design(simulate_random_walks(seed)).structure.times, np.arange(120))


@pytest.mark.parametrize("sort_columns", ["y", "size", ["region", "y"]])
def test_sorted_table_is_not_detected_as_time_series(sort_columns):
    assert get_repair_kinds(build_test_design(simulate_mixed_table().sort_values(sort_columns))) == []


def test_quarters_written_as_text_are_a_time_column():
    frame = simulate_random_walks(0).assign(v1=pd.period_range("1990Q1", periods=120, freq="Q").astype(str))
    data = frame.sample(frac=1, random_state=0).to_csv(index=False).encode()
    assert build_test_design(data).settings.time == "v1"
    assert build_test_design(data, time="v1").structure.times.max() == 119


def test_independent_rows_with_dates_are_not_detected_as_time_series():
    frame = simulate_mixed_table().assign(day=pd.date_range("2024-01-01", periods=300))
    assert "series" not in get_repair_kinds(build_test_design(frame))


def test_table_sorted_by_site_is_not_detected_as_time_series():
    rng = np.random.default_rng(0)
    sites = np.arange(400) // 50
    frame = pd.DataFrame(4 * rng.normal(size=(8, 4))[sites] + rng.normal(size=(400, 4)), columns=[*"abcy"])
    assert get_repair_kinds(build_test_design(frame)) == []


def simulate_seasonal_trends(row_count=120):
    """Return four quarterly series with trends and seasons, but with independent noise and no time column."""
    rng = np.random.default_rng(0)
    quarters = np.arange(row_count)
    values = quarters[:, None] / 20 + rng.normal(size=(4, 4))[quarters % 4] + 0.5 * rng.normal(size=(row_count, 4))
    return pd.DataFrame(values, columns=[*"abcy"])


def test_trending_columns_without_time_column_raise_a_question_that_orders_the_rows():
    frame = simulate_seasonal_trends()
    design = build_test_design(frame)
    (hint,) = design.resolution.hints
    assert design.structure.times is None
    assert hint.change == {"time": "(row order)"}
    assert_array_equal(build_test_design(frame, **hint.change).structure.times, np.arange(120))
    assert not build_test_design(frame.sample(frac=1, random_state=0)).resolution.hints


@pytest.mark.slow
def test_row_order_as_time_equals_a_column_of_row_numbers():
    frame = simulate_seasonal_trends()
    result = shortlist.select(frame, "y", time="(row order)", **TEXTBOOK_SETTINGS)
    expected = shortlist.select(frame.assign(t=np.arange(120)), "y", time="t", **TEXTBOOK_SETTINGS)
    assert result.cv.equals(expected.cv)
    assert "time" not in result.selection.model.roles


def test_repeated_unsorted_dates_raise_a_question_if_the_outcome_follows_them():
    days = np.tile(np.arange(100), 2)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "y"])
    frame = frame.assign(v1=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), y=frame["y"] + days / 10)
    assert {"time": "v1"} in [hint.change for hint in build_test_design(frame).resolution.hints]


def test_shuffled_numbered_sets_of_one_size_raise_a_question():
    frame = simulate_mixed_table().assign(v1=1 + np.random.default_rng(0).permutation(300) // 3)
    assert [hint.change for hint in build_test_design(frame).resolution.hints] == [{"group": "v1"}]


def test_few_stacked_random_walks_raise_a_question_about_their_units():
    units, years = np.divmod(np.arange(200), 25)
    frame = pd.concat([simulate_random_walks(seed, 25) + 30 * seed for seed in range(8)], ignore_index=True)
    design = build_test_design(frame.assign(v1=units + 1, v2=years))
    assert get_repair_kinds(design) == []
    assert [hint.change for hint in design.resolution.hints] == [{"group": "v1"}]


def test_subjects_are_preferred_to_the_items_that_they_are_crossed_with():
    items, subjects = np.divmod(np.arange(2400), 100)
    rng = np.random.default_rng(0)
    frame = simulate_repeated_measures(subjects, covariate_count=1).assign(v1=subjects, v2=[f"item {i}" for i in items])
    frame["y"] += rng.normal(size=24)[items]
    for index in range(4):
        frame[f"property{index}"] = rng.choice(["a", "b", "c"], 24)[items]
    assert build_test_design(frame).settings.group == "v1"


def test_serial_number_is_preferred_to_a_measurement_that_is_made_once_per_subject():
    frame = simulate_repeated_measures(CONTIGUOUS_SUBJECTS).assign(v1=CONTIGUOUS_SUBJECTS)
    frame["y"] += CONTIGUOUS_SUBJECTS  # the trend lowers the intraclass correlation within 'v1' only
    frame["v2"] = np.random.default_rng(0).choice(10**4, 40, replace=False)[CONTIGUOUS_SUBJECTS]
    assert build_test_design(frame).settings.group == "v1"


def test_category_with_many_single_rows_is_questioned_and_not_grouped():
    levels = np.random.default_rng(0).permutation(np.append(np.arange(120) // 6, np.arange(20, 40)))
    labels = [chr(97 + level % 26) * (3 + level // 26) for level in levels]
    design = build_test_design(simulate_repeated_measures(levels, covariate_count=0).assign(v1=labels))
    assert design.structure.groups is None
    assert [hint.change for hint in design.resolution.hints] == [{"group": "v1"}]


def test_subjects_repair_equals_explicit_group_and_can_be_undone():
    frame = simulate_repeated_measures(CONTIGUOUS_SUBJECTS).assign(patid=CONTIGUOUS_SUBJECTS)
    result = shortlist.select(frame, "y", **TEXTBOOK_SETTINGS)
    assert result.cv.equals(shortlist.select(frame, "y", group="patid", **TEXTBOOK_SETTINGS).cv)
    repair = result.repairs[0]
    assert repair.message in result.notes

    unrepaired_design = build_test_design(frame, **repair.change)
    assert unrepaired_design.structure.groups is None
    assert "subjects" not in get_repair_kinds(unrepaired_design)


def test_zero_exposure_rows_are_dropped_and_predict_zero():
    rng = np.random.default_rng(0)
    years = rng.uniform(1, 5, 300)
    years[:4] = 0
    frame = simulate_mixed_table().assign(years=years, y=rng.poisson(years))
    result = shortlist.select(frame, "y", family="poisson", exposure="years", repeats=1, **TEXTBOOK_SETTINGS)
    assert len(result.selection.design.row_indices) == 296
    assert "4 rows with an exposure of zero left out." in result.notes
    assert_array_equal(result.predict(frame) == 0, years == 0)
