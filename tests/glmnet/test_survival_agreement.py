"""Late entry, strata, matched sets and competing events against R's coxph, clogit, cox.zph, survfit and glmnet."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

import shortlist
from glmnet.survival_cases import (
    HORIZON,
    PREDICTED_ROW_COUNT,
    PREDICTORS,
    REFERENCE_PATH,
    SETTINGS_BY_CASE,
    build_table,
)
from shortlist.inference.assumptions import check_assumption
from shortlist.inference.kaplan_meier import estimate_kaplan_meier
from shortlist.persistence.model_file import serialize_model
from simulate import TEXTBOOK_SETTINGS

REFERENCE = json.loads(REFERENCE_PATH.read_text())
SURVIVAL_CASES = [case for case, settings in SETTINGS_BY_CASE.items() if "duration" in settings]
ROLE_COLUMNS = ["fold", "start", "stop", "site", "set", "weight"]


def select_case(case, excluded_columns=(), **choices):
    """Run the textbook Lasso on the table of `case` without `excluded_columns`, with further `choices`."""
    settings = TEXTBOOK_SETTINGS | SETTINGS_BY_CASE[case] | {"fold_column": "fold", "undo": "all"} | choices
    return shortlist.select(build_table(case), "y", exclude=[*ROLE_COLUMNS, *excluded_columns], **settings)


@cache
def fit_predictors(case):
    """Return the result for `case` in which exactly `PREDICTORS` are selected."""
    return select_case(case, ["x3", "x4", "x5"], lambdas=[0.02, 0.01], at_lambda=0.01)


@pytest.mark.parametrize("case", SETTINGS_BY_CASE)
def test_refit_and_c_index_match_r(case):
    result = fit_predictors(case)
    expected = REFERENCE[case]
    table = result.refit_table.loc[PREDICTORS]
    assert_allclose(table["coefficient"], expected["coefficients"], atol=1e-6)
    assert_allclose(table["se"], expected["se"], rtol=1e-5)
    problem = result.selection.design.problem
    eta = build_table(case)[PREDICTORS].to_numpy() @ expected["coefficients"]
    c_index = problem.family.get_measure("c_index").score(problem.y, eta, problem.weights)
    assert_allclose(c_index, expected["c_index"], rtol=1e-8)


@pytest.mark.parametrize("case", ["entry", "both"])
def test_cluster_robust_standard_errors_match_coxph(case):
    result = select_case(case, ["x3", "x4", "x5"], group="set", lambdas=[0.02, 0.01], at_lambda=0.01)
    row_count, cluster_count, parameter_count = 240, 48, 4
    cr1_factor = cluster_count / (cluster_count - 1) * (row_count - 1) / (row_count - parameter_count)
    actual = result.refit_table.loc[PREDICTORS, "se"] / np.sqrt(cr1_factor)
    assert_allclose(actual, REFERENCE[case]["cluster_se"], rtol=1e-5)


@pytest.mark.parametrize("case", ["entry", "strata", "all", "matched"])
def test_statsmodels_refit_matches_r(case):
    refit = fit_predictors(case).refit
    assert_allclose(refit.llf, REFERENCE[case]["log_likelihood"], rtol=1e-7)


@pytest.mark.parametrize("case", SURVIVAL_CASES)
def test_proportional_hazards_test_matches_cox_zph(case):
    check = check_assumption(fit_predictors(case).selection)
    assert_allclose([*check.table.loc[PREDICTORS, "chi2"], check.overall["chi2"]], REFERENCE[case]["zph"], rtol=1e-4)


@pytest.mark.parametrize("case", SURVIVAL_CASES)
def test_saved_model_risks_match_survfit(case):
    model = shortlist.read_model(serialize_model(fit_predictors(case).analysis), refit=True)
    rows = build_table(case).head(PREDICTED_ROW_COUNT).drop(columns=["y", "stop"])
    assert_allclose(model.predict(rows, horizon=HORIZON), REFERENCE[case]["risks"], atol=1e-6)


@pytest.mark.parametrize("case", ["entry", "strata", "competing", "all"])
def test_cumulative_incidence_matches_survfit(case):
    y = np.ceil(fit_predictors(case).selection.design.problem.y)
    curve = estimate_kaplan_meier(y, np.ones(len(y)), np.array([4, HORIZON]))
    survival = curve["survival"]
    assert_allclose(1 - survival, REFERENCE[case]["incidence"], atol=1e-9)
    if "entry" not in SETTINGS_BY_CASE[case]:  # with late entry, R's jackknife differs from the delta method
        se = np.log(np.log(curve["low"]) / np.log(survival)) * survival * -np.log(survival) / ndtri(0.975)
        assert_allclose(se, REFERENCE[case]["incidence_se"], rtol=1e-6)


@pytest.mark.parametrize("case", ["entry", "strata", "both"])
def test_path_and_cv_curve_match_glmnet(case):
    expected = REFERENCE[case]
    result = select_case(case, lambdas=expected["lambdas"])
    path = [result.at(lambda_).coefficients.to_numpy() for lambda_ in expected["lambdas"]]
    assert_allclose(np.ravel(path), expected["path"], atol=2e-4)
    assert_allclose(result.cv["mean"], expected["cv_mean"], rtol=1e-3)
