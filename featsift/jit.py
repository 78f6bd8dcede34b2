"""The one way in which featsift compiles a function."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import xxhash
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


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if not hasattr(compiled, "enable_caching"):  # NUMBA_DISABLE_JIT, for debugging
        return compiled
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
