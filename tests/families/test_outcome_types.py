"""Survival, multinomial, ordinal, Tweedie and aggregated outcomes, from a table to predictions and a saved model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.miscmodels.ordinal_model import OrderedModel

import shortlist
from assertions import raises_input_error
from shortlist.design import frequency_weights
from shortlist.design.ordinal_scales import infer_level_order
from shortlist.persistence.model_file import serialize_model
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

FAST_CV_SETTINGS = {"repeats": 1, "folds": 5}
ORDINAL_LEVELS = ["Strongly disagree", "Disagree", "Agree", "Strongly agree"]
FAMILY_SETTINGS = {
    "cox": {"duration": "time"},
    "multinomial": {},
    "ordinal": {"family": "ordinal"},
    "tweedie": {"family": "tweedie", "power": 1.3},
    "share": {"trials": "n"},
}


def build_table(family_name, row_count=300):
    """Return a table with predictors x0 to x6, the outcome y, and any other column that the family needs."""
    x, y = simulate_arrays(row_count, 7, family_name)
    if family_name == "cox":
        return build_frame(x, y[:, 1] + 1).assign(time=np.ceil(20 * y[:, 0]))
    labels = {"multinomial": list("abcd"), "ordinal": ORDINAL_LEVELS}.get(family_name)
    frame = build_frame(x, y if labels is None else np.take(labels, y.astype(int)))
    return frame.assign(n=12) if family_name == "share" else frame


def run_selection(frame, family_name=None, **settings):
    """Select predictors of y with the settings of `family_name`, overridden by `settings`."""
    return shortlist.select(frame, "y", **FAST_CV_SETTINGS | FAMILY_SETTINGS.get(family_name, {}) | settings)


def test_cox_refit_matches_statsmodels():
    frame = build_table("cox")
    result = run_selection(frame, "cox", **TEXTBOOK_SETTINGS)
    expected = PHReg(frame["time"], frame[result.selected], frame["y"] == 2, ties="efron").fit()
    assert_allclose(result.part("refit").table["estimate"], expected.params, rtol=1e-6)
    assert_allclose(result.refit.bse, expected.bse, rtol=1e-6)
    assert result.part("refit").figures["AIC"] == pytest.approx(2 * len(expected.params) - 2 * expected.llf)


def test_event_probability_at_horizon_matches_breslow_estimator_without_ties():
    x, y = simulate_arrays(200, 5, "cox")
    time, status = y.T
    frame = build_frame(x, status).assign(time=time)
    result = run_selection(frame, "cox", **TEXTBOOK_SETTINGS)
    risk = result.predict(frame)
    hazard = sum(1 / risk[time >= t].sum() for t in time[(status == 1) & (time <= 1.5)])
    assert_allclose(result.predict(frame, horizon=1.5), 1 - np.exp(-hazard * risk))
    assert np.log(risk).mean() == pytest.approx(0, abs=1e-9)
    with raises_input_error("invalid_horizon", "follow-up"):
        result.predict(frame, horizon=1e6)


def test_multinomial_refit_matches_statsmodels():
    frame = build_table("multinomial")
    result = run_selection(frame, "multinomial", **TEXTBOOK_SETTINGS)
    expected = sm.MNLogit(frame["y"], sm.add_constant(frame[result.selected])).fit(disp=False)
    estimates = result.part("refit").table["estimate"]
    assert estimates.index[:2].tolist() == ["x0, for b rather than a", "x0, for c rather than a"]
    assert_allclose(estimates, expected.params.to_numpy()[1:].ravel(), rtol=1e-6)
    assert_allclose(result.refit.bse, expected.bse, rtol=1e-6)
    assert_allclose(result.predict(frame, refit=True)[list("abcd")], expected.predict(), atol=1e-7)
    assert_allclose(result.coefficients[list("abcd")].sum(axis=1), 0, atol=1e-12)
    assert result.part("refit").figures["AIC"] == pytest.approx(expected.aic)


def test_ordinal_refit_matches_statsmodels():
    frame = build_table("ordinal")
    result = run_selection(frame, "ordinal", **TEXTBOOK_SETTINGS)
    labels = frame["y"].astype(pd.CategoricalDtype(ORDINAL_LEVELS, ordered=True))
    expected = OrderedModel(labels, frame[result.selected], distr="logit").fit(method="bfgs", gtol=1e-8, disp=False)
    assert_allclose(result.part("refit").table["estimate"], expected.params[result.selected], rtol=1e-4)
    assert_allclose(result.refit.bse, expected.bse, rtol=1e-3)
    assert_allclose(result.predict(frame, refit=True)[ORDINAL_LEVELS], expected.predict(), atol=1e-5)


@pytest.mark.parametrize("unit", ["share", "count", "percent"])
def test_proportion_refit_matches_binomial_glm_on_counts(unit):
    x, _ = simulate_arrays(120, 5)
    trials = np.random.default_rng(1).integers(3, 30, 120)
    successes = np.random.default_rng(2).binomial(trials, 1 / (1 + np.exp(-x[:, 0] + x[:, 1])))
    divisor = {"share": trials, "count": 1, "percent": trials / 100}[unit]
    frame = build_frame(x, successes / divisor).assign(n=trials)
    result = run_selection(frame, "share", **TEXTBOOK_SETTINGS)
    counts = np.column_stack([successes, trials - successes])
    expected = sm.GLM(counts, sm.add_constant(frame[result.selected]), sm.families.Binomial()).fit()
    assert {"x0", "x1"} <= set(result.selected)
    assert_allclose(result.refit.params, expected.params, rtol=1e-6)
    assert_allclose(result.refit.bse, expected.bse, rtol=1e-5)


def build_frequency_table(multiplier):
    """Return a contingency table of f, g, h and y, with one empty cell and its counts scaled by `multiplier`."""
    cells = pd.MultiIndex.from_product([list("abc"), list("uv"), list("pq"), ["no", "yes"]], names=[*"fgh", "y"])
    frame = cells.to_frame(index=False)
    rate_ratio = 1 + 2 * ((frame["f"] == "a") & (frame["y"] == "yes")) + ((frame["g"] == "u") & (frame["y"] == "no"))
    counts = multiplier * np.random.default_rng(0).poisson(20 * rate_ratio)
    counts[5] = 0
    return frame.assign(count=counts)


@pytest.mark.slow
def test_frequency_weights_match_expanded_rows():
    frame = build_frequency_table(1)
    expanded_frame = frame.loc[frame.index.repeat(frame["count"])].drop(columns="count")
    actual = run_selection(frame, frequency="count")
    expected = run_selection(expanded_frame, undo=["all"])
    pd.testing.assert_frame_equal(actual.cv, expected.cv)
    pd.testing.assert_frame_equal(actual.summary, expected.summary)
    assert "f" in actual.selected


def test_frequencies_above_expansion_limit_preserve_estimates_and_standard_errors(monkeypatch):
    expected = run_selection(build_frequency_table(10), frequency="count", **TEXTBOOK_SETTINGS).part("evidence").levels
    monkeypatch.setattr(frequency_weights, "MAX_EXPANDED_ROWS", 1500)
    result = run_selection(build_frequency_table(10), frequency="count", **TEXTBOOK_SETTINGS)
    assert len(result.selection.design.row_indices) < 1550
    actual = result.part("evidence").levels.query("variable == 'f'")
    assert len(actual) == 2
    assert_allclose(actual["estimate"], expected.loc[actual.index, "estimate"], rtol=1e-6)
    assert_allclose(actual["se"], expected.loc[actual.index, "se"], rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("family_name", FAMILY_SETTINGS)
def test_default_analysis_supports_missing_values_categoricals_weights_and_groups(family_name):
    frame = build_table(family_name)
    rng = np.random.default_rng(1)
    frame = frame.assign(x1=pd.qcut(frame["x1"], 3, labels=list("lmh")).astype(str), w=rng.uniform(0.5, 2, 300))
    frame = frame.assign(x2=frame["x2"].mask(rng.random(300) < 0.1), g=np.arange(300) // 3)
    result = run_selection(frame, family_name, weights="w", group="g")
    confirmed = set(result.summary.index[result.summary["verdict"] == "confirmed"])
    assert "x0" in result.selected
    assert "x0" in confirmed
    assert not confirmed & {"x5", "x6"}
    saved_model = shortlist.read_model(serialize_model(result.analysis))
    assert saved_model.family == result.selection.family
    assert_allclose(saved_model.predict(frame), result.predict(frame))
    pipeline = result.pipeline
    predicted = result.predict(frame)
    if result.selection.family.is_categorical:
        assert_allclose(pipeline.predict_proba(frame), predicted[pipeline.classes_], atol=2e-3)
    else:
        assert_allclose(pipeline.predict(frame), predicted, rtol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family_name", ["cox", "multinomial", "ordinal"])
def test_u_shaped_effect_is_selected_as_a_spline(family_name):
    frame = build_table(family_name, 600)
    signs = np.random.default_rng(1).choice([-1, 1], 600)
    result = run_selection(frame.assign(x0=signs * np.sqrt(frame["x0"] - frame["x0"].min())), family_name)
    assert result.shapes["x0"] == "curve"
    assert result.summary.at["x0", "verdict"] == "confirmed"


@pytest.mark.slow
def test_c_index_is_near_half_for_noise_and_high_for_signal():
    frame = build_table("cox")
    shuffled = frame.assign(**frame[["y", "time"]].sample(frac=1, random_state=0).reset_index(drop=True))
    assert abs(run_selection(shuffled, "cox", shapes=False).performance["c_index"] - 0.5) < 0.05
    assert run_selection(frame, "cox", shapes=False).performance["c_index"] > 0.72


@pytest.mark.slow
@pytest.mark.parametrize("target", ["death", "dtime"])
def test_tests_are_withheld_until_survival_columns_are_declared(target):
    frame = build_table("cox").rename(columns={"y": "death", "time": "dtime"})
    frame = frame.assign(recur=frame["death"] - 1, rtime=frame["dtime"] / 2 + np.arange(300) % 3)
    result = shortlist.select(frame, target, **FAST_CV_SETTINGS)
    (hint,) = (hint for hint in result.hints if hint.kind == "survival")
    assert set(result.summary["verdict"]) <= {"not tested"}
    assert set(result.set_aside) == {"death", "dtime", "recur", "rtime"} - {target}
    cox_result = shortlist.select(frame, **FAST_CV_SETTINGS | hint.change)
    assert cox_result.selection.design.outcome.description == "dtime until death = 2"
    assert cox_result.summary.at["x0", "verdict"] == "confirmed"
    assert "rtime" in cox_result.set_aside


def test_loan_term_and_status_are_not_detected_as_survival_columns():
    frame = (
        build_table("cox")
        .assign(y=lambda frame: np.where(frame["y"] == 2, "bad", "good"))
        .rename(columns={"y": "Status"})
    )
    assert (
        "time" in shortlist.select(frame, "Status", **FAST_CV_SETTINGS | TEXTBOOK_SETTINGS).selection.design.variables
    )


@pytest.mark.parametrize(
    "order",
    [
        ["Strongly disagree", "somewhat disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
        ["Very poor", "Poor", "Fair", "Good", "Very good", "Excellent"],
        ["Very low", "Low", "Medium", "High", "Very_High"],
        ["None", "Some", "Marked"],
        ["Never", "Rarely", "Sometimes", "Often", "Very often", "Always"],
        ["under 18", "18-24", "25-34", "100+"],
        ["Stage I", "Stage II", "Stage III", "Stage IV"],
        ["-1", "2", "10"],
    ],
)
def test_level_order_is_inferred_for_common_scales(order):
    assert infer_level_order(sorted(order, key=lambda level: level[::-1])) == tuple(order)


@pytest.mark.parametrize(
    ("family_name", "replaced_columns", "settings", "code", "expected_fragments"),
    [
        (
            "cox",
            {"time": lambda frame: frame["time"] - 2},
            {"event": 2},
            "invalid_duration",
            ["'time'", "negative or infinite", "row"],
        ),
        ("cox", {"y": 0}, {}, "constant_outcome", ["'y'", "no events"]),
        ("cox", {"y": np.arange(300) < 4}, {}, "too_few_events", ["'y'", "4 events"]),
        ("cox", {"y": np.arange(300) % 3}, {}, "event_required", ["3 levels", "censored"]),
        ("cox", {"y": np.arange(300), "time": np.arange(300) % 2}, {}, "event_required", ["status"]),
        ("cox", {}, {"family": "cox", "duration": None}, "option_required_by_family", ["duration"]),
        (
            "cox",
            {"y": np.where(np.arange(300) < 4, "censored", "dead")},
            {"duration": None},
            "too_few_events",
            ["'time'", "follow-up"],
        ),
        ("cox", {}, {"family": "poisson"}, "option_not_supported_by_family", ["duration"]),
        ("multinomial", {"y": "a"}, {}, "constant_outcome", ["'y'", "constant"]),
        (
            "multinomial",
            {"y": lambda frame: frame["y"].mask(frame.index < 2, "z")},
            {},
            "class_too_small",
            ["z (2 rows)", "merge"],
        ),
        ("multinomial", {}, {"family": "ordinal"}, "order_required", ["'y'", "order"]),
        ("ordinal", {}, {"order": ORDINAL_LEVELS[:3]}, "incomplete_order", ["1 level", "Strongly agree"]),
        ("tweedie", {}, {"family": "gamma", "power": None}, "zero_outcome", ["'y'", "tweedie"]),
        ("tweedie", {"y": lambda frame: frame["y"] - 1}, {}, "negative_outcome", ["'y'"]),
        ("tweedie", {}, {"power": 2.5}, "invalid_tweedie_power", ["2.5", "between 1 and 2"]),
        ("share", {"y": lambda frame: 24 * frame["y"]}, {}, "invalid_proportion", ["trials"]),
        ("share", {"n": 2.5}, {}, "role_column_not_integer", ["'n'"]),
    ],
)
def test_invalid_outcome_raises_an_error_that_names_the_cause(
    family_name, replaced_columns, settings, code, expected_fragments
):
    frame = build_table(family_name).assign(**replaced_columns)
    with raises_input_error(code, *expected_fragments):
        run_selection(frame, family_name, **settings)
