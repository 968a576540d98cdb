"""Fixtures that start Chromium and the app's server."""

import os

import pytest
from playwright.sync_api import sync_playwright

from browser.client import CHROMIUM_ARGUMENTS, CHROMIUM_PATH, STREAMLIT_COMMAND, BrowserClient, run_server


@pytest.fixture(scope="session")
def chromium():
    """The path of Chromium. Without one the test is skipped, or fails if SHORTLIST_REQUIRE_BROWSER is 1."""
    if CHROMIUM_PATH is None:
        reason = "the browser tests need Chromium on the PATH"
        if os.environ.get("SHORTLIST_REQUIRE_BROWSER") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    return CHROMIUM_PATH


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    """The URL and process of a server. It runs in another directory, so it must find its config beside app.py."""
    directory = tmp_path_factory.mktemp("server")
    with run_server(STREAMLIT_COMMAND, directory / "log", cwd=directory) as url_and_process:
        yield url_and_process
    assert "Traceback" not in (directory / "log").read_text()


@pytest.fixture
def open_client(browser, server):
    """A function that opens a URL path of the server in a new browser context, and returns its `BrowserClient`."""
    url, _ = server
    yield lambda path="": BrowserClient(browser, url + path)
    for context in browser.contexts:
        context.close()
