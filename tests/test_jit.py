import gc
import importlib
import sys

import numpy as np
import pytest

SOURCE = """
import numpy as np
from featsift.kernels.jit import inner_kernel, kernel

@inner_kernel
def scaled(value, factor):
    if value < 0:
        raise ValueError("negative")
    return value * factor

@kernel
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

@kernel
def outer(n):
    return scaled(n, 2) + scaled(n, 3) + factorial(n)
"""


def test_callees_are_compiled_once_within_their_caller_and_cached_with_it(tmp_path, monkeypatch):
    (tmp_path / "some_kernels.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    for from_cache in (0, 1):
        module = importlib.import_module("some_kernels")
        assert module.outer(4) == 8 + 12 + 24
        with pytest.raises(ValueError, match="negative"):
            module.outer(-1)
        assert sum(module.outer.stats.cache_hits.values()) == from_cache
        assert len(module.scaled._callee.signatures) == 1 - from_cache
        assert len(list((tmp_path / "cache").rglob("*.nbc"))) == 1
        del sys.modules["some_kernels"]
    assert module.scaled(np.float64(1.5), 2) == 3
    assert gc.isenabled()
