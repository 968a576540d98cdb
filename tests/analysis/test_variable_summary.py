"""The per-variable summary: its verdicts, contrasts, estimates and intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import shortlist
from assertions import raises_input_error
from shortlist.analysis.analysis import SUMMARY
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays, simulate_mixed_table

SIGNIFICANT_VERDICTS = ["confirmed", "confirmed as a group", "supported"]


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1, "folds": 3} | choices)


def simulate_collinear_frame(seed, family):
    """Return a frame with a close proxy, an exact sum, a nonlinear effect, missing values and a weak category."""
    x, y = simulate_arrays(250, 12, family, rho=0.4, seed=seed)
    rng = np.random.default_rng(seed + 100)
    x[:, 5] = x[:, 0] + 0.1 * x[:, 5]
    x[:, 6] = x[:, 2] + x[:, 7]
    x[:, 1] = np.exp(x[:, 1])
    x[rng.random(250) < 0.2, 3] = np.nan
    level_indices = np.digitize(y + 9 * rng.standard_normal(250), [-4, 0, 4])
    return build_frame(x, y).assign(kind=np.array(list("abcd"))[level_indices])


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "family"), list(enumerate(["gaussian", "binomial", "poisson"] * 2)))
def test_intervals_contain_estimates_and_verdicts_follow_p_values(seed, family):
    result = run_selection(simulate_collinear_frame(seed, family), family=family, shapes=seed > 2, rule="min")
    summary = result.part("summary")
    table = summary.table.dropna(subset="estimate")
    assert len(table) >= 5
    assert table["estimate"].between(table["ci_low"], table["ci_high"]).all()
    assert (table["p_adjusted"] < 0.05).tolist() == table["verdict"].isin(SIGNIFICANT_VERDICTS).tolist()
    names_with_significant_level = summary.levels.loc[summary.levels["passes"], "variable"]
    assert summary.table.loc[names_with_significant_level, "verdict"].isin(SIGNIFICANT_VERDICTS).all()


def test_estimate_is_scaled_to_its_contrast():
    frame = simulate_mixed_table().dropna().assign(size=lambda rows: 1000 * rows["size"])
    result = run_selection(frame)
    formula = "y ~ " + " + ".join(result.selected).replace("region", "C(region, Treatment('north'))")
    ols_params = sm.OLS.from_formula(formula, frame).fit().params
    summary = result.summary.loc[["size", "age", "region"]]
    assert summary["contrast"].tolist() == ["per 10,000", "per 1", "south against north"]
    expected = [10_000 * ols_params["size"], ols_params["age"], ols_params["C(region, Treatment('north'))[T.south]"]]
    assert_allclose(summary["estimate"], expected)
    levels = result.part("summary").levels.query("variable == 'region'").set_index("value")
    assert levels["passes"].to_dict() == {"south": True, "east": True, "west": False}
    assert levels["rows"].to_dict() == frame["region"].value_counts().drop("north").to_dict()


def test_low_variance_integer_variable_has_a_unit_contrast():
    x, y = simulate_arrays(400, 6)
    x[:, 5] = 1 + (x[:, 5] > 1.5)
    assert run_selection(build_frame(x, y + 3 * x[:, 5])).summary.loc["x5", "contrast"] == "per 1"


@pytest.mark.slow
def test_reference_level_defaults_to_no_and_does_not_affect_predictions():
    frame = simulate_mixed_table().assign(member=np.where(np.arange(300) % 4, "Yes", "No"))
    frame["y"] += 2 * (frame["member"] == "Yes")
    default = run_selection(frame, reference={})
    releveled = run_selection(frame, reference={"member": "yes", "region": "east"})
    assert default.summary.loc["member", "contrast"] == "Yes against No"
    assert default.coefficients["member=Yes"] > 1
    assert releveled.summary.loc[["member", "region"], "contrast"].tolist() == ["No against Yes", "north against east"]
    expected = -default.evidence.loc["member", "estimate"]
    assert releveled.evidence.loc["member", "estimate"] == pytest.approx(expected, rel=0.05)
    new_rows = frame.assign(member=["Yes", "No", "Maybe"] * 100)
    with pytest.warns(UserWarning, match="unseen"):
        assert_allclose(default.predict(new_rows), releveled.predict(new_rows), atol=1e-4)


@pytest.mark.parametrize(
    ("reference", "code", "expected_fragment"),
    [
        ({"region": "moon"}, "invalid_reference_level", "'moon'"),
        ({"size": 1}, "reference_for_numeric_column", "'size'"),
        ({"regoin": "a"}, "column_not_found", "'region'"),
        ("a", "invalid_setting_type", "`reference`"),
    ],
)
def test_invalid_reference_raises_input_error(reference, code, expected_fragment):
    with raises_input_error(code, expected_fragment):
        run_selection(simulate_mixed_table(), reference=reference)


def test_level_with_six_rows_is_not_the_summary_contrast():
    frame = simulate_mixed_table()
    frame.loc[:5, "region"] = "island"
    frame.loc[:5, "y"] += 200
    assert "island" not in run_selection(frame).summary.loc["region", "contrast"]


def test_spline_contrast_compares_two_values():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 90, 1500).round()
    frame = pd.DataFrame({"age": age, "old": (age > 65).astype(float), "other": rng.standard_normal(1500)})
    summary = run_selection(frame.assign(y=(age - 55) ** 2 / 100 + rng.standard_normal(1500)), shapes=True).summary
    assert summary.index[summary["verdict"].isin(SIGNIFICANT_VERDICTS)].tolist() == ["age"]
    row = summary.loc["age"]
    value, reference = map(float, row["contrast"].split(" against "))
    assert row["shape"] == "curve"
    assert row["ci_low"] < ((value - 55) ** 2 - (reference - 55) ** 2) / 100 < row["ci_high"] < 0


@pytest.mark.parametrize("step_size", [0, 1])
def test_threshold_indicator_is_confirmed_only_for_a_true_discontinuity(step_size):
    rng = np.random.default_rng(3)
    age = rng.normal(55, 13, 2000)
    is_old = (age > 65).astype(float)
    y = 0.12 * np.exp((age - 55) / 13) + step_size * is_old + rng.standard_normal(2000)
    summary = run_selection(pd.DataFrame({"age": age, "old": is_old, "y": y}), shapes=True, rule="min").summary
    assert (summary.loc["old", "verdict"] == "confirmed") == bool(step_size)
    if not step_size:
        assert "'age'" in summary.loc["old", "note"]


def test_forced_variable_has_an_interval_without_multiplicity_adjustment():
    x, y = simulate_arrays(200, 20)
    y = y + 0.2 * x[:, 9]
    ols = sm.OLS(y, sm.add_constant(x)).fit()
    se = max(ols.bse[10], ols.HC2_se[10])
    summary = run_selection(build_frame(x, y), keep="x9").summary
    assert summary.index[0] == "x9"
    expected = [*stats.t.interval(0.95, 179, ols.params[10], se), 2 * stats.t.sf(abs(ols.params[10]) / se, 179)]
    assert_allclose(summary.loc["x9", ["ci_low", "ci_high", "p_adjusted"]].to_numpy(float), expected)


def test_numeric_variable_is_clustered_with_the_category_that_determines_it():
    x, _ = simulate_arrays(1000, 6)
    grades = np.digitize(x[:, 0], np.linspace(-2, 2, 14))
    x[:, 0] = grades + 0.003 * x[:, 5]
    frame = build_frame(x[:, :5], x[:, 0] + x[:, 1] + np.random.default_rng(1).standard_normal(1000))
    result = run_selection(frame.assign(grade=[f"g{grade}" for grade in grades]))
    row = result.summary.loc["x0"]
    assert row["verdict"] == "confirmed as a group"
    assert row["group"] == ("grade",)
    assert row["estimate"] == pytest.approx(result.refit.params["x0"])


@pytest.mark.parametrize("noise_std", [0, 0.01, 0.3])
def test_sum_is_clustered_with_its_components(noise_std):
    x, _ = simulate_arrays(400, 8)
    x[:, 0] = x[:, 1:4].sum(axis=1) + noise_std * x[:, 0]
    y = 0.3 * x[:, 0] + x[:, 4] + np.random.default_rng(1).standard_normal(400)
    result = run_selection(build_frame(x, y))
    row = result.summary.loc["x0"]
    assert row["verdict"] == "confirmed as a group"
    assert row["group"] == ("x1", "x2", "x3")
    assert row["estimate"] == pytest.approx(result.refit.params["x0"])


def test_proxy_of_an_individually_significant_variable_is_not_confirmed():
    x, y = simulate_arrays(1000, 7)
    x[:, 6] = x[:, 0] + 0.4 * x[:, 6]
    summary = run_selection(build_frame(x, y), penalty="ridge").summary
    assert summary.loc[["x0", "x6"], "verdict"].tolist() == ["confirmed", "not confirmed"]


def test_selection_frequency_classifies_non_significant_variables_once_computed():
    x, y = simulate_arrays(60, 30)
    result = run_selection(build_frame(x, y + np.random.default_rng(1).normal(0, 1.5, 60)), lambdas=[0.2])
    assert set(result.analysis.run_check(SUMMARY).table["verdict"]) == {"confirmed", "not confirmed"}
    non_significant = result.summary.query("p_adjusted >= 0.05")
    assert set(non_significant["verdict"]) == {"helps to predict", "may be chance"}
    is_solid = non_significant["frequency"] >= 0.75
    assert (non_significant["verdict"] == "helps to predict").tolist() == is_solid.tolist()


@pytest.mark.slow
def test_summary_of_a_null_model_lists_only_significant_variables():
    summary = run_selection(build_frame(*simulate_arrays(100, 8))).at(1e9).summary
    assert sorted(summary.index) == [f"x{j}" for j in range(5)]
    assert not summary["selected"].any()
    x, y = simulate_arrays(40, 105)
    assert run_selection(build_frame(x[:, 5:], y)).at(1e9).summary.empty


def test_interaction_is_listed_separately_and_not_counted_as_a_variable():
    x, y = simulate_arrays(400, 5)
    frame = build_frame(x, y + 2 * x[:, 0] * x[:, 1])
    result = run_selection(frame, shapes=True, penalty="relaxed_lasso", lambdas=[0.05])
    assert result.part("summary").interactions["verdict"].to_dict() == {"x0 × x1": "confirmed"}
    assert len(result.summary) == result.part("stability").mean_size == 5
