"""report.html in a real browser, with the network disabled."""

import re

import numpy as np
import pytest

from browser.client import CHROMIUM_PATH
from export.fixtures import select_quickly
from shortlist.examples import textbook
from shortlist.export.formats.html_report import render_html_report
from shortlist.report.check_results import CheckResults

PRINTABLE_WIDTH_PIXELS = 673  # A4 minus the margins, in CSS pixels
FIND_OVERFLOWING_SCRIPT = """(elements, width) => elements
    .filter(element => element.getBoundingClientRect().right > width + 1)
    .map(element => element.innerText)"""

pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="Chromium is not installed")


def test_report_loads_offline_and_prints_without_overflow(tmp_path):
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    long_name = "A_name_with_no_place_to_break_" * 4
    frame = textbook(80, 8).rename(columns={"x0": long_name, "x1": "<b>x</b>"})
    frame["kind"] = np.where(frame.pop("x2") > 0, "a level with a rather long name " * 2, "b")
    checks = CheckResults.from_analysis(select_quickly(frame, "y").analysis, include_resampling=True)
    report_path = tmp_path / "report.html"
    report_path.write_bytes(render_html_report(checks))

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH)
        page = browser.new_page(offline=True, viewport={"width": PRINTABLE_WIDTH_PIXELS, "height": 900})
        requested_urls = []
        console_messages = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.on("console", lambda message: console_messages.append(message.text))
        page.goto(report_path.as_uri())
        page.emulate_media(media="print")
        assert requested_urls == [report_path.as_uri()]
        assert console_messages == []
        assert page.locator("table, figure").evaluate_all(FIND_OVERFLOWING_SCRIPT, PRINTABLE_WIDTH_PIXELS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= PRINTABLE_WIDTH_PIXELS
        assert "<b>x</b>" in page.locator("td").all_inner_texts()
        assert page.locator("svg").count() >= 8
        page_count = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
        assert 4 <= page_count <= 14
        page.locator(".appendices").evaluate("element => element.remove()")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) <= 2
        browser.close()
