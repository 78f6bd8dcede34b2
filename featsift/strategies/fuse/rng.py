"""Random numbers that are a function of (seed, tree, iteration), so that a tree has no generator to lose."""

import numpy as np

from featsift.kernels.jit import inner_kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inner_kernel
def scramble(word: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inner_kernel
def restart(state: np.ndarray, seed: int, tree: int, iteration: int) -> None:
    """`state` is one uint64."""
    word = scramble(np.uint64(seed) + _GOLDEN)
    word = scramble(word + np.uint64(tree) + _GOLDEN)
    state[0] = scramble(word + np.uint64(iteration) + _GOLDEN)


@inner_kernel
def uniform(state: np.ndarray) -> float:
    state[0] += _GOLDEN
    return np.int64(scramble(state[0]) >> np.uint64(11)) * 2.0**-53


@inner_kernel
def below(state: np.ndarray, limit: int) -> int:
    return np.int64(uniform(state) * limit)  # type: ignore[return-value]
