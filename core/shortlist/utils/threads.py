"""Thread-based parallelism that does not oversubscribe the cores."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from typing import Any

from joblib import cpu_count
from threadpoolctl import OpenBLASController, ThreadpoolController

from shortlist.utils.progress import ProgressCallback

_thread_state = threading.local()
_blas_lock = threading.Lock()
_blas_reference_count = 0
_blas_limiter: Any = None

_get_cpu_count = cache(cpu_count)
_get_threadpool_controller = cache(ThreadpoolController)


def _is_worker_thread() -> bool:
    """Return whether the current thread is inside `run_as_worker`."""
    return getattr(_thread_state, "is_worker", False)


def get_worker_count() -> int:
    """Return how many threads the caller may start: the CPU count, or 1 if the caller is itself a worker."""
    return 1 if _is_worker_thread() else _get_cpu_count()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that it does not compete with the worker threads.

    The limit is process-wide, so it is reference-counted: the first caller sets it and the last restores it.
    """
    global _blas_reference_count, _blas_limiter
    # threadpoolctl ignores every thread but the first to change a limit, until `clear_controlling_thread` is called.
    with _blas_lock:
        if _blas_reference_count == 0:
            _blas_limiter = _get_threadpool_controller().limit(limits=1, user_api="blas")
            OpenBLASController.clear_controlling_thread()
        _blas_reference_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_reference_count -= 1
            if _blas_reference_count == 0:
                _blas_limiter.restore_original_limits()
                OpenBLASController.clear_controlling_thread()


def run_as_worker[Item, Value](function: Callable[[Item], Value], item: Item) -> Value:
    """Return `function` applied to `item`, during which `get_worker_count` is 1 and BLAS is single-threaded."""
    was_worker = _is_worker_thread()
    _thread_state.is_worker = True
    try:
        with limit_blas_threads():
            return function(item)
    finally:
        _thread_state.is_worker = was_worker


def map_in_threads[Item, Value](function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Apply `function` to `items` in a thread pool, and return the results in order.

    The first exception is re-raised, and cancels the items that have not started.
    """
    item_list = list(items)
    with limit_blas_threads():
        if min(get_worker_count(), len(item_list)) <= 1:
            return [function(item) for item in item_list]
        with ThreadPoolExecutor(get_worker_count()) as pool:
            return list(pool.map(partial(run_as_worker, function), item_list))


def run_concurrently(
    foreground_task: Callable[[ProgressCallback], None],
    background_task: Callable[[ProgressCallback], None],
    progress: ProgressCallback,
) -> None:
    """Run `foreground_task` on this thread and `background_task` on another, so that each uses the other's idle cores.

    `progress` receives the tasks' mean fraction. If either task raises, the other is cancelled at its next report,
    and the first exception is re-raised.
    """
    fractions = [0.0, 0.0]
    errors: list[BaseException] = []

    def run_task(index: int, task: Callable[[ProgressCallback], None]) -> None:
        def report_progress(fraction: float, status_text: str) -> None:
            if errors:
                raise CancelledError
            fractions[index] = fraction
            progress(sum(fractions) / len(fractions), status_text)

        try:
            task(report_progress)
        except BaseException as error:
            errors.append(error)

    # Under one BLAS limit throughout, rounding does not depend on how the tasks interleave.
    with limit_blas_threads(), ThreadPoolExecutor(1) as pool:
        background_future = pool.submit(copy_context().run, run_task, 1, background_task)
        run_task(0, foreground_task)
        run_task(0, lambda _progress: background_future.result())  # so that Ctrl-C during the wait cancels too
    if errors:
        raise errors[0]


def split_range(count: int, max_size: int | None = None) -> list[slice]:
    """Split the indices below `count` into nearly equal, non-empty slices.

    There is one per worker, or more if a slice would otherwise be longer than `max_size`.
    """
    slice_count = get_worker_count()
    if max_size is not None:
        slice_count *= math.ceil(count / (max(max_size, 1) * slice_count))
    # Rounding up makes the last slice the smallest. Callers put the fit on all rows, which costs most, last.
    edges = [math.ceil(count * i / max(slice_count, 1)) for i in range(slice_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]
