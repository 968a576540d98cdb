"""The degrees of freedom that AICc and BIC use."""

import shortlist
from shortlist.selection.lambda_rules import compute_degrees_of_freedom
from simulate import build_frame, simulate_arrays


def test_multinomial_degrees_of_freedom_equal_those_of_statsmodels():
    frame = build_frame(*simulate_arrays(200, 6, "multinomial"))
    result = shortlist.select(frame, "y", family="multinomial", penalty="lasso", shapes=False, folds=3, repeats=1)
    selection = result.selection
    df = compute_degrees_of_freedom(selection.curve, selection.solver)[selection.lambda_index]
    assert df == result.refit.df_model > 0
