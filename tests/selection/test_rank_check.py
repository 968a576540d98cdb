"""OLS refuses a table that is too wide before any long computation."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from assertions import raises_input_error
from shortlist.selection import procedure, rank_check


@pytest.mark.parametrize(("row_count", "expected_code"), [(12, "ols_too_few_rows"), (40, "ols_too_many_columns")])
def test_column_count_is_checked_before_the_term_search(monkeypatch, row_count, expected_code):
    monkeypatch.setattr(rank_check, "MAX_GRAM_SIZE", 14)
    monkeypatch.setattr(procedure, "search_terms", lambda *_: pytest.fail("The term search ran"))
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 16))).add_prefix("x")
    with raises_input_error(expected_code, "15"):
        shortlist.select(frame, "x0", penalty="ols")
