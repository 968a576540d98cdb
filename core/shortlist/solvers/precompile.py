"""Compile the kernels before their first use. They are cached on disk, so this is slow once per installation."""

import atexit
import gc
import os
import subprocess
import sys
from functools import cache

import numpy as np

from shortlist.solvers import kernels
from shortlist.solvers.kernels.cache import needs_compilation
lazy from shortlist.families import FAMILIES
lazy from shortlist.solvers.penalties import LASSO
lazy from shortlist.solvers.predictor_matrix import MIN_THREADED_CELLS
lazy from shortlist.solvers.problem import Problem
lazy from shortlist.solvers.solver import create_solver
lazy from shortlist.solvers.working_set_path import MAX_UNSCREENED_COLUMNS

_ROW_COUNT = 12


def precompile_kernels() -> None:
    """Fit a narrow, a screened and a multithreaded problem, which together call every kernel that a GLM needs.

    The narrow one is first, because it needs the fewest kernels and is the most common.
    """
    rng = np.random.default_rng(0)
    for column_count in (3, MAX_UNSCREENED_COLUMNS + 1, MIN_THREADED_CELLS // 10):
        x = rng.standard_normal((_ROW_COUNT, column_count))
        y = rng.standard_normal(_ROW_COUNT)
        solver = create_solver(Problem.from_arrays(x, y, FAMILIES["gaussian"]))
        solver.fit_paths(solver.all_folds[None], LASSO, np.array([solver.compute_lambda_max(LASSO) / 2]))


@cache
def start_compiler_process() -> subprocess.Popen[bytes] | None:
    """Start, once, a process that runs `precompile_kernels` and ends with this one. Return None if they are cached.

    A thread would hold the GIL and Numba's compiler lock against this process's own work.
    """
    if not needs_compilation(kernels.take_newton_step):
        return None
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # any error recurs, and is reported, when this process calls the kernel
    )
    atexit.register(process.terminate)
    return process


if __name__ == "__main__":
    gc.disable()  # collections would take a tenth of the time, and the process is short-lived
    precompile_kernels()
