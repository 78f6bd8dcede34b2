"""Loops over vectors, for kernels: numba compiles these much sooner than array expressions."""

import math

import numpy as np

from featsift.kernels.jit import inner_kernel, vector_kernel


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An unfilled array that begins with a cache line, so that no vector lies across two."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 63, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


@vector_kernel
def add_scaled(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """Over the length of `target`."""
    for row in range(len(target)):
        target[row] += factor * source[row]


@inner_kernel
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    for row in range(len(target)):
        target[row] = source[row]


@vector_kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the length of `a`."""
    result = 0.0
    for row in range(len(a)):
        result += a[row] * b[row]
    return result


@inner_kernel
def fill(target: np.ndarray, value: float) -> None:
    for row in range(len(target)):
        target[row] = value
