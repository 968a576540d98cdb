"""Tests of `fixed_effects` against statsmodels with an indicator for each level."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import shortlist
from shortlist.export.selected_data import extract_selected_data
from shortlist.inference.evidence import weigh_evidence
from shortlist.messages.errors import InputError
from shortlist.persistence.migrations import MIGRATIONS
from shortlist.persistence.model_file import serialize_model
from shortlist.selection.folds import make_folds
from shortlist.selection.lambda_rules import compute_information_criterion
from shortlist.selection.procedure import fit_selection

FAST = {"repeats": 1, "folds": 3, "shapes": False}
TWO_WAY = {"fixed_effects": ["state", "year"], "keep": ["tax"]}
TWO_WAY_FORMULA = "y ~ tax + income + C(policy) + C(state) + C(year)"
SLOPES = ["tax", "income"]


def simulate_panel(unit_count=40, year_count=6, seed=0):
    """Return an unbalanced panel in which 'tax' lowers 'y' within a state, but rises with it between states."""
    rng = np.random.default_rng(seed)
    units = np.repeat(np.arange(unit_count), year_count)
    years = np.tile(np.arange(year_count), unit_count)
    unit_effects = rng.normal(size=unit_count)[units]
    frame = pd.DataFrame(
        {
            "state": [f"s{unit}" for unit in units],
            "year": 2000 + years,
            "tax": unit_effects + 0.1 * years + 0.5 * rng.normal(size=len(units)),
            "income": 3 * rng.normal(size=unit_count)[units] + rng.normal(size=len(units)),
            "policy": rng.choice(["none", "light", "strict"], len(units)),
            "noise": rng.normal(size=len(units)),
            "area": rng.normal(size=unit_count)[units],
        }
    )
    signal = -frame["tax"] + frame["income"] + 2 * (frame["policy"] == "strict")
    frame["y"] = signal + 6 * unit_effects + np.sin(years) + rng.normal(size=len(units))
    return frame[rng.random(len(frame)) > 0.1].reset_index(drop=True)


def simulate_batches(seed=0):
    """Return 8 batches that shift both 'artifact' and the outcomes, of which only 'marker' is a cause."""
    rng = np.random.default_rng(seed)
    batches = np.repeat(np.arange(8), 40)
    shifts = np.linspace(-1.5, 1.5, 8)[batches]
    frame = pd.DataFrame(
        {
            "batch": [f"b{batch}" for batch in batches],
            "marker": rng.normal(size=320),
            "artifact": 2 * shifts + rng.normal(size=320),
            "noise": rng.normal(size=320),
        }
    )
    eta = frame["marker"] + shifts
    return frame, eta, rng


def simulate_binary_batches():
    frame, eta, rng = simulate_batches()
    return frame.assign(y=(rng.random(len(frame)) < expit(eta)).astype(int))


@cache
def fit_panel():
    frame = simulate_panel()
    return frame, shortlist.select(frame, "y", **TWO_WAY, **FAST)


@cache
def fit_batches():
    frame = simulate_binary_batches()
    return frame, shortlist.select(frame, "y", fixed_effects=["batch"], **FAST)


def fit_clustered(model, frame):
    return model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(frame["state"])[0]}, use_t=True)


def assert_slopes_match(result, expected, names):
    table = result.refit_table.loc[names]
    assert_allclose(table["coefficient"], expected.params[names], rtol=1e-6)
    assert_allclose(table["se"], expected.bse[names], rtol=1e-6)
    assert_allclose(table[["ci_low", "ci_high"]], expected.conf_int().loc[names], rtol=1e-6)


def get_error_code(frame, **settings):
    with pytest.raises(InputError) as caught:
        shortlist.select(frame, "y", **FAST, **settings)
    return caught.value.code


def test_two_way_refit_matches_clustered_indicators():
    frame, result = fit_panel()
    expected = fit_clustered(smf.ols(TWO_WAY_FORMULA, frame), frame)
    assert result.selected == ["tax", "income", "policy"]
    assert_slopes_match(result, expected, SLOPES)
    assert_allclose(result.predict(frame, refit=True), expected.fittedvalues)


def test_weighted_refit_matches_clustered_indicators():
    frame = simulate_panel()
    frame["w"] = np.random.default_rng(1).uniform(0.5, 2, len(frame))
    result = shortlist.select(frame, "y", weights="w", exclude=["noise"], **TWO_WAY, **FAST)
    assert_slopes_match(result, fit_clustered(smf.wls(TWO_WAY_FORMULA, frame, weights=frame["w"]), frame), SLOPES)


def test_independent_rows_lose_a_degree_of_freedom_per_level():
    frame = simulate_panel()
    result = shortlist.select(frame, "y", undo="all", exclude=["noise"], **TWO_WAY, **FAST)
    expected = smf.ols(TWO_WAY_FORMULA, frame).fit()
    assert_slopes_match(result, expected, SLOPES)
    assert_allclose(result.part("refit").figures["AIC"], expected.aic)
    assert_allclose(result.part("refit").statsmodels.bse[SLOPES], expected.bse[SLOPES])


def test_forced_effect_is_that_of_the_indicator_fit_with_every_candidate():
    frame, result = fit_panel()
    formula = f"{TWO_WAY_FORMULA} + noise"
    effect = weigh_evidence(result).table.loc["tax"]
    assert_allclose(effect["estimate"], smf.ols(formula, frame).fit().params["tax"])
    assert effect["df"] <= frame["state"].nunique() - 1


@pytest.mark.slow
def test_forced_effect_has_the_leave_one_unit_out_standard_error():
    frame = simulate_panel(unit_count=15)[["state", "tax", "y"]]
    frame["y"] += frame["tax"] * np.random.default_rng(3).normal(0, 4, 15)[pd.factorize(frame["state"])[0]]
    result = shortlist.select(frame, "y", keep=["tax"], fixed_effects=["state"], group="state", **FAST)

    def estimate_slope(rows):
        return smf.ols("y ~ tax + C(state)", rows).fit().params["tax"]

    slopes = np.array([estimate_slope(frame[frame["state"] != state]) for state in frame["state"].unique()])
    expected_se = np.sqrt(14 / 15 * np.sum((slopes - estimate_slope(frame)) ** 2))
    assert_allclose(weigh_evidence(result).table.loc["tax", "se"], expected_se, rtol=1e-6)


def test_bic_differences_use_the_rows_that_absorption_leaves():
    frame = simulate_panel()[["state", "income", "y"]]
    selection = shortlist.select(
        frame, "y", fixed_effects=["state"], penalty="lasso", lambdas=[99, 1e-9], **FAST
    ).selection
    null_fit, fit = (smf.ols(formula, frame).fit() for formula in ("y ~ C(state)", "y ~ income + C(state)"))
    row_count = null_fit.df_resid + 1
    criterion = compute_information_criterion(selection.curve, selection.solver, "bic")
    assert_allclose(np.diff(criterion), row_count * np.log(fit.ssr / null_fit.ssr) + np.log(row_count), rtol=1e-6)


def test_column_constant_within_units_is_set_aside():
    _, result = fit_panel()
    assert result.set_aside["area"] == "has no variation beyond the fixed effects"
    assert result.set_aside["year"] == "used as a fixed effect"


@pytest.mark.parametrize(
    ("settings", "expected_code"),
    [
        ({"keep": ["area"]}, "forced_column_determined_by_fixed_effects"),
        ({"keep": ["state"]}, "conflicting_settings"),
        ({"pairs": [("area", "tax")]}, "interaction_column_unsuitable"),
        ({"fixed_effects": ["y"]}, "target_has_second_role"),
        ({"fixed_effects": ["noise"]}, "no_variation_within_fixed_effects"),
        ({"fixed_effects": ["county"]}, "column_not_found"),
    ],
)
def test_invalid_request_is_refused(settings, expected_code):
    assert get_error_code(simulate_panel(), **({"fixed_effects": ["state"]} | settings)) == expected_code


@pytest.mark.slow
def test_term_search_finds_spline_and_interaction_of_raw_values():
    frame = simulate_panel(unit_count=80)
    frame["y"] += 0.3 * frame["income"] ** 2 + 1.5 * frame["tax"] * frame["noise"]
    result = shortlist.select(frame, "y", repeats=1, folds=3, fixed_effects=["state", "year"])
    assert result.shapes == {"tax": "line", "income": "curve", "policy": "category", "noise": "line"}
    assert result.interactions == [("tax", "noise")]

    encoding = result.selection.design.encoding
    matrix = encoding.encode(frame)
    indicators = pd.get_dummies(frame[["policy", "state", "year"]].astype(str), drop_first=True, dtype=float)
    expected = sm.OLS(frame["y"], sm.add_constant(np.hstack([matrix.dense.T, indicators]))).fit()
    assert_allclose(result.predict(frame, refit=True), expected.fittedvalues, atol=1e-8)


@pytest.mark.slow
def test_term_search_leaves_a_forced_variable_without_interactions():
    frame = simulate_panel(unit_count=80)
    frame["y"] += 1.5 * frame["tax"] * frame["noise"]
    assert not shortlist.select(frame, "y", repeats=1, folds=3, **TWO_WAY).interactions


def test_date_levels_match_in_another_format(tmp_path):
    frame = simulate_panel()
    frame["year"] = pd.to_datetime(frame["year"].astype(str) + "-03-25")
    result = shortlist.select(frame, "y", **TWO_WAY, **FAST)
    frame.to_csv(tmp_path / "new.csv", index=False, date_format="%d/%m/%Y")
    model = shortlist.read_model(serialize_model(result.analysis))
    assert_allclose(model.predict(tmp_path / "new.csv"), result.predict(frame))


def test_level_with_one_class_does_not_dominate_an_unseen_level():
    frame = simulate_binary_batches()
    frame.loc[frame["batch"].isin(["b0", "b1"]), "y"] = 0
    result = shortlist.select(frame, "y", fixed_effects=["batch"], **FAST)
    with pytest.warns(UserWarning, match="unseen"):
        predictions = result.predict(frame.assign(batch="new"))
    assert abs(predictions.mean() - frame["y"].mean()) < 0.15


def test_missing_predictor_is_imputed_within_its_unit():
    frame = simulate_panel()
    frame.loc[::9, "income"] = np.nan
    result = shortlist.select(frame, "y", keep=["tax"], fixed_effects=["state"], exclude=["noise", "year"], **FAST)
    filled = frame.assign(income=frame["income"].fillna(frame.groupby("state")["income"].transform("mean")))
    expected = smf.ols("y ~ tax + income + C(policy) + C(state)", filled).fit()
    assert_allclose(result.refit_table.loc[SLOPES, "coefficient"], expected.params[SLOPES])


def test_held_out_outcomes_do_not_affect_the_training_fit():
    frame, result = fit_panel()
    training_rows = np.flatnonzero(frame.index % 4)
    changed = frame.assign(y=frame["y"].where(frame.index % 4 > 0, 50 * frame["noise"]))
    other = shortlist.select(changed, "y", group="state", **TWO_WAY, **FAST)
    first, second = (
        fit_selection(fit.selection.linear_design, result.selection.settings, training_rows=training_rows)
        for fit in (result, other)
    )
    assert_allclose(first.slopes, second.slopes)


@pytest.mark.slow
def test_held_out_r2_excludes_the_fixed_effects():
    frame, result = fit_panel()
    null_fit = smf.ols("y ~ C(state) + C(year)", frame).fit()
    within_r2 = 1 - smf.ols(TWO_WAY_FORMULA, frame).fit().ssr / null_fit.ssr
    assert null_fit.rsquared > 0.9
    assert within_r2 - 0.1 < result.part("performance")["r2"] < within_r2


def test_saved_model_gives_an_unseen_unit_the_mean_intercept():
    frame, result = fit_panel()
    model = shortlist.read_model(serialize_model(result.analysis))
    assert_allclose(model.predict(frame), result.predict(frame))
    first_row_in_each_state = frame.assign(**frame.iloc[0].drop("state"))
    with pytest.warns(UserWarning, match="unseen"):
        unseen = model.predict(frame.iloc[:1].assign(state="elsewhere"))
    assert_allclose(unseen, model.predict(first_row_in_each_state).mean())


def test_selected_data_has_the_raw_outcome_and_the_fixed_effects():
    frame, result = fit_panel()
    data = extract_selected_data(result.analysis)
    assert list(data) == ["state", "year", "tax", "income", "policy", "y"]
    assert_allclose(data["y"], frame["y"])


def test_small_units_stay_in_one_fold():
    frame = simulate_panel(unit_count=12, year_count=3).drop(columns=["year", "area"])
    result = shortlist.select(frame, "y", fixed_effects=["state"], **FAST)
    fold_id = result.selection.cross_validation.repeats[0].folds.fold_id
    assert (pd.Series(fold_id).groupby(frame["state"]).nunique() == 1).all()


def test_global_test_is_calibrated_and_powerful_within_units():
    frame = simulate_panel()[["state", "year", "noise", "income", "y"]]
    settings = {"fixed_effects": ["state", "year"], **FAST}
    assert shortlist.select(frame, "y", **settings).global_p_value < 0.002
    assert shortlist.select(frame, "y", keep=["income"], **settings).global_p_value > 0.05


def test_forced_variable_with_detected_unit_asks_for_fixed_effects():
    frame = simulate_panel()
    with pytest.raises(InputError, match="in 40 of 40 groups") as caught:
        shortlist.select(frame, "y", keep=["tax"], **FAST)
    assert [dict(fix.change) for fix in caught.value.suggested_fixes] == [
        {"fixed_effects": ("state", "year")},
        {"fixed_effects": ("state",)},
        {"undo": ("within_units",)},
    ]


def test_question_is_a_hint_if_the_group_is_named_and_absent_for_a_unit_level_treatment():
    frame = simulate_panel()

    def list_hint_kinds(**settings):
        return [hint.kind for hint in shortlist.select(frame, "y", **FAST, **settings).hints]

    assert "within_units" in list_hint_kinds(keep=["tax"], group="state")
    assert "within_units" not in list_hint_kinds(keep=["area"])


def test_released_recipe_with_forced_variable_is_not_asked():
    content = MIGRATIONS["recipe"][1]({"settings": {"target": "y", "keep": ["tax"]}})
    undo = content["settings"]["reading"]["undo"]
    result = shortlist.select(simulate_panel(), "y", keep=["tax"], undo=undo, **FAST)
    assert result.selection.design.fixed_effects is None


def test_binary_refit_matches_logistic_regression_with_indicators():
    frame, result = fit_batches()
    expected = smf.logit("y ~ marker + C(batch)", frame).fit(disp=0)
    assert result.selected == ["marker"]
    assert_slopes_match(result, expected, ["marker"])
    assert_allclose(result.predict(frame, refit=True), expected.predict(), rtol=1e-6)


@pytest.mark.slow
def test_survival_refit_matches_cox_regression_with_indicators():
    frame, eta, rng = simulate_batches()
    frame = frame.assign(days=rng.exponential(np.exp(-eta)), y=(rng.random(len(frame)) < 0.8).astype(int))
    result = shortlist.select(frame, "y", duration="days", fixed_effects=["batch"], **FAST)
    expected = smf.phreg("days ~ marker + C(batch)", frame, status=frame["y"]).fit()
    assert result.selected == ["marker"]
    assert_allclose(result.refit_table[["coefficient", "se"]], [[expected.params[-1], expected.bse[-1]]], rtol=1e-5)


@pytest.mark.slow
def test_indicators_are_never_listed():
    _, result = fit_batches()
    tables = (
        result.variables,
        result.summary,
        result.coefficients,
        result.refit_table,
        result.part("stability").table,
        weigh_evidence(result, everything=True).table,
    )
    assert not [name for table in tables for name in table.index if name.startswith("batch")]
    assert result.cv["n_selected"].iloc[0] == 0


def test_size_limit_does_not_count_indicators():
    frame, eta, rng = simulate_batches()
    frame["y"] = rng.poisson(np.exp(eta + 0.5 * frame["noise"]))
    result = shortlist.select(frame, "y", family="poisson", fixed_effects=["batch"], max_variables=1, **FAST)
    assert result.selected == ["marker"]


@pytest.mark.slow
def test_nested_baseline_is_the_model_of_the_indicators():
    frame, result = fit_batches()
    null_deviance = smf.glm("y ~ C(batch)", frame, family=sm.families.Binomial()).fit().deviance / len(frame)
    performance = result.part("performance")
    assert null_deviance < performance["baseline_deviance"] < null_deviance + 0.15
    assert performance["baseline_auc"] > 0.6


def test_folds_split_groups_that_have_indicators():
    result = shortlist.select(simulate_binary_batches(), "y", fixed_effects=["batch"], group="batch", **FAST)
    structure = result.selection.design.structure
    assert (pd.crosstab(structure.groups, make_folds(structure, 4, (0,)).fold_id) == 10).all(axis=None)


def test_matched_pairs_are_referred_to_strata():
    frame = simulate_binary_batches().assign(batch=np.arange(320) // 4)
    with pytest.raises(InputError, match="`strata`"):
        shortlist.select(frame, "y", fixed_effects=["batch"], **FAST)


@pytest.mark.slow
def test_proportional_odds_test_controls_for_the_fixed_effects():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.standard_normal(600), "site": rng.choice(list("ABC"), 600)})
    latent = frame["x"] + (frame["site"] == "A") + rng.logistic(size=600)
    frame["y"] = pd.qcut(latent, 3, labels=["low", "medium", "high"])
    choices = {"family": "ordinal", **FAST}
    actual = shortlist.select(frame, "y", fixed_effects=["site"], **choices).part("assumption").table
    expected = shortlist.select(frame, "y", keep=["site"], **choices).part("assumption").table
    assert actual.at["x", "p"] == pytest.approx(expected.at["x", "p"])
