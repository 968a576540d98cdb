"""The term search detects true splines, indicators and interactions, and winsorizes uninformative extreme values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shortlist
from assertions import raises_input_error
from shortlist.design.basis_expansion import compute_block_penalty_factors
from shortlist.examples import textbook
from shortlist.persistence.model_file import serialize_model
from shortlist.selection.robust.winsorization import winsorize_outcome
from shortlist.selection.term_search import forward_selection, search
from shortlist.solvers.problem import VariableBlocks
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **{"repeats": 1} | choices)


def simulate_predictors(row_count=600, column_count=8, seed=0):
    """Return a frame of independent standard normal columns, and the generator that drew them."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.standard_normal((row_count, column_count))).add_prefix("x"), rng


def add_outcome(frame, signal, rng, family="gaussian"):
    """Return `frame` with an outcome `y` of `family`, whose mean increases with `signal`."""
    match family:
        case "gaussian":
            y = signal + rng.standard_normal(len(frame))
        case "binomial":
            y = (2 * signal + rng.logistic(size=len(frame)) > 0).astype(int)
        case "poisson":
            y = rng.poisson(np.exp(1 + signal.clip(-4, 4) / 3))
    return frame.assign(y=y)


def list_winsorized_cells(result):
    """Return the column, data row number and replacement of each winsorized value of `result`."""
    return [(cell.column, cell.row, cell.replacement) for cell in result.selection.adjustments.winsorized_values]


@pytest.fixture(scope="module")
def nonlinear_case():
    """The frame, true mean and result for a nonlinear effect, informative missingness and an interaction."""
    frame, rng = simulate_predictors(1500)
    frame["sex"] = rng.choice(["f", "m"], 1500)
    frame["region"] = rng.choice(list("abcd"), 1500)
    is_missing = rng.random(1500) < 0.15
    x1_slope = np.where(frame.sex == "f", 2, 0.5)
    signal = np.abs(frame.x0) * 2 + frame.x1 * x1_slope + 1.5 * is_missing + (frame.region == "a")
    frame = add_outcome(frame.assign(x2=frame.x2.mask(is_missing)), signal, rng)
    return frame, signal, run_selection(frame)


def test_every_term_kind_is_detected_and_reported_by_source_column(nonlinear_case):
    frame, signal, result = nonlinear_case
    assert result.shapes == {
        "x0": "curve",
        "x1": "line",
        "x2": "line and blank",
        "sex": "category",
        "region": "category",
    }
    assert result.interactions == [("x1", "sex")]
    assert result.cv["n_selected"][result.selection.lambda_index] == len(result.selected) == 5
    assert np.sqrt(np.mean((result.predict(frame) - signal) ** 2)) < 0.2


def test_refit_has_a_named_parameter_for_each_term_column(nonlinear_case):
    frame, _, result = nonlinear_case
    assert {"x0 (curve 1)", "x2 (blank)", "x1 × sex"} <= set(result.refit.params.index)
    assert result.refit.params["x2 (blank)"] == pytest.approx(1.5, abs=0.2)
    # The factor is clipped to its central 95%, and a normal variable's slope on its clipped value is 1.04.
    assert abs(result.refit.params["x1 × sex"]) == pytest.approx(1.5 * 1.04, abs=0.15)
    assert_allclose(result.predict(frame, refit=True), result.refit.fittedvalues, atol=1e-8)


def test_model_file_and_pipeline_reproduce_nonlinear_predictions(nonlinear_case):
    frame, _, result = nonlinear_case
    new_rows = frame.head(200).assign(x0=lambda rows: 3 * rows.x0, x1=lambda rows: rows.x1.mask(rows.x3 > 1))
    expected = result.predict(new_rows)
    assert_allclose(shortlist.read_model(serialize_model(result.analysis)).predict(new_rows), expected, atol=1e-10)
    assert_allclose(result.pipeline.predict(new_rows), expected, atol=1e-4)


def test_spline_is_constant_beyond_the_training_range(nonlinear_case):
    frame, _, result = nonlinear_case
    expected = result.predict(frame.head(3).assign(x0=frame.x0.max()))
    assert_allclose(result.predict(frame.head(3).assign(x0=1e6)), expected)


@pytest.mark.slow
def test_refit_recovers_spline_coefficients_from_a_noiseless_outcome():
    frame, rng = simulate_predictors(400, 3)
    noisy_result = run_selection(frame.assign(y=frame.x0**2 + rng.standard_normal(400)), curved=["x0"], shapes=False)
    term = noisy_result.selection.design.encoding.term_by_variable["x0"]
    expected = np.array([1.0, -2.0, 0.5, 3.0])
    result = run_selection(frame.assign(y=7 + expected @ term.encode(frame)), curved=["x0"], shapes=False)
    assert result.selection.curve.unconverged_count == 0
    assert_allclose(result.refit.params[["const", *term.column_names]], [7, *expected], atol=1e-8)
    assert_allclose(np.corrcoef(term.encode(frame)), np.eye(4), atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_quadratic_effect_is_detected_in_each_family(family):
    frame, rng = simulate_predictors()
    result = run_selection(add_outcome(frame, frame.x3**2 - 1, rng, family), family=family)
    assert result.shapes == {"x3": "curve"}


@pytest.mark.parametrize(
    "choices", [{"penalty": "mcp"}, {"penalty": "ridge"}, {"group": "g"}, {"time": "t"}, {"weights": "w"}]
)
def test_quadratic_effect_is_detected_with_other_penalties_and_row_structures(choices):
    frame, rng = simulate_predictors()
    role_columns = {"g": np.arange(600) // 5, "t": np.arange(600), "w": rng.uniform(0.5, 2, 600)}
    used_columns = {name: values for name, values in role_columns.items() if name in choices.values()}
    frame = add_outcome(frame, frame.x3**2, rng).assign(**used_columns)
    assert run_selection(frame, **choices).shapes["x3"] == "curve"


@pytest.mark.slow
def test_quadratic_effect_is_detected_among_1000_columns():
    frame, rng = simulate_predictors(300, 1000)
    assert run_selection(add_outcome(frame, frame.x617**2, rng)).shapes == {"x617": "curve"}


@pytest.mark.slow
def test_linear_data_rarely_get_nonlinear_terms():
    results = [run_selection(build_frame(*simulate_arrays(200, 12, seed=seed))) for seed in range(20)]
    assert sum(bool(result.interactions) or set(result.shapes.values()) != {"line"} for result in results) <= 1


@pytest.mark.slow
def test_pure_noise_rarely_selects_a_variable():
    frames = [simulate_predictors(100, 30, seed)[0].rename(columns={"x0": "y"}) for seed in range(20)]
    assert sum(bool(run_selection(frame).selected) for frame in frames) <= 2


@pytest.mark.slow
def test_default_settings_recover_the_textbook_support():
    assert shortlist.select(textbook(), "y").selected == ["x0", "x1", "x2", "x3", "x4"]


def test_extreme_predictor_value_is_winsorized_and_reported():
    frame, rng = simulate_predictors(200)
    frame = add_outcome(frame + 10, frame.x0 - frame.x1, rng)
    corrupted = frame.assign(x0=frame.x0.mask(frame.index == 17, 10 * frame.x0))
    result = run_selection(corrupted)
    assert result.selected == run_selection(frame).selected == ["x0", "x1"]
    assert list_winsorized_cells(result) == [("x0", 18, frame.x0.drop(17).max())]
    assert any("'x0' in data row 18" in note for note in result.notes)
    assert result.predict(corrupted)[17] < result.predict(frame).max() + 3


@pytest.mark.slow
@pytest.mark.parametrize("row_numbers", [[18], [18, 40], [18, 40, 200]])
def test_extreme_outcomes_are_winsorized_but_lognormal_tails_are_not(row_numbers):
    frame, rng = simulate_predictors(300)
    frame = add_outcome(frame, 12 + 2 * frame.x0 - frame.x1 + 0.5 * frame.x2, rng)
    corrupted = frame.assign(y=frame.y.mask(np.isin(frame.index + 1, row_numbers), 10 * frame.y))
    result = run_selection(corrupted)
    assert result.selected == ["x0", "x1", "x2"]
    replacement = frame.y.drop(np.subtract(row_numbers, 1)).max()
    assert list_winsorized_cells(result) == [("y", row_number, replacement) for row_number in row_numbers]
    assert run_selection(corrupted, **TEXTBOOK_SETTINGS).selected != result.selected
    lognormal_outcomes = rng.lognormal(size=(500, 100))
    assert np.mean([winsorize_outcome(y, np.empty((0, 100))) is not y for y in lognormal_outcomes]) < 0.03


@pytest.mark.slow
def test_evidence_with_a_spline_uses_the_winsorized_outcome():
    frame, rng = simulate_predictors(300)
    frame = add_outcome(frame, 20 + frame.x0**2 + frame.x1, rng)
    corrupted = frame.assign(y=frame.y.mask(frame.index == 17, 200))
    winsorized = frame.assign(y=frame.y.mask(frame.index == 17, frame.y.drop(17).max()))
    assert_allclose(run_selection(corrupted).evidence["se"], run_selection(winsorized).evidence["se"])


@pytest.fixture(scope="module")
def informative_extreme_case():
    """The frame and result for an extreme value of `x0` that is consistent with its outcome."""
    frame, rng = simulate_predictors(300)
    frame.loc[5, "x0"] = 40.0
    return frame, run_selection(add_outcome(frame, 2 * frame.x0, rng))


def test_informative_extreme_value_is_not_winsorized(informative_extreme_case):
    _, result = informative_extreme_case
    assert list_winsorized_cells(result) == []
    assert result.shapes == {"x0": "line"}
    assert result.coefficients["x0"] == pytest.approx(2, abs=0.15)


def test_widened_limits_still_winsorize_more_extreme_new_values(informative_extreme_case):
    frame, result = informative_extreme_case
    assert_allclose(result.predict(frame.head(3).assign(x0=[40, 60, 4000])), [80, 120, 80], rtol=0.03)


def test_missing_value_code_is_winsorized_despite_an_insignificant_gain():
    frame, rng = simulate_predictors(1000)
    frame["passed"] = (rng.random(1000) < 0.9).astype(float)
    frame = add_outcome(frame, 2 * frame.passed - 0.7 + 0.3 * frame.x0, rng, "binomial")
    coded_rows = frame.index[(frame.y == 1) & (frame.passed == 1)][:2]
    frame.loc[coded_rows, "passed"] = 666
    result = run_selection(frame)
    assert result.selected == ["x0", "passed"]
    assert list_winsorized_cells(result) == [("passed", row + 1, 1) for row in coded_rows]


def test_term_requests_override_the_search(nonlinear_case):
    frame, _, _ = nonlinear_case
    result = run_selection(frame, straight=["x0"], curved=["x1"], no_pairs=[("sex", "x1")], pairs=[("region", "x4")])
    assert result.shapes.get("x0", "line") == "line"
    assert result.shapes["x1"] == "curve"
    assert result.interactions == [("x4", "region")]
    assert "x4" in result.selected


def test_disabled_search_adds_no_variables(nonlinear_case):
    frame, _, _ = nonlinear_case
    assert set(run_selection(frame, **TEXTBOOK_SETTINGS).selection.design.variables) == set(frame.columns) - {"y"}


@pytest.mark.parametrize(
    ("choices", "code", "expected_fragment"),
    [
        ({"curved": ["sex"]}, "spline_column_not_numeric", "'sex'"),
        ({"pairs": [("x0", "y")]}, "interaction_column_unsuitable", "'y'"),
        ({"pairs": [("x0", "nothing")]}, "column_not_found", "'nothing'"),
        ({"pairs": ["x0"]}, "invalid_setting_type", "`pairs`"),
        ({"straight": ["x0"], "curved": ["x0"]}, "conflicting_settings", "'x0'"),
    ],
)
def test_invalid_term_request_raises_input_error(nonlinear_case, choices, code, expected_fragment):
    frame, _, _ = nonlinear_case
    with raises_input_error(code, expected_fragment):
        run_selection(frame, **choices)


@pytest.mark.slow
def test_nested_cv_repeats_the_search_on_each_training_fold(monkeypatch, nonlinear_case):
    frame, _, _ = nonlinear_case
    result = run_selection(frame.head(500), folds=3)
    row_counts = []
    fit_pilot = search.fit_pilot

    def record_row_count(problem, *args):
        row_counts.append(len(problem.y))
        return fit_pilot(problem, *args)

    monkeypatch.setattr(search, "fit_pilot", record_row_count)
    assert result.performance["r2"] > 0.7
    assert len(row_counts) >= 3
    assert max(row_counts) < 340


def test_proxies_of_a_strong_spline_are_not_selected():
    frame, rng = simulate_predictors(500, 6)
    hinge = np.abs(frame["x0"]) + frame["x0"]
    frame = frame.assign(**{f"proxy{k}": hinge + 0.5 * rng.standard_normal(500) for k in range(3)})
    result = run_selection(add_outcome(frame, 1.5 * hinge + 0.3 * frame["x1"], rng))
    assert result.selected == ["x0", "x1"]


def test_penalty_factors_equalize_the_entry_probability_of_noise_blocks():
    proportions = np.array([0.7, 0.2, 0.05, 0.05])
    blocks = VariableBlocks(np.array([0, 1, 5, 9]), np.zeros(3, bool), np.array([False, False, True]))
    factors = compute_block_penalty_factors(blocks, np.concatenate([np.zeros(5), proportions]))
    assert_allclose(factors[:2], np.sqrt(stats.chi2.isf(0.005, [1, 4]) / stats.chi2.isf(0.005, 1)))
    covariance = np.diag(proportions) - np.outer(proportions, proportions)
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    scores = np.random.default_rng(0).multivariate_normal(np.zeros(4), correlations, 400_000)
    entry_probability = np.mean(np.linalg.norm(scores, axis=1) > factors[2] * stats.norm.isf(0.0025))
    assert entry_probability == pytest.approx(0.005, rel=0.2)


def test_interaction_is_bounded_for_an_unseen_combination_of_rare_values():
    frame, rng = simulate_predictors(800, 3)
    frame = frame.assign(a=(frame.index < 14).astype(float), b=(frame.index >= 786).astype(float))
    frame = add_outcome(frame, frame.x0 + 3 * frame.a + 3 * frame.b, rng)
    # Replace a few zeros by small values, so that `a` and `b` are not binary.
    frame = frame.assign(a=frame.a + 0.01 * frame.x1 * (frame.a == 0), b=frame.b + 0.01 * frame.x2 * (frame.b == 0))
    frame = frame.assign(a=frame.a.mask(frame.a.abs() < 0.025, 0), b=frame.b.mask(frame.b.abs() < 0.025, 0))
    result = run_selection(frame, pairs=[("a", "b")])
    assert frame.y.min() < result.predict(frame.head(1).assign(x0=0, a=1, b=1), refit=True)[0] < frame.y.max() + 3


def test_suppressor_is_selected_without_false_positives():
    frame, rng = simulate_predictors(1000, 30)
    frame["suppressor"] = frame.x0 + 0.15 * rng.standard_normal(1000)
    frame = add_outcome(frame, 3 * frame.x0 - 2.5 * frame.suppressor + 0.3 * frame.x1, rng)
    result = run_selection(frame)
    assert result.selected == ["x0", "x1", "suppressor"]
    assert result.selection.adjustments.suppressor_factors == pytest.approx({"x0": 0.15, "suppressor": 0.15}, rel=0.1)
    assert len(run_selection(frame, shapes=False).selected) > 10


@pytest.mark.slow
def test_threaded_search_matches_the_serial_search(monkeypatch, nonlinear_case):
    frame, _, serial_result = nonlinear_case
    monkeypatch.setattr(forward_selection, "THREADING_CELL_THRESHOLD", 0)
    assert_allclose(run_selection(frame).predict(frame), serial_result.predict(frame))
