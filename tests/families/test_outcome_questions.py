"""A survival event or an order comes from known words or stored codes, or else is a question."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.miscmodels.ordinal_model import OrderedModel

import shortlist
from assertions import raises_input_error
from shortlist.design.ordinal_scales import infer_level_order
from shortlist.detection.hints import find_hints
from shortlist.detection.resolve import prepare_design
from shortlist.io.input_adapters import open_table
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.settings import Settings

FILES = Path(__file__).with_name("files")
# Each pair is (event, censored). Those in DECISIVE_LABELS identify the event under any column name.
DECISIVE_LABELS = [
    ("Dead", "Alive"),
    ("死亡", "存活"),
    ("1:DECEASED", "0:LIVING"),
    ("0 = died", "1 = alive"),
    ("relapse", "relapse-free"),
    ("Relapse", "No relapse"),
    ("复发", "未复发"),
    ("not censored", "censored"),
    ("Left", "删失"),
]
FLAG_LABELS = [("yes", "no"), ("有", "无"), ("阳性", "阴性"), (1, 0), (True, False)]
UNKNOWN_LABELS = [("tot", "lebend"), ("A", "B"), ("not retained", "retained"), ("success", "failure"), (3, 7)]
UNKNOWN_LABELS += [(1, 2)]


def build_design(source, target, **choices):
    """Return the design for `target` in `source`, a DataFrame or the name of a sample file, with `choices`."""
    table = open_table(FILES / source if isinstance(source, str) else source, ReadOptions())
    return prepare_design(table, Settings(target=target, **choices))


def simulate_survival(seed=0, row_count=200):
    """Return a frame with a predictor `x`, a time `span` and a boolean `flag` in which most rows are events."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    lifetime = rng.exponential(300 * np.exp(-x))
    censoring_time = rng.uniform(100, 1500, row_count)
    return pd.DataFrame(
        {"x": x, "span": np.ceil(np.minimum(lifetime, censoring_time)), "flag": lifetime <= censoring_time}
    )


def relabel_status(frame, name, labels):
    """Return `frame` with `flag` replaced by a column `name` that holds the (event, censored) `labels`."""
    return frame.drop(columns="flag").assign(**{name: np.where(frame["flag"], *labels)})


@pytest.mark.parametrize(
    ("file_name", "target", "choices", "event_count", "hazard_ratio"),
    [
        ("censoring_flag.csv", "CNSR", {"duration": "AVAL", "event": "0"}, 185, 2.58),
        ("status_cancelled.csv", "status", {"duration": "days", "event": "Cancelled"}, 189, 2.94),
        ("status_labels.sav", "status", {"duration": "days"}, 189, 2.64),
        ("chinese_survival.csv", "生存状态", {"duration": "随访时间"}, 184, 3.17),
        ("end_date.csv", "died", {"duration": "days"}, None, 2.52),
    ],
)
def test_sample_has_expected_events_and_hazard_ratio(file_name, target, choices, event_count, hazard_ratio):
    design = build_design(file_name, target, **choices)
    time, status = design.problem.y.T
    assert len(design.variables) == 3
    assert event_count in (None, status.sum())
    fit = PHReg(time, design.frame.iloc[:, :1], status, ties="efron").fit()
    assert np.exp(fit.params[0]) == pytest.approx(hazard_ratio, abs=0.006)


@pytest.mark.parametrize(
    ("file_name", "target", "duration", "code", "expected_fragments"),
    [
        ("censoring_flag.csv", "CNSR", "AVAL", "event_required", ["`event`", "'0' (185 rows)", "'1' (55 rows)"]),
        ("status_cancelled.csv", "status", "days", "event_required", ["`event`", "'Cancelled' (189 rows)"]),
        ("two_time_columns.csv", "vital_status", "days_to_death", "outcome_class_dropped", ["`duration`", "'Alive'"]),
        ("start_stop.csv", "event", "tstop", "entry_required", ["'tstart'", "`entry`", "`exclude`"]),
    ],
)
def test_unclear_sample_raises_question(file_name, target, duration, code, expected_fragments):
    with raises_input_error(code, *expected_fragments):
        build_design(file_name, target, duration=duration)


def test_undeclared_chinese_follow_up_time_is_not_a_candidate():
    design = build_design("chinese_survival.csv", "生存状态")
    assert design.resolution.unconfirmed_survival_columns == ("生存状态", "随访时间")
    assert "随访时间" not in design.variables


def test_status_that_is_missing_for_censored_rows_raises_question():
    frame = relabel_status(simulate_survival(), "died", (1, np.nan))
    with raises_input_error("outcome_class_dropped", "'died'"):
        build_design(frame, "died", duration="span")


def test_times_that_are_missing_at_random_are_dropped():
    frame = simulate_survival()
    frame.loc[::3, "span"] = np.nan
    assert len(build_design(frame, "flag", duration="span").row_indices) == 133


@pytest.mark.parametrize("labels", DECISIVE_LABELS + FLAG_LABELS + UNKNOWN_LABELS, ids=ascii)
def test_renamed_or_translated_status_gives_same_events_or_question(labels):
    frame = simulate_survival()
    for name in ("status", "结局", "v7", "CNSR", "alive", "是否删失"):
        is_censoring_flag = name in ("CNSR", "alive", "是否删失") and labels in FLAG_LABELS
        relabelled = relabel_status(frame, name, labels[::-1] if is_censoring_flag else labels)
        if is_censoring_flag or labels in UNKNOWN_LABELS:
            with pytest.raises(InputError, match="`event`") as error_info:
                build_design(relabelled, name, duration="span")
            assert len(error_info.value.suggested_fixes) == 2
        else:
            assert build_design(relabelled, name, duration="span").problem.y[:, 1].tolist() == frame["flag"].tolist()


def test_longer_follow_up_confirms_2_as_the_event_and_the_opposite_coding_is_a_question():
    frame = simulate_survival()
    frame = frame.assign(flag=frame["flag"] & (frame["span"] < 600), span=frame["span"].clip(upper=600))
    with raises_input_error("event_required", "`event`"):
        build_design(relabel_status(frame, "status", (1, 2)), "status", duration="span")
    design = build_design(relabel_status(frame, "status", (2, 1)), "status", duration="span")
    assert design.problem.y[:, 1].tolist() == frame["flag"].tolist()

    (repair,) = design.resolution.repairs
    with raises_input_error("event_required", "`event`"):
        prepare_design(design.table, design.resolution.requested_settings.replace(**repair.change))


@pytest.mark.slow
def test_released_recipe_keeps_2_as_the_event_although_the_data_show_otherwise():
    frame = pd.read_csv(FILES / "status_cancelled.csv")
    is_event = (frame["status"] == "Cancelled") & (frame["days"] < frame["days"].quantile(0.8))
    frame = frame.assign(status=np.where(is_event, 1, 2), days=frame["days"].clip(upper=frame["days"].quantile(0.8)))
    with raises_input_error("event_required", "`event`"):
        build_design(frame, "status", duration="days")
    with pytest.warns(UserWarning) as recorded_warnings:
        result = shortlist.replay(shortlist.read_recipe(FILES / "released" / "status_cancelled_recipe.json"), frame)
    assert result.selection.design.outcome.event == "2"
    assert any("rests on a guess" in str(warning.message) for warning in recorded_warnings)


@pytest.mark.parametrize("labels", [("死亡", "存活"), ("阳性", "阴性"), ("有", "无"), ("吸烟", "不吸烟")], ids=ascii)
def test_translated_binary_outcome_has_same_event(labels):
    assert build_design(relabel_status(simulate_survival(), "y", labels), "y").outcome.event == labels[0]


@pytest.mark.parametrize("seed", range(3))
def test_columns_tied_to_follow_up_time_are_excluded_under_any_name(seed):
    frame = simulate_survival(seed, 400)
    rng = np.random.default_rng(seed + 10)
    other_time = np.ceil(rng.exponential(400, 400))
    has_other_event = other_time < frame["span"]
    start_date = pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(0, 7000, 400), "D")
    frame = frame.assign(
        age=rng.integers(30, 80, 400),
        marker=np.exp(5 - frame["x"]),
        smoking_status=rng.integers(0, 2, 400),
        start=start_date,
        c1=np.minimum(other_time, frame["span"]),
        c2=has_other_event.astype(int),
        c3=(frame["span"] * rng.uniform(size=400)).round().where(rng.uniform(size=400) < 0.5),
        c4=(frame["span"] / 365.25).round(2),
        c5=start_date + pd.to_timedelta(frame["span"], "D"),
    )
    assert set(build_design(frame, "flag", duration="span").excluded_columns) == {"span", "c1", "c2", "c3", "c4", "c5"}
    assert "c1" in build_design(frame, "flag", duration="span", include=["c1"]).variables


def test_strong_predictor_that_exceeds_every_time_stays_a_candidate():
    frame = simulate_survival(row_count=1000)
    frame["rated_life"] = 2000 * np.exp(-frame.pop("x"))
    assert (frame["rated_life"] > frame["span"]).mean() > 0.99
    assert "rated_life" in build_design(frame, "flag", duration="span").variables


@pytest.mark.parametrize(
    ("order", "is_known"),
    [
        (["Under 30 minutes", "30 minutes to 1 hour", "1-2 hours", "More than 2 hours"], True),
        (["不到30分钟", "30-60分钟", "1-2小时", "2小时以上"], True),
        (["<$100K", "$100K-$500K", "$500K-$1M", "$1M+"], True),
        (["5千以下", "1-5万", "6-99万", "1百万以上"], True),
        (["0", "10 days", "2 months", "1 year"], True),
        (["1 - Poor", "2 - So-so", "3 - Fine"], True),
        (["1 child", "2 children", "5 or more children"], True),
        (["轻", "中", "重"], True),
        (["非常不满意", "不满意", "一般", "比较满意", "非常满意"], True),
        (["Ⅰ期", "Ⅱ期", "Ⅲ期"], True),
        (["500 g", "1 kg", "2 kg"], False),
        (["3 times a year", "1 time a month", "2 times a week"], False),
        (["Day 3", "Week 2", "Month 1"], False),
        (["30 Minuten", "1 Stunde", "5 Stunden"], False),
        (["500-1K", "2K-5K", "6K-9K"], False),
    ],
    ids=ascii,
)
def test_level_order_is_right_or_unknown(order, is_known):
    assert infer_level_order(order[1:] + order[:1]) == (tuple(order) if is_known else None)


def test_order_with_mixed_units_gives_expected_odds_ratio():
    design = build_design("order_mixed_units.csv", "y", family="ordinal")
    fit = OrderedModel(design.problem.y, design.frame[["dose"]], distr="logit").fit(method="bfgs", disp=False)
    assert np.exp(fit.params["dose"]) == pytest.approx(3.48, abs=0.006)


@pytest.mark.parametrize("file_name", ["ordinal_labels.sav", "ordered_category.parquet"])
def test_stored_order_is_used(file_name):
    design = build_design(file_name, "y", family="ordinal")
    assert design.outcome.family.levels == ("Home", "Ward", "Intensive care", "Died")


def test_class_codes_are_offered_as_multinomial():
    changes = [hint.change for hint in find_hints(build_design("class_codes.csv", "species"))]
    assert {"family": "multinomial"} in changes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected_warning", "is_same_list"),
    [
        ("status_cancelled", "rests on a guess.*'status'", True),
        ("two_time_columns", "rests on a guess.*'days_to_death'", True),
        ("start_stop", "rests on a guess.*'tstart'", True),
        ("end_date", "repair is new.*'last_contact_date'", False),
    ],
)
def test_released_recipe_replays_with_warning(name, expected_warning, is_same_list, recwarn):
    recipe = shortlist.read_recipe(FILES / "released" / f"{name}_recipe.json")
    result = shortlist.replay(recipe, FILES / f"{name}.csv")
    assert pd.Series([str(warning.message) for warning in recwarn]).str.contains(expected_warning).any()
    assert (set(result.selected) == set(recipe.selected)) is is_same_list


def test_endpoint_abbreviation_with_its_time_prompts_survival_question():
    frame = relabel_status(simulate_survival(), "OS", (1, 0)).rename(columns={"span": "OS.time"})
    assert build_design(frame, "OS").resolution.unconfirmed_survival_columns == ("OS", "OS.time")
