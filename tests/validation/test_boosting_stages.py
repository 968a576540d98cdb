"""The boosting baseline reports progress between stages, which change no prediction."""

import numpy as np
import pytest

from shortlist.design.row_structure import RowStructure
from shortlist.families import FAMILIES
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem
from shortlist.validation import boosting_baseline
from simulate import simulate_arrays


@pytest.mark.slow
def test_staged_fit_equals_one_fit_and_reports_each_stage(monkeypatch):
    problem = Problem.from_arrays(*simulate_arrays(300, 6), FAMILIES["gaussian"])
    split = np.arange(250), np.arange(250, 300)
    monkeypatch.setattr(boosting_baseline, "MAX_ITERATIONS", 15)

    def predict_in_stages(stage_size):
        fractions = []
        monkeypatch.setattr(boosting_baseline, "ITERATIONS_PER_STAGE", stage_size)
        eta = boosting_baseline._predict_boosting_fold(
            problem, RowStructure(300), Settings(target="y"), split, lambda fraction, _text: fractions.append(fraction)
        )
        return eta, fractions

    expected_eta, _ = predict_in_stages(15)
    eta, fractions = predict_in_stages(5)
    np.testing.assert_allclose(eta, expected_eta, rtol=1e-12)
    assert fractions == pytest.approx([0, 1 / 3, 2 / 3])
