"""Run tasks on background threads, so that a Streamlit rerun neither cancels them nor waits for them."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from shortlist.messages.errors import Cancelled, InputError
from shortlist.messages.notes import FixableInputError, SettingsHint, SettingsQuestion
from shortlist.utils.progress import ProgressCallback

type JobTask = Callable[[ProgressCallback], Any]

INTERNAL_ERROR_MESSAGE = (
    "Shortlist could not finish this step because of an internal error. Your data and settings are intact. "
    "The details are in the terminal that started the app."
)
_CANCELLATION_POLL_SECONDS = 0.1
_logger = logging.getLogger("shortlist")


class Job:
    """Runs `task` on a daemon thread, immediately or once `predecessor` has finished.

    Attributes:
        fraction_done: The progress, from 0 to 1. It never decreases.
        status_text: What the task is doing, for the progress bar.
        value: The task's return value; None until it has succeeded, and after cancellation.
        error: The message for the user if the task failed, or else None.
        has_internal_error: Whether the failure was an unexpected exception, so that a retry may succeed.
        suggested_fixes: Changes of settings, each of which would correct `error`.
        cancelled: Whether `cancel` has been called.
    """

    def __init__(self, task: JobTask, status_text: str, predecessor: Job | None = None) -> None:
        self.fraction_done = 0.0
        self.status_text = status_text
        self.value: Any = None
        self.error: str | None = None
        self.has_internal_error = False
        self.suggested_fixes: tuple[SettingsHint, ...] = ()
        self.cancelled = False
        self._finished = threading.Event()
        threading.Thread(target=self._run_task, args=(task, predecessor), daemon=True, name="shortlist-job").start()

    @property
    def question(self) -> SettingsQuestion | None:
        """The question among `suggested_fixes`, if the task stopped to ask one."""
        return next((fix for fix in self.suggested_fixes if isinstance(fix, SettingsQuestion)), None)

    def _run_task(self, task: JobTask, predecessor: Job | None) -> None:
        """Wait for `predecessor`, run `task`, and store its value or its error message."""
        try:
            while predecessor is not None and not self.cancelled:
                if predecessor.wait(_CANCELLATION_POLL_SECONDS):
                    break
            self._report_progress(0.0, self.status_text)
            value = task(self._report_progress)
            self._report_progress(1.0, self.status_text)
            self.value = value
        except Cancelled:
            pass
        except InputError as error:
            if isinstance(error, FixableInputError):
                self.suggested_fixes = error.suggested_fixes
            self.error = str(error)
        except MemoryError:
            self.error = "There is not enough memory for this step. Use fewer rows or columns."
        except Exception:
            _logger.exception("Job failed: %s", self.status_text)
            self.has_internal_error = True
            self.error = INTERNAL_ERROR_MESSAGE
        finally:
            self._finished.set()

    def _report_progress(self, fraction: float, status_text: str) -> None:
        """Record `fraction` and `status_text`. Raise `Cancelled` if the job has been cancelled."""
        if self.cancelled:
            raise Cancelled
        self.fraction_done = min(max(float(fraction), self.fraction_done), 1.0)
        self.status_text = status_text

    def wait(self, timeout: float | None = None) -> bool:
        """Block for up to `timeout` seconds (None for no limit), and return whether the thread has finished."""
        return self._finished.wait(timeout)

    def cancel(self) -> None:
        """Stop the task at its next progress report, and release `value`, since Streamlit may retain the job."""
        self.cancelled = True
        self.value = None

    @property
    def is_running(self) -> bool:
        """Whether the job has neither finished nor been cancelled."""
        return not (self._finished.is_set() or self.cancelled)

    @property
    def has_succeeded(self) -> bool:
        """Whether the job has finished without an error or cancellation, so that `value` is valid."""
        return self._finished.is_set() and not self.cancelled and self.error is None
