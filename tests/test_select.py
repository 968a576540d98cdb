"""`shortlist.select` as a whole: expected results, invariances and input errors."""

import gc
import json
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shortlist
from assertions import raises_input_error
from shortlist import Cancelled, Settings
from shortlist.analysis.analysis import fit_analysis
from shortlist.examples import EXAMPLES, textbook
from shortlist.io.options import READ_OPTION_NAMES
from shortlist.keywords import SelectKeywords
from shortlist.solvers.penalties import PENALTIES
from simulate import build_frame, simulate_arrays, simulate_mixed_table

SIGNALS = ["x0", "x1", "x2", "x3", "x4"]
TUNED_PENALTIES = [name for name, kind in PENALTIES.items() if kind.is_tuned]


def select_y(frame, **choices):
    return shortlist.select(frame, "y", **{"repeats": 1} | choices)


@pytest.mark.slow
def test_textbook_signals_are_selected_and_confirmed():
    result = shortlist.select(textbook(), "y")
    assert result.selected == SIGNALS
    assert sorted(result.evidence.index[result.evidence["verdict"] == "confirmed"]) == SIGNALS
    assert_allclose(result.predict(textbook()), textbook().drop(columns="y") @ result.coefficients + result.intercept)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", TUNED_PENALTIES)
def test_selection_is_invariant_to_units_column_order_and_level_names(penalty):
    frame = simulate_mixed_table()
    changed = frame.assign(
        y=frame["y"] * 1e6 + 1e9,
        size=frame["size"] * -1e-5,
        age=frame["age"] + 1e8,
        region=frame["region"].map({"north": "z", "south": "y", "east": "b", "west": "a"}),
        member=frame["member"].map({"yes": "a", "no": "b"}),
    ).iloc[:, ::-1]
    expected = select_y(frame, penalty=penalty)
    actual = select_y(changed, penalty=penalty)
    assert {"size", "age", "region"} <= set(expected.selected) == set(actual.selected)
    assert_allclose((actual.predict(changed) - 1e9) / 1e6, expected.predict(frame), atol=1e-4)


def test_levels_of_a_categorical_variable_enter_together():
    result = select_y(simulate_mixed_table())
    levels = result.coefficients.filter(like="region=").index
    counts = {int((result.at(lam).coefficients[levels] != 0).sum()) for lam in result.cv["lambda"]}
    assert counts == {0, 4}


def test_rounding_error_selects_no_variable():
    x, _ = simulate_arrays(80, 20)
    exact = select_y(build_frame(x, 2 * x[:, 0] - x[:, 1]), keep=["x0", "x1"], rule="min")
    assert exact.selected == ["x0", "x1"]
    assert select_y(textbook()).cv["n_selected"][0] == 0


def test_an_empty_list_predicts_the_mean():
    frame = textbook()
    result = select_y(frame).at(1e6)
    assert result.selected == []
    assert_allclose(result.predict(frame), frame["y"].mean())
    assert set(result.variables["status"]) <= {"enters later", "never enters"}


def test_a_forced_variable_is_not_shrunk():
    frame = textbook()
    result = select_y(frame, keep=["x9"]).at(1e6)
    assert result.selected == ["x9"]
    assert result.coefficients["x9"] == pytest.approx(np.polyfit(frame["x9"], frame["y"], 1)[0])


def test_variables_are_listed_with_their_order_of_entry():
    result = select_y(textbook())
    table = result.variables
    first = result.cv["lambda"][result.cv["n_selected"] > 0].max()
    assert table["entry"][result.at(first).selected].tolist() == [1, 2]
    assert set(table.index[table["status"] == "selected"]) == set(result.selected)
    next_to_enter = table[table["status"] != "selected"].iloc[0]
    assert next_to_enter.name in result.at(next_to_enter["enters_at"]).selected
    assert_allclose(table["standardized"][SIGNALS], result.coefficients[SIGNALS] * textbook()[SIGNALS].std(ddof=0))


def test_integer_weights_equal_repeated_rows():
    frame = simulate_mixed_table(120).assign(
        fold=np.arange(120) % 4, times=np.random.default_rng(0).integers(1, 4, 120)
    )
    weighted = select_y(frame, fold_column="fold", weights="times", shapes=False)
    repeated = select_y(
        frame.loc[frame.index.repeat(frame["times"])], fold_column="fold", exclude="times", shapes=False
    )
    assert_allclose(weighted.cv.iloc[:100, :3], repeated.cv.iloc[:100, :3], rtol=1e-4)


def test_a_log_outcome_predicts_in_the_original_unit():
    frame = simulate_mixed_table(2000).assign(y=lambda f: np.exp(f["y"] / 3))
    result = select_y(frame, log_outcome=True)
    expected = select_y(frame.assign(y=np.log(frame["y"])))
    assert_allclose(result.coefficients, expected.coefficients)
    assert np.mean(frame["y"] / result.predict(frame)) == pytest.approx(1)


@pytest.mark.slow
def test_an_exposure_scales_the_expected_count():
    example = EXAMPLES["claims"]
    frame = example.make()
    result = shortlist.select(frame, **example.settings.replace(repeats=1).to_dict())
    assert example.compare_selection(result.selected) == {
        "found": list(example.true_coefficients),
        "missed": [],
        "noise": [],
    }
    assert result.predict(frame).sum() == pytest.approx(frame["claims"].sum(), rel=1e-5)
    assert_allclose(result.predict(frame.assign(years_insured=2 * frame["years_insured"])), 2 * result.predict(frame))


@pytest.mark.slow
def test_a_sparse_matrix_gives_the_dense_result():
    x, y = simulate_arrays(150, 300, density=0.2)
    dense_result = shortlist.select(x, y, repeats=1)
    sparse_result = shortlist.select(sparse.csr_matrix(x), y, repeats=1)
    assert sparse_result.selection.design.problem.matrix.dense.size == 0
    assert sparse_result.selected == dense_result.selected != []
    assert_allclose(sparse_result.predict(sparse.csr_matrix(x)), dense_result.predict(x), atol=1e-5)
    assert_allclose(sparse_result.pipeline.predict(sparse.csr_matrix(x)), dense_result.predict(x), atol=1e-5)


def test_garbage_collection_is_enabled_again_after_an_error():
    with raises_input_error("outcome_length_mismatch", "20"):
        shortlist.select(sparse.eye_array(20), np.ones(3))
    assert gc.isenabled()


def test_words_can_be_selected():
    rng = np.random.default_rng(0)
    words = [f"word{i}" for i in range(200)] + ["excellent", "awful"] * 8
    texts = pd.Series([" ".join(rng.choice(words, 8)) for _ in range(400)])
    y = 3.0 * texts.str.contains("excellent") - 3.0 * texts.str.contains("awful") + rng.standard_normal(400)
    frame = pd.DataFrame({"review": texts, "length": rng.random(400), "y": y})
    assert "free text" in select_y(frame).set_aside["review"]
    result = select_y(frame, words=["review"], penalty="mcp")
    assert result.selected == ["review: awful", "review: excellent"]
    assert result.predict(pd.DataFrame({"review": ["Simply EXCELLENT!"]}))[0] == pytest.approx(
        result.intercept + result.coefficients["review: excellent"]
    )
    assert result.coefficients["review: excellent"] > 2


def test_ols_equals_least_squares_or_rejects_a_singular_design():
    x, y = simulate_arrays(50, 6)
    expected = np.linalg.lstsq(np.column_stack([np.ones(50), x]), y)[0]
    assert_allclose(select_y(build_frame(x, y), penalty="ols").coefficients, expected[1:])
    with raises_input_error("ols_too_few_rows", "60", "50"):
        select_y(build_frame(*simulate_arrays(50, 60)), penalty="ols")
    with raises_input_error("ols_collinear_columns", "'x0', 'x1' and 'total'"):
        select_y(build_frame(x, y).assign(total=x[:, 0] + x[:, 1]), penalty="ols")


@pytest.mark.parametrize(
    ("modify_frame", "choices", "code", "fragments"),
    [
        (lambda f: f.rename(columns={"y": "Y"}), {}, "column_not_found", ["'y'", "'Y'"]),
        (lambda f: f.assign(y=2.5), {}, "constant_outcome", ["2.5"]),
        (lambda f: f.head(6), {}, "too_few_rows", ["6 rows"]),
        (lambda f: f.assign(x3=f["x3"].mask(f.index == 4, np.inf)), {}, "non_finite_value", ["'x3'", "row 5"]),
        (lambda f: f.assign(y=f["y"].mask(f.index == 0, -np.inf)), {}, "non_finite_value", ["'y'", "row 1"]),
        (lambda f: f[["y"]].assign(same=1), {}, "no_predictors", ["'same'"]),
        (lambda f: f.assign(y=f.index < 3), {}, "too_few_events", ["3 events"]),
        (lambda f: f.assign(y=list("abcd") * 25), {"family": "binomial"}, "event_required", ["4 levels"]),
        (lambda f: f.assign(y=list("ab") * 50), {"family": "gaussian"}, "outcome_not_numeric", ["'y'"]),
        (lambda f: f, {"family": "poisson"}, "invalid_count_outcome", ["'y'"]),
        (lambda f: f, {"log_outcome": True}, "log_outcome_not_positive", ["'y'"]),
        (lambda f: f, {"weights": "x1"}, "role_column_not_positive", ["'x1'"]),
        (lambda f: f, {"measure": "auc"}, "unsupported_measure", ["'auc'"]),
        (lambda f: f, {"penalty": "laso"}, "unknown_penalty", ["'laso'"]),
        (lambda f: f, {"fold": 5}, "unknown_setting", ["'fold'"]),
        (lambda f: f, {"folds": 1}, "invalid_setting_value", ["`folds`"]),
        (lambda f: f, {"lambdas": [-1]}, "invalid_setting_value", ["`lambdas`"]),
        (lambda f: f, {"keep": ["x1"], "exclude": ["x1"]}, "conflicting_settings", ["'x1'"]),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(modify_frame, choices, code, fragments):
    with raises_input_error(code, *fragments):
        select_y(modify_frame(textbook()), **choices)


def test_progress_reaches_the_end_and_can_cancel():
    fractions = []
    select_y(textbook(), progress=lambda fraction, status_text: fractions.append(fraction))
    assert min(fractions) >= 0
    assert 0.9 <= max(fractions) <= 1

    def stop_halfway(fraction, status_text):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        select_y(textbook(columns=500), progress=stop_halfway)


def test_design_and_curve_are_reused_when_their_settings_are_unchanged():
    first = select_y(textbook())
    design = first.selection.linear_design
    assert first.at("min").selection.curve is first.selection.curve
    ridge = fit_analysis(design, first.settings.replace(penalty="ridge")).selection
    assert ridge.linear_design is design
    assert len(ridge.selected) == 50
    assert design.is_built_from(design.table, ridge.settings)
    assert not design.is_built_from(design.table, first.settings.replace(exclude=["x0"]))


def test_settings_round_trip_through_json():
    settings = Settings(
        target="y",
        lambdas=np.array([0.1, 1]),
        keep=["a"],
        missing_in={"a": [-99]},
        reading={"separator": ";"},
    )
    assert Settings.from_dict(json.loads(json.dumps(settings.to_dict()))) == settings


def test_typed_keywords_match_the_settings_and_read_options():
    expected = {field.name for field in fields(Settings)} - {"target"} | set(READ_OPTION_NAMES)
    assert SelectKeywords.__optional_keys__ == expected
