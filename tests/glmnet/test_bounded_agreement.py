"""Linear terms under `increasing` and `decreasing` against R's glmnet 5.0 with limits of 0."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shortlist
from glmnet.bounded_cases import CASES, COMPARED_COLUMN_COUNT, DECREASING, INCREASING, REFERENCE_PATH, build_table
from glmnet.reference import PENALTY_BY_L1_RATIO
from simulate import TEXTBOOK_SETTINGS

REFERENCE = json.loads(REFERENCE_PATH.read_text())


@pytest.mark.parametrize("case", CASES)
def test_cv_curve_lambda_and_coefficients_match_glmnet(case):
    family, _, l1_ratio = case.split("-")
    expected = REFERENCE[case]
    settings = TEXTBOOK_SETTINGS | {"family": family, "penalty": PENALTY_BY_L1_RATIO[l1_ratio]}
    actual = shortlist.select(
        build_table(case),
        "y",
        duration="years" if family == "cox" else None,
        fold_column="fold",
        lambdas=expected["lambdas"],
        increasing=INCREASING,
        decreasing=DECREASING,
        **settings,
    )
    assert_allclose(actual.cv["mean"], expected["mean"], rtol=1e-3)
    assert actual.lambda_ == pytest.approx(expected["1se"], rel=1e-6)
    slopes = actual.at(expected["lambdas"][-1]).coefficients.to_numpy()[:COMPARED_COLUMN_COUNT]
    assert_allclose(slopes, expected["slopes"], atol=1e-4)
    assert np.array_equal(slopes == 0, np.equal(expected["slopes"], 0))
