"""A column's values decide its role. Its name can only raise a question, and no repair discards signal."""

from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.datasets import load_iris

import shortlist
from shortlist import Settings
from shortlist.detection.column_sample import ColumnSample
from shortlist.detection.group_column import compute_intraclass_correlations
from shortlist.detection.hints import find_hints
from shortlist.detection.leakage import find_leak
from shortlist.detection.resolve import prepare_design
from shortlist.io.loading import load_table

DATA_DIRECTORY = Path(__file__).parent / "files"
ROLE_HINT_KINDS = {"group", "matched_sets", "time", "identifier", "row_number", "weights", "codes", "restates_outcome"}
MISLEADING_NAMES = ["user", "order", "account", "patient_id", "住院号", "school", "region", "year", "weight", "v1"]
ROW_COUNT = 240
SUBJECTS = np.arange(ROW_COUNT) // 6


def read_example(name):
    return pd.read_csv(DATA_DIRECTORY / f"{name}.csv")


def build_design(frame, target="y", **keywords):
    return prepare_design(load_table(frame), Settings(target=target).replace(**keywords))


def collect_hints(design):
    """Return the hints of `design` that concern a column's role, by kind."""
    return {hint.kind: hint for hint in find_hints(design) if hint.kind in ROLE_HINT_KINDS}


def describe_roles(design):
    """Return the row structure of `design` and the kind of each candidate, with columns identified by index."""
    indices = design.frame.columns.get_indexer(design.variables).tolist()
    structure = design.structure
    codes = [None if codes is None else codes.tolist() for codes in (structure.groups, structure.times)]
    return codes, dict(zip(indices, design.encoding.variable_kinds, strict=True))


def simulate_role(role):
    """Return a table with the outcome `y`, whose column `x` has `role`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=[*"aby"])
    intercepts = 2 * rng.normal(size=ROW_COUNT)
    scores = 10 * rng.integers(1, 11, ROW_COUNT)
    amounts = rng.choice(10**6, ROW_COUNT, replace=False)
    sites = rng.integers(0, 16, ROW_COUNT)
    walks = frame.cumsum()
    return {
        "subject": frame.assign(x=SUBJECTS + 1, y=frame["y"] + intercepts[SUBJECTS]),
        "subject label": frame.assign(x=[f"P{i}" for i in SUBJECTS], y=frame["y"] + intercepts[SUBJECTS]),
        "score": frame.assign(x=scores, y=frame["y"] + scores / 30),
        "amount": frame.assign(x=amounts, y=frame["y"] + amounts / 3e5),
        "null amount": frame.assign(x=amounts),
        "site code": frame.assign(x=sites, y=frame["y"] + intercepts[sites]),
        "time": walks.assign(x=1700 + np.arange(ROW_COUNT)),
        "few subjects": frame.assign(x=1 + SUBJECTS // 5, y=frame["y"] + intercepts[SUBJECTS // 5]),
        "trend": frame.assign(x=1700 + np.arange(ROW_COUNT), y=frame["y"] + np.arange(ROW_COUNT) / 50),
        "record number": frame.assign(x=np.sort(amounts) // 100 + np.arange(ROW_COUNT)),
    }[role]


@pytest.mark.parametrize(
    "role",
    [
        "subject",
        "subject label",
        "few subjects",
        "score",
        "amount",
        "null amount",
        "site code",
        "time",
        "trend",
        "record number",
    ],
)
def test_renaming_a_column_gives_the_same_roles_or_a_question(role):
    frame = simulate_role(role)
    original = build_design(frame)
    for name in MISLEADING_NAMES:
        renamed = build_design(frame.rename(columns={"x": name}))
        if describe_roles(renamed) != describe_roles(original):
            assert collect_hints(renamed) or collect_hints(original), name


@pytest.mark.parametrize(
    ("role", "name"), [("score", "user"), ("amount", "order"), ("amount", "account"), ("null amount", "order")]
)
def test_measurement_named_like_an_identifier_stays_numeric_without_a_question(role, name):
    frame = simulate_role(role)
    design = build_design(frame.rename(columns={"x": name}))
    assert describe_roles(design) == describe_roles(build_design(frame))
    assert name in design.encoding.linear_names
    assert not collect_hints(design)


@pytest.mark.parametrize("label_format", ["P{}", "患者{}号", "{:x}z-q"])
def test_translating_levels_gives_the_same_groups(label_format):
    frame = simulate_role("subject").sample(frac=1, random_state=0)
    translated = frame.assign(x=frame["x"].map(label_format.format))
    assert describe_roles(build_design(translated)) == describe_roles(build_design(frame))


def test_intraclass_correlation_equals_the_anova_estimate():
    frame = simulate_role("subject")
    column = ColumnSample("x", SUBJECTS.astype(float), is_text=True, is_date=False, is_ordered=False)
    fit = sm.OLS(frame["y"], np.eye(40)[SUBJECTS]).fit()
    expected = (fit.mse_model - fit.mse_resid) / (fit.mse_model + 5 * fit.mse_resid)
    assert compute_intraclass_correlations(column, frame[["y"]].to_numpy()) == pytest.approx([expected])


@pytest.mark.slow
def test_patient_number_is_the_group_under_any_name():
    frame = read_example("chinese_visits")
    expected = describe_roles(build_design(frame, "血压", group="住院号"))
    for name in ("住院号", "patient_id", "v1"):
        assert describe_roles(build_design(frame.rename(columns={"住院号": name}), "血压")) == expected
    assert shortlist.select(frame, "血压", repeats=1).selected == []


def test_excluded_measurement_that_defines_the_outcome_is_not_a_group():
    frame = simulate_role("score")
    birth_weights = 28 * np.random.default_rng(1).normal(105, 25, ROW_COUNT).round().astype(int)
    frame = frame.assign(y=(birth_weights < 2500).astype(int))
    design = build_design(frame.assign(bwt=birth_weights), exclude=["bwt"])
    assert describe_roles(design) == describe_roles(build_design(frame))


def test_ages_in_mixed_units_are_not_a_group():
    design = build_design(read_example("age_mixed_units"), "评分", column_types={"年龄": "category"})
    assert design.structure.groups is None


def test_matched_pairs_raise_a_question_that_names_the_method():
    frame = read_example("matched_pairs").rename(columns={"pair_id": "v1"})
    hint = collect_hints(build_design(frame, "case"))["matched_sets"]
    assert "conditional logistic regression" in hint.message


def test_survey_weight_is_offered_as_weights_and_body_weight_is_not():
    frame = read_example("survey_weight_unnamed")
    assert collect_hints(build_design(frame))["weights"].change == {"weights": "survey_weight"}
    body_weights = np.random.default_rng(0).normal(75, 15, len(frame))
    assert not collect_hints(build_design(frame.drop(columns="survey_weight").assign(weight=body_weights)))


def test_weights_with_a_mean_of_one_are_offered_under_any_name():
    frame = simulate_role("null amount")
    assert "weights" not in collect_hints(build_design(frame.assign(x=frame["x"] / 5e5)))
    assert collect_hints(build_design(frame.assign(x=frame["x"] / frame["x"].mean())))["weights"].change == {
        "weights": "x"
    }


@pytest.mark.slow
def test_codes_with_opposite_effects_keep_separate_means():
    frame = read_example("special_codes")
    result = shortlist.select(frame, "y", repeats=1, rule="min")
    assert "months_since_late" in result.selected
    means = frame.assign(predicted=result.predict(frame)).groupby("months_since_late").mean().loc[[-8, -7]]
    assert means["predicted"].to_numpy() == pytest.approx(means["y"].to_numpy(), abs=0.25)


def test_value_that_continues_the_trend_is_not_a_missing_code():
    frame = read_example("price_99")
    design = build_design(frame, "spend")
    assert not design.settings.missing_in
    assert "missing_code" not in [hint.kind for hint in find_hints(design)]
    off_trend = frame.assign(spend=frame["spend"].mask(frame["price"] == 99, 2))
    assert build_design(off_trend, "spend").settings.missing_in == {"price": (99,)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "components", "predictors"),
    [
        ("composite_outcome", "any_event", {"stroke", "infarct", "readmitted"}, {"age", "ejection"}),
        ("one_hot_outcome", "region_north", {"region_east", "region_south", "region_west"}, {"a"}),
    ],
)
def test_columns_that_define_the_outcome_are_questioned_and_not_confirmed(name, target, components, predictors):
    frame = read_example(name)
    result = shortlist.select(frame, target, repeats=1)
    (question,) = (hint for hint in result.hints if hint.kind == "restates_outcome")
    assert set(question.change["exclude"]) == components
    assert set(result.summary["verdict"]) == {"not tested"}
    assert set(shortlist.select(frame, target, repeats=1, **question.change).selected) == predictors
    assert find_leak(build_design(frame, target, **question.others[0].change)) is None


def test_rare_flag_that_is_cut_from_the_outcome_is_a_leak():
    frame = simulate_role("null amount")
    assert find_leak(build_design(frame.assign(x=frame["y"] < frame["y"].quantile(0.07)))).names == ("x",)


def test_components_of_a_total_are_a_leak():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 8)), columns=[*"abcdefgh"])
    total = frame["b"] + frame["d"] - frame["g"]
    assert set(find_leak(build_design(frame.assign(y=total.round(2)))).names) == {"b", "d", "g"}


@pytest.mark.parametrize("seed", range(5))
def test_noise_in_a_wide_table_is_not_a_leak(seed):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(24, 2000))).add_prefix("g")
    assert find_leak(build_design(frame.assign(y=np.arange(24) % 2))) is None


def test_total_is_a_leak_although_its_components_have_missing_values():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)), columns=[*"abcd"])
    frame = frame.assign(y=frame["a"] + frame["b"], a=frame["a"].mask(frame.index % 4 == 0))
    assert set(find_leak(build_design(frame)).names) == {"a", "b"}


def test_species_that_measurements_tell_apart_are_not_a_leak():
    assert find_leak(build_design(load_iris(as_frame=True).frame, "target", family="multinomial")) is None


@pytest.mark.parametrize("seed", range(3))
def test_marker_with_an_auc_of_99_percent_is_not_a_leak(seed):
    y = np.arange(400) % 2
    noise = np.random.default_rng(seed).normal(size=(2, 400))
    shift = np.sqrt(2) * NormalDist().inv_cdf(0.99)
    assert find_leak(build_design(pd.DataFrame({"y": y, "marker": noise[0] + shift * y, "a": noise[1]}))) is None


def test_level_with_an_infinite_odds_ratio_is_questioned():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    frame = pd.DataFrame({"y": y, "autopsy": y * (rng.random(300) < 0.6), "a": rng.normal(size=300)})
    assert find_leak(build_design(frame)) == (("autopsy",), "y", True)


def simulate_survival():
    """Return a table with the status `y` and the time `t`, in which `marker` has a hazard ratio of e²."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 2)), columns=["marker", "a"])
    event_times = rng.exponential(100 * np.exp(-2 * frame["marker"]))
    censoring_times = rng.uniform(20, 300, ROW_COUNT)
    return frame.assign(t=np.ceil(np.minimum(event_times, censoring_times)), y=1 * (event_times < censoring_times))


@pytest.mark.parametrize(
    "compute_column",
    [
        lambda times: -np.log(times),
        lambda times: 1 * (times > 30),
        lambda times: times.where(times.index % 4 == 0, 5 + times.index % 90),
    ],
    ids=["monotone function", "landmark flag", "tied in some rows"],
)
def test_column_that_reveals_the_survival_time_is_questioned(compute_column):
    frame = simulate_survival()
    assert find_leak(build_design(frame, family="cox", duration="t")) is None
    design = build_design(frame.assign(x=compute_column(frame["t"])), family="cox", duration="t")
    assert find_leak(design) == (("x",), "t", True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", 1700 + np.random.default_rng(0).permutation(ROW_COUNT)),
        ("v1", np.random.default_rng(0).choice(10 * ROW_COUNT + 200, ROW_COUNT, replace=False)),
        ("v1", np.random.default_rng(0).permutation(ROW_COUNT).clip(3)),
        ("v1", 1000 * SUBJECTS + np.arange(ROW_COUNT) % 6),
    ],
)
def test_candidate_that_resembles_row_numbers_is_questioned(name, values):
    frame = simulate_role("null amount").assign(**{name: values})
    assert collect_hints(build_design(frame))["row_number"].change == {"exclude": (name,)}


def test_level_effects_raise_the_same_question_under_a_time_name():
    frame = simulate_role("site code").rename(columns={"x": "week"})
    assert collect_hints(build_design(frame))["codes"].change == {"categories": ("week",)}


def test_series_is_questioned_although_a_predictor_restates_the_outcome():
    frame = simulate_role("time")[["x", "y"]].rename(columns={"x": "year"})
    noise = np.random.default_rng(1).normal(0, 0.01, ROW_COUNT)
    design = build_design(frame.assign(upper_bound=frame["y"] + 1 + noise))
    assert collect_hints(design)["time"].change == {"time": "year"}


@pytest.mark.slow
def test_codes_in_a_many_valued_column_keep_separate_means():
    rng = np.random.default_rng(0)
    income = np.concatenate([np.full(60, -7), np.full(60, -8), rng.uniform(10, 100, 280)])
    expected = np.select([income == -7, income == -8], [4, -3], income / 20)
    frame = pd.DataFrame({'net "income"': income, "a": rng.normal(size=400), "y": expected + rng.normal(0, 0.5, 400)})
    result = shortlist.select(frame, "y", repeats=1, rule="min")
    assert result.predict(frame.drop(columns="y")) == pytest.approx(expected, abs=0.3)
    assert build_design(frame, undo="code_indicators").variables == ['net "income"', "a"]


def test_status_that_is_set_aside_by_its_name_is_questioned():
    frame = simulate_survival().assign(relapse=np.arange(ROW_COUNT) % 2)
    (hint,) = build_design(frame, family="cox", duration="t").resolution.hints
    assert "relapse" in build_design(frame, family="cox", duration="t", **hint.change).variables
