"""Widget and tab state that depends on the synchronization between the browser and the server."""

import io
import re

import pandas as pd
from numpy.testing import assert_array_equal

from app.driver import to_csv_bytes
from browser.client import SLOW_STREAMLIT_COMMAND, BrowserClient, run_server
from shortlist import examples

HEADLINE_PATTERN = re.compile(r"at λ = (\S+) keeps \S+")


def download_predictions(client):
    """Return the prediction column of the CSV file that `client` downloads."""
    return pd.read_csv(io.BytesIO(client.download_file("Predictions")))["prediction"]


def test_slow_jobs_preserve_widget_values_and_restart_is_reported(browser, tmp_path):
    frame = examples.textbook(40, 6)
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as writer:
        frame.add_prefix("old ").to_excel(writer, sheet_name="first", index=False)
        frame.rename(columns={"y": "price"}).to_excel(writer, sheet_name="second", index=False)
    log_path = tmp_path / "log"
    with run_server(SLOW_STREAMLIT_COMMAND, log_path) as (url, _):
        client = BrowserClient(browser, url)
        client.upload_file("book.xlsx", workbook.getvalue())
        client.select_tab("Read options")
        expected_values = {"Sheet": "second", "Outcome": "price", "Set aside": "x5"}
        for label, value in expected_values.items():
            client.select_option(label, value)
        client.toggle_expander("Use other data")
        client.upload_file("broken.csv", b"Error 403: Forbidden\nYou may not download this file.\n")
        client.click_button("Dismiss")
        assert {label: client.get_picker_value(label) for label in expected_values} == expected_values

        client.open_page("Tuning")
        client.click_button("Lowest CV error", "radio")
        client.toggle_expander("Cross-validation settings")
        seed_input = client.page.get_by_label("Seed", exact=True)
        with client.expect_server_request():
            seed_input.fill("7")
            client.page.keyboard.press("Enter")
        assert client.page.get_by_role("radio", name="Lowest CV error").is_checked()
        assert seed_input.input_value() == "7"
        client.wait_for_text("of 5 variables")
    assert "Traceback" not in log_path.read_text()
    with run_server(SLOW_STREAMLIT_COMMAND, log_path, port=url.rpartition(":")[2]):
        client.wait_for_text("Shortlist was restarted")
        client.wait_until_idle()
        assert "of 5 variables" not in client.text
    client.context.close()


def test_rapid_slider_keys_after_curve_click_leave_consistent_lambda(open_client):
    client = open_client()
    client.click_button("Textbook case")
    client.open_page("Tuning")
    client.click_curve(0.5)
    clicked_lambda = float(HEADLINE_PATTERN.search(client.text)[1])
    slider = client.page.get_by_role("slider")
    with client.expect_server_request():
        for _ in range(4):
            slider.press("ArrowRight", delay=120)
    client.wait_until_idle(1000)
    headline, lambda_text = HEADLINE_PATTERN.search(client.text).group(0, 1)
    assert float(lambda_text) > clicked_lambda
    assert lambda_text in client.page.get_by_test_id("stSliderThumbValue").inner_text()
    client.open_page("Survivors")
    assert headline in client.text


def test_duplicate_upload_message_is_ignored(open_client):
    client = open_client()
    start_index = client.page.evaluate("window.sent.length")
    client.upload_file("study.csv", to_csv_bytes(examples.textbook(60, 6)))
    with client.expect_server_request():
        resend_script = "start => window.sent.slice(start).forEach(message => window.socket.send(message))"
        client.page.evaluate(resend_script, start_index)
    assert "60 rows" in client.text
    assert "Back to" not in client.text
    assert "internal error" not in client.text


def test_tabs_keep_separate_sessions_and_new_tab_can_copy_one(open_client):
    first = open_client()
    first.click_button("Diabetes")
    second = first.open_browser_tab()
    second.click_button("Textbook case")
    for client in (first, second):
        client.page.goto("about:blank")
    for client in (first, second):
        client.page.goto(client.url)
    first.wait_for_text("442 rows")
    second.wait_for_text("100 rows")

    first.close_websocket()
    first.select_option("Set aside", "bmi")
    first.page.close()
    third = second.open_browser_tab()
    assert "442 rows" not in third.text
    third.toggle_expander("Continue from another tab")
    third.click_button("Diabetes · outcome")
    assert third.get_picker_value("Set aside") == "bmi"


def test_reload_preserves_comparison_and_scoring_options(open_client):
    content = to_csv_bytes(examples.textbook(60, 6))
    client = open_client()
    client.upload_file("study.csv", content)
    client.open_page("Penalty")
    client.click_button("Elastic Net and Ridge", "radio")
    client.reload_page()
    client.wait_for_text("Variables selected by each penalty")

    client.open_page("Export")
    client.click_button("Deploy", "radio")
    client.select_tab("Score new rows")
    client.upload_file("new.csv", content)
    client.page.get_by_text("Predict with the refit").click()
    client.wait_for_text("from the refit")
    expected = download_predictions(client)
    client.reload_page()
    assert_array_equal(download_predictions(client), expected)
