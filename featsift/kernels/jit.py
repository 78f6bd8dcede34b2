"""The one way in which featsift compiles a function.

numba gives every function a Python wrapper, optimises it and makes machine code of it, and does the last two
again within each of its callers. Here only the kernel that Python calls gets all that, once, together with its
callees. That saves about 40% of the time to compile, and needs numba's internals: pyproject.toml caps its version.
"""

import gc
import inspect
import os
import sys
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types import unliteral
from platformdirs import user_cache_dir


def cache_root() -> str:
    return os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("featsift")


@cache
def _source_digest(module_name: str) -> str:
    """A digest of a module and of the featsift modules from which it has imported so far.

    numba looks at a kernel's own file only, so a changed callee elsewhere would leave it stale.
    """
    module = sys.modules[module_name]
    homes = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    used = sorted(home for home in homes - {module_name} if str(home).startswith("featsift."))  # type: ignore[type-var]
    source = Path(inspect.getfile(module)).read_bytes()
    return xxhash.xxh3_64_hexdigest(source + "".join(map(_source_digest, used)).encode())


class _CalleeLibrary(JITCodeLibrary):
    """LLVM code that is only ever linked into a caller."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _CalleeLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        # Callers look a function up by its entry point, which may be any unique object.
        return super().compile_extra(function)._replace(entry_point=state.library)


class _Callee(CPUDispatcher):
    """A kernel as other kernels call it."""

    def add_overload(self, result: Any) -> None:
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """A constant argument would otherwise get a version of its own."""
        return super().get_call_template(tuple(map(unliteral, args)), kws)


class _EntryPoint(CPUDispatcher):
    """A kernel as Python calls it."""

    @cached_property
    def _callee(self) -> _Callee:
        return _Callee(self.py_func, targetoptions=self.targetoptions, pipeline_class=_CalleeCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_

    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        """Without garbage collection, which would take a tenth of the time."""
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if collects:
                gc.enable()


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if numba.config.DISABLE_JIT:  # for debugging
        return function
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = _EntryPoint(function, targetoptions=options)
    theirs = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = os.path.join(cache_root(), _source_digest(function.__module__))
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # nowhere to write: compile in each process
    finally:
        numba.config.CACHE_DIR = theirs
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, cache on disk, release the GIL. Arithmetic is done as written."""
    return _compile(function, fastmath=False, _nrt=True)  # spelt out, or a callee would inherit its caller's


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` for hot loops, which skips the atomic reference counts of the arrays that it is passed.

    It cannot make or return an array.
    """
    return _compile(function, fastmath=False, _nrt=False)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose sums may be reordered so that they vectorise. NaN tests still work."""
    return _compile(function, fastmath={"reassoc", "contract"}, _nrt=True)
