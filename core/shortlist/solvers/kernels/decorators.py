"""The Numba decorators that the kernel modules use."""

from collections.abc import Callable
from typing import Any

from numba import njit

from shortlist.solvers.kernels.cache import enable_package_cache
from shortlist.solvers.kernels.compiler import EntryPointCompiler, InternalCompiler

# Reassociation lets sums vectorize. `nnan` and `ninf` stay off: NaN is a missing value, infinity an excluded variable.
_COMMON_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INTERNAL_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": InternalCompiler}

# For functions that only kernels call. They cannot allocate, and skip the reference counts that threads contend for.
jit_internal: Any = njit(**_COMMON_OPTIONS, **_INTERNAL_OPTIONS)
# The same, always inlined by LLVM: for small functions in hot loops.
jit_inline: Any = njit(forceinline=True, **_COMMON_OPTIONS, **_INTERNAL_OPTIONS)


def jit_cached(function: Callable[..., Any]) -> Any:
    """Compile `function` with a disk cache and reference counting, so that Python can call it and it can allocate."""
    return enable_package_cache(njit(pipeline_class=EntryPointCompiler, **_COMMON_OPTIONS)(function))
