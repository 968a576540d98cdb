"""The folds that the resampling checks share, and their parallel execution through joblib."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from shortlist.selection.fitted import FittedSelection
from shortlist.selection.folds import Folds, make_folds
from shortlist.utils.progress import ProgressCallback, ignore_progress
from shortlist.utils.threads import get_worker_count, run_as_worker

MAX_VALIDATION_FOLDS = 10
MAX_LARGE_TABLE_FOLDS = 5
# A table is large if it has over this many cells or, when each fold runs a term search, at least this many rows.
LARGE_TABLE_CELL_THRESHOLD = 1_000_000
MIN_LARGE_TABLE_ROWS = 1000


def build_validation_folds(selection: FittedSelection) -> Folds:
    """Build folds for validating `selection`. Random folds are independent of those that chose its λ."""
    problem = selection.design.problem
    settings = selection.settings
    row_count = len(problem.y)
    has_many_cells = row_count * problem.matrix.column_count > LARGE_TABLE_CELL_THRESHOLD
    has_slow_term_search = settings.shapes and row_count >= MIN_LARGE_TABLE_ROWS
    max_folds = MAX_LARGE_TABLE_FOLDS if has_many_cells or has_slow_term_search else MAX_VALIDATION_FOLDS
    return make_folds(selection.design.structure, min(settings.folds, max_folds), (settings.seed, 11, 0))


def map_resamples[Value](
    task: Callable[..., Value], items: Sequence[Any], progress: ProgressCallback, status_text: str
) -> list[Value]:
    """Return `task(item, progress=...)` for each of `items`, computed on threads or on the active joblib backend.

    `progress` receives the tasks' mean completed fraction, with `status_text`. `task` must be picklable. A
    task in another process reports progress only when it finishes.
    """
    fraction_by_item = np.zeros(len(items))
    backend, _ = get_active_backend(prefer="threads")
    has_shared_memory = getattr(backend, "supports_sharedmem", False)

    def report_progress(index: int, fraction: float, _task_status_text: str) -> None:
        fraction_by_item[index] = fraction
        progress(float(fraction_by_item.mean()), status_text)

    def bind_progress(index: int) -> Callable[[Any], Value]:
        return partial(task, progress=partial(report_progress, index) if has_shared_memory else ignore_progress)

    job_count = get_worker_count() if has_shared_memory else -1
    parallel = Parallel(job_count, prefer="threads", return_as="generator", batch_size=1)
    jobs = (delayed(run_as_worker)(bind_progress(index), item) for index, item in enumerate(items))
    values = []
    for index, value in enumerate(parallel(jobs)):
        values.append(value)
        report_progress(index, 1.0, status_text)
    return values
