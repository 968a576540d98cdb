"""Drive the app with Streamlit's `AppTest`, which runs the pages without a browser."""

import io
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import streamlit as st
from streamlit.testing.v1 import AppTest

from shortlist.ui.navigation import get_page_path
from shortlist.ui.server.session import TAB_SESSION_KEY
from shortlist.ui.state.jobs import Job

APP_PATH = Path(__file__).resolve().parents[2] / "app.py"
TEXT_ELEMENT_TYPES = ("title", "subheader", "markdown", "caption", "info", "warning", "error", "code")


def to_csv_bytes(frame):
    """Return `frame` as the bytes of a CSV file, without its index."""
    return frame.to_csv(index=False).encode()


def _run_app_script(path):
    """Call `main` of the script at `path`. `AppTest` runs only this function's source, so it has its own import."""
    import runpy

    runpy.run_path(path)["main"]()


@contextmanager
def _run_jobs_synchronously():
    """Make the constructor of `Job` block until the job has finished."""
    original_init = Job.__init__

    def init_and_wait(job, *args, **kwargs):
        original_init(job, *args, **kwargs)
        job.wait()

    with patch.object(Job, "__init__", init_and_wait):
        yield


@contextmanager
def block_jobs():
    """Keep new jobs from starting until the context exits, and make `Job.wait` return immediately."""
    released = threading.Event()
    original_run_task = Job._run_task

    def run_task_after_release(job, *args):
        released.wait()
        original_run_task(job, *args)

    with (
        patch.object(Job, "_run_task", run_task_after_release),
        patch.object(Job, "wait", lambda job, timeout=None: not job.is_running),
    ):
        try:
            yield
        finally:
            released.set()


class AppDriver:
    """One app session, whose actions rerun the page and return the driver, for chaining.

    Tests do not depend on timing: each job finishes immediately or, with `defer_jobs`, after the run that started it.
    """

    def __init__(self, defer_jobs=False):
        self.app_test = AppTest.from_function(_run_app_script, args=(str(APP_PATH),), default_timeout=3600)
        self.defer_jobs = defer_jobs
        self.download_renderers = {}
        self.run_page()

    @property
    def workspace(self):
        return self.app_test.session_state[TAB_SESSION_KEY].workspace

    @property
    def design(self):
        return self.workspace.submit_design().value

    @property
    def analysis(self):
        settings = self.workspace.settings
        return self.workspace.submit_cross_validation(self.design, settings).value.with_settings(settings)

    def run_page(self):
        """Rerun the page until it shows no progress bar, as the bar's timer would in a browser."""
        while True:
            job_mode = block_jobs() if self.defer_jobs else _run_jobs_synchronously()
            # `AppTest` cannot read a download, so the button is replaced by a stub.
            with patch.object(st, "download_button", self._record_download), job_mode:
                self.app_test.run()
            assert not self.app_test.exception, self.app_test.exception[0].stack_trace
            for job in self.workspace.list_running_jobs():
                job.wait()
            if not self.app_test.get("progress"):
                return self

    def _record_download(self, label, render_file, file_name, **options):
        self.download_renderers[file_name] = render_file

    def open_page(self, page):
        self.app_test.switch_page(str(get_page_path(page)))
        return self.run_page()

    def select_tab(self, key, label):
        self.workspace.view.controls[key] = label
        return self.run_page()

    def open_expander(self, key):
        self.workspace.view.controls[key] = True
        return self.run_page()

    def open_export_files(self, purpose="continue"):
        """Open the Export page at the files for `purpose`. Only "publish" renders the report."""
        self.workspace.view.controls["export purpose"] = purpose
        return self.open_page("export")

    def click_button(self, label):
        """Click the first button whose label contains `label`."""
        matches = [button for button in self.app_test.button if label in button.label]
        assert matches, self.button_labels
        matches[0].click()
        return self.run_page()

    def click_button_by_key(self, key_prefix):
        """Click the first button whose key starts with `key_prefix`."""
        next(button for button in self.app_test.button if (button.key or "").startswith(key_prefix)).click()
        return self.run_page()

    def get_widget(self, key):
        return self.app_test.get_by_key(key)

    def set_value(self, key, value):
        self.get_widget(key).set_value(value)
        return self.run_page()

    def change_settings(self, **changes):
        """Apply `changes` directly to the workspace, without running the page."""
        self.workspace.change_settings(**changes)
        return self

    def upload_file(self, key, name, content):
        uploader = next(widget for widget in self.app_test.file_uploader if widget.key.startswith(key))
        uploader.set_value((name, content, "application/octet-stream"))
        return self.run_page()

    def upload_table(self, frame, target=None):
        """Upload `frame` as table.csv and, if `target` is given, choose it as the outcome."""
        self.upload_file("table", "table.csv", to_csv_bytes(frame))
        return self.set_value("target", target) if target else self

    def download_file(self, name):
        return self.download_renderers[name]()

    def download_csv(self, name):
        return pd.read_csv(io.BytesIO(self.download_file(name)))

    def download_predictions(self):
        return self.download_csv("predictions.csv")["prediction"].to_numpy()

    @property
    def text(self):
        elements = (element for name in TEXT_ELEMENT_TYPES for element in getattr(self.app_test, name))
        return "\n".join(element.value for element in elements)

    @property
    def errors(self):
        return "\n".join(element.value for element in self.app_test.error)

    @property
    def button_labels(self):
        return [button.label for button in self.app_test.button]

    @property
    def metrics(self):
        return {metric.label: metric.value for metric in self.app_test.metric}

    @property
    def chart_titles(self):
        return [chart.proto.alt for chart in self.app_test.get("vega_lite_chart")]
