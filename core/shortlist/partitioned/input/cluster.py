"""Map-reduce over partitions with Dask, on local threads or on a distributed cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from importlib.util import find_spec
from itertools import batched, count
from typing import Any

from joblib import parallel_config

# Dask is an optional dependency. `DaskCluster` checks that it is installed before any of these is used.
lazy import dask
lazy from distributed import Client, KilledWorker
lazy from distributed.client import FutureCancelledError

from shortlist.design.row_source import add_partial_sums
from shortlist.messages.errors import InputError
from shortlist.utils.progress import ProgressCallback
from shortlist.utils.threads import get_worker_count, run_as_worker

# A tuple that is merged item by item with `+`, which concatenates lists. None is the sum over no rows.
type PartialSum = tuple[Any, ...] | None

# Each local thread holds one partition in memory.
MAX_THREADS = 8
CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.25
REDUCTION_FAN_IN = 4
_STATUS_TEXT = "Summing over partitions"


def merge_partial_sums(*partial_sums: PartialSum) -> PartialSum:
    """Add `partial_sums` in order, skipping None. Return None if all are None."""
    nonempty_sums = [partial_sum for partial_sum in partial_sums if partial_sum is not None]
    return reduce(add_partial_sums, nonempty_sums) if nonempty_sums else None


@dataclass(frozen=True)
class DaskCluster:
    """Runs tasks on `scheduler`: a scheduler's address, a `distributed.Client`, or None for local threads.

    Raises:
        InputError: If Dask is not installed.
    """

    scheduler: Any = None

    def __post_init__(self) -> None:
        if not (find_spec("dask") and find_spec("distributed")):
            raise InputError(
                "Reading a directory of files, or using `scheduler`, needs the optional package Dask. "
                'Install it with: pip install "dask[dataframe,distributed]"',
                code="dask_not_installed",
            )

    @contextmanager
    def connect_client(self) -> Iterator[Any]:
        """Yield a client for `scheduler`, and translate connection and worker failures into `InputError`.

        The client is closed afterwards, unless it is the caller's own.
        """
        owns_client = not isinstance(self.scheduler, Client)
        client = self.scheduler
        if owns_client:
            try:
                client = Client(str(self.scheduler), timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot connect to a Dask scheduler at '{self.scheduler}'. Check that it is running, and set "
                    "`scheduler` to the address that it prints, such as tcp://127.0.0.1:8786.",
                    code="scheduler_unreachable",
                ) from error
        try:
            yield client
        except KilledWorker as error:
            raise InputError(
                "One task crashed several Dask workers in turn. Give the workers more memory, and install the same "
                "version of Shortlist on each.",
                code="worker_killed",
            ) from error
        except FutureCancelledError as error:
            raise InputError(
                "The Dask cluster cancelled the computation. Check that its scheduler is running.",
                code="cluster_task_cancelled",
            ) from error
        finally:
            if owns_client:
                client.close()

    @contextmanager
    def use_joblib_backend(self) -> Iterator[None]:
        """Run joblib's tasks on the cluster for the duration of the context."""
        with self.connect_client() as client:
            _ensure_workers(client)
            with parallel_config("dask", client=client):
                yield

    def map_reduce(
        self, function: Callable[..., PartialSum], argument_tuples: Sequence[tuple], progress: ProgressCallback
    ) -> PartialSum:
        """Return the sum of `function(*arguments)` over `argument_tuples`, reporting to `progress`.

        The reduction tree is fixed, so the result is bit-identical even if a worker is lost.
        """
        # As a single graph node, `function` and the data bound to it are serialized only once.
        shared_function = dask.delayed(partial(_call_as_worker, function), traverse=False)
        map_tasks = [
            dask.delayed(_unwrap_and_call)(shared_function, *map(_wrap_argument, arguments))
            for arguments in argument_tuples
        ]
        level_tasks = map_tasks
        while len(level_tasks) > 1:
            batches = batched(level_tasks, REDUCTION_FAN_IN, strict=False)
            level_tasks = [dask.delayed(merge_partial_sums)(*batch) for batch in batches]
        total_task = level_tasks[0]

        progress(0.0, _STATUS_TEXT)
        if self.scheduler is not None:
            with self.connect_client() as client:
                # Each marker is a tiny result that shows when its map task has finished.
                total, *markers = client.compute([total_task, *map(dask.delayed(bool), map_tasks)])
                return _wait_for_result(client, total, markers, progress)
        completed_counter = count(1)
        report_progress = dask.delayed(lambda _: progress(next(completed_counter) / len(map_tasks), _STATUS_TEXT))
        thread_count = min(get_worker_count(), MAX_THREADS)
        progress_tasks = map(report_progress, map_tasks)
        return dask.compute(total_task, *progress_tasks, scheduler="threads", num_workers=thread_count)[0]


class _OpaqueArgument:
    """Wraps a task argument, because Dask would otherwise traverse and rebuild a dataclass or a tuple."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _wrap_argument(argument: Any) -> Any:
    """Return `argument` as an `_OpaqueArgument`, unless it is a Dask collection that must be computed."""
    return argument if dask.is_dask_collection(argument) else _OpaqueArgument(argument)


def _unwrap_and_call(function: Callable[..., PartialSum], *arguments: Any) -> PartialSum:
    """Call `function` with the list of `arguments`, after undoing `_wrap_argument`."""
    return function([argument.value if isinstance(argument, _OpaqueArgument) else argument for argument in arguments])


def _call_as_worker(function: Callable[..., PartialSum], arguments: Sequence[Any]) -> PartialSum:
    """Call `function` with the positional `arguments`, with nested parallelism disabled, and return its result."""
    return run_as_worker(lambda packed_arguments: function(*packed_arguments), arguments)


def _wait_for_result(client: Any, total: Any, markers: Sequence[Any], progress: ProgressCallback) -> PartialSum:
    """Wait for the future `total`, reporting the finished fraction of `markers` to `progress`.

    Each poll checks that `client` still has workers. All futures are released on exit.
    """
    try:
        while True:
            try:
                return total.result(timeout=POLL_INTERVAL_SECONDS)
            except TimeoutError:
                progress(sum(marker.done() for marker in markers) / len(markers), _STATUS_TEXT)
                _ensure_workers(client)
    finally:
        for future in (total, *markers):
            future.release()


def _ensure_workers(client: Any) -> None:
    """Wait up to `WORKER_TIMEOUT_SECONDS` for `client` to have a worker, and raise `InputError` if it has none."""
    if client.nthreads():
        return
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The Dask cluster has had no workers for {WORKER_TIMEOUT_SECONDS} seconds. Start one, and try again.",
            code="no_workers",
        ) from None
