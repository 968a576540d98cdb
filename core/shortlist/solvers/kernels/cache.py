"""A Numba disk cache that is invalidated by an edit to any module of a package.

Numba compiles callees and global constants into their caller, but validates the cached caller against its own source
file only. `enable_package_cache` substitutes a cache locator whose source stamp is a hash of the whole package.
"""

import hashlib
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, Self

import locket
from numba import config
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

from shortlist.utils.numba_cache import enable_disk_cache

# Numba's own order: NUMBA_CACHE_DIR, `__pycache__`, then the user's cache directory if the install is read-only.
_DEFAULT_LOCATORS = (
    caching.UserProvidedCacheLocator,
    caching.InTreeCacheLocator,
    caching.UserWideCacheLocator,
    caching.IPythonCacheLocator,
    caching.ZipCacheLocator,
)
_FILE_NAME_DIGEST_LENGTH = 12
_LOCK_TIMEOUT_SECONDS = 30  # after this, the process that holds a lock is assumed to be suspended

_config_lock = threading.Lock()
_registered_functions: set[Callable[..., Any]] = set()


@cache
def hash_package_source(package: str) -> str:
    """Return the SHA-256 digest of the names and contents of the `.py` files directly inside `package`."""
    digest = hashlib.sha256()
    for file in sorted(resources.files(package).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".py") and file.is_file():
            digest.update(file.name.encode())
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


class PackageCacheLocator:
    """A Numba cache locator that uses the default locator's directory, and `package_digest` as the source stamp."""

    def __init__(self, default_locator: Any, package_digest: str) -> None:
        self._default_locator = default_locator
        self._package_digest = package_digest

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self | None:
        """Return a locator for a registered `function`, or None so that Numba tries its next locator class.

        `source_path` is the file that defines `function`, and is passed to Numba's default locators.
        """
        if function not in _registered_functions:
            return None
        package = function.__module__.rpartition(".")[0]
        for locator_class in _DEFAULT_LOCATORS:
            default_locator = locator_class.from_function(function, source_path)
            if default_locator is not None:
                return cls(default_locator, hash_package_source(package))
        return None

    def get_source_stamp(self) -> str:
        return self._package_digest

    def get_disambiguator(self) -> str:
        """Return a file name suffix that is specific to this version of the package.

        Numba unpickles a cache index before it compares source stamps, which fails if an argument class was renamed.
        """
        return f"{self._default_locator.get_disambiguator()}-{self._package_digest[:_FILE_NAME_DIGEST_LENGTH]}"

    def __getattr__(self, name: str) -> Any:
        """Delegate any other attribute `name`, such as `get_cache_path`, to the default locator."""
        return getattr(self._default_locator, name)


def enable_package_cache(dispatcher: Any) -> Any:
    """Cache the jitted function `dispatcher` on disk until any module in its package changes, and return it.

    Numba's `CACHE_LOCATOR_CLASSES` setting is process-wide, so it is overridden only during this call. A function that
    another thread decorates meanwhile is not registered, and falls through to the locators that it would have had.
    """
    if not is_jitted(dispatcher):  # NUMBA_DISABLE_JIT is set
        return dispatcher
    _registered_functions.add(dispatcher.py_func)
    with _config_lock:
        original_setting = config.CACHE_LOCATOR_CLASSES  # type: ignore[attr-defined]
        fallbacks = original_setting or ",".join(locator_class.__name__ for locator_class in _DEFAULT_LOCATORS)
        config.CACHE_LOCATOR_CLASSES = f"{__name__}.PackageCacheLocator,{fallbacks}"  # type: ignore[attr-defined]
        try:
            enable_disk_cache(dispatcher)
        finally:
            config.CACHE_LOCATOR_CLASSES = original_setting  # type: ignore[attr-defined]
    if dispatcher.stats.cache_path is not None:
        dispatcher.compile = partial(_compile_exclusively, dispatcher)  # type: ignore[method-assign]
    return dispatcher


def _compile_exclusively(dispatcher: Any, signature: Any) -> Any:
    """Load or compile `dispatcher` for `signature` under a file lock, so that only one process compiles it."""
    lock_path = Path(dispatcher.stats.cache_path, f"{dispatcher.__name__}.lock")
    with global_compiler_lock, ExitStack() as stack:
        with suppress(locket.LockError, OSError):
            stack.enter_context(locket.lock_file(lock_path, timeout=_LOCK_TIMEOUT_SECONDS))
        return type(dispatcher).compile(dispatcher, signature)


def needs_compilation(dispatcher: Any) -> bool:
    """Return whether `dispatcher` has a cache directory that lacks its code for this version of its package."""
    if not is_jitted(dispatcher) or dispatcher.stats.cache_path is None:
        return False
    function = dispatcher.py_func
    digest = hash_package_source(function.__module__.rpartition(".")[0])[:_FILE_NAME_DIGEST_LENGTH]
    return not any(Path(dispatcher.stats.cache_path).glob(f"*.{function.__name__}-*-{digest}.*.nbc"))
