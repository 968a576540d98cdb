"""The exports of a best subset agree with the list that is shown."""

import numpy as np
import pytest

import shortlist
from shortlist.report.summary_text import format_headline
from simulate import build_frame, simulate_arrays, simulate_mixed_table

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_pipeline_predicts_as_the_best_subset_does(family):
    frame = simulate_mixed_table() if family == "gaussian" else build_frame(*simulate_arrays(300, 8, family, rho=0.5))
    result = shortlist.select(frame, "y", family=family, max_variables=2, repeats=1)
    assert format_headline(result.analysis).startswith("Best-subset search keeps 2 of")
    for model in (result, result.at(result.lambda_)):
        np.testing.assert_allclose(model.pipeline.predict(frame), model.predict(frame), rtol=1e-3, atol=1e-3)


def test_pipeline_repeats_the_search_on_the_reference_model():
    rng = np.random.default_rng(0)
    factor = rng.standard_normal(100)
    x = rng.standard_normal((100, 200))
    x[:, :80] += 0.5 * factor[:, None]
    frame = build_frame(x, factor + rng.standard_normal(100))
    result = shortlist.select(frame, "y", max_variables=2, repeats=1)
    assert result.selection.curve.penalty.kind.is_preconditioned
    assert result.selection.curve.subset_size == 2
    np.testing.assert_allclose(result.pipeline.predict(frame), result.predict(frame), atol=1e-5)
