"""What a page shows while a background job is running, after it is stopped, and after it fails."""

import time

from app.driver import block_jobs
from shortlist.ui.navigation import get_page_path
from shortlist.ui.state import preload, workspace


def test_selection_is_shown_before_checks_finish(textbook_app):
    textbook_app.open_page("tuning")
    with block_jobs():
        textbook_app.app_test.switch_page(str(get_page_path("survivors"))).run()
        assert textbook_app.app_test.get("progress")
        assert "R²" not in textbook_app.text
        for index in range(5):
            assert f"| x{index} |" in textbook_app.text.replace("*", "")
    textbook_app.defer_jobs = True
    assert "R²" in textbook_app.run_page().text


def test_long_job_shows_progress_and_can_be_stopped_and_restarted(textbook_app, monkeypatch):
    def fit_until_cancelled(design, settings, progress):
        while True:
            progress(0.5, "Cross-validating")
            time.sleep(0.01)

    with monkeypatch.context() as patch:
        patch.setattr(workspace, "fit_analysis", fit_until_cancelled)
        patch.setattr(preload, "is_compiling", lambda: True)
        textbook_app.app_test.switch_page(str(get_page_path("tuning"))).run()
        (job,) = textbook_app.workspace.list_running_jobs()
        assert textbook_app.app_test.get("progress")
        assert "still being compiled" in textbook_app.text
        assert "Stopped" in textbook_app.click_button("Stop").text
        assert job.wait()
    assert "5 of 50" in textbook_app.click_button("Start again").text


def test_internal_error_shows_message_and_can_be_retried(textbook_app, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workspace, "fit_analysis", lambda *_, **__: 1 / 0)
        assert "Your data and settings are intact" in textbook_app.open_page("tuning").errors
    assert not textbook_app.click_button("Try again").errors
