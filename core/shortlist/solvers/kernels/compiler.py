"""Numba compiler pipelines with which LLVM optimizes each function once per entry point.

By default Numba optimizes and generates machine code for every function together with all its callees, so a function
at call depth d is processed 2d times. Here only a function that Python calls is optimized, with all its callees.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _EntryPointLibrary(JITCodeLibrary):
    """Links the unoptimized IR of all direct and indirect callees, and runs LLVM's module pipeline once."""

    def add_linking_library(self, library: Any) -> None:
        """Link `library` on finalization, together with the callees that it has left unlinked."""
        for dependency in (library, *getattr(library, "unlinked_libraries", ())):
            super().add_linking_library(dependency)

    def _optimize_functions(self, ll_module: Any) -> None:
        """Skip the function passes on `ll_module`, which the module pipeline repeats."""
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _InternalLibrary(_EntryPointLibrary):
    """Holds a function's IR for entry points to link, and generates no machine code for it."""

    def finalize(self) -> None:
        self.unlinked_libraries = list(dict.fromkeys(self._linking_libraries))
        self._finalized = True
        self._get_module_for_linking()  # caches a copy that keeps the definitions
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        self._codegen._add_module(self._final_module)  # Numba writes to a global variable of every module


class EntryPointCompiler(Compiler):
    """The pipeline for functions that Python calls."""

    library_class = _EntryPointLibrary

    def compile_extra(self, func: Any) -> Any:
        """Compile the Python function `func` into a new `library_class`."""
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class InternalCompiler(EntryPointCompiler):
    """The pipeline for functions that only kernels call."""

    library_class = _InternalLibrary
