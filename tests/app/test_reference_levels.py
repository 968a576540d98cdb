"""The pickers of the reference level and the focal variable."""

from simulate import simulate_mixed_table


def test_pickers_set_reference_level_and_focal_variable(app):
    app.upload_table(simulate_mixed_table(), "y").select_tab("data tab", "More options")
    app.set_value("reference variable", "region").set_value("reference", "east")
    app.open_page("penalty").set_value("goal", "effect").set_value("keep", ["member"])
    assert "ordinary 95% interval" in app.text
    assert app.workspace.settings.reference == {"region": "east"}
    assert app.workspace.settings.keep == ("member",)
