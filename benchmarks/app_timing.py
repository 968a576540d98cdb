"""Runs the app with Chromium clients, for the benchmarks that time it."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from browser.client import (
    CHROMIUM_ARGUMENTS,
    CHROMIUM_PATH,
    IDLE_MILLISECONDS,
    STREAMLIT_COMMAND,
    BrowserClient,
    run_server,
)

__all__ = ["IDLE_MILLISECONDS", "BrowserClient", "measure_redraw_milliseconds", "run_app"]

# Records the time of the last input event and of the last visible change. Tables are painted on a canvas, so
# `fillText` counts as a change. Their text for screen readers is added later, inside the canvas, and is ignored.
_INSTALL_TIMERS_SCRIPT = """() => {
    if (window.hasTimers) return;
    window.hasTimers = true;
    const recordInput = () => { window.lastInputTime = performance.now() };
    const recordChange = () => { window.lastChangeTime = performance.now() };
    for (const event of ['click', 'keydown']) addEventListener(event, recordInput, true);

    const isVisible = ({target}) => !(target.closest ? target : target.parentElement)?.closest('canvas');
    const options = {subtree: true, childList: true, characterData: true, attributeFilter: ['d', 'transform']};
    new MutationObserver(mutations => mutations.some(isVisible) && recordChange()).observe(document.body, options);

    const fillText = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (...args) { recordChange(); fillText.apply(this, args) };
}"""


@contextmanager
def run_app(*flags: str) -> Iterator[tuple[Callable[[], BrowserClient], psutil.Process]]:
    """Start the app with the Streamlit `flags`. Yield a function that opens a new session, and the server process."""
    with (
        tempfile.TemporaryDirectory() as log_directory,
        run_server(STREAMLIT_COMMAND, Path(log_directory) / "log", *flags) as (url, server),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGUMENTS)
        yield lambda: BrowserClient(browser, url), psutil.Process(server.pid)


def measure_redraw_milliseconds(client: BrowserClient, action: Callable[[], object]) -> float:
    """Call `action`, and return the time from its click or key press to the last visible change in `client`."""
    client.page.evaluate(_INSTALL_TIMERS_SCRIPT)
    action()
    client.wait_until_idle(idle_milliseconds=600)
    return client.page.evaluate("window.lastChangeTime - window.lastInputTime")
