"""The controls for ordered predictors and variable groups."""

import numpy as np
import pandas as pd


def test_drafts_apply_and_can_be_removed(app):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["q1", "q2", "score"])
    app.upload_table(frame.assign(tree=np.tile(["oak", "elm", "yew"], 20)), "score")
    app.select_tab("data tab", "More options")

    app.set_value("group name draft", "mood")
    app.set_value("group members draft", ["q1", "q2"])
    app.click_button("Add the group")
    app.set_value("ordered draft tree", ["yew", "oak", "elm"])
    app.click_button("Apply the order")
    assert app.workspace.settings.variable_groups == {"mood": ("q1", "q2")}
    assert app.design.encoding.categorical_terms[0].levels == ("yew", "oak", "elm")

    app.click_button_by_key("remove variable_groups")
    app.click_button_by_key("remove ordered")
    assert not app.workspace.settings.variable_groups
    assert not app.workspace.settings.ordered
