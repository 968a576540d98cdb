"""Gaussian, binomial and Poisson fits against R's glmnet 5.0, run to convergence on the same folds and grid."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from glmnet.glm_cases import CASES, REFERENCE_PATH, build_table
from glmnet.reference import PENALTY_BY_L1_RATIO

REFERENCE = json.loads(REFERENCE_PATH.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_cv_curve_lambda_and_selected_variables_match_glmnet(case):
    family, shape, l1_ratio = case.split("-")
    expected = REFERENCE[case]
    frame = build_table(case)
    if shape == "sparse":
        frame = frame.astype({name: pd.SparseDtype(float, 0.0) for name in frame if name.startswith("x")})
    years_setting = {"exposure": "years"} if family == "poisson" else {"exclude": ["years"]}
    actual = shortlist.select(
        frame,
        "y",
        family=family,
        penalty=PENALTY_BY_L1_RATIO[l1_ratio],
        rule="1se",
        shapes=False,
        lambdas=expected["lambdas"],
        fold_column="fold",
        weights="weight",
        **years_setting,
    )
    assert actual.cv["n_selected"].iloc[-1] > 0
    assert_allclose(actual.cv["mean"], expected["mean"], rtol=1e-3)
    assert_allclose(actual.cv["se"], expected["se"], rtol=5e-3)
    assert actual.lambda_ == pytest.approx(expected["1se"], rel=1e-8)
    assert actual.selected == list(expected["coefficients"])
    assert_allclose(actual.coefficients[actual.selected], list(expected["coefficients"].values()), atol=1e-4)
    assert actual.intercept == pytest.approx(expected["intercept"], abs=1e-4)
