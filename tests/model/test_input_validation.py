"""Prediction data whose coding differs from the training data's is rejected."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from assertions import raises_input_error


@pytest.mark.parametrize("yes_fraction", [0.2, 0.8])
def test_recoded_binary_predictor_is_rejected_whichever_level_is_commoner(yes_fraction):
    rng = np.random.default_rng(0)
    is_member = rng.random(100) < yes_fraction
    frame = pd.DataFrame({"member": np.where(is_member, "yes", "no"), "y": 5 * is_member + rng.standard_normal(100)})
    result = shortlist.select(frame, "y", repeats=1)
    with raises_input_error("level_coding_mismatch", "'member'"):
        result.predict(pd.DataFrame({"member": ["oui", "non"]}))
