"""The BLAS thread limit and the splitting of work among threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy.linalg  # noqa: F401 - loads BLAS
import pytest
from threadpoolctl import threadpool_info

from shortlist.utils.progress import ignore_progress
from shortlist.utils.threads import run_as_worker, run_concurrently, split_range


def get_blas_thread_counts(_item=None):
    return [library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]]


def test_blas_limit_applies_from_any_thread_and_is_restored():
    initial_counts = get_blas_thread_counts()
    with ThreadPoolExecutor(1) as first_pool, ThreadPoolExecutor(1) as second_pool:
        for pool in (first_pool, second_pool):
            assert pool.submit(run_as_worker, get_blas_thread_counts, None).result() == [1] * len(initial_counts)
    assert get_blas_thread_counts() == initial_counts


@pytest.mark.parametrize("failing_index", [0, 1])
def test_failure_of_a_concurrent_task_cancels_the_other_and_is_raised(failing_index):
    has_started = threading.Event()

    def report_until_cancelled(progress):
        has_started.set()
        while True:
            progress(0.5, "Running")

    def raise_error(progress):
        assert has_started.wait(30)
        raise KeyboardInterrupt

    tasks = [report_until_cancelled, report_until_cancelled]
    tasks[failing_index] = raise_error
    with pytest.raises(KeyboardInterrupt):
        run_concurrently(*tasks, ignore_progress)


@pytest.mark.parametrize("count", [0, 1, 11, 100])
def test_split_range_covers_every_index_within_the_maximum_size(count):
    chunks = [range(count)[chunk] for chunk in split_range(count, max_size=3)]
    assert [index for chunk in chunks for index in chunk] == list(range(count))
    assert all(1 <= len(chunk) <= 3 for chunk in chunks)
