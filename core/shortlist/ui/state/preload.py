"""Import the libraries and compile the solver in the background, while the user picks a file."""

import gc
from importlib import import_module

from shortlist.solvers.precompile import precompile_kernels, start_compiler_process
from shortlist.ui.state.jobs import Job
from shortlist.utils.progress import ProgressCallback

_PRELOADED_MODULES = ("sklearn.datasets", "statsmodels.api", "altair", "shortlist.export.files")

# File loading waits for `import_job`: two threads that import one package at once can see it partly initialized.
import_job: Job | None = None
compile_job: Job | None = None


def start_preload() -> None:
    """Start `import_job`, and `compile_job` after it."""
    global import_job, compile_job
    import_job = Job(_import_libraries, "Loading the libraries")
    compile_job = Job(_compile_solver, "Compiling the solver", predecessor=import_job)


def is_compiling() -> bool:
    """Return whether `compile_job` has been started and has not finished."""
    return compile_job is not None and compile_job.is_running


def _import_libraries(progress: ProgressCallback) -> None:
    for name in _PRELOADED_MODULES:
        import_module(name)
    gc.freeze()  # the libraries are never unloaded, so later collections can skip their objects


def _compile_solver(progress: ProgressCallback) -> None:
    """Wait for the compiler process, and load its kernels. Without a disk cache, they are compiled here."""
    if process := start_compiler_process():
        process.wait()
    precompile_kernels()
