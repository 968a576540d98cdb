"""The Data page's controls for `where` and `derive`."""

import numpy as np
import pandas as pd
import pytest

from app.driver import AppDriver
from shortlist.ui.controls.expressions import EXPRESSION_DRAFT, FILTER_DRAFT, NAME_DRAFT

pytestmark = pytest.mark.slow


@pytest.fixture
def app():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["before", "after", "dose"])
    frame["age"] = np.tile([10, 30, 40, 50, 60, np.nan], 10)
    return AppDriver().upload_table(frame, "after").select_tab("data tab", "More options")


def test_filter_is_previewed_then_applied_and_removed(app):
    assert "Did you mean" in app.set_value(FILTER_DRAFT, "agee >= 18").errors
    assert "kept 40 of 60 rows" in app.set_value(FILTER_DRAFT, "age >= 18").text
    assert app.workspace.settings.where is None
    assert app.click_button("Apply the filter").metrics["Rows used"] == "40 of 60"
    assert app.click_button_by_key("remove where").metrics["Rows used"] == "60"


def test_derived_column_can_be_the_outcome_until_it_is_removed(app):
    app.set_value(NAME_DRAFT, "change").set_value(EXPRESSION_DRAFT, "after - before").click_button("Add the column")
    assert set(app.set_value("target", "change").design.variables) == {"dose", "age"}
    assert app.click_button_by_key("remove derived change").workspace.settings.target == ""
