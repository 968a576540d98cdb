"""Start the app's server and drive it with Playwright, for the browser tests and the page benchmarks."""

import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
CHROMIUM_PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# Emulating a GPU, and rendering the browser's own toolbar in each context, take more processor time than the app does.
CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,"
    "PreloadTopChromeWebUI",
]
_STREAMLIT_ARGUMENTS = ["run", str(REPOSITORY_ROOT / "app.py")]
STREAMLIT_COMMAND = [sys.executable, "-m", "streamlit", *_STREAMLIT_ARGUMENTS]
# Delays every job beyond the pages' timeouts, as a large table would.
_DELAYED_JOBS_SCRIPT = f"""
import sys
import time

sys.path.insert(0, {str(REPOSITORY_ROOT / "core")!r})

from shortlist.ui.state.jobs import Job
from streamlit.web.cli import main

original_run_task = Job._run_task

def run_task_after_delay(job, *args):
    time.sleep(1.1)
    original_run_task(job, *args)

Job._run_task = run_task_after_delay
main()
"""
SLOW_STREAMLIT_COMMAND = [sys.executable, "-c", _DELAYED_JOBS_SCRIPT, *_STREAMLIT_ARGUMENTS]
TIMEOUT_SECONDS = 300  # the first start compiles the solver
IDLE_MILLISECONDS = 350  # how long a page must be inactive to count as idle
_POLL_INTERVAL_MILLISECONDS = 20

# Exposes the page's WebSocket as `window.socket`, and the messages that it has sent as `window.sent`.
_RECORD_WEBSOCKET_SCRIPT = """const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (message) {
    window.socket = this;
    (window.sent ??= []).push(message.slice());
    send.call(this, message);
};"""
# True after more than `pollCount` consecutive polls with no running script, progress bar or stale element.
_IS_IDLE_SCRIPT = """pollCount => {
    const app = document.querySelector('[data-testid=stApp]');
    const busy = !app || app.dataset.testScriptState !== 'notRunning' || !document.querySelector('h1')
        || app.dataset.testConnectionState !== 'CONNECTED'
        || document.querySelector('[data-testid=stProgress], [data-testid=stSkeleton], [data-stale=true]');
    window.idlePolls = busy ? 0 : (window.idlePolls ?? 0) + 1;
    return window.idlePolls > pollCount;
}"""


def _find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def run_server(command, log_path, *flags, port=None, **popen_options):
    """Run `command` with `flags` on `port` (by default a free one), and yield its URL and process once it is healthy.

    The server's output is written to `log_path`. The process is killed when the context exits.
    """
    port = port or _find_free_port()
    command = [*command, "--server.port", str(port), "--server.headless", "true", *flags]
    url = f"http://127.0.0.1:{port}"
    proxyless_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with open(log_path, "w") as log_file:
        process = subprocess.Popen(command, stdout=log_file, stderr=log_file, **popen_options)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            assert process.poll() is None, Path(log_path).read_text()
            assert time.monotonic() < deadline, Path(log_path).read_text()
            try:
                proxyless_opener.open(f"{url}/_stcore/health").close()
                break
            except OSError:
                time.sleep(0.2)
        yield url, process
    finally:
        process.kill()
        process.wait()


class BrowserClient:
    """One tab at `url`, in `context` or else in a new context of `browser` with its own cookies and a laptop viewport.

    Attributes:
        requests: The URL of every request that the context has made.
    """

    def __init__(self, browser, url, context=None, **context_options):
        context_options = {"viewport": {"width": 1366, "height": 768}, "reduced_motion": "reduce"} | context_options
        self.context = context or browser.new_context(**context_options)
        self.context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        self.url = url
        self.requests = []
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.page = self.context.new_page()
        self.page.add_init_script(_RECORD_WEBSOCKET_SCRIPT)
        self.page.goto(url)
        self.wait_until_idle()

    def open_browser_tab(self):
        """Return a client for a new tab that shares this one's cookies."""
        return BrowserClient(None, self.url, self.context)

    def wait_until_idle(self, idle_milliseconds=IDLE_MILLISECONDS):
        """Wait until the page has been idle for `idle_milliseconds`, counted in polls so that it scales with load."""
        self.page.evaluate("window.idlePolls = 0")
        poll_count = idle_milliseconds / _POLL_INTERVAL_MILLISECONDS
        self.page.wait_for_function(_IS_IDLE_SCRIPT, arg=poll_count, polling=_POLL_INTERVAL_MILLISECONDS)

    @contextmanager
    def expect_server_request(self):
        """After the block, wait until the page has sent a WebSocket message and become idle."""
        sent_count = self.page.evaluate("window.sent.length")
        yield
        self.page.wait_for_function("count => window.sent.length > count", arg=sent_count)
        self.wait_until_idle()

    def reload_page(self):
        self.page.reload()
        self.wait_until_idle()

    def close_websocket(self):
        """Close the page's WebSocket, and wait until it has reconnected."""
        with self.expect_server_request():
            self.page.evaluate("window.socket.close()")

    def get_picker_value(self, label):
        """Return the displayed value of the first selectbox or multiselect whose text contains `label`."""
        pickers = self.page.locator("[data-testid=stSelectbox], [data-testid=stMultiSelect]")
        picker = pickers.filter(has_text=label).first
        selected_words = picker.inner_text().removeprefix(label).replace("(required)", "").split()
        return " ".join([*selected_words, picker.locator("input").input_value()]).strip()

    @property
    def text(self):
        return self.page.get_by_test_id("stMain").inner_text()

    def wait_for_text(self, text):
        self.page.get_by_test_id("stMain").get_by_text(text).first.wait_for()

    def click_button(self, label, role="button"):
        """Click the first element with the ARIA `role` whose name contains `label`, and wait until the page is idle."""
        self.page.get_by_role(role, name=label).first.click()
        self.wait_until_idle()

    def select_tab(self, label):
        self.click_button(label, "tab")

    def toggle_expander(self, label):
        self.page.locator("summary").filter(has_text=label).click()
        self.wait_until_idle()

    def open_page(self, step):
        """Open the page named `step` from the navigation bar."""
        self.page.get_by_test_id("stTopNavLink").filter(has_text=step).first.click()
        path_suffix = "/" if step == "Data" else step.lower()
        self.page.wait_for_url(lambda url: url.split("?")[0].endswith(path_suffix))
        self.wait_until_idle()

    def select_option(self, label, option):
        """Type and select `option` in the first picker whose name contains `label`."""
        picker = self.page.get_by_role("combobox", name=label).first
        with self.expect_server_request():
            picker.click()
            picker.fill(option)
            self.page.get_by_role("option", name=option, exact=True).first.click()
            self.page.mouse.click(5, 300)  # a multiselect's dropdown stays open until a click outside it

    def upload_file(self, name, content=None, uploader_index=0):
        """Upload the bytes `content` as `name`, or the file at the path `name` if `content` is None."""
        file_input = self.page.locator("input[type=file]").nth(uploader_index)
        input_handle = file_input.element_handle()
        if content is None:
            file_input.set_input_files(name)
        else:
            file_input.set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})
        # The app replaces the uploader once it has received the file.
        self.page.wait_for_function("input => !input.isConnected", arg=input_handle)
        self.wait_until_idle()

    def download_file(self, label):
        """Click the download button `label`, and return the file's bytes."""
        with self.page.expect_download() as download_info:
            self.page.get_by_role("button", name=label).first.click()
        return Path(download_info.value.path()).read_bytes()

    def click_curve(self, x_fraction):
        """Click the cross-validation curve at `x_fraction` of its width from the left."""
        chart = self.page.get_by_test_id("stVegaLiteChart").first
        chart.locator(".marks").first.wait_for(state="attached")
        box = chart.bounding_box()
        with self.expect_server_request():
            chart.click(position={"x": box["width"] * x_fraction, "y": box["height"] * 0.4})
