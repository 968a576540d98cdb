"""The input for the maximum number of variables, after a click on the cross-validation curve."""

import pytest

pytestmark = pytest.mark.browser


def test_limit_does_not_return_after_a_click_on_the_curve(open_client):
    client = open_client()
    client.click_button("Textbook case")
    client.open_page("Tuning")
    client.toggle_expander("Limit the number of variables")
    limit_input = client.page.get_by_role("spinbutton", name="Maximum number of variables")
    with client.expect_server_request():
        limit_input.fill("1")
        limit_input.press("Enter")
    client.wait_for_text("keeps 1 of 50")

    client.click_curve(0.5)
    client.page.get_by_text("keeps 1 of 50").wait_for(state="detached")
    client.click_button("Lowest CV error", "radio")
    assert "keeps 1 of 50" not in client.text
    assert limit_input.input_value() == ""
