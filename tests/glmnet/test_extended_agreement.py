"""Gamma, Tweedie, Cox and multinomial fits against R's glmnet 5.0, run to convergence on the same folds and grid."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shortlist
from glmnet.extended_cases import CASES, REFERENCE_PATH, build_table
from glmnet.reference import PENALTY_BY_L1_RATIO
from simulate import TEXTBOOK_SETTINGS

REFERENCE = json.loads(REFERENCE_PATH.read_text())
# The setting that names the `years` column.
YEARS_SETTING_BY_FAMILY = {"gamma": "exposure", "tweedie": "exposure", "cox": "duration", "multinomial": "exclude"}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_cv_curve_lambda_and_coefficients_match_glmnet(case):
    family, _, l1_ratio = case.split("-")
    expected = REFERENCE[case]
    settings = TEXTBOOK_SETTINGS | {
        "family": family,
        "penalty": PENALTY_BY_L1_RATIO[l1_ratio],
        "lambdas": expected["lambdas"],
        YEARS_SETTING_BY_FAMILY[family]: "years",
    }
    actual = shortlist.select(build_table(case), "y", fold_column="fold", weights="weight", **settings)
    assert_allclose(actual.cv["mean"], expected["mean"], rtol=1e-3)
    assert_allclose(actual.cv["se"], expected["se"], rtol=5e-3)
    assert actual.lambda_ == pytest.approx(expected["1se"], rel=1e-6)
    slopes = actual.at(expected["lambdas"][9]).coefficients.to_numpy()[:40].T.ravel()
    assert np.count_nonzero(slopes) >= 2
    assert_allclose(slopes, expected["slopes at the tenth lambda"], atol=2e-4)
