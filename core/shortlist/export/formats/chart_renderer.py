"""A pool of worker processes that render charts. Each is started on first use and then reused."""

import atexit
import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from shortlist.messages.errors import InputError

MAX_WORKERS = 2
# -P keeps the script's directory off `sys.path`, where its modules could shadow the standard library's.
WORKER_COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("chart_renderer_worker.py"))]

_worker_slots = threading.Semaphore(MAX_WORKERS)
# A stack, so that a second worker is started only when two charts are rendered concurrently.
_idle_workers: list[Any] = []


def run_conversion(function_name: str, source: str, **options: Any) -> Any:
    """Return the result of vl-convert's `function_name` for `source` and `options`, computed in a worker process.

    Raises:
        ValueError: vl-convert cannot convert `source`.
        InputError: The worker process exited.
    """
    with _worker_slots:
        worker = _acquire_worker()
        try:
            pickle.dump((function_name, source, options), worker.stdin)
            worker.stdin.flush()
            response = pickle.load(worker.stdout)
        except BaseException as error:
            # Also after KeyboardInterrupt: the pending response would be read as the next chart's.
            _kill_worker(worker)
            if isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise InputError(
                    "The chart renderer exited, as it does under a limit on virtual memory (ulimit -v). "
                    "Remove the limit to get the charts.",
                    code="chart_renderer_failed",
                ) from None
            raise
        _idle_workers.append(worker)
    if isinstance(response, ValueError):
        raise response
    return response


def _acquire_worker() -> Any:
    """Return the most recently used idle worker, or start a new one."""
    with suppress(IndexError):
        return _idle_workers.pop()
    return _start_worker()


def start_workers() -> None:
    """Start any missing workers, so that they initialize while the caller computes what to plot."""
    with ExitStack() as stack:
        workers = []
        while _worker_slots.acquire(blocking=False):  # a slot that is taken has a worker
            stack.callback(_worker_slots.release)
            workers.append(_acquire_worker())
        _idle_workers.extend(reversed(workers))


def _start_worker() -> Any:
    """Start a worker process, which exits when its stdin closes."""
    return subprocess.Popen(
        WORKER_COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that Ctrl-C reaches only the parent process
    )


def _kill_worker(worker: Any) -> None:
    """Kill the process `worker`, close its pipes and wait for it to exit."""
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def stop_idle_workers() -> None:
    """Kill every idle worker. The next call of `run_conversion` starts a new one."""
    while _idle_workers:
        _kill_worker(_idle_workers.pop())
