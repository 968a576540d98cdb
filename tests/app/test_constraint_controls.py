"""The Tuning page's controls for `increasing` and `decreasing`."""

import pytest

from app.driver import AppDriver
from simulate import build_frame, simulate_arrays


@pytest.mark.slow
def test_constraint_is_reported_and_moves_between_directions():
    app = AppDriver().upload_table(build_frame(*simulate_arrays(80, 5)), "y")
    app.open_page("tuning").open_expander("term options")
    assert "The monotone constraint binds" in app.set_value("increasing", ["x1"]).text
    assert "x1" not in app.analysis.selection.selected
    assert "The monotone constraint does not bind" in app.set_value("decreasing", ["x1"]).text
    assert app.workspace.settings.increasing == ()
