"""Numba's disk cache, made optional: without a writable directory, functions are compiled in every process."""

import logging
from functools import cache
from typing import Any

from numba.extending import is_jitted

_logger = logging.getLogger(__name__)


def enable_disk_cache(dispatcher: Any) -> Any:
    """Cache the jitted function `dispatcher` on disk if any cache directory is writable, and return it.

    Use it instead of `njit(cache=True)`, which raises an error on import if none is.
    """
    if is_jitted(dispatcher):  # it is not if NUMBA_DISABLE_JIT is set
        try:
            dispatcher.enable_caching()
        except RuntimeError:
            _log_missing_cache_once()
    return dispatcher


@cache
def _log_missing_cache_once() -> None:
    _logger.warning(
        "Shortlist cannot write to its installation or to the user's cache directory, so every run compiles the "
        "solver, which takes up to 20 seconds. Set NUMBA_CACHE_DIR to a writable directory."
    )
