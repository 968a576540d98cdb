"""Return freed memory to the operating system, so that a long-running server does not grow."""

import ctypes
import gc
import platform

import pyarrow

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # the `mallopt` parameter, from malloc.h


def use_single_heap() -> None:
    """Make Arrow use the system allocator, and limit glibc to one malloc arena.

    Every job has a new thread. With one arena per thread, each upload leaves tens of MB that cannot be trimmed.
    """
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())
    if _GLIBC is not None:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Collect garbage, and return Arrow's and glibc's free memory to the operating system."""
    gc.collect()  # an analysis and its cached checks form a reference cycle
    pyarrow.default_memory_pool().release_unused()
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
