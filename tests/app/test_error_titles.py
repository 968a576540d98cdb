"""The errors that the pages show name controls by their titles."""

from shortlist.io.options import READ_OPTION_TITLES


def test_fit_error_is_reported_with_control_titles(textbook_app):
    textbook_app.open_page("tuning")
    textbook_app.change_settings(penalty="ridge", max_variables=1).run_page()
    assert "**Maximum number of variables** is 1" in textbook_app.errors
    assert "`" not in textbook_app.errors


def test_read_error_names_a_control_on_the_page(app):
    app.upload_file("table", "table.csv", b"a,b\n").open_expander("failed load options")
    assert "set the **header row**." in app.errors
    assert app.get_widget("reading header_row").label == READ_OPTION_TITLES["header_row"]
