"""Stability selection against R's stabs 0.7.1."""

import json

import pytest
from numpy.testing import assert_allclose

from glmnet.stabs_cases import BOUND_ARGUMENTS, BOUND_CASE, FREQUENCY_CASES, REFERENCE_PATH, run_selection
from shortlist.sensitivity.stability import compute_false_positive_bound

REFERENCE = json.loads(REFERENCE_PATH.read_text())


@pytest.mark.parametrize("case", FREQUENCY_CASES)
def test_selection_frequencies_match_stabsel(case):
    frequencies = run_selection(case).stability["frequency"]
    assert_allclose(frequencies[[f"x{j}" for j in range(30)]], REFERENCE[case], atol=0.021)


def test_false_positive_bound_and_its_domain_match_stabs():
    actual = [compute_false_positive_bound(*arguments) for arguments in BOUND_ARGUMENTS]
    assert_allclose(actual, list(map(float, REFERENCE[BOUND_CASE])), rtol=5e-3)  # stabs rounds to three digits
