"""The app's controls for a second table."""

import pandas as pd
import pytest

from app.driver import to_csv_bytes

pytestmark = pytest.mark.slow

FIRST_TABLE = pd.DataFrame({"patient": [f"P{index:02}" for index in range(30)], "y": [1.5, 2.25, 4.0] * 10})
SECOND_TABLE = pd.DataFrame(
    {"patient": [f"P{index:02}" for index in range(2, 32)], "visit": ["01/02/2024", "03/04/2024"] * 15}
)


def test_second_table_has_its_own_date_order_and_lists_unmatched_identifiers(app):
    app.upload_table(FIRST_TABLE).select_tab("data tab", "Join a table")
    assert "second table" in app.upload_file("join", "visits.csv", to_csv_bytes(SECOND_TABLE)).errors
    assert not app.click_button("The day comes first").errors
    assert app.workspace.table.frame["visit"][0].month == 2
    assert "`P00` `P01`" in app.text
    assert "`P30` `P31`" in app.text

    app.open_expander("join options").set_value("join day_first", False)
    assert app.workspace.table.frame["visit"][0].month == 1
    assert app.workspace.settings.reading.day_first is None
    assert len(app.workspace.table.frame) == 28
    assert len(app.click_button_by_key("undo unmatched_rows").workspace.table.frame) == 30


def test_join_after_a_failed_upload_applies_to_the_current_table(app):
    app.upload_table(FIRST_TABLE).select_tab("data tab", "Join a table")
    assert app.upload_file("table", "broken.csv", b"a,b\n").errors
    assert not app.upload_file("join", "doses.csv", to_csv_bytes(FIRST_TABLE.rename(columns={"y": "dose"}))).errors
    assert list(app.workspace.table.frame) == ["patient", "y", "dose"]
