"""The Data page's offers to transform columns, and their reversal."""

import numpy as np
import pandas as pd
import pytest

from transforms.tables import make_counts, make_option_lists

pytestmark = pytest.mark.slow


def test_split_is_offered_and_clearing_it_drops_the_settings_of_its_outputs(app):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"modes": make_option_lists(rng, 60), "x": rng.normal(size=60), "y": rng.normal(size=60)})
    app.upload_table(frame).click_button("Split it").set_value("keep", ["modes: Bike"])
    assert "modes: Bike" in app.design.variables
    app.select_tab("data tab", "More options").set_value("split", [])
    assert app.workspace.settings.keep == ()
    assert "modes" in app.workspace.table.frame


def test_one_hot_repair_can_be_undone(app):
    frame = pd.get_dummies(pd.DataFrame({"y": np.sin(np.arange(60)), "arm": np.tile(list("abc"), 20)}))
    assert app.upload_table(frame).design.variables == ["arm"]
    assert "arm_a" in app.click_button_by_key("undo one_hot").design.variables


def test_confounded_depth_is_answered_with_a_button(app):
    is_case = np.arange(60) % 2
    app.upload_table(make_counts(np.random.default_rng(0), 1 + is_case).assign(y=is_case))
    assert app.click_button("Normalize the counts").design.settings.normalize == ("gene0..gene59",)
